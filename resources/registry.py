"""The tasks that a home knows, each of which is a Dagster partition."""

from contextlib import suppress
from dataclasses import replace
from hashlib import file_digest, sha256
from operator import not_
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from pydantic import Field, TypeAdapter, ValidationError

from rubricate.evaluators.calibration import OF_DISTANCE
from rubricate.evaluators.dataset import Dataset, build_dataset, require_learnable
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.improving import shaped_by, uncalibrated, without_its_test_rows
from rubricate.evaluators.incumbent import require_placeholders
from rubricate.evaluators.pairs import with_pair_columns
from rubricate.evaluators.production.scales import extend_scale, is_subrange
from rubricate.evaluators.ruae.requirements import require_trainable
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Record
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import LABEL_FORMS, Task, TaskName, as_task_name
from rubricate.resources.files import parquet, read_yaml, reading, write_bytes, write_text
from rubricate.resources.readers import HUB_PREFIX, read_table
from rubricate.resources.rubrics import load_rubric, rubric_yaml
from rubricate.resources.settings import ModelChoice

TASK_SUFFIXES = (".yaml", ".yml")
SECTIONS = ("search", "discovery", "audit", "training", "production", "scoring", "templates")
R = TypeVar("R", bound=Record)

_latest: dict[str, Dataset] = {}


class Registration(Record):
    """How a task was last run. It points at the task file, so that the UI sees later edits."""

    format: int = 1
    task_file: Path | None = None
    overrides: dict[str, Any] = Field(default_factory=dict)
    models: ModelChoice = ModelChoice()
    # Replaces the name that comes from the file's stem, if another source had that name first.
    unique_name: str | None = Field(None, exclude_if=not_)

    @classmethod
    def of(
        cls, source: str | Path, overrides: dict[str, Any], models: ModelChoice
    ) -> "Registration":
        """From a task file, or from data whose task is all in `overrides`."""
        if str(source).lower().endswith(TASK_SUFFIXES):
            return cls(task_file=Path(source).absolute(), models=models).with_keys(overrides)
        return cls(models=models).with_keys(overrides | {"data": source})

    @property
    def origin(self) -> Path:
        return self.task_file or Path(self.overrides["data"])

    def with_keys(self, keys: dict[str, Any]) -> "Registration":
        paths = {key: keys[key] for key in ("data", "improve") if keys.get(key)}
        keys = keys | {key: _anchored(str(path), Path.cwd()) for key, path in paths.items()}
        return self.model_copy(update={"overrides": _overridden(self.overrides, keys)})

    def with_models(self, models: ModelChoice) -> "Registration":
        return self.model_copy(update={"models": models})

    def models_for(self, task: Task) -> ModelChoice:
        return self.models or ModelChoice(profile=task.profile)

    def task(self) -> Task:
        written = read_yaml(self.task_file) if self.task_file else {}
        written |= {"name": self.unique_name} if self.unique_name else {}
        fields = _overridden({"name": as_task_name(self.origin.stem)} | written, self.overrides)
        task, folder = Task.parse(fields, self.task_file or "Options"), self.origin.parent

        def anchored(record: R, *keys: str) -> R:
            paths = {key: path for key in keys if (path := getattr(record, key))}
            return record.model_copy(update={k: _anchored(p, folder) for k, p in paths.items()})

        compare = tuple(_anchored(path, folder) for path in task.audit.compare)
        is_folder = task.training.model and (folder / task.training.model).is_dir()
        return anchored(task, "data", "rubric", "improve").model_copy(
            update={
                "audit": task.audit.model_copy(update={"compare": compare}),
                "training": anchored(task.training, "model") if is_folder else task.training,
                "production": anchored(task.production, "new_data"),
                "scoring": anchored(task.scoring, "data", "out"),
            }
        )


