"""Chat templates, weights and answer probabilities of in-process models, with tiny random ones."""

import json
from datetime import datetime
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_judge import SMALL, random_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from rubricate.evaluators.answers import LOW_ANSWER_MASS
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.models import Request
from rubricate.evaluators.prompts import Frame, Prompt, Templates
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.resources import forward
from rubricate.resources.answer_tokens import find_answer_tokens
from rubricate.resources.embedder import SentenceEmbedder
from rubricate.resources.settings import ModelSpec
from rubricate.training.chat_model import Chat, load_weights
from rubricate.training.placement import list_training_fixes

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}<eos>{% endfor %}"
PLAIN = TURNS + "{% if add_generation_prompt %}[assistant]{% endif %}"
OPEN_REASONING = TURNS + "{% if add_generation_prompt %}[assistant]<think>\n{% endif %}"
CLOSED_REASONING = TURNS + "{% if add_generation_prompt %}[assistant]<think></think>{% endif %}"
DATED = "{{ strftime_now('%B %d, %Y') }}" + PLAIN
DATED_IF_DEFINED = (
    "{%- if not date_string is defined %}{%- if strftime_now is defined %}"
    '{%- set date_string = strftime_now("%d %b %Y") %}{%- endif %}{%- endif %}{{ date_string }}'
) + PLAIN


def make_tokenizer(template=PLAIN):
    """Byte-level, with a token for each spelling of yes and no."""
    words = ["<pad>", "<bos>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    words += [space + word for space in ("", "\u0120") for word in ("Yes", "No", "yes", "no")]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<eos>", pad_token="<pad>", chat_template=template
    )


@pytest.fixture
def save_model(tmp_path):
    def save(template=PLAIN):
        tokenizer, model_directory = make_tokenizer(template), tmp_path / "model"
        random_model(tokenizer).save_pretrained(model_directory)
        tokenizer.save_pretrained(model_directory)
        return model_directory

    return save


def render_prompt(chat):
    return chat.tokenizer.decode(chat.encode([Prompt("Hi", "Score:")])[0])


def judge_text(backend, frame, criterion):
    question = frame.question((("review", "It works well."),), criterion)
    [judgments] = backend.answer({"text": {"criterion": question}}, Budget())
    return judgments["text", "criterion"]


@pytest.mark.parametrize(
    ("template", "date"), [(DATED, "January 01, 2026"), (DATED_IF_DEFINED, "01 Jan 2026")]
)
def test_prompt_does_not_depend_on_the_date(save_model, monkeypatch, template, date):
    monkeypatch.setattr(
        chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2031, 5, 6))
    )
    chat = Chat("model", save_model(template))
    assert render_prompt(chat) == f"{date}[user]Hi<eos>[assistant]Score:"
    # TRL renders with the tokenizer itself.
    assert chat.tokenizer.apply_chat_template(chat.turn("Hi"), tokenize=False).startswith(date)


def test_open_reasoning_block_is_closed_in_judging_and_training(save_model):
    chat = Chat("model", save_model(OPEN_REASONING))
    prompt = "[user]Hi<eos>[assistant]<think>\n\n</think>\n\n"
    assert render_prompt(chat) == f"{prompt}Score:"
    example = chat.encode_example("Hi", "Score A: 4")
    prompt_length = example["completion_mask"].index(1)
    assert chat.tokenizer.decode(example["input_ids"][:prompt_length]) == prompt
    assert chat.tokenizer.decode(example["input_ids"][prompt_length:]) == "Score A: 4<eos>"
    assert list_training_fixes(chat, Recipe()) == ["closed-reasoning"]


@pytest.mark.parametrize(
    ("written", "expected"), [("[THINK]Score: 2[/THINK]4", "4"), ("[THINK]Score: 2", "")]
)
def test_reasoning_between_special_tokens_is_not_the_reply(
    home, save_model, monkeypatch, written, expected
):
    model_directory, tokenizer = save_model(), make_tokenizer()
    tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    tokenizer.save_pretrained(model_directory)
    monkeypatch.setattr(forward, "generate", lambda *_: [tokenizer.encode(written)])
    backend = home.open(ModelSpec(model=str(model_directory), precision="float32"))
    [reply] = backend.write([Request(Prompt("Rate it."), 64)], Budget())
    assert reply.text == expected


def test_exported_template_needs_no_further_patch(save_model):
    model_directory = save_model("{{ strftime_now('%Y') }}" + OPEN_REASONING)
    chat = Chat("model", model_directory)
    chat.tokenizer.save_pretrained(model_directory)
    exported = Chat("model", model_directory)
    assert (exported.template_patches, render_prompt(exported)) == ([], render_prompt(chat))


