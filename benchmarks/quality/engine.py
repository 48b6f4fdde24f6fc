"""Rubricate's in-process model as the peers need it: whole chats, and replies held to a schema."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

import llguidance.hf
import torch
from llguidance import LLMatcher

from rubricate.evaluators.models import Reply, Request
from rubricate.evaluators.prompts import Prompt
from rubricate.resources import forward
from rubricate.resources.cache import Cache
from rubricate.resources.deferred import DeferredBackend
from rubricate.resources.embedded import EmbeddedModel
from rubricate.resources.settings import ModelSpec
from rubricate.resources.weights import locate
from rubricate.training.chat_model import CHAT_OPTIONS
from rubricate.training.prefix_tree import Tokens

# Enough to lay JSON out as the model likes. Unbounded, it might write nothing else.
SPACING = {"whitespace_pattern": r"[ \n]{1,12}"}


@dataclass(frozen=True, order=True)
class Call:
    """`messages` are roles and contents. `schema` is JSON text, or empty for a free reply."""

    messages: tuple[tuple[str, str], ...]
    max_tokens: int
    temperature: float
    seed: int
    schema: str

    @classmethod
    def of(cls, body: dict) -> "Call":
        """From OpenAI's request. Our own `fields` narrows the schema's properties, by name."""
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        if schema:
            narrow = body.get("fields", {})
            schema["properties"] = {k: narrow.get(k, v) for k, v in schema["properties"].items()}
        return cls(
            tuple((message["role"], message["content"]) for message in body["messages"]),
            body.get("max_completion_tokens") or body["max_tokens"],
            float(body.get("temperature", 0)),
            body.get("seed", 0),
            json.dumps(schema) if schema else "",
        )


class Engine(EmbeddedModel):
    def __init__(self, model: str, cache: Cache) -> None:
        identity = DeferredBackend(ModelSpec(model=model), cache).identity
        super().__init__(locate(model, cache)[1], identity)
        self.context = self._chat.context

    def encode(self, call: Call) -> Tokens:
        turns = [turn for role, text in call.messages for turn in self._chat.turn(text, role)]
        chat = self._chat.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **CHAT_OPTIONS
        )
        return self._chat.tokenizer(chat, add_special_tokens=False).input_ids

    def complete(self, calls: Sequence[Call]) -> list[Reply]:
        prompts = [self.encode(call) for call in calls]
        requests = [Request(Prompt(""), c.max_tokens, c.temperature, c.seed) for c in calls]
        with self._obeying([call.schema for call in calls]):
            written = forward.generate(self._model, self._chat.tokenizer, prompts, requests)
        return list(map(self._reply, requests, prompts, written))

    def _obeying(self, schemas: Sequence[str]):
        """Within the block, each row of a batch can write only what its schema allows."""
        matchers = {at: self._matcher(schema) for at, schema in enumerate(schemas) if schema}
        plain = self._model.generate

        def generate(prompts, *, logits_processor, **options):
            def forbid(rows, scores):
                for at, matcher in matchers.items():
                    if rows.shape[1] > prompts.shape[1] and not matcher.is_stopped():
                        matcher.consume_token(int(rows[at, -1]))
                    allowed = bytearray(matcher.compute_logit_bias())
                    scores[at, torch.frombuffer(allowed, dtype=torch.uint8) == 0] = -torch.inf
                return scores

            return plain(prompts, logits_processor=[forbid, *logits_processor], **options)

        return patch.object(self._model, "generate", generate)

    def _matcher(self, schema: str) -> LLMatcher:
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=SPACING)
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(f"Cannot decode to {schema}: {matcher.get_error()}")
        return matcher

    @cached_property
    def _vocabulary(self):
        return llguidance.hf.from_tokenizer(self._chat.tokenizer, self._chat.config.vocab_size)
