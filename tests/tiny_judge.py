"""Tiny chat models: random ones, and one that gives random scores in a trained judge's format."""

import random

import torch
from simulated import ASPECTS, make_rows
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from rubricate.evaluators.ruae.judging import ask
from rubricate.evaluators.rubric import Rubric

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def random_model(tokenizer, architecture="llama", seed=0, **settings):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    if architecture != "gpt2":
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16}
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 2, "bos_token_id": 1, "eos_token_id": 2}
    # Large weights make every token matter, so that a wrong mask shows.
    settings = {"initializer_range": 0.3} | settings
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model(architecture, **sizes, **ids, **settings)
    )


def make_judge(folder):
    rng = random.Random(0)
    texts = [(("text", row["text"]),) for row in make_rows(200)]

    def message():
        criteria = [{"aspect": a, "description": f"Is there {a}?"} for a in rng.sample(ASPECTS, 3)]
        rubric = Rubric(inputs=["text"], criteria=criteria, training={"reply_tokens": 1})
        return ask(rubric, rng.sample(texts, rng.randint(1, 2))).message

    corpus = [f"{message()}\nScore B: 1 2 3 4 5" for _ in range(200)]
    tokenizer = AutoTokenizer.from_pretrained(SMALL).train_new_from_iterator(corpus, 560)
    model = random_model(tokenizer, initializer_range=0.02)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(300):
        prompt = [{"role": "user", "content": message()}]
        asked = tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)
        replies = [
            f"Score A: {rng.randint(1, 5)}\nScore B: {rng.randint(1, 5)}{tokenizer.eos_token}"
            for _ in range(4)
        ]
        tokens = tokenizer(
            [asked + reply for reply in replies], padding=True, return_tensors="pt"
        ).input_ids
        labels = tokens.clone()
        labels[:, : len(tokenizer(asked).input_ids)] = -100
        model(tokens, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
