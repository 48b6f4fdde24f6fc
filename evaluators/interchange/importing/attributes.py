"""Parsing a criterion's name, weight, scale and direction from text."""

import re
from copy import deepcopy

from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    quote_excerpt,
)
from rubricate.evaluators.interchange.importing.levels import (
    NUMBER,
    RANGE_SEPARATOR,
    Span,
    extract_inline_levels,
    parse_number,
    parse_span,
)
from rubricate.evaluators.interchange.importing.polarity import (
    HIGHER_IS_BETTER,
    LOWER_IS_BETTER,
    states_lower_is_better,
)

MAX_NAME_WORDS = 6
SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!])\s+")

_WEIGHT = re.compile(
    r"(?P<prefix>(?:weight(?:ing|ed)?|w(?=\s*[=:])|worth|points|max(?:imum)?(?: points| score)?"
    r"|up to|(?P<penalty>penalty|deduct|minus))\s*[:=]?\s*)?"
    rf"(?P<times>[x\u00d7]\s*)?(?P<number>\u2013?{NUMBER})\s*"
    r"(?P<unit>%|percent|points?|pts?|marks?|[x\u00d7])?"
    r"(?: weight| max| of (?:the )?(?:total|score|grade))?",
    re.IGNORECASE,
)
_SCALE = re.compile(
    r"(?:(?:scale|range|scored?|rated?|rating)\s*[:=]?\s*(?:of |from )?)?"
    rf"({NUMBER}){RANGE_SEPARATOR}({NUMBER})(?: scale|(?P<points> points| pts| marks))?",
    re.IGNORECASE,
)
_SCALE_IN_PROSE = re.compile(
    r"\b(?:scale|scor(?:e[ds]?|ing)|rat(?:e[ds]?|ing)|grade[ds]?|mark(?:ed)?|number)\b[^.\d]{0,60}?"
    rf"(?<![\w.])(0(?:\.0)?|1|-\d+)(?:{RANGE_SEPARATOR}| and )({NUMBER})"
    r"(?!\d|\s+(?!scale|points|where|with|based|for|on|and|according)[a-z])"
    rf"|\b([01]){RANGE_SEPARATOR}(\d+) (?:point )?scale"
    r"|\b(?:scored?|rated?|marked)\b[^.\d]{0,30} out of ()(\d+)",
    re.IGNORECASE,
)
_ANSWER_MARK = re.compile(r"(yes|no)\s*(?:is|=)\s*(better|good|worse|bad)", re.IGNORECASE)
_BINARY = re.compile(r"yes\s*(?:/|or)\s*no|y/n|pass\s*/\s*fail|binary|boolean", re.IGNORECASE)
_DEFECT_MARK = re.compile(r"flaw|penalty|negative|reversed?|inverted", re.IGNORECASE)
_FIELD_PREFIX = re.compile(r"^(?:direction|polarity|type|answer|scale)\s*:\s*", re.IGNORECASE)
_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]+)[)\]]")
_TRAILING_CLAUSE = re.compile(r"(?:^|\s[-\u2013\u2014|]\s|(?<=[.?,;:])\s)(?=(.{1,40})$)")
_LEADING_CLAUSE = re.compile(r"(.{1,30}?)(?:\s[-\u2013\u2014|]|[.:])\s+(.+)", re.DOTALL)
_NAME_PREFIX = re.compile(
    r"(?:(?:rubric|criterion|criteria|dimension|metric|aspect|theme|name|skill)\s*#?\d*\s*(?::|\s-)"
    r"|(?:rubric|criterion|dimension)\s*#?\d+\.?$|\d+(?:\.\d+)*[.)](?=\s)|[a-z][.)](?=\s))\s*",
    re.IGNORECASE,
)
_LEADING_EMOJI = re.compile(r"^[\u2705\u2b50\U0001f300-\U0001faff]\ufe0f?\s+(?=\d+\.)")
_NAMED = re.compile(
    r"((?:[^:.?()\[\]]|\([^()]*\)|\[[^\[\]]*\]){1,80}?)"
    r"(?::(?:\s+|$)|\s[-\u2013]\s|\s?\u2014\s?)(.*)",
    re.DOTALL,
)


