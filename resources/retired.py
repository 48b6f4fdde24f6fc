"""A judge that can no longer be asked. Behind the cache, it still has its earlier answers."""

from collections.abc import Iterator, Sequence

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.models import (
    SERVER_CACHE_VERSION,
    Judgment,
    ModelIdentity,
    Reply,
    Request,
)
from rubricate.evaluators.prompts import Question
from rubricate.resources.backend import Answered, Asked

GONE = "the judge is gone"


class RetiredBackend:
    throttle = None
    judge_batch = write_batch = 1
    probe_tokens = 0

    def __init__(self, identity: ModelIdentity) -> None:
        version = SERVER_CACHE_VERSION if identity.backend == "server" else 0
        self.identity = identity.model_copy(update={"cache_version": version})

    def price(self, questions: Sequence[Question]) -> int:
        return 0

    def answer(self, asked: Asked, budget: Budget) -> Iterator[Answered]:
        yield {(text, id_): Judgment(missing=GONE) for text in asked for id_ in asked[text]}

    def write(self, requests: Sequence[Request], budget: Budget) -> list[Reply]:
        return [Reply(missing=GONE)] * len(requests)
