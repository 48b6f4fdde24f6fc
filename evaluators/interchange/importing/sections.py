"""Classifying the headings and lead-in sentences of a text document."""

import re
from enum import Enum, auto

from rubricate.evaluators.interchange.importing.polarity import NEGATION


class Role(Enum):
    CRITERIA = auto()
    DEFECTS = auto()
    VETOES = auto()
    LEVELS = auto()
    # Steps, examples, notes, pass marks and output formats.
    AUXILIARY = auto()
    # A negated lead-in whose list may or may not hold defects.
    AMBIGUOUS = auto()
    UNKNOWN = auto()


_QUALIFIERS = (
    r"(?:(?:the|your|our|evaluation|grading|scoring|score|rating|marking|assessment|quality|key"
    r"|general|additional|other|final|overall|common|important|task|response|output|answer) )*"
)
_AGGREGATE_TITLES = (
    r"outcome|results?|verdict|decision|totals?(?: score| points)?|score|mark|(?:letter )?grades?"
    r"|(?:grade )?(?:bands|boundaries)|interpretation|thresholds?"
    r"|pass(?:ing)? (?:mark|score|threshold)"
)
_TITLES = {
    Role.LEVELS: r"levels?|scales?|scoring|scores|ratings?|anchors|descriptors|guide|key",
    Role.CRITERIA: r"criteria|criterion|rubrics?|checklist|checks|dimensions|aspects|requirements"
    r"|metrics|weights?|weighting|questions|do|do'?s|must|must[ -]haves?|should|required"
    r"|what (?:we|to) (?:check|look for)|(?:the |an? )?\w+ (?:should|must)"
    r"|positives?|strengths|rewards?"
    r"|(?:what )?(?:a )?(?:good|strong) (?:repl|answer|response)\w*(?: looks? like| does)?",
    Role.VETOES: r"(?:automatic|auto|instant|hard)[ -]fail\w*(?: conditions| if)?|disqualifiers"
    r"|deal[ -]?breakers|vetoes",
    Role.DEFECTS: r"penalt(?:y|ies)|deductions?|red flags|flaws|pitfalls|mistakes|errors|defects"
    r"|violations|weaknesses|negatives?(?: criteria)?|(?:(?:things|what) to )?avoid|don'?ts?"
    r"|do not|(?:must|should) not|never|prohibited|forbidden|not allowed|anti-?patterns"
    r"|failures|failure (?:modes|patterns)|penali[sz]e"
    r"|(?:what )?(?:a )?(?:bad|poor|weak) (?:repl|answer|response)\w*(?: looks? like| does)?",
    Role.AUXILIARY: rf"{_AGGREGATE_TITLES}|steps?(?: \d+)?|instructions?|procedure|process"
    r"|how to .*"
    r"|examples?(?: \w+)?|notes?(?: (?:for|to|on) .*)?|form|feedback|references|see also|changelog"
    r"|history|background|overview|purpose|goal|about|usage|authors?|owners?|version|date|contacts?"
    r"|todo|faq|open questions|appendix|(?:table of )?contents|licen[sc]e|task|description"
    r"|reminders?|team|reviewers|tips|comments|sample \w+",
}
_TITLE_PATTERNS = {
    role: re.compile(rf"{_QUALIFIERS}(?:{titles})") for role, titles in _TITLES.items()
}
_AUXILIARY_LEAD_IN = re.compile(
    r"\b(?:output|answer|reply|response) format$|\bsteps\b|\bbefore you\b|\bfor example$"
    r"|\b(?:respond|answer|reply|output|return)\b.*\b(?:format|json)\b"
    r"|(?:\bnot|\bnever|n't)(?: \w+)? (?:penali[sz]e|deduct|subtract|lose|mark down|consider)"
    r"|\bignore(?: the following| these)?$|^out of scope$"
)
_DEFECT_LEAD_IN = re.compile(
    r"\b(?:deduct|subtract|penali[sz]e|loses? (?:\w+ )?(?:points?|marks?)|mark down)\b"
    r"|(?:\b(?:must|should|may|does|do) (?:not|never)|n't|\bavoids?|\bfree (?:of|from))"
    r"(?: (?:do|contain|include|have|be))?(?: any of)?(?: the following| these)?$"
)
_DEFECT_WORDS = re.compile(
    r"\b(?:fail|reject|flag|penalt|deduct|mistake|error|flaw|problem|issue|wrong|violat|bad|poor)"
    r"(?!\w*[ -](?:handling|recovery|solving|resolution|messages))"
    r"|\b(?:if|when|unless)(?: \w+){0,2}$"
)
_CRITERIA_WORDS = re.compile(r"\b(?:criteria|dimensions|aspects|rubrics?|checklist|qualities)\b")
_GRADING_STEP = re.compile(
    r"(?:(?:first|then|next|finally|carefully),? )?(?:(?:re)?read (?:the|each|through|it)\b"
    r"|(?:rate|score|grade) it (?:from|on)\b"
    r"|look (?:over|at|through)\b|(?:assign|pick|give|choose|output|return|write|provide|decide)"
    r"(?: on| it)? (?:an?|the|your|one)(?: \w+)? (?:score|mark|rating|grade|verdict|feedback)\b)",
    re.IGNORECASE,
)


def classify_title(title: str) -> Role:
    """The role of a section with exactly this title."""
    title = re.sub(r"\s*\([^()]*\)|^\W+|\W+$", "", title.casefold().replace("\u2019", "'"))
    title = title.replace("_", " ")
    if re.fullmatch(r"(?:output|answer) format", title):
        return Role.AUXILIARY
    matches = (role for role, pattern in _TITLE_PATTERNS.items() if pattern.fullmatch(title))
    return next(matches, Role.UNKNOWN)


def is_aggregate_title(title: str) -> bool:
    """Whether a section or column with this title interprets the total score."""
    return bool(re.fullmatch(rf"{_QUALIFIERS}(?:{_AGGREGATE_TITLES})", title.casefold()))


def classify_lead_in(text: str) -> Role:
    """The role of the list that a title or a sentence introduces."""
    if (role := classify_title(text)) is not Role.UNKNOWN:
        return role
    sentence = re.split(r"[.?!]\s+", text.casefold().replace("\u2019", "'").rstrip(":. "))[-1]
    has_criteria_word = _CRITERIA_WORDS.search(sentence)
    if _AUXILIARY_LEAD_IN.search(sentence) and not has_criteria_word:
        return Role.AUXILIARY
    if _DEFECT_LEAD_IN.search(sentence):
        is_negated = re.search(r"(?:\bnot?|\bnever|n't) .*(?:penali|deduct|subtract)", sentence)
        return Role.AMBIGUOUS if has_criteria_word or is_negated else Role.DEFECTS
    if _DEFECT_WORDS.search(sentence) or (NEGATION.search(sentence) and not has_criteria_word):
        return Role.AMBIGUOUS
    if has_criteria_word:
        return Role.CRITERIA
    return Role.LEVELS if re.search(r"\b(?:this|following) scale$", sentence) else Role.UNKNOWN


def is_grading_step(text: str) -> bool:
    """Whether `text` tells the grader what to do, as `Read the reply` and `Assign a score` do."""
    return bool(_GRADING_STEP.match(text))
