"""Deleting given rows from everything that a home keeps.

Artifacts that held them stay, without them, since lineage leads through them. They are marked as
purged, so that none is reused.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl
from pydantic_core import to_json

from rubricate.evaluators.chat import readable
from rubricate.evaluators.dataset import mark
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.json_values import parse_json, render_json
from rubricate.evaluators.prompts import Prompt, Text, opening_marks
from rubricate.evaluators.proposer import Pool
from rubricate.evaluators.stored_cells import (
    list_stored_cells,
    render_earlier_texts,
    render_text_only,
)
from rubricate.evaluators.table import Table
from rubricate.resources.artifacts import Artifact
from rubricate.resources.drafts import DRAFT_PATTERN
from rubricate.resources.files import parquet, write_bytes
from rubricate.resources.formats import read_dataset, read_parquet
from rubricate.resources.formula_guard import FORMULA
from rubricate.resources.home import Home
from rubricate.resources.production import PROMOTION
from rubricate.resources.versions import KINDS, stored_rubric
from rubricate.training.job import JOB_FILE, MODEL_FOLDER, Job

DATASETS = ("dataset", "ruae_prompts", PROMOTION)
# The files that quote the rows of the data set that they were made from.
QUOTING = {
    "evaluation_report": ["report.html"],
    "audit_report": ["report.html", "audits.json"],
    "repaired_rubric": ["report.html", "repair.json"],
    # Its coefficients are a weighted sum of the rows' hidden states.
    "regression_head": ["regression.json"],
}
CHECKPOINTS = ("ruae_warm_up", "ruae_checkpoint")


class Rows:
    """The rows to forget, each as the set of its cells. A text is theirs if one has all of it."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._by_cell: defaultdict[str, list[set[str]]] = defaultdict(list)
        for table in tables:
            for written in zip(*map(table.strings, table.rows.columns), strict=True):
                forms = chain(list_stored_cells(written), map(_remove_apostrophe, written))
                row = set(map(_normalize_cell, forms))
                for cell in row:
                    self._by_cell[cell].append(row)

    def hold(self, text: Text) -> bool:
        cells = [_normalize_cell(cell) for _, cell in text if cell]
        return bool(cells) and any(
            row.issuperset(cells) for row in self._by_cell.get(cells[-1], ())
        )


@dataclass
class Purged:
    """`texts` is how many stored texts were found, and `artifacts` names those that held them.

    `checkpoints` are the trained models that may have seen them, whose weights cannot forget.
    `heads` are the versions of the rubrics whose regression head may have been fitted to them.
    `sources` are the user's own files, from which a new run would read them again.
    """

    done: bool
    texts: int = 0
    judgments: int = 0
    replies: int = 0
    artifacts: list[str] = field(default_factory=list)
    checkpoints: list[str] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


