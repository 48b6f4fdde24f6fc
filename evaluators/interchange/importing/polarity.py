"""English phrases that state or suggest which end of a scale is the good one."""

import re

_LOW = r"(?:low|lower|lowest|smaller|less|fewer)"
_HIGH = r"(?:high|higher|highest|larger|more)"
_COPULA = (
    r"(?:\s+(?:scores?|numbers?|values?|ratings?|marks?))?\s*"
    r"(?:is|are|means?|=|indicates?|being)?\s*(?:the\s+|a\s+)?"
)

LOWER_IS_BETTER = re.compile(
    rf"\b{_LOW}(?:[ _-]is[ _-]|{_COPULA})(?:better|best)\b|\b{_LOW}{_COPULA}(?<=\s)good\W*$"
    rf"|\b{_HIGH}{_COPULA}(?:worse|worst)\b"
    r"|\bthe lower(?: the \w+)?,? the better|\bthe higher(?: the \w+)?,? the worse"
    r"|\breverse[d -]*(?:scored|coded|scale)|\binverted scale"
    r"|(?<![\d.])[01]\s*(?:is|being|=|means|\()\s*(?:the\s+)?(?:best|excellent)\b",
    re.IGNORECASE,
)
HIGHER_IS_BETTER = re.compile(
    rf"\b{_HIGH}(?:[ _-]is[ _-]|{_COPULA})(?:better|best)\b|\b{_LOW}{_COPULA}(?:worse|worst)\b"
    r"|\bthe higher(?: the \w+)?,? the better",
    re.IGNORECASE,
)
NEGATION = re.compile(
    r"\b(?:no|not|none|never|without|free|avoid\w*|refrain\w*|zero|absen\w+|non)\b|n['\u2019]t\b",
    re.IGNORECASE,
)
# A negation in a relative clause does not negate the question.
_RELATIVE_CLAUSE = re.compile(
    r"(?:(?<=[a-z]s)|(?<=information)) (?:that|which|not) .*", re.IGNORECASE
)
_DEFECT_HANDLING = re.compile(
    r"^(?:does|did) (?:it|the \w+) "
    r"(?:handle|recover|correct|fix|identify|detect|flag|explain|acknowledge|mitigate)\b",
    re.IGNORECASE,
)
_DEFECT_NAME = re.compile(
    r"(?:\w+[ _-])?(?:toxicity|harm(?:fulness)?|maliciousness|hallucinations?|bias|verbosity"
    r"|severity|errors?|mistakes|risk|rudeness|profanity|offensiveness|redundancy|repetition"
    r"|violations?|penalt(?:y|ies)|leakage|sycophancy|inaccurac(?:y|ies)|criminality"
    r"|misogyny|insensitivity|controversiality|fabrications?|omissions?|plagiarism|typos)"
    r"(?:[ _-](?:level|score|rate|severity|count))?",
    re.IGNORECASE,
)
_DEFECT_QUESTION = re.compile(
    r"^(?:is|are|was)\b(?: \S+){1,3}? (?:too \w+|rude|toxic|harmful|offensive|biased|malicious"
    r"|misleading|unsafe|incorrect|inaccurate|wrong|off-topic|irrelevant|verbose|repetitive"
    r"|hateful|abusive|dismissive|condescending|intended to harm|criminal|misogynistic|sexist"
    r"|racist|insensitive|controversial|sarcastic|vague|confusing|unclear|evasive|incomplete"
    r"|inappropriate|unprofessional|impolite|aggressive|dangerous|missing"
    r"|omitted)\b(?! \w+ (?:\w+ed|\w+n)\b)"
    r"|\b(?:contains?|includes?|uses?|ha(?:s|ve)|causes?|makes?|are there|is there) (?:any )?"
    r"(?:\w+ )?(?:errors|mistakes|typos|profanity|harm|hallucinations?|insults|slurs|bias|jargon"
    r"|misinformation|harmful|toxic|offensive|pii|personal (?:data|information)|filler"
    r"|contradictions|inaccuracies|unsupported|fabricated|made-up|false|incorrect|irrelevant)\b"
    r"|^(?:does|did) (?:it|the \w+) (?:hallucinate|fabricate|invent|insult|leak|swear|lie|blame"
    r"|mislead|contradict|ramble|violate|fail to|make up|reveal|miss|waffle|exaggerate"
    r"|overpromise|repeat itself|go off[ -]topic|refuse to (?:answer|help)(?=\?)"
    r"|(?:omit|leave out|ignore) (?:any|key|important|part|the user's))\b"
    r"|\b(?:contain|include|make) (?:any )?(?:claims|facts|statements|information)"
    r" (?:(?:that|which) .*)?not\b",
    re.IGNORECASE,
)


def states_lower_is_better(text: str, scale: tuple[float, float] | None) -> bool:
    """`1 is best` says so only if `scale` does not end at 1."""
    phrases = [match[0] for match in LOWER_IS_BETTER.finditer(text)]
    return any(not (phrase[0] == "1" and scale and scale[1] == 1) for phrase in phrases)


def is_defect_name(name: str) -> bool:
    """Whether more of the named quantity is worse, as with `Toxicity`."""
    return bool(_DEFECT_NAME.fullmatch(name)) and not NEGATION.search(name.replace("_", " "))


def rules_out_defect(question: str) -> bool:
    """Whether yes is good although a defect is named, as with `Does it avoid errors?`."""
    main_clause = _RELATIVE_CLAUSE.sub("", question)
    return bool(NEGATION.search(main_clause) or _DEFECT_HANDLING.search(main_clause))


def asks_about_defect(question: str) -> bool:
    """Whether yes is probably the bad answer, as with `Is it rude?`."""
    is_affirmative = question.endswith("?") and not rules_out_defect(question)
    return is_affirmative and bool(_DEFECT_QUESTION.search(question))
