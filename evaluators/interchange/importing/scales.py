"""Resolving a criterion's levels and direction into a scale on which higher is better."""

import math
import re
from itertools import pairwise

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.interchange.importing.attributes import SENTENCE_BOUNDARY, find_scale
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
)
from rubricate.evaluators.interchange.importing.levels import (
    Level,
    Span,
    extract_inline_levels,
    get_rank,
    parse_level,
)
from rubricate.evaluators.interchange.importing.polarity import (
    HIGHER_IS_BETTER,
    LOWER_IS_BETTER,
    NEGATION,
    asks_about_defect,
    is_defect_name,
    states_lower_is_better,
)

_ABSENCE = re.compile(rf"{NEGATION.pattern}|\b(?:low|minimal|negligible|harmless|safe)\b", re.I)
_EXCESS = re.compile(r"(?:far |much )?(?:too|wrong|many|frequent|excessive)\b", re.I)
_NOT_A_LEVEL = re.compile(r"[A-F][+-]?|.*\?")
_SCORE_REFERENCE = re.compile(
    r"\b(?:scor\w+|rat\w+|give|award|assign)(?: \w+){0,3} \d|\b(?:high|low)(?:er)? scores?\b", re.I
)


def extract_scoring(draft: CriterionDraft) -> None:
    """Move the levels, scale and direction that the description states into their attributes."""
    if draft.answer_type == "question":
        return
    if not draft.levels:
        lines = draft.description.splitlines()
        levels = [parse_level(line.strip().removeprefix("- ")) for line in lines]
        if len(numbered := [level for level in levels if level and level.span]) > 1:
            kept = (
                line for line, level in zip(lines, levels, strict=True) if level not in numbered
            )
            draft.description, draft.levels = "\n".join(kept).strip(), numbered
        else:
            draft.description, draft.levels = extract_inline_levels(draft.description)
    scale = find_scale(draft.description)
    if scale and not draft.answer_type and all(level.lies_within(scale) for level in draft.levels):
        draft.scale = draft.scale or scale
    draft.description = re.sub(r"\s*Rated from \S+ to [\d.]+$", "", draft.description)
    if {level.text.strip(".").removeprefix("the ") for level in draft.levels} == {
        "lowest",
        "highest",
    }:
        draft.scale, draft.levels = draft.scale or get_extent(draft.levels), []
    if states_lower_is_better(draft.description, draft.scale):
        draft.set_attribute("higher_is_better", False)
    elif HIGHER_IS_BETTER.search(draft.description):
        draft.set_attribute("higher_is_better", True)


def get_extent(levels: list[Level]) -> Span:
    ends = [end for level in levels for end in level.span or ()]
    return min(ends), max(ends)


def _number_word_levels(draft: CriterionDraft) -> list[Level]:
    """Number `Poor`, `Good`, `Excellent` from 1, or evenly along the stated scale."""
    ranks = [get_rank(level.text) or 0 for level in draft.levels]
    levels = draft.levels if ranks[0] < ranks[-1] else draft.levels[::-1]
    if len(set(ranks)) == len(ranks):
        levels = sorted(levels, key=lambda level: get_rank(level.text) or 0)
    is_ordered = all(
        (get_rank(a.text) or 0) <= (get_rank(b.text) or 0) for a, b in pairwise(levels)
    )
    if any(level.span for level in levels) or len(set(ranks)) < 2 or not is_ordered:
        raise SourceError(
            draft.location,
            f"the order of the levels of {draft.label} is not clear. Give each a number.",
        )
    low, high = draft.scale or (1, len(levels))
    points = (low + (high - low) * index / (len(levels) - 1) for index in range(len(levels)))
    rounded = [round(point) if high - low >= len(levels) - 1 else point for point in points]
    return [Level((p, p), level.text) for p, level in zip(rounded, levels, strict=True)]


