"""Turning a reader's draft into the fields of a rubric file."""

import re
from collections.abc import Sequence
from typing import Any

from rubricate.evaluators.interchange.importing.attributes import find_scale
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    quote_excerpt,
)
from rubricate.evaluators.interchange.importing.own_exports import restore_exported_criteria
from rubricate.evaluators.interchange.importing.polarity import (
    LOWER_IS_BETTER,
    asks_about_defect,
    is_defect_name,
    rules_out_defect,
    states_lower_is_better,
)
from rubricate.evaluators.interchange.importing.scales import (
    extract_scoring,
    get_extent,
    resolve_levels,
)
from rubricate.evaluators.interchange.importing.variables import (
    normalize_input_name,
    order_inputs,
    replace_variables,
)
from rubricate.evaluators.proposer import is_question

GENERATED_NAME_WORDS = 5
STATEMENT_QUESTION = "Does this apply to the response?"

_ANSWER_MARK = re.compile(r"\s*\((yes|no) is better\)$")
_PRIORITY = re.compile(
    r"[(\[](?:\w+ (?:priority|importance)|critical|essential|important|optional|bonus|required"
    r"|mandatory|must|major|minor|high|medium|low)[)\]]",
    re.IGNORECASE,
)
_UNPARSED_WEIGHT = re.compile(
    r"\bweight(?:ed|ing)?(?: is| of| at|:|\s*=|(?= [\d.]+%?\))) *(?:\d|high|low|medium)"
    r"|\bcounts? (?:double|twice)"
    r"|\bdouble[ -]weight|\bworth \d+ ?(?:%(?! off)|points|marks)"
    r"|\b(?:deduct|subtract|lose) [\d.]+ ?(?:%|(?:points?|pts?|marks?|if|for|per|when)\b|\W*$)"
    r"|[(\uff08][^()]{1,12}\s\d+ ?[%\uff05][)\uff09]",
    re.IGNORECASE,
)


def build_rubric_fields(
    rubric: RubricDraft, inputs: Sequence[str] | None, instruction: str | None
) -> dict[str, Any]:
    """`inputs` and `instruction`, if given, replace the source's."""
    drafts = rubric.criteria = _merge_duplicates(rubric)
    for draft in drafts:
        if match := _ANSWER_MARK.search(draft.description):
            draft.description, draft.answer_type = draft.description[: match.start()], "question"
            draft.set_attribute("higher_is_better", match[1] == "yes")
        extract_scoring(draft)
    restore_exported_criteria(rubric)
    _weigh_by_points(drafts)
    _check_weights(rubric)
    if instruction and rubric.instruction not in ("", instruction):
        rubric.omit("", f"the instruction {quote_excerpt(rubric.instruction)}", rubric.instruction)
    elif states_lower_is_better(rubric.instruction, find_scale(rubric.instruction)):
        rubric.omit("instruction", "the instruction", rubric.instruction)
    columns, added = _select_inputs(rubric, inputs), list[str]()
    instruction = instruction or replace_variables(
        "instruction", rubric.instruction, columns, added
    )
    criteria: dict[str, dict[str, Any]] = {}
    for draft in drafts:
        fields = _build_criterion(draft, rubric)
        for texts in (fields, fields.get("levels", {})):
            for key, text in texts.items():
                if isinstance(text, str):
                    texts[key] = replace_variables(draft.location, text, columns, added)
        name = aspect = fields["aspect"]
        for number in range(2, len(criteria) + 2):
            aspect = f"{name} {number}" if aspect in criteria else aspect
        criteria[aspect] = fields | {"aspect": aspect}
    for name in added:
        rubric.add_note("", f"the variable {name!r} is now an input, so the data needs that column")
    scales = {fields["scale"] for fields in criteria.values() if "scale" in fields}
    if len(scales) > 1 and all(draft.weight is None for draft in drafts):
        rubric.add_note("", "the criteria have different scales, and each has the same weight")
    rubric_fields = {
        "name": rubric.name,
        "instruction": instruction,
        "inputs": [*added, *columns],
        "scale": rubric.scale or (scales.pop() if len(scales) == 1 else None),
        "criteria": list(criteria.values()),
    }
    return {key: value for key, value in rubric_fields.items() if value}


def _select_inputs(rubric: RubricDraft, inputs: Sequence[str] | None) -> list[str]:
    stated = rubric.inputs if rubric.are_inputs_ordered else order_inputs(rubric.inputs)
    if not inputs:
        return stated
    if len(inputs) < len(stated):
        given = set(map(normalize_input_name, inputs))
        missing = [name for name in stated[:-1] if normalize_input_name(name) not in given]
        rubric.omit("", f"the inputs {', '.join(missing)}, which the source's judge sees")
    return list(inputs)