@pytest.mark.parametrize(
    ("template", "dialect", "keeps_calibration"),
    [
        (PLAIN, None, True),
        (CLOSED_REASONING, None, True),
        ('{% set date_string = "26 Jul 2024" %}{{ date_string }}' + PLAIN, None, True),
        (DATED, "fixed-date", True),
        (OPEN_REASONING, "closed-reasoning", False),
    ],
)
def test_only_patched_templates_change_the_identity(
    home, save_model, template, dialect, keeps_calibration
):
    identity = home.open(ModelSpec(model=str(save_model(template)), precision="float32")).identity
    assert identity.dialect == dialect
    assert identity.model_copy(update={"dialect": None}).judges_like(identity) == keeps_calibration


@pytest.mark.parametrize("kind", ["scale", "yes_no"])
def test_answers_with_little_probability_are_missing(home, save_model, kind):
    backend = home.open(ModelSpec(model=str(save_model()), precision="float32"))
    criterion = Criterion(aspect="Tone", kind=kind, description="Is it polite?")
    assert judge_text(backend, Frame("Rate it.", Templates()), criterion).missing == LOW_ANSWER_MASS


@pytest.mark.slow
def test_digit_after_an_unlikely_space_is_missing(home):
    backend = home.open(ModelSpec(model=SMALL, precision="float32"))
    prose = Templates(scale="Describe its $aspect.", scale_opening="The tone of this")
    reasons = [
        judge_text(backend, Frame("Rate it.", templates), Criterion(aspect="Tone")).missing
        for templates in (Templates(), prose)
    ]
    assert reasons == [None, LOW_ANSWER_MASS]


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ({" No": 0.1, " Yes": 0.3, "no": 0.6}, (0.25, 0.75)),
        ({" No": 0.002, " Yes": 0.001, "Yes": 0.899, "no": 0.098}, (0.1, 0.9)),
        ({" No": 0.05, " Yes": 0.05, "I": 0.9}, ()),
    ],
)
def test_other_spellings_count_only_if_the_usual_ones_are_unlikely(probabilities, expected):
    tokenizer = make_tokenizer()
    distribution = torch.zeros(len(tokenizer))
    for spelling, probability in probabilities.items():
        distribution[tokenizer.encode(spelling)] = probability
    tokens = find_answer_tokens(tokenizer, ("No", "Yes"), "model")
    assert tokens.read_judgment(distribution.log()).probabilities == pytest.approx(expected)


def replace_tensor(model_directory, name, tensor):
    path = model_directory / "model.safetensors"
    tensors = {key: value for key, value in load_file(path).items() if key != name}
    save_file(tensors | ({} if tensor is None else {name: tensor}), path, {"format": "pt"})


@pytest.mark.parametrize("tensor", [None, torch.ones(3)], ids=["missing", "mismatched"])
def test_incomplete_weights_are_refused(save_model, tensor):
    model_directory = save_model()
    replace_tensor(model_directory, "model.norm.weight", tensor)
    with pytest.raises(ModelError, match=r"another shape: 1, such as model\.norm\.weight"):
        load_weights(model_directory, "float32")


@pytest.mark.slow
def test_incomplete_embedder_is_refused(home, tmp_path):
    tokenizer, model_directory = make_tokenizer(None), tmp_path / "embedder"
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("bert", vocab_size=len(tokenizer), **sizes)
    AutoModel.from_config(config, add_pooling_layer=False).save_pretrained(model_directory)
    tokenizer.save_pretrained(model_directory)
    assert SentenceEmbedder(str(model_directory), home.cache).embed(["Hi"]).shape == (1, 8)
    replace_tensor(model_directory, "embeddings.word_embeddings.weight", None)
    with pytest.raises(ModelError, match="word_embeddings"):
        SentenceEmbedder(str(model_directory), home.cache).embed(["Hi"])


@pytest.mark.slow
def test_full_fine_tuning_of_a_multimodal_model_exports_its_weights(home, tmp_path):
    from rubricate.training.program import export

    base, trained, exported = (tmp_path / name for name in ("base", "trained", "exported"))
    tokenizer = make_tokenizer()
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 1}
    config = AutoConfig.for_model(
        "gemma3",
        text_config=sizes | {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 8},
        vision_config=sizes | {"image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(base)
    tokenizer.save_pretrained(base)
    model = AutoModelForCausalLM.from_config(config).float()
    model.save_pretrained(trained)
    recipe = Recipe(lora_rank=0)
    export(SimpleNamespace(model=base, lesson=SimpleNamespace(recipe=recipe)), trained, exported)

    loaded = load_weights(exported, "auto")
    torch.testing.assert_close(loaded.state_dict(), model.bfloat16().state_dict(), rtol=0, atol=0)
    assert list_training_fixes(Chat("base", base), recipe) == ["multimodal-export"]

    text_config = loaded.config.text_config.to_dict() | {"architectures": [type(loaded).__name__]}
    (exported / "config.json").write_text(json.dumps(text_config))
    with pytest.raises(ModelError, match="describes a gemma3_text model"):
        home.open(ModelSpec(model=str(exported)))
