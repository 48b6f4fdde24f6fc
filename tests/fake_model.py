"""An in-process implementation of the `Model` protocol, for tests of methods.

It answers as the loopback server of `simulated` does, without HTTP, a cache or a budget.
"""

import re
from dataclasses import replace
from zlib import crc32

import numpy as np
from simulated import chances, written

from rubricate.evaluators.head.readout import StatesCriterion
from rubricate.evaluators.models import Judgment, ModelIdentity, Reply


class FakeModel:
    """`responder` takes a chat request and returns a distribution over replies, or None for the
    default one. `simulated_pairs.Mind` is such a callable. `prompts` records every message."""

    def __init__(self, responder=None, name="simulated", *, inverted=False):
        self.identity = ModelIdentity(backend="embedded", model=name, revision=name)
        self.prompts = []
        self._responder, self._inverted = responder, inverted

    def judge(self, frame, texts, criteria):
        def judge_text(text, criterion):
            question = frame.question(text, criterion)
            if isinstance(criterion, StatesCriterion):
                return criterion.read(self._answer(replace(question, pooled_input=text[-1][0])))
            return self._answer(question)

        return [[judge_text(text, criterion) for criterion in criteria] for text in texts]

    def price(self, frame, texts, criteria):
        return sum(count_tokens(frame.question(t, c).prompt) for t in texts for c in criteria)

    def write(self, requests):
        return [self._generate(request) for request in requests]

    def compute_states(self, message):
        """Noisy mixtures of the message's stated values and its length, which differ by model."""
        stated = dict(re.findall(r"(\w+)=(\d[\d.]*)", message))
        latent = [float(stated.get(name, 0)) for name in ("clarity", "depth", "novelty")]
        mixture = np.random.default_rng(crc32(self.identity.model.encode())).normal(size=(4, 24))
        noise = np.random.default_rng(crc32(message.encode())).normal(0, 0.3, 24)
        return [*latent, len(message) / 50] @ mixture + noise

    def _answer(self, question):
        if question.pooled_input:
            return Judgment(
                states=self.compute_states(question.prompt.message).astype("<f4").tobytes()
            )
        distribution = self._get_distribution(question.prompt.message)
        weights = [distribution.get(answer, 0.0) for answer in question.answers]
        if not (total := sum(weights)):
            return Judgment(missing="the reply held no answer")
        probabilities = tuple(weight / total for weight in weights)
        return Judgment(probabilities, tokens=count_tokens(question.prompt))

    def _generate(self, request):
        prompt = request.prompt
        distribution = self._get_distribution(prompt.message, request.temperature, request.seed)
        text = prompt.opening + max(distribution, key=distribution.get)
        return Reply(text.strip(), tokens=count_tokens(prompt))

    def _get_distribution(self, message, temperature=0.0, seed=0):
        self.prompts.append(message)
        request = {
            "model": self.identity.model,
            "messages": [{"role": "user", "content": message}],
            "temperature": temperature,
            "seed": seed,
        }
        if self._responder and (distribution := self._responder(request)):
            return distribution
        if re.search(r"Answer (with one digit|Yes or No)\.", message):
            return chances(message, self._inverted)
        return {written(message): 1.0}


class FakeBackend:
    """A `FakeModel` behind the `Backend` protocol, for tests of the cache and the assets."""

    throttle, probe_tokens = None, 0
    judge_batch = write_batch = 16

    def __init__(self, model):
        self.model, self.identity = model, model.identity

    def price(self, questions):
        return sum(count_tokens(question.prompt) for question in questions)

    def answer(self, asked, budget):
        for text, questions in asked.items():
            with budget.reserve(self.price(questions.values())):
                answered = {(text, id_): self.model._answer(q) for id_, q in questions.items()}
                budget.charge(sum(judgment.tokens for judgment in answered.values()))
            yield answered

    def write(self, requests, budget):
        replies = self.model.write(requests)
        budget.charge(sum(reply.tokens for reply in replies))
        return replies


def count_tokens(prompt):
    return prompt.size // 4 + 1
