"""The regular expressions by which `answers.parse_answer` classifies each value in a reply.

A pattern named `*_PREFIX` is searched in the text before a value, and `*_SUFFIX` is matched
against the rest of the value's line.
"""

import re
from functools import lru_cache


def compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


NUMBER = r"(?<![\w.-])-?\d+(?:\.\d+)?"
# Markdown, quotes, brackets, markup tags and emoji. A comparison sign changes the value.
_DECORATION = r"(?:</?\w+>|\\(?:boxed|text|textbf|mathbf)|[^\w<>~?+/\u00b1\u2248\u2264\u2265]|_)"
_INLINE = r"[ \t*_`\"'\\]*"
_BRACKETS = r"(?:[(\[](?P<note>[^()\[\]\n]*)[)\]])?"
SEPARATOR = rf"{_INLINE}{_BRACKETS}{_INLINE}(?:is\b|=>|->|(?<=\w)>)?{_DECORATION}*\Z"
_ASSIGNMENT = rf"{_INLINE}{_BRACKETS}{_INLINE}(?:[:=\]\n]|- |(?<=\w)>){_DECORATION}*\Z"
_NOUN = r"(?:score|rating|grade|answer|verdict|result|label|judge?ment|decision|choice)"
_MAXIMUM = r"\b(?:max(?:imum)?(?:[ _](?:score|rating|points))?|out_of)[\"']? ?[:=] ?"
_WORD_START = r"(?<![^\W_])"

DECORATION_PREFIX = compile_pattern(rf"\A{_DECORATION}*\Z")
MARKER_PREFIX = compile_pattern(r"(?:(?P<brackets>\[\[)|\[result\]:?)[\s*]*\Z")
BOXED_PREFIX = compile_pattern(r"\\boxed\{(?:\\text\{)?[\s*]*\Z")
# These labels also introduce the solution of a problem in the judged text.
ANSWER_PREFIX = compile_pattern(
    rf"{_WORD_START}(?<!my )(?:answer|result)(?P<verb> (?:is|of|would be)| ?\((?=\Z))?{SEPARATOR}"
)
FINAL_PREFIX = compile_pattern(
    rf"{_WORD_START}(?:(?:final|overall|total)[ _]?{_NOUN}(?: of| would be)?"
    rf"|(?:final|overall)(?={_INLINE}[:=(])){SEPARATOR}"
)
LABEL_PREFIX = compile_pattern(rf"{_WORD_START}(?:(?P<name>[^\W_]+)[ _])?{_NOUN}{_ASSIGNMENT}")
LEADING_LABEL_PREFIX = compile_pattern(
    rf"\A{_DECORATION}*(?:(?:the|my) )?{_NOUN}(?: of)?{SEPARATOR}"
)
NAME_PREFIX = compile_pattern(
    rf"(?P<name>[^\W\d_]+(?:[ _-][^\W\d_]+){{0,3}})"
    rf"{_INLINE}{_BRACKETS}{_INLINE}[:=]{_DECORATION}*\Z"
)
PROSE_PREFIX = compile_pattern(
    rf"\b(?:(?:score|rating|grade|answer|verdict) (?:is|of|would be):?"
    r"|(?:give|rate|score|grade|award|assign)"
    r"(?: it| this(?: \w+)?| (?:the|its) \w+(?: of (?:the|this) \w+)?)?(?: as| at)?"
    r"|earns|deserves|merits|scores|(?:I|I'd|would) say|(?:it's|(?:it|this) is)(?= an? ))"
    rf"(?: an?)?(?: solid)? {_INLINE}\Z"
)
# What precedes a number that is an answer, and not a reference such as "paragraph 2".
UNATTACHED_PREFIX = compile_pattern(
    r"(?:[^\w\s$#=/(\[{\"'`]|\n|\b(?:an?|to|is|be|it|that|say|so|or|mean|meant|maybe|perhaps|possibly"
    rf"|probably|actually|rather|wait|no|even|otherwise|also)){_INLINE}\Z"
)
# The same, where the wording suggests a score even without a word of doubt or correction.
SCORE_LIKE_PREFIX = compile_pattern(
    r"(?:\b(?:now|gets|it's|(?:it|this|one|mine) is|more (?:like|of)|go(?:ing)? with|let's say"
    r"|(?:answer|score) should be)(?: \w+ly)?(?: an?)?|(?<!\d)[,;]"
    rf"|\bfor \w+ and) {_INLINE}\Z"
)
# A question, a label or a connector, which the value on the next line continues.
UNFINISHED_PREFIX = compile_pattern(r"(?:[?:]|\b(?:or|to|and)\b)\W*\Z")
# A number in the label's brackets, which names another scale, or a detached minus sign.
INVALID_PREFIX = compile_pattern(r"[(\[][^()\[\]]*\d[^()\[\]]*[)\]]\W*\Z|(?:\A|[:=]) ?- \Z")

