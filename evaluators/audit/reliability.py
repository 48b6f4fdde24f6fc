"""The second axis: would another judge, run, wording or order give the same answer?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rubricate.evaluators.audit.inspection import CONSTANT, Inspection, not_measured
from rubricate.evaluators.audit.plan import PARAPHRASES
from rubricate.evaluators.audit.results import Figure
from rubricate.evaluators.audit.statistics import (
    mean_of_known,
    ordinal_alpha,
    rank_correlations,
    varies,
)
from rubricate.evaluators.audit.subjects import RubricSubject
from rubricate.evaluators.bootstrap import Estimate, Statistic
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.matrix import is_covered
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.models import Writer
from rubricate.evaluators.rewording import reword

ONE_JUDGE = "there is one judge; name another with --panel"
_PARAPHRASE = "Say the same in other words. Keep its meaning, and keep a question a question."


def agreement(inspection: Inspection) -> list[Figure]:
    if len(panel := inspection.cast.panel) < 2:
        return not_measured(["agreement"], ONE_JUDGE)
    rows = inspection.spread_rows(inspection.plan.panel)
    by_judge = np.full((len(panel), *inspection.scores.shape), np.nan)
    for scores, member in zip(by_judge, panel, strict=True):
        scores[rows] = inspection.subject.scores(member, [inspection.texts[row] for row in rows])

    def alpha(part: int, at: Integers) -> float:
        return ordinal_alpha(by_judge[:, at, part])

    statistics: dict[int, Statistic] = {}
    figures = []
    for part in inspection.own_parts:
        columns = [
            (member.identity.model, own[rows, part])
            for member, own in zip(panel, by_judge, strict=True)
        ]
        reasons = [
            f"{name} leaves too many texts unscored" for name, c in columns if not is_covered(c)
        ]
        reasons += [
            f"{name} gives every text the same score" for name, c in columns if not varies(c)
        ]
        if reasons:
            figures += inspection.unmeasured("agreement", part, reasons[0])
        else:
            statistics[part] = partial(alpha, part)
            figures += inspection.measure("agreement", part, statistics[part], rows)
    if not inspection.subject.criteria:
        return figures
    if not statistics:
        return figures + not_measured(["agreement"], figures[0].note)
    return figures + inspection.averaged("agreement", statistics, rows)


def flip_rate(inspection: Inspection) -> list[Figure]:
    subject, judge, plan = inspection.subject, inspection.cast.judge, inspection.plan
    firsts = inspection.spread_couples(plan.texts if subject.reruns_are_free(judge) else plan.rerun)
    texts = [inspection.texts[row] for first in firsts for row in (first, first + 1)]
    if not texts:
        return not_measured(["flip_rate"], "there are no two texts to compare")
    runs = subject.reruns(judge, texts, inspection.seed)
    outcomes = np.sign((runs[:, :, ::2] - runs[:, :, 1::2]).round(9))
    flips = np.sign(np.ptp(outcomes, axis=1)).mean(axis=0)
    figures = []
    for part in inspection.parts:
        # A judge that ties everything never flips, and that is no virtue.
        if inspection.is_constant(part):
            figures += inspection.unmeasured("flip_rate", part, CONSTANT)
        else:
            figures += inspection.share("flip_rate", part, firsts, flips[:, part])
    return figures


def paraphrases(
    criteria: Sequence[Criterion], proposer: Writer, seed: int
) -> list[list[Criterion]]:
    jobs = [(criterion, _PARAPHRASE) for criterion in criteria for _ in range(PARAPHRASES)]
    written = reword(jobs, proposer, 0.9, seed)
    return [
        list({new.id: new for new in written[at : at + PARAPHRASES] if new}.values())
        for at in range(0, len(written), PARAPHRASES)
    ]


def paraphrase_stability(inspection: Inspection) -> list[Figure]:
    subject, measure = inspection.subject, "paraphrase_stability"
    assert isinstance(subject, RubricSubject)
    rows = inspection.spread_rows(inspection.plan.paraphrased)
    versions = paraphrases(subject.criteria, inspection.cast.proposer, inspection.seed)
    everything = [version for each in versions for version in each]
    reworded = np.full((len(inspection.texts), len(everything)), np.nan)
    if everything:
        texts = [inspection.texts[row] for row in rows]
        reworded[rows] = subject.columns(inspection.cast.judge, texts, everything)

    def correlations(matrix: Floats, at: Integers) -> Floats:
        """A paraphrase that gets one score for every text has lost all that the original saw."""
        found = rank_correlations(matrix[at])[0]
        return np.asarray(found[1:] if np.isnan(found[0]) else np.nan_to_num(found[1:]))

    def stability(matrix: Floats, at: Integers) -> float:
        return mean_of_known(correlations(matrix, at))

    statistics: dict[int, Statistic] = {}
    figures = []
    blocks = np.split(reworded, np.cumsum([len(each) for each in versions])[:-1], axis=1)
    for part, own, block in zip(inspection.own_parts, versions, blocks, strict=True):
        answered = [at for at in range(len(own)) if is_covered(block[rows, at])]
        own, block = [own[at] for at in answered], block[:, answered]
        if not own:
            reason = "the proposer wrote no paraphrase that the judge could answer"
            figures += inspection.unmeasured(measure, part, reason)
            continue
        matrix = np.column_stack([inspection.scores[:, part], block])
        furthest = own[int(correlations(matrix, rows).argmin())]
        note = f"{len(own)} paraphrases; least alike: {furthest.description or furthest.aspect}"
        statistics[part] = partial(stability, matrix)
        figures += inspection.measure(measure, part, statistics[part], rows, note=note)
    if not statistics:
        return figures + not_measured([measure], figures[0].note)
    return figures + inspection.averaged(measure, statistics, rows)


def position_bias(inspection: Inspection, firsts: Integers, picks: Floats) -> list[Figure]:
    """`picks` is pairs by the two orders by parts: the probability of the text shown first."""
    leans = np.sign(picks - 0.5).mean(axis=1)
    figures = []
    for part in inspection.parts:
        for figure in inspection.mean("position_bias", part, firsts, leans[:, part]):
            if signed := figure.estimate:
                near, far = sorted([abs(signed.low), abs(signed.high)])
                near *= signed.low * signed.high > 0
                size = Estimate(abs(signed.value), near, far, signed.undecidable)
                side = f"favours the {'first' if signed.value > 0 else 'second'}"
                figure = replace(figure, estimate=size, note=side if size.low else "")
            figures.append(figure)
    return figures
