"""The real prompt optimisers, each in a process of its own, on Rubricate's engine and budget."""

import json
import random
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.quality.bench import BATCH
from benchmarks.quality.outcome import Outcome
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.prompts import show_text
from rubricate.resources.home import Home

SCRIPTS = Path(__file__).resolve().parents[1] / "peers"
PEERS = {
    "GEPA": "run_gepa.py",
    "Auto-Rubric": "run_auto_rubric.py",
    "AutoMetrics": "run_autometrics.py",
}
CALIBRATION_ROWS = 100
# So many words in a row from a data set's text are a quotation.
QUOTED_WORDS = 5
# A peer's whole environment, with an empty home: it inherits no key and no proxy.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
}


def run_peer(
    name: str, train: Dataset, test: Dataset, *, python: Path, model: str, budget: int, seed: int
) -> Outcome:
    """Replies are cached, so a second call retraces the first. The peer logs to `HOME/peers/`."""
    # Late, since they need torch and llguidance.
    from benchmarks.quality.engine import Engine
    from benchmarks.quality.peer_server import Server

    home, texts = Home(), list(map(show_text, train.texts))
    rows = list(zip(texts, train.labels.values.tolist(), strict=True))
    random.Random(seed).shuffle(rows)
    with Server(Engine(model, home.cache), home.cache, budget) as server:
        job = {
            **train.brief.model_dump(include={"instruction", "scale", "metric"}),
            "port": server.server_port,
            "budget": budget,
            "batch": BATCH,
            "seed": seed,
            "rows": rows,
            "train": texts[:CALIBRATION_ROWS],
            "test": list(map(show_text, test.texts)),
        }
        command = [python.absolute(), SCRIPTS / PEERS[name]]
        result = _run(command, job, server, home.root / "peers" / f"{name}.log")

    learning, notes = server.accounts["learning"], result["notes"]
    notes["learned"] = without_quotations(notes["learned"], texts + job["test"])
    return Outcome(
        test=result["test"],
        train=result["train"] + [None] * len(texts[CALIBRATION_ROWS:]),
        learning_tokens=learning.tokens,
        test_tokens=server.accounts["test"].tokens,
        notes=notes | {"calls": len(learning.replies), "parse_failures": learning.parse_failures},
    )


def _run(command: list[Path], job: dict, server, log: Path) -> dict:
    log.parent.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, log.open("w") as output:
        Path(folder, "job.json").write_text(json.dumps(job))
        peer = subprocess.Popen(
            command, cwd=folder, env=OFFLINE | {"HOME": folder}, stdout=output, stderr=output
        )
        try:
            server.serve_while(lambda: peer.poll() is None)
        finally:
            peer.kill()
        if peer.wait():
            raise RuntimeError(f"{log.stem} failed. See {log}.")
        return json.loads(Path(folder, "result.json").read_text())


def without_quotations(learned: str, texts: Iterable[str]) -> str:
    """Peers copy their examples into their prompts, and the data sets are not ours to publish."""

    def runs(text: str) -> Iterable[tuple[tuple[str, ...], range]]:
        words = list(re.finditer(r"\w+", text))
        for run in zip(*(words[at:] for at in range(QUOTED_WORDS)), strict=False):
            yield tuple(word[0].lower() for word in run), range(run[0].start(), run[-1].end())

    known = {words for text in texts for words, _ in runs(text)}
    quoted = {at for words, span in runs(learned) if words in known for at in span}
    marked = "".join("\0" if at in quoted else letter for at, letter in enumerate(learned))
    return re.sub(r"\0(\W*\0)*", "[…]", marked)
