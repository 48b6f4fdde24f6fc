"""Detects prompts that a server truncates without an error, from `usage.prompt_tokens`.

Ollama drops every message but the last when a chat exceeds its context length, and cuts a single
message to that length or to half of it. The server's tokenizer is unknown, so a token count only
raises a suspicion: it is too low for the prompt's size, the highest so far, or a round number.
Probes decide it: the two halves of a truncated prompt have more tokens than the server reports
for the whole, however densely the text tokenizes.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

from rubricate.evaluators.prompts import Prompt

# English has 4 to 5 bytes per token.
MAX_BYTES_PER_TOKEN = 6
# No context length is assumed to be smaller.
MIN_CONTEXT_TOKENS = 250
# Half of a context length is a multiple of one of these, and a cut to it lands close by.
CONTEXT_MULTIPLES = (50, 128)
COUNT_TOLERANCE = 4
# Prompts whose sizes, or bytes per token, are within this factor are taken to tokenize alike.
SIMILARITY_FACTOR = 1.25
# The most tokens that the nonce of a probe takes.
NONCE_TOKENS = 7
_FILLER = "This sentence has about eight tokens."
_REPEATED_CHARACTERS = re.compile(r"(\s)\s+|(.)\2{3,}")

# Sends a prompt, and returns the `usage.prompt_tokens` of the reply.
TokenCounter = Callable[[Prompt], int]


@dataclass(frozen=True)
class Measurement:
    """A prompt's size in bytes, with each run of characters counted once, and its token count."""

    size: int
    token_count: int

    def vouches_for(self, other: "Measurement") -> bool:
        """Whether `other` is intact, given that this prompt is."""
        density_ratio = (other.size / other.token_count) / (self.size / self.token_count)
        return (
            other.size <= self.size
            and other.token_count <= self.token_count
            and 1 / SIMILARITY_FACTOR <= density_ratio <= SIMILARITY_FACTOR
        )


class TruncationDetector:
    """Remembers the outcome of its probes, so that few prompts need one. Thread-safe."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._intact: list[Measurement] = []
        self._truncated: list[Measurement] = []
        self._max_intact_count = 0
        # Counts that were reported for a prompt or a probe that did not fit.
        self._limit_counts: set[int] = set()
        # Some servers leave the tokens that were in their prefix cache out of the count.
        self._omits_cached_tokens = False
        self._has_constant_count = False

    def is_truncated(
        self, prompt: Prompt, token_count: int | None, count_tokens: TokenCounter
    ) -> bool:
        """`token_count` is what the server reported for `prompt`."""
        if not token_count or not self._is_suspect(prompt.size, token_count):
            return False
        collapsed = replace(prompt, message=_REPEATED_CHARACTERS.sub(r"\1\2", prompt.message))
        measurement = Measurement(collapsed.size, token_count)
        with self._lock:
            if not self._is_suspect(prompt.size, token_count):
                return False
            if (outcome := self._recall_outcome(measurement)) is not None:
                return outcome
            is_maximum = token_count > self._max_intact_count and not self._omits_cached_tokens
            is_plausible = prompt.size <= MAX_BYTES_PER_TOKEN * token_count
            if (
                is_maximum
                and is_plausible
                and self._probe_margin(prompt, token_count, count_tokens)
            ):
                return False
            is_truncated = self._probe_halves(prompt, token_count, count_tokens)
            if is_truncated:
                self._truncated.append(measurement)
                self._limit_counts.add(token_count)
            else:
                self._intact.append(measurement)
                self._max_intact_count = max(self._max_intact_count, token_count)
            return is_truncated

    def _is_suspect(self, size: int, token_count: int) -> bool:
        if self._has_constant_count:
            return False
        if size > MAX_BYTES_PER_TOKEN * token_count or token_count in self._limit_counts:
            return True
        if self._omits_cached_tokens:
            return size > MIN_CONTEXT_TOKENS * MAX_BYTES_PER_TOKEN / 2
        # A cut leaves at least half of the context, which holds the longest intact prompt.
        if token_count < max(MIN_CONTEXT_TOKENS, self._max_intact_count / 2):
            return False
        return token_count > self._max_intact_count or any(
            (token_count + COUNT_TOLERANCE) % multiple <= 2 * COUNT_TOLERANCE
            for multiple in CONTEXT_MULTIPLES
        )

    def _recall_outcome(self, measurement: Measurement) -> bool | None:
        size, token_count = measurement.size, measurement.token_count
        if self._omits_cached_tokens:
            return False if any(size <= known.size for known in self._intact) else None
        if any(token_count == k.token_count and size >= k.size for k in self._truncated):
            return True
        if token_count in self._limit_counts:
            return None
        return False if any(known.vouches_for(measurement) for known in self._intact) else None

    def _probe_margin(self, prompt: Prompt, token_count: int, count_tokens: TokenCounter) -> bool:
        """Whether a longer prompt has more tokens, which also clears the counts in between."""
        padding = prompt.message[: int(len(prompt.message) * (SIMILARITY_FACTOR - 1))]
        gain = _count_uncached_tokens(prompt, prompt.message + padding, count_tokens) - token_count
        if not 2 * NONCE_TOKENS < gain < token_count * (SIMILARITY_FACTOR**2 - 1):
            self._limit_counts.add(token_count + gain)
            return False
        # The probe's own count may be that of a truncation.
        self._max_intact_count = token_count + gain - NONCE_TOKENS
        return True

    def _probe_halves(self, prompt: Prompt, token_count: int, count_tokens: TokenCounter) -> bool:
        """Whether `prompt` was truncated."""
        count_part = partial(_count_uncached_tokens, prompt, count_tokens=count_tokens)
        message, middle = prompt.message, len(prompt.message) // 2
        whole = count_part(message)
        if whole < token_count - COUNT_TOLERANCE:
            # Only the nonce took it over the context length.
            return False
        if whole > token_count + NONCE_TOKENS + COUNT_TOLERANCE:
            self._omits_cached_tokens = True
        if whole <= (overhead := count_part("")):
            # Either the message was dropped, or the count does not depend on the prompt.
            self._has_constant_count = whole == overhead == count_part(_FILLER)
            return whole < overhead
        first, second = count_part(message[:middle]), count_part(message[middle:])
        # A split may add tokens, but a count that the nonce did not raise is at a limit already.
        return first + second - overhead > whole + (COUNT_TOLERANCE if whole != token_count else 0)


def _count_uncached_tokens(prompt: Prompt, message: str, count_tokens: TokenCounter) -> int:
    """A nonce before `message` keeps it out of the server's prefix cache."""
    nonce = f"{secrets.randbelow(1_000_000):06}\n"
    return count_tokens(replace(prompt, message=nonce + message))
