"""Running an ordinary batch as a prefix tree, in training and in writing.

A group's replies share their whole prompt, and all prompts share the rule.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch

from rubricate.training.prefix_tree import (
    PASS_TOKENS,
    SHARING_ARCHITECTURES,
    PrefixTree,
    attending_by_tree,
)
from rubricate.training.writing import Replies, weights_first

NO_LABEL = -100


def can_share(config: Any) -> bool:
    """A sliding window rules it out: its cache keeps the newest nodes, not each row's newest."""
    window = getattr(config, "sliding_window", None)
    return config.model_type in SHARING_ARCHITECTURES and (
        not window or window >= config.max_position_embeddings
    )


@contextmanager
def sharing_prefixes(model: Any, finished: Container[int] = ()) -> Iterator[None]:
    """Within the block, a model on the CPU gives the same outputs and gradients for less work.

    While it writes, the rows that the caller adds to `finished` are no longer computed.
    """
    if model.device.type != "cpu" or not can_share(model.config.get_text_config()):
        yield
        return
    decoder = model.get_decoder()
    plain = decoder.forward
    writing: WeakKeyDictionary[Any, Replies] = WeakKeyDictionary()

    def read(tree: PrefixTree, cache: Any) -> Any:
        states = []
        for _ in tree.walk(PASS_TOKENS["cpu"], forgetting=False):
            output = plain(**tree.inputs(), cache=cache, use_cache=True)
            states.append(output.last_hidden_state)
        output.last_hidden_state = torch.cat(states, dim=1)
        return output

    def forward(**batch: Any) -> Any:
        rows, mask, cache = batch["input_ids"], batch.get("attention_mask"), batch.get("cache")
        if cache is not None and cache in writing:
            newest = {at: t for at, t in enumerate(rows[:, -1].tolist()) if at not in finished}
            with weights_first():
                output = plain(**writing[cache].grow(newest), use_cache=True)
            output.cache, places = cache, torch.zeros_like(rows[:, -1:])
            places[[*newest], 0] = torch.arange(len(newest))
        else:
            present = torch.ones_like(rows).bool() if mask is None else mask.bool()
            kept = [row[flags].tolist() for row, flags in zip(rows, present, strict=True)]
            tree = PrefixTree(kept, model.device)
            output = plain(**tree.inputs(), use_cache=False) if cache is None else read(tree, cache)
            # Padding is given the first node.
            nodes = torch.tensor([node for path in tree.paths for node in path])
            places = torch.zeros_like(rows).masked_scatter(present, nodes)
            if cache is not None:
                # Generating needs only each row's last column.
                writing[cache], places = Replies(tree, cache), places[:, -1:]
        output.last_hidden_state = output.last_hidden_state[0, places]
        return output

    with attending_by_tree(model), patch.object(decoder, "forward", forward):
        yield


@contextmanager
def skipping_prompts(model: Any) -> Iterator[None]:
    """Keep TRL's output layer off the unlabelled columns, which on a CPU it would score too."""
    plain = model.forward

    def forward(**batch: Any) -> Any:
        if not batch.get("fused_lm_head"):
            return plain(**batch)
        start = int((batch["labels"] != NO_LABEL).any(dim=0).int().argmax()) - 1

        def trim(_: Any, __: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[:, start:]

        with model.get_decoder().register_forward_hook(trim):
            return plain(**batch | {"labels": batch["labels"][:, start:]})

    forward.__wrapped__ = plain  # type: ignore[attr-defined]  # `generate` reads its signature.
    with patch.object(model, "forward", forward):
        yield
