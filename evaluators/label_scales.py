"""Known scales of words, from which the order of labels is inferred."""

import re
from collections.abc import Collection, Sequence
from itertools import product

# Each line is a complete scale, lowest first, with `|` between synonyms. Only labels that fit no
# shorter scale use a longer one, so pass and fail are two steps, without an unused `partial`.
_NEITHER = "neutral|undecided|neither|neither agree nor disagree|neither disagree nor agree"
_SCALES = [
    "fail, pass",
    "fail, partial, pass",
    "failed, passed",
    "no, yes",
    "no, partly|partially|somewhat, yes",
    "false, true",
    "incorrect, correct",
    "incorrect, partially correct, correct",
    "reject, accept",
    "poor|bad, good",
    "poor, fair|average, good",
    "poor, fair|average, good, excellent",
    "poor, fair|average, good, very good, excellent",
    "very poor, poor, fair|average, good, very good|excellent",
    "very poor, poor, fair, good, very good, excellent",
    "bad, ok|okay|neutral, good",
    "bad, ok|okay, good, great",
    "terrible, bad, ok|okay, good, great",
    "very bad, bad, ok|okay|neutral, good, very good",
    "low, high",
    "low, medium|moderate, high",
    "very low, low, medium|moderate, high, very high",
    "negative, positive",
    "negative, neutral, positive",
    "very negative, negative, neutral, positive, very positive",
    "neg, pos",
    "disagree, agree",
    f"disagree, {_NEITHER}, agree",
    f"strongly disagree, disagree, {_NEITHER}, agree, strongly agree",
    f"strongly disagree, somewhat disagree, {_NEITHER}, somewhat agree, strongly agree",
    f"strongly disagree, disagree, somewhat disagree, {_NEITHER}, somewhat agree, agree, "
    "strongly agree",
    "very dissatisfied, dissatisfied, neutral|neither satisfied nor dissatisfied, satisfied, "
    "very satisfied",
    "never, rarely, sometimes, often, always",
]
SCALES = sorted(
    (scale for line in _SCALES for scale in product(*(s.split("|") for s in line.split(", ")))),
    key=len,
)
# Up to this span, the whole numbers that no name has are unused steps.
MAX_NUMBERED_STEPS = 10
_NUMBERED_NAME = re.compile(r"(?:label[ _-]?)?(-?\d+(?:\.\d+)?)(?: ?(?:stars?|points?))?")
_NEGATION = r"(?:not|non|no|un|in)[ _-]?"


def find_closest_scale(words: Collection[str]) -> tuple[str, ...]:
    """Return the shortest scale with the most of the casefolded `words`, unused steps included.

    It may lack a minority of them, so that an error can name the stray word.
    """
    spellings = {re.sub(r"[_-]", " ", word): word for word in sorted(words)}
    scale = max(SCALES, key=lambda scale: sum(step in spellings for step in scale))
    if sum(step in spellings for step in scale) <= len(words) / 2:
        return ()
    return tuple(spellings.get(step, step) for step in scale)


def order_class_names(names: Sequence[str]) -> tuple[str, ...]:
    """Order the casefolded `names` of a ClassLabel by their meaning, or return ().

    Their indices are often alphabetical, and say nothing about which class is higher.
    """
    if set(names) <= set(scale := find_closest_scale(names)):
        return scale
    numbers = {float(match[1]): name for name in names if (match := _NUMBERED_NAME.fullmatch(name))}
    if len(numbers) == len(names):
        low, high = min(numbers), max(numbers)
        if high - low <= MAX_NUMBERED_STEPS and all(map(float.is_integer, numbers)):
            return tuple(numbers.get(step, str(step)) for step in range(int(low), int(high) + 1))
        return tuple(numbers[number] for number in sorted(numbers))
    if len(names) == 2:
        present, absent = sorted(names, key=len)
        if re.fullmatch(_NEGATION + re.escape(present), absent):
            return absent, present
    return ()
