"""The folder that holds all of a user's state."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from filelock import FileLock
from platformdirs import user_data_path

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.resources.artifacts import ArtifactStore
from rubricate.resources.backend import Backend
from rubricate.resources.cache import Cache
from rubricate.resources.deferred import DeferredBackend
from rubricate.resources.files import read_yaml
from rubricate.resources.locking import lock_database, lock_exclusive, lock_shared
from rubricate.resources.production import Production
from rubricate.resources.registry import Registry
from rubricate.resources.settings import ModelSpec, Settings
from rubricate.resources.spending import Allowance

P = ParamSpec("P")
T = TypeVar("T")


class Home:
    """The cache and the artifacts are in the folder too, unless they are given a place."""

    def __init__(
        self, root: str | Path | None = None, cache: str | None = None, artifacts: str | None = None
    ) -> None:
        root = root or os.environ.get("RUBRICATE_HOME") or user_data_path("rubricate")
        self.root = Path(root).expanduser().absolute()
        try:
            # It holds users' texts, which are nobody else's to read.
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot use {self.root}: {error.strerror}. Set RUBRICATE_HOME to a folder."
            ) from None
        self._cache = cache or os.environ.get("RUBRICATE_CACHE")
        self._artifacts = artifacts or os.environ.get("RUBRICATE_ARTIFACTS")
        self.registry = Registry(self.root)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self._cache or self.root / "cache.sqlite")

    @cached_property
    def artifacts(self) -> ArtifactStore:
        place = (self._artifacts or "artifacts").removeprefix("file://")
        if "://" not in place:
            return ArtifactStore(self.root / Path(place).expanduser())
        from rubricate.resources.remote_store import RemoteStore

        return RemoteStore(place, self.root / "mirror" / fingerprint(place))

    @cached_property
    def production(self) -> Production:
        return Production(self.artifacts)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold the shared lock, and exclude every other holder of `name`."""
        with self.lock_shared(), FileLock(self.root / "locks" / f"{name}.lock"):
            yield

    @contextmanager
    def lock_shared(self) -> Iterator[None]:
        """Exclude `purge` and `clean`. Hold it from before rows are read until they are stored."""
        with lock_shared(self.root / "locks"), self._lock_cache(exclusive=False):
            yield

    @contextmanager
    def lock_exclusive(self) -> Iterator[None]:
        """Exclude every writer. Raises InputError if one is running."""
        with lock_exclusive(self.root / "locks"), self._lock_cache(exclusive=True):
            yield

    def _lock_cache(self, *, exclusive: bool) -> AbstractContextManager[None]:
        """Other homes may share a cache in PostgreSQL."""
        return lock_database(self.cache.engine, exclusive) if self._cache else nullcontext()

    @cached_property
    def settings(self) -> Settings:
        path = self.root / "settings.yaml"
        return Settings.parse(read_yaml(path), path) if path.exists() else Settings()

    def open(self, spec: ModelSpec, allowance: Allowance | None = None) -> Backend:
        """The server's client is slow to import, and is left until it is needed."""
        if spec.base_url:
            from rubricate.resources.server import ServerBackend

            (allowance := allowance or Allowance()).require_for(spec)
            return ServerBackend(spec, self.cache, allowance)

        return DeferredBackend(spec, self.cache)


def hold_home_lock(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate an API function that stores rows or judgments, so that it holds the shared lock."""

    @wraps(function)
    def call_locked(*args: P.args, **kwargs: P.kwargs) -> T:
        with Home().lock_shared():
            return function(*args, **kwargs)

    return call_locked
