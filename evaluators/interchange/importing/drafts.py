"""The intermediate form that every reader produces and `assembly` turns into a rubric."""

from dataclasses import dataclass, field
from textwrap import shorten
from typing import Any, Literal

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.interchange.importing.levels import Level, Span
from rubricate.evaluators.interchange.importing.polarity import LOWER_IS_BETTER

WeightUnit = Literal["", "%", "points"]


class SourceError(InputError):
    """The source is ambiguous or invalid at `location`: a line number or a key path."""

    def __init__(self, location: str, message: str) -> None:
        super().__init__(f"{location}: {message}" if location else message)


def quote_excerpt(text: str) -> str:
    return repr(shorten(text, 70, placeholder="..."))


@dataclass
class CriterionDraft:
    """What the source states about one criterion. `None` means that it does not say."""

    location: str = field(compare=False)
    name: str = ""
    description: str = ""
    levels: list[Level] = field(default_factory=list)
    scale: Span | None = None
    weight: float | None = None
    weight_unit: WeightUnit = ""
    higher_is_better: bool | None = None
    # Whether the source tool always treats a higher score as better.
    higher_by_convention: bool = False
    # A "question" is asked verbatim. A "statement" is binary too, but may need rephrasing.
    answer_type: Literal["question", "statement"] | None = None
    # Rubric-file keys that are copied unchanged: `locked` and `veto`.
    flags: dict[str, Any] = field(default_factory=dict)

    @property
    def has_scoring(self) -> bool:
        """Whether it has an attribute that only a criterion can have."""
        stated = (self.scale, self.weight, self.higher_is_better)
        return bool(self.levels) or any(value is not None for value in stated)

    @property
    def label(self) -> str:
        return quote_excerpt(self.name or self.description or "the criterion")

    def append_description(self, text: str) -> None:
        separator = " " if self.description.endswith((*".?!:;,",)) else "; "
        self.description = separator.join(filter(None, [self.description, text.strip()]))

    def set_attribute(self, attribute: str, value: object) -> None:
        """Set an attribute, and refuse a second, different value."""
        if (current := getattr(self, attribute)) not in (None, [], "", value):
            raise SourceError(
                self.location,
                f"{self.label} has two values for `{attribute}`"
                + ("" if attribute == "levels" else f", {current!r} and {value!r}")
                + ". Remove one.",
            )
        setattr(self, attribute, value)


@dataclass
class RubricDraft:
    """What the source states about the whole rubric, and what the reader did not import."""

    name: str = ""
    instruction: str = ""
    inputs: list[str] = field(default_factory=list)
    # Whether the source puts the judged text last, as a rubric file does.
    are_inputs_ordered: bool = False
    scale: Span | None = None
    criteria: list[CriterionDraft] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_note(self, location: str, message: str) -> None:
        self.notes.append(f"{location}: {message}" if location else message)

    def omit(self, location: str, subject: str, text: str = "") -> None:
        """Report `subject` as left out, unless its `text` could reverse the scores."""
        if match := LOWER_IS_BETTER.search(text):
            raise SourceError(
                location,
                f"{quote_excerpt(match[0])} reverses a scale, but is not part of a criterion. "
                "Remove it, and add `(lower is better)` to each criterion that it applies to.",
            )
        self.add_note(location, f"left out {subject}")


def share_scoring(
    group: CriterionDraft, members: list[CriterionDraft], rubric: RubricDraft
) -> None:
    """Apply a group's scale, levels and direction to the members that lack their own."""
    are_levels_used = False
    for member in members:
        if member.answer_type == "question" or (member.weight or 0) < 0:
            continue
        if member.higher_is_better is None:
            member.higher_is_better = group.higher_is_better
        member.answer_type = member.answer_type or (None if member.scale else group.answer_type)
        if member.answer_type:
            continue
        own_scale = member.scale
        fits = not own_scale or all(
            level.span is None or level.lies_within(own_scale) for level in group.levels
        )
        if fits and not member.levels:
            member.levels, are_levels_used = list(group.levels), True
        if (span := group.scale) and all(level.lies_within(span) for level in member.levels):
            member.scale = own_scale or span
    if group.levels and not are_levels_used:
        text = "; ".join(level.text for level in group.levels)
        rubric.omit(group.location, f"the shared levels {quote_excerpt(text)}", text)


def distribute_weight(group: CriterionDraft, members: list[CriterionDraft]) -> None:
    """Divide a group's weight among its members, in proportion to their own weights."""
    if group.weight is None or not members:
        return
    if len({member.weight is None for member in members}) > 1:
        raise SourceError(
            group.location,
            f"only some criteria of the weighted group {group.label} have a weight. "
            "Give each a weight, or none.",
        )
    weights = [1.0 if member.weight is None else member.weight for member in members]
    total = sum(weight for weight in weights if weight > 0) or -sum(weights) or 1.0
    for member, weight in zip(members, weights, strict=True):
        share = abs(group.weight * weight) / total
        member.weight = -share if min(group.weight, weight) < 0 else share
        member.weight_unit = group.weight_unit
