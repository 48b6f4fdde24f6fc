"""Replacing a file atomically, with its permissions, through a draft that a kill cannot leave."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from rubricate.evaluators.errors import InputError

# Matches the name that a complete draft has until it is renamed.
DRAFT_PATTERN = "." + "[0-9a-f]" * 32 + "*"
DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder and the room on "
            "its disk, and run again: every answer so far is kept."
        ) from None


@dataclass(frozen=True)
class FileDraft:
    """`file` has no name, so the operating system deletes it when the process ends."""

    file: IO[bytes]
    target: Path
    is_linkable: bool

    def publish(self, path: Path | None = None) -> None:
        """Replace `path`, by default `target`. A new file gets the permissions of `target`."""
        path = path or self.target
        self.file.flush()
        self.file.seek(0)
        if is_special_file(path):
            with path.open("wb") as stream:
                shutil.copyfileobj(self.file, stream)
            return
        destination = Path(os.path.realpath(path))
        original = next(filter(Path.exists, (destination, self.target)), None)
        named = destination.with_name(f".{uuid.uuid4().hex}{destination.suffix}")
        try:
            self._save_as(named, _get_initial_mode(original))
            if original:
                _copy_permissions(original, named)
            named.replace(destination)
        finally:
            named.unlink(missing_ok=True)

    def _save_as(self, path: Path, mode: int) -> None:
        if self.is_linkable:
            # Any directory descriptor makes Python call linkat, which follows the /proc symlink.
            with suppress(OSError):
                descriptor = self.file.fileno()
                os.link(DESCRIPTORS / str(descriptor), path, src_dir_fd=descriptor)
                return
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as copy:
            shutil.copyfileobj(self.file, copy)


@contextmanager
def open_draft(target: Path) -> Iterator[FileDraft]:
    """The draft is discarded unless it is published. A symbolic link at `target` is followed."""
    with writing(target):
        directory = None if is_special_file(target) else Path(os.path.realpath(target)).parent
        linkable = None
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
            linkable = _open_linkable(directory, _get_initial_mode(target))
        with linkable or TemporaryFile(dir=directory) as file:
            yield FileDraft(file, target, linkable is not None)


@contextmanager
def open_replacement(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` if the block ends without an error."""
    with open_draft(path) as draft:
        yield draft.file
        draft.publish()


def is_special_file(path: Path) -> bool:
    """Whether `path` is a device or a pipe, such as /dev/null, which must not be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _get_initial_mode(original: Path | None) -> int:
    return 0o600 if original and original.exists() else 0o666


def _open_linkable(directory: Path, mode: int) -> IO[bytes] | None:
    """Only Linux, on most file systems, can give an unnamed file a name without copying it."""
    if flag := getattr(os, "O_TMPFILE", 0):
        with suppress(OSError):
            return os.fdopen(os.open(directory, flag | os.O_RDWR, mode), "w+b")
    return None


def _copy_permissions(original: Path, draft: Path) -> None:
    """Copy the group, mode, access control list and owner, as far as this process may."""
    status = original.stat()
    _try_chown(draft, -1, status.st_gid)
    # Some file systems have no permissions, and refuse to change them.
    with suppress(OSError):
        try:
            shutil.copystat(original, draft)
        finally:
            if draft.stat().st_gid != status.st_gid:
                draft.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
            os.utime(draft)
    _try_chown(draft, status.st_uid, -1)


def _try_chown(path: Path, user_id: int, group_id: int) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, user_id, group_id)
