"""Reading criteria from Markdown or plain text, including judge prompts."""

import re
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby

from rubricate.evaluators.interchange.importing.attributes import (
    apply_attributes,
    is_name,
)
from rubricate.evaluators.interchange.importing.details import (
    DETAIL_PREFIX,
    NAME_FIELD,
    is_attribute_line,
    mark_entries,
    omit_nodes,
    read_criterion,
    read_details,
    strip_square_brackets,
)
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    quote_excerpt,
)
from rubricate.evaluators.interchange.importing.nodes import (
    classify_node,
    convert_numbered_levels,
    has_levels,
    lists_criteria,
    parse_node,
    read_levels,
)
from rubricate.evaluators.interchange.importing.outline import Node, nest_nodes, parse_nodes
from rubricate.evaluators.interchange.importing.prose import (
    apply_header,
    extract_slots,
    is_procedural,
    read_prose,
)
from rubricate.evaluators.interchange.importing.sections import (
    Role,
    classify_title,
    is_grading_step,
)
from rubricate.evaluators.interchange.importing.tables import (
    get_criterion_rows,
    read_criterion_table,
)

_RUBRIC_WORDS = re.compile(r"rubric|criteri|evaluat|\bgrad(?:e|ing)|\bscor|\bjudg|\brat(?:e|ing)\b")
_NOTE_ITEM = re.compile(
    r"(?:notes?|example|total|n\.?b\.?|todo|author|owner|version|last updated)\s*:", re.IGNORECASE
)
_ANSWER_SLOT = re.compile(r":\s*(?:_+|\.{3}|<[^<>]*>|\[[^\[\]]*\])?$")


class Evidence(IntEnum):
    """How clearly a part of a document is criteria. Among siblings, only the clearest are read."""

    LINE = 0
    SECTION = 1
    LIST = 2
    SCORING = 3


@dataclass
class _Candidate:
    nodes: list[Node]
    criteria: list[CriterionDraft]
    evidence: Evidence
    # Questions and defects are criteria whatever their siblings are.
    is_certain: bool = False
    # Whether nothing but its position suggests that a section or line is a criterion.
    is_guess: bool = False


def read_markdown(text: str, rubric: RubricDraft, file_stem: str = "") -> list[CriterionDraft]:
    """Return the criteria, and record the title, instruction, inputs and notes in `rubric`."""
    nodes = extract_slots(parse_nodes(text, rubric), rubric)
    mark_entries(nodes)
    root = nest_nodes(nodes)
    headings = [node for node in nodes if node.kind == "heading"]
    first = root.children[0] if len(root.children) == 1 else None
    if first and first.kind == "heading" and (first.depth == 1 or headings[1:]):
        root = first
        root.kind = "root"
    candidate = _read_group(root, rubric)
    is_weak = candidate.evidence <= Evidence.SECTION and not candidate.is_certain
    is_weak = is_weak and not any(draft.has_scoring for draft in candidate.criteria)
    if is_weak and not _RUBRIC_WORDS.search(f"{file_stem} {text}".casefold()):
        return []
    return candidate.criteria


def _is_group(node: Node, *, is_only_section: bool) -> bool:
    """Whether the children of `node` are criteria, rather than the details of one."""
    children = [child for child in node.children if not read_levels(child)]
    if any(lists_criteria(child) for child in children if not is_attribute_line(child)):
        return True
    if has_levels(node) or not children:
        return False
    if classify_node(node) in (Role.CRITERIA, Role.DEFECTS, Role.VETOES, Role.LEVELS):
        return True
    draft, items = parse_node(node), [child for child in children if child.kind == "item"]
    if node.kind == "item" or NAME_FIELD.match(node.text):
        return False
    if draft.has_scoring:
        return len(items) > 1 and all(item.text.endswith("?") for item in items) and not draft.scale
    if any(is_attribute_line(child) or DETAIL_PREFIX.match(child.text) for child in children):
        return False
    if any(child.kind == "heading" and classify_node(child) is Role.UNKNOWN for child in children):
        return True
    are_criteria = all(item.bold_prefix or item.text.endswith("?") for item in items)
    is_lead_in = not is_name(node.text) or classify_node(node) is Role.AMBIGUOUS
    return bool(items) and (is_only_section or is_lead_in or (are_criteria and len(items) > 1))


def _get_evidence(criteria: list[CriterionDraft], default: Evidence) -> Evidence:
    def is_verdict(draft: CriterionDraft) -> bool:
        return any(level.text.casefold().startswith("pass") for level in draft.levels)

    has_scoring = any(draft.has_scoring and not is_verdict(draft) for draft in criteria)
    return Evidence.SCORING if has_scoring else default


