"""Labelled rows, checked, split and sampled."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rubricate.evaluators.cases import Case, read_cases
from rubricate.evaluators.clustering import encode_context, find_clusters
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint, position
from rubricate.evaluators.inference import require_variety
from rubricate.evaluators.metrics import Floats, Integers, Labels
from rubricate.evaluators.pairs import RESPONSE
from rubricate.evaluators.prompts import Text, is_empty
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.stored_cells import render_earlier_texts
from rubricate.evaluators.table import Table, folded
from rubricate.evaluators.task import Brief, Task

Split = Literal["train", "test"]

MIN_ROWS: dict[Split, int] = {"train": 20, "test": 10}
MIN_GROUPS = 3
RANKED_GROUPS = 8
BY = "by:"
MARK_DIGITS = 6
EARLIER_MARK = "earlier_mark"
# The share of training rows that a small change leaves as they are.
NEAR = 0.75


def mark(cells: list[str]) -> str:
    """A short hash of a text, by which a rubric remembers what it was fitted to."""
    return fingerprint(cells)[:MARK_DIGITS]


@dataclass(frozen=True)
class Dataset:
    """The rows in use, in an order that does not depend on the file's.

    The columns are `id`, `row` (in the file), `split`, `group`, `label`, `text` (a list with
    one entry for each input), `incumbent` (its score), `by:NAME` for each breakdown, and
    `ratings` if there are several raters. Without groups, copies of one text form a group.
    A pair is two rows in turn, grouped by its prompt; the chosen one is labelled with the top of
    the scale and the other with the bottom. If any text had another rendering when an older
    rubric was fitted to it, `earlier_mark` holds the marks of those renderings.
    """

    brief: Brief
    source: str
    rows: pl.DataFrame
    notes: tuple[str, ...] = ()

    def only(self, split: Split) -> "Dataset":
        return Dataset(self.brief, self.source, self.rows.filter(pl.col("split") == split))

    @property
    def size(self) -> int:
        """In pairs, for a task of pairs."""
        return len(self.rows) // self.brief.texts_per_case

    def instructed(self, instruction: str) -> "Dataset":
        return replace(self, brief=self.brief.model_copy(update={"instruction": instruction}))

    def on_scale(self, scale: Scale) -> "Dataset":
        """For pairs, whose labels only stand for the ends of a scale."""
        if scale == self.brief.scale:
            return self
        labels = pl.Series("label", np.interp(self.labels.values, self.brief.scale, scale))
        brief = self.brief.model_copy(update={"scale": scale})
        return replace(self, brief=brief, rows=self.rows.with_columns(labels))

    def head(self, texts: int) -> "Dataset":
        """The first rows, in whole pairs. They are in hash order, so a fair sample."""
        return replace(self, rows=self.rows.head(texts - texts % self.brief.texts_per_case))

    @property
    def marks(self) -> list[str]:
        return list(map(mark, self.rows["text"].to_list()))

    def added_to(self, marks: str = "") -> str:
        """These marks and the rows' own, as a rubric's `fitted_to` holds them."""
        return " ".join(sorted({*marks.split(), *self.marks}))

    def is_near(self, earlier: "Dataset") -> bool:
        """Whether most training rows are as they were, and none has become a test row."""
        ours, theirs = (
            Counter(zip(part.texts, part.rows["label"], strict=True))
            for part in (self.only("train"), earlier.only("train"))
        )
        return (
            self.brief == earlier.brief
            and (ours & theirs).total() >= NEAR * max(ours.total(), theirs.total())
            and not self._tested_among(earlier) - earlier._tested_among(earlier)
        )

    def _tested_among(self, other: "Dataset") -> set[Text]:
        return set(self.only("test").texts) & set(other.only("train").texts)

    def scored_rows(self, scores: Floats) -> Integers:
        """The rows of the cases that have all their scores."""
        whole = ~np.isnan(scores).reshape(self.size, -1).any(axis=1)
        return np.flatnonzero(whole.repeat(self.brief.texts_per_case))

    def match_marks(self, marks: str) -> NDArray[np.bool_]:
        """Whether each row has one of `marks`, in this rendering or the earlier one."""
        matches = np.isin(self.marks, marks.split())
        if EARLIER_MARK in self.rows:
            matches |= np.isin(self.rows[EARLIER_MARK].to_list(), marks.split())
        return matches

    def without(self, marks: str) -> "Dataset":
        """The cases that hold no text with one of these marks."""
        width = self.brief.texts_per_case
        seen = self.match_marks(marks).reshape(-1, width).any(axis=1)
        return replace(self, rows=self.rows.filter(~seen.repeat(width)))

    @property
    def distinct_rows(self) -> Integers:
        """The first row of each text. A response often stands in several pairs."""
        return self.rows["text"].is_first_distinct().arg_true().to_numpy().astype(np.int64)

    def dealt(self, rows: Integers) -> Integers:
        """These rows, with one from each group before a second from any."""
        turns = self.rows[rows].select(pl.int_range(pl.len()).over("group")).to_series()
        return rows[np.argsort(turns.to_numpy(), kind="stable")]

    @property
    def breakdowns(self) -> dict[str, list[str]]:
        return {c.name.removeprefix(BY): c.to_list() for c in self.rows if c.name.startswith(BY)}

    @property
    def texts(self) -> list[Text]:
        return [tuple(zip(self.brief.inputs, t, strict=True)) for t in self.rows["text"].to_list()]

    @property
    def labels(self) -> Labels:
        groups = self.rows["group"].rank("dense").to_numpy().astype(np.int64)
        seats = np.arange(len(groups)) if self.brief.kind == "preference" else None
        values, (floor, top) = self.rows["label"].to_numpy(), self.brief.scale
        return Labels(values, groups, floor, self.brief.relevant_from, seats, top, self._clusters)

    @cached_property
    def _clusters(self) -> Integers | None:
        """The groups, merged with the rows that share any input but the last."""
        if len(self.brief.inputs) < 2 or "text" not in self.rows or self.rows.is_empty():
            return None
        groups = self.rows["group"].rank("dense").to_numpy().astype(np.int64)
        # Both rows of a pair take the first one's context, so that no resample splits a pair.
        width = self.brief.texts_per_case
        *columns, _ = zip(*self.rows["text"].gather_every(width).to_list(), strict=True)
        contexts = [encode_context(cells).repeat(width)[: len(groups)] for cells in columns]
        return find_clusters(groups, contexts)

    @property
    def version(self) -> str:
        """A hash of the content, whatever the file is called and however its rows are ordered."""
        rows = self.rows.drop(EARLIER_MARK, strict=False)
        return fingerprint(self.brief, rows.columns, rows.drop("row").rows())


def build_dataset(task: Task, table: Table, response: str = RESPONSE) -> Dataset:
    """`response` is the name under which the judge sees either text of a pair."""
    brief, cases, left_out = read_cases(task, table, response)
    rows = _keyed_rows(task, table, cases)
    train = _sample(rows.filter(pl.col("split") == "train"), task.train_rows, brief)
    held_out = rows.filter(pl.col("split") == "test")
    unseen = held_out.join(train, on="content", how="anti", maintain_order="left")
    test = _sample(unseen, task.test_rows, brief)

    shown = brief.model_dump(mode="json", exclude={"kind"}, exclude_none=True)
    inferred = [key for key in shown if getattr(task, key) in (None, ()) and not task.rubric]
    notes = [f"Inferred {key}: {shown[key]}" for key in inferred]
    labelled = " labelled" if task.label_columns else ""
    notes.append(
        f"Using {len(train)} training and {len(test)} test {brief.unit} of {len(rows):,}{labelled}"
    )
    left_out["Test rows left out for repeating a training text"] = len(held_out) - len(unseen)
    if brief.kind == "ranking":
        members = unseen.join(test, on="group", how="semi")
        left_out["Rows that `test_rows` leaves out of the ranked groups"] = len(members) - len(test)
    notes += [f"{reason}: {count:,}" for reason, count in left_out.items() if count]
    chosen = pl.concat([train, test])
    used = _texts_of(chosen, cases, table, task)
    indices = [cases[index].index for index in chosen["case"]]
    pair_columns = task.label_columns[:2] if task.has_pairs else ()
    earlier_texts = render_earlier_texts(table, indices, brief.inputs, pair_columns)
    if earlier_texts != used["text"].to_list():
        used = used.with_columns(pl.Series(EARLIER_MARK, map(mark, earlier_texts), pl.String))
    dataset = Dataset(brief, table.source, used, tuple(notes))
    # A rubric that is given is audited on whatever rows there are.
    if not task.rubric:
        require_learnable(dataset, len(rows), task.group)
    return dataset


def require_learnable(dataset: Dataset, total: int, group: str | None) -> None:
    for column in zip(*dataset.texts, strict=True):
        if is_empty(column):
            raise InputError(
                f"{dataset.source}: column {column[0][0]!r} is empty. Fill it, or name the columns "
                "that the judge is to see with `inputs`."
            )
    for split in get_args(Split):
        _require_enough(dataset.only(split), split, total, group)
    for split in get_args(Split):
        _require_measurable(dataset.only(split), split)


def _sample(rows: pl.DataFrame, limit: int, brief: Brief) -> pl.DataFrame:
    """The first rows in hash order. A group's rows stay together where they are ranked against
    each other, and a prompt's pairs because they share their texts, which are judged once."""
    if brief.kind in ("ranking", "preference"):
        # Very large groups are dealt in rounds, or one of them would take up the whole sample.
        turn = pl.int_range(pl.len()).over("group") // max(2, limit // RANKED_GROUPS)
        place = pl.Series([position("order", group) for group in rows["group"]], dtype=pl.Float64)
        rows = rows.sort(turn, place, maintain_order=True)
    return rows.head(limit)


