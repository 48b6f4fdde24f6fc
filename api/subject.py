"""What promoting and migrating do alike: take a rubric and a task, and open judges for them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.forecast import forecast_scoring
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.preflight import round_up
from rubricate.evaluators.production.scales import extend_scale, get_score_range
from rubricate.evaluators.production.watching import NO_ROWS, Baseline, two_passes
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.task import as_task_name
from rubricate.launching import Launch, Source
from rubricate.resources.backend import Backend
from rubricate.resources.cache import Cache, empty_cache
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.home import Home
from rubricate.resources.model_changes import ModelChangedError
from rubricate.resources.progress import Progress
from rubricate.resources.registry import TASK_SUFFIXES, load_dataset
from rubricate.resources.retired import RetiredBackend
from rubricate.resources.rubrics import load_rubric
from rubricate.resources.settings import ModelChoice, ModelSpec
from rubricate.resources.spending import Allowance
from rubricate.resources.task_names import (
    is_fitted_to_other_data,
    read_stored_dataset,
    require_name_available,
    require_own_production,
)
from rubricate.resources.versions import IN_PRODUCTION, Reference, Versions
from rubricate.terminal import showing_progress


class Subject:
    """A rubric, the task that it is measured on, and judges that share one budget."""

    def __init__(self, rubric: Reference, task: Source | None, keys: dict[str, Any]) -> None:
        self.home, self._named = Home(), ModelChoice.among(keys)
        versions, tasks = Versions(self.home), self.home.registry.names()
        path, is_task_inferred = versions.file(rubric), task is None
        self.rubric = versions.restore_fit_hash(load_rubric(path))
        if task is None:
            task = self.rubric.name
            if isinstance(rubric, str) and rubric.startswith(IN_PRODUCTION):
                task = rubric.removeprefix(IN_PRODUCTION)
            if task not in tasks:
                raise InputError(f"No task has the rubric's name, {task!r}. Name a task or data.")
        is_task = isinstance(task, str | Path) and (
            str(task) in tasks or Path(task).suffix.lower() in TASK_SUFFIXES
        )
        has_name = self.rubric.name != Rubric.model_fields["name"].default
        self._uses_rubric_name = has_name and not is_task and not keys.get("name")
        if self._uses_rubric_name:
            keys = keys | {"name": as_task_name(self.rubric.name)}
        self.launch = Launch(self.home, task, keys | {"rubric": str(path)}, self._named)
        self.data = self.launch.dataset
        is_data_inferred = is_task_inferred and not keys.get("data")
        if is_data_inferred and is_fitted_to_other_data(self.home, self.rubric, self.data):
            raise InputError(
                f"The task {task!r} reads {self.data.source}, and the rubric was fitted to other "
                "data. Name the task or the data file to measure it on."
            )
        if self.data.brief.kind in ("preference", "unlabelled"):
            self.data = self.data.on_scale(self.rubric.scale)
        self.score_range = get_score_range(self.rubric, self.data, self.launch.task)
        self.data = extend_scale(self.data, self.score_range)
        if self.launch.task.label and self.data.brief.scale != self.launch.dataset.brief.scale:
            self.launch.add_note(f"The labels are read on the scale {list(self.data.brief.scale)}")
        self._allowance, self._budget, self._progress = Allowance(), Budget(), Progress()

    def require_own_name(self) -> None:
        """Raise if the name in production would be that of a task with other data."""
        name, path, registry = self.launch.task.name, self.launch.task.rubric, self.home.registry
        require_name_available(self.home, name, self.launch.registration)
        require_own_production(self.home, self.launch.registration, self.data)
        if not (self._uses_rubric_name and self.rubric.fitted_to and name in registry.names()):
            return
        other = registry.get(name).with_keys({"rubric": path, "improve": None})
        try:
            data = load_dataset(other.task())
        except InputError:
            # Its file is gone or has other columns, so the last stored rows stand for it.
            if not (stored := read_stored_dataset(self.home, name)):
                return
            data = stored
        is_same_file = Path(data.source).resolve() == Path(self.data.source).resolve()
        if not is_same_file and is_fitted_to_other_data(self.home, self.rubric, data):
            raise InputError(
                f"The rubric's name, {name!r}, is that of the task for {data.source}, and the "
                f"rubric was fitted to other data. Pass another --name, or --name {name} to "
                "promote it for that task."
            )

    def spec(self, own: ModelIdentity | None) -> ModelSpec:
        """The judge that was named; or else `own`, if that is on this machine; or the task's."""
        choice = self._named or (ModelChoice() if is_local(own) else self.launch.models)
        return choice.spec("judge", self.home.settings, own)

    @contextmanager
    def judging(self, specs: list[ModelSpec], cases: int, quiet: bool) -> Iterator[None]:
        """`cases` is about how many are going to be scored."""

        def estimate() -> int:
            once = forecast_scoring(Scorer(self.rubric), self.data.texts).budget
            return round_up(once * cases / self.data.size)

        self._allowance = self.launch.prepare(specs, estimate, quiet)
        self._budget = Budget(self._allowance.tokens)
        with showing_progress(quiet) as self._progress:
            yield

    def open(self, spec: ModelSpec) -> Backend:
        backend = self.home.open(spec, self._allowance)
        self._budget.charge(backend.probe_tokens)
        return backend

    def model(self, backend: Backend, cache: Cache | None = None) -> CachedModel:
        return CachedModel(backend, cache or self.home.cache, self._budget, self._progress)

    def old_judge(self, identity: ModelIdentity, spec: ModelSpec | None) -> CachedModel:
        """That very judge, or else what the cache remembers of it."""
        with suppress(ModelError):
            if spec:
                backend = self.open(spec)
                if identity.judges_like(backend.identity):
                    return self.model(backend)
        return self.model(RetiredBackend(identity))

    def baseline(self, rows: Dataset, backend: Backend) -> Baseline:
        """Always fresh, as a re-audit is: even in process, rounding depends on the batch.

        If a server's cached answers are no longer like these, the canaries have missed a change,
        and `backend` begins a new epoch.
        """
        is_server, tolerance = backend.identity.base_url, self.launch.task.production.tolerance
        with empty_cache() as first, empty_cache() as second:
            judge = self.model(backend, first)
            again = self.model(backend, second) if is_server else judge
            passes = two_passes(self.rubric, rows, judge, again, self.score_range)
        baseline = Baseline(self.rubric, rows, passes, NO_ROWS, tolerance, self.score_range)
        identity = backend.identity
        # The cached model begins the new epoch itself before it raises.
        with suppress(ModelChangedError):
            if is_server and baseline.judge_has_drifted(self.model(backend)):
                backend.identity = self.home.cache.next_epoch(backend.identity)
        if backend.identity.epoch != identity.epoch:
            self._progress.note("The model has changed, so its cached answers are no longer used.")
        return baseline


def is_local(judge: ModelIdentity | None) -> bool:
    return judge is not None and not ModelSpec(base_url=judge.base_url).is_remote