def apply_attribute(draft: CriterionDraft, text: str) -> bool:
    """Apply `weight 2`, `40%`, `1-5` or `lower is better`. Return False for any other text."""
    text = _FIELD_PREFIX.sub("", text.strip().rstrip("."))
    if match := _SCALE.fullmatch(text):
        draft.set_attribute("scale", span := parse_span(match[1], match[2]))
        if match["points"] and draft.weight is None:
            draft.weight, draft.weight_unit = span[1] - span[0], "points"
    elif (match := _WEIGHT.fullmatch(text)) and not re.fullmatch(r"[\d.]+", text):
        _apply_weight(draft, match)
    elif match := _ANSWER_MARK.fullmatch(text):
        is_good = match[2].casefold() in ("better", "good")
        draft.set_attribute("higher_is_better", (match[1].casefold() == "yes") == is_good)
        draft.answer_type = "question"
    elif _BINARY.fullmatch(text):
        draft.answer_type = draft.answer_type or "statement"
    elif _DEFECT_MARK.fullmatch(text) or (LOWER_IS_BETTER.fullmatch(text) and text[0].isalpha()):
        draft.set_attribute("higher_is_better", False)
    elif re.fullmatch(r"1 (?:is|=) (?:the )?best", text):
        draft.set_attribute("higher_is_better", not states_lower_is_better(text, draft.scale))
    elif HIGHER_IS_BETTER.fullmatch(text) or text.casefold() == "positive":
        draft.set_attribute("higher_is_better", True)
    else:
        return False
    return True


def _apply_weight(draft: CriterionDraft, match: re.Match[str]) -> None:
    weight = parse_number(match["number"].replace("\u2013", "-"))
    draft.set_attribute("weight", -abs(weight) if match["penalty"] else weight)
    words = f"{match['prefix']} {match['unit']}".casefold()
    if "%" in words or "percent" in words:
        draft.weight_unit = "%"
    elif re.search("point|pt|mark|max", words):
        draft.weight_unit = "points"


def apply_attributes(draft: CriterionDraft, text: str) -> bool:
    """Apply a comma-separated list of attributes, provided that every one is recognized."""
    if len(text) > 200:
        return False
    remainder, levels = extract_inline_levels(text)
    if levels and not remainder and (_BRACKETS.search(text) or ". " in text):
        return False
    parts = list(filter(str.strip, re.split(r"[,;]", remainder)))
    probe = CriterionDraft(draft.location, draft.name)
    if not (parts or levels) or not all(apply_attribute(probe, part) for part in parts):
        return False
    for part in parts:
        apply_attribute(draft, part)
    if levels:
        draft.set_attribute("levels", levels)
    return True


def apply_weight_value(draft: CriterionDraft, value: object, *, is_points: bool = False) -> None:
    """Apply the value of a weight column or key."""
    match = _WEIGHT.fullmatch(f"{value:f}" if isinstance(value, float) else str(value).strip())
    if not match:
        raise SourceError(
            draft.location,
            f"the weight of {draft.label} is not a number. Write it as 2, 0.4 or 40%.",
        )
    _apply_weight(draft, match)
    if isinstance(value, float):
        draft.weight = value
    if is_points and not draft.weight_unit:
        draft.weight_unit = "points"


def strip_attributes(draft: CriterionDraft, text: str) -> str:
    """Apply the attributes in brackets or at either end of `text`, and return the rest."""

    def consume_brackets(match: re.Match[str]) -> str:
        is_at_edge = not text[: match.start()].strip() or text[match.end() :][:2].strip(" .") in (
            *("", "(", "[", ":"),
        )
        is_explicit = re.search(r"weight|better|scale|points|pts", match[1], re.IGNORECASE)
        # In a description, a weight after the name's own is content: "gives the VAT rate (20%)".
        probe = deepcopy(draft)
        probe.weight = None
        if not (is_at_edge or is_explicit) or not apply_attributes(probe, match[1]):
            return match[0]
        if None not in (draft.weight, probe.weight) and "weight" not in match[1].casefold():
            return match[0]
        apply_attributes(draft, match[1])
        return ""

    text = _BRACKETS.sub(consume_brackets, text).strip()
    for match in _TRAILING_CLAUSE.finditer(text):
        is_level = extract_inline_levels(text)[1] and match.start()
        is_content = text[: match.start()].endswith((",", ":")) and not match[1][0].isalpha()
        if not (is_level or is_content) and apply_attributes(draft, match[1]):
            return strip_attributes(draft, text[: match.start()].rstrip(" ,;"))
    if (leading := _LEADING_CLAUSE.fullmatch(text)) and apply_attribute(draft, leading[1]):
        return leading[2]
    return text


