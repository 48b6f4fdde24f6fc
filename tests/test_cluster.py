"""The compose file, and its configuration run as plain processes."""

import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import dagster as dg
import polars as pl
import psutil
import pytest
import yaml
from cluster import ROOT, Cluster, program, wait_for
from simulated import make_rows

import rubricate
from rubricate.evaluators import bootstrap
from rubricate.orchestration.instance import open_instance
from rubricate.resources.home import Home
from rubricate.resources.model_changes import BATCH_SIZE

pytestmark = pytest.mark.slow

TASKS = ["first", "second", "third"]


def compose_config(**passwords):
    shutil.copy(ROOT / "docker-compose.yml", ".")
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in passwords.items()))
    line = [program("docker-compose"), "--profile", "gpu", "config"]
    return subprocess.run(line, capture_output=True, text=True)


def test_the_compose_file_binds_to_loopback_and_has_no_default_password():
    assert "REDIS_PASSWORD" in compose_config(POSTGRES_PASSWORD="one").stderr
    assert "POSTGRES_PASSWORD" in compose_config(REDIS_PASSWORD="two").stderr
    checked = compose_config(POSTGRES_PASSWORD="one", REDIS_PASSWORD="two")
    assert checked.returncode == 0, checked.stderr
    services = yaml.safe_load(checked.stdout)["services"]
    [port] = [port for service in services.values() for port in service.get("ports", ())]
    assert "127.0.0.1" in str(port)
    assert [name for name in services if "profiles" in services[name]] == ["trainer", "vllm"]


def write_tasks(home, server, tmp_path):
    profiles = {"ours": {"judge": {"base_url": server.url, "concurrency": 4}}}
    (home.root / "settings.yaml").write_text(yaml.safe_dump({"profiles": profiles}))
    home.registry.tasks_folder.mkdir(exist_ok=True)
    for seed, name in enumerate([*TASKS, "broken"]):
        pl.DataFrame(make_rows(60, seed)).write_csv(tmp_path / f"{name}.csv")
        task = {
            "data": str(tmp_path / f"{name}.csv"),
            "label": "absent" if name == "broken" else "score",
            "profile": "ours",
            "search": {"max_aspects": 2, "max_rewritten": 1, "yes_no": False},
            "scoring": {"data": str(tmp_path / "second.csv"), "shard_rows": 20},
        }
        (home.registry.tasks_folder / f"{name}.yaml").write_text(yaml.safe_dump(task))


def results(home):
    kinds = {"rubric": "rubric.yaml", "evaluation_report": "evaluation.json"}
    found = {
        (task, kind): (home.artifacts.current(task, kind).folder / file).read_text()
        for task in TASKS
        for kind, file in kinds.items()
    }
    return found, pl.read_parquet(
        home.artifacts.current("first", "scores").folder / "scores.parquet"
    ).rows()


def test_two_workers_match_a_local_run_though_one_is_killed(home, server, tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 500)
    write_tasks(home, server, tmp_path)
    assert [t for t, error in rubricate.backfill(quiet=True).items() if error] == ["broken"]
    rubricate.backfill(["first"], job="score", quiet=True)
    asked_locally = len(server.judged())
    server.requests.clear()

    with Cluster(tmp_path / "shared") as cluster:
        for name, value in cluster.variables.items():
            monkeypatch.setenv(name, value)
        write_tasks(shared := Home(), server, tmp_path)
        instance = cluster.enter_context(open_instance(shared))
        workers = [cluster.start("worker", "--hostname", name) for name in ("one", "two")]
        cluster.start_daemon()

        def backfill(job, *partitions):
            cluster.dagster("job", "backfill", "--job", job, "--noprompt", *partitions)

        def finished(job, count):
            runs = instance.get_runs(dg.RunsFilter(job_name=job))
            return len(runs) == count and all(run.is_finished for run in runs) and runs

        def kill_the_asker(number):
            """With everything that it has started, and in the middle of a search."""
            if len(server.judged()) >= 200 and once.acquire(blocking=False):
                [asker] = [each for each in workers if server.asker.port in ports_of(each)]
                os.killpg(asker.pid, signal.SIGKILL)

        once, server.fault = threading.Lock(), kill_the_asker
        backfill("learn", "--all")
        runs = wait_for(lambda: finished("learn", 4), 400)
        backfill("score", "--partitions", "first")
        runs += wait_for(lambda: finished("score", 1))
        events = [event for run in runs for event in instance.all_logs(run.run_id)]

    assert [run.tags["dagster/partition"] for run in runs if not run.is_success] == ["broken"]
    assert results(shared) == results(home)
    starts = [
        (event.run_id, event.step_key)
        for event in events
        if event.dagster_event_type == dg.DagsterEventType.STEP_START
    ]
    assert len(starts) == len(set(starts)) + 1
    assert len(set(server.judged())) <= asked_locally
    # Each search and report, and the retried search, checks some cached judgments in its process.
    assert len(server.judged()) <= asked_locally + 4 + 7 * 2 * BATCH_SIZE
    assert not (shared.root / "cache.sqlite").exists()
    assert cluster.password not in repr([runs, events])


def ports_of(worker):
    children = psutil.Process(worker.pid).children(recursive=True)
    connections = (each for child in children for each in child.net_connections())
    return {each.laddr.port for each in connections if each.raddr}
