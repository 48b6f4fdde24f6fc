"""Reading a model-graded spec of OpenAI Evals."""

import re
from itertools import pairwise

from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
)
from rubricate.evaluators.interchange.importing.fields import Fields, join_path
from rubricate.evaluators.interchange.importing.variables import parse_slot

_INVERTING_WORDS = re.compile(r"\b(?:violat|fail|break|breach|not (?:meet|pass|satisf))", re.I)


def is_spec(fields: Fields) -> bool:
    return bool(fields.get("prompt") and fields.get("choice_strings", "choice_scores"))


def _read_choices(fields: Fields) -> CriterionDraft:
    """The answer type, scale and direction that `choice_scores` gives."""
    choices, scores = fields.pop("choice_strings"), fields.pop("choice_scores")
    draft = CriterionDraft(fields.path)
    try:
        if scores == "from_strings":
            scores = {choice: choice for choice in choices}
        scores = {str(choice).casefold(): float(score) for choice, score in scores.items()}
        if set(scores) in ({"y", "n"}, {"yes", "no"}, {"true", "false"}):
            no_score, yes_score = (scores[choice] for choice in sorted(scores))
            draft.answer_type, steps = "statement", {yes_score - no_score}
        else:
            points = sorted((float(choice), score) for choice, score in scores.items())
            draft.scale = points[0][0], points[-1][0]
            steps = {round((b[1] - a[1]) / (b[0] - a[0]), 2) for a, b in pairwise(points)}
        [step] = steps
    except (AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError):
        step = 0
    if not step:
        raise SourceError(
            join_path(fields.path, "choice_scores"),
            "expected different scores for Yes and No, or evenly spaced scores for numeric "
            "choices. Write other choices as the `levels` of a criterion.",
        )
    draft.higher_is_better = step > 0
    return draft


def read_spec(fields: Fields, name: str, rubric: RubricDraft) -> list[CriterionDraft]:
    shared, prompt = _read_choices(fields), fields.pop("prompt")
    prompt_path = join_path(fields.path, "prompt")
    arguments = fields.pop("args", of_type=dict) or {}
    if not isinstance(prompt, str) or len(arguments) > 1:
        raise SourceError(
            fields.path, "expected one string as `prompt`, and at most one of `args`."
        )
    lines = []
    for line in prompt.splitlines():
        if not (slot := parse_slot(line)):
            lines.append(line)
        elif slot not in arguments:
            rubric.inputs.append(slot)
    text = " ".join(" ".join(lines).split())
    descriptions = {name: text}
    if arguments:
        [descriptions] = arguments.values()
        if not isinstance(descriptions, dict) or _INVERTING_WORDS.search(text):
            raise SourceError(
                prompt_path,
                "cannot tell whether a criterion of `args` should be met. Write the criteria as "
                "a list of questions, each with `(yes is better)` or `(no is better)`.",
            )
        rubric.omit(prompt_path, "the prompt's wording", text)
    fields.report_unread(rubric)
    return [
        CriterionDraft(
            fields.path,
            str(key),
            str(description),
            scale=shared.scale,
            higher_is_better=shared.higher_is_better,
            answer_type=shared.answer_type and ("statement" if arguments else "question"),
        )
        for key, description in descriptions.items()
    ]
