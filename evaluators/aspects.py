"""Asking the proposer which aspects matter: at first, and where a rubric has gone wrong."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain

from rubricate.evaluators.fingerprint import position
from rubricate.evaluators.models import Reply, Request, Writer
from rubricate.evaluators.prompts import Prompt, Text, defuse, excerpt, show_text
from rubricate.evaluators.proposer_prompts import EXAMPLE, FILLER_WORDS, KNOWN
from rubricate.evaluators.quoting import quoted_words, vocabulary, words
from rubricate.evaluators.task import Brief

LIST_TOKENS = 96
SAME_SPELLING = 0.9
JOINING_WORDS = {"and", "of", "the"}


@dataclass(frozen=True)
class Example:
    label: float
    text: Text


@dataclass(frozen=True)
class Lister:
    writer: Writer
    brief: Brief
    seed: int

    def lists(
        self,
        prompt: tuple[str, str],
        known: Sequence[str],
        readings: Sequence[Sequence[Example]],
        temperature: float = 0.7,
    ) -> list[list[str]]:
        """A list for each reading, which may be of no example. Names that quote one are dropped."""
        hint = KNOWN.format(aspects=", ".join(known)) if known else ""
        message, opening = (
            p.format(instruction=self.brief.instruction, known=hint) for p in prompt
        )
        requests = [
            Request(
                Prompt(defuse(shown + message), opening),
                LIST_TOKENS,
                temperature,
                int(position(self.seed, (shown, draw)) * 2**31),
            )
            for draw, shown in enumerate(map(self._show, readings))
        ]
        lists = [read_list(reply) for reply in self.writer.write(requests)]
        read = [vocabulary(excerpt(example.text) for example in each) for each in readings]
        said = [(name, seen) for names, seen in zip(lists, read, strict=True) for name in names]
        # A word in most of the readings belongs to the task, and not to one text.
        spread, most = Counter(chain(*read)), max(1, sum(map(bool, read)) // 2)
        quoted = {w for w in quoted_words(said, message) - JOINING_WORDS if spread[w] <= most}
        return [[name for name in names if not words(name) & quoted] for names in lists]

    def _show(self, examples: Sequence[Example]) -> str:
        low, high = self.brief.scale
        return "".join(
            EXAMPLE.format(label=e.label, low=low, high=high, text=show_text(excerpt(e.text)))
            for e in examples
        )


def most_named(lists: Sequence[Sequence[str]], taken: Sequence[str], count: int) -> list[str]:
    """The aspects in most lists, without near-duplicates of each other or of those `taken`."""

    def support(name: str) -> tuple[int, int]:
        close = sum(any(same_aspect(name, other) for other in names) for names in lists)
        return close, sum(name in names for names in lists)

    aspects: list[str] = []
    for name in sorted(dict.fromkeys(chain(*lists)), key=support, reverse=True):
        if len(aspects) < count and not any(same_aspect(name, a) for a in (*aspects, *taken)):
            aspects.append(name)
    return aspects


def read_list(reply: Reply) -> list[str]:
    """The short names in a list, without numbering, emphasis or explanations."""
    lines = reply.text.splitlines()
    # A name that was cut off is no name, unless its explanation had begun.
    if reply.cut_off and lines and ":" not in lines[-1]:
        lines.pop()
    marked = [
        found[1] for line in lines if (found := re.match(r"\s*(?:\d+[.)]|[-*•]\s)\s*(.+)", line))
    ]
    names = [
        re.split(r"[:(]| [-\u2013\u2014] ", item)[0].strip(' *_#".') for item in marked or lines
    ]
    return [name if name.isupper() else name.capitalize() for name in names if is_name(name)]


def is_name(name: str) -> bool:
    says_something = bool(words(name) - FILLER_WORDS - {"aspects", "more"})
    return says_something and len(name.split()) <= 4 and len(name) <= 40


def same_aspect(one: str, other: str) -> bool:
    """Whether one name's words hold the other's, as "Clarity and style" holds "clarity"."""
    ours, theirs = (words(name) - JOINING_WORDS for name in (one, other))
    spelled_alike = SequenceMatcher(None, one.casefold(), other.casefold()).ratio() >= SAME_SPELLING
    return ours <= theirs or theirs <= ours or spelled_alike
