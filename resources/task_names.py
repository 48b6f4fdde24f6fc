"""Assigning task names, so that two sources with the same file stem never share one."""

from contextlib import suppress
from pathlib import Path

from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import as_task_name
from rubricate.resources.formats import read_dataset
from rubricate.resources.home import Home
from rubricate.resources.readers import HUB_PREFIX
from rubricate.resources.registry import Registration, load_dataset
from rubricate.resources.tracing import Tracer

SUFFIX_LENGTH = 6
MAX_STEM_LENGTH = 72
# The share of a task's stored texts that a moved file or a new frame must contain to keep its name.
MIN_SHARED_TEXTS = 0.5
NO_ROW_LIMIT = dict.fromkeys(["train_rows", "test_rows"], 2**31)


def resolve_task_name(home: Home, registration: Registration) -> Registration:
    """Add a suffix to a name that comes from the file's stem, if another source has that name."""
    registration = registration.model_copy(update={"unique_name": None})
    stem = as_task_name(registration.origin.stem)
    if "name" in registration.overrides or registration.task().name != stem:
        return registration
    name = find_unique_name(home, stem, registration)
    return registration if name == stem else registration.model_copy(update={"unique_name": name})


def find_unique_name(home: Home, name: str, registration: Registration) -> str:
    """Return `name`, or `name-HASH` if it belongs to another source. A source keeps its name."""
    prefix, names = f"{name[:MAX_STEM_LENGTH]}-", home.registry.names()
    own_name = prefix + fingerprint(_resolve_path(registration.origin))[:SUFFIX_LENGTH]
    if own_name in names:
        return own_name
    if name not in names or _is_same_source(home, name, registration):
        return name
    suffixed = (n for n in names if n[:-SUFFIX_LENGTH] == prefix and _has_hash_suffix(n))
    return next((n for n in suffixed if _is_same_source(home, n, registration)), own_name)


def require_name_available(home: Home, name: str, registration: Registration) -> None:
    """Only the option `name` may point an existing task at other rows."""
    if "name" in registration.overrides or name not in home.registry.names():
        return
    if not _is_same_source(home, name, registration):
        other, stored = home.registry.get(name), read_stored_dataset(home, name)
        with suppress(InputError):
            if _resolve_path(other.task().data) == _resolve_path(registration.task().data):
                return
            if stored and stored.version == load_dataset(registration.task()).version:
                return
        raise InputError(
            f"{other.origin} is already the task {name!r}. Give {registration.origin} another "
            f"`name`, or pass --name {name} to use that task for it."
        )


def require_own_production(home: Home, registration: Registration, data: Dataset) -> None:
    """Raise if the task's production rubric comes from another file with the same stem."""
    name, origin = registration.task().name, registration.origin
    if "name" in registration.overrides or not (current := home.production.current(name)):
        return
    other = current.decision.registration.origin
    if (
        other.stem == origin.stem
        and _resolve_path(other) != _resolve_path(origin)
        and _is_identified_by_path(home, other)
        and is_fitted_to_other_data(home, current.rubric, data)
    ):
        raise InputError(
            f"production:{name} was promoted for {other}, and this task reads {origin}. Pass "
            f"another --name, or --name {name} to replace it."
        )


def is_fitted_to_other_data(home: Home, rubric: Rubric, data: Dataset) -> bool:
    """Whether `rubric` was fitted to another source than that of `data`."""
    if not rubric.fitted_to:
        return False
    if rubric.provenance and rubric.provenance.data == data.only("train").version:
        return False
    sources: set[str] = set()
    with suppress(InputError):
        ancestry = Tracer(home).trace(rubric).ancestry
        sources = {_resolve_path(use.source) for each in ancestry for use in each.data}
    if _resolve_path(data.source) in sources:
        return False
    if any(_is_identified_by_path(home, source) for source in sources):
        return True
    fitted_texts = data.rows.filter(data.match_marks(rubric.fitted_to))["text"]
    return fitted_texts.n_unique() < MIN_ROWS["test"]


def read_stored_dataset(home: Home, name: str) -> Dataset | None:
    """The rows that the task last materialised, or else its promotion's reference set."""
    artifact = home.artifacts.current(name, "dataset")
    if not artifact and (promotion := home.production.current(name)):
        artifact = promotion.artifact
    return read_dataset(artifact) if artifact else None


def _is_same_source(home: Home, name: str, registration: Registration) -> bool:
    """By the task file if both have one, else by the data file, else by the rows."""
    other = home.registry.get(name)
    paths: tuple[str | Path, str | Path] = other.origin, registration.origin
    if bool(other.task_file) != bool(registration.task_file):
        with suppress(InputError):
            paths = other.task().data, registration.task().data
    if _resolve_path(paths[0]) == _resolve_path(paths[1]):
        return True
    if _is_identified_by_path(home, paths[0]):
        return False
    return _contains_stored_texts(home, name, registration)


def _contains_stored_texts(home: Home, name: str, registration: Registration) -> bool:
    if not (dataset := read_stored_dataset(home, name)):
        return True
    stored, task = {text[-1][1] for text in dataset.texts}, registration.task()
    # The task's sample is already in memory. All rows are read only if it does not suffice.
    for candidate in (task, task.model_copy(update=NO_ROW_LIMIT)):
        texts = {text[-1][1] for text in load_dataset(candidate).texts}
        if len(stored & texts) >= MIN_SHARED_TEXTS * len(stored):
            return True
    return False


def _is_identified_by_path(home: Home, source: str | Path) -> bool:
    """False for a file that was moved or deleted, and for a frame, whose path is a content hash."""
    if str(source).startswith(HUB_PREFIX):
        return True
    return Path(source).exists() and not home.registry.is_kept(Path(source))


def _has_hash_suffix(name: str) -> bool:
    return set(name[-SUFFIX_LENGTH:]) <= set("0123456789abcdef")


def _resolve_path(source: str | Path) -> str:
    return str(source if str(source).startswith(HUB_PREFIX) else Path(source).resolve())
