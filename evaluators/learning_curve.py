"""Whether more labels would help: the same fit on ever fewer of the training rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rubricate.evaluators.bootstrap import Estimate, estimate_lead, resample
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree, columns_of
from rubricate.evaluators.fitting import Fitter, apply_vetoes, folds_of
from rubricate.evaluators.head.regression import TrainingStates
from rubricate.evaluators.head.stacking import fit_head
from rubricate.evaluators.matrix import complete_rows
from rubricate.evaluators.metrics import METRICS, Floats, Integers
from rubricate.evaluators.replicates import Replicates
from rubricate.evaluators.task import MetricName

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
FOLDS, REPEATS, FEWEST_CASES = 5, 3, 10
# A gain under this part of the figure's distance from perfect is not worth twice the labels.
WORTHWHILE = 0.1


@dataclass(frozen=True)
class LearningCurve:
    """The cross-validated metric at each number of labels, and the last doubling's paired gain.

    `lacks_test_rows` is true where the test rows give the rubric no interval.
    """

    metric: MetricName
    sizes: list[int]
    figures: list[float]
    gain: Estimate
    lacks_test_rows: bool = False

    @property
    def advice(self) -> str:
        metric = METRICS[self.metric]
        error = self.figures[-1] if metric.is_error else 1 - self.figures[-1]
        is_undecidable = self.gain.undecidable or self.lacks_test_rows
        if self.gain.low > 0:
            verdict = "More labels would probably help"
        elif not is_undecidable and self.gain.high < WORTHWHILE * error:
            verdict = "More labels would help little with this judge and these criteria"
        else:
            verdict = "It is unclear whether more labels would help"
        return (
            f"{verdict}: going from {self.sizes[-2]} to {self.sizes[-1]} improved "
            f"{metric.title} by {self.gain}."
        )


def learning_curve(
    train: Dataset, tree: Tree, scores: pl.DataFrame, states: TrainingStates | None = None
) -> LearningCurve | None:
    """Each fit chooses anew among the columns that were judged in full, and so costs no tokens.

    With `states`, it fits a head too, and uses only the rows that they cover.
    """
    if states:
        train, scores = states.train, scores.head(len(states.train.rows))
    matrix, fitter = columns_of(scores, [*tree.kept, *tree.judged]), tree.fitter(train)
    is_known = complete_rows(matrix)
    if states:
        is_known &= complete_rows(states.features[: len(matrix), :1])
    usable = train.scored_rows(np.where(is_known, 0.0, np.nan))
    width, labels = train.brief.texts_per_case, train.labels.take(usable)
    most = len(usable) // width * (FOLDS - 1) // FOLDS
    shares = [share for share in SHARES if share * most >= FEWEST_CASES]
    if len(shares) < 2 or len(labels.members()) < 2 or not tree.settings.fit:
        return None

    predicted = np.empty((len(shares), REPEATS, len(usable)))
    for repeat in range(REPEATS):
        random = np.random.default_rng([tree.seed, repeat])
        for fitted, held_out in folds_of(labels, FOLDS, tree.seed + repeat):
            cases = random.permutation(usable[fitted].reshape(-1, width))
            for at, share in enumerate(shares):
                rows = cases[: max(2, round(share * len(cases)))].ravel()
                fitted_scores = choose_and_predict(fitter, matrix, rows, np.arange(len(matrix)))
                if states:
                    fitted_scores = _predict_with_head(states, fitted_scores, rows, tree, matrix)
                fitted_scores = apply_vetoes(fitted_scores, tree.kept, matrix, train.brief.scale[0])
                predicted[at, repeat, held_out] = fitted_scores[usable[held_out]]

    metric = train.brief.metric
    half, whole = (
        Replicates.average([resample(labels, metric, each, tree.seed) for each in repeats])
        for repeats in predicted[-2:]
    )
    gain = estimate_lead(metric, whole, half)
    figures = [float(np.mean([labels.measure(metric, p) for p in each])) for each in predicted]
    return LearningCurve(metric, [round(s * most) for s in shares], figures, gain) if gain else None


def _predict_with_head(
    states: TrainingStates, criteria_scores: Floats, rows: Integers, tree: Tree, matrix: Floats
) -> Floats:
    """Scores for all training rows, from a head that is fitted to `rows`."""
    regression, train = states.fit(rows), states.train
    unit_scores = np.interp(criteria_scores, train.brief.scale, (0, 1))
    if not (head := fit_head(regression, unit_scores, train, tree.seed, tree.kept, matrix)):
        return criteria_scores
    return head.predict(unit_scores, head.readout.predict(states.features[: len(unit_scores)]))


def choose_and_predict(fitter: Fitter, matrix: Floats, rows: Integers, others: Integers) -> Floats:
    """A quick stand-in for the search: fit every column, and again with those that matter most."""
    kept = len(fitter.kept)
    influence = fitter.influence(matrix, rows)[kept:]
    chosen = [*range(kept), *(kept + np.argsort(-influence)[: fitter.settings.max_criteria])]
    return fitter.fit(matrix[:, chosen], rows).predict(matrix[others][:, chosen])
