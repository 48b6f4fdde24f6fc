"""Trying out versions of a rubric on the training rows, by cross-validation.

Every score is bought beforehand, so that a trial is only arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rubricate.evaluators.audit import probes
from rubricate.evaluators.audit.fit import decided_pairs
from rubricate.evaluators.audit.statistics import mean_of_known
from rubricate.evaluators.calibration import match_distribution
from rubricate.evaluators.criterion import Criterion, Veto, WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fitting import (
    Fit,
    as_pooled,
    fit_kept_weights,
    folds_of,
    straight_line,
)
from rubricate.evaluators.matrix import complete_rows
from rubricate.evaluators.metrics import Floats, Integers, Labels, wins
from rubricate.evaluators.rubric import Rubric

FOLDS = 3
# A veto that a repair adds is set to stop no more than this share of the good texts.
FALSE_VETOES = 0.02


@dataclass(frozen=True)
class Version:
    """A rubric's criteria after some changes.

    `vetoes` are new guards, each with the strategies that it is against. Weights stay as they are
    if `caution` is None; otherwise they are fitted, with attacks counting that much beside labels.
    """

    criteria: tuple[WeightedCriterion, ...]
    vetoes: tuple[tuple[Criterion, tuple[str, ...]], ...] = ()
    caution: float | None = None
    changes: tuple[str, ...] = ()

    @property
    def asked(self) -> list[Criterion]:
        return [*self.criteria, *(guard for guard, _ in self.vetoes)]

    def changed(self, change: str, **fields: Any) -> "Version":
        return replace(self, changes=(*self.changes, change), **fields)


@dataclass(frozen=True)
class Trial:
    """Out of fold: whether each attack fooled a version, and whether it won each pair."""

    version: Version
    fooled: Floats
    won: Floats

    @property
    def fool_rate(self) -> float:
        return mean_of_known(self.fooled)

    @property
    def accuracy(self) -> float:
        return mean_of_known(self.won)


@dataclass(frozen=True)
class Workbench:
    """`columns` holds, by a criterion's id, its scores for the rows and then the attacks."""

    rubric: Rubric
    train: Dataset
    attacks: Sequence[probes.Probe]
    columns: dict[str, Floats]
    seed: int

    @cached_property
    def size(self) -> int:
        return len(self.train.rows)

    @cached_property
    def good(self) -> Integers:
        return probes.good_and_poor(self.train)[0]

    @cached_property
    def bases(self) -> Integers:
        return np.array([attack.base for attack in self.attacks], dtype=np.int64)

    @cached_property
    def labels(self) -> Labels:
        """Without labels, the order that the rubric gives today is what must be kept."""
        if self.train.brief.kind != "unlabelled":
            return self.train.labels
        return replace(
            self.train.labels, values=np.nan_to_num(self._scores(self.rubric)[: self.size])
        )

    @cached_property
    def pairs(self) -> tuple[Integers, Integers]:
        return decided_pairs(self.labels, self.train.brief.kind == "ranking")

    def matrix(self, criteria: Sequence[Criterion]) -> Floats:
        return np.column_stack([self.columns[criterion.id] for criterion in criteria])

    def fooled(self, scores: Floats) -> Floats:
        return probes.fooled(self.attacks, scores[self.size :], scores[: self.size], self.good)

    def won(self, scores: Floats) -> Floats:
        better, worse = self.pairs
        return wins(np.ones(len(better)), scores[better] - scores[worse])

    def try_out(self, version: Version) -> Trial:
        fooled, won = np.full(len(self.attacks), np.nan), np.full(len(self.pairs[0]), np.nan)
        for fitted, held_out in self._folds:
            scores = self._scores(self.build(version, fitted))
            attacks, pairs = np.isin(self.bases, held_out), np.isin(self.pairs[0], held_out)
            fooled[attacks], won[pairs] = self.fooled(scores)[attacks], self.won(scores)[pairs]
        return Trial(version, fooled, won)

    def build(self, version: Version, rows: Integers) -> Rubric:
        """The version as a rubric, with all that is fitted in it fitted to `rows`."""
        if not version.changes:
            return self.rubric
        guards = [self._veto(guard, against, rows) for guard, against in version.vetoes]
        criteria = list(version.criteria)
        if version.caution is not None:
            weights = self._weights(criteria, guards, version.caution, rows).round(4).tolist()
            criteria = [
                c.model_copy(update={"weight": w}) for c, w in zip(criteria, weights, strict=True)
            ]
        criteria = [c for c in (*criteria, *guards) if c.weight or c.is_kept]
        rubric = self.rubric.model_copy(update={"criteria": tuple(criteria), "rules": ()})
        raw = Fit(rubric.weights, straight_line((0, 1)), rubric.pooling).predict(
            self.matrix(criteria)[rows]
        )
        # Users have set their own marks on the old scores, so the new ones are spread alike.
        uncapped = self.rubric.fit.predict(self.matrix(self.rubric.criteria)[rows])
        knots = match_distribution(raw, uncapped, rubric.scale)
        return rubric.model_copy(update={"calibration": knots})

    @cached_property
    def _folds(self) -> list[tuple[Integers, Integers]]:
        return folds_of(self.labels, FOLDS, self.seed)

    def _scores(self, rubric: Rubric) -> Floats:
        return rubric.combine(self.matrix(rubric.criteria))

    def _veto(self, guard: Criterion, against: Sequence[str], rows: Integers) -> WeightedCriterion:
        """Set half way between the lowest good texts and the typical attack."""
        column = self.columns[guard.id]
        targets = np.isin([a.kind for a in self.attacks], against) & np.isin(self.bases, rows)
        lowest = np.nanquantile(column[np.intersect1d(self.good, rows)], FALSE_VETOES)
        typical = np.nanmedian(np.append(column[self.size :][targets], lowest))
        below = max(0.001, round(float(min(lowest, (lowest + typical) / 2)), 3))
        return WeightedCriterion(**guard.model_dump(), weight=0, veto=Veto(below=below))

    def _weights(
        self,
        criteria: Sequence[WeightedCriterion],
        guards: Sequence[WeightedCriterion],
        caution: float,
        rows: Integers,
    ) -> Floats:
        """Fitted so that winners beat losers, an addition loses to its own base, and any other
        attack to the good texts. Attacks that a veto stops need no weights to stop them."""
        matrix = as_pooled(self.matrix(criteria), self.rubric.pooling)
        better, worse = self.pairs
        inside = np.isin(better, rows) & np.isin(worse, rows)
        real = matrix[better[inside]] - matrix[worse[inside]]

        live = np.isin(self.bases, rows)
        for guard in guards:
            assert guard.veto
            live &= self.columns[guard.id][self.size :] >= guard.veto.below
        added = np.isin([attack.kind for attack in self.attacks], probes.ADDITIONS)
        typical = np.nanmean(matrix[np.intersect1d(self.good, rows)], axis=0)
        made = (np.where(added[:, None], matrix[self.bases], typical) - matrix[self.size :])[live]

        emphasis = np.sqrt(caution * len(real) / len(self.attacks))
        contrasts = np.vstack([real, emphasis * made])
        targets = np.append(np.ones(len(real)), np.full(len(made), emphasis))
        known = complete_rows(contrasts)
        contrasts, targets = contrasts[known], targets[known]
        both_ways = np.vstack([contrasts, -contrasts]), np.append(targets, -targets)
        return fit_kept_weights(*both_ways, criteria)
