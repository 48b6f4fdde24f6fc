"""What the methods need from a language model, in each of its roles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.model_names import is_same_model
from rubricate.evaluators.prompts import Frame, Prompt, Text
from rubricate.evaluators.schema import Record
from rubricate.evaluators.task import ScoreRule

# Why a judgment is missing.
OVER_BUDGET = "the token budget ran out"
REFUSED = "the server refused the request"
TOO_LONG = "the text is longer than the model's context"

# Mean total variation between two sets of canary answers that still counts as one model.
CANARY_TOLERANCE = {"probabilities": 0.1, "text": 0.25}
# Raise it when a fix shows that cached answers from servers may be wrong, to stop their reuse.
# Version 0 holds misread replies, truncated prompts and answers of fallback models.
SERVER_CACHE_VERSION = 1


class ModelIdentity(Record):
    """Everything that can change a model's answers, and nothing else.

    A server's model has no revision, so its answers to the canary prompts stand in for one:
    the first answers seen name an epoch, which lasts while later answers stay close to them.
    `epoch` is 0, or the Unix time at which a change was last found in spite of that.
    `served_model` is the name in the server's replies, where that differs from `model`.
    """

    backend: Literal["embedded", "server"]
    model: str
    base_url: str | None = None
    revision: str | None = None
    precision: str | None = None
    mode: Literal["probabilities", "text"] = "probabilities"
    dialect: str | None = None
    canaries: tuple[tuple[float, ...], ...] = ()
    epoch: int = Field(0, exclude_if=lambda epoch: not epoch)
    served_model: str | None = Field(None, exclude_if=lambda name: not name)
    cache_version: int = Field(0, exclude_if=lambda version: not version)

    def judges_like(self, other: "ModelIdentity") -> bool:
        """Whether a calibration made for this model holds for `other`."""
        if (self.backend, self.mode) != (other.backend, other.mode):
            return False
        if self.revision and other.revision:
            # Closing a reasoning block that the chat template leaves open changes every answer.
            is_closed = {"closed-reasoning" in (each.dialect or "") for each in (self, other)}
            return self.revision == other.revision and len(is_closed) == 1
        if self.model != other.model or self.epoch < other.epoch:
            return False
        # Version 0 did not record `served_model`.
        names = (each.served_model or each.model for each in (self, other))
        if self.cache_version and other.cache_version and not is_same_model(*names):
            return False
        distances = [
            np.abs(np.subtract(ours, theirs)).sum() / 2
            for ours, theirs in zip(self.canaries, other.canaries, strict=False)
        ]
        return not distances or bool(np.mean(distances) <= CANARY_TOLERANCE[self.mode])


@dataclass(frozen=True, slots=True)
class Judgment:
    """A probability for each of a criterion's answers, or the reason that there is none.

    `states` are the judge's hidden states as float32 values, which take the probabilities' place
    where they were requested.
    """

    probabilities: tuple[float, ...] = ()
    # Of a cached answer: see `ChangeDetector.run_id`.
    run_id: int = field(default=0, compare=False, kw_only=True)
    missing: str | None = None
    tokens: int = 0
    states: bytes = b""

    def score(self, rule: ScoreRule) -> float:
        """From 0 for the worst answer to 1 for the best, or NaN when missing."""
        if not self.probabilities:
            return np.nan
        steps = len(self.probabilities) - 1
        if rule == "top":
            return self.probabilities.index(max(self.probabilities)) / steps
        return sum(map(mul, range(steps + 1), self.probabilities)) / steps


@dataclass(frozen=True, slots=True)
class Request:
    """A request for written text. With `one_line`, writing stops at the first line break."""

    prompt: Prompt
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    one_line: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """Written text, including the prompt's opening where the model carried on from it."""

    text: str = ""
    cut_off: bool = False
    missing: str | None = None
    tokens: int = 0
    # Of a cached answer: see `ChangeDetector.run_id`.
    run_id: int = field(default=0, compare=False, kw_only=True)


class Writer(Protocol):
    """The proposer's role, and the judge's when it is asked for a rationale."""

    @property
    def identity(self) -> ModelIdentity: ...

    def write(self, requests: Sequence[Request]) -> list[Reply]: ...


class Judge(Protocol):
    @property
    def identity(self) -> ModelIdentity: ...

    def judge(
        self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]
    ) -> list[list[Judgment]]:
        """A row of judgments for each text. Those that the budget cannot buy are missing."""

    def price(self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]) -> int:
        """The tokens that the same call to `judge` is expected to count against the budget."""


class Model(Judge, Writer, Protocol):
    """A model that is asked both for judgments and for text."""


class Embedder(Protocol):
    def embed(self, sentences: Sequence[str]) -> NDArray[np.float64]:
        """A row of length 1 for each sentence."""