def _keyed_rows(task: Task, table: Table, cases: list[Case]) -> pl.DataFrame:
    """A row for each case, with its split, which depends on that row of the file alone."""
    kept = [case.index for case in cases]

    def filled(name: str) -> list[str]:
        cells = table.strings(name)
        if (empty := next((index for index in kept if not cells[index]), None)) is not None:
            raise InputError(f"{table.where(empty)}: column {name!r} is empty. Fill it in.")
        return [cells[index] for index in kept]

    def reject(at: int, cause: str) -> InputError:
        return InputError(f"{table.where(kept[at])}: {cause}")

    contents = [fingerprint(*sorted(case.cells)) for case in cases]
    ids = filled(task.id) if task.id else [content[:12] for content in contents]
    if task.id and (twice := [key for key, count in Counter(ids).items() if count > 1]):
        second = ids.index(twice[0], ids.index(twice[0]) + 1)
        raise reject(second, f"the id {twice[0]!r} is used twice. Give each row its own.")
    groups = filled(task.group) if task.group else [fingerprint(case.group) for case in cases]

    if task.split:
        splits = [cell.casefold() for cell in filled(task.split)]
        split_of: dict[str, str] = {}
        for at, (split, group) in enumerate(zip(splits, groups, strict=True)):
            if split not in get_args(Split):
                raise reject(at, f"the split {split!r} is unknown. Write train or test.")
            if task.group and split_of.setdefault(group, split) != split:
                raise reject(at, f"the group {group!r} is in both splits. Move it whole to one.")
    else:
        keys = groups if task.group or task.has_pairs else ids
        splits = ["test" if position("split", key) < task.test_share else "train" for key in keys]

    columns = {
        "id": ids,
        "case": range(len(cases)),
        "split": splits,
        "group": groups,
        "content": contents,
        "order": [position("order", key) for key in ids],
        "label": pl.Series([case.labels[0] for case in cases], dtype=pl.Float64),
        "swapped": [case.texts[0] > case.texts[-1] for case in cases],
    }
    return pl.DataFrame(columns).sort("order", "label", "group", "swapped")


