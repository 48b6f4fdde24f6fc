"""The keys and values of a batch of replies, while they are written on a CPU.

Writing is bound by memory, and the usual cache copies all of itself for every token. Here each
prompt has one stretch with room at its end, so a step copies nothing and a finished row is free.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from rubricate.training.prefix_tree import Block, PrefixTree, as_one_sequence

ROOM = 64
# In place of a row's number: all the rows of a stretch see it.
PROMPT = -1


def weights_first() -> AbstractContextManager[object]:
    """For a few rows in float32, MKL works out this order of the product up to twice as fast."""
    plain = torch.nn.Linear.forward

    def forward(layer: torch.nn.Linear, rows: Tensor) -> Tensor:
        if {rows.dtype, layer.weight.dtype} != {torch.float32}:
            return plain(layer, rows)
        product: Tensor = (
            (layer.weight @ rows.flatten(0, -2).T).T.contiguous().unflatten(0, rows.shape[:-1])
        )
        return product if layer.bias is None else product + layer.bias

    return patch.object(torch.nn.Linear, "forward", forward)


@dataclass
class Stretch:
    """One prompt, and after it its rows' tokens as they came. `owners` says whose each is."""

    places: Sequence[int]
    owners: list[int]
    rows: list[int]
    depth: int
    is_shared: bool

    def mask(self, dtype: torch.dtype) -> Tensor | None:
        if not self.is_shared:
            return None
        owners, rows = torch.tensor(self.owners), torch.tensor(self.rows)[:, None]
        return torch.where((owners == PROMPT) | (owners == rows), 0, -torch.inf).to(dtype)


class Replies:
    """To the model it is both the cache and the tree. It empties the cache of the prompts' tree."""

    def __init__(self, tree: PrefixTree, cache: Any) -> None:
        self._layers = [[layer.keys, layer.values] for layer in cache.layers]
        cache.reset()
        self._stretches, self._room = list[Stretch](), 0
        for path, group in groupby(range(len(tree.paths)), tree.paths.__getitem__):
            rows = list(group)
            self._stretches += [Stretch(path, [PROMPT] * len(path), rows, len(path), len(rows) > 1)]

    def grow(self, tokens: Mapping[int, int]) -> dict[str, Any]:
        """The model's inputs for these rows' next tokens. A row that is left out has ended."""
        for stretch in self._stretches:
            stretch.rows = [row for row in stretch.rows if row in tokens]
        self._stretches = [stretch for stretch in self._stretches if stretch.rows]
        if not self._room:
            self._make_room()
        self._room -= 1
        newest, depths = list[int](), list[int]()
        for stretch in self._stretches:
            count, end = len(stretch.rows), stretch.places[-1] + 1
            newest += range(end, end + count)
            depths += [stretch.depth] * count
            stretch.places = range(stretch.places[0], end + count)
            stretch.owners += stretch.rows
            stretch.depth += 1
        self._newest, self._blocks = torch.tensor(newest), list[Block]()
        return as_one_sequence([*tokens.values()], torch.tensor(depths), self) | {"cache": self}

    def update(self, key: Tensor, value: Tensor, layer: int, **_: object) -> list[Tensor]:
        for kept, new in zip(self._layers[layer], (key, value), strict=True):
            kept.index_copy_(2, self._newest, new.to(kept.dtype))
        return self._layers[layer]

    def blocks(self, _: int | None, dtype: torch.dtype) -> list[Block]:
        if not self._blocks:
            runs = pairwise(accumulate((len(each.rows) for each in self._stretches), initial=0))
            self._blocks = [
                Block(slice(*run), slice(each.places[0], each.places[-1] + 1), each.mask(dtype))
                for run, each in zip(runs, self._stretches, strict=True)
            ]
        return self._blocks

    def _make_room(self) -> None:
        sources: list[int] = []
        for stretch in self._stretches:
            start = len(sources)
            sources += [*stretch.places, *[0] * ROOM * len(stretch.rows)]
            stretch.places = range(start, start + len(stretch.places))
        order, self._room = torch.tensor(sources), ROOM
        for layer in self._layers:
            layer[:] = (kept.index_select(2, order) for kept in layer)
