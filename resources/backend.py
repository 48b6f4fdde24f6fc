"""What the two back ends have in common."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.models import Judgment, ModelIdentity, Reply, Request
from rubricate.evaluators.prompts import Question
from rubricate.resources.cache import Cell
from rubricate.resources.model_changes import ChangeDetector
from rubricate.resources.throttle import Throttle

# Questions by the hash of their text, and then of their criterion.
Asked = Mapping[str, Mapping[str, Question]]
Answered = dict[Cell, Judgment]


class Backend(Protocol):
    """A model. It reserves each request from the budget beforehand, and charges it afterwards."""

    identity: ModelIdentity
    judge_batch: int
    write_batch: int
    # What finding out the identity, and probing for truncation, have cost so far.
    probe_tokens: int

    @property
    def throttle(self) -> Throttle | None:
        """None if it takes one call at a time."""

    def price(self, questions: Sequence[Question]) -> int:
        """The tokens that one text's questions are expected to use."""

    def answer(self, asked: Asked, budget: Budget) -> Iterator[Answered]:
        """Judge at most `judge_batch` texts, yielding judgments as soon as they are paid for."""

    def write(self, requests: Sequence[Request], budget: Budget) -> list[Reply]:
        """Answer at most `write_batch` requests."""


@runtime_checkable
class MutableBackend(Protocol):
    """A back end whose model can be replaced under the same name."""

    change_detector: ChangeDetector
