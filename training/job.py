"""One run of the training program: what it is given, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.evaluators.schema import Record
from rubricate.evaluators.task import Brief
from rubricate.training.examples import Example

JOB_FILE, CURVE_FILE, FAILURE_FILE = "job.json", "curve.json", "failure.txt"
MODEL_FOLDER = "model"
LEARNING_KEYS = {"method", "lora_rank", "learning_rate", "batch_size", "group_size"}
GRPO_KEYS = {"beta", "temperature", "order_reward", "max_reply_tokens"}


@dataclass(frozen=True)
class Placement:
    """How a step's batch is spread over the hardware. With no GPUs, it runs on the CPU."""

    gpus: int
    micro_batch: int
    recompute: bool
    vllm: bool

    @property
    def processes(self) -> int:
        return max(1, self.gpus)


class Lesson(Record):
    """What is to be learned: by SFT where the examples have replies, and otherwise by GRPO."""

    examples: Sequence[Example]
    recipe: Recipe
    brief: Brief
    seed: int

    @property
    def is_supervised(self) -> bool:
        return self.recipe.method != "grpo"

    @property
    def batch_size(self) -> int:
        """In sequences. A supervised step sees as many pairs as one of GRPO."""
        return self.recipe.pairs_per_step if self.is_supervised else self.recipe.batch_size

    @property
    def steps(self) -> int:
        return self.recipe.max_steps or max(1, len(self.examples) // self.recipe.pairs_per_step)

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides what is learned. A run resumes across a change to anything else."""
        keys = LEARNING_KEYS if self.is_supervised else LEARNING_KEYS | GRPO_KEYS
        return {
            "examples": fingerprint([(e.prompt, e.labels, e.reply) for e in self.examples]),
            "recipe": self.recipe.model_dump(include=keys),
            "steps": self.steps,
            "seed": self.seed,
        }


class Job(Record):
    """`owner` is the id of the process that waits for it."""

    lesson: Lesson
    model: Path
    placement: Placement
    owner: int
