"""Reading one criterion from a JSON or YAML mapping."""

import re
from typing import Any

from rubricate.evaluators.interchange.importing.attributes import (
    apply_attributes,
    apply_weight_value,
)
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
)
from rubricate.evaluators.interchange.importing.fields import Fields, join_path, normalize_key
from rubricate.evaluators.interchange.importing.levels import (
    Level,
    Span,
    extract_inline_levels,
    parse_level,
    parse_level_label,
    parse_span,
)
from rubricate.evaluators.interchange.importing.variables import order_inputs

NAME_KEYS = (
    "aspect",
    "name",
    "title",
    "skill",
    "metric",
    "dimension",
    "theme",
    "label",
    "id",
    "key",
)
WEIGHT_KEYS = ("weight", "points", "max_points", "weighting", "importance", "penalty")
# Keys whose text is a criterion wherever they appear, and keys whose text may be anything.
CRITERION_KEYS = ("criterion", "criteria", "requirement", "definition", "evaluation_criteria")
STEP_KEYS = ("evaluation_steps", "steps", "tips")
DESCRIPTION_KEYS = (
    "description",
    "desc",
    "question",
    "text",
    "prompt",
    "guidance",
    "rubric",
    "grading_prompt",
)
_LEVEL_KEYS = (
    *("levels", "scoring", "scoring_criteria", "rubric", "rubrics", "score_rubric", "scores"),
    *("anchors", "ratings", "score_descriptions", "scoring_guide", "scale"),
)
_SCORE_KEY = re.compile(r"(?:orig_)?(score[ _]?\d+)(?:_description)?")
_DIRECTIONS = {
    **dict.fromkeys(["maximize", "maximise", "max", "higher", "positive", "reward"], True),
    **dict.fromkeys(["minimize", "minimise", "min", "lower", "negative", "penalty"], False),
}


def _parse_level_entry(label: object, value: object) -> Level | None:
    level = parse_level_label(str(label))
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = "; ".join(value)
    if isinstance(value, dict) and set(value) <= {"label", "name", "description"}:
        value = ": ".join(map(str, value.values()))
    return level.append_text(value) if level and isinstance(value, str) else None


def _parse_level_record(record: object) -> Level | None:
    if not isinstance(record, dict):
        return parse_level(record) if isinstance(record, str) else None
    fields = Fields(record, "")
    score = fields.pop("score_range", "range", "score", "value", "points", "level", "rating")
    if score is None and len(record) == 1:
        return _parse_level_entry(*next(iter(record.items())))
    if isinstance(score, list) and len(score) == 2:
        score = f"{score[0]} to {score[1]}"
    if fields.get(*CRITERION_KEYS[:1], "requirement", "weight", "id"):
        return None
    texts = list(fields.unread.values())
    if not texts or not all(isinstance(text, str) for text in texts):
        return None
    return _parse_level_entry(score, ": ".join(texts))


def parse_levels(value: object) -> list[Level]:
    """The levels in a mapping, a list or a string. Empty unless every entry is a level."""
    if isinstance(value, dict):
        levels = [_parse_level_entry(label, text) for label, text in value.items()]
    elif isinstance(value, list):
        levels = list(map(_parse_level_record, value))
    elif isinstance(value, str):
        lines = [line.strip() for line in value.splitlines() if line.strip()]
        remainder, inline = extract_inline_levels(value)
        if len(lines) == 1:
            return [] if remainder else inline
        levels = [parse_level(line.removeprefix("- ")) for line in lines]
    else:
        return []
    parsed = [level for level in levels if level and level.text]
    return parsed if len(parsed) == len(levels) else []


def find_level_key(fields: Fields) -> str | None:
    for key, value in fields.unread.items():
        levels = parse_levels(value) if normalize_key(key) in _LEVEL_KEYS else []
        if levels and not (key.startswith("rubric") and _are_weighted_criteria(value, fields)):
            return key
    return None


