"""The text around criteria: input slots, shared scales, procedures and defect lead-ins."""

import re
from itertools import zip_longest

from rubricate.evaluators.criterion import fits_one_digit
from rubricate.evaluators.interchange.importing.attributes import (
    SENTENCE_BOUNDARY,
    apply_attributes,
    apply_title_attributes,
    find_scale,
)
from rubricate.evaluators.interchange.importing.details import is_attribute_line
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    distribute_weight,
    quote_excerpt,
    share_scoring,
)
from rubricate.evaluators.interchange.importing.levels import extract_inline_levels
from rubricate.evaluators.interchange.importing.nodes import classify_node
from rubricate.evaluators.interchange.importing.outline import Node
from rubricate.evaluators.interchange.importing.polarity import (
    HIGHER_IS_BETTER,
    NEGATION,
    states_lower_is_better,
)
from rubricate.evaluators.interchange.importing.sections import (
    Role,
    classify_lead_in,
    classify_title,
)
from rubricate.evaluators.interchange.importing.variables import parse_slot

_WEIGHTING = re.compile(
    r"\b(?:weigh\w*|counts? (?:double|twice|triple|more|less)|twice as|times as|worth"
    r"|(?:more|most|less|least) important|matters? (?:more|most|less|least))\b|\d\s*%",
    re.IGNORECASE,
)
_PROCEDURAL = re.compile(
    r"\b(?:json|weight\w*|counts? (?:double|twice|triple|more|less)|twice as|worth|averag\w+"
    r"|final score|total score|pass mark|step[ -]by[ -]step|deduct|subtract|automatic\w* fail)\b"
    r"|\d\s*(?:%|points?\b)|^(?:respond|answer|reply|output|return) (?:only|with|in)\b",
    re.IGNORECASE,
)


def is_procedural(sentence: str) -> bool:
    """Whether it is about combining scores or formatting a reply, which the judge does not do."""
    return bool(_PROCEDURAL.search(sentence))


def extract_slots(nodes: list[Node], rubric: RubricDraft) -> list[Node]:
    """Record lines such as `Reply: {{reply}}` as inputs, and return the other nodes."""
    remaining: list[Node] = []
    for node, following in zip_longest(nodes, nodes[1:]):
        follows_list = remaining and remaining[-1].kind == "item"
        tag = re.fullmatch(r"<(\w+)>", node.text)
        if tag and follows_list and following and following.kind == "item":
            # Without a title between them, the list of this tag would continue the previous one.
            remaining.append(Node("heading", node.line, depth=2, text=tag[1]))
        if re.fullmatch(r"</?\w+>|\[(?:BEGIN|END)\b[^\[\]]*\]", node.text):
            continue
        name = parse_slot(node.text) if node.kind == "text" else None
        if not name:
            remaining.append(node)
            continue
        if re.search(r"rubric|criteri|score\d", name, re.IGNORECASE):
            raise SourceError(
                node.location, f"the variable {name!r} stands for criteria. Paste them in."
            )
        rubric.inputs.append(name)
        is_captioned = remaining and remaining[-1].kind in ("label", "heading")
        if is_captioned and ":" not in node.text and len(remaining[-1].text.split()) < 6:
            remaining.pop()
    return remaining


def apply_shared_statement(
    shared: CriterionDraft, sentence: str, location: str, criteria: list[CriterionDraft]
) -> bool:
    """Apply a scale or direction that `sentence` states for all `criteria`.

    Return whether the sentence is consumed. One that still holds for the judge is not.
    """
    text, levels = extract_inline_levels(sentence)
    scale = find_scale(text)
    is_reversed = states_lower_is_better(text, scale or shared.scale)
    if not (scale or levels or is_reversed):
        return bool(HIGHER_IS_BETTER.fullmatch(sentence.rstrip(".")))
    names = [re.escape(draft.name) for draft in criteria if draft.name]
    subset = "|".join([*names, "except", "some", "unless", "last", "first"])
    names_all = names and all(re.search(name, text, re.IGNORECASE) for name in names)
    if criteria[1:] and re.search(rf"\b(?:{subset})\b", text, re.IGNORECASE) and not names_all:
        raise SourceError(
            location,
            f"{quote_excerpt(sentence)} sets a scale for only some criteria. Remove it, and "
            "write `(1-5)` or `(lower is better)` after the name of each.",
        )
    if re.search(r"\b(?:final|total|overall) score", text, re.IGNORECASE) and not is_reversed:
        return False
    if scale:
        shared.set_attribute("scale", scale)
    if is_reversed:
        shared.set_attribute("higher_is_better", False)
    if levels and not shared.levels:
        shared.levels = levels
    return bool(levels or is_reversed or (scale and not fits_one_digit(scale)))


