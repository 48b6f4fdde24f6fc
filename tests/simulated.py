"""A made-up world for tests, and a loopback server whose model judges it.

Each text states its own clarity, depth and colour. People's label follows clarity and depth, so a
search that works keeps those two and leaves the rest.
"""

import json
import math
import random
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ASPECTS = ["Colour", "Clarity", "Rhythm", "Depth", "Clarity and flow", "Humour"]
FILLER = ["river", "stone", "lamp", "orchard", "window", "harbour", "letter", "bridge"]


def make_rows(count, seed=0):
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        clarity, depth, colour = (round(rng.uniform(1, 5), 2) for _ in range(3))
        words = " ".join(rng.choices(FILLER, k=rng.randint(3, 12)))
        quality = 0.6 * clarity + 0.4 * depth
        rows.append(
            {
                "id": f"t{seed}-{number}",
                "text": f"{words} clarity={clarity} depth={depth} colour={colour}",
                "score": min(5, max(1, round(3 + 1.4 * (quality - 3) + rng.gauss(0, 0.2)))),
                "quality": round(quality, 2),
                "query": f"q{number % 16}",
            }
        )
    return rows


def chances(message, turned_over=False, lean=0.0):
    """The model's distribution over the answers: biased, so that calibration has work to do."""
    text, _, question = message.rpartition("</")
    stated = {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", text)}
    rng = random.Random(message)
    named = [value for name, value in stated.items() if name in question.lower()]
    vague = "Overall" in question or "Give a score" in question
    if named:
        belief = named[0] + rng.gauss(0, 0.15 if "Flawless" in question else 0.6)
    else:
        belief = stated.get("clarity", 3) + rng.gauss(0, 2) if vague else rng.uniform(1, 5)
    # The canaries state nothing, so a lean is a change that they miss.
    unit = 0.45 + (belief + lean * bool(stated) - 3) / 8
    unit = 1 - unit if turned_over else unit
    ends = re.search(r"from (\d) .*? to (\d) ", question)
    answers = [str(n) for n in range(int(ends[1]), int(ends[2]) + 1)] if ends else ["No", "Yes"]
    weights = [math.exp(-8 * (at / (len(answers) - 1) - unit) ** 2) for at in range(len(answers))]
    return {answer: weight / sum(weights) for answer, weight in zip(answers, weights, strict=True)}


def written(message):
    if "Qualities" in message or "general qualities" in message:
        return "".join(f"{n}. **{aspect}**: why\n" for n, aspect in enumerate(ASPECTS, 1))[2:]
    if asked := re.search(r"missing line: (.+) for (.+)\.$", message):
        aspect = asked[2].lower()
        wording = {
            "Top level": f"Rich in {aspect}",
            "Bottom level": f"No {aspect}",
            "Question": f"Is there {aspect}?",
            "Stricter top level": f"Flawless {aspect}",
            "More lenient top level": f"Some {aspect}",
            "Stricter question": f"Is there Flawless {aspect}?",
            "More lenient question": f"Is there any {aspect}?",
        }
        return f'{wording[asked[1]]}"'
    if "Now give only the final score" in message:
        return " 2"
    if "Follow this scoring rule" in message:
        return " It reads well." + ("" if "forgetful" in message else "\nFinal score: 4")
    return "It is plain and short."


class Server(ThreadingHTTPServer):
    """Its attributes switch on the habits of real servers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys, self.tokens = [], set(), 0
        self.lock = threading.Lock()
        # Its `port` is that of the client whose request this thread is answering.
        self.asker = threading.local()
        self.logprobs = True
        self.refused_fields = set()
        self.takes_opening = True
        self.preamble = []
        self.turned_over = False
        self.lean = 0.0
        self.latency = 0.0
        self.retry_after_ms = 1
        self.context = 100_000
        self.bytes_per_token = 4
        # Called with each request; returns the `model` of its reply.
        self.get_model_name = lambda request: request.get("model")
        # Called with each request; returns its `usage.prompt_tokens`.
        self.count_prompt_tokens = lambda request: int(
            len(request["messages"][0]["content"]) / self.bytes_per_token
        )
        # Called with each request's number; may return a status and a body to send instead.
        self.fault = lambda number: None
        # Called with each request; may return the distribution of a token to answer with.
        self.mind = lambda request: None

    def limit(self, slots, seconds, *, refuses):
        """Work on this many requests at once. The others wait, or get status 429."""
        free = threading.Semaphore(slots)

        def take_a_slot(_):
            if not free.acquire(blocking=not refuses):
                return 429, {}
            time.sleep(seconds)
            return free.release()

        self.fault, self.retry_after_ms = take_a_slot, 1000 * seconds

    def judged(self):
        """The prompts of the judgments asked for, without the canaries."""
        messages = (request["messages"][0]["content"] for request in self.requests)
        return [m for m in messages if "clarity=" in m and re.search("Answer (with|Yes)", m)]

    def complete(self, request):
        message = request["messages"][0]["content"]
        opened = request["messages"][-1]["role"] == "assistant"
        if refused := self.refused_fields & request.keys() or (opened and not self.takes_opening):
            return 400, {"error": {"message": f"Unsupported: {refused}"}}
        if len(message) // 4 > self.context:
            return 400, {"error": {"message": "the request exceeds the available context size"}}
        if thought := self.mind(request):
            positions = [thought]
        elif "unanswerable" in message:
            positions = [{word: 1.0} for word in ["I", " cannot", " say", ";", " 3", " maybe"]]
        elif re.search(r"Answer (with one digit|Yes or No)\.", message):
            positions = [
                *({token: 1.0} for token in self.preamble),
                chances(message, self.turned_over, self.lean),
            ]
        else:
            positions = [{written(message): 1.0}]
        room = request.get("max_tokens") or request["max_completion_tokens"]
        tokens = [max(options, key=options.get) for options in positions[:room]]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "".join(tokens)},
            "finish_reason": "length" if len(positions) >= room else "stop",
        }
        if self.logprobs and request.get("logprobs"):
            choice["logprobs"] = {
                "content": [
                    {
                        "token": token,
                        "logprob": math.log(options[token]),
                        "top_logprobs": [
                            {"token": t, "logprob": math.log(p)} for t, p in options.items()
                        ],
                    }
                    for token, options in zip(tokens, positions, strict=False)
                ]
            }
        prompt_tokens = self.count_prompt_tokens(request)
        used = prompt_tokens + len(tokens)
        with self.lock:
            self.tokens += used
        usage = {"prompt_tokens": prompt_tokens, "total_tokens": used}
        return 200, {"model": self.get_model_name(request), "choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send(200, {"data": [{"id": "simulated"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request)
            self.server.keys.add(self.headers["Authorization"])
            number = len(self.server.requests)
        self.server.asker.port = self.client_address[1]
        time.sleep(self.server.latency)
        self.send(*(self.server.fault(number) or self.server.complete(request)))

    def send(self, status, body):
        is_page = isinstance(body, str)
        data = (body if is_page else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_page else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", str(self.server.retry_after_ms))
        self.end_headers()
        # A client that timed out has gone.
        with suppress(ConnectionError):
            self.wfile.write(data)

    def log_message(self, *_):
        pass
