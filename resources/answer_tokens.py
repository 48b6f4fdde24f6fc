"""The tokens that spell a question's answers, and reading a judgment from a model's logits."""

from dataclasses import dataclass
from typing import Any

import torch

from rubricate.evaluators.answers import LOW_ANSWER_MASS, MIN_ANSWER_MASS
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.models import Judgment
from rubricate.training.prefix_tree import Tokens, common_length

LOW_MASS = Judgment(missing=LOW_ANSWER_MASS)
# The least probability of a space, digit or markup where the space before a digit is inserted.
MIN_PREFIX_MASS = 0.02
PREFIX_CANDIDATES = 20


@dataclass(frozen=True)
class AnswerTokens:
    """`prefix` is what all answers start with (a space, perhaps), and `primary` has each answer's
    next token. `variants` has, for each, those of any case and with or without a space."""

    prefix: Tokens
    primary: Tokens
    variants: list[Tokens]

    def read_judgment(self, logits: torch.Tensor) -> Judgment:
        """`logits` cover the vocabulary, at the position after `prefix`."""
        logits = logits.float()
        total, scores = logits.logsumexp(-1), logits[self.primary]
        if not total.isfinite():
            return Judgment(missing="the model's output was not a number")
        if (scores - total).exp().sum() < MIN_ANSWER_MASS:
            scores = torch.stack([logits[tokens].logsumexp(-1) for tokens in self.variants])
            if (scores - total).exp().sum() < MIN_ANSWER_MASS:
                return LOW_MASS
        return Judgment(tuple(round(value, 6) for value in scores.softmax(-1).tolist()))


def find_answer_tokens(tokenizer: Any, answers: tuple[str, ...], model_name: str) -> AnswerTokens:
    texts = ["Answer:", *(f"Answer: {answer}" for answer in answers)]
    bare, *spelled = tokenizer(texts, add_special_tokens=False).input_ids
    fork = common_length(spelled)
    primary = [tokens[fork] for tokens in spelled]
    if len(set(primary)) < len(answers):
        raise ModelError(
            f"{model_name} cannot tell {', '.join(answers)} apart in one token. "
            "Choose another model."
        )
    variants = []
    for answer, token in zip(answers, primary, strict=True):
        cases = (answer, answer.lower(), answer.upper())
        spellings = [space + case for space in ("", " ") for case in cases]
        encoded = tokenizer(spellings, add_special_tokens=False).input_ids
        variants.append(sorted({token, *(tokens[0] for tokens in encoded if len(tokens) == 1)}))
    return AnswerTokens(spelled[0][len(bare) : fork], primary, variants)


def continues_with_words(logits: torch.Tensor, tokenizer: Any) -> bool:
    """Whether the model was about to write words, or to stop, where a number is expected.

    Little but a digit can follow a lone space, so the probability of the digits after an inserted
    space does not show this.
    """
    probabilities, token_ids = logits.float().softmax(-1).topk(PREFIX_CANDIDATES)
    mass = 0.0
    for probability, token_id in zip(probabilities.tolist(), token_ids.tolist(), strict=True):
        if not any(map(str.isalpha, tokenizer.decode(token_id))):
            mass += probability
        if mass >= MIN_PREFIX_MASS:
            return False
    return mass < MIN_PREFIX_MASS
