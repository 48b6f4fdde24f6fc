import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest
import yaml
from hypothesis import settings
from simulated import Server, make_rows
from simulated_pairs import Mind, make_pairs

from rubricate.evaluators import bootstrap
from rubricate.resources.home import Home

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")
# Tests run side by side, and thread pools that compete for a core crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As the command line does. With torch and Dagster loaded, a full collection is slow.
gc.set_threshold(200_000)
# Threads that pass the interpreter's lock from core to core lose a quarter of their time.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    share = cores[int(worker.removeprefix("gw")) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])]
    os.sched_setaffinity(0, share or cores)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RUBRICATE_HOME", str(tmp_path / "home"))
    for name in ("CACHE", "ARTIFACTS", "BROKER", "WEBHOOK", "TRAINER_QUEUE"):
        monkeypatch.delenv(f"RUBRICATE_{name}", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(bootstrap, "RESAMPLES", 60)
    monkeypatch.chdir(tmp_path)
    return Home()


@pytest.fixture
def start_server():
    started = []

    def start():
        started.append(Server())
        threading.Thread(target=started[-1].serve_forever, args=[0.01], daemon=True).start()
        return started[-1]

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def search_limits():
    return {"max_aspects": 4, "max_criteria": 3, "max_rewritten": 3, "race_rows": 20}


@pytest.fixture
def small_search(search_limits):
    """For tests that need a learned rubric, but not a good one."""
    search_limits.update(max_aspects=2, max_rewritten=0, yes_no=False)


@pytest.fixture
def write_task(tmp_path, search_limits):
    """Writes a small task and its data, and returns the task file's path."""

    def write(rows=None, search=None, **keys):
        pl.DataFrame(rows or make_rows(90)).write_csv(tmp_path / "rows.csv")
        task = {"data": "rows.csv", "label": "score", "inputs": ["text"], "id": "id"}
        task["search"] = search_limits | {"simulations": 60} | (search or {})
        path = tmp_path / "notes.yaml"
        path.write_text(yaml.safe_dump(task | keys))
        return path

    return write


@pytest.fixture
def mind(server):
    server.mind = Mind()
    return server.mind


@pytest.fixture
def pairs(tmp_path):
    pl.DataFrame(make_pairs(120)).write_ndjson(tmp_path / "pairs.jsonl")
    return tmp_path / "pairs.jsonl"


@pytest.fixture
def write_rubric(tmp_path):
    """Writes a rubric for the pairs. A criterion is its fields, or just its aspect."""

    def write(*criteria, name="mine"):
        fields = [{"aspect": c} if isinstance(c, str) else c for c in criteria]
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"inputs": ["prompt", "response"], "criteria": fields}))
        return path

    return write


@pytest.fixture
def hand_written(tmp_path):
    path = tmp_path / "by-hand.yaml"
    path.write_text(
        """
name: notes
inputs: [text]
scale: [1, 5]
criteria:
  - aspect: Clarity
    description: It can be followed at first reading.
    levels: {1: Muddled, 3: Takes effort, 5: Plain}
  - aspect: Depth
    kind: yes_no
    description: Is there depth?
"""
    )
    return path


@pytest.fixture
def command():
    return [str(Path(sys.executable).with_name("rubricate"))]


@pytest.fixture
def run(command):
    def run(*arguments):
        line = [*command, *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    return run
