"""The in-process back end, with a real small model and with tiny random ones."""

import shutil
import subprocess
import sys
from collections import ChainMap

import numpy as np
import pytest
import torch
from simulated import make_rows
from tiny_judge import SMALL, random_model
from transformers import AutoTokenizer

import rubricate
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.head.readout import StatesCriterion
from rubricate.evaluators.models import OVER_BUDGET, TOO_LONG, Request
from rubricate.evaluators.prompts import Frame, Prompt, Templates
from rubricate.resources import answer_tokens, forward
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.progress import Progress
from rubricate.resources.settings import ModelSpec
from rubricate.training import prefix_tree
from rubricate.training.prefix_tree import SHARING_ARCHITECTURES

CRITERIA = [
    Criterion(aspect="Tone", levels={1: "Rude", 5: "Kind"}),
    Criterion(aspect="Praise", kind="yes_no", description="Does it praise the product?"),
    Criterion(aspect="Detail", scale=(0, 3), description="It says what happened."),
    Criterion.plain((1, 6)),
]


def questions(text):
    frame = Frame("Rate this review.", Templates())
    return [frame.question((("review", text),), criterion) for criterion in CRITERIA]


def answers(backend, *texts):
    asked = {at: dict(enumerate(text)) for at, text in enumerate(texts)}
    found = ChainMap(*backend.answer(asked, Budget()))
    return [judgment for _, judgment in sorted(found.items())]


def passes_per_prefix(backend):
    """Check the answers on three texts, of which two begin alike, against a pass for each."""
    start = "It broke on the second day, and nobody answered my letters. " * 4
    texts = [questions(text) for text in (start + "Never again.", "Fine.", start + "But it works.")]
    model, computed = backend._model, []
    with model._model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: computed.append(inputs[0].numel())
    ):
        judgments = answers(backend, *texts)
    asked = [question for text in texts for question in text]
    rows = model._encode_questions(asked)
    for judgment, question, row in zip(judgments, asked, rows, strict=True):
        with torch.inference_mode():
            logits = model._model(torch.tensor([row]), logits_to_keep=1).logits[0, -1]
        plain = logits[model._answers(question.answers).primary].softmax(-1)
        np.testing.assert_allclose(judgment.probabilities, plain, atol=2e-4)
    assert sum(judgment.tokens for judgment in judgments) == sum(map(backend.price, texts))
    return sum(computed) / len({tuple(row[: at + 1]) for row in rows for at in range(len(row))})


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL)


@pytest.fixture
def small(home):
    return home.open(ModelSpec(model=SMALL, precision="float32"))


@pytest.fixture
def tiny(tmp_path, tokenizer, monkeypatch):
    # A random model spreads its probability over the whole vocabulary.
    monkeypatch.setattr(answer_tokens, "MIN_ANSWER_MASS", 0)
    monkeypatch.setattr(answer_tokens, "MIN_PREFIX_MASS", 0)

    def save(architecture="llama", **settings):
        random_model(tokenizer, architecture, **settings).save_pretrained(tmp_path / "model")
        tokenizer.save_pretrained(tmp_path / "model")
        return ModelSpec(model=str(tmp_path / "model"), precision="float32")

    return save


@pytest.mark.slow
def test_shared_prefixes_give_a_real_models_plain_answers(small):
    assert passes_per_prefix(small) == 1


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        *((name, {}) for name in SHARING_ARCHITECTURES),
        *((name, {"sliding_window": 16}) for name in ("gemma2", "gemma3_text", "mistral")),
        ("gemma2", {"attn_logit_softcapping": 0.5}),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1}),
    ],
)
def test_each_listed_architecture_shares_correctly_over_several_passes(
    home, tiny, architecture, settings, monkeypatch
):
    monkeypatch.setitem(forward.PASS_TOKENS, "cpu", 50)
    monkeypatch.setitem(prefix_tree.BLOCK_NODES, "cpu", 20)
    assert passes_per_prefix(home.open(tiny(architecture, **settings))) == 1


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_hidden_states_match_a_plain_pass_and_share_its_tokens(
    home, tiny, architecture, monkeypatch
):
    monkeypatch.setitem(forward.PASS_TOKENS, "cpu", 30)
    backend, frame = home.open(tiny(architecture)), Frame("Grade the reply.", Templates())
    replies = ["It ships today, and arrives on Friday at the latest. " * 5 + "Sorry!", "No."]
    texts = [(("ticket", "Where is it?"), ("the reply", reply)) for reply in replies]
    plain, states = Criterion.plain((1, 5)), StatesCriterion.for_scale((1, 5))
    judge = CachedModel(backend, home.cache, Budget(), Progress())

    judgments = judge.judge(frame, texts, [plain, states])

    model = backend._model
    for text, reply, (_, judgment) in zip(texts, replies, judgments, strict=True):
        question = frame.question(text, plain)
        [row] = model._encode_questions([question])
        span = model._chat.find_input_tokens(question.prompt, "the reply")
        with torch.inference_mode():
            output = model._model(torch.tensor([row]), output_hidden_states=True)
        layer = output.hidden_states[1][0]
        expected = torch.cat([layer[span.start : span.stop].mean(0), layer[-1]]).repeat(4)
        assert model._chat.tokenizer.decode(row[span.start : span.stop]).strip() == reply
        np.testing.assert_allclose(np.frombuffer(judgment.states, "<f4"), expected, atol=2e-4)
        assert judgment.tokens == 0


