"""Reading one criterion of a text document, with the levels and details under it."""

import re

from rubricate.evaluators.interchange.importing.attributes import (
    apply_attributes,
    apply_title_attributes,
    strip_attributes,
)
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    quote_excerpt,
)
from rubricate.evaluators.interchange.importing.levels import parse_level_label
from rubricate.evaluators.interchange.importing.nodes import (
    classify_node,
    convert_numbered_levels,
    parse_node,
    read_levels,
)
from rubricate.evaluators.interchange.importing.outline import Node
from rubricate.evaluators.interchange.importing.sections import Role, classify_title

DETAIL_PREFIX = re.compile(r"^(?:description|definition|question|tip ?\d+):\s*", re.IGNORECASE)
_TOTAL = re.compile(r"total(?: score| points)?: *[\d.]+ ?(?:%|points|pts|marks)?", re.IGNORECASE)
NAME_FIELD = re.compile(r"(?:theme|name|criterion|aspect):\s*(.+)", re.IGNORECASE)


def mark_entries(nodes: list[Node]) -> None:
    """Set `is_entry` and `is_detail`, which decide how the lines of plain text nest."""
    for node in (node for node in nodes if node.kind in ("text", "label")):
        if read_levels(node) or is_attribute_line(node) or DETAIL_PREFIX.match(node.text):
            node.is_detail = True
        elif node.kind == "text":
            draft = parse_node(node)
            is_named = draft.name and draft.has_scoring and classify_node(node) is Role.UNKNOWN
            if is_named or NAME_FIELD.match(node.text):
                node.kind, node.is_entry = "label", True


def strip_square_brackets(text: str) -> str:
    """Prometheus writes a criterion as `[text]`."""
    return re.sub(r"^\[([^\[\]]+)\]$", r"\1", text)


def is_attribute_line(node: Node) -> bool:
    return not node.children and apply_attributes(CriterionDraft(node.location), node.text)


def omit_nodes(nodes: list[Node], rubric: RubricDraft) -> None:
    first, text = nodes[0], " ".join(node.full_text for node in nodes)
    subject = "the section" if first.children else "the list" if nodes[1:] else "the text"
    subject = "a table" if first.rows else f"{subject} {quote_excerpt(first.text)}"
    rubric.omit(first.location, subject, text)


def read_criterion(node: Node, rubric: RubricDraft) -> CriterionDraft:
    draft = parse_node(node)
    convert_numbered_levels(node, is_criterion=True)
    for child in node.children if node.kind == "label" else ():
        if child.kind == "label" and classify_node(child) in (Role.DEFECTS, Role.VETOES):
            raise SourceError(
                child.location,
                f"{quote_excerpt(child.text)} could belong to {draft.label} or to the whole "
                "rubric. Use `#` headings to show the structure.",
            )
    read_details(draft, node.children, rubric)
    role = classify_title(draft.name)
    is_prohibition = role is Role.DEFECTS and not draft.name.endswith("s") and draft.description
    if is_prohibition and not draft.has_scoring:
        # In `Avoid: jargon`, the first word is part of the requirement.
        draft.name, draft.description = "", f"{draft.name} {draft.description}"
    elif role is Role.CRITERIA and re.search("rubric|criteri", draft.name, re.IGNORECASE):
        draft.name = ""
    return draft


def read_details(draft: CriterionDraft, nodes: list[Node], rubric: RubricDraft) -> None:
    """Read what stands under a criterion: levels, attributes and more of its description."""
    levels = [read_levels(node) for node in nodes]
    indexes = [index for index, item in enumerate(levels) if item]
    for index, node in enumerate(nodes):
        role = classify_node(node)
        has_word_levels = any(level.span is None for item in levels for level in item)
        if levels[index]:
            draft.levels += levels[index]
            for title in node.rows[0] if node.rows else ():
                if not parse_level_label(title):
                    apply_title_attributes([draft], title, node.location, rubric)
        elif node.rows or (
            node.kind == "item"
            and indexes
            and (indexes[0] < index < indexes[-1] or (has_word_levels and parse_node(node).name))
            and nodes[indexes[0]].kind == "item"
            and not is_attribute_line(node)
            and not DETAIL_PREFIX.match(node.text)
        ):
            raise SourceError(
                node.location,
                f"{quote_excerpt(node.full_text)} is not recognized as levels of {draft.label}. "
                "Write each level as `NUMBER: text`, or use the columns Score and Description.",
            )
        elif is_attribute_line(node):
            apply_attributes(draft, node.text)
        elif (match := NAME_FIELD.fullmatch(node.text)) and not draft.name:
            draft.name = strip_attributes(draft, match[1])
            read_details(draft, node.children, rubric)
        elif role in (Role.LEVELS, Role.CRITERIA) and node.children:
            apply_title_attributes([draft], node.text, node.location, rubric)
            if description := parse_node(node).description:
                draft.append_description(description)
            read_details(draft, node.children, rubric)
        elif _TOTAL.fullmatch(node.text) or (
            role is Role.AUXILIARY and node.children and not DETAIL_PREFIX.match(node.text)
        ):
            omit_nodes([node], rubric)
        else:
            draft.append_description(strip_square_brackets(DETAIL_PREFIX.sub("", node.text)))
            read_details(draft, node.children, rubric)
