"""Failing the runs whose process has died, which would otherwise hold up the queue for ever."""

import socket

import dagster as dg
import psutil

HOST_TAG = "rubricate/host"


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def dead_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Marks a run as failed once its process, on the daemon's machine, is gone."""
    instance, failed = context.instance, 0
    started = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    for run in instance.get_runs(started):
        is_here = run.tags.get(HOST_TAG, socket.gethostname()) == socket.gethostname()
        if is_here and _has_died(instance, run):
            # It may have ended since it was listed.
            latest = instance.get_run_by_id(run.run_id)
            if latest and not latest.is_finished:
                instance.report_run_failed(latest, "The run's process is gone. Run it again.")
                failed += 1
    return dg.SkipReason(f"{failed} runs had died")


def _has_died(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    starts = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
    if not (starts and (pid := starts[-1].get_dagster_event().pid)):
        return False
    try:
        process = psutil.Process(pid)
        # After a restart, another process may have the number. Start times are a little coarse.
        return (
            process.status() == psutil.STATUS_ZOMBIE
            or process.create_time() > starts[-1].timestamp + 5
        )
    except psutil.NoSuchProcess:
        return True
