"""Undoing the wording that `export` adds for promptfoo, DeepEval and Prometheus."""

import re

from rubricate.evaluators.interchange.importing.drafts import RubricDraft
from rubricate.evaluators.rubric import Rubric

_RATING_REQUEST = re.compile(r"(.*?)\s*Rate its (.+?)\.(?:\s+(.*))?", re.DOTALL)
_INTERPOLATED_LEVEL = re.compile(r"Between a \d and a \d\.")


def restore_exported_criteria(rubric: RubricDraft) -> None:
    """Recover names, questions and the instruction. Other sources are left unchanged."""
    instructions, questions = set(), []
    for draft in rubric.criteria:
        draft.levels = [lv for lv in draft.levels if not _INTERPOLATED_LEVEL.fullmatch(lv.text)]
        texts = [level.text for level in draft.levels]
        description = draft.description.removeprefix("Grade the output. ")
        match = _RATING_REQUEST.fullmatch(description)
        if sorted(texts) == ["The answer is no.", "The answer is yes."]:
            draft.description, draft.answer_type = description, "question"
            draft.higher_is_better = texts[-1] == "The answer is yes."
            draft.levels, draft.scale = [], None
            questions.append(draft)
        elif match and len(texts) > 1 and draft.name in ("", match[2]):
            instructions.add(match[1])
            draft.description, draft.name = description, match[2]
            draft.higher_by_convention = True
    if len(instructions) > 1 or rubric.instruction:
        return
    instruction = instructions.pop() if instructions else Rubric.model_fields["instruction"].default
    for draft in rubric.criteria:
        match = _RATING_REQUEST.fullmatch(draft.description)
        if match and match[2] == draft.name and draft.higher_by_convention and draft.levels:
            draft.description, rubric.instruction = match[3] or "", instruction
        elif draft in questions:
            draft.description = draft.description.removeprefix(f"{instruction} ")
