"""Preparing a reply's text for the parser: reasoning blocks, control tokens and Unicode forms."""

import re
import unicodedata

_TAG = r"(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|scratchpad)"
# The start and the end of a reasoning block, as model families and prompts write them.
_REASONING_START = (
    rf"<{_TAG}>|\[think\]|\u25c1think\u25b7|<\|(?:begin_of_thought|start_thinking)\|>"
    r"|<\|channel>thought"
)
_REASONING_END = (
    rf"</{_TAG}>|\[/think\]|\u25c1/think\u25b7|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<channel\|>|assistantfinal"
)
_REASONING_BLOCK = re.compile(
    rf"(?:{_REASONING_START}).*?(?:{_REASONING_END}|\Z)"
    r"|\A\s*here(?: is|'s) my thought process:.*?(?:here(?: is|'s) my response:|\Z)"
    r"|<\|channel\|>analysis.*?(?:<\|end\|>|(?=<\|channel\|>final)|\Z)"
    r"|<\|start\|>assistant|<\|channel\|>final<\|message\|>",
    re.IGNORECASE | re.DOTALL,
)
# A block that the chat template opened has only its end in the reply.
_UNOPENED_BLOCK = re.compile(rf"\A.*(?:{_REASONING_END})", re.IGNORECASE | re.DOTALL)
CONTROL_TOKEN = re.compile(r"<[|\uff5c][^<>]*[|\uff5c]>|</s>|<eos>|<end_of_turn>|<turn\|>")

_PUNCTUATION = {
    **dict.fromkeys("\u2212\u30fc", "-"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u3002\u066b", "."),
    **dict.fromkeys("\u3001\u060c", ","),
    **dict.fromkeys("\u2044\u2215", "/"),
}


def blank_match(match: re.Match[str]) -> str:
    """Spaces in place of the match, so that the indexes of the remaining text stay valid."""
    return " " * len(match[0])


def after_reasoning(text: str) -> str:
    """`text` without its reasoning blocks. A block that never closes extends to the end."""
    return _UNOPENED_BLOCK.sub("", _REASONING_BLOCK.sub("", text))


def blank_reasoning(text: str) -> str:
    """`text` with spaces in place of its reasoning blocks and control tokens."""
    for pattern in (_REASONING_BLOCK, _UNOPENED_BLOCK, CONTROL_TOKEN):
        text = pattern.sub(blank_match, text)
    return text


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd":
        # Unlike a hyphen, an em dash never joins a value to a word.
        return " - " if character == "\u2014" else "-"
    # NFKC would also turn a superscript or a fraction into digits of the number before it.
    if category == "Zs" or unicodedata.east_asian_width(character) == "F":
        return unicodedata.normalize("NFKC", character)[0]
    return _PUNCTUATION.get(character, character)


def normalize_text(text: str) -> tuple[str, list[int]]:
    """`text` with ASCII digits and punctuation and without zero-width characters, and the index
    in `text` of each character of the result."""
    if text.isascii():
        return text, list(range(len(text)))
    characters = [_normalize_character(character) for character in text]
    return "".join(characters), [index for index, kept in enumerate(characters) for _ in kept]
