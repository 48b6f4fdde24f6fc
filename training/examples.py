"""Training examples: the prompts that GRPO explores, and the replies that SFT imitates."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.matrix import require_coverage, score_matrix
from rubricate.evaluators.models import Judge
from rubricate.evaluators.ruae.judging import LETTERS, ask, sub_rules
from rubricate.evaluators.ruae.recipe import WARM_UP_BATCH, Recipe
from rubricate.evaluators.ruae.rewards import absolute_reward, order_reward
from rubricate.evaluators.rubric import Rubric
from rubricate.training.pairing import Pair, choose_pairs

GRADES = ("poor", "weak", "fair", "good", "excellent")
# Few enough that a reply fits the CPU recipe's limit.
ASPECTS_NAMED = 2
HIGH_REWARD_SHARE = 0.5


@dataclass(frozen=True)
class Example:
    """`rows` are the texts' rows in the user's file."""

    prompt: str
    labels: tuple[float, ...]
    rows: tuple[int, ...]
    reply: str | None = None


@dataclass(frozen=True)
class Syllabus:
    warm_up: list[Example]
    main: list[Example]


def syllabus(
    rubric: Rubric, source: Rubric, train: Dataset, recipe: Recipe, seed: int, judge: Judge | None
) -> Syllabus:
    """`rubric` is the one to train under, made from `source`. Only traces need its `judge`."""
    pairs = choose_pairs(train, recipe.pairs, seed)
    if not pairs:
        raise InputError(f"{train.source}: no two training texts can be paired. Check `group`.")
    if recipe.method == "labels":
        return Syllabus([], label_lessons(rubric, train, pairs))
    if recipe.method == "traces":
        assert judge
        return Syllabus([], trace_lessons(rubric, source, train, pairs, judge))
    count = recipe.warm_up_steps * WARM_UP_BATCH
    warm_up = format_lessons(rubric, source, train, pairs, count, seed)
    return Syllabus(warm_up, prompts(rubric, train, _curriculum(pairs, train, recipe)))


def _curriculum(pairs: Sequence[Pair], train: Dataset, recipe: Recipe) -> list[tuple[int, ...]]:
    """Single texts first: a small model is slow to learn which text of a pair a score is for."""
    count = recipe.max_steps * recipe.pairs_per_step if recipe.max_steps else len(pairs)
    singles = 0 if train.brief.kind == "preference" else int(recipe.single_share * count)
    return [pair[: 1 if at < singles else 2] for at, pair in enumerate(islice(cycle(pairs), count))]


def prompts(rubric: Rubric, train: Dataset, cases: Sequence[Sequence[int]]) -> list[Example]:
    texts, labels, rows = train.texts, train.rows["label"].to_list(), train.rows["row"].to_list()
    return [
        Example(
            ask(rubric, [texts[at] for at in case]).message,
            tuple(labels[at] for at in case),
            tuple(rows[at] for at in case),
        )
        for case in cases
    ]


def _written(score: float, scale: tuple[float, float], steps: int = 40) -> float:
    """With the fewest decimals that cut the scale into this many steps."""
    decimals = max(0, math.ceil(math.log10(steps / (scale[1] - scale[0]))))
    return float(np.clip(round(score, decimals), *scale))


def _reply(scores: Sequence[float], reasons: Sequence[str] = (), aspects: str = "") -> str:
    lines = [f"Aspects: {aspects}"] if aspects else []
    for at, score in enumerate(scores):
        lines += [f"Text {LETTERS[at]}: {reasons[at]}"] if reasons else []
        lines.append(f"Score {LETTERS[at]}: {score:g}")
    return "\n".join(lines)


def _heaviest(criteria: Sequence[WeightedCriterion]) -> list[WeightedCriterion]:
    return sorted(criteria, key=lambda criterion: -criterion.weight)[:ASPECTS_NAMED]


def _key_criteria(source: Rubric) -> list[WeightedCriterion]:
    """The heaviest criteria among those that the prompt lists."""
    listed = sub_rules(source)
    weighed = [c for c in source.criteria if c.weight and c.aspect in {s.aspect for s in listed}]
    return _heaviest(weighed or listed)


def _weighing(criteria: Sequence[WeightedCriterion]) -> str:
    total = sum(criterion.weight for criterion in criteria)
    return ", ".join(f"{c.aspect} {c.weight / total:.0%}" for c in criteria)


def _reason(criteria: Sequence[WeightedCriterion], units: Sequence[float]) -> str:
    grades = [GRADES[min(len(GRADES) - 1, int(unit * len(GRADES)))] for unit in units]
    return ", ".join(f"{c.aspect} is {grade}" for c, grade in zip(criteria, grades, strict=False))


def format_lessons(
    rubric: Rubric, source: Rubric, train: Dataset, pairs: Sequence[Pair], count: int, seed: int
) -> list[Example]:
    """Well-formed replies to pairs and to single texts, with labels drawn from other rows.

    They teach the format and the labels' spread, which GRPO explores, and nothing about judging.
    """
    rng, labels, key = random.Random(seed), train.rows["label"].to_list(), _key_criteria(source)
    cases = [pair[: 2 - at % 2] for at, pair in enumerate(islice(cycle(pairs), count))]
    lessons = []
    for example in prompts(rubric, train, cases):
        # People's choices between two texts say nothing of how scores spread.
        drawn = (
            [rng.uniform(*rubric.scale) for _ in example.labels]
            if train.brief.kind == "preference"
            else rng.choices(labels, k=len(example.labels))
        )
        # Every further digit would be one more token for GRPO to explore.
        scores = [_written(label, rubric.scale, len(GRADES) - 1) for label in drawn]
        reasons = [_reason(key, [unit]) for unit in np.interp(scores, rubric.scale, (0, 1))]
        lessons.append(replace(example, reply=_reply(scores, reasons, _weighing(key))))
    return lessons


def label_lessons(rubric: Rubric, train: Dataset, pairs: Sequence[Pair]) -> list[Example]:
    """The paper's SFT baseline: people's scores, with no reasoning."""
    return [
        replace(example, reply=_reply([_written(label, rubric.scale) for label in example.labels]))
        for example in prompts(rubric, train, pairs)
    ]


def trace_lessons(
    rubric: Rubric, source: Rubric, train: Dataset, pairs: Sequence[Pair], judge: Judge
) -> list[Example]:
    """The paper's MCTS+SFT baseline: the best rule's own judgments, where they earn most reward."""
    source.require_judge(judge.identity)
    texts, rows = train.texts, sorted({row for pair in pairs for row in pair})
    judgments = judge.judge(source.frame, [texts[row] for row in rows], source.criteria)
    require_coverage(judgments)
    matrix = np.full((len(texts), len(source.criteria)), np.nan)
    matrix[rows] = score_matrix(judgments, source.score)
    combined, (low, high) = source.without_head().combine(matrix), source.scale
    key = _heaviest(source.criteria)
    columns = [source.criteria.index(criterion) for criterion in key]

    traces = []
    for pair, example in zip(pairs, prompts(rubric, train, pairs), strict=True):
        if np.isnan(combined[list(pair)]).any():
            continue
        scores = [_written(combined[row], source.scale) for row in pair]
        if order_reward(scores, example.labels) > 0:
            reasons = [_reason(key, matrix[row, columns].tolist()) for row in pair]
            reward = absolute_reward(scores, example.labels, high - low)
            traces.append((reward, replace(example, reply=_reply(scores, reasons, _weighing(key)))))
    if not traces:
        raise InputError(
            "The rubric orders none of the training pairs as people did, so it leaves no trace to "
            "imitate. Train with --method grpo or --method labels."
        )
    traces.sort(key=lambda trace: -trace[0])
    return [example for _, example in traces[: math.ceil(HIGH_REWARD_SHARE * len(pairs))]]