def apply_title_attributes(
    drafts: list[CriterionDraft], title: str, location: str, rubric: RubricDraft
) -> None:
    """Apply the brackets of a title such as `Score (0-10)` to each draft, or report them."""
    for match in _BRACKETS.finditer(title):
        text = re.sub(r"^each | each$", "", match[1], flags=re.IGNORECASE)
        if apply_attributes(CriterionDraft(location), text):
            for draft in drafts:
                apply_attributes(draft, text)
        elif text != "%":
            rubric.omit(location, f"{match[0].strip()!r} in {quote_excerpt(title)}", match[0])


def parse_criterion(
    location: str, text: str, bold_prefix: str = "", *, is_title: bool = False
) -> CriterionDraft:
    """Parse `Name (attributes): description`. A title without a separator is all name."""
    draft = CriterionDraft(location)
    rest = text.removeprefix(bold_prefix).strip()
    if re.fullmatch(r"\[[^\[\]]+\]", text):
        name, description = "", text[1:-1]
    elif (
        bold_prefix
        and not _NAME_PREFIX.fullmatch(bold_prefix)
        and rest.strip(":")
        and (bold_prefix.endswith(":") or not rest[0].islower())
    ):
        leading = re.match(rf"(?:{_BRACKETS.pattern})*", rest)
        split = leading.end() if leading else 0
        name = _strip_name_prefix(bold_prefix).rstrip(":.") + f" {rest[:split]}"
        description = re.sub(r"^\s*(?::|[-\u2013\u2014](?!\d))?\s*", "", rest[split:])
    else:
        unprefixed = _strip_name_prefix(text)
        is_title = is_title or unprefixed != text or text.rstrip(":") == bold_prefix.rstrip(":")
        match = _NAMED.fullmatch(unprefixed)
        if match and is_name(match[1]):
            name, description = match[1], match[2]
        elif is_name(unprefixed) and (is_title or len(_BRACKETS.sub("", text).split()) == 1):
            name, description = unprefixed, ""
        else:
            name, description = "", unprefixed
    apply_name(draft, name)
    draft.description = strip_attributes(draft, description)
    if not draft.description and draft.name.endswith("?"):
        draft.name, draft.description = "", draft.name
    return draft


def apply_name(draft: CriterionDraft, text: str) -> None:
    text = re.sub(r"^([\d.]+%) (.+)", r"\2 (\1)", text.strip())
    draft.name = strip_attributes(draft, text)
    if match := re.search(rf"\(\s*(?:/|[a-z]+ )?{NUMBER}\s*\)|{NUMBER} ?%", draft.name):
        raise SourceError(
            draft.location,
            f"{match[0]} in {draft.label} could be a weight, a level or a maximum score. "
            "Write `(weight 2)`, `(1-5)` or `2: text`.",
        )


def _strip_name_prefix(text: str) -> str:
    text = _LEADING_EMOJI.sub("", text)
    match = _NAME_PREFIX.match(text)
    return text[match.end() :] if match else text


def is_name(text: str) -> bool:
    bare = _BRACKETS.sub("", text).strip()
    return len(bare.split()) <= MAX_NAME_WORDS and not bare.endswith((".", "?"))


def find_scale(text: str) -> Span | None:
    """The scale that prose such as `Rate it from 1 to 10` states, if it states exactly one."""
    spans = {
        parse_span(low or "0", high)
        for match in _SCALE_IN_PROSE.finditer(text)
        for low, high in [[group for group in match.groups() if group is not None]]
    }
    return spans.pop() if len(spans) == 1 else None
