"""Parsing the levels of a scale from labels, lines and running text."""

import re
from dataclasses import dataclass, replace

Span = tuple[float, float]

NUMBER = r"[-+\u2212]?(?:\d{1,9}(?:\.\d+)?|\.\d+)"
RANGE_SEPARATOR = r"\s*(?:[-\u2013\u2014]|to|\.\.)\s*"
_PREFIX = r"(?:(?:a )?(?:score|level|rating|grade|band|mark|point)s?[ _]*(?:of )?)?"
_SPAN = (
    rf"{_PREFIX}(?P<low>{NUMBER})(?:{RANGE_SEPARATOR}(?P<high>{NUMBER}))?(?:/\d+)?"
    r"(?P<unit>\s*(?:points?|pts?\.?|marks?|%))?(?:\s*stars?)?"
)
_SEPARATOR = r"(?:\s*(?:means:?|:(?!\d)|=>?|->|\u2192|[\u2013\u2014](?!\d)|-\s)|\s-(?!\d))\s*"
_NUMBER_FIRST = re.compile(
    rf"[\[(]?{_SPAN}[\])]?(?:_description)?(?:\s*\((?P<word>[^()]+)\))?"
    rf"(?:{_SEPARATOR}(?P<text>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_WORD_FIRST = re.compile(
    rf"(?P<word>[^\W\d][\w ]{{0,40}}?)(?:\s*[(\[]{_SPAN}[)\]])?(?:{_SEPARATOR}(?P<text>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_NUMBER_AND_WORD = re.compile(rf"{_SPAN}\.?\s+(?P<word>[^\W\d][\w ]*)(?P<text>)", re.IGNORECASE)
_INLINE_MARKER = re.compile(
    rf"(?:^|(?<=[\s(,;]))(?:(?:and|where|with|give|score)\s+)*(?:a\s+)?(?:score of\s+)?({NUMBER})"
    r"(?:\s*=|:\s|\s+(?:means:?|being|is|if)\s)\s*",
    re.IGNORECASE,
)
_INLINE_ENDS = re.compile(rf"({NUMBER})\s*\(([^()]+)\){RANGE_SEPARATOR}({NUMBER})\s*\(([^()]+)\)")
# Ordinal labels, from worst to best.
_RANKED_WORDS = (
    "unacceptable|very poor|very bad|terrible|worst|fail|failing",
    "poor|bad|weak|inadequate|insufficient|unsatisfactory|beginning|beginner|novice"
    "|does not meet expectations|does not meet|not met",
    "below average|below expectations|needs improvement|needs work|emerging|limited",
    "developing|approaching|approaching expectations|basic|partial|partially met|marginal",
    "fair|average|adequate|acceptable|satisfactory|ok|okay",
    "good|competent|proficient|meets|meets expectations|met|pass|above average",
    "very good|great|strong|accomplished|advanced",
    "excellent|exceeds|exceeds expectations|expert",
    "outstanding|exemplary|exceptional|perfect|best",
)
_RANKS = {word: rank for rank, words in enumerate(_RANKED_WORDS) for word in words.split("|")}
_LEADING_RANK = re.compile(
    rf"(?:the )?({'|'.join(sorted(_RANKS, key=len, reverse=True))})\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Level:
    """A point or a range of a scale. Without a `span`, `text` starts with an ordinal label."""

    span: Span | None
    text: str
    # "5 points" or "+5" could also be the weight of a checklist item.
    resembles_weight: bool = False

    def lies_within(self, scale: Span) -> bool:
        return bool(self.span and scale[0] <= self.span[0] and self.span[1] <= scale[1])

    def append_text(self, text: str) -> "Level":
        separator = " " if self.text.endswith((*".?!:;,",)) else ": "
        return replace(self, text=separator.join(filter(None, [self.text, text.strip()])))


def parse_number(text: str) -> float:
    return float(text.replace("\u2212", "-"))


def parse_span(first: str, second: str | None = None) -> Span:
    low, high = sorted([parse_number(first), parse_number(second or first)])
    return low, high


def get_rank(text: str) -> int | None:
    """The rank of the ordinal label that `text` starts with, if any."""
    match = _LEADING_RANK.match(text)
    return _RANKS.get(match[1].casefold()) if match else None


def _build_level(match: re.Match[str]) -> Level:
    span = parse_span(match["low"], match["high"]) if match["low"] else None
    resembles_weight = bool(match["unit"]) or (match["low"] or "").startswith("+")
    return Level(span, match["word"] or "", resembles_weight).append_text(match["text"] or "")


def parse_level(text: str) -> Level | None:
    """Parse `5: text`, `Score 4-5 (Good): text`, `Good (4): text` or `Good: text`."""
    if match := _NUMBER_FIRST.fullmatch(text):
        return _build_level(match)
    if (match := _WORD_FIRST.fullmatch(text)) and match["word"].casefold() in _RANKS:
        return _build_level(match)
    return None


def parse_level_label(text: str) -> Level | None:
    """Parse a table header or a mapping key, where `Wizard (4)` and `4 Wizard` are levels too."""
    if level := parse_level(text) or parse_level(text.replace("_", " ")):
        return level
    match = _WORD_FIRST.fullmatch(text) or _NUMBER_AND_WORD.fullmatch(text)
    # `Score (1-5)` and `Tone (10 points)` state a scale and a weight.
    is_point = match and match["low"] and not (match["unit"] or match["high"])
    return _build_level(match) if match and is_point else None


def _strip_separator(text: str) -> str:
    """Remove the punctuation or the bullet that introduces the next level."""
    return re.sub(r"\n *[-*] *\Z", "", text).strip(" \n,;")


def extract_inline_levels(text: str) -> tuple[str, list[Level]]:
    """Split `Be kind. 1 = Rude; 5 = Warm` or `1 (rude) to 5 (warm)` into text and levels."""
    if ends := _INLINE_ENDS.search(text):
        levels = [Level(parse_span(ends[index]), ends[index + 1]) for index in (1, 3)]
        return f"{text[: ends.start()]}{ends[1]} to {ends[3]}{text[ends.end() :]}", levels
    markers = list(_INLINE_MARKER.finditer(text))
    points = [parse_number(marker[1]) for marker in markers]
    if len(set(points)) < 2 or min(points) > 1:
        return text, []
    before, after, end = text[: markers[0].start()], "", len(text)
    if before.rstrip().endswith("(") and (closing := text.find(")", markers[-1].end())) >= 0:
        before, after, end = before.rstrip()[:-1], text[closing + 1 :], closing
    stops = [*(marker.start() for marker in markers[1:]), end]
    levels = [
        Level((point, point), _strip_separator(text[marker.end() : stop]))
        for point, marker, stop in zip(points, markers, stops, strict=True)
    ]
    return (_strip_separator(before).rstrip(" \n:") + after).strip(), levels
