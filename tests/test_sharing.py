"""Merging a batch's rows into a prefix tree must change the work and nothing else."""

import pytest
import torch
from tiny_judge import SMALL, random_model
from transformers import AutoTokenizer
from trl.trainer.utils import add_fused_lm_head

from rubricate.evaluators.models import Request
from rubricate.evaluators.prompts import Prompt
from rubricate.resources.forward import generate
from rubricate.training import writing
from rubricate.training.prefix_tree import PASS_TOKENS, SHARING_ARCHITECTURES
from rubricate.training.sharing import sharing_prefixes, skipping_prompts

RULE = "Judge each of these texts by the same long rule, which every prompt begins with. "
ROWS = [RULE + end for end in ("One.", "One.", "One. And more", "Two, longer than the first.")]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL, padding_side="left")


def counting(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: counts.append(inputs[0].numel())
    )
    return counts


@pytest.mark.parametrize("architecture", SHARING_ARCHITECTURES)
def test_generation_is_the_same(tokenizer, architecture, monkeypatch):
    monkeypatch.setitem(PASS_TOKENS, "cpu", 10)
    monkeypatch.setattr(writing, "ROOM", 5)
    # A window that the replies outgrow must be kept to, and so rules sharing out.
    window = {"sliding_window": 30} if architecture.startswith(("gemma", "mistral")) else {}
    model = random_model(tokenizer, architecture, **window).eval()
    batch, counts = tokenizer(ROWS, padding=True, return_tensors="pt"), counting(model)

    def sample():
        torch.manual_seed(0)
        counts.clear()
        options = {"do_sample": True, "output_logits": True, "return_dict_in_generate": True}
        return torch.stack(model.generate(**batch, max_new_tokens=12, **options).logits), sum(
            counts
        )

    plain, plain_tokens = sample()
    with sharing_prefixes(model):
        shared, shared_tokens = sample()
    torch.testing.assert_close(shared, plain, atol=1e-4, rtol=0)
    assert shared_tokens == plain_tokens if window else shared_tokens < 0.7 * plain_tokens


def test_a_finished_reply_costs_nothing_and_leaves_the_others_alone(tokenizer, monkeypatch):
    monkeypatch.setattr(writing, "ROOM", 5)
    model, lengths = random_model(tokenizer).eval(), [3, 14, 1, 8]
    prompts, counts = tokenizer(ROWS).input_ids, counting(model)
    requests = [Request(Prompt(""), length) for length in lengths]

    together = generate(model, tokenizer, prompts, requests)
    assert sum(counts[1:]) == sum(length - 1 for length in lengths)
    for prompt, length, written in zip(prompts, lengths, together, strict=True):
        alone = model.generate(torch.tensor([prompt]), max_new_tokens=length, do_sample=False)
        assert written == alone[0, len(prompt) :].tolist()


def test_trls_log_probabilities_and_gradients_are_the_same(tokenizer):
    model, batch = random_model(tokenizer), tokenizer(ROWS, padding=True, return_tensors="pt")
    add_fused_lm_head(model)
    labels, counts = batch.input_ids.clone(), counting(model)
    labels[:, :-3] = -100

    def measure():
        model.zero_grad()
        output = model(**batch, labels=labels, fused_lm_head=True)
        output.loss.backward()
        return output.log_probs, [weights.grad.clone() for weights in model.parameters()]

    plain, plain_gradients = measure()
    with sharing_prefixes(model), skipping_prompts(model):
        shared, shared_gradients = measure()
    torch.testing.assert_close(shared, plain[:, -3:])
    torch.testing.assert_close(shared_gradients, plain_gradients, atol=1e-5, rtol=1e-4)
    assert counts[1] < counts[0] / 2
