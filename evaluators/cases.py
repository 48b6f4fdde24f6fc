"""A table's usable rows, each as one text or a pair of them, with people's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.inference import infer_brief, require_labels_unseen, require_variety
from rubricate.evaluators.input_columns import infer_inputs
from rubricate.evaluators.label_conflicts import Vote, check_label_conflicts
from rubricate.evaluators.pairs import read_pairs
from rubricate.evaluators.prompts import Text, is_empty
from rubricate.evaluators.ratings import Ratings, consensus, read_numbers
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Brief, Task


@dataclass(slots=True)
class Case:
    """The table's row at `index`. `labels` and `incumbent` have an entry for each text."""

    index: int
    texts: list[Text]
    labels: list[float | None]
    incumbent: list[float | None]
    group: list[str]
    ratings: Sequence[float] = ()

    @property
    def cells(self) -> list[list[str]]:
        return [[cell for _, cell in text] for text in self.texts]


def read_cases(task: Task, table: Table, response: str) -> tuple[Brief, list[Case], dict[str, int]]:
    """The brief, the cases, and a count for each note, such as why rows were left out."""
    require_labels_unseen(task)
    if not task.label_columns and not task.rubric:
        raise InputError(
            f"Name the column of {table.source} that holds people's scores, with --label or "
            "`label`. For pairs, name the columns `chosen` and `rejected`, or `response_a`, "
            "`response_b` and `winner`."
        )
    brief, cases, left_out = _pairs(task, table, response) if task.has_pairs else _rows(task, table)
    if not cases:
        raise InputError(
            f"{table.source} has no row to use. {max(left_out, key=left_out.__getitem__)}."
        )
    _require_incumbent_on_scale(task, table, brief, cases)
    return brief, cases, {"Blank rows skipped": table.blank_row_count, **left_out}


def _rows(task: Task, table: Table) -> tuple[Brief, list[Case], dict[str, int]]:
    inputs = infer_inputs(task, table)
    texts = table.texts(inputs)
    if task.label and texts and all(map(has_empty_response, texts)):
        raise InputError(
            f"{table.source}: column {inputs[-1]!r} is empty. Fill it, or name the columns that "
            "the judge is to see with `inputs`."
        )
    read = Ratings.read(task, table, texts) if task.label else None
    each = read.rows if read else [[] for _ in texts]
    ratings = read.merged(texts).rows if read and task.rater else each
    labels = [consensus(row, task.metric) if row else None for row in ratings]
    if task.label:
        require_variety(labels, table.source, f"column {' or '.join(map(repr, task.label))}")
    usable = [
        label is not None if task.label else not has_empty_response(text)
        for text, label in zip(texts, labels, strict=True)
    ]
    incumbent = _incumbent_scores(task, table, usable)
    cases = [
        Case(at, [text], [labels[at]], incumbent[at], [cell for _, cell in text], ratings[at])
        for at, text in enumerate(texts)
        if usable[at]
    ]
    textless, empty_count = sum(map(is_empty, texts)), sum(map(has_empty_response, texts))
    left_out = {
        "Rows left out for having no label": each.count([]) - empty_count if read else 0,
        "Rows left out for having no text": textless,
        f"Rows left out for an empty {inputs[-1]!r}": empty_count - textless,
    }
    brief = infer_brief(task, table, inputs, read)
    votes = [
        Vote(index, texts[index], consensus(row, None)) for index, row in enumerate(each) if row
    ]
    return brief, cases, left_out | check_label_conflicts(task, table, brief, votes)


def _pairs(task: Task, table: Table, response: str) -> tuple[Brief, list[Case], dict[str, int]]:
    pairs = read_pairs(task, table, response)
    brief = infer_brief(task, table, tuple(name for name, _ in pairs[0].first))
    low, high = brief.scale
    # `score` gives an empty response no score, so its pair can be neither fitted nor measured.
    empty = [has_empty_response(p.first) or has_empty_response(p.second) for p in pairs]
    differ = [p.first != p.second and not e for p, e in zip(pairs, empty, strict=True)]
    usable = [d and pair.first_won is not None for d, pair in zip(differ, pairs, strict=True)]
    incumbent = _incumbent_scores(task, table, usable)
    cases = [
        Case(
            at,
            [pair.first, pair.second],
            [low + (high - low) * share for share in (won, 1 - won)],
            incumbent[at],
            pair.prompt,
        )
        for at, pair in enumerate(pairs)
        if differ[at] and (won := pair.first_won) is not None
    ]
    left_out = {
        "Rows left out for having no winner": sum(differ) - sum(usable),
        "Rows left out for not having two different responses": differ.count(False) - sum(empty),
        "Rows left out for an empty response": sum(empty),
    }
    votes = [
        Vote(case.index, frozenset(case.texts), label)
        for case in cases
        if (label := case.labels[case.texts.index(min(case.texts))]) is not None
    ]
    return brief, cases, left_out | check_label_conflicts(task, table, brief, votes)


def _incumbent_scores(task: Task, table: Table, usable: list[bool]) -> list[list[float | None]]:
    needed = 2 if task.has_pairs else 1
    if not (task.incumbent and (columns := task.incumbent.column)):
        return [[None] * needed] * len(usable)
    if len(columns) != needed:
        wanted = "two, one for each response in order" if task.has_pairs else "one"
        raise InputError(f"The incumbent has {len(columns)} `column` of scores. Name {wanted}.")
    scores = [read_numbers(table, name, usable, "incumbent's score") for name in columns]
    return [list(row) for row in zip(*scores, strict=True)]


def _require_incumbent_on_scale(task: Task, table: Table, brief: Brief, cases: list[Case]) -> None:
    """Only the order of a pair's scores counts, but beside labels their scale must be known."""
    if not task.incumbent or not (
        scale := task.incumbent.scale or (brief.scale if task.label else None)
    ):
        return
    for case in cases:
        if off := [s for s in case.incumbent if s is not None and not scale[0] <= s <= scale[1]]:
            raise InputError(
                f"{table.where(case.index)}: the incumbent's score {off[0]:g} is off the scale "
                f"{list(scale)}. Correct it, or give the incumbent its own `scale`."
            )