def mark_defects(criteria: list[CriterionDraft], lead_in: str, *, is_veto: bool = False) -> None:
    """Make defects of criteria that the source lists under `Penalties:` or `Avoid:`."""
    for draft in criteria:
        if is_veto:
            draft.flags["veto"] = True
            draft.weight = draft.weight or 0
        if draft.levels or draft.higher_is_better is not None or (draft.weight or 0) < 0:
            continue
        is_prohibition = re.match(
            r"(?:do not|don't|never|avoid|must|should)", draft.description, re.I
        )
        if is_prohibition or (NEGATION.match(draft.description) and NEGATION.search(lead_in)):
            raise SourceError(
                draft.location,
                f"{draft.label} under {quote_excerpt(lead_in)} is a double negative. State the "
                "defect itself, or add `(yes is better)` or `(no is better)`.",
            )
        draft.higher_is_better = False


def _check_weights_in_prose(sentence: str, location: str, criteria: list[CriterionDraft]) -> None:
    """Refuse a sentence that weights a named criterion, which would otherwise get the default."""
    names = [re.escape(draft.name) for draft in criteria if draft.name and draft.weight is None]
    is_named = names and re.search(rf"\b(?:{'|'.join(names)})\b", sentence, re.IGNORECASE)
    if is_named and _WEIGHTING.search(sentence):
        raise SourceError(
            location,
            f"{quote_excerpt(sentence)} sets weights in prose. Remove it, and write `(weight 2)` "
            "after each criterion's name.",
        )


def read_prose(
    group: Node,
    header: CriterionDraft,
    prose: list[Node],
    criteria: list[CriterionDraft],
    rubric: RubricDraft,
) -> None:
    """Apply shared scales. A document's opening prose is the instruction; report the rest."""
    lines = [int(draft.location.split()[-1]) for draft in criteria]
    for node in prose:
        if is_attribute_line(node):
            apply_attributes(header, node.text)
            continue
        following = [draft for draft, line in zip(criteria, lines, strict=True) if line > node.line]
        is_preamble = group.kind == "root" and len(following) == len(criteria)
        instruction, omitted = list[str](), list[str]()
        for sentence in SENTENCE_BOUNDARY.split(node.text):
            refers_to_list = re.search(r"\b(?:following|these|below)\b|\bnot$|never$", sentence)
            if refers_to_list and classify_lead_in(sentence) is Role.DEFECTS:
                raise SourceError(
                    node.location,
                    f"{quote_excerpt(sentence)} may make some criteria defects. Replace it with "
                    "the line `Penalties:` directly before their list.",
                )
            _check_weights_in_prose(sentence, node.location, criteria)
            if apply_shared_statement(header, sentence, node.location, criteria):
                continue
            is_instruction = is_preamble and node.kind == "text" and not is_procedural(sentence)
            (instruction if is_instruction else omitted).append(sentence)
        rubric.instruction = " ".join(filter(None, [rubric.instruction, *instruction]))
        if text := " ".join(omitted):
            rubric.omit(node.location, f"the text {quote_excerpt(text)}", text)


def apply_header(
    group: Node, header: CriterionDraft, criteria: list[CriterionDraft], rubric: RubricDraft
) -> None:
    """Apply what a group's title or lead-in says to its criteria."""
    role = classify_node(group)
    if group.kind != "root":
        if role is Role.UNKNOWN and classify_lead_in(group.text) is Role.AMBIGUOUS:
            role = Role.AMBIGUOUS
        is_title = classify_title(header.name) is not Role.UNKNOWN
        if is_title or header.name.endswith(" each)"):
            _check_weights_in_prose(header.name, group.location, criteria)
            apply_title_attributes(criteria, header.name, group.location, rubric)
    if role in (Role.DEFECTS, Role.VETOES):
        mark_defects(criteria, group.text, is_veto=role is Role.VETOES)
    elif role is Role.AMBIGUOUS and any(
        draft.higher_is_better is None and not draft.levels and (draft.weight or 0) >= 0
        for draft in criteria
    ):
        raise SourceError(
            group.location,
            f"{quote_excerpt(group.text)} could introduce qualities or defects. Replace it with "
            "`Criteria:` or `Penalties:`.",
        )
    if group.kind == "root":
        if role is Role.UNKNOWN:
            rubric.name = header.name if header.weight or "(" in group.text else group.text
    elif classify_title(group.text) is Role.UNKNOWN and role is not Role.DEFECTS:
        text = " ".join(filter(None, [header.name, header.description]))
        omitted = [
            sentence
            for sentence in SENTENCE_BOUNDARY.split(text)
            if not apply_shared_statement(header, sentence, group.location, criteria)
        ]
        if text := " ".join(omitted):
            rubric.omit(group.location, f"the heading {quote_excerpt(text)}", text)
    share_scoring(header, criteria, rubric)
    if group.kind != "root":
        distribute_weight(header, criteria)
    elif header.weight is not None:
        rubric.omit(group.location, f"the total of {header.weight:g} {header.weight_unit}".strip())
