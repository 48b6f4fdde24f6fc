"""A Celery worker: `celery --app rubricate.orchestration.worker worker`.

A worker holds a lease on each step that it runs, and renews it while it lives. When a lease runs
out, Redis hands the step to another worker, which finds every judgment so far in the cache.
"""

import os
import time
from typing import Any

from celery import Task, bootsteps
from celery.worker import state
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from rubricate.evaluators.errors import RubricateError
from rubricate.orchestration.cluster import BROKER, LEASE_SECONDS, SETTINGS

# A step that kills its worker, by running out of memory for one, must not go round for ever.
MOST_STARTS = 3


class _Leases(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery sets a step's time limit once, which suits neither a long step nor a dead worker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        channel = consumer.task_consumer.channel
        self._timer = consumer.timer.call_repeatedly(LEASE_SECONDS / 4, self._renew, (channel,))

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()

    def _renew(self, channel: Any) -> None:
        if held := {each.message.delivery_tag: time.time() for each in state.reserved_requests}:
            with channel.conn_or_acquire() as redis:
                redis.zadd(channel.unacked_index_key, held, xx=True)


class _CountedTask(Task):  # type: ignore[misc]
    def before_start(self, task_id: str, args: Any, kwargs: Any) -> None:
        redis, key = self.backend.client, f"rubricate-starts-{task_id}"
        starts, _ = redis.pipeline().incr(key).expire(key, 7 * 24 * 3600).execute()
        if starts > MOST_STARTS:
            raise RubricateError(
                f"This step's worker died {MOST_STARTS} times. Check that it has enough memory."
            )


app = make_app({"broker": os.environ[BROKER], "backend": os.environ[BROKER]})
# Loaded before the worker forks, so that no step waits for the import.
app.conf.update(SETTINGS, include=["rubricate.orchestration.deployment"])
app.steps["consumer"].add(_Leases)
create_task(app, base=_CountedTask)
