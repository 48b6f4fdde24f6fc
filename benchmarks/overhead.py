"""What Rubricate costs when no model has to be asked.

PYTHONPATH=tests python benchmarks/overhead.py [search] [score] [commands]
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from simulated import Server, make_rows

from rubricate import Rubric, save_rubric
from rubricate.cli.building import AUDIT_EXITS
from rubricate.evaluators.criterion import Candidate
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.fitting import Fitter
from rubricate.evaluators.mcts import Search
from rubricate.evaluators.metrics import Labels
from rubricate.evaluators.task import Brief, SearchSettings
from rubricate.resources.home import Home
from rubricate.resources.server import CANARIES
from rubricate.resources.settings import ModelSpec

STATES, ROWS, CRITERIA = 10_000, 200, 30


class CachedColumns:
    def __init__(self, metric: str, settings: SearchSettings) -> None:
        rng = np.random.default_rng(0)
        labels = rng.integers(1, 6, ROWS).astype(float)
        self.candidates = {c.id: c for c in (Candidate(aspect=str(n)) for n in range(CRITERIA))}
        self._scores = {
            key: (0.5 + 0.03 * labels + rng.normal(0, 0.1, ROWS)).clip(0, 1)
            for key in self.candidates
        }
        brief = Brief(instruction="", inputs=(), scale=(1, 5), kind="ordinal", metric=metric)
        self._fitter = Fitter(brief, Labels(labels, np.arange(ROWS), 1), settings, 0)

    def pool(self):
        return list(self.candidates.values())

    def rewrites(self, criterion, likely_next):
        return []

    def remedies(self):
        return []

    def reward(self, state):
        return self._fitter.reward(np.column_stack([self._scores[member] for member in state]))


def search_seconds(metric: str) -> float:
    """With no limit on a rule's size, which would end the search early."""
    settings = SearchSettings(simulations=STATES, max_criteria=CRITERIA)
    search, started = Search(CachedColumns(metric, settings), settings, 0), time.perf_counter()
    search.run()
    assert len(search.nodes) == STATES + 1
    return time.perf_counter() - started


def command(*arguments: object) -> str:
    """The time and peak memory of a command, in a process of its own."""
    line = [Path(sys.executable).with_name("rubricate"), *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    with suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.01)
    assert process.wait() in AUDIT_EXITS.values(), line
    return f"{time.perf_counter() - started:.1f} s, {peak / 2**30:.2f} GB"


def score_cached(server: Server, judgments: int) -> str:
    """The cache is filled directly, with answers that are made up."""
    rubric = Rubric(inputs=["text"], criteria=[{"aspect": f"Aspect {n}"} for n in range(5)])
    save_rubric(rubric, "rubric.yaml")
    texts = [f"{n} {'word ' * 60}end" for n in range(judgments // len(rubric.criteria))]
    pl.DataFrame({"text": texts}).write_parquet("rows.parquet")
    home = Home()
    judge = fingerprint(home.open(ModelSpec(base_url=server.url)).identity)
    answer, keys = (
        "[0.012345, 0.123456, 0.345678, 0.456789, 0.061732]",
        sorted(fingerprint((("text", text),)) for text in texts),
    )
    with closing(sqlite3.connect(home.root / "cache.sqlite")) as cache, cache:
        cache.executemany(
            "INSERT OR IGNORE INTO judgments VALUES (?, ?, ?, ?, ?, 100, 0)",
            ((judge, rubric.frame.id, key, c.id, answer) for key in keys for c in rubric.criteria),
        )
    asked = len(server.requests)
    took = command(
        "score", "rubric.yaml", "rows.parquet", "--out", "scored.parquet", "--base-url", server.url
    )
    assert len(server.requests) - asked == len(CANARIES)
    return took


def every_command(server: Server, rows: int) -> None:
    """In a new home, each command and then its repeat. The model answers at once."""
    os.environ["RUBRICATE_HOME"] = str(Path(f"home-{rows}").absolute())
    pl.DataFrame(make_rows(rows)).write_csv("notes.csv")
    task, model = "notes.yaml", ["--base-url", server.url]
    Path(task).write_text("{data: notes.csv, label: score, production: {new_data: notes.csv}}")
    commands = [
        ["learn", task, *model],
        ["audit", "notes.rubric.yaml", task, *model],
        ["repair", "notes.rubric.yaml", task, *model],
        ["promote", "notes.rubric.yaml", task, *model],
        ["reaudit", "notes"],
        ["migrate", "notes.rubric.yaml", task, *model],
        ["lineage", "notes.rubric.yaml"],
        ["history"],
    ]
    for line in commands:
        asked = len(server.requests)
        first = f"{command(*line)} for {len(server.requests) - asked:,} requests"
        again = f"; unchanged, {command(*line)}" if line[0] in ("learn", "audit", "repair") else ""
        print(f"{line[0]}, {rows:,} rows: {first}{again}", flush=True)


def main(parts: list[str]) -> None:
    server = Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["RUBRICATE_HOME"] = folder
        if "search" in parts:
            for metric in ("qwk", "mse", "spearman"):
                print(f"Search of {STATES:,} states, {metric}: {search_seconds(metric):.1f} s")
        if "score" in parts:
            for count in (10**6, 10**7):
                print(f"{count:,} cached judgments: {score_cached(server, count)}", flush=True)
        if "commands" in parts:
            print(f"--help: {command('--help')}")
            for rows in (500, 200_000):
                every_command(server, rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["search", "score", "commands"])