def _read_list(items: list[Node], rubric: RubricDraft) -> _Candidate:
    criteria: list[CriterionDraft] = []
    steps = [item for item in items if is_grading_step(item.text)]
    is_procedure = steps and (items[0].number is not None or len(steps) > 1)
    if is_procedure and not any(map(lists_criteria, items)):
        omit_nodes(items, rubric)
        return _Candidate([], [], Evidence.LINE)
    for item in items:
        is_slot = _ANSWER_SLOT.search(item.text) and not item.children
        is_note = _NOTE_ITEM.match(item.text)
        if item in steps or is_slot or is_note:
            omit_nodes([item], rubric)
        elif _is_group(item, is_only_section=False):
            criteria += _read_group(item, rubric).criteria
        else:
            criteria.append(read_criterion(item, rubric))
    is_certain = all(item.bold_prefix or item.text.endswith("?") for item in items)
    return _Candidate(items, criteria, _get_evidence(criteria, Evidence.LIST), is_certain)


def _attach_levels(
    group: Node, shared: CriterionDraft, prose: list[Node], rubric: RubricDraft
) -> list[Node]:
    """Move levels under the line before them, or into `shared`. Return the other children."""
    runs = [
        (is_levels, list(nodes))
        for is_levels, nodes in groupby(
            group.children,
            lambda node: (
                bool(read_levels(node))
                or (
                    classify_node(node) is Role.LEVELS
                    and has_levels(node)
                    and not _is_group(node, is_only_section=False)
                )
            ),
        )
    ]
    run_count = sum(is_levels for is_levels, _ in runs)
    remaining: list[Node] = []
    for is_levels, nodes in runs:
        previous = remaining[-1] if remaining else None
        if not is_levels:
            remaining += nodes
        elif run_count > 1 and previous and previous.kind != "table":
            previous.children += nodes
        elif run_count > 1:
            raise SourceError(nodes[0].location, "these levels follow no criterion. Name one.")
        elif (
            previous
            and (previous.kind == "item" or (previous.kind == "text" and parse_node(previous).name))
            and classify_node(previous) is Role.UNKNOWN
            and not is_attribute_line(previous)
            and nodes[0].kind in ("item", "text")
        ):
            if previous.kind == "item" and remaining[:-1] and remaining[-2].kind == "item":
                raise SourceError(
                    nodes[0].location,
                    "these levels could belong to the last criterion or to all. Indent them "
                    "under their criterion, or put the line `Scale:` before them.",
                )
            previous.children += nodes
        else:
            scale = CriterionDraft(nodes[0].location)
            read_details(scale, nodes, rubric)
            shared.levels += scale.levels
            for attribute in ("scale", "higher_is_better"):
                if (value := getattr(scale, attribute)) is not None:
                    shared.set_attribute(attribute, value)
            if scale.description:
                prose.append(Node("text", nodes[0].line, text=scale.description))
    return remaining


def _read_group(group: Node, rubric: RubricDraft) -> _Candidate:
    """Read a document, section or item whose children are criteria."""
    header = parse_node(group)
    convert_numbered_levels(group, is_criterion=False)
    prose: list[Node] = []
    children = _attach_levels(group, header, prose, rubric)
    sections = [
        child
        for child in children
        if child.kind in ("heading", "label") and classify_node(child) is not Role.AUXILIARY
    ]
    candidates: list[_Candidate] = []
    for (is_list, _), run in groupby(children, lambda n: (n.kind == "item", n.number is None)):
        nodes = list(run)
        if is_list:
            candidates.append(_read_list(nodes, rubric))
            continue
        for node in nodes:
            if candidate := _read_block(node, rubric, is_only_section=len(sections) == 1):
                candidates.append(candidate)
            elif node.rows or node.children:
                omit_nodes([node], rubric)
            else:
                prose.append(node)
    candidates = [candidate for candidate in candidates if candidate.criteria]
    if (
        header.levels
        and all(c.evidence is Evidence.LINE for c in candidates)
        and (len(candidates) < 2)
    ):
        lines = [*prose, *(node for candidate in candidates for node in candidate.nodes)]
        return _read_holistic_scale(group, header, lines, rubric)
    selected = _select_candidates(group, candidates, prose, rubric)
    criteria = [draft for candidate in selected for draft in candidate.criteria]
    if not any(draft.has_scoring for draft in criteria):
        for table in (node for node in children if node.rows and not get_criterion_rows(node)):
            raise SourceError(
                table.location,
                "the table's layout is not recognized. Title its columns Criterion, Description, "
                "Weight or a level's number.",
            )
    read_prose(group, header, sorted(prose, key=lambda node: node.line), criteria, rubric)
    apply_header(group, header, criteria, rubric)
    evidence = max((candidate.evidence for candidate in selected), default=Evidence.LINE)
    role = classify_node(group)
    is_certain = role in (Role.CRITERIA, Role.DEFECTS, Role.VETOES)
    if role is Role.CRITERIA and group.kind != "root":
        evidence = Evidence.SCORING
    elif role in (Role.DEFECTS, Role.VETOES):
        evidence = Evidence.LINE
    is_certain = is_certain or any(candidate.is_certain for candidate in selected)
    return _Candidate([group], criteria, evidence, is_certain)


