"""What the name of a column, or of a key of a chat message, says about its content."""

import re
from functools import lru_cache

RATER_WORDS = frozenset(
    {"annotator", "evaluator", "expert", "grader", "judge", "labeler", "labeller", "rater"}
    | {"reviewer", "voter", "worker"}
)
NOTE_WORDS = frozenset(
    {"annotation", "assessment", "comment", "commentary", "critique", "evaluation", "explain"}
    | {"explanation", "feedback", "judgement", "judgment", "justification", "justify", "note"}
    | {"observation", "rationale", "reason", "reasoning", "remark", "verdict", "why"}
    | {"anmerkung", "begründung", "bemerkung", "comentario", "comentário", "commentaire"}
    | {"commento", "kommentar", "notiz", "opmerking", "remarque", "комментарий"}
    | {"コメント", "備考", "备注", "理由", "评语", "비고"}
)


@lru_cache(maxsize=1024)
def split_words(name: str) -> tuple[str, ...]:
    """Split snake case, camel case and phrases into lowercase words without a plural `s`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return tuple(word.removesuffix("s") for word in words)


def is_notes_name(name: str) -> bool:
    """Whether `name` suggests text that a grader wrote about the row."""
    return not (NOTE_WORDS | RATER_WORDS).isdisjoint(split_words(name))
