"""An OpenAI-compatible server on the loopback, which batches, caches and counts a peer's calls.

The first part of a path is the account to charge: `/learning/chat/completions`.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from threading import Thread

from benchmarks.quality.bench import BATCH
from benchmarks.quality.engine import Call, Engine
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.models import Reply
from rubricate.resources.cache import Cache

# Calls that arrive less than this apart are answered together.
GATHER_SECONDS = 0.2


@dataclass
class Account:
    """As in Rubricate's own budget, a reply counts once, whether or not it was cached."""

    limit: float = float("inf")
    replies: dict[Call, Reply] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return sum(reply.tokens for reply in self.replies.values())

    @property
    def left(self) -> float:
        return self.limit - self.tokens

    @property
    def parse_failures(self) -> int:
        return sum(not _is_json(r.text) for call, r in self.replies.items() if call.schema)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, engine: Engine, cache: Cache, budget: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self._engine, self._cache = engine, cache
        self.accounts = {"learning": Account(budget), "train": Account(), "test": Account()}
        self.waiting: SimpleQueue[tuple[str, Call, Future[Reply]]] = SimpleQueue()

    def serve_while(self, running: Callable[[], bool]) -> None:
        """The model runs in the caller's thread, where an error or an interrupt ends the run."""
        Thread(target=self.serve_forever, daemon=True).start()
        try:
            while running():
                gathered = defaultdict(list)
                with suppress(Empty):
                    while True:
                        name, call, future = self.waiting.get(timeout=GATHER_SECONDS)
                        gathered[name].append((call, future))
                for name, asked in gathered.items():
                    replies = self._answer({call for call, _ in asked}, self.accounts[name])
                    for call, future in asked:
                        future.set_result(replies[call])
        finally:
            self.shutdown()

    def _answer(self, calls: set[Call], account: Account) -> dict[Call, Reply]:
        # Sorted, so that a batch's prompts begin alike.
        new = sorted(calls - account.replies.keys())
        most = {call: len(self._engine.encode(call)) + call.max_tokens for call in new}
        too_long = Reply(missing="This exceeds the model's maximum context length.")
        refused = {call: too_long for call in new if most[call] > self._engine.context}
        due = [call for call in new if call not in refused]
        while due:
            batch, room = [], account.left
            while due and most[due[0]] <= room and len(batch) < BATCH:
                room -= most[due[0]]
                batch.append(due.pop(0))
            if batch:
                account.replies = account.replies | self._buy(batch)
            else:
                refused[due.pop(0)] = Reply(missing="The token budget is spent.")
        return account.replies | refused

    def _buy(self, calls: list[Call]) -> dict[Call, Reply]:
        keys = {call: fingerprint(self._engine.identity, call) for call in calls}
        replies = {call: self._cache.reply(key) for call, key in keys.items()}
        if lacking := [call for call in calls if not replies[call]]:
            for call, reply in zip(lacking, self._engine.complete(lacking), strict=True):
                self._cache.keep_reply(keys[call], reply)
                replies[call] = reply
        return replies


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        """The tokens that learning has left."""
        self._send(200, self.server.accounts["learning"].left)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        future: Future[Reply] = Future()
        self.server.waiting.put((self.path.split("/")[1], Call.of(body), future))
        reply = future.result()
        if reply.missing:
            self._send(400, {"error": {"message": reply.missing}})
            return
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": reply.text},
            "finish_reason": "length" if reply.cut_off else "stop",
        }
        self._send(200, {"object": "chat.completion", "model": body["model"], "choices": [choice]})

    def _send(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