def test_other_models_get_padded_passes(home, tiny):
    assert passes_per_prefix(home.open(tiny("gpt2"))) > 2


def test_a_spent_budget_leaves_the_first_rows_whole(home, tiny):
    backend, frame = home.open(tiny()), Frame("Rate this review.", Templates())
    texts = [(("review", f"Number {9 - number}."),) for number in range(6)]
    price = backend.price([frame.question(texts[0], criterion) for criterion in CRITERIA])
    judge = CachedModel(backend, home.cache, Budget(3 * price + 1), Progress())
    missing = [{j.missing for j in row} for row in judge.judge(frame, texts, CRITERIA)]
    assert missing == [{None}] * 3 + [{OVER_BUDGET}] * 3


@pytest.mark.slow
def test_the_answer_is_read_where_the_model_writes_it(small):
    for question in questions("I love it, it is perfect.")[:2]:
        [judgment] = answers(small, [question])
        [reply] = small.write([Request(question.prompt, max_tokens=2)], Budget())
        likeliest = question.answers[np.argmax(judgment.probabilities)]
        assert reply.text.startswith(f"{question.prompt.opening} {likeliest}")


@pytest.mark.slow
def test_writing_follows_its_own_seed_whatever_shares_the_batch(small):
    def request(seed):
        return Request(Prompt("List some animals.", "1."), 20, temperature=1.0, seed=seed)

    line = Request(Prompt("List five colours, one on each line, please.", "1."), 60, one_line=True)
    first, colour, second = small.write([request(1), line, request(2)], Budget())
    assert small.write([request(1)], Budget()) == [first] != [second]
    assert "\n" not in colour.text
    assert not colour.cut_off


def test_concurrency_sets_how_many_replies_are_written_at_once(home, tiny, monkeypatch):
    sizes, plain = [], forward.generate
    monkeypatch.setattr(forward, "generate", lambda *a: sizes.append(len(a[-1])) or plain(*a))
    backend = home.open(tiny().model_copy(update={"concurrency": 3}))
    writer = CachedModel(backend, home.cache, Budget(), Progress())
    writer.write([Request(Prompt(f"Count to {number}."), 2) for number in range(5)])
    assert sizes == [3, 2]


def test_a_text_past_the_context_is_missing_and_free(home, tiny):
    backend = home.open(tiny(max_position_embeddings=128))
    assert {(j.missing, j.tokens) for j in answers(backend, questions("word " * 200))} == {
        (TOO_LONG, 0)
    }


@pytest.mark.slow
def test_a_folder_is_known_by_its_content(tiny, write_task):
    folder = tiny().model
    task = write_task(make_rows(45), aspects=["Clarity"], search={"max_aspects": 1})
    learned = rubricate.learn(task, model=folder, quiet=True)
    again = (
        f"import rubricate, sys; learned = rubricate.learn({str(task)!r}, model={folder!r}); "
        "print(learned.tokens_bought, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", again], text=True) == "0 False\n"

    shutil.copytree(folder, "copy")
    assert (
        rubricate.score(learned.rubric, ["a note"], model="copy")["rubric_score"].null_count() == 0
    )
    tiny(seed=1)
    with pytest.raises(ModelError, match="has changed"):
        rubricate.score(learned.rubric, ["a note"])


def test_a_folder_that_holds_no_model(home, tmp_path):
    with pytest.raises(ModelError, match=r"has no config\.json"):
        home.open(ModelSpec(model=str(tmp_path)))


@pytest.mark.slow
def test_answers_are_not_rounded_to_bfloat16(home):
    backend = home.open(ModelSpec(model=SMALL, precision="bfloat16"))
    no, yes = answers(backend, questions("It works.")[1:2])[0].probabilities
    steps = 16 * np.log(yes / no)
    assert abs(steps - round(steps)) > 0.002
