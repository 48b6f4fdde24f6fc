"""Rows of tokens merged into a tree, so that a model computes each shared prefix once.

The tree's nodes run as one sequence, in which each sees only its ancestors. An instruction shared
by all texts, an article shared by its summaries and a text shared by its criteria are all prefixes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

Tokens = list[int]

# Tested to give the plain pass's answers on a tree.
SHARING_ARCHITECTURES = (
    "gemma2", "gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3",
)  # fmt: skip
# On a CPU, a longer pass no longer fits the processor's caches.
PASS_TOKENS = {"cpu": 1024, "cuda": 8192}
# Nodes attend in blocks, each to what one of its nodes sees. Small blocks waste fewer pairs, and
# large ones start fewer kernels.
BLOCK_NODES = {"cpu": 128, "cuda": 1024}
ATTENTION = "prefix_tree"


def common_length(sequences: Sequence[Tokens]) -> int:
    """How many leading tokens all have in common. The extremes in order differ soonest."""
    first, last = min(sequences), max(sequences)
    return next((at for at, token in enumerate(first) if token != last[at]), len(first))


class Block(NamedTuple):
    """A run of the newest nodes, the nodes that they attend to, and which is hidden from which."""

    run: slice
    keys: torch.Tensor | slice
    mask: torch.Tensor | None

    def seen(self, nodes: torch.Tensor) -> torch.Tensor:
        if isinstance(self.keys, slice):
            return nodes[:, :, self.keys]
        return nodes.index_select(2, self.keys)


def as_one_sequence(tokens: Tokens, depths: torch.Tensor, tree: object) -> dict[str, Any]:
    """The inputs of a model within `attending_by_tree`, which asks the tree for its `blocks`."""
    return {
        "input_ids": torch.tensor([tokens], device=depths.device),
        "position_ids": depths[None],
        # A mask of four dimensions keeps transformers from building its own.
        "attention_mask": torch.zeros(1, 1, 1, 1, device=depths.device),
        "tree": tree,
    }


class PrefixTree:
    """A node is its depth and the first and last of the sorted rows that pass through it."""

    _nodes: torch.Tensor
    _tokens: Tokens

    def __init__(self, rows: Sequence[Tokens], device: torch.device) -> None:
        # For each row, the node of each of its tokens.
        self.paths: list[list[int]] = [[] for _ in rows]
        self._device, tokens = device, Tokens()
        depths: list[int] = []
        firsts: list[int] = []
        order = sorted(range(len(rows)), key=rows.__getitem__)
        for rank, at in enumerate(order):
            row, before = rows[at], order[rank - 1]
            shared = common_length([rows[before], row]) if rank else 0
            new = range(len(depths), len(depths) + len(row) - shared)
            self.paths[at] = [*self.paths[before][:shared], *new]
            tokens += row[shared:]
            depths += range(shared, len(row))
            firsts += [rank] * len(new)
        lasts = torch.tensor(firsts)
        for rank, at in enumerate(order):
            lasts[self.paths[at]] = rank
        nodes = torch.stack([torch.tensor(depths), torch.tensor(firsts), lasts]).to(device)
        self._show(nodes[:, :0], nodes, tokens)

    def walk(self, size: int, forgetting: bool = True) -> Iterator[tuple[range, torch.Tensor]]:
        """Make each run of nodes the newest in turn, and say which cached ones it still needs."""
        nodes, tokens = self._nodes, self._tokens
        self._nodes = nodes[:, :0]
        for start in range(0, len(tokens), size):
            first_row = nodes[1, start] if forgetting else 0
            needed, run = self._nodes[2] >= first_row, slice(start, start + size)
            self._show(self._nodes[:, needed], nodes[:, run], tokens[run])
            yield range(len(tokens))[run], needed

    def inputs(self) -> dict[str, Any]:
        """For the newest nodes."""
        return as_one_sequence(self._tokens, self._nodes[0, -len(self._tokens) :], self)

    def blocks(self, window: int | None, dtype: torch.dtype) -> list[Block]:
        if window not in self._blocks:
            size = BLOCK_NODES[self._device.type]
            self._blocks[window] = [
                self._block(slice(start, start + size), window, dtype)
                for start in range(0, len(self._tokens), size)
            ]
        return self._blocks[window]

    def _block(self, run: slice, window: int | None, dtype: torch.dtype) -> Block:
        cached = self._nodes.shape[1] - len(self._tokens)
        depth, row, _ = self._nodes[:, cached:][:, run, None]
        _, first, last = self._nodes[:, : cached + run.stop]
        keys = ((first <= row.max()) & (last >= row.min())).nonzero()[:, 0]
        key_depth, first, last = self._nodes[:, keys]
        sees = (first <= row) & (row <= last) & (key_depth <= depth)
        if window:
            sees &= key_depth > depth - window
        return Block(run, keys, torch.where(sees, 0, -torch.inf).to(dtype))

    def _show(self, cached: torch.Tensor, newest: torch.Tensor, tokens: Tokens) -> None:
        self._nodes, self._tokens = torch.cat([cached, newest], dim=1), tokens
        self._blocks: dict[int | None, list[Block]] = {}


def _attend(
    _: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    __: Any,
    *,
    tree: PrefixTree,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **___: Any,
) -> tuple[torch.Tensor, None]:
    outputs = []
    for block in tree.blocks(sliding_window, query.dtype):
        q, k, v, mask = query[:, :, block.run], block.seen(key), block.seen(value), block.mask
        # CUDA's fast kernels take a mask only with a key for each head.
        if q.is_cuda or softcap:
            k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
        if softcap:
            scores = torch.tanh(q @ k.mT * (scaling / softcap)) * softcap
            scores = scores if mask is None else scores + mask
            output = scores.float().softmax(-1).to(v.dtype) @ v
        else:
            output = scaled_dot_product_attention(
                q, k, v, mask, dropout, scale=scaling, enable_gqa=q.shape[1] > k.shape[1]
            )
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, dim=1), None


@contextmanager
def attending_by_tree(model: Any) -> Iterator[None]:
    from transformers import AttentionInterface

    AttentionInterface.register(ATTENTION, _attend)
    plain = model.config._attn_implementation
    model.set_attn_implementation(ATTENTION)
    try:
        yield
    finally:
        model.set_attn_implementation(plain)
