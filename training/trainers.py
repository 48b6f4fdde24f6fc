"""TRL's two trainers, set up from a job."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from rubricate.evaluators.ruae.judging import read_scores
from rubricate.evaluators.ruae.rewards import absolute_reward, order_reward
from rubricate.training.chat_model import Chat, best_precision, load_weights
from rubricate.training.chat_template import CHAT_OPTIONS
from rubricate.training.job import Job, Lesson

RAMP_SHARE = 0.05


def reward_function(lesson: Lesson) -> Callable[..., list[float | None]]:
    """Equations 3 and 4 with equal weights, in the form that TRL calls."""
    scale = lesson.brief.scale
    # A choice between two texts gives their order, and no score to be near.
    has_scores = lesson.brief.kind != "preference"

    def reward(
        completions: list[list[dict[str, str]]],
        truth: list[list[float]],
        log_metric: Callable[[str, float], None],
        **_: Any,
    ) -> list[float | None]:
        read = [
            (read_scores(reply["content"], len(labels), scale), labels)
            for [reply], labels in zip(completions, truth, strict=True)
        ]
        parsed = [(scores, labels) for scores, labels in read if scores]
        errors = [np.abs(np.subtract(*both)).mean() for both in parsed if has_scores]
        ordered = [order_reward(*both) > 0 for both in parsed if len(both[1]) == 2]
        log_metric("parsed", len(parsed) / len(read))
        log_metric("error", float(np.mean(errors or np.nan)))
        log_metric("ordered", float(np.mean(ordered or np.nan)))
        return [
            (order_reward(scores, labels) if lesson.recipe.order_reward and labels[1:] else 0)
            + (absolute_reward(scores, labels, scale[1] - scale[0]) if has_scores else 0)
            for scores, labels in read
        ]

    return reward


def _common_settings(job: Job, folder: Path) -> dict[str, Any]:
    lesson, recipe, placement = job.lesson, job.lesson.recipe, job.placement
    is_sharded = placement.gpus > 1 and not recipe.lora_rank
    return {
        "output_dir": str(folder),
        "max_steps": lesson.steps,
        "learning_rate": recipe.learning_rate,
        "warmup_steps": RAMP_SHARE,
        "per_device_train_batch_size": placement.micro_batch,
        "gradient_accumulation_steps": max(
            1, lesson.batch_size // (placement.micro_batch * placement.processes)
        ),
        "use_cpu": not placement.gpus,
        "bf16": best_precision() == "bfloat16",
        "activation_checkpointing": placement.recompute and not is_sharded,
        "fsdp": is_sharded or None,
        "fsdp_config": {"activation_checkpointing": True} if is_sharded else None,
        "seed": lesson.seed,
        "logging_steps": 1,
        "save_steps": recipe.save_steps,
        "save_total_limit": 2,
        "report_to": "none",
        "disable_tqdm": True,
    }


def _grpo_settings(job: Job, context: int) -> dict[str, Any]:
    recipe, placement = job.lesson.recipe, job.placement
    holds_whole_groups = not placement.gpus and placement.micro_batch % recipe.group_size == 0
    return {
        # TRL's defaults are a later variant of GRPO, without the KL term.
        "loss_type": "grpo",
        "beta": recipe.beta,
        "use_bias_correction_kl": False,
        "shuffle_dataset": False,
        "num_generations": recipe.group_size,
        "temperature": recipe.temperature,
        "max_completion_length": recipe.max_reply_tokens,
        "chat_template_kwargs": CHAT_OPTIONS,
        # TRL shuffles what it has generated, which would part the replies that share a prompt.
        "steps_per_generation": 1 if holds_whole_groups else None,
        "use_vllm": placement.vllm,
        "vllm_max_model_length": min(context, recipe.max_prompt_tokens + recipe.max_reply_tokens),
    }


def make_trainer(job: Job, folder: Path) -> Any:
    lesson, rank = job.lesson, job.lesson.recipe.lora_rank
    chat, settings = Chat(str(job.model), job.model), _common_settings(job, folder)
    config = (
        SFTConfig(**settings, max_length=None, completion_only_loss=True)
        if lesson.is_supervised
        else GRPOConfig(**settings, **_grpo_settings(job, chat.context))
    )
    # Weights that are trained stay in float32: in bfloat16 a small step would round to nothing.
    parts = {
        "model": load_weights(job.model, best_precision() if rank else "float32"),
        "args": config,
        "processing_class": chat.tokenizer,
        "peft_config": LoraConfig(
            task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
        )
        if rank
        else None,
    }
    if lesson.is_supervised:
        rows = [chat.encode_example(e.prompt, e.reply or "") for e in lesson.examples]
        return SFTTrainer(**parts, train_dataset=Dataset.from_list(rows))
    pairs = [{"prompt": chat.turn(e.prompt), "truth": e.labels} for e in lesson.examples]
    return GRPOTrainer(
        **parts, train_dataset=Dataset.from_list(pairs), reward_funcs=reward_function(lesson)
    )
