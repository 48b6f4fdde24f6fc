"""Automatic rebuilds, the schedules and the other sensors, one tick at a time."""

import random
import subprocess
import time

import dagster as dg
import pytest
from cluster import wait_for
from simulated import make_rows

import rubricate
from rubricate.orchestration import changes
from rubricate.orchestration.definitions import defs
from rubricate.orchestration.instance import open_instance

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_search")]

ROWS = make_rows(60)
FAILURE, SUCCESS = dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.SUCCESS


class Daemon:
    """Ticks when it is told to, and only records the runs that are requested."""

    def __init__(self, instance):
        self.instance, self.cursors = instance, {}

    def sense(self, name):
        context = dg.build_sensor_context(
            instance_ref=self.instance.get_ref(),
            cursor=self.cursors.get(name),
            definitions=defs,
            resources=defs.resources,
        )
        with context:
            tick = defs.get_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = tick.cursor
        return tick

    def requests(self, ending=SUCCESS):
        return [
            self.record(request, "rebuild", ending)
            for request in self.sense("changes").run_requests
        ]

    def scheduled(self, name, job):
        context = dg.build_schedule_context(
            self.instance, resources=defs.resources, repository_def=defs.get_repository_def()
        )
        with context:
            requests = defs.get_schedule_def(name).evaluate_tick(context).run_requests
        return [self.record(request, job, SUCCESS) for request in requests]

    def record(self, request, job, status):
        self.last = self.instance.add_run(dg.DagsterRun(job, tags=request.tags, status=status))
        return request


@pytest.fixture
def daemon(home, write_task, server):
    rubricate.learn(write_task(ROWS, automatic=True), base_url=server.url, quiet=True)
    with open_instance(home) as instance:
        yield Daemon(instance)


def test_each_kind_of_change_starts_one_run(daemon, write_task, server):
    def runs_after(rows=ROWS, **keys):
        write_task(rows, **{"automatic": True} | keys)
        return len(daemon.requests() + daemon.requests() + daemon.requests())

    assert runs_after() == 1
    assert runs_after(random.Random(0).sample(ROWS, len(ROWS))) == 0
    assert runs_after(production={"every_hours": 1}, audit={"quick": True}) == 0
    assert runs_after(ROWS[5:]) == 1
    assert runs_after() == 1
    assert runs_after(templates={"lowest": "worst"}) == 1
    assert runs_after(label="absent") == 1
    assert runs_after(ROWS[9:], automatic=False) == 0
    assert runs_after() == 1

    for swapped, runs in [(False, 0), (True, 1)]:
        server.turned_over = swapped
        assert daemon.scheduled("model_checks", "check_models")
        defs.resolve_job_def("check_models").execute_in_process(instance=daemon.instance)
        assert runs_after() == runs

    write_task(ROWS, automatic=True, also="audit")
    [request] = daemon.requests()
    assert dg.AssetKey("audit_report") in request.asset_selection
    assert dg.AssetKey("ruae_checkpoint") not in request.asset_selection


def test_no_change_is_lost(daemon, write_task, monkeypatch):
    assert daemon.requests(dg.DagsterRunStatus.STARTED)
    # The run may have read the file in between, though it ends as it began.
    write_task(ROWS[5:], automatic=True)
    write_task(ROWS, automatic=True)
    assert not daemon.requests()
    daemon.instance.report_run_canceled(daemon.last)
    assert daemon.requests(FAILURE)

    assert not daemon.requests()
    monkeypatch.setattr(changes, "FIRST_RETRY_SECONDS", -5)
    assert daemon.requests()
    assert not daemon.requests()


def test_a_promotion_is_shown_and_then_reaudited_once_a_period(daemon, write_task):
    assert not daemon.scheduled("reaudits", "reaudit")
    entry = rubricate.promote("notes", quiet=True)
    [shown] = daemon.sense("promotions").asset_events
    assert (shown.partition, shown.metadata["version"].value) == ("notes", entry.decision.version)
    assert not daemon.sense("promotions").asset_events
    assert not daemon.scheduled("reaudits", "reaudit")

    time.sleep(2)
    age = time.time() - entry.at.timestamp()
    write_task(ROWS, production={"every_hours": 0.99 * age / 3600})
    [request] = daemon.scheduled("reaudits", "reaudit")
    assert request.partition_key == "notes"
    assert not daemon.scheduled("reaudits", "reaudit")


def test_a_run_whose_process_died_is_failed(home, command, write_task, server):
    with open_instance(home) as instance:
        daemon, line = Daemon(instance), [*command, "learn", write_task(), "--base-url", server.url]
        server.latency = 0.2
        with subprocess.Popen(line) as process:
            wait_for(lambda: server.requests)
            daemon.sense("dead_runs")
            while_alive = instance.get_runs()[0].status
            process.kill()
        daemon.sense("dead_runs")
        assert (while_alive, instance.get_runs()[0].status) == (
            dg.DagsterRunStatus.STARTED,
            FAILURE,
        )