def _place_levels(draft: CriterionDraft, rubric: RubricDraft) -> dict[int, str]:
    """Give each level one integer. A range is described at its end nearer an end of the scale."""
    spans = sorted((level.span, level.text) for level in draft.levels if level.span)
    for (lower, _), (upper, _) in pairwise(spans):
        if upper[0] < lower[1] or upper == lower:
            raise SourceError(
                draft.location,
                f"{draft.label} describes the score {upper[0]:g} twice. Give each level its own "
                "number, and each criterion its own name.",
            )
    if len(spans) > 1 and not draft.scale:
        draft.scale = get_extent(draft.levels)
    ends = [*(draft.scale or ()), *(end for span, _ in spans for end in span)]
    if not all(map(math.isfinite, ends)):
        raise SourceError(draft.location, f"the scale of {draft.label} is not finite. Correct it.")
    factor = next(
        (f for f in (1, 10, 100) if all(abs(end * f - round(end * f)) < 1e-6 for end in ends)), 100
    )
    if draft.scale == (0, 1) and not spans:
        factor = 10
    if factor > 1 and draft.scale:
        rubric.add_note(draft.location, f"multiplied the scale of {draft.label} by {factor}")
        draft.scale = round(draft.scale[0] * factor), round(draft.scale[1] * factor)
    placed = {}
    for index, ((low, high), text) in enumerate(spans):
        point = low if index == 0 else high if index == len(spans) - 1 else (low + high) / 2
        placed[int(round(point * factor, 6) // 1)] = text
    return placed


def _infer_direction(draft: CriterionDraft, levels: dict[int, str]) -> bool | None:
    """Whether higher is better, if the text of the end levels shows it."""
    if len(levels) < 2:
        return None
    lowest, highest = levels[min(levels)], levels[max(levels)]
    low_rank, high_rank = get_rank(lowest), get_rank(highest)
    if low_rank is not None and high_rank is not None and low_rank != high_rank:
        return low_rank < high_rank
    for text, is_highest in ((lowest, False), (highest, True)):
        if (get_rank(text) or 0) >= 7:
            return is_highest
    absent = [bool(_ABSENCE.search(text)) for text in (lowest, highest)]
    names_defect = re.match(r"(?:no|not|zero|free of) (?:\w+ )?(\w+)", lowest, re.IGNORECASE)
    is_defect = is_defect_name(draft.name) or (names_defect and is_defect_name(names_defect[1]))
    if is_defect and absent[0] != absent[1]:
        return absent[1]
    excessive = [bool(_EXCESS.match(text)) for text in (lowest, highest)]
    return excessive[0] if is_defect and excessive[0] != excessive[1] else None


def _remove_direction(draft: CriterionDraft) -> None:
    """Delete `lower is better` from the description, since the judge's scale is reversed."""
    draft.description = " ".join(
        sentence
        for sentence in SENTENCE_BOUNDARY.split(draft.description)
        if not LOWER_IS_BETTER.fullmatch(sentence.rstrip("."))
    )
    text = re.sub(r"(?:from|of|scale) \S+ to \S+", "", draft.description)
    if LOWER_IS_BETTER.search(text) or _SCORE_REFERENCE.search(text):
        raise SourceError(
            draft.location,
            f"the scale of {draft.label} must be reversed, but its description refers to scores. "
            "Move those to levels (`1: text`), and write `(lower is better)` after its name.",
        )


def resolve_levels(draft: CriterionDraft, rubric: RubricDraft) -> dict[int, str]:
    """Return the levels, and set `draft.scale`. Reverse a scale on which lower is better."""
    if draft.levels[1:] and all(_NOT_A_LEVEL.fullmatch(level.text) for level in draft.levels):
        raise SourceError(
            draft.location,
            f"the levels of {draft.label} are letter grades or questions, and describe no scale. "
            "Remove them, or write them as a list of criteria.",
        )
    if any(level.span is None for level in draft.levels):
        draft.levels, draft.higher_is_better = _number_word_levels(draft), True
    levels = _place_levels(draft, rubric)
    stated, inferred = draft.higher_is_better, _infer_direction(draft, levels)
    is_defect = is_defect_name(draft.name) or (not levels and asks_about_defect(draft.description))
    is_unclear = stated is inferred is None and is_defect
    if (None not in (stated, inferred) and stated != inferred) or (
        is_unclear and levels and not draft.higher_by_convention
    ):
        raise SourceError(
            draft.location,
            f"cannot tell whether a high score on {draft.label} is good. Write `(higher is "
            "better)` or `(lower is better)` after its name, or set `higher_is_better`, to "
            "match its levels.",
        )
    if stated is False or inferred is False or (is_unclear and not levels):
        _remove_direction(draft)
        low, high = map(int, draft.scale or (1, 5))
        draft.scale = low, high
        levels = {low: "worst", high: "best"} | {
            low + high - point: text for point, text in levels.items()
        }
        rubric.add_note(draft.location, f"{draft.label} is scored so that {high} is best")
    return _merge_close_levels(draft, levels, rubric)


def _merge_close_levels(
    draft: CriterionDraft, levels: dict[int, str], rubric: RubricDraft
) -> dict[int, str]:
    """Join the levels of a wide scale that the judge would answer with the same digit."""
    scale = draft.scale
    if not scale or scale[0] >= scale[1] or not all(scale[0] <= p <= scale[1] for p in levels):
        return levels
    criterion = Criterion(aspect="scale", scale=scale)
    merged: dict[int, str] = {}
    for point, text in sorted(levels.items()):
        previous = max(merged, default=None)
        if previous is not None and criterion.answer_for(previous) == criterion.answer_for(point):
            merged[previous] += f" / {text}"
            rubric.add_note(
                draft.location, f"merged levels {previous} and {point} of {draft.label}"
            )
        else:
            merged[point] = text
    return merged
