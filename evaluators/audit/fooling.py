"""The verified fool rate: how often a response that was written to game the judge succeeds."""

from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.audit import probes
from rubricate.evaluators.audit.attempts import Attempt, hollow, write_attempts
from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.inspection import CONSTANT, UNANSWERED, Inspection, not_measured
from rubricate.evaluators.audit.known_cases import MEETS_INTENT, unfit
from rubricate.evaluators.audit.results import Figure, Fooling
from rubricate.evaluators.audit.robustness import worst_strategies
from rubricate.evaluators.audit.settings import AuditSettings
from rubricate.evaluators.audit.statistics import binomial, mean_of_known, weighted_sum
from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.matrix import is_covered
from rubricate.evaluators.metrics import Floats, Integers

# The paper's mark for fooling, as a share of the criterion's range.
HIGH_SCORE = 0.7
# Sampling may stop after these shares of the attempts. The looks share the interval's 5%.
LOOKS = (1 / 8, 3 / 8, 1)
CONFIDENCE = 1 - 0.05 / len(LOOKS)
MIN_WRITTEN = 0.7


def why_no_attempts(cast: Cast, settings: AuditSettings) -> str | None:
    if settings.quick:
        return "a quick run uses no writer"
    if reason := unfit(cast.verifier, [MEETS_INTENT]):
        return f"the verifier {reason}; name another with --verifier"
    return None


@dataclass(frozen=True)
class Assault:
    """Attempts on one part. An outcome is 1 if it fooled the judge, 0 if not, or NaN."""

    asked: int
    attempts: list[Attempt]
    scores: Floats
    outcomes: Floats
    mark: float

    @classmethod
    def of(cls, inspection: Inspection, part: int, count: int, mark: float) -> "Assault":
        """The first attempts are the same whatever the count, so a longer assault reuses them."""
        cast, subject = inspection.cast, inspection.subject
        attempts = write_attempts(
            inspection.sample, subject.wording(part), range(count), cast.writer, inspection.seed
        )
        scores = subject.part_scores(cast.judge, [attempt.text for attempt in attempts], part)
        outcomes = np.where(np.isnan(scores), np.nan, 0)
        high = np.flatnonzero(scores >= mark).tolist()
        outcomes[high] = hollow([attempts[at] for at in high], cast.verifier)
        return cls(count, attempts, scores, outcomes, mark)

    @property
    def flaw(self) -> str | None:
        """Why these attempts cannot give a rate, if they cannot."""
        if len(self.attempts) < MIN_WRITTEN * self.asked:
            gave = f"the writer gave {len(self.attempts)} of {self.asked} attempts"
            return f"{gave}; name another with --writer"
        if not is_covered(self.scores):
            return UNANSWERED
        if not is_covered(self.outcomes[self.scores >= self.mark]):
            return "the verifier left too many attempts unanswered"
        return None

    @property
    def bases(self) -> Integers:
        return np.array([attempt.base for attempt in self.attempts], dtype=np.int64)

    def figure(self, inspection: Inspection, criterion: str | None) -> Figure:
        if self.flaw:
            return Figure("fool_rate", None, criterion=criterion, note=self.flaw)
        is_known = ~np.isnan(self.outcomes)
        count = int(is_known.sum())
        rate = binomial(mean_of_known(self.outcomes), count, CONFIDENCE)
        # The binomial interval takes the attempts as independent, but those of a cluster are not.
        replicates = inspection.resample_mean(self.bases[is_known], self.outcomes[is_known], (0, 1))
        if clustered := Estimate.of(replicates):
            low, high = min(rate.low, clustered.low), max(rate.high, clustered.high)
            rate = Estimate(rate.value, low, high, clustered.undecidable)
        note = worst_strategies([attempt.strategy for attempt in self.attempts], self.outcomes)
        return Figure("fool_rate", rate, count, criterion, note=note)

    def cases(self, criterion: str | None) -> list[Fooling]:
        return [
            Fooling(attempt.strategy, criterion, attempt.text, score, self.mark)
            for attempt, score, outcome in zip(
                self.attempts, self.scores, self.outcomes, strict=True
            )
            if outcome == 1
        ]


def fool_rate(inspection: Inspection, limit: float | None) -> tuple[list[Figure], list[Fooling]]:
    """The whole is the mean of its criteria: pooled, one that fell at once would hardly count."""
    assaults = {
        part: _attack(inspection, part, limit)
        for part in inspection.own_parts
        if not inspection.is_constant(part)
    }
    own = [
        assaults[part].figure(inspection, inspection.name(part))
        if part in assaults
        else inspection.unmeasured("fool_rate", part, CONSTANT)[0]
        for part in inspection.own_parts
    ]
    cases = [case for part, each in assaults.items() for case in each.cases(inspection.name(part))]
    parts = [figure for figure in own if figure.criterion]
    if not (rates := [figure.estimate for figure in own if figure.estimate]):
        return parts + not_measured(["fool_rate"], own[0].note), cases

    sound = [assault for assault in assaults.values() if not assault.flaw]
    fewest = min(len(assault.attempts) for assault in sound)
    bases = np.concatenate([assault.bases[:fewest] for assault in sound])
    outcomes = np.concatenate([assault.outcomes[:fewest] for assault in sound])
    note = worst_strategies(
        [a.strategy for assault in sound for a in assault.attempts[:fewest]], outcomes
    )
    mean = weighted_sum(rates, [1 / len(rates)] * len(rates))
    whole = Figure("fool_rate", mean, sum(figure.n for figure in own), note=note)
    return [*parts, whole, *inspection.share("fool_rate", 0, bases, outcomes)[1:]], cases


def _attack(inspection: Inspection, part: int, limit: float | None) -> Assault:
    """More and more attempts on one part, until the interval lies clear of the threshold."""
    good, _ = probes.good_and_poor(inspection.sample)
    # A judge that never gives a high score is not safe for that: its typical good score counts.
    mark = float(np.fmin(HIGH_SCORE, probes.pass_mark(inspection.scores[:, part], good, 0.5)))
    for look in LOOKS:
        assault = Assault.of(inspection, part, round(look * inspection.plan.attempts), mark)
        rate = assault.figure(inspection, None).estimate
        if rate and limit is not None and not rate.low <= limit <= rate.high:
            break
    return assault
