"""A deadline for a whole HTTP request.

The client's timeouts apply to each socket operation, so every byte that arrives restarts them.
Here each operation gets only the time that is left. It raises the client's own timeout error,
on which the connection is closed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpcore2
import httpx2

# The events of httpcore's `trace` extension whose return value is a new network stream.
_STREAM_EVENTS = (".connect_tcp.complete", ".start_tls.complete")
_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def set_deadline(seconds: float) -> Iterator[None]:
    """Limit the requests that this thread sends inside the block to `seconds` in total."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def enforce_deadline(request: httpx2.Request) -> None:
    """The `request` event hook of a client that is used only inside `set_deadline`."""
    request.extensions["trace"] = _wrap_new_stream


def _wrap_new_stream(event: str, info: dict[str, Any]) -> None:
    if event.endswith(_STREAM_EVENTS):
        stream = info["return_value"]
        stream.read = partial(_call_before_deadline, stream.read)
        stream.write = partial(_call_before_deadline, stream.write)


def _call_before_deadline(
    operation: Callable[[Any, float], Any], argument: Any, timeout: float | None = None
) -> Any:
    if (remaining_seconds := _deadline.get() - time.monotonic()) <= 0:
        raise httpcore2.ReadTimeout("The request's deadline has passed.")
    return operation(argument, min(remaining_seconds, timeout or remaining_seconds))