def _texts_of(chosen: pl.DataFrame, cases: list[Case], table: Table, task: Task) -> pl.DataFrame:
    """A row for each text of the chosen cases. Lists are slow to build, so the others get none."""
    cases = [cases[at] for at in chosen["case"]]
    table = table.take([case.index for case in cases])
    columns = {
        "id": chosen["id"],
        "row": table.numbers,
        "split": chosen["split"],
        "group": chosen["group"],
        "label": pl.Series([case.labels for case in cases], dtype=pl.List(pl.Float64)),
        "text": pl.Series([case.cells for case in cases], dtype=pl.List(pl.List(pl.String))),
        "incumbent": pl.Series([case.incumbent for case in cases], dtype=pl.List(pl.Float64)),
        **{BY + name: list(map(folded, table.strings(name))) for name in task.breakdown},
    }
    if task.has_raters:
        ratings = [sorted(case.ratings) for case in cases]
        columns["ratings"] = pl.Series(ratings, dtype=pl.List(pl.Float64))
    return pl.DataFrame(columns).explode("label", "text", "incumbent")


def _require_measurable(part: Dataset, split: Split) -> None:
    if np.isnan(part.labels.measure(part.brief.metric, part.labels.values)):
        raise InputError(
            f"{part.source}: no group of the {split} rows has a relevant row and another to rank "
            "it against. Check `group` and `relevant_from`."
        )


def _require_enough(part: Dataset, split: Split, total: int, group: str | None) -> None:
    source, unit = part.source, part.brief.unit
    if part.size < MIN_ROWS[split]:
        raise InputError(
            f"{source}: too few {unit}. Of {total} labelled {unit}, {part.size} are {split} "
            f"{unit}, and {MIN_ROWS[split]} is the least. Label more {unit}; about 300 work well."
        )
    if (groups := part.rows["group"].n_unique()) < MIN_GROUPS:
        things = "different prompts" if unit == "pairs" else "different texts"
        raise InputError(
            f"{source}: the {split} {unit} hold {groups} "
            f"{f'groups of {group!r}' if group else things}, and {MIN_GROUPS} is the least. "
            "Add more, or choose the split yourself with a `split` column."
        )
    if unit == "pairs" and part.rows["label"].n_unique() == 1:
        raise InputError(f"{source}: every {split} pair is a tie. Add pairs that have a winner.")
    require_variety(part.rows["label"].to_list(), source, f"the {split} split")