class Purge:
    """Finds everything first, so that a dry run can say what would go."""

    def __init__(self, home: Home, tables: Sequence[Table]) -> None:
        self._home, self._store, self._rows = home, home.artifacts, Rows(tables)
        self._texts: set[Text] = set()
        self._changes: list[tuple[Artifact, Mapping[str, bytes | None]]] = []
        self._sources: set[str] = set()
        self._trained_on: set[str] = set()
        # Children first: if a purge is cut short, their parents still tell of them.
        holders = [change for kind in DATASETS for change in self._datasets(kind)]
        keys = {artifact.manifest.key for artifact, _ in holders}
        self._changes += [*self._quoting(keys), *self._pools(), *self._scored(), *holders]
        judged = home.cache.judged_inputs()
        self._unstored = {text for table in tables for text in _readings(table, judged)}

    def carry_out(self, *, dry_run: bool) -> Purged:
        purged = Purged(
            done=not dry_run,
            texts=len(self._texts),
            artifacts=[f"{a.manifest.kind}/{a.manifest.key}" for a, _ in self._changes],
            checkpoints=[
                str(artifact.folder / MODEL_FOLDER)
                for kind in CHECKPOINTS
                for artifact in self._store.all(kind)
                if artifact.manifest.parents.get("ruae_prompts") in self._trained_on
            ],
            heads=self._find_heads(),
            sources=sorted(self._sources - {*map(str, self._home.registry.kept_rows())}),
        )
        if not dry_run:
            self._remove_drafts()
            texts = self._texts | self._unstored
            cells = {cell for text in texts for _, cell in text if cell}
            purged.judgments, purged.replies = self._home.cache.forget(
                list(map(fingerprint, texts)), set(opening_marks(cells))
            )
            self._forget_frames()
            self._forget_unfinished_training(cells)
            for artifact, changes in self._changes:
                # A promotion is a record, which nothing could build again.
                self._store.rewrite(artifact, changes, purged=artifact.manifest.kind != PROMOTION)
        return purged

    def _find_heads(self) -> list[str]:
        marks = {mark([cell for _, cell in text]) for text in self._texts | self._unstored}
        rubrics = (stored_rubric(a) for kind in KINDS for a in self._store.all(kind))
        fitted = (r for r in rubrics if r.head and marks.intersection(r.fitted_to.split()))
        return sorted({rubric.version for rubric in fitted})

    def _datasets(self, kind: str) -> Iterator[tuple[Artifact, dict[str, bytes | None]]]:
        for artifact in self._store.all(kind):
            data = read_dataset(artifact)
            held = np.array(list(map(self._rows.hold, data.texts)), dtype=bool)
            if not held.any():
                continue
            self._texts.update(text for text, hit in zip(data.texts, held, strict=True) if hit)
            self._sources.add(data.source)
            width = data.brief.texts_per_case
            gone = held.reshape(-1, width).any(axis=1).repeat(width)
            changes: dict[str, bytes | None] = {"rows.parquet": parquet(data.rows.filter(~gone))}
            if kind == PROMOTION:
                passes = read_parquet(artifact, "passes.parquet")
                changes["passes.parquet"] = parquet(passes.filter(~gone))
            elif kind == "ruae_prompts":
                changes["syllabus.json"] = None
                self._trained_on.add(artifact.manifest.key)
            yield artifact, changes

    def _quoting(self, holders: set[str]) -> Iterator[tuple[Artifact, dict[str, None]]]:
        for kind, names in QUOTING.items():
            for artifact in self._store.all(kind):
                if holders.intersection(artifact.manifest.parents.values()):
                    yield artifact, dict.fromkeys(names)

    def _pools(self) -> Iterator[tuple[Artifact, dict[str, bytes]]]:
        for artifact in self._store.all("sub_rule_pool"):
            pool = artifact.read("pool.json", Pool)
            others = [each for each in pool.examples if not self._rows.hold(each.text)]
            if others != pool.examples:
                yield artifact, {"pool.json": to_json(replace(pool, examples=others))}

    def _scored(self) -> Iterator[tuple[Artifact, dict[str, bytes | None]]]:
        """Plans and results hold whole rows, and the shards of a trained judge its rationales."""
        rubric_versions, changes = set(), list[tuple[Artifact, dict[str, bytes | None]]]()
        for kind, name in (("scores", "scores.parquet"), ("scoring_plan", "rows.parquet")):
            for artifact in self._store.all(kind):
                plan = (
                    self._store.parent(artifact, "scoring_plan") if kind == "scores" else artifact
                )
                rows = read_parquet(artifact, name)
                texts = Table.of(rows).texts(stored_rubric(plan).inputs) if plan else []
                if held := set(filter(self._rows.hold, texts)):
                    self._texts |= held
                    self._sources.update(self._scoring_files(artifact))
                    rubric_versions.add(plan and plan.manifest.inputs["rubric"])
                    kept = rows.filter([text not in held for text in texts])
                    changes.append((artifact, {name: parquet(kept)}))
        # A stopped run leaves shards that no result refers to. All can be rebuilt from the cache.
        for shard in self._store.all("scored_shard"):
            if shard.manifest.inputs["rubric"] in rubric_versions and not shard.manifest.purged:
                yield shard, {"scores.parquet": None}
        yield from changes

    def _scoring_files(self, scores: Artifact) -> Iterator[str]:
        for name in self._home.registry.names():
            current = self._store.current(name, "scores")
            if current and current.manifest.key == scores.manifest.key:
                # A task file that has gone is no reason to keep the rows.
                with suppress(InputError):
                    settings = self._home.registry.get(name).task().scoring
                    yield from filter(None, (settings.data, settings.out))

    def _remove_drafts(self) -> None:
        """A killed run may have left partial copies of any rows."""
        self._store.remove_drafts()
        for directory in ("kept", "training"):
            for path in self._home.root.glob(f"{directory}/*/{DRAFT_PATTERN}"):
                path.unlink()

    def _forget_frames(self) -> None:
        """Rows that were passed from Python. Their task then reads what is left."""
        purged_cells = [{_normalize_cell(cell) for _, cell in text if cell} for text in self._texts]
        for path in self._home.registry.kept_rows():
            rows = pl.read_parquet(path, glob=False)
            texts = Table.of(rows).texts(rows.columns)
            cells = (({_normalize_cell(cell) for _, cell in text}, text) for text in texts)
            stays = [
                not any(text <= row for text in purged_cells) and not self._rows.hold(whole)
                for row, whole in cells
            ]
            if not all(stays):
                write_bytes(path, parquet(rows.filter(stays)))

    def _forget_unfinished_training(self, cells: set[str]) -> None:
        marks = set(opening_marks(cells))
        for path in self._home.root.glob(f"training/*/{JOB_FILE}"):
            examples = Job.model_validate_json(path.read_bytes()).lesson.examples
            shown = (cell for example in examples for cell in Prompt(example.prompt).shown)
            if marks.intersection(opening_marks(shown)):
                shutil.rmtree(path.parent)


def _readings(table: Table, judged: Iterable[Sequence[str]]) -> Iterator[Text]:
    """The texts that a judge may have been shown, which `score` stores nowhere. The last input
    may come from any column, as the responses of a pair do."""
    for *context, last in judged:
        if all(map(table.has, context)):
            for column in [last] if table.has(last) else table.rows.columns:
                indices = range(len(table.rows))
                for earlier in render_earlier_texts(table, indices, [*context, column], ()):
                    yield tuple(zip([*context, last], earlier, strict=True))
                for cells in zip(*map(table.strings, [*context, column]), strict=True):
                    earlier_cells = map(render_text_only, map(_remove_apostrophe, cells))
                    for shown in (map(readable, cells), earlier_cells):
                        yield tuple(zip([*context, last], shown, strict=True))


def _normalize_cell(cell: str) -> str:
    """Homes also hold JSON objects with other rows' keys as nulls, and Python's True and False."""
    if cell.startswith(("{", "[")):
        with suppress(ValueError):
            return render_json(_drop_nulls(parse_json(cell)))
    return cell.lower() if cell in ("True", "False") else cell


def _drop_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _drop_nulls(item) for key, item in sorted(value.items()) if item is not None}
    return list(map(_drop_nulls, value)) if isinstance(value, list) else value


def _remove_apostrophe(cell: str) -> str:
    """Homes also hold CSV cells that were read without the apostrophe before a formula."""
    return re.sub(f"^'(?={FORMULA})", "", cell).strip()
