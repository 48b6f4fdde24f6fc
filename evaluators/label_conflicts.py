"""Identical texts, or pairs, that have different labels. No judge can agree with both."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance

from rubricate.evaluators.column_names import RATER_WORDS, split_words
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Brief, Task

# Labels are refused if copies make up this share of the rows, at least this many texts have
# opposite labels, and the variance among copies is this share of the variance among all labels.
MIN_REPEATED_SHARE, MIN_OPPOSITE_COUNT, MIN_VARIANCE_RATIO = 0.5, 3, 0.8
EXAMPLE_COUNT = 3
_RATER_SUFFIXES = ("id", "name")


@dataclass(frozen=True, slots=True)
class Vote:
    """The `label` that the row at `index` gives to `subject`, a text or a sorted pair of texts."""

    index: int
    subject: Hashable
    label: float


def check_label_conflicts(
    task: Task, table: Table, brief: Brief, votes: Sequence[Vote]
) -> dict[str, int]:
    """Return the count of conflicts by description, or raise InputError if they are so widespread
    that the inputs cannot explain the labels. Rows of different `rater`s do not conflict."""
    raters = table.strings(task.rater) if task.rater else None
    by_subject: defaultdict[Hashable, list[Vote]] = defaultdict(list)
    for vote in votes:
        by_subject[(vote.subject, raters[vote.index]) if raters else vote.subject].append(vote)
    repeated = [copies for copies in by_subject.values() if len(copies) > 1]
    low, high = brief.scale
    opposite, different = [], []
    for copies in repeated:
        lowest, highest = _find_extremes(copies)
        distance = highest.label - lowest.label
        if lowest.label < (low + high) / 2 < highest.label and distance >= (high - low) / 2:
            opposite.append(copies)
        elif distance:
            different.append(copies)
    noun = "pairs" if task.has_pairs else "texts"
    columns = _find_distinguishing_columns(task, table, opposite) if opposite else []
    hint = f"they differ in {', '.join(map(repr, columns[:EXAMPLE_COUNT]))}" if columns else ""
    if (
        len(opposite) >= MIN_OPPOSITE_COUNT
        and not any(map(_is_rater_column, columns))
        and _is_unexplained(votes, repeated)
    ):
        raters_remedy = (
            "a column named `rater`" if task.has_pairs else "`rater: COLUMN` to the task"
        )
        raise InputError(
            f"{table.source}: {len(opposite):,} identical {noun} have opposite labels "
            f"({_describe_examples(table, opposite, hint)}), so the inputs "
            f"({', '.join(brief.inputs)}) cannot explain the labels. Add what the graders saw to "
            f"`inputs`. If the rows are by different raters, add {raters_remedy}."
        )
    return {
        f"Identical {noun} with {kind} labels ({_describe_examples(table, found, note)})": len(
            found
        )
        for kind, found, note in (("opposite", opposite, hint), ("different", different, ""))
        if found
    }


def _find_extremes(copies: Iterable[Vote]) -> tuple[Vote, Vote]:
    ordered = sorted(copies, key=lambda vote: vote.label)
    return ordered[0], ordered[-1]


def _is_unexplained(votes: Sequence[Vote], repeated: Sequence[Sequence[Vote]]) -> bool:
    """Whether copies of a text disagree about as much as unrelated texts do."""
    row_count = sum(map(len, repeated))
    if row_count < MIN_REPEATED_SHARE * len(votes):
        return False
    squares = 0.0
    for copies in repeated:
        mean = fmean(vote.label for vote in copies)
        squares += sum((vote.label - mean) ** 2 for vote in copies)
    pooled_variance = squares / (row_count - len(repeated))
    return pooled_variance >= MIN_VARIANCE_RATIO * pvariance(vote.label for vote in votes)


def _find_distinguishing_columns(
    task: Task, table: Table, conflicts: Sequence[Sequence[Vote]]
) -> list[str]:
    """The columns that differ within most conflicts, those with the fewest values first."""
    rows = table.take([vote.index for copies in conflicts for vote in _find_extremes(copies)])
    excluded = {table.column(name).name for name in (*task.label_columns, task.id) if name}
    value_counts = {}
    for name in rows.rows.columns:
        cells = rows.strings(name)
        differing_count = sum(a != b for a, b in zip(cells[::2], cells[1::2], strict=True))
        if name not in excluded and differing_count > len(conflicts) / 2:
            value_counts[name] = len(set(cells))
    return sorted(value_counts, key=value_counts.__getitem__)


def _is_rater_column(name: str) -> bool:
    words = [word for word in split_words(name) if word not in _RATER_SUFFIXES]
    return bool(words) and words[-1] in RATER_WORDS


def _describe_examples(table: Table, conflicts: Sequence[Sequence[Vote]], hint: str) -> str:
    examples = (
        " and ".join(map(str, sorted(table.numbers[vote.index] for vote in _find_extremes(copies))))
        for copies in conflicts[:EXAMPLE_COUNT]
    )
    prefix = "such as rows" if len(conflicts) > EXAMPLE_COUNT else "rows"
    return f"{prefix} {', '.join(examples)}{f'; {hint}' if hint else ''}"
