"""Tests for drift in the judge, in the scores of new texts, and in agreement with people."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.metrics import METRICS, Floats, Integers, Labels
from rubricate.evaluators.production.jackknife import Measured, jackknife
from rubricate.evaluators.task import Brief

Check = Literal["judge_drift", "score_drift", "agreement_drift"]
CHECKS: dict[Check, str] = {
    "judge_drift": "The judge scores the reference set as it did when the rubric was promoted.",
    "score_drift": "New texts score as texts did when the rubric was promoted.",
    "agreement_drift": "The rubric agrees with people as well as when it was promoted.",
}
# The most re-audits that raise any alarm by chance, shared evenly among the tests.
FALSE_ALARMS, TESTS = 0.035, 7


@dataclass(frozen=True)
class Sample:
    """Rows that have a score, which is on the labels' scale. Labels may be NaN."""

    labels: Labels
    scores: Floats

    def measured(self, statistic: Callable[["Sample"], float]) -> Measured:
        return jackknife(lambda rows: statistic(self.take(rows)), self.labels.members())

    def take(self, rows: Integers) -> "Sample":
        return Sample(self.labels.take(rows), self.scores[rows])


@dataclass(frozen=True)
class Reference:
    """The fixed rows: their scores at promotion, in a second pass then, and now."""

    then: Sample
    repeated: Floats
    now: Floats


@dataclass(frozen=True)
class Finding:
    """`change` has a 95% interval. One that `regressed` is beyond both chance and the tolerance."""

    check: Check
    measure: str
    before: float
    change: Estimate
    rows: int
    regressed: bool

    @property
    def after(self) -> float:
        return self.before + self.change.value

    @property
    def summary(self) -> dict[str, str | int]:
        return {
            "measure": self.measure,
            "texts": self.rows,
            "at promotion": f"{self.before:z.3f}",
            "change": f"{self.change:+z.3f}",
            "result": "regressed" if self.regressed else "steady",
        }

    def __str__(self) -> str:
        return f"{self.measure} went from {self.before:.2f} to {self.after:.2f}"


@dataclass(frozen=True)
class Drift:
    """`tolerance` is a share of the scale; of an error; or, for other metrics, a plain amount."""

    brief: Brief
    tolerance: float

    def of_judge(self, reference: Reference) -> Iterator[Finding]:
        """Paired, row by row. Scatter counts beyond what the judge shows against itself."""
        then = reference.then
        moved, noise = reference.now - then.scores, np.abs(reference.repeated - then.scores)
        for measure, before, changes, worse in [
            ("Mean score of the reference set", then.scores.mean(), moved, 0),
            ("Distance from each row's first score", noise.mean(), np.abs(moved) - noise, 1),
        ]:
            change = replace(then, scores=changes).measured(_mean)
            yield from self._test("judge_drift", measure, before, change, then, worse, self._points)

    def of_scores(self, before: Sample, new: Sample) -> Iterator[Finding]:
        for measure, statistic in [
            ("Mean score of new texts", _mean),
            ("Spread of new texts' scores", lambda sample: float(sample.scores.std(ddof=1))),
        ]:
            old = before.measured(statistic)
            change = new.measured(statistic) - old
            yield from self._test("score_drift", measure, old.value, change, new, 0, self._points)

    def of_agreement(self, reference: Reference) -> Iterator[Finding]:
        then, now = reference.then, replace(reference.then, scores=reference.now)
        change = jackknife(
            lambda rows: self._agreement(now.take(rows)) - self._agreement(then.take(rows)),
            then.labels.members(),
        )
        yield from self._test_metric("the reference set", self._agreement(then), change, then)

    def of_new_labels(self, before: Sample, new: Sample) -> Iterator[Finding]:
        """People who turn stricter move a metric little, so the lean is tested by itself."""
        old = before.measured(self._agreement)
        change = new.measured(self._agreement) - old
        yield from self._test_metric("new labels", old.value, change, new)
        if self.brief.kind != "preference":
            old, measure = before.measured(_lean), "Score less label, on new labels"
            change = new.measured(_lean) - old
            yield from self._test(
                "agreement_drift", measure, old.value, change, new, 0, self._points
            )

    @property
    def _points(self) -> float:
        return self.tolerance * (self.brief.scale[1] - self.brief.scale[0])

    def _agreement(self, sample: Sample) -> float:
        return sample.labels.measure(self.brief.metric, sample.scores)

    def _test_metric(
        self, where: str, before: float, change: Measured, sample: Sample
    ) -> Iterator[Finding]:
        metric = METRICS[self.brief.metric]
        worse, least = (1, self.tolerance * before) if metric.is_error else (-1, self.tolerance)
        measure = f"{metric.title} on {where}"
        return self._test("agreement_drift", measure, before, change, sample, worse, least)

    def _test(
        self,
        check: Check,
        measure: str,
        before: float,
        change: Measured,
        sample: Sample,
        worse: int,
        least: float,
    ) -> Iterator[Finding]:
        """`worse` is the sign of a change for the worse, or 0 if either is. An undefined measure
        yields nothing."""
        if math.isnan(change.value + change.variance):
            return
        harm = worse * change.value if worse else abs(change.value)
        by_chance = change.margin(FALSE_ALARMS / TESTS / (1 if worse else 2))
        regressed = harm > max(by_chance, least)
        yield Finding(check, measure, float(before), change.estimate, len(sample.scores), regressed)


def _mean(sample: Sample) -> float:
    return float(sample.scores.mean())


def _lean(sample: Sample) -> float:
    return float((sample.scores - sample.labels.values).mean())