def _read_block(node: Node, rubric: RubricDraft, *, is_only_section: bool) -> _Candidate | None:
    """Read a child that is not a list item. `None` if it holds no criterion."""
    if node.rows:
        criteria = read_criterion_table(node, rubric) if get_criterion_rows(node) else []
        return _Candidate([node], criteria, Evidence.SCORING) if criteria else None
    role, draft = classify_node(node), parse_node(node)
    if role is Role.AUXILIARY or is_attribute_line(node):
        return None
    if _is_group(node, is_only_section=is_only_section):
        return _read_group(node, rubric)
    if not node.children:
        if node.kind != "text" and role in (Role.DEFECTS, Role.VETOES, Role.AMBIGUOUS):
            raise SourceError(
                node.location,
                f"nothing is nested under {quote_excerpt(node.text)}, so it is not clear which "
                "criteria are defects. List them under it as `- text`.",
            )
        is_question = draft.description.endswith("?")
        is_title = role in (Role.LEVELS, Role.CRITERIA) and not draft.description
        if _ANSWER_SLOT.search(node.text) or is_title or not (draft.name or is_question):
            return None
    elif node.kind == "label" and not (
        draft.name or has_levels(node) or is_name(node.text) or draft.description.endswith("?")
    ):
        return _read_group(node, rubric)
    criteria = [read_criterion(node, rubric)]
    default = Evidence.SECTION if node.children or node.kind == "heading" else Evidence.LINE
    evidence = Evidence.SCORING if node.is_entry else _get_evidence(criteria, default)
    return _Candidate([node], criteria, evidence, is_guess=evidence <= Evidence.SECTION)


def _select_candidates(
    group: Node, candidates: list[_Candidate], prose: list[Node], rubric: RubricDraft
) -> list[_Candidate]:
    """Keep the clearest candidates. Move weaker lines to `prose`, and report the rest."""
    threshold = max((candidate.evidence for candidate in candidates), default=Evidence.LINE)
    is_declared = group.kind != "root" and classify_node(group) is not Role.UNKNOWN
    if is_declared:
        has_list = any(candidate.nodes[0].kind == "item" for candidate in candidates)
        threshold = min(threshold, Evidence.SECTION if has_list else Evidence.LINE)
    selected = []
    for candidate in candidates:
        if candidate.evidence >= threshold or candidate.is_certain:
            selected.append(candidate)
            if candidate.is_guess and not is_declared:
                [draft] = candidate.criteria
                rubric.add_note(draft.location, f"assumed that {draft.label} is a criterion")
        elif candidate.evidence is Evidence.LINE and not candidate.nodes[0].children:
            prose += candidate.nodes
        else:
            omit_nodes(candidate.nodes, rubric)
    uncertain = [c for c in selected if c.evidence is Evidence.LIST and not c.is_certain]
    if len(uncertain) > 1 and any(c.nodes[0].kind != "heading" for c in uncertain):
        raise SourceError(
            uncertain[1].nodes[0].location,
            "this is a second list, and either could hold the criteria. Put the line `Criteria:` "
            "before each list that does.",
        )
    return selected


def _read_holistic_scale(
    group: Node, header: CriterionDraft, lines: list[Node], rubric: RubricDraft
) -> _Candidate:
    """Levels without criteria: the group itself is the one criterion."""
    if any(level.resembles_weight for level in header.levels) and not any(
        level.span and level.span[0] == 0 for level in header.levels
    ):
        raise SourceError(
            group.location,
            "the points could be levels of one scale or weights of separate criteria. Write "
            "levels as `5: text`, and weighted criteria as `- text (5 points)`.",
        )
    if classify_title(header.name) in (Role.CRITERIA, Role.LEVELS):
        header.name = ""
    for node in sorted(lines, key=lambda node: node.line):
        if is_attribute_line(node):
            apply_attributes(header, node.text)
        elif is_procedural(node.text) or _ANSWER_SLOT.search(node.text):
            omit_nodes([node], rubric)
        else:
            header.append_description(strip_square_brackets(node.text))
    return _Candidate([group], [header], Evidence.SCORING)
