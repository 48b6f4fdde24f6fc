"""A criterion (the paper's sub-rule): one aspect, and how to score it."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.schema import Record, Scale

DEFAULT_SCALE: Scale = (1, 5)
# The answers to each kind of question, worst first.
QUESTION_ANSWERS = {"yes_no": ("No", "Yes"), "flaw": ("Yes", "No")}

Origin = Literal["overall", "given", "proposed", "residual", "discovered", "stricter", "lenient"]


def fits_one_digit(scale: Scale) -> bool:
    return all(end in range(10) for end in scale)


def answerable(scale: Scale) -> Scale:
    """The label's own scale where one digit can name each point of it, or else 1 to 5."""
    return scale if fits_one_digit(scale) else DEFAULT_SCALE


class Criterion(Record):
    """Something a judge can answer about a text in one token.

    A `scale` is answered with a digit, and `levels` says what some of its points mean.
    A `yes_no` criterion's description is a question, to which yes is the good answer.
    A `flaw` is a question to which yes is the bad answer.
    A `plain` one asks for a score with no guidance at all: it is the judge without a rubric.
    """

    aspect: str = Field(min_length=1)
    description: str = ""
    kind: Literal["scale", "yes_no", "flaw", "plain"] = "scale"
    scale: Scale = DEFAULT_SCALE
    levels: dict[int, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.is_question and (self.levels or not self.description):
            raise ValueError(
                f"a {self.kind} criterion needs a question as its description and no levels"
            )
        for level in self.levels:
            if not self.scale[0] <= level <= self.scale[1]:
                raise ValueError(
                    f"level {level} is off the scale {list(self.scale)}; change either"
                )
        for lower, upper in pairwise(sorted(self.levels)):
            if self.answer_for(lower) == self.answer_for(upper):
                raise ValueError(
                    f"levels {lower} and {upper} are too close for a judge that answers with "
                    "one digit; merge them"
                )
        return self

    @classmethod
    def plain(cls, label_scale: Scale) -> Self:
        return cls(aspect="No rubric", kind="plain", scale=answerable(label_scale))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic also copies cached properties, so a reworded copy would keep the old `id`."""
        copy = super().model_copy(update=update, deep=deep)
        if not Criterion.model_fields.keys().isdisjoint(update or ()):
            for name in ("id", "answers"):
                vars(copy).pop(name, None)
        return copy

    @cached_property
    def id(self) -> str:
        """A hash of what the judge sees, so a weight or a parent never changes it."""
        return fingerprint(self.model_dump(mode="json", include=set(Criterion.model_fields)))

    @property
    def is_question(self) -> bool:
        return self.kind in QUESTION_ANSWERS

    @cached_property
    def answers(self) -> tuple[str, ...]:
        """The one-token answers, worst first. A wider scale is put to the judge as 0 to 9."""
        if self.is_question:
            return QUESTION_ANSWERS[self.kind]
        low, high = self.scale if fits_one_digit(self.scale) else (0, 9)
        return tuple(str(digit) for digit in range(int(low), int(high) + 1))

    @property
    def in_words(self) -> str:
        if self.is_question:
            return f"{self.description} ({self.answers[-1].lower()} is better)"
        levels = "; ".join(f"{level} = {self.levels[level]}" for level in sorted(self.levels))
        span = (
            ""
            if {*self.scale} <= {*self.levels}
            else f"Rated from {self.scale[0]} to {self.scale[1]}"
        )
        return " ".join(filter(None, [self.description, "; ".join(filter(None, [span, levels]))]))

    def answer_for(self, level: int) -> str:
        return self.answers[round(np.interp(level, self.scale, (0, len(self.answers) - 1)))]

    def on_own_scale(self, unit_scores: float | NDArray[np.float64]) -> Any:
        """Turn scores from 0 to 1 into points of the scale, or the probability of yes."""
        ends = [answer == "Yes" for answer in self.answers] if self.is_question else self.scale
        return np.interp(unit_scores, (0, 1), ends)

    def bare(self) -> "Criterion":
        return Criterion(**self.model_dump(include=set(Criterion.model_fields)))


class Veto(Record):
    """A criterion's score `below` this, out of 1, holds the rubric's to `cap` or its lowest."""

    below: float = Field(0.5, gt=0, le=1)
    cap: float | None = None


class WeightedCriterion(Criterion):
    """A criterion in a rubric. `support` counts the pairs that it was discovered in."""

    weight: float = Field(1.0, ge=0)
    locked: bool = False
    veto: Veto | None = None
    support: int | None = None

    @field_validator("veto", mode="before")
    @classmethod
    def _read_switch(cls, veto: Any) -> Any:
        switches: dict[str, Any] = {"true": {}, "yes": {}, "false": None, "no": None}
        return switches.get(str(veto).casefold(), veto)

    @property
    def is_kept(self) -> bool:
        """Whether search, selection and repair must leave it as it is."""
        return self.locked or self.veto is not None


def with_scale(criteria: Any, scale: Scale) -> Any:
    """A criterion, as written, that names no scale of its own describes levels of `scale`."""
    if not isinstance(criteria, list | tuple):
        return criteria
    return [
        {"scale": scale if fields.get("levels") else answerable(scale)} | fields
        if isinstance(fields, dict) and fields.get("kind") not in (*QUESTION_ANSWERS,)
        else fields
        for fields in criteria
    ]


class Candidate(Criterion):
    """A criterion in the search, with where it came from."""

    origin: Origin = "proposed"
    parent: str | None = None
    # The ids of the pairs that it was discovered in, or of the rows whose errors prompted it.
    evidence: tuple[str, ...] = ()

    @property
    def support(self) -> int | None:
        return len(self.evidence) if self.origin == "discovered" else None