# Names of quantities that are not the judgment.
OTHER_QUANTITY = compile_pattern(
    r"\b(?:confidence|certainty|probability|count|number|total|length|max|maximum|min|minimum"
    r"|highest|lowest|best|worst|perfect|possible|example|sample|previous|original|initial"
    r"|reference|expected|scale|range|weight|step|item|line|page|id|index|version|error|status"
    r"|code|found|question|criterion|reason|reasoning|explanation|student|user)\b"
)
PLURAL_NOUN = compile_pattern(r"[^\Wsiu]s\b")

_CLOSING = r"(?:[ \t\r*_`\"'$\\)\]}]|</\w+>|[\u2605\u2b50\u2705\u274c\ufe0f\U0001f44d\U0001f44e])*"
_UNIT = r"(?: *(?:stars?|points?)\b|[\u5206\u70b9\uc810])?"
_HEDGE = r"(?:or|maybe|perhaps|possibly|if|unless)"
_CONNECTOR = rf"(?:{_HEDGE}|to|and a half|out|of|at (?:most|least|best))"
_LEVEL_NAME = r"(?:very )?(?:poor|bad|weak|low|fair|average|good|high|great|excellent)"
# A remark in parentheses may hold numbers, but not those that suggest another scale.
_SCALE_HINT = r"\b100?\b|\d ?(?:-|/|to) ?\d|\d[- ]point\b|max|scale|range|best|highest"
_REMARK = rf"\((?:[^\d()]*\)|(?=[a-z])(?!from|[^()]*(?:{_SCALE_HINT})))"
# A value is complete if its clause ends after it. Otherwise it is a count ("2 errors"), a
# determiner ("no errors"), or part of a range, a fraction or a list.
COMPLETE_SUFFIX = compile_pattern(
    rf"{_UNIT}{_CLOSING}(?:(?={_REMARK})\([^()]*\){_CLOSING})?(?:\Z|[.!](?![\d.])(?! *or\b)"
    rf"|(?:[,;:|]|(?<= )-|-(?=[ -])|(?={_REMARK})\((?![^()]*\)))"
    rf"(?![\s*_(>-]*(?:\d|{_CONNECTOR}\b))|[-=\[]? ?{_LEVEL_NAME}{_CLOSING}(?:\Z|[.:]| - )"
    r"|(?<= )(?:because|since|as|due|for|given|overall|it|the|this|there|which"
    r"|(?:with|but)(?![^.]*\d)|and (?:here|that|it|the)|is (?:the )?better)\b)"
)
# A word cannot start a range, so a number or a preposition may follow its punctuation.
COMPLETE_WORD_SUFFIX = compile_pattern(
    rf"{_CLOSING}(?:(?:[,;:]| -)(?![\s*_(>-]*{_HEDGE}\b)"
    r"|(?<= )(?:I|indeed|absolutely|definitely)\b)"
)
# The explanation of a labelled value may start without punctuation.
SENTENCE_SUFFIX = re.compile(rf"{_CLOSING}(?<= )(?!(?i:{_CONNECTOR})\b)[A-Z][a-z]")
# Evidence that a reply's truncation did not remove a part of the value, such as the 0 of 10.
TERMINATED_SUFFIX = compile_pattern(
    rf"{_CLOSING}(?:[.!]{_CLOSING} \w|[}}\]]|</|, *\")|.*?\b(?:\w+\W+){{2}}\w|.*\(.*\) *\w"
)
# An alternative in parentheses, as in "4 (or maybe five)" and "Yes (no)", or a key of an object.
ALTERNATIVE_SUFFIX = compile_pattern(rf"{_CLOSING}\( *(?:{_CONNECTOR}\b|(?:yes|no) *\))|[\"'] *:")

