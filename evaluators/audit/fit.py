"""The third axis: does it order texts as people do, and does it suit this task?"""

from dataclasses import replace
from functools import partial

import numpy as np

from rubricate.evaluators.audit.inspection import Inspection, not_measured
from rubricate.evaluators.audit.known_cases import APPLIES, FOREIGN_PROMPTS, about_criterion, unfit
from rubricate.evaluators.audit.results import Figure
from rubricate.evaluators.audit.statistics import accuracy, effective_dimensionality
from rubricate.evaluators.bootstrap import Estimate, adjust_for_imbalance
from rubricate.evaluators.fitting import MIN_SPREAD, folds_of
from rubricate.evaluators.matrix import complete_rows
from rubricate.evaluators.metrics import Floats, Integers, Labels, wins
from rubricate.evaluators.prompts import excerpt
from rubricate.evaluators.replicates import Replicates

# A criterion sides with people clearly if its scores differ by this many standard deviations.
CLEAR_MARGIN = 0.25
# Without pairs, a model is fitted to each row against this many of the next.
NEIGHBOURS = 5
MIN_PROMPTS_TO_FIT = 10


def scored_rows(inspection: Inspection, *columns: Floats) -> Integers:
    """The rows that have all these scores, in whole pairs that people decided."""
    rows, labels = inspection.sample.scored_rows(np.column_stack(columns)), inspection.labels
    if inspection.sample.brief.kind == "preference":
        rows = rows[labels.margins(labels.values)[rows // 2] != 0]
    return rows


def _accuracy(inspection: Inspection, scores: Floats, rows: Integers) -> float:
    return accuracy(inspection.labels.take(rows), scores[rows], inspection.sample.brief.kind)


def _cases(inspection: Inspection, rows: Integers) -> int:
    return len(rows) // inspection.sample.brief.texts_per_case


def _resample_accuracy(inspection: Inspection, scores: Floats, rows: Integers) -> Replicates:
    statistic = partial(_accuracy, inspection, scores)
    case_count = _cases(inspection, rows)
    replicates = inspection.resample(statistic, rows, (0, 1), case_count, cluster_failure_size=1)
    if inspection.sample.brief.kind == "preference":
        return replicates
    # A failure that is ranked at random loses half of its pairs.
    return adjust_for_imbalance(replicates, inspection.labels.take(rows), sensitivity=0.5)


def accuracy_of(inspection: Inspection, scores: Floats, part: int = 0) -> list[Figure]:
    resample = partial(_resample_accuracy, inspection, scores)
    rows = scored_rows(inspection, scores)
    return inspection.build_figures("accuracy", part, resample, rows, partial(_cases, inspection))


def lead(inspection: Inspection, measure: str, rival: Floats) -> list[Figure]:
    ours = inspection.scores[:, 0]
    resample = partial(_resample_accuracy, inspection)
    return inspection.build_figures(
        measure,
        0,
        lambda rows: resample(ours, rows) - resample(rival, rows),
        scored_rows(inspection, ours, rival),
        partial(_cases, inspection),
    )


def decided_pairs(labels: Labels, within_groups: bool) -> tuple[Integers, Integers]:
    """The better and the worse row of each pair that people decided."""
    if labels.seats is None:
        firsts = np.arange(len(labels.values)).repeat(NEIGHBOURS)
        seconds = firsts + np.resize(np.arange(1, NEIGHBOURS + 1), len(firsts))
        firsts, seconds = (
            firsts[seconds < len(labels.values)],
            seconds[seconds < len(labels.values)],
        )
    else:
        firsts, seconds = labels.firsts, labels.firsts + 1
    margins = labels.values[firsts] - labels.values[seconds]
    kept = (margins != 0) & (not within_groups or labels.groups[firsts] == labels.groups[seconds])
    return np.where(margins > 0, firsts, seconds)[kept], np.where(margins > 0, seconds, firsts)[
        kept
    ]


def refitted(inspection: Inspection) -> Floats:
    """Each row's score from an L2 logistic regression on score differences that saw none of its
    group. The penalty is chosen by a cross-validation inside that one."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, GroupKFold

    scores = np.full(len(inspection.texts), np.nan)
    rows = scored_rows(inspection, inspection.scores)
    labels, matrix = inspection.labels.take(rows), inspection.scores[rows, 1:]
    if len(np.unique(labels.groups)) < MIN_PROMPTS_TO_FIT:
        return scores
    matrix = (matrix - matrix.mean(axis=0)) / np.maximum(matrix.std(axis=0), MIN_SPREAD)
    for train, held_out in folds_of(labels, 5, inspection.seed):
        pairs = decided_pairs(labels.take(train), inspection.sample.brief.kind == "ranking")
        better, worse = (train[side] for side in pairs)
        if len(np.unique(groups := labels.groups[better])) < 3:
            continue
        differences = matrix[better] - matrix[worse]
        search = GridSearchCV(
            LogisticRegression(fit_intercept=False),
            {"C": np.logspace(-2, 1, 4)},
            scoring="neg_log_loss",
            cv=GroupKFold(3),
        ).fit(
            np.vstack([differences, -differences]),
            np.repeat([1, 0], len(better)),
            groups=np.tile(groups, 2),
        )
        scores[rows[held_out]] = search.decision_function(matrix[held_out])
    return scores


def side_by_side_accuracy(inspection: Inspection, firsts: Integers, picks: Floats) -> Figure:
    """`picks` is pairs by the two orders, and a pair's verdict is the mean of both."""
    choices = inspection.labels.values[firsts] - inspection.labels.values[firsts + 1]
    won = wins(choices, picks[:, 0] - picks[:, 1])
    return inspection.share("accuracy", 0, firsts[choices != 0], won[choices != 0])[0]


def coverage(inspection: Inspection) -> list[Figure]:
    better, worse = decided_pairs(inspection.labels, inspection.sample.brief.kind == "ranking")
    matrix = inspection.scores[:, 1:]
    margins = matrix[better] - matrix[worse]
    clear = (margins > CLEAR_MARGIN * np.maximum(np.nanstd(matrix, axis=0), MIN_SPREAD)).any(axis=1)
    known = complete_rows(margins)
    return inspection.share("coverage", 0, better[known], clear[known].astype(float))


def dimensionality(inspection: Inspection) -> list[Figure]:
    matrix = inspection.scores[:, 1:]
    rows = np.intersect1d(inspection.sample.distinct_rows, np.flatnonzero(complete_rows(matrix)))
    note = f"of {matrix.shape[1]} criteria"
    return inspection.measure(
        "dimensionality",
        0,
        lambda at: effective_dimensionality(matrix[at]),
        rows,
        note,
        (1, matrix.shape[1]),
    )


def applicability(inspection: Inspection) -> list[Figure]:
    """Applicability and specificity, from the first reviewer that gets the known cases right."""
    reasons = []
    for reviewer in inspection.cast.reviewers:
        if not (reason := unfit(reviewer, [APPLIES])):
            break
        reasons.append(reason)
    else:
        return not_measured(["applicability", "specificity"], "; ".join(reasons))

    rows = inspection.spread_rows(inspection.plan.prompts)
    contexts = [excerpt(inspection.texts[row][:-1] or inspection.texts[row]) for row in rows]
    cases = ["\n\n".join(cell for _, cell in context) for context in contexts] + FOREIGN_PROMPTS
    texts = [
        about_criterion(inspection.subject.wording(part), ("case", case))
        for part in inspection.own_parts
        for case in cases
    ]
    applies = APPLIES.ask(reviewer, texts).round().reshape(-1, len(cases))
    figures = []
    for part in inspection.parts:
        chosen = applies[part - 1 : part] if part else applies
        own = inspection.share(
            "applicability", part, np.tile(rows, len(chosen)), chosen[:, : len(rows)].ravel()
        )
        figures += [*own, _specificity(own[0], chosen[:, len(rows) :].ravel())]
    return figures


def _specificity(own: Figure, foreign: Floats) -> Figure:
    """The foreign prompts are a fixed list, so only the task's side is sampled."""
    if not (here := own.estimate) or np.isnan(foreign).all():
        return replace(own, measure="specificity", estimate=None, note="too few were answered")
    there = float(np.nanmean(foreign))
    estimate = Estimate(here.value - there, here.low - there, here.high - there, here.undecidable)
    return replace(own, measure="specificity", estimate=estimate)
