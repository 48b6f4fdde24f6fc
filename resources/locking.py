"""A lock that the writers of a home share, and that `purge` and `clean` take exclusively.

Each writer holds a lock file of its own, which it acquires under an admission lock. A deleter holds
the admission lock, and goes ahead only if no other lock file is held. The operating system releases
them all when a process dies. filelock's `ReadWriteLock` is unusable after a fork while it is held.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sql
from filelock import FileLock, Timeout
from sqlalchemy.exc import DBAPIError

from rubricate.evaluators.errors import InputError
from rubricate.resources.drafts import writing

ADMISSION_FILE, WRITER_PREFIX = "admission", ".writer-"
# An arbitrary key for PostgreSQL's advisory lock.
DATABASE_LOCK_KEY = 7_827_423


def _build_busy_error(lock_name: object) -> InputError:
    return InputError(
        f"A run holds {lock_name}, so nothing was deleted. Try again when it has ended."
    )


@contextmanager
def lock_shared(directory: Path) -> Iterator[None]:
    """Wait until no deleter is running. May be nested, and released from another thread."""
    path = directory / f"{WRITER_PREFIX}{uuid.uuid4().hex}.lock"
    with ExitStack() as stack:
        stack.callback(_remove_lock_file, path)
        with writing(directory), FileLock(directory / ADMISSION_FILE):
            stack.enter_context(FileLock(path, thread_local=False))
        yield


@contextmanager
def lock_exclusive(directory: Path) -> Iterator[None]:
    """Raise InputError if a writer is running. Writers that start later wait for the block."""
    with FileLock(directory / ADMISSION_FILE):
        for path in sorted(directory.glob("*.lock")):
            try:
                with FileLock(path, blocking=False):
                    pass
            except Timeout:
                raise _build_busy_error(path) from None
            if path.name.startswith(WRITER_PREFIX):
                _remove_lock_file(path)
        yield


@contextmanager
def lock_database(engine: sql.Engine, exclusive: bool) -> Iterator[None]:
    """The same lock in PostgreSQL. It belongs to a connection, which a kill closes too."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # Closing then ends the session and its lock, and the pool keeps its size.
        connection.detach()
        if not exclusive:
            connection.execute(sql.select(sql.func.pg_advisory_lock_shared(DATABASE_LOCK_KEY)))
        elif not connection.scalar(sql.select(sql.func.pg_try_advisory_lock(DATABASE_LOCK_KEY))):
            raise _build_busy_error("the lock of the shared cache")
        try:
            yield
        finally:
            # The server notices a closed connection only after a delay.
            with suppress(DBAPIError):
                connection.execute(sql.select(sql.func.pg_advisory_unlock_all()))


def _remove_lock_file(path: Path) -> None:
    # Windows refuses while another process has it open. The next deleter removes it.
    with suppress(OSError):
        path.unlink()
