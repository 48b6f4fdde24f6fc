"""Deciding how a lesson runs on this machine, and refusing one that cannot."""

from importlib.util import find_spec

import torch

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.prompts import Prompt
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.training.chat_model import Chat
from rubricate.training.chat_template import CLOSED_REASONING
from rubricate.training.job import Lesson, Placement
from rubricate.training.sharing import can_share

CPU_PASS_TOKENS = 4096
GPU_PASS_TOKENS = 16_384
# Tokens by layers by width. Above this, activations are computed again instead of kept.
MAX_KEPT_ACTIVATIONS = 130e6


def require_runnable(recipe: Recipe) -> None:
    """What can be known before any model is loaded or any rubric is learned."""
    gpus = torch.cuda.device_count()
    if recipe.rollouts == "vllm" and not find_spec("vllm"):
        raise InputError(
            "`rollouts: vllm` needs an extra that is not installed. "
            "Run `pip install 'rubricate[vllm]'`, or set `rollouts: auto`."
        )
    if not gpus and (recipe.needs_gpu or recipe.rollouts == "vllm"):
        cause = f"The {recipe.recipe} recipe" if recipe.needs_gpu else "`rollouts: vllm`"
        remedy = "use --recipe cpu" if recipe.needs_gpu else "set `rollouts: auto`"
        raise InputError(
            f"{cause} needs a CUDA GPU, and torch finds none. Run it where there is one, "
            f"or {remedy}."
        )
    at_once = max(1, gpus) * (recipe.micro_batch or 1)
    if recipe.batch_size % at_once:
        raise InputError(
            f"batch_size {recipe.batch_size} cannot be dealt {at_once} at a time (devices times "
            f"micro_batch). Set it to a multiple of both {at_once} and {recipe.group_size}."
        )


def list_training_fixes(chat: Chat, recipe: Recipe) -> list[str]:
    """The corrections to training that apply to this model. They are a part of a checkpoint's
    key, so that one trained without them is not reused."""
    is_multimodal = chat.full_config is not chat.config
    applies = {
        CLOSED_REASONING: CLOSED_REASONING in chat.template_patches,
        "multimodal-export": is_multimodal and not recipe.lora_rank,
    }
    return [name for name in applies if applies[name]]


def place(lesson: Lesson, chat: Chat, source: str) -> Placement:
    """The largest share of a step that fits one pass, unless the recipe sets it."""
    recipe, gpus = lesson.recipe, torch.cuda.device_count()
    if not lesson.is_supervised and len(lesson.examples) < recipe.pairs_per_step:
        raise InputError(
            f"{source}: a step takes {recipe.pairs_per_step} pairs, and there are "
            f"{len(lesson.examples)}. Add rows, raise `pairs` or lower `batch_size`."
        )
    prompt, reply = _longest(lesson, chat, source)
    is_shared = not (gpus or lesson.is_supervised) and can_share(chat.config)

    def tokens(sequences: int) -> int:
        groups, loose = divmod(sequences, recipe.group_size)
        shared = groups * prompt + sequences * reply
        return shared if is_shared and not loose else sequences * (prompt + reply)

    each = max(1, lesson.batch_size // max(1, gpus))
    sizes = [
        size
        for size in range(1, each + 1)
        if each % size == 0
        and (size <= recipe.micro_batch if recipe.micro_batch else tokens(size) <= _room(gpus))
    ]
    size = max(sizes, default=1)
    activations = tokens(size) * chat.config.num_hidden_layers * chat.config.hidden_size
    return Placement(
        gpus=gpus,
        micro_batch=size,
        recompute=activations > MAX_KEPT_ACTIVATIONS,
        vllm=bool(gpus and recipe.rollouts != "transformers" and find_spec("vllm")),
    )


def _room(gpus: int) -> int:
    return GPU_PASS_TOKENS if gpus else CPU_PASS_TOKENS


def _longest(lesson: Lesson, chat: Chat, source: str) -> tuple[int, int]:
    """The tokens of the longest prompt and the longest reply, neither of which may be cut."""
    recipe, examples = lesson.recipe, lesson.examples
    lengths = [len(tokens) for tokens in chat.encode([Prompt(e.prompt) for e in examples])]
    prompt, room = max(lengths), chat.context - recipe.max_reply_tokens
    if prompt > (limit := min(recipe.max_prompt_tokens, room)):
        rows = " and ".join(map(str, dict.fromkeys(examples[lengths.index(prompt)].rows)))
        remedy = (
            f"Set `max_prompt_tokens: {prompt}` under `training`"
            if prompt <= room
            else f"The model's context holds {chat.context:,} with the reply: choose a longer one"
        )
        raise InputError(
            f"{source}, row {rows}: the training prompt has {prompt:,} tokens, and the limit is "
            f"{limit:,} ({sum(length > limit for length in lengths):,} of {len(lengths):,} are "
            f"over). {remedy}, or take out the longest texts."
        )
    if not lesson.is_supervised:
        return prompt, recipe.max_reply_tokens
    reply = max(map(len, chat.tokenizer([example.reply for example in examples]).input_ids))
    if reply >= recipe.max_reply_tokens:
        raise InputError(
            f"The replies that the judge is to imitate take up to {reply} tokens. "
            f"Set `max_reply_tokens: {2 * reply}` under `training`."
        )
    return prompt, reply
