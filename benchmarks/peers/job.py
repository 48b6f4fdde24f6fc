"""What the optimisers' scripts share: the job that `quality/peers.py` left in the working folder.

Import it first. It keeps the process from reaching anything but the benchmark's server.
"""

import json
import sys
from pathlib import Path
from urllib.request import urlopen

_job = json.loads(Path("job.json").read_text())
INSTRUCTION, METRIC, BUDGET, SEED = map(_job.get, ("instruction", "metric", "budget", "seed"))
LOW, HIGH = map(round, _job["scale"])
# Texts and their labels, in an order that the seed chose.
ROWS = _job["rows"]
TASK = f"{INSTRUCTION} Scores are whole numbers from {LOW} (lowest) to {HIGH} (highest)."
HOST, PORT = "127.0.0.1", _job["port"]
# As many as the engine takes at once.
BATCH = _job["batch"]


def _stay_local(event, arguments):
    if (event == "socket.getaddrinfo" and arguments[0] not in (HOST, HOST.encode())) or (
        event == "socket.connect" and arguments[1] != (HOST, PORT)
    ):
        raise PermissionError("A peer may reach only the benchmark's server.")


sys.addaudithook(_stay_local)


def url(account):
    return f"http://{HOST}:{PORT}/{account}"


def connection(account):
    """For OpenAI's client. A call may wait long for its batch."""
    return {"base_url": url(account), "api_key": "none", "timeout": 3600, "max_retries": 0}


def integer(low, high):
    return {"type": "integer", "minimum": low, "maximum": high}


def string(characters):
    """Words, and bounded, so that a model that rambles still closes its JSON."""
    return {"type": "string", "pattern": "^[A-Za-z*]", "maxLength": characters}


def array(items, least, most):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def record(**fields):
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


REASON = string(160)


def waves(rows, *, calls, overhead, spare=0):
    """The next rows that the budget can still pay for, until there are none.

    A row takes at most `calls` calls, each of its text and `overhead` tokens.
    """
    rows = list(rows)
    while True:
        with urlopen(url("learning")) as reply:
            left, wave = json.load(reply) - spare, []
        while rows and len(wave) < BATCH:
            left -= calls * (len(rows[0][0]) / 3 + overhead)
            if left < 0:
                break
            wave.append(rows.pop(0))
        if not wave:
            return
        yield wave


def finish(score, **notes):
    """`score(texts, account)` gives each text a number, or None."""
    scores = {account: score(_job[account], account) for account in ("train", "test")}
    Path("result.json").write_text(json.dumps(scores | {"notes": notes}))