def _are_weighted_criteria(value: object, parent: Fields) -> bool:
    """Whether `[{points, description}]` is a checklist, rather than the levels of one scale."""
    records = [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
    numbers = [each.get("points", each.get("score")) for each in records]
    points = sorted(number for number in numbers if isinstance(number, int | float))
    if not points or len(set(points)) < len(points) or (points[0] < 0 and 0 not in points):
        return bool(points)
    if parent.path.endswith("]") or parent.get(*CRITERION_KEYS) or "points" not in records[0]:
        return False
    if points[0] == 0:
        return False
    raise SourceError(
        parent.path,
        "the entries with `points` could be the levels of one scale or weighted criteria. "
        "Rename their list to `levels` or `criteria`.",
    )


def has_levels(fields: Fields) -> bool:
    score_keys = [key for key in fields.unread if _SCORE_KEY.fullmatch(key.casefold())]
    return bool(find_level_key(fields)) or any(
        isinstance(fields.unread[key], str) for key in score_keys
    )


def _parse_scale(value: Any, path: str) -> Span:
    if isinstance(value, dict) and set(value) == {"min", "max"}:
        value = [value["min"], value["max"]]
    try:
        if isinstance(value, list) and len(value) > 1:
            points = sorted(map(float, value))
            return parse_span(str(points[0]), str(points[-1]))
    except (TypeError, ValueError):
        pass
    raise SourceError(path, "the scale is not recognized. Write it as [1, 5].")


def read_scoring(draft: CriterionDraft, fields: Fields) -> None:
    """Read the keys that a criterion and a group of criteria have in common."""
    if key := find_level_key(fields):
        draft.levels += parse_levels(fields.unread.pop(key))
    for key in list(fields.unread):
        if match := _SCORE_KEY.fullmatch(key.casefold()):
            draft.levels += parse_levels({match[1]: str(fields.unread.pop(key))})
    scale = fields.pop("scale", "range", "score_range")
    if scale is not None and not (isinstance(scale, str) and apply_attributes(draft, scale)):
        draft.scale = _parse_scale(scale, join_path(fields.path, "scale"))
    if (high := fields.pop("max_score", "scale_max", "max")) is not None:
        if (low := fields.pop("min_score", "scale_min", "min")) is None:
            low = min((level.span[0] for level in draft.levels if level.span), default=0)
            if fields.find_key(*WEIGHT_KEYS) is None:
                apply_weight_value(draft, high, is_points=True)
        draft.scale = _parse_scale([low, high], fields.path)
    if key := fields.find_key(*WEIGHT_KEYS):
        value, alias = fields.unread.pop(key), normalize_key(key)
        if alias == "penalty" and str(value).casefold() in ("true", "false"):
            draft.higher_is_better = str(value).casefold() == "false"
        else:
            value = f"penalty {value}" if alias == "penalty" else value
            apply_weight_value(draft, value, is_points="points" in alias)
    _read_direction(draft, fields)


def _read_direction(draft: CriterionDraft, fields: Fields) -> None:
    if (value := fields.pop_boolean("higher_is_better", "greater_is_better")) is not None:
        draft.set_attribute("higher_is_better", value)
    inverting_keys = ("lower_is_better", "reverse", "reversed", "reverse_scored", "invert")
    value = fields.pop_boolean(*inverting_keys, "inverted", "negative", "is_negative", "negate")
    if value is not None:
        draft.set_attribute("higher_is_better", not value)
    for alias in ("direction", "polarity", "kind", "type"):
        word = str(fields.get(alias)).casefold()
        if word in ("yes_no", "flaw"):
            draft.answer_type = "question"
            draft.set_attribute("higher_is_better", word == "yes_no")
        elif word in _DIRECTIONS or word == "pitfall":
            draft.set_attribute("higher_is_better", _DIRECTIONS.get(word, False))
        elif word not in ("scale", "likert") and not apply_attributes(draft, word):
            continue
        fields.pop(alias)
    expected = str(fields.get("expected", "expected_answer", "pass_if", "good_answer")).casefold()
    if expected in ("yes", "true", "no", "false"):
        fields.pop("expected", "expected_answer", "pass_if", "good_answer")
        draft.answer_type = draft.answer_type or "statement"
        draft.set_attribute("higher_is_better", expected in ("yes", "true"))


def _read_evaluation_params(params: object, path: str, rubric: RubricDraft) -> None:
    if not isinstance(params, list):
        raise SourceError(path, "expected a list as `evaluation_params`.")
    names = [str(param).rpartition(".")[2].casefold() for param in params]
    # DeepEval's name for the judged text says nothing about the column when it stands alone.
    if names != ["actual_output"]:
        if rubric.inputs and set(names) != set(rubric.inputs):
            rubric.add_note(path, "every criterion sees the `evaluation_params` of all metrics")
        rubric.inputs = order_inputs([*rubric.inputs, *names])


def read_record(fields: Fields, name: str, rubric: RubricDraft) -> list[CriterionDraft]:
    """Read one criterion, or none if it is disabled. `name` is its key in its parent, if any."""
    draft = CriterionDraft(fields.path)
    if fields.pop_boolean("enabled", "active") is False or fields.pop_boolean("disabled"):
        rubric.omit(fields.path, "a disabled criterion")
        return []
    if not fields.find_key(*WEIGHT_KEYS) and (score := fields.pop("score", of_type=int | float)):
        fields.unread["points"] = score
    has_points = fields.find_key(*WEIGHT_KEYS) and fields.get("criterion", "requirement")
    read_scoring(draft, fields)
    if fields.get("levels", "scoring", "scoring_criteria", "anchors", of_type=dict | list) or (
        fields.get("rubric", "rubrics", of_type=dict | list)
    ):
        raise SourceError(
            fields.path,
            "the levels are not recognized. Write them as `{1: text, 5: text}`, or give each "
            "a `score_range` such as [0, 3] and an `expected_outcome`.",
        )
    name = "" if normalize_key(name) in _LEVEL_KEYS else name
    identifier = fields.pop(*NAME_KEYS, of_type=str | int)
    draft.name = name if identifier is None or str(identifier).isdigit() else str(identifier)
    if not draft.name and fields.get("criterion", of_type=str) and fields.get("description"):
        draft.name = fields.pop("criterion")
    if fields.get("evaluation_steps", "evaluation_params"):
        draft.higher_by_convention = True
    if params := fields.pop("evaluation_params"):
        _read_evaluation_params(params, fields.path, rubric)
    texts: list[str] = []
    for alias in (*CRITERION_KEYS, "orig_criteria", *DESCRIPTION_KEYS, "scoring_criteria"):
        if not (texts and alias in ("question", "text", "prompt")):
            texts += filter(None, [fields.pop(alias, of_type=str)])
    steps = fields.pop(*STEP_KEYS, of_type=str | list) or []
    texts += [steps] if isinstance(steps, str) else map(str, steps)
    draft.description = ("\n" if "\n" in "".join(texts) else " ").join(map(str.strip, texts))
    if draft.description.startswith("file://"):
        raise SourceError(fields.path, "the criterion is in another file. Paste its text in.")
    if has_points and not (draft.levels or draft.scale or draft.name):
        draft.answer_type = draft.answer_type or "statement"
    draft.flags = {
        key: value for key in ("locked", "veto") if (value := fields.pop(key)) is not None
    }
    fields.report_unread(rubric, is_criterion=True)
    return [draft]
