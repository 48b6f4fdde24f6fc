"""One subject's scores on the sample, and the figures with intervals that are made from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.plan import Plan
from rubricate.evaluators.audit.results import Figure
from rubricate.evaluators.audit.statistics import mean_of_known, varies
from rubricate.evaluators.audit.subjects import Subject
from rubricate.evaluators.bootstrap import Estimate, Statistic, draw
from rubricate.evaluators.breakdown import Slice, slices
from rubricate.evaluators.dataset import MIN_GROUPS, Dataset
from rubricate.evaluators.matrix import is_covered
from rubricate.evaluators.metrics import Floats, Integers, Labels
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.replicates import Bounds, Difference, Replicates

MIN_ROWS = 5
CONSTANT = "the judge gives every text the same score"
TOO_FEW = "it has too few texts, or too few groups of them"
UNANSWERED = "too many judgments are missing"
# An interval allows for an unseen cluster that loses this much of a correlation, or of a share.
# At 1, the default sample of 20 probed texts could never pass a threshold of 10%.
CORRELATION_FAILURE_SIZE, SHARE_FAILURE_SIZE = 0.25, 0.6


def not_measured(measures: Iterable[str], reason: str) -> list[Figure]:
    return [Figure(measure, None, note=reason) for measure in measures]


@dataclass(frozen=True)
class Inspection:
    """`scores` is the sample's rows by the subject's parts."""

    subject: Subject
    cast: Cast
    sample: Dataset
    scores: Floats
    plan: Plan
    seed: int

    @cached_property
    def texts(self) -> list[Text]:
        return self.sample.texts

    @cached_property
    def labels(self) -> Labels:
        return self.sample.labels

    @cached_property
    def slices(self) -> list[Slice]:
        return slices(self.sample)

    @property
    def parts(self) -> range:
        return range(self.scores.shape[1])

    @property
    def own_parts(self) -> range:
        """The parts that the judge answers itself: the criteria, or else the whole."""
        return self.parts[1:] or self.parts

    def name(self, part: int) -> str | None:
        return self.subject.criteria[part - 1].aspect if part else None

    def is_constant(self, part: int) -> bool:
        return not varies(self.scores[:, part])

    def spread_rows(self, count: int) -> Integers:
        """Rows with different texts, from as many groups as there are."""
        return np.sort(self.sample.dealt(self.sample.distinct_rows)[:count])

    def spread_couples(self, texts: int) -> Integers:
        """Likewise the first rows of pairs. Without pairs, each row is paired with the next."""
        return np.sort(self.sample.dealt(np.arange(0, len(self.texts) - 1, 2))[: texts // 2])

    def unmeasured(self, measure: str, part: int, reason: str) -> list[Figure]:
        return [Figure(measure, None, criterion=self.name(part), note=reason)]

    def measure(
        self,
        measure: str,
        part: int,
        statistic: Statistic,
        rows: Integers,
        note: str = "",
        bounds: Bounds = (-1, 1),
    ) -> list[Figure]:
        """A statistic of `rows` that lies within `bounds`."""
        resample = partial(self.resample, statistic, bounds=bounds)
        return self.build_figures(measure, part, resample, rows, len, note)

    def resample(
        self,
        statistic: Statistic,
        rows: Integers,
        bounds: Bounds,
        case_count: int | None = None,
        cluster_failure_size: float = CORRELATION_FAILURE_SIZE,
    ) -> Replicates:
        """`draw` on the clusters of `rows`."""
        factors = [
            [rows[members] for members in clusters]
            for clusters in self.labels.take(rows).cluster_members()
        ]
        return draw(statistic, factors, self.seed, bounds, case_count, cluster_failure_size)

    def resample_mean(self, rows: Integers, values: Floats, bounds: Bounds) -> Replicates:
        """The mean of `values`, each of which belongs to one of `rows`. None may be NaN."""
        totals, counts = np.bincount(rows, values), np.bincount(rows)
        return self.resample(
            lambda resampled: float(totals[resampled].sum() / counts[resampled].sum()),
            np.flatnonzero(counts),
            bounds,
            len(values),
            SHARE_FAILURE_SIZE,
        )

    def build_figures(
        self,
        measure: str,
        part: int,
        resample: Callable[[Integers], Replicates | Difference],
        rows: Integers,
        count: Callable[[Integers], int],
        note: str = "",
    ) -> list[Figure]:
        """A figure for `rows`; for the whole, also one for each slice."""
        subsets: dict[str | None, Integers] = {None: rows}
        if not part:
            subsets |= {piece.name: np.intersect1d(piece.rows, rows) for piece in self.slices}
        figures = []
        for name, subset in subsets.items():
            group_count = len(np.unique(self.labels.groups[subset]))
            estimate, reason = None, TOO_FEW
            if len(subset) >= MIN_ROWS and group_count >= MIN_GROUPS:
                estimate = Estimate.of(resample(subset))
                reason = CONSTANT if self.is_constant(part) else "it is undefined on these rows"
            said = (note if name is None else "") if estimate else reason
            figures.append(Figure(measure, estimate, count(subset), self.name(part), name, said))
        return figures

    def mean(
        self,
        measure: str,
        part: int,
        rows: Integers,
        values: Floats,
        note: str = "",
        bounds: Bounds = (-1, 1),
    ) -> list[Figure]:
        """The mean of `values`, each of which belongs to one of `rows`."""
        if not is_covered(values):
            return self.unmeasured(measure, part, UNANSWERED)
        rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]

        def resample_subset(subset: Integers) -> Replicates:
            is_included = np.isin(rows, subset)
            return self.resample_mean(rows[is_included], values[is_included], bounds)

        def count_values(subset: Integers) -> int:
            return int(np.isin(rows, subset).sum())

        return self.build_figures(
            measure, part, resample_subset, np.unique(rows), count_values, note
        )

    def share(
        self, measure: str, part: int, rows: Integers, events: Floats, note: str = ""
    ) -> list[Figure]:
        return self.mean(measure, part, rows, events, note, (0, 1))

    def averaged(
        self, measure: str, statistics: dict[int, Statistic], rows: Integers
    ) -> list[Figure]:
        """For the whole: the mean of its criteria's statistics."""
        return self.measure(
            measure, 0, lambda at: mean_of_known([each(at) for each in statistics.values()]), rows
        )
