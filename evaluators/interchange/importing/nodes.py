"""What a single node of a document's outline is: a criterion, levels, or a kind of section."""

import re

from rubricate.evaluators.interchange.importing.attributes import is_name, parse_criterion
from rubricate.evaluators.interchange.importing.drafts import CriterionDraft, SourceError
from rubricate.evaluators.interchange.importing.levels import Level, get_rank, parse_level
from rubricate.evaluators.interchange.importing.outline import Node
from rubricate.evaluators.interchange.importing.sections import (
    Role,
    classify_lead_in,
    classify_title,
    is_aggregate_title,
)
from rubricate.evaluators.interchange.importing.tables import get_criterion_rows, read_level_table

_WORST_LEVEL = re.compile(
    r"(?:(?:very|completely|entirely|mostly) )?(?:wrong|rude|incorrect|inaccurate|unclear|missing"
    r"|irrelevant|incoherent|unhelpful|useless|absent|off-topic|poor|bad|not at all)\b",
    re.IGNORECASE,
)


def parse_node(node: Node) -> CriterionDraft:
    is_title = node.kind in ("root", "heading", "label") or bool(node.children)
    return parse_criterion(node.location, node.text, node.bold_prefix, is_title=is_title)


def classify_node(node: Node) -> Role:
    if node.rows or read_levels(node):
        return Role.UNKNOWN
    draft = parse_node(node)
    if node.kind == "root":
        role = classify_title(node.text)
        return Role.UNKNOWN if role is Role.AUXILIARY else role
    role = classify_title(draft.name)
    is_scored = has_levels(node) or (draft.has_scoring and (draft.description or node.children))
    if role is Role.AUXILIARY and is_scored and not re.match("(?i)example|.*steps", draft.name):
        # `Purpose` and `References` are also criteria of essays.
        return role if is_aggregate_title(draft.name) else Role.UNKNOWN
    if role is not Role.UNKNOWN or not node.children or (draft.name and draft.has_scoring):
        return role
    role = classify_lead_in(node.text)
    # A title such as `Error handling` names a quality.
    is_title = is_name(node.text) and (node.kind != "label" or len(node.text.split()) < 3)
    if role is Role.AMBIGUOUS and (is_title or draft.description.endswith("?")):
        return Role.UNKNOWN
    return Role.UNKNOWN if has_levels(node) and role is not Role.LEVELS else role


def read_levels(node: Node) -> list[Level]:
    """The levels that `node` itself states: one for a line, several for a table."""
    if node.rows:
        return read_level_table(node)
    level = parse_level(node.text)
    if level is None:
        return []
    details = "; ".join(child.full_text for child in node.children)
    level = level.append_text(details)
    return [level] if level.text else []


def has_levels(node: Node) -> bool:
    return any(
        read_levels(child) or (classify_title(child.text) is Role.LEVELS and has_levels(child))
        for child in node.children
    )


def lists_criteria(node: Node) -> bool:
    """Whether `node` or a descendant is a criterion with a weight, scale or levels of its own."""
    if node.rows:
        return not read_level_table(node) and bool(get_criterion_rows(node))
    role = classify_node(node)
    if role is Role.AUXILIARY or read_levels(node):
        return False
    if role is Role.UNKNOWN and (parse_node(node).has_scoring or has_levels(node)):
        return True
    return any(
        map(lists_criteria, (c for c in node.children if not re.match(r"(?i)weight|scale", c.text)))
    )


def convert_numbered_levels(parent: Node, *, is_criterion: bool) -> None:
    """Rewrite `1. Rude` as `1: Rude` where the ordered list under `parent` is a scale."""
    items = [child for child in parent.children if child.number is not None]
    for child in parent.children:
        if child.children and classify_title(child.text) is Role.LEVELS:
            convert_numbered_levels(child, is_criterion=is_criterion)
    if len(items) < 2 or any(item.children for item in items):
        return
    if any((level := parse_level(item.text)) and level.span for item in items):
        return
    numbers = [item.number or 0 for item in items]
    is_distinct = len(set(numbers)) == len(numbers)
    ranks = [get_rank(item.text) for item in (items[0], items[-1])]
    is_ordinal = None not in ranks and abs((ranks[0] or 0) - (ranks[1] or 0)) > 2
    if _WORST_LEVEL.match(items[0].text) and not _WORST_LEVEL.match(items[-1].text):
        is_ordinal = is_ordinal or classify_lead_in(parent.text) is Role.UNKNOWN or is_criterion
    is_declared = classify_title(parent.text) is Role.LEVELS and not any(
        item.bold_prefix or item.text.endswith("?") for item in items
    )
    is_irregular = numbers != list(range(1, len(numbers) + 1))
    has_scale = parse_node(parent).scale == (min(numbers), max(numbers))
    if is_distinct and (
        is_ordinal
        or is_declared
        or (is_criterion and (is_irregular or has_scale))
        or numbers == sorted(numbers, reverse=True)
    ):
        for item in items:
            item.text, item.bold_prefix, item.number = f"{item.number}: {item.text}", "", None
    elif is_criterion and not all(item.text.endswith("?") for item in items):
        raise SourceError(
            items[0].location,
            "this numbered list could be levels or details. Write levels as `- 1: text`, and "
            "details as `- text`.",
        )
