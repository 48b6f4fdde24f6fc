"""Scoring on one Celery worker and on two, against a server that only makes them wait.

PYTHONPATH=tests python benchmarks/workers.py
"""

import os
import subprocess
import tempfile
import threading
from pathlib import Path

import dagster as dg
import polars as pl
from cluster import Cluster, wait_for
from simulated import Server, make_rows

import rubricate
from rubricate.orchestration.instance import open_instance
from rubricate.resources.home import Home

ROWS, LATENCY_SECONDS = 4000, 0.5
RUBRIC = {"inputs": ["text"], "criteria": [{"aspect": "Clarity"}, {"aspect": "Depth"}]}


def seconds_to_score(cluster: Cluster, instance: dg.DagsterInstance, seed: int) -> float:
    """From the run's start to its end. The rows are new, so the cache has none of them."""
    pl.DataFrame(make_rows(ROWS, seed)).write_parquet(cluster.home / "new.parquet")
    cluster.dagster("job", "backfill", "--job", "score", "--all", "--noprompt")
    ended = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS])
    wait_for(lambda: instance.get_runs_count(ended) == seed, 1200)
    [run] = instance.get_run_records(limit=1)
    return run.end_time - run.start_time


def main() -> None:
    server = Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        os.environ.update(cluster.variables)
        rubricate.promote(
            rubricate.Rubric(**RUBRIC),
            pl.DataFrame(make_rows(20)),
            base_url=server.url,
            scoring={"data": str(cluster.home / "new.parquet")},
            override="The benchmark measures time, on unlabelled rows",
            quiet=True,
        )
        instance, seconds = cluster.enter_context(open_instance(Home())), []
        server.latency = LATENCY_SECONDS
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        cluster.start_daemon(**quiet)
        for workers in (1, 2):
            cluster.start("worker", "--hostname", f"worker{workers}", **quiet)
            seconds.append(seconds_to_score(cluster, instance, workers))
    print(f"One worker: {seconds[0]:.0f} s. Two: {seconds[1]:.0f} s.")
    print(f"Two are {seconds[0] / seconds[1]:.2f} times as fast.")


if __name__ == "__main__":
    main()
