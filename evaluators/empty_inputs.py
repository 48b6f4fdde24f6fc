"""Judged inputs that hold nothing to judge. The judged input is a text's last."""

import re
from unicodedata import category

from rubricate.evaluators.chat import ASSISTANT_ROLES
from rubricate.evaluators.column_names import split_words
from rubricate.evaluators.prompts import Text

# Separators, control and format characters, and combining marks without a base character.
_INVISIBLE_CATEGORIES = ("Zs", "Zl", "Zp", "Cc", "Cf", "Mn", "Me")
# The Hangul fillers, the blank Braille pattern and the null notehead have no glyph.
_BLANK_GLYPHS = "\u115f\u1160\u3164\uffa0\u2800\U0001d159"
# Under such a name, the text `[]` is a chat that was saved as CSV. Elsewhere it is an answer.
_CHAT_WORDS = frozenset({"chat", "conversation", "dialog", "dialogue", "message", "turn"})
# Cells are stripped, so only a transcript ends with a label and its space.
_ASSISTANT_LABEL = re.compile(rf"(?:{'|'.join(ASSISTANT_ROLES)})(?: \(.*\))?: ", re.IGNORECASE)
_EMPTY, _EMPTY_TURN = " is empty", " ends with an empty assistant message"


def get_empty_reason(text: Text) -> str | None:
    """Return why `text` gets no score, or None if its judged input has content."""
    name, cell = text[-1]
    if all(map(_is_invisible, cell)) or (cell == "[]" and _CHAT_WORDS & set(split_words(name))):
        return f"the {name}{_EMPTY}"
    if _is_invisible(cell[-1]):
        end = next(i for i in range(len(cell), 0, -1) if not _is_invisible(cell[i - 1]))
        if _ASSISTANT_LABEL.fullmatch(cell[: end + 1].rpartition("\n\n")[2]):
            return f"the {name}{_EMPTY_TURN}"
    return None


def has_empty_response(text: Text) -> bool:
    return get_empty_reason(text) is not None


def is_empty_reason(reason: str | None) -> bool:
    """Whether a value of the `missing` column comes from `get_empty_reason`."""
    return reason is not None and reason.endswith((_EMPTY, _EMPTY_TURN))


def _is_invisible(character: str) -> bool:
    return category(character) in _INVISIBLE_CATEGORIES or character in _BLANK_GLYPHS
