"""Deleting rows on request, and the artifacts that nothing uses."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import Table
from rubricate.resources.artifacts import ArtifactStore
from rubricate.resources.formats import read_dataset, read_parquet
from rubricate.resources.home import Home
from rubricate.resources.production import REAUDIT
from rubricate.resources.purging import DATASETS, Purge, Purged
from rubricate.resources.readers import as_frame, read_table
from rubricate.resources.registry import TASK_SUFFIXES, Registration
from rubricate.resources.settings import ModelChoice
from rubricate.resources.task_names import resolve_task_name
from rubricate.resources.versions import KINDS


@dataclass(frozen=True)
class Cleaned:
    """How many artifacts of each kind were unused, and their size."""

    artifacts: dict[str, int]
    bytes: int


def purge(source: object, *, ids: Sequence[str | int] = (), dry_run: bool = False) -> Purged:
    """Delete rows from the cache, the artifacts and their reports.

    `source` is a file or frame of those rows. With `ids`, it is their task or its data file.
    """
    home, wanted = Home(), {*map(str, [ids] if isinstance(ids, str | int) else ids)}
    with nullcontext() if dry_run else home.lock_exclusive():
        return Purge(home, _read_rows(home, source, wanted)).carry_out(dry_run=dry_run)


def _read_rows(home: Home, source: object, ids: set[str]) -> list[Table]:
    if ids:
        return _with_ids(home, str(source), ids)
    if str(source).lower().endswith(TASK_SUFFIXES):
        raise InputError(f"{source} is a task. Name its rows with --id, or give a file of them.")
    if isinstance(source, str | Path):
        input_names = {name for names in home.cache.judged_inputs() for name in names}
        return [read_table(source, sorted(input_names))]
    return [Table.of(as_frame(source))]


def _with_ids(home: Home, name: str, ids: set[str]) -> list[Table]:
    """From the task's files and every stored version, so the rows need not be in either."""
    task, store = None, home.artifacts
    if name in home.registry.names() and not Path(name).is_file():
        task = home.registry.get(name).task()
    elif name.lower().endswith(TASK_SUFFIXES):
        task = resolve_task_name(home, Registration.of(name, {}, ModelChoice())).task()
    found = [
        (id_, pl.DataFrame([dict(zip(dataset.brief.inputs, text, strict=True))]))
        for dataset in (read_dataset(each) for kind in DATASETS for each in store.all(kind))
        if Path(dataset.source).resolve() == Path(task.data if task else name).resolve()
        for id_, text in dataset.rows["id", "text"].rows()
        if id_ in ids
    ]
    if task and task.id:
        paths = filter(None, (task.data, task.scoring.data))
        tables = [read_table(path, [task.id]) for path in paths if Path(path).is_file()]
        if scores := store.current(task.name, "scores"):
            tables.append(Table.of(read_parquet(scores, "scores.parquet")))
        found += [
            (id_, table.rows[at])
            for table in tables
            if table.has(task.id)
            for at, id_ in enumerate(table.strings(task.id))
            if id_ in ids
        ]
    if absent := sorted(ids - {id_ for id_, _ in found}):
        raise InputError(
            f"No stored row of {name} has the id {absent[0]!r}, so nothing was deleted. Leave it "
            "out, or purge a file that holds the rows themselves."
        )
    return [Table.of(row) for _, row in found]


def clean(*, days: float = 7, dry_run: bool = False) -> Cleaned:
    """Delete artifacts over `days` old, but those that a task has now, rubrics, promotions,
    re-audits and all that these were made from. No judgment is deleted."""
    home = Home()
    with nullcontext() if dry_run else home.lock_exclusive():
        return _clean(home.artifacts, datetime.now(UTC) - timedelta(days=days), dry_run)


def _clean(store: ArtifactStore, before: datetime, dry_run: bool) -> Cleaned:
    stored = {(kind, a.manifest.key): a for kind in store.kinds() for a in store.all(kind)}
    waiting = [(a.manifest.kind, a.manifest.key) for a in store.in_use()]
    waiting += [
        name
        for name, artifact in stored.items()
        if name[0] in (*KINDS, REAUDIT) or artifact.manifest.created > before
    ]
    while waiting:
        if used := stored.pop(waiting.pop(), None):
            waiting += used.manifest.parents.items()
    files = (file for artifact in stored.values() for file in artifact.folder.rglob("*"))
    cleaned = Cleaned(Counter(kind for kind, _ in stored), sum(f.stat().st_size for f in files))
    if not dry_run:
        for artifact in stored.values():
            store.remove(artifact)
        store.sweep(before)
    return cleaned
