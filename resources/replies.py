"""A server's reply, and reading the answer's probabilities from its logprobs."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pydantic import AliasPath, BaseModel, Field, field_validator

from rubricate.evaluators.answers import (
    LOW_ANSWER_MASS,
    MIN_ANSWER_MASS,
    UNREADABLE,
    judgment_from_text,
    parse_choice,
)
from rubricate.evaluators.models import Judgment
from rubricate.evaluators.prompts import Question
from rubricate.evaluators.reply_text import CONTROL_TOKEN, normalize_text

NO_LOGPROBS = Judgment(missing="the server sent no logprobs")
INVALID_LOGPROBS = Judgment(missing="the server's logprobs are not a probability distribution")
UNMATCHED_LOGPROBS = Judgment(missing="the server's logprobs have no token for the answer")
# Servers round logprobs, and some compute them in 16 bits.
MAX_LOGPROB = 1e-3
MAX_TOTAL_PROBABILITY = 1.05
# How servers spell a token that holds a part of a multi-byte character.
_BYTE_TOKEN = re.compile(r"bytes:.*|\\x[0-9a-f]{2}|<0x[0-9a-f]{2}>", re.IGNORECASE)
# Spaces, as tokenizers spell them, and the punctuation that they merge with a word.
_TOKEN_PADDING = " \t\n\u2581\u0120\u010a*_`\"':([{)]}"


class Option(BaseModel):
    token: str
    # JSON has no minus infinity, so llama.cpp sends null for it.
    logprob: float | None = None


class Position(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list[Option] | None = None


class Message(BaseModel):
    content: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _join_text_parts(cls, content: Any) -> Any:
        """Of a list of content parts, those of reasoning and of refusals are not the reply."""
        if not (isinstance(content, list) and all(isinstance(part, dict) for part in content)):
            return content
        parts = (part for part in content if part.get("type") in ("text", "output_text"))
        return "".join(str(part.get("text") or "") for part in parts)


class Completion(BaseModel):
    """The parts of a chat completion that are used."""

    message: Message = Field(validation_alias=AliasPath("choices", 0, "message"))
    model: str | None = None
    finish_reason: str | None = Field(
        None, validation_alias=AliasPath("choices", 0, "finish_reason")
    )
    logprobs: list[Position] | None = Field(
        None, validation_alias=AliasPath("choices", 0, "logprobs", "content")
    )
    tokens: int | None = Field(None, validation_alias=AliasPath("usage", "total_tokens"))
    prompt_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"))

    @field_validator("finish_reason")
    @classmethod
    def _refuse_a_broken_off_reply(cls, reason: str | None) -> str | None:
        if reason in ("abort", "error"):
            raise ValueError("the server gave up on the reply")
        return reason

    @property
    def text(self) -> str:
        return self.message.content or ""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason in ("length", "max_tokens", "model_length", "content_filter")


def read_judgment(completion: Completion, question: Question, use_logprobs: bool) -> Judgment:
    """The answer in the completion's text. With `use_logprobs`, the distribution at its token."""
    if not use_logprobs:
        return judgment_from_text(completion.text, question, completion.cut_off)
    if not (answer := parse_choice(completion.text, question, completion.cut_off)):
        return UNREADABLE
    if not completion.logprobs:
        return NO_LOGPROBS
    position = _find_position(completion.text, answer.start, completion.logprobs)
    if not position or _parse_token(position.token) != question.answers[int(answer.value)].lower():
        return UNMATCHED_LOGPROBS
    return _read_distribution(position, question.answers)


def read_first_distribution(completion: Completion, question: Question) -> Judgment:
    """The distribution at the first token, whatever follows it. It can identify a model whose
    reply is unreadable, and is never a score."""
    if not completion.logprobs:
        return NO_LOGPROBS
    return _read_distribution(completion.logprobs[0], question.answers)


def _extract_alphanumerics(text: str) -> str:
    """The characters that a reply's text and its tokens spell alike."""
    return re.sub(r"[^a-zA-Z0-9]", "", normalize_text(text)[0])


def _find_position(text: str, start: int, positions: Sequence[Position]) -> Position | None:
    """The token at index `start` of `text`.

    The tokens may begin with reasoning that the text lacks, and the text with a prefill that the
    tokens lack, so the two are aligned at their ends.
    """
    before, after = (
        _extract_alphanumerics(CONTROL_TOKEN.sub("", part)) for part in (text[:start], text[start:])
    )
    spellings = [
        _extract_alphanumerics(CONTROL_TOKEN.sub("", _BYTE_TOKEN.sub("", position.token)))
        for position in positions
    ]
    joined = "".join(spellings)
    # Some servers send logprobs for the first tokens only.
    is_truncated = (before + after).startswith(joined) and len(joined) > len(before)
    index = len(before) if is_truncated else joined.rfind(after)
    owners = [p for p, spelling in zip(positions, spellings, strict=True) for _ in spelling]
    return owners[index] if index >= 0 else None


def _parse_token(token: str) -> str:
    """The answer that a token spells. A sign or a leading decimal point stays a part of it."""
    return normalize_text(token)[0].lstrip(_TOKEN_PADDING).rstrip(f"{_TOKEN_PADDING}.,!").lower()


def _read_distribution(position: Position, answers: Sequence[str]) -> Judgment:
    # A server may list the sampled token a second time.
    options = dict.fromkeys(
        (option.token, option.logprob)
        for option in position.top_logprobs or ()
        if option.logprob is not None
    )
    logprobs = [logprob for _, logprob in options]
    # The comparison is false for NaN too.
    if not all(logprob <= MAX_LOGPROB for logprob in (*logprobs, position.logprob or 0.0)):
        return INVALID_LOGPROBS
    if sum(map(math.exp, logprobs)) > MAX_TOTAL_PROBABILITY:
        return INVALID_LOGPROBS
    probabilities = dict.fromkeys((answer.lower() for answer in answers), 0.0)
    for token, logprob in options:
        if (answer := _parse_token(token)) in probabilities:
            probabilities[answer] += math.exp(logprob)
    if probabilities.get(_parse_token(position.token)) == 0:
        return UNMATCHED_LOGPROBS
    if (mass := sum(probabilities.values())) < MIN_ANSWER_MASS:
        return Judgment(missing=LOW_ANSWER_MASS)
    return Judgment(tuple(round(value / mass, 6) for value in probabilities.values()))
