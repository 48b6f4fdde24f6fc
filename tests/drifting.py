"""Made-up re-audits whose truth is known, for the tests and for benchmarks/drift.py.

A text has a true quality from 1 to 5. People and the judge each see it with noise of their own.
"""

from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.metrics import Labels
from rubricate.evaluators.production.drift import Drift, Reference, Sample
from rubricate.evaluators.production.settings import BASELINE_FACTOR, ProductionSettings
from rubricate.evaluators.task import Brief

DEFAULTS = ProductionSettings()


@dataclass(frozen=True)
class World:
    """`noise` is how much the judge varies from one pass to the next."""

    metric: str = "qwk"
    noise: float = 0.3
    spread: float = 1.0
    group_size: int = 1
    new_rows: int = DEFAULTS.new_rows
    tolerance: float = DEFAULTS.tolerance

    def failed_checks(self, seed, judge=0.0, texts=0.0, people=0.0, scramble=0.0):
        """Of a promotion and one re-audit, between which these have moved by so many points."""
        rng, width = np.random.default_rng(seed), 2 if self.metric == "accuracy" else 1

        def rows(count, texts=0.0, people=0.0):
            groups = np.arange(count) // self.group_size
            own, shared = rng.normal(size=count), rng.normal(size=count)[groups]
            quality = 3 + texts + self.spread * (own + shared) / np.sqrt(2)
            labels = (quality + people + rng.normal(0, 0.5, count)).round().clip(1, 5)
            seats = np.arange(count) if self.metric == "accuracy" else None
            return Labels(labels, groups, 1, 4, seats), quality + rng.normal(0, 0.5, count)

        def judged(beliefs):
            return (beliefs + rng.normal(0, self.noise, len(beliefs))).clip(1, 5)

        def judged_now(beliefs):
            return judged(beliefs + judge + rng.normal(0, scramble, len(beliefs)))

        labels, beliefs = rows(width * DEFAULTS.reference_rows)
        fixed = Reference(Sample(labels, judged(beliefs)), judged(beliefs), judged_now(beliefs))
        labels, beliefs = rows(width * BASELINE_FACTOR * DEFAULTS.new_rows)
        usual = Sample(labels, judged(beliefs))
        labels, beliefs = rows(width * self.new_rows, texts, people)
        new = Sample(labels, judged_now(beliefs))

        kind = "preference" if self.metric == "accuracy" else "ordinal"
        brief = Brief(instruction="", inputs=(), scale=(1, 5), kind=kind, metric=self.metric)
        drift = Drift(brief, self.tolerance)
        findings = [
            *drift.of_judge(fixed),
            *drift.of_scores(usual, new),
            *drift.of_agreement(fixed),
            *drift.of_new_labels(fixed.then, new),
        ]
        return {finding.check for finding in findings if finding.regressed}
