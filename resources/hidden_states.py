"""Recording the hidden states that a regression head reads, during a pass that judges."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from rubricate.evaluators.head.readout import STATE_DTYPE

# Eighths of the model's depth. A change to these needs a new `STATES_VERSION`.
LAYER_EIGHTHS = (4, 5, 6, 7)


class StateRecorder:
    """For each row in `spans`, the mean state over that span of tokens and the last token's state,
    at each layer that is read. A row's tokens may be spread over several passes."""

    def __init__(self, spans: Mapping[int, range]) -> None:
        self.spans = spans
        self._outputs: dict[int, torch.Tensor] = {}
        self._states: dict[int, torch.Tensor] = {}

    @contextmanager
    def attach(self, model: Any) -> Iterator[None]:
        with ExitStack() as hooks:
            for index, layer in enumerate(_select_layers(model) if self.spans else ()):
                hooks.enter_context(layer.register_forward_hook(partial(self._save_output, index)))
            yield

    def accumulate(
        self, row: int, batch_index: int, span_indices: Sequence[int], last_index: int | None
    ) -> None:
        """Add the part of `row` that the latest pass computed, given as indices into that pass."""
        for layer_index, output in self._outputs.items():
            if row not in self._states:
                shape = len(LAYER_EIGHTHS), 2, output.shape[-1]
                self._states[row] = torch.zeros(shape, device=output.device)
            states, tokens = self._states[row][layer_index], output[batch_index]
            states[0] += tokens[list(span_indices)].float().sum(0) / len(self.spans[row])
            if last_index is not None:
                states[1] = tokens[last_index]

    def pop_states(self, row: int) -> bytes:
        return self._states.pop(row).cpu().numpy().astype(STATE_DTYPE).tobytes()

    def _save_output(self, index: int, _layer: Any, _inputs: Any, output: Any) -> None:
        self._outputs[index] = output[0] if isinstance(output, tuple) else output


def _select_layers(model: Any) -> list[torch.nn.Module]:
    """Architectures name their list of layers differently, but it holds most of their weights."""
    layers = max(
        (module for module in model.get_decoder().modules() if type(module) is torch.nn.ModuleList),
        key=lambda module: sum(weights.numel() for weights in module.parameters()),
    )
    return [layers[max(0, len(layers) * eighths // 8 - 1)] for eighths in LAYER_EIGHTHS]
