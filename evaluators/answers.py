"""The parser of every judge's reply: it finds the one answer that a reply gives, or none.

Each value in the reply is ranked by the words before it. The values of the highest rank must be
complete, on the scale and equal, and no later value may contradict them.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise

from rubricate.evaluators import answer_patterns as patterns
from rubricate.evaluators.models import Judgment
from rubricate.evaluators.prompts import Question
from rubricate.evaluators.reply_text import blank_match, blank_reasoning, normalize_text

UNREADABLE = Judgment(missing="the reply does not give exactly one of the possible answers")
# With less probability than this on all answers together, the model was about to write other text.
MIN_ANSWER_MASS = 0.2
LOW_ANSWER_MASS = "the model gave the possible answers too little probability"
# The length of the text on either side of a value that determines its rank.
CONTEXT_CHARACTERS = 120


@dataclass(frozen=True)
class AnswerFormat:
    """What counts as an answer: a number within `scale`, or a key of `words`.

    `opening` is the prefill, which a reply may repeat. With `label`, a regular expression, only
    a value that follows it counts. `question` may name the aspect that labels the answer.
    """

    scale: tuple[float, float] | None = None
    words: Mapping[str, float] = field(default_factory=dict)
    opening: str = ""
    label: str | None = None
    question: str = ""


@dataclass(frozen=True)
class Answer:
    """A value, and its span in the reply."""

    value: float
    start: int
    end: int


class _Rank(IntEnum):
    """How explicitly a reply presents a value as its answer."""

    NONE = 0
    NAMED = 1  # Clarity: 4
    PROSE = 2  # I would give it a 4.
    QUALIFIED = 3  # Clarity score: 4
    ANSWER = 4  # "Final answer: 4", which may instead solve a problem in the judged text
    DIRECT = 5  # "Score: 4", or a value that starts the reply or is its last line
    FINAL = 6  # Final score: 4
    MARKED = 7  # [[4]]


@dataclass(frozen=True)
class _Mention:
    """One occurrence of a value. `prefix` is the text before it, and `suffix` its line's rest."""

    value: float
    start: int
    end: int
    prefix: str
    suffix: str
    is_word: bool
    is_first: bool
    is_last_line: bool
    # Whether the token limit may have removed a part of the value or of its clause.
    is_truncated: bool

    @property
    def is_complete(self) -> bool:
        if patterns.ALTERNATIVE_SUFFIX.match(self.suffix):
            return False
        is_complete_word = self.is_word and patterns.COMPLETE_WORD_SUFFIX.match(self.suffix)
        return bool(is_complete_word or patterns.COMPLETE_SUFFIX.match(self.suffix))

    @property
    def ends_reply(self) -> bool:
        return self.is_last_line and not re.search(r"\w", self.suffix)

    @property
    def is_hypothetical(self) -> bool:
        clause = re.split(r"\b(?:so|therefore)\b", patterns.SENTENCE_END.split(self.prefix)[-1])[-1]
        condition = re.match(r"[^.!]*\b(?:if|unless|would)\b", self.suffix)
        return bool(patterns.HYPOTHETICAL.search(clause) or condition)

    @property
    def is_alone_on_line(self) -> bool:
        line_start = self.prefix.rpartition("\n")[2]
        return bool(patterns.DECORATION_PREFIX.match(line_start + self.suffix))


