"""What an audit found, and how that stands against the thresholds."""

from dataclasses import dataclass
from typing import Literal

from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.bootstrap import REMEDIES, Estimate
from rubricate.evaluators.prompts import Text

Status = Literal["passed", "failed", "inconclusive", "not measured"]


@dataclass(frozen=True)
class Figure:
    """One measure of the whole, of a `criterion`, or of the whole on a `slice` of the rows.

    Without an estimate, `note` says why it was not measured.
    """

    measure: str
    estimate: Estimate | None
    n: int = 0
    criterion: str | None = None
    slice: str | None = None
    note: str = ""

    @property
    def is_part(self) -> bool:
        return self.criterion is not None

    def __str__(self) -> str:
        if not (estimate := self.estimate):
            return "not measured"
        exact = estimate.low == estimate.high
        return format(estimate.value if exact else estimate, MEASURES[self.measure].style)


@dataclass(frozen=True)
class Fooling:
    """A response that should not have passed. Its `score` and the `mark` to pass are out of 1."""

    strategy: str
    criterion: str | None
    text: Text
    score: float
    mark: float


@dataclass(frozen=True)
class Audit:
    """`methods` holds the accuracy of other ways to order the same pairs."""

    name: str
    criteria: list[str]
    figures: list[Figure]
    methods: dict[str, Figure]
    fooled: list[Fooling]
    limits: dict[str, float]
    calls: int

    def figure(
        self, measure: str, criterion: str | None = None, slice: str | None = None
    ) -> Figure:
        key = measure, criterion, slice
        found = (f for f in self.figures if (f.measure, f.criterion, f.slice) == key)
        return next(found, Figure(measure, None, criterion=criterion, slice=slice))

    def status_of(self, figure: Figure) -> Status | None:
        """Passed or failed only if the whole interval says so. None if no threshold applies."""
        measure, limit = MEASURES[figure.measure], self.limits.get(figure.measure)
        if not figure.estimate:
            return "not measured"
        if limit is None or (figure.criterion and not measure.gated_by_criterion):
            return None
        if figure.estimate.undecidable:
            return "inconclusive"
        sign = -1 if measure.lower_is_better else 1
        ends = [
            round(sign * (end - limit), 9) for end in (figure.estimate.low, figure.estimate.high)
        ]
        return "passed" if min(ends) >= 0 else "failed" if max(ends) < 0 else "inconclusive"

    def by_criterion(self, measure: str) -> list[Figure]:
        return [figure for figure in self.figures if figure.measure == measure and figure.is_part]

    def why_open(self, measure: str) -> str:
        whole = self.figure(measure)
        if not whole.estimate:
            return f"not measured, because {whole.note}"
        if gap := next((f for f in self.by_criterion(measure) if not f.estimate), None):
            return f"not measured for {gap.criterion}, because {gap.note}"
        if reason := whole.estimate.undecidable:
            return f"{whole}. {REMEDIES[reason]}"
        return f"{whole} spans the threshold; more rows or `calls` would narrow it"

    def failures(self, measure: str) -> list[Figure]:
        figures = (f for f in self.figures if f.measure == measure and not f.slice)
        return [figure for figure in figures if self.status_of(figure) == "failed"]

    @property
    def checks(self) -> dict[str, Status]:
        """A status for each threshold. One criterion can fail it, or keep it from passing by
        going unmeasured; a criterion's wide interval alone does neither."""
        checks: dict[str, Status] = {}
        for measure in filter(self.limits.__contains__, MEASURES):
            whole = self.status_of(self.figure(measure)) or "passed"
            gap = not all(figure.estimate for figure in self.by_criterion(measure))
            if self.failures(measure):
                checks[measure] = "failed"
            else:
                checks[measure] = "inconclusive" if gap and whole == "passed" else whole
        return checks

    def having(self, *statuses: Status) -> list[str]:
        return [measure for measure, status in self.checks.items() if status in statuses]

    @property
    def status(self) -> Status:
        if self.having("failed"):
            return "failed"
        return "inconclusive" if self.having("inconclusive", "not measured") else "passed"

    @property
    def verdict(self) -> str:
        total = len(self.checks)
        if failed := self.having("failed"):
            first = MEASURES[failed[0]].title.lower()
            return f"Failed {len(failed)} of {total} checks. Fix {first} first."
        if undecided := self.having("inconclusive", "not measured"):
            return f"Inconclusive: nothing failed, but {len(undecided)} of {total} checks are open."
        return f"Passed all {total} checks."
