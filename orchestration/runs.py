"""Materialising a task's assets in this process."""

import socket

import dagster as dg

from rubricate.orchestration.dead_runs import HOST_TAG
from rubricate.orchestration.deployment import definitions
from rubricate.orchestration.instance import open_instance
from rubricate.resources.dagster_resources import HomeResource
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress

# The terminal shows progress and errors itself; the full log is in the web UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_job(job: str, home: Home, task: str, progress: Progress) -> None:
    resources = {"state": HomeResource(path=str(home.root)), "progress": progress}
    with open_instance(home) as instance:
        try:
            definitions(resources=resources).resolve_job_def(job).execute_in_process(
                QUIET, instance, partition_key=task, tags={HOST_TAG: socket.gethostname()}
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