def _overridden(fields: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """An option such as --quick sets one key of a section, and leaves its others."""
    merged = {
        name: fields[name] | keys[name]
        for name in SECTIONS
        if isinstance(fields.get(name), dict) and isinstance(keys.get(name), dict)
    }
    return fields | keys | merged


def plain_value(value: Any) -> Any:
    """A keyword from Python may be a NumPy value."""
    return value.tolist()


def _anchored(data: str, folder: Path) -> str:
    return data if data.startswith(HUB_PREFIX) else str(folder / Path(data).expanduser())


def load_dataset(task: Task, table: Table | None = None) -> Dataset:
    """With a rubric to use or improve, the judge sees its inputs, whatever the task's are."""
    given = load_rubric(named) if (named := task.rubric or task.improve) else None
    if table or not (path := Path(task.data)).is_file():
        return _build(task, given, table)
    # A command checks the rows before its run does, and a long file takes seconds.
    with reading(path), path.open("rb") as file:
        key = fingerprint(task, given, file_digest(file, sha256).hexdigest())
    if (dataset := _latest.get(key)) is None:
        _latest.clear()
        dataset = _latest[key] = _build(task, given, None)
    return dataset


def _build(task: Task, given: Rubric | None, table: Table | None) -> Dataset:
    inputs = given.inputs if given else task.inputs
    labels = task.label_columns or [key for form in LABEL_FORMS[1:] for key in form]
    table = table or read_table(task.data, [*labels, *inputs])
    task = with_pair_columns(task, table)
    if given and given.label_order and task.label and not task.label_order:
        words = {"label_order": given.label_order, "scale": task.scale or given.scale}
        task = task.model_copy(update=words)
    if given and task.improve:
        task = task.model_copy(update={"instruction": task.instruction or given.instruction})
    if given and task.has_pairs:
        dataset = build_dataset(task.model_copy(update={"inputs": inputs[:-1]}), table, inputs[-1])
    else:
        dataset = build_dataset(task.model_copy(update={"inputs": inputs}), table)
    require_placeholders(task.incumbent, dataset.brief.inputs)
    dataset = _extend_inferred_scale(task, given, dataset)
    if given and task.improve:
        dataset = without_its_test_rows(given, dataset)
        require_learnable(dataset, dataset.size, task.group)
    elif given and task.instruction not in (None, given.instruction):
        note = f"The judge reads the rubric's instruction, not the task's: {given.instruction}"
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def _extend_inferred_scale(task: Task, original: Rubric | None, dataset: Dataset) -> Dataset:
    """Labels of 3 to 5 are on the scale [1, 5] if the rubric to improve, or the incumbent, has it.
    Otherwise its scores and veto caps would be stretched onto the labels' range. Raises InputError
    if those have no known scale to be mapped onto."""
    brief = dataset.brief
    if task.scale or task.rubric or brief.label_order or brief.metric not in OF_DISTANCE:
        return dataset
    incumbent_scale = task.incumbent and task.incumbent.scale
    for scale in (original and original.scale, incumbent_scale):
        if scale == brief.scale:
            return dataset
        if scale and is_subrange(brief.scale, scale):
            notes = [note for note in dataset.notes if not note.startswith("Inferred scale")]
            extended = extend_scale(dataset, scale)
            return replace(extended, notes=(f"Inferred scale: {list(scale)}", *notes))
    has_caps = original and any(c.veto and c.veto.cap is not None for c in original.criteria)
    # A complete scale starts at 1 or below.
    if (incumbent_scale or has_caps) and brief.scale[0] > 1:
        mapped = "the incumbent's scores" if incumbent_scale else "the rubric's veto caps"
        raise InputError(
            f"{dataset.source}: the labels run from {brief.scale[0]} to {brief.scale[1]}, which "
            f"may be only a part of their scale. Set the task's `scale`, so that {mapped} can be "
            "mapped onto it."
        )
    return dataset


def with_original(task: Task, dataset: Dataset) -> tuple[Task, Rubric | None]:
    """The task as the rubric that it improves shapes it, and that rubric."""
    if not task.improve:
        return task, None
    original = uncalibrated(load_rubric(task.improve), dataset.brief.scale)
    return shaped_by(original, task), original


def training_rows(task: Task, dataset: Dataset, rubric: Rubric | None) -> Dataset:
    """A search needs a few hundred rows, but training gains from all that are not test rows."""
    require_trainable(task, dataset, rubric)
    if rubric:
        rubric.require_unedited()
        rubric.require_accepted()
    train = dataset.only("train")
    if task.training.method != "traces":
        wider = load_dataset(task.model_copy(update={"train_rows": task.training.rows}))
        train = wider.only("train").without(dataset.only("test").added_to())
    return train.on_scale(rubric.scale) if rubric else train


class Registry:
    """Tasks come from `learn`, which registers them, or from files put in the `tasks` folder."""

    def __init__(self, root: Path) -> None:
        self.tasks_folder, self._registered = root / "tasks", root / "registered"
        self._kept = root / "kept"

    def names(self) -> list[str]:
        names = set()
        for path in (*self._task_files(), *self._registered.glob("*.json")):
            with suppress(ValidationError):
                names.add(TypeAdapter(TaskName).validate_python(path.stem))
        return sorted(names)

    def add(self, name: str, registration: Registration) -> None:
        if (dropped := self._dropped(name)) and dropped != registration.task_file:
            raise InputError(
                f"{dropped} is already the task {name!r}. Give this one another `name`."
            )
        stored = registration.model_dump_json(indent=2, fallback=plain_value)
        write_text(self._registered / f"{name}.json", stored)

    def keep_rows(self, rows: pl.DataFrame, name: str = "rows") -> Path:
        """Store rows that came from memory, so that the web UI can run their task again."""
        return self._keep(f"{name}.parquet", parquet(rows))

    def kept_rows(self) -> list[Path]:
        return sorted(self._kept.glob("*/*.parquet"))

    def is_kept(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._kept.resolve())

    def rubric_file(self, rubric: Rubric | str | Path) -> Path:
        """A rubric that came from memory is stored, like rows."""
        if not isinstance(rubric, Rubric):
            return Path(rubric).expanduser().absolute()
        return self._keep(f"{as_task_name(rubric.name)}.yaml", rubric_yaml(rubric).encode())

    def _keep(self, name: str, content: bytes) -> Path:
        path = self._kept / sha256(content).hexdigest()[:32] / name
        write_bytes(path, content)
        return path

    def get(self, name: str) -> Registration:
        if name not in self.names():
            raise InputError(f"There is no task {name!r}. Put {name}.yaml in {self.tasks_folder}.")
        path, dropped = self._registered / f"{name}.json", self._dropped(name)
        if path.exists():
            registration = Registration.model_validate_json(path.read_bytes())
            if dropped in (None, registration.task_file):
                return registration
        return Registration(task_file=dropped, overrides={"name": name})

    def _task_files(self) -> list[Path]:
        return sorted(p for p in self.tasks_folder.glob("*") if p.suffix.lower() in TASK_SUFFIXES)

    def _dropped(self, name: str) -> Path | None:
        return next((path for path in self._task_files() if path.stem == name), None)
