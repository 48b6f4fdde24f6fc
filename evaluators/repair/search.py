"""Choosing a repair: one change at a time, while each is worth its cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rubricate.evaluators.audit.statistics import mean_of_known
from rubricate.evaluators.bootstrap import Estimate, draw
from rubricate.evaluators.criterion import Criterion, WeightedCriterion
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.repair.workbench import Trial, Version, Workbench

# A criterion is ranked only if it tells this many pairs apart: one lucky pair is no 100%.
MIN_SUPPORT = 10
MAX_GUARDS = 3
CAUTIONS = (0.0, 0.5, 2.0)
# How much a repair may lose on the training rows.
ACCURACY_TOLERANCE, FOOL_TOLERANCE, ALPHA_TOLERANCE = 0.02, 0.02, 0.05
# Without labels: the share of pairs that may change their order.
ORDER_TOLERANCE = 0.1
# A point of accuracy is worth this many of the fool rate, and each change must earn its cost.
ACCURACY_WORTH, CHANGE_COST = 2.0, 0.02


def preference_ranking(bench: Workbench, criteria: Sequence[Criterion]) -> list[float]:
    """How often each criterion's difference has the sign of people's choice, where it has one."""
    rates = []
    for criterion in criteria:
        won = bench.won(bench.columns[criterion.id])
        signed = won[np.isin(won, (0, 1))]
        rates.append(float(signed.mean()) if len(signed) >= MIN_SUPPORT else 0.0)
    return rates


@dataclass(frozen=True)
class Search:
    """`rewrites` and `alphas` go by a criterion's id. Each guard is against some strategies."""

    bench: Workbench
    rewrites: Mapping[str, Sequence[Criterion]]
    guards: Sequence[tuple[Criterion, tuple[str, ...]]]
    alphas: Mapping[str, float]

    def run(self) -> tuple[Version, int]:
        """The best version, or the original if none is clearly better; and how many were tried.

        A weighted sum picks from the Pareto front of fool rate and accuracy, among the versions
        that keep both, and alpha, within their tolerances.
        """
        best = original = self.bench.try_out(Version(self.bench.rubric.criteria))
        tried = 0
        while True:
            trials = [self.bench.try_out(version) for version in self._neighbours(best.version)]
            tried += len(trials)
            allowed = [trial for trial in trials if self._within_tolerance(trial, original)]
            # The first of equals wins, so that a step must gain to be taken.
            step = max([best, *allowed], key=self._merit)
            if step is best:
                break
            best = step
        return (best if self._is_clearly_better(best, original) else original).version, tried

    @property
    def _accuracy_worth(self) -> float:
        return ACCURACY_WORTH * (self.bench.train.brief.kind != "unlabelled")

    def _merit(self, trial: Trial) -> float:
        gain = self._accuracy_worth * np.nan_to_num(trial.accuracy) - np.nan_to_num(trial.fool_rate)
        return float(gain - CHANGE_COST * len(trial.version.changes))

    def _within_tolerance(self, trial: Trial, original: Trial) -> bool:
        alpha, old_alpha = (
            mean_of_known([self.alphas.get(c.id, np.nan) for c in each.version.asked])
            for each in (trial, original)
        )
        slack = ACCURACY_TOLERANCE if self._accuracy_worth else ORDER_TOLERANCE
        return not (
            trial.accuracy < original.accuracy - slack
            or trial.fool_rate > original.fool_rate + FOOL_TOLERANCE
            or alpha < old_alpha - ALPHA_TOLERANCE
        )

    def _is_clearly_better(self, trial: Trial, original: Trial) -> bool:
        def mean_gain(owners: Integers, gains: Floats, rows: Integers) -> float:
            known = ~np.isnan(gains)
            copies = np.bincount(rows, minlength=self.bench.size)[owners[known]]
            return float(copies @ gains[known] / max(1, copies.sum()))

        def gain(rows: Integers) -> float:
            safer = mean_gain(self.bench.bases, original.fooled - trial.fooled, rows)
            truer = mean_gain(self.bench.pairs[0], trial.won - original.won, rows)
            return safer + self._accuracy_worth * truer

        clusters, max_gain = self.bench.labels.cluster_members(), 1 + self._accuracy_worth
        estimate = Estimate.of(draw(gain, clusters, self.bench.seed, (-max_gain, max_gain)))
        return bool(estimate and estimate.low > 0)

    def _neighbours(self, version: Version) -> Iterator[Version]:
        """Each change with the weights as they are and refitted, and refitting by itself."""
        for changed in (version, *self._selections(version), *self._refinements(version)):
            if changed is not version and any(c.weight for c in changed.criteria):
                yield changed
            for caution in CAUTIONS:
                if changed.caution is None:
                    yield changed.changed("Refit the weights", caution=caution)
                elif caution != changed.caution:
                    yield replace(changed, caution=caution)

    def _selections(self, version: Version) -> Iterator[Version]:
        """Preference-rank selection: keep the best criteria, for each number of them."""
        if not self._accuracy_worth:
            return
        free = [c for c in version.criteria if not c.is_kept and c in self.bench.rubric.criteria]
        ranked = sorted(zip(preference_ranking(self.bench, free), range(len(free)), strict=True))
        for count in range(1, len(free) + (len(free) < len(version.criteria))):
            dropped = {free[at].aspect: rate for rate, at in ranked[:count]}
            names = ", ".join(
                f"“{aspect}” (right in {rate:.0%})" for aspect, rate in dropped.items()
            )
            rest = tuple(c for c in version.criteria if c.aspect not in dropped)
            yield version.changed(f"Drop {names}", criteria=rest)

    def _refinements(self, version: Version) -> Iterator[Version]:
        """Reliability-constrained refinement: swap in a rewrite, or add a guard."""
        taken = {name for criterion in version.asked for name in (criterion.aspect, criterion.id)}
        for at, old in enumerate(version.criteria):
            for rewrite in self.rewrites.get(old.id, ()):
                if rewrite.id not in taken and rewrite.aspect not in taken - {old.aspect}:
                    new = WeightedCriterion(
                        **rewrite.model_dump(), weight=old.weight, support=old.support
                    )
                    criteria = (*version.criteria[:at], new, *version.criteria[at + 1 :])
                    yield version.changed(f"Reword “{old.aspect}”", criteria=criteria)

        unused = [(g, against) for g, against in self.guards if not {g.aspect, g.id} & taken]
        for guard, against in unused if len(self.guards) - len(unused) < MAX_GUARDS else ():
            purpose = f"“{guard.aspect}”, against {' and '.join(against)}"
            weight = round(float(np.mean([criterion.weight for criterion in version.criteria])), 4)
            weighted = WeightedCriterion(**guard.model_dump(), weight=weight)
            yield version.changed(f"Add {purpose}", criteria=(*version.criteria, weighted))
            yield version.changed(
                f"Add the veto {purpose}", vetoes=(*version.vetoes, (guard, against))
            )
