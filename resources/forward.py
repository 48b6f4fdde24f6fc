"""Running a transformers model on tokens: the logits after many prompts, and batched writing."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence

from rubricate.evaluators.models import Request
from rubricate.resources.hidden_states import StateRecorder
from rubricate.training.prefix_tree import PASS_TOKENS, PrefixTree, Tokens, attending_by_tree
from rubricate.training.sharing import sharing_prefixes

# Sampling ignores tokens less than this share as likely as the best.
MIN_RELATIVE_CHANCE = 0.05

# By a row's number, the logits after its last token.
Logits = dict[int, torch.Tensor]


@contextmanager
def exact_logits(model: Any, tokens: Tokens) -> Iterator[None]:
    """Work out these tokens' logits in float32. In bfloat16 a logit near 20 moves in steps of an
    eighth, which can be more than the difference between two texts."""

    def recompute(head: Any, inputs: tuple[torch.Tensor], rounded: torch.Tensor) -> torch.Tensor:
        bias = None if head.bias is None else head.bias[tokens].float()
        logits = rounded.float()
        logits[..., tokens] = linear(inputs[0].float(), head.weight[tokens].float(), bias)
        return logits

    with model.get_output_embeddings().register_forward_hook(recompute):
        yield


def _finishing_only(model: Any, kept: torch.Tensor) -> AbstractContextManager[object]:
    """No other token looks back on what the last layer makes of a token."""
    mlp = model.get_decoder().layers[-1].mlp
    plain = mlp.forward

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(hidden).index_copy_(1, kept, plain(hidden[:, kept]))

    return patch.object(mlp, "forward", forward)


@torch.inference_mode()
def shared_passes(model: Any, rows: Sequence[Tokens], recorder: StateRecorder) -> Iterator[Logits]:
    """Compute each prefix once. The cache holds only what later passes will look back on."""
    from transformers import DynamicCache

    tree, cache = PrefixTree(rows, model.device), DynamicCache()
    with attending_by_tree(model), recorder.attach(model):
        for nodes, needed in tree.walk(PASS_TOKENS[model.device.type]):
            layer: Any
            for layer in cache.layers:
                layer.keys, layer.values = layer.keys[:, :, needed], layer.values[:, :, needed]
            ends = {at: p[-1] - nodes.start for at, p in enumerate(tree.paths) if p[-1] in nodes}
            kept = torch.tensor(list(ends.values()), dtype=torch.long, device=model.device)
            with _finishing_only(model, kept):
                output = model(**tree.inputs(), cache=cache, use_cache=True, logits_to_keep=kept)
            for row, span in recorder.spans.items():
                path = tree.paths[row][span.start : span.stop]
                indices = [node - nodes.start for node in path if node in nodes]
                if indices or row in ends:
                    recorder.accumulate(row, 0, indices, ends.get(row))
            yield dict(zip(ends, output.logits[0], strict=True))


@torch.inference_mode()
def padded_passes(model: Any, rows: Sequence[Tokens], recorder: StateRecorder) -> Iterator[Logits]:
    """For any architecture. Padding comes after a row's end, where it cannot be seen.

    A row that repeats another, with or without its last token, is read from that row's pass.
    """
    hosts = {tuple(row[:end]): index for end in (None, -1) for index, row in enumerate(rows)}
    readers: dict[int, list[int]] = {}
    for index, row in enumerate(rows):
        readers.setdefault(hosts[tuple(row)], []).append(index)
    waiting = sorted(readers, key=lambda at: -len(rows[at]))
    while waiting:
        count = max(1, PASS_TOKENS[model.device.type] // len(rows[waiting[0]]))
        batch, waiting = waiting[:count], waiting[count:]
        tokens = pad_sequence([torch.tensor(rows[at]) for at in batch], batch_first=True)
        ends = sorted({len(rows[reader]) - 1 for host in batch for reader in readers[host]})
        kept = torch.tensor(ends, device=model.device)
        with recorder.attach(model):
            logits = model(tokens.to(model.device), use_cache=False, logits_to_keep=kept).logits
        for batch_index, host in enumerate(batch):
            for reader in recorder.spans.keys() & readers[host]:
                span, last_index = recorder.spans[reader], len(rows[reader]) - 1
                recorder.accumulate(reader, batch_index, span, last_index)
        # A few architectures ignore that argument.
        logits = logits if logits.shape[1] == len(ends) else logits[:, kept]
        yield {
            reader: logits[n, ends.index(len(rows[reader]) - 1)]
            for n, at in enumerate(batch)
            for reader in readers[at]
        }


@torch.inference_mode()
def generate(
    model: Any, tokenizer: Any, prompts: Sequence[Tokens], requests: Sequence[Request]
) -> list[Tokens]:
    """Continue each prompt with its own request's seed, temperature and limits."""
    configured = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
    pad, width = tokenizer.eos_token_id, max(map(len, prompts))
    generators = [torch.Generator().manual_seed(request.seed) for request in requests]
    written: list[Tokens] = [[] for _ in prompts]
    finished: set[int] = set()
    rows = range(len(prompts))

    def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        chosen = torch.full_like(scores, -torch.inf)
        for at in set(rows) - finished:
            request = requests[at]
            token = _sample(scores[at].float().cpu(), request.temperature, generators[at])
            chosen[at, token] = 0
            written[at] += [] if token in ends else [token]
            if (
                token in ends
                or len(written[at]) >= request.max_tokens
                or (request.one_line and "\n" in tokenizer.decode(written[at]).lstrip())
            ):
                finished.add(at)
        return chosen

    def have_finished(*_: object, **__: object) -> torch.Tensor:
        return torch.tensor([at in finished for at in rows], device=model.device)

    with sharing_prefixes(model, finished):
        model.generate(
            torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=model.device),
            attention_mask=torch.tensor(
                [[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=model.device
            ),
            max_new_tokens=max(request.max_tokens for request in requests),
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            pad_token_id=pad,
            logits_processor=[choose],
            stopping_criteria=[have_finished],
        )
    return written


def _sample(logits: torch.Tensor, temperature: float, generator: torch.Generator) -> int:
    if not temperature:
        return int(logits.argmax())
    chances = (logits / temperature).softmax(-1)
    chances[chances < MIN_RELATIVE_CHANCE * chances.max()] = 0
    return int(torch.multinomial(chances, 1, generator=generator))