def parse_answer(reply: str, expected: AnswerFormat, cut_off: bool = False) -> Answer | None:
    """The answer of `reply`, or None if it has none, several, or one that is not on the scale.

    >>> parse_answer("Score (1-5): 4", AnswerFormat(scale=(1, 5)))
    Answer(value=4.0, start=13, end=14)
    """
    text, indexes = normalize_text(blank_reasoning(reply))
    text = _blank_echoes(text, expected)
    mentions = [m for m in _find_mentions(text, expected, cut_off) if not _is_solution(m)]
    ranks = {mention: _rank_mention(mention, expected, cut_off) for mention in mentions}
    top_rank = max(ranks.values(), default=_Rank.NONE)
    if top_rank == _Rank.NONE or (top_rank < _Rank.FINAL and _has_refusal(text)):
        return None
    candidates = [mention for mention in mentions if ranks[mention] == top_rank]
    # A truncated repetition neither confirms nor replaces the value that it repeats.
    if candidates[-1].is_truncated:
        truncated = candidates.pop()
        earlier = [m for m in mentions if m.start < truncated.start and ranks[m] >= _Rank.DIRECT]
        if {mention.value for mention in earlier} != {truncated.value}:
            return None
        candidates = earlier
    if top_rank == _Rank.NAMED and any(map(_is_named, mentions[1:])):
        return None
    # The first of equal values has the informative logprobs: a repetition is nearly certain.
    chosen = candidates[0]
    for candidate in candidates[1:]:
        if candidate.value != chosen.value or not _is_valid(candidate, expected):
            is_corrected = patterns.CORRECTION.search(text, chosen.end, candidate.start)
            if not (is_corrected and top_rank >= _Rank.FINAL):
                return None
            chosen = candidate
    if not _is_valid(chosen, expected) or (expected.scale and _has_other_scale(text, chosen)):
        return None
    later = (mention for mention in mentions if mention.start > chosen.start)
    if any(_contradicts_answer(mention, chosen, text, expected) for mention in later):
        return None
    return Answer(chosen.value, indexes[chosen.start], indexes[chosen.end - 1] + 1)


def _blank_echoes(text: str, expected: AnswerFormat) -> str:
    """Remove what repeats the prompt: the prefill, the scale and the list of possible words."""
    opening = normalize_text(expected.opening)[0].strip()
    if opening and (echo := re.match(rf"[\s*]*{re.escape(opening)}", text)):
        # A label stays, because it tells the score in "Score: 1. Bad" from a list's first item.
        text = "Score:".rjust(echo.end())[-echo.end() :] + text[echo.end() :]
    if expected.scale:
        text = patterns.compile_scale_echo(*expected.scale).sub(blank_match, text)
    return patterns.WORD_ECHO.sub(blank_match, text) if expected.words else text


def _is_solution(mention: _Mention) -> bool:
    """Whether the value solves a problem in the judged text: "the answer is 3, which is right"."""
    label = patterns.ANSWER_PREFIX.search(mention.prefix)
    if not (label and label["verb"]) or patterns.CORRECTION.search(mention.prefix):
        return False
    return mention.is_hypothetical or not (mention.is_word or mention.ends_reply)


def _has_refusal(text: str) -> bool:
    return any(
        not patterns.RESERVATION_SUFFIX.match(text, refusal.end())
        and not patterns.REPORTED_REFUSAL_PREFIX.search(
            text, max(0, refusal.start() - CONTEXT_CHARACTERS), refusal.start()
        )
        for refusal in patterns.REFUSAL.finditer(text)
    )


def _has_other_scale(text: str, answer: _Mention) -> bool:
    """Whether the reply states another scale, except in a sentence about the judged text."""
    boundaries = [0, *(match.end() for match in patterns.SENTENCE_END.finditer(text)), len(text)]
    return any(
        start <= answer.start < end or not patterns.DESCRIPTION.match(text, start, end)
        for start, end in pairwise(boundaries)
        if patterns.OTHER_SCALE.search(text[start:end])
    )


def _find_list_markers(text: str, cut_off: bool) -> set[int]:
    """The indexes of the numbers that enumerate a list, or may start one."""
    items = list(patterns.LIST_ITEM.finditer(text))
    numbers = {int(item["number"][:9]) for item in items}
    # A finished list has a second item, so "1. It is vague." is a score like "4. It is clear."
    is_lone_sentence = not cut_off and patterns.LONE_SENTENCE.fullmatch(text)
    # After a prefill, a list's first item does not start a line.
    first_item = re.search(r"(?<![\w.])1[.)] +\S", text) if 2 in numbers else None
    return ({first_item.start()} if first_item and 1 not in numbers else set()) | {
        item.start("number")
        for item in items
        if (number := int(item["number"][:9])) - 1 in numbers
        or number + 1 in numbers
        or (number == 1 and item["mark"] in (".):" if cut_off else ".)") and not is_lone_sentence)
    }


