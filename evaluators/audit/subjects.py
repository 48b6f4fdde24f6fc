"""What can be audited: a rubric, a trained judge, or the prompt that a user judges with today."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from rubricate.evaluators.answers import judgment_from_text
from rubricate.evaluators.audit.plan import RUNS
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.incumbent import run_prompt
from rubricate.evaluators.matrix import score_matrix
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Model, Request
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.task import Incumbent

TEMPERATURE = 0.7
# Runs cost nothing where they can be drawn from probabilities, so many sets of them are averaged.
SIMULATED_SETS = 20
RERUN_TOKENS = 16


class Subject(Protocol):
    """Its scores run from 0 to 1. Part 0 is the whole, and its criteria are parts 1 and on."""

    @property
    def criteria(self) -> Sequence[Criterion]: ...

    @property
    def scores_empty_responses(self) -> bool: ...

    def wording(self, part: int) -> str: ...

    def scores(self, judge: Model, texts: Sequence[Text]) -> Floats:
        """Texts by parts."""

    def part_scores(self, judge: Model, texts: Sequence[Text], part: int) -> Floats:
        """One column of `scores`, for no more than its own price."""

    def reruns_are_free(self, judge: Model) -> bool: ...

    def reruns(self, judge: Model, texts: Sequence[Text], seed: int) -> Floats:
        """Sets by runs by texts by parts, sampled at `TEMPERATURE`."""


def describe(criterion: Criterion) -> str:
    """A criterion as it reads on its own."""
    if criterion.kind == "yes_no":
        return criterion.description
    return (
        criterion.in_words if criterion.is_question else f"{criterion.aspect}. {criterion.in_words}"
    )


@dataclass(frozen=True)
class RubricSubject:
    rubric: Rubric
    scores_empty_responses: bool = False

    @property
    def criteria(self) -> Sequence[Criterion]:
        return self.rubric.criteria

    def wording(self, part: int) -> str:
        return "\n".join(map(describe, self.criteria[part - 1 : part] if part else self.criteria))

    def columns(self, judge: Model, texts: Sequence[Text], criteria: Sequence[Criterion]) -> Floats:
        judgments = judge.judge(self.rubric.frame, texts, criteria)
        return score_matrix(judgments, self.rubric.score).reshape(len(texts), len(criteria))

    def scores(self, judge: Model, texts: Sequence[Text]) -> Floats:
        """Only the rubric's own judge has the states that a head reads, so a panel gets none."""
        rubric = self.rubric
        if rubric.head and rubric.judge and not rubric.judge.judges_like(judge.identity):
            return RubricSubject(rubric.without_head()).scores(judge, texts)
        return self._with_whole(self._get_matrix(judge, texts))

    def part_scores(self, judge: Model, texts: Sequence[Text], part: int) -> Floats:
        if part:
            return self.columns(judge, texts, [self.criteria[part - 1]])[:, 0]
        return self.scores(judge, texts)[:, 0]

    def reruns_are_free(self, judge: Model) -> bool:
        return judge.identity.mode == "probabilities"

    def reruns(self, judge: Model, texts: Sequence[Text], seed: int) -> Floats:
        run = self._simulate if self.reruns_are_free(judge) else self._ask_again
        matrix = run(judge, texts, seed).reshape(-1, len(self.criteria))
        if self.rubric.head:
            # Hidden states are not sampled, so the readout is the same in every run.
            readouts = np.resize(self._get_matrix(judge, texts)[:, -1], len(matrix))
            matrix = np.column_stack([matrix, readouts])
        return self._with_whole(matrix).reshape(-1, RUNS, len(texts), 1 + len(self.criteria))

    def _simulate(self, judge: Model, texts: Sequence[Text], seed: int) -> Floats:
        generator = np.random.default_rng(seed)
        drawn = np.full((SIMULATED_SETS * RUNS, len(texts), len(self.criteria)), np.nan)
        for row, judgments in enumerate(judge.judge(self.rubric.frame, texts, self.criteria)):
            for column, judgment in enumerate(judgments):
                if not judgment.missing:
                    chances = np.power(judgment.probabilities, 1 / TEMPERATURE)
                    levels = np.linspace(0, 1, len(chances))
                    drawn[:, row, column] = generator.choice(
                        levels, len(drawn), p=chances / chances.sum()
                    )
        return drawn

    def _ask_again(self, judge: Model, texts: Sequence[Text], seed: int) -> Floats:
        questions = [self.rubric.frame.question(t, c) for t in texts for c in self.criteria]
        asked = [(question, seed + run) for run in range(RUNS) for question in questions]
        replies = judge.write([Request(q.prompt, RERUN_TOKENS, TEMPERATURE, n) for q, n in asked])
        return np.array(
            [
                judgment_from_text(reply.text, question, reply.cut_off).score("top")
                for reply, (question, _) in zip(replies, asked, strict=True)
            ]
        )

    def _get_matrix(self, judge: Model, texts: Sequence[Text]) -> Floats:
        rubric = self.rubric
        return rubric.build_matrix(judge.judge(rubric.frame, texts, rubric.judged_criteria))

    def _with_whole(self, matrix: Floats) -> Floats:
        low, high = self.rubric.scale
        whole = (self.rubric.combine(matrix) - low) / (high - low)
        return np.column_stack([whole, matrix[:, : len(self.criteria)]])


@dataclass(frozen=True)
class PromptSubject:
    """A judge that gives one score in a written reply. `run` also takes a temperature and seed."""

    prompt: str
    run: Callable[[Sequence[Text], Model, float, int], Floats]
    criteria: Sequence[Criterion] = ()
    scores_empty_responses: bool = False

    @classmethod
    def of_incumbent(cls, incumbent: Incumbent) -> Self:
        return cls(
            incumbent.prompt or "", partial(run_prompt, incumbent), scores_empty_responses=True
        )

    @classmethod
    def of_trained(cls, rubric: Rubric) -> Self:
        def run(texts: Sequence[Text], judge: Model, temperature: float, seed: int) -> Floats:
            scores = Scorer(rubric, temperature=temperature, seed=seed).totals(texts, judge)
            return np.interp(scores, rubric.scale, (0, 1))

        return cls(RubricSubject(rubric).wording(0), run)

    def wording(self, part: int) -> str:
        return self.prompt

    def scores(self, judge: Model, texts: Sequence[Text]) -> Floats:
        return self.part_scores(judge, texts, 0)[:, None]

    def part_scores(self, judge: Model, texts: Sequence[Text], part: int) -> Floats:
        return self.run(texts, judge, 0.0, 0)

    def reruns_are_free(self, judge: Model) -> bool:
        return False

    def reruns(self, judge: Model, texts: Sequence[Text], seed: int) -> Floats:
        runs = [self.run(texts, judge, TEMPERATURE, seed + n) for n in range(RUNS)]
        return np.array(runs)[None, :, :, None]
