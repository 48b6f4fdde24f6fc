"""The artifact store: immutable folders, each named by a fingerprint of what it was made from."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import TypeAdapter

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.schema import Record
from rubricate.resources.drafts import DRAFT_PATTERN, writing
from rubricate.resources.files import write_bytes, write_text

FORMAT = 1
NOTES = ("current", "handover")
T = TypeVar("T")


class Manifest(Record):
    """`version` hashes the content, and `tokens` is the budget used by the end of this step."""

    format: int = FORMAT
    kind: str
    key: str
    version: str
    parents: dict[str, str]
    inputs: dict[str, Any]
    tokens: int
    created: datetime
    # Rows were deleted from it. It is kept for lineage, and built anew if it is needed.
    purged: bool = False


@dataclass(frozen=True)
class Draft:
    """The files of an artifact that is not stored yet. By default their bytes are its version.

    A file given by its path is moved into the store.
    A `provisional` one has gaps that another try may fill, so it never stands for its inputs.
    """

    files: Mapping[str, bytes | Path]
    tokens: int = 0
    version: str | None = None
    provisional: bool = False


@dataclass(frozen=True)
class Artifact:
    folder: Path
    manifest: Manifest
    reused: bool = field(default=True, compare=False)

    def read(self, name: str, shape: type[T]) -> T:
        return TypeAdapter(shape).validate_json((self.folder / name).read_bytes())


def _key(kind: str, inputs: dict[str, Any]) -> str:
    return fingerprint(kind, FORMAT, inputs)


def _digest(data: bytes | Path) -> str:
    with data.open("rb") if isinstance(data, Path) else BytesIO(data) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ArtifactStore:
    """In a folder, which several machines may share."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def get(self, kind: str, key: str) -> Artifact | None:
        path = self.root / kind / key / "manifest.json"
        if not path.exists():
            return None
        manifest = Manifest.model_validate_json(path.read_bytes())
        if manifest.format > FORMAT:
            raise InputError(f"{path} was written by a newer Rubricate. Upgrade to open it.")
        return Artifact(path.parent, manifest)

    def reuse_or_build(
        self, kind: str, inputs: dict[str, Any], parents: list[Artifact], build: Callable[[], Draft]
    ) -> Artifact:
        """`inputs` must hold everything that the result depends on; `parents` are for lineage."""
        key = _key(kind, inputs)
        if (existing := self.get(kind, key)) and not existing.manifest.purged:
            return existing
        draft = build()
        if existing and not draft.provisional:
            self.remove(existing)
        digests = {name: _digest(data) for name, data in draft.files.items()}
        if draft.provisional:
            key = fingerprint(key, digests)
        manifest = Manifest(
            kind=kind,
            key=key,
            version=draft.version or fingerprint(digests),
            parents={parent.manifest.kind: parent.manifest.key for parent in parents},
            inputs=inputs,
            tokens=draft.tokens,
            created=datetime.now(UTC),
        )
        with self._staging(kind) as staged:
            for name, data in draft.files.items():
                (staged / name).parent.mkdir(exist_ok=True)
                if isinstance(data, Path):
                    shutil.move(data, staged / name)
                else:
                    (staged / name).write_bytes(data)
            (staged / "manifest.json").write_text(
                manifest.model_dump_json(indent=2), encoding="utf-8"
            )
            is_first = self._place(staged, kind, key)
        stored = self.get(kind, key)
        assert stored
        return replace(stored, reused=not is_first)

    def remove(self, artifact: Artifact) -> None:
        """At once, so that a crash leaves no part of it under its name."""
        with self._staging(artifact.manifest.kind) as staged, suppress(FileNotFoundError):
            artifact.folder.rename(staged.with_name("removed"))

    def rewrite(
        self, artifact: Artifact, changes: Mapping[str, bytes | None], *, purged: bool
    ) -> None:
        """Only for deleting users' rows: replace these files, and remove those that are None."""
        manifest = artifact.manifest.model_copy(update={"purged": purged})
        stated = {"manifest.json": manifest.model_dump_json(indent=2).encode()}
        for name, content in (stated | dict(changes)).items():
            if content is None:
                (artifact.folder / name).unlink(missing_ok=True)
            else:
                write_bytes(artifact.folder / name, content)

    def kinds(self) -> list[str]:
        return [name for name in self._names() if name not in NOTES]

    def in_use(self) -> list[Artifact]:
        """What each task's assets last materialised."""
        pointers = ((task, kind) for task in self.tasks() for kind in self._names("current", task))
        return list(filter(None, (self.current(task, kind) for task, kind in pointers)))

    def sweep(self, before: datetime) -> None:
        """Delete the drafts of killed runs, and the notes that steps handed over."""
        self.remove_drafts()
        for folder in self.root.glob("handover/*"):
            if folder.stat().st_mtime < before.timestamp():
                shutil.rmtree(folder, ignore_errors=True)

    def remove_drafts(self) -> None:
        """The caller must hold the home's exclusive lock, so that no draft is in use."""
        for directory in list(self.root.glob("*/.draft-*")):
            shutil.rmtree(directory)
        for path in self.root.glob(f"*/*/{DRAFT_PATTERN}"):
            path.unlink()

    def find(self, kind: str, inputs: dict[str, Any]) -> Artifact | None:
        return self.get(kind, _key(kind, inputs))

    def all(self, kind: str) -> list[Artifact]:
        """Oldest first."""
        found = filter(None, (self.get(kind, key) for key in self._names(kind)))
        return sorted(found, key=lambda artifact: artifact.manifest.created)

    def parent(self, child: Artifact, *kinds: str) -> Artifact | None:
        """Its parent of the first of these kinds that it has."""
        parents = child.manifest.parents
        return next((self.get(kind, parents[kind]) for kind in kinds if kind in parents), None)

    def current(self, task: str, kind: str) -> Artifact | None:
        """The artifact that a task's asset last materialised."""
        key = self.read_note("current", task, kind)
        return self.get(kind, key) if key else None

    def set_current(self, task: str, artifact: Artifact) -> None:
        self.write_note(artifact.manifest.key, "current", task, artifact.manifest.kind)

    def tasks(self) -> list[str]:
        """Those that have a current artifact."""
        return self._names("current")

    def read_note(self, *path: str) -> str | None:
        """A note is a short text which, unlike an artifact, may be replaced."""
        file = self.root.joinpath(*path)
        return file.read_text(encoding="utf-8") if file.exists() else None

    def write_note(self, text: str, *path: str) -> None:
        write_text(self.root.joinpath(*path), text)

    def _names(self, *path: str) -> list[str]:
        return sorted(found.name for found in self.root.joinpath(*path).glob("[!.]*"))

    @contextmanager
    def _staging(self, kind: str) -> Iterator[Path]:
        with writing(self.root / kind):
            (self.root / kind).mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.root / kind, prefix=".draft-") as scratch:
                staged = Path(scratch, "files")
                staged.mkdir()
                yield staged

    def _place(self, staged: Path, kind: str, key: str) -> bool:
        """False if another run stored the same key first, whose copy then stands."""
        try:
            staged.rename(self.root / kind / key)
        except OSError:
            if (self.root / kind / key).exists():
                return False
            raise
        return True