def _merge_duplicates(rubric: RubricDraft) -> list[CriterionDraft]:
    """Drop copies, and join a name's entry in a table of weights with its own section."""
    merged: dict[str, CriterionDraft] = {}
    for draft in rubric.criteria:
        if not (draft.name or draft.description or draft.levels):
            raise SourceError(draft.location, "the criterion has no text. Describe or remove it.")
        key = draft.name.casefold() or draft.description
        first = merged.setdefault(key, draft)
        if first is draft:
            continue
        if first == draft:
            rubric.omit(draft.location, f"a second copy of {draft.label}")
        elif draft.name and (
            not (first.levels or first.description)
            or not (draft.levels or draft.description)
            or (bool(first.levels) != bool(draft.levels) and None in (first.weight, draft.weight))
        ):
            first.append_description(draft.description)
            first.weight_unit = first.weight_unit or draft.weight_unit
            for attribute in ("levels", "scale", "weight", "higher_is_better", "answer_type"):
                if (value := getattr(draft, attribute)) not in (None, []):
                    first.set_attribute(attribute, value)
        else:
            merged[f"{key} {len(merged)} {draft.location}"] = draft
    return list(merged.values())


def _weigh_by_points(drafts: list[CriterionDraft]) -> None:
    """Levels in points are added up, so a criterion's weight is its range of points."""
    if drafts[1:] and all(
        draft.weight is None and draft.levels and all(lv.resembles_weight for lv in draft.levels)
        for draft in drafts
    ):
        for draft in drafts:
            low, high = get_extent(draft.levels)
            draft.weight = high - low


def _check_weights(rubric: RubricDraft) -> None:
    weighted = [draft for draft in rubric.criteria if draft.weight]
    weights = [abs(draft.weight or 0) for draft in weighted]
    units = {draft.weight_unit for draft in weighted}
    for draft in rubric.criteria:
        if draft.weight is not None:
            continue
        if match := _UNPARSED_WEIGHT.search(f"{draft.name} {draft.description}"):
            raise SourceError(
                draft.location,
                f"{match[0]!r} in {draft.label} looks like a weight. Write it as `(weight 2)`.",
            )
        if match := _PRIORITY.search(f"{draft.name} {draft.description}"):
            rubric.add_note(
                draft.location, f"{match[0]} does not change the weight of {draft.label}"
            )
        # The default of 1 suits multipliers such as `weight 2`, but not shares or points.
        if units - {""} or (weights and (max(weights) < 1 or max(weights) >= 10)):
            raise SourceError(
                draft.location,
                f"{draft.label} has no weight, and {weighted[0].label} has one. Give it a weight.",
            )
    if "%" in units and len(units) > 1:
        raise SourceError("", "only some weights are percentages. Use one unit for all.")
    if units == {"%"} and abs(sum(weights) - 100) > max(1, len(weights) / 2):
        rubric.add_note("", f"the weights add up to {sum(weights):g}%, and are used as proportions")


def _build_criterion(draft: CriterionDraft, rubric: RubricDraft) -> dict[str, Any]:
    words = re.sub(r"\{\{ '(\{+)' \}\}|[{}]", " ", draft.description).split()
    name = draft.name or " ".join(words[:GENERATED_NAME_WORDS]).rstrip(".,:;?") or "Quality"
    weight = 1.0 if draft.weight is None else draft.weight
    fields = {"aspect": name, "weight": abs(weight)} | draft.flags
    if weight < 0 and not any(level.span and level.span[0] < 0 for level in draft.levels):
        draft.set_attribute("higher_is_better", False)
    text = draft.description or draft.name
    if not _is_binary(draft, text):
        fields["levels"] = resolve_levels(draft, rubric)
        scale = {"scale": draft.scale} if draft.scale else {}
        return fields | scale | {"description": draft.description}
    if draft.higher_is_better is None and not draft.higher_by_convention:
        _infer_good_answer(draft, text, rubric)
    if draft.answer_type != "question" and not text.endswith(("?", "\uff1f")):
        text = f"{STATEMENT_QUESTION} {text}"
    kind = "flaw" if draft.higher_is_better is False else "yes_no"
    return fields | {"kind": kind, "description": text}


def _is_binary(draft: CriterionDraft, text: str) -> bool:
    if draft.levels or draft.answer_type or draft.scale:
        return bool(draft.answer_type and not draft.levels)
    if text.endswith("?") and (text.count("?") > 1 or re.match(r"(?:How|What|To what) ", text)):
        return False
    is_defect = draft.higher_is_better is False and not LOWER_IS_BETTER.search(text)
    is_quantity = re.match(r"how |the (?:amount|degree|extent|number) ", text, re.IGNORECASE)
    return is_question(text) or asks_about_defect(text) or (is_defect and not is_quantity)


def _infer_good_answer(draft: CriterionDraft, question: str, rubric: RubricDraft) -> None:
    """Yes is the good answer unless the question or the name is about a defect."""
    signs = asks_about_defect(question), is_defect_name(draft.name)
    if all(signs):
        draft.higher_is_better = False
        rubric.add_note(draft.location, f"{draft.label} is scored so that no is the good answer")
    elif any(signs) and not rules_out_defect(question):
        raise SourceError(
            draft.location,
            f"cannot tell whether yes is the good answer to {quote_excerpt(question)}. "
            "Add `(no is better)` or `(yes is better)` after it.",
        )
