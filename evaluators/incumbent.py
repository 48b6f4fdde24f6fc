"""Running the prompt that a user judges with today, exactly as it is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.answers import AnswerFormat, parse_answer
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Reply, Request, Writer
from rubricate.evaluators.prompts import Prompt, Text, defuse
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.task import Incumbent

INCUMBENT = "Incumbent"
REPLY_TOKENS = 512

_VERDICTS = {"pass": 1.0, "yes": 1.0, "true": 1.0, "fail": 0.0, "no": 0.0, "false": 0.0}


def _placeholders(inputs: Sequence[str]) -> re.Pattern[str]:
    name = f"({'|'.join(map(re.escape, inputs))})"
    return re.compile(rf"\{{\{{\s*{name}\s*\}}\}}|\$?\{{{name}\}}|\${name}\b")


def require_placeholders(incumbent: Incumbent | None, inputs: Sequence[str]) -> None:
    """A prompt may leave the context out, but must not ask for it by another name."""
    if not (incumbent and incumbent.prompt):
        return
    unplaced = [name for name in inputs if not _placeholders([name]).search(incumbent.prompt)]
    unknown = re.search(r"\{ ?\w+ ?\}|\$[a-z_]+", _placeholders(inputs).sub("", incumbent.prompt))
    if inputs[-1] in unplaced or (unplaced and unknown):
        marks = ", ".join(f"{{{name}}}" for name in inputs)
        raise InputError(
            f"The incumbent's prompt has no place for the {unplaced[-1]}. "
            f"Mark where each input goes: {marks}."
        )


@dataclass(frozen=True)
class _Filled(Prompt):
    """A user's own prompt has no tags to find its inputs by."""

    cells: tuple[str, ...] = ()

    @property
    def shown(self) -> list[str]:
        return [*self.cells]


def fill(prompt: str, text: Text) -> Prompt:
    """In one pass, so that a placeholder inside a text stays text."""
    cells = dict(text)
    filled = _placeholders(list(cells)).sub(lambda at: defuse(cells[at[at.lastindex or 1]]), prompt)
    return _Filled(filled, cells=(*cells.values(),))


def read_unit_score(reply: Reply, scale: Scale) -> float:
    """From 0 to 1, or NaN when the reply does not give exactly one score on the scale."""
    expected = AnswerFormat(scale, _VERDICTS if scale == (0, 1) else {})
    answer = parse_answer(reply.text, expected, reply.cut_off)
    return (answer.value - scale[0]) / (scale[1] - scale[0]) if answer else np.nan


def run_prompt(
    incumbent: Incumbent,
    texts: Sequence[Text],
    judge: Writer,
    temperature: float = 0,
    seed: int = 0,
) -> Floats:
    assert incumbent.prompt
    assert incumbent.scale
    requests = [Request(fill(incumbent.prompt, t), REPLY_TOKENS, temperature, seed) for t in texts]
    return np.array([read_unit_score(reply, incumbent.scale) for reply in judge.write(requests)])


def incumbent_scores(incumbent: Incumbent, rows: Dataset, judge: Writer) -> Floats:
    """On the labels' scale, and NaN where it gives none."""
    low, high = rows.brief.scale
    if incumbent.prompt:
        return low + (high - low) * run_prompt(incumbent, rows.texts, judge)
    bottom, top = incumbent.scale or (low, high)
    return np.asarray(
        low + (high - low) * (rows.rows["incumbent"].to_numpy() - bottom) / (top - bottom)
    )