def _find_mentions(text: str, expected: AnswerFormat, cut_off: bool) -> Iterator[_Mention]:
    """Every number or answer word, except list markers and those inside a quoted sentence."""
    forms = [patterns.NUMBER] if expected.scale else []
    forms += [rf"(?<![^\W_])(?<!\w-)(?a:{re.escape(word)})(?![^\W_])" for word in expected.words]
    ignored = _find_list_markers(text, cut_off)
    for quotation in patterns.QUOTATION.finditer(text):
        word = re.search(r"\w+", quotation[0])
        if word and quotation[0] != text.strip():
            ignored.update(range(quotation.start() + word.end(), quotation.end()))
    for match in re.finditer("|".join(forms), text, re.IGNORECASE):
        start, end = match.span()
        if start in ignored:
            continue
        before = text[:start].lstrip()
        prefix = re.sub(r"[ \t]+", " ", before[-CONTEXT_CHARACTERS:])
        line, line_break, remainder = text[end:].partition("\n")
        suffix = line[:CONTEXT_CHARACTERS]
        word_value = expected.words.get(match[0].casefold())
        yield _Mention(
            value=float(match[0]) if word_value is None else word_value,
            start=start,
            end=end,
            prefix=prefix,
            suffix=suffix,
            is_word=word_value is not None,
            is_first=len(before) <= CONTEXT_CHARACTERS,
            is_last_line=not (cut_off or re.search(r"\w", remainder)),
            is_truncated=cut_off and not (line_break or patterns.TERMINATED_SUFFIX.match(suffix)),
        )


def _rank_mention(mention: _Mention, expected: AnswerFormat, cut_off: bool) -> _Rank:
    prefix = mention.prefix
    if expected.label:
        is_labelled = re.search(expected.label + patterns.SEPARATOR, prefix, re.IGNORECASE)
        return _Rank.FINAL if is_labelled else _Rank.NONE
    rank = _rank_by_prefix(mention, expected, cut_off)
    if not (label := patterns.ANSWER_PREFIX.search(prefix)) or rank == _Rank.MARKED:
        return rank
    if label["verb"] or not mention.is_word:
        return _Rank.NONE if cut_off and rank == _Rank.FINAL else min(rank, _Rank.ANSWER)
    return rank


def _rank_by_prefix(mention: _Mention, expected: AnswerFormat, cut_off: bool) -> _Rank:
    prefix = mention.prefix
    marker = patterns.MARKER_PREFIX.search(prefix)
    if marker and (not marker["brackets"] or mention.suffix.lstrip(" *").startswith("]]")):
        return _Rank.MARKED
    if patterns.FINAL_PREFIX.search(prefix):
        return _Rank.FINAL
    if mention.is_first and patterns.LEADING_LABEL_PREFIX.match(prefix):
        return _Rank.DIRECT
    if mention.is_first and patterns.DECORATION_PREFIX.match(prefix):
        return _Rank.DIRECT if mention.is_complete else _Rank.NONE
    # Any other value may be a partial result, and the answer may be in the part that was cut off.
    return _Rank.NONE if cut_off else _rank_inner_mention(mention, expected)


def _rank_inner_mention(mention: _Mention, expected: AnswerFormat) -> _Rank:
    prefix = mention.prefix
    if label := patterns.LABEL_PREFIX.search(prefix):
        if not label["name"] or label["name"].casefold() in ("my", "the"):
            return _Rank.DIRECT
        return _Rank.NONE if patterns.OTHER_QUANTITY.search(label["name"]) else _Rank.QUALIFIED
    if not mention.is_complete:
        return _Rank.NONE
    if mention.ends_reply and patterns.BOXED_PREFIX.search(prefix):
        return _Rank.NONE if mention.is_hypothetical else _Rank.ANSWER
    if patterns.PROSE_PREFIX.search(prefix):
        return _Rank.NONE if mention.is_hypothetical else _Rank.PROSE
    if name := patterns.NAME_PREFIX.search(prefix):
        # "Errors: no" may answer the opposite of the question, so a word needs a known label.
        starts_reply = mention.is_first and patterns.DECORATION_PREFIX.match(prefix[: name.start()])
        is_aspect = starts_reply and not mention.is_word and _is_aspect(name["name"], expected)
        return _Rank.NAMED if is_aspect else _Rank.NONE
    follows_statement = not patterns.UNFINISHED_PREFIX.search(prefix)
    if mention.is_last_line and mention.is_alone_on_line and follows_statement:
        return _Rank.DIRECT
    return _Rank.NONE


