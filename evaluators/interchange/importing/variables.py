"""Template variables, which become the rubric's inputs."""

import re
from collections.abc import Sequence

from rubricate.evaluators.interchange.importing.drafts import SourceError, quote_excerpt

DEFAULT_INPUT = "text"
# How Nunjucks writes a brace that does not start a variable.
LITERAL_BRACE = "{{ '{' }}"

_NAME = r"[^\W\d]\w*"
_VARIABLE = rf"\{{\{{\s*(?:(?:vars|item|sample)\.)?({_NAME}(?: \w+)*)\s*\}}\}}|\$?\{{({_NAME})\}}"
_TEMPLATE_SYNTAX = re.compile(
    r"\{\{ '(?P<literal>\{+|[%#])' \}\}|"
    + _VARIABLE
    + r"|(?P<code>\{\{.{0,200}?\}\}|\{%.{0,200}?%\})",
    re.DOTALL,
)
_SLOT = re.compile(
    rf"(?:\[?[\w ()'-]{{1,40}}\]?:\s*)?(?:<\w+>\s*)?\"*(?:{_VARIABLE})\"*(?:\s*</\w+>)?"
)
_RESPONSE_NAME = re.compile(
    r"(?:(?:actual|model|ai|assistant|llm|orig|generated|candidate|student)[_ ])?"
    r"(?:output|response|completion|answer|reply|summary|submission|text|output_text|generation)",
    re.IGNORECASE,
)
_CONTEXT_NAME = re.compile(
    r"question|input|prompt|query|instruction|context|reference|expected|ideal|source|truth",
    re.IGNORECASE,
)


def parse_slot(text: str) -> str | None:
    """The variable of a line that only inserts one, such as `Reply: {{reply}}`."""
    match = _SLOT.fullmatch(text.strip())
    return match and (match[1] or match[2])


def is_response_name(name: str) -> bool:
    return bool(_RESPONSE_NAME.fullmatch(name))


def normalize_input_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).casefold()


def replace_variables(location: str, text: str, inputs: Sequence[str], added: list[str]) -> str:
    """Replace each variable with its input's tag. Append to `added` those that `inputs` lacks."""

    def replace_variable(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        if match["code"] or match[0] == text.strip():
            raise SourceError(
                location,
                f"{quote_excerpt(match[0])} is computed for each row, and a criterion's text is "
                "fixed. Replace it with text, or use a plain {{variable}} inside a sentence.",
            )
        name = match[2] or match[3]
        known = {normalize_input_name(each): each for each in [*inputs, *added]}
        if normalize_input_name(name) in known:
            name = known[normalize_input_name(name)]
        elif is_response_name(name) and name.casefold() != "answer":
            name = inputs[-1]
        else:
            added.append(name)
        return "<" + re.sub(r"\W+", "_", name) + ">"

    return _TEMPLATE_SYNTAX.sub(replace_variable, text)


def order_inputs(names: Sequence[str]) -> list[str]:
    """Put the judged text last. Add `DEFAULT_INPUT` if every name is context."""
    names = list(dict.fromkeys(names))
    responses = [name for name in names if is_response_name(name)] or [
        name for name in names if not _CONTEXT_NAME.search(name)
    ]
    judged = responses[-1] if responses else DEFAULT_INPUT
    return [*(name for name in names if name != judged), judged]