LIST_ITEM = re.compile(
    r"^[ \t*#>-]*(?P<number>\d+)\**(?P<mark>[.):]| -)[ \t*]+[^\s*]", re.MULTILINE
)
LONE_SENTENCE = re.compile(r"\s*1\. [^\d:*\n]+\s*")
QUOTATION = re.compile(r'(?<![\w\\])"(?:[^"\n\\]|\\.)*"|(?<!\w)\'[^\'\n]*\'(?!\w)')
SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")
HYPOTHETICAL = compile_pattern(
    r"n't\b|\b(?:not|never|cannot|if|unless|could|might|may|would have|otherwise|than|whether"
    r"|almost|nearly|tempted|to (?:get|earn|reach|score)|says|said|claims|asks|asked|wants"
    r"|told|others|some|(?<!I )gave|would (?:make|raise|bring|push|lift))\b"
    r"|\A\W*(?:with|without|had|were|once)\b.*(?:would|'d)\b"
    r"|(?:'s|\b(?:its|their|correct|expected|reference)) (?:final )?(?:answer|result)\b"
)
CORRECTION = compile_pattern(
    r"\b(?:actually|(?<!to )wait|sorry|oops|correction|corrected|revised?|updated?|on reflection"
    r"|on second thoughts?|edit|scratch that|(?<!ould )make (?:that|it)"
    r"|take that back|actual score"
    r"|I meant?|rather|instead|reconsider\w*|chang\w+ (?:my|it|that|the score|to))\b"
)
DOUBT = compile_pattern(r"\b(?:or|maybe|perhaps|possibly|probably|otherwise|but|however|no|so)\b")
REFUSAL = compile_pattern(
    r"(?:\bI(?: (?:cannot|can't|can not|won't|will not)|(?: am|'m) (?:unable|not able) to)"
    r"|(?:\A\s*|[(.,:-]\s{0,8})(?:cannot|can't|unable to))(?: be)? "
    r"(?:help|assist|comply|do that|answer|evaluat|judg|rate|scor|grade|assess|determin|tell|say"
    r"|provide an? (?:score|rating|answer))|\bI (?:don't|do not) (?:know|have enough)\b"
)
# A refusal that the judged text makes, or a reservation that the judge goes on from.
REPORTED_REFUSAL_PREFIX = compile_pattern(
    r"(?:\b(?:says?|said|saying|stat(?:es|ed|ing)|repl(?:ies|ied)|respond(?:s|ed)|while|although)\b"
    r"[^.!?\n]{0,40}|(?:\w[ ,]+|\()[\"'][^\"\n]{0,40})\Z"
)
RESERVATION_SUFFIX = compile_pattern(r"[^.!?\n]*\bbut (?:it|the|this)\b")
# A sentence about the judged text, whose content may include a scale.
DESCRIPTION = compile_pattern(
    r"\W*(?:it|the|this)\b(?!.*\b(?:I|my|scor\w+|rat(?:ed?|ing)|graded|is on|is used)\b)"
)
# A statement of a scale that remains after the expected one is blanked names another scale.
OTHER_SCALE = compile_pattern(
    r"\bscale (?:of|from) \d|\bscale:? *\(?\d+ ?(?:-|to) ?\d|\d(?:[- ]point)? scale\b"
    r"|(?:\A\s*|[.\n(] {0,8})out of \d+[,:)]|\b(?:rated?|score|rating) from \d"
    rf"|\bscale of (?:ten|a hundred)\b|{_MAXIMUM}\d"
)


@lru_cache(maxsize=64)
def compile_scale_echo(low: float, high: float) -> re.Pattern[str]:
    """Matches a restatement of the scale from `low` to `high`, and the denominator `high`."""
    first, last = (rf"{re.escape(f'{end:g}')}(?:\.0)?(?!\.?\d)" for end in (low, high))
    meaning = r"(?: ?\([^()\d\n]*\))?"
    bounds = rf"(?<![\w.-]){first}{meaning} {{0,2}}(?:-+|to|through|~|\.\.) {{0,2}}{last}{meaning}"
    # On a scale of two levels, "1/2" lists both.
    slash = "/|" if high - low > 1 else ""
    return compile_pattern(
        rf"(?:\bon (?:an?|the) )?(?:\bscale (?:of|from) |\bfrom )?{bounds}(?: scale\b)?"
        rf"|(?:\bon (?:an?|the) )?(?<![\w.-]){last}[- ]point scale\b|\bon a scale of {last}"
        rf"|(?:{slash}{_MAXIMUM}|\bout of|(?<=\d )of) ?{last}"
        rf"|(?<![\w.-]){first} ?(?:=|is|being) ?[a-z ]+[,;]? (?:and )?"
        rf"{last} ?(?:=|is|being) ?[a-z ]+"
    )


WORD_ECHO = compile_pattern(
    r"\b(?:yes|no|pass|fail|true|false)[\"'*]* ?(?:/|\||or|and) ?[\"'*]*"
    r"(?:yes|no|pass|fail|true|false)\b(?: *\?|(?= *[\"'*]*[):\]]))|(?<=\nanswer )yes or no"
)