def _is_aspect(name: str, expected: AnswerFormat) -> bool:
    """Whether `name` may be what is rated, as "Clarity" may and "Errors" or "Confidence" not."""
    name = name.replace("_", " ")
    if f"its {name} from".casefold() in expected.question.casefold():
        return True
    # Another aspect's name is absent from the question. So is "score" in another language.
    if expected.question and name.isascii() and name.casefold() not in expected.question.casefold():
        return False
    return not (patterns.OTHER_QUANTITY.search(name) or patterns.PLURAL_NOUN.search(name))


def _is_named(mention: _Mention) -> bool:
    return bool(patterns.NAME_PREFIX.search(mention.prefix))


def _is_valid(mention: _Mention, expected: AnswerFormat) -> bool:
    starts_sentence = not mention.is_word and patterns.SENTENCE_SUFFIX.match(mention.suffix)
    if mention.is_truncated or not (mention.is_complete or starts_sentence):
        return False
    if mention.is_word or not expected.scale:
        return True
    is_on_scale = expected.scale[0] <= mention.value <= expected.scale[1]
    return is_on_scale and not patterns.INVALID_PREFIX.search(mention.prefix)


def _contradicts_answer(
    mention: _Mention, answer: _Mention, text: str, expected: AnswerFormat
) -> bool:
    """Whether a later value corrects the answer or offers an alternative to it."""
    if mention.value == answer.value or not mention.is_complete:
        return False
    between = text[answer.end : mention.start]
    is_corrected = bool(patterns.CORRECTION.search(between[-CONTEXT_CHARACTERS:]))
    if mention.is_truncated and not is_corrected and re.search(r"\w", between):
        return False
    if not expected.label and _rank_mention(mention, expected, cut_off=False) == _Rank.ANSWER:
        return True
    if _is_named(mention):
        # "Score B" belongs to the other text of a pair, whatever the reasoning before it says.
        return is_corrected and not re.search(r"(?i:\bscore) [AB]\W*\Z", mention.prefix)
    # After the line of a required label, a reply may go on to reason about another text.
    if expected.label and "\n" in between and not is_corrected:
        return False
    if mention.is_hypothetical and not is_corrected:
        return False
    if mention.is_alone_on_line or patterns.PROSE_PREFIX.search(mention.prefix):
        return True
    if patterns.SCORE_LIKE_PREFIX.search(mention.prefix):
        return True
    sentence = patterns.SENTENCE_END.split(between)[-1]
    is_doubted = patterns.DOUBT.search(sentence) or not re.search(r"\w", sentence)
    return bool((is_corrected or is_doubted) and patterns.UNATTACHED_PREFIX.search(mention.prefix))


def parse_choice(reply: str, question: Question, cut_off: bool = False) -> Answer | None:
    """The answer to a criterion's question. Its value is an index into `question.answers`."""
    answers, prompt = question.answers, question.prompt
    if not answers[0].isdigit():
        words = {word.casefold(): index for index, word in enumerate(answers)}
        return parse_answer(reply, AnswerFormat(words=words, opening=prompt.opening), cut_off)
    low, high = int(answers[0]), int(answers[-1])
    expected = AnswerFormat(
        (low, high), opening=prompt.opening, question=prompt.message.rpartition("</")[2]
    )
    answer = parse_answer(reply, expected, cut_off)
    if not (answer and answer.value.is_integer()):
        return None
    return Answer(answer.value - low, answer.start, answer.end)


def judgment_from_text(text: str, question: Question, cut_off: bool = False) -> Judgment:
    if not (answer := parse_choice(text, question, cut_off)):
        return UNREADABLE
    return Judgment(tuple(float(index == answer.value) for index in range(len(question.answers))))
