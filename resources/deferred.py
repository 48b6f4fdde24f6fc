"""An embedded model that imports torch, which takes seconds, only once it is asked something."""

import os
import socket
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.models import ModelIdentity, Reply, Request
from rubricate.evaluators.prompts import Question
from rubricate.resources.backend import Answered, Asked
from rubricate.resources.cache import Cache
from rubricate.resources.extras import require_extra
from rubricate.resources.settings import DEFAULT_MODEL, ModelSpec
from rubricate.resources.weights import locate, require_matching_architecture
from rubricate.training.chat_template import may_need_patches

if TYPE_CHECKING:
    from rubricate.resources.embedded import EmbeddedModel

# More is faster, but each reply holds its prompt in memory.
WRITE_BATCH = 16


class DeferredBackend:
    throttle = None
    judge_batch = 64
    probe_tokens = 0

    def __init__(self, spec: ModelSpec, cache: Cache) -> None:
        require_extra("local")
        self.write_batch = spec.concurrency or WRITE_BATCH
        name, self._folder, revision = locate(spec.model or DEFAULT_MODEL, cache, spec.revision)
        require_matching_architecture(self._folder)
        precision = spec.precision or _best_precision(cache)
        self.identity = ModelIdentity(
            backend="embedded",
            model=name,
            revision=revision,
            precision=precision,
            dialect=find_dialect(name, self._folder, revision, cache),
        )

    def price(self, questions: Sequence[Question]) -> int:
        return self._model.price(questions)

    def answer(self, asked: Asked, budget: Budget) -> Iterator[Answered]:
        return self._model.answer(asked, budget)

    def write(self, requests: Sequence[Request], budget: Budget) -> list[Reply]:
        return self._model.write(requests, budget)

    @cached_property
    def _model(self) -> "EmbeddedModel":
        from rubricate.resources.embedded import EmbeddedModel

        return EmbeddedModel(self._folder, self.identity)


def find_dialect(name: str, model_directory: Path, revision: str, cache: Cache) -> str | None:
    """The names of the patches to the model's chat template, which change its answers."""
    if not may_need_patches(model_directory):
        return None
    if (patches := cache.record("template patches", revision)) is None:
        from rubricate.training.chat_model import Chat

        patches = Chat(name, model_directory).template_patches
        cache.keep_record("template patches", revision, patches)
    return "+".join(patches) or None


def _best_precision(cache: Cache) -> str:
    """Remembered until the machine restarts, or torch or the visible GPUs change."""
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    machine = fingerprint(socket.gethostname(), psutil.boot_time(), version("torch"), devices)
    if not (precision := cache.record("precision", machine)):
        from rubricate.training.chat_model import best_precision

        cache.keep_record("precision", machine, precision := best_precision())
    return str(precision)
