"""Finding the criteria in a JSON or YAML document, at any depth."""

from typing import Any

from rubricate.evaluators.interchange.importing import openai_evals, promptfoo, records
from rubricate.evaluators.interchange.importing.attributes import (
    apply_name,
    apply_weight_value,
    parse_criterion,
    strip_attributes,
)
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    distribute_weight,
    share_scoring,
)
from rubricate.evaluators.interchange.importing.fields import Fields, join_path, normalize_key
from rubricate.evaluators.interchange.importing.markdown import read_markdown
from rubricate.evaluators.interchange.importing.prose import mark_defects
from rubricate.evaluators.interchange.importing.sections import Role, classify_title

_GROUP_KEYS = ("categories", "sections", "groups", "dimensions")
_LIST_KEYS = (
    *("criteria", "rubrics", "rubric", "metrics", "aspects", "checklist", "checks", "skills"),
    *("requirements", "evaluation_criteria", "rubric_items", "subcriteria", "sub_criteria"),
    *_GROUP_KEYS,
)
# Keys of a data row. A rubric next to one applies to that row alone.
_ROW_KEYS = (
    *("prompt_id", "input", "response", "output", "answer", "reference_answer", "messages"),
    *("orig_instruction", "orig_response", "instruction", "query", "conversation", "user_input"),
)
_NON_RUBRIC_KEYS = ("providers", "provider", "targets", "prompts", "vars")


def read_structure(document: Any, rubric: RubricDraft) -> list[CriterionDraft]:
    """Return the criteria, and record the name, instruction, inputs and notes in `rubric`."""
    return _read_value(document, "", "", rubric, is_listed=False)


def _read_value(
    value: Any, path: str, name: str, rubric: RubricDraft, *, is_listed: bool
) -> list[CriterionDraft]:
    """`is_listed` says that a key such as `criteria` holds `value`, so plain text counts."""
    if isinstance(value, list):
        if any(map(promptfoo.is_test, value)):
            return promptfoo.read_tests(value, path, rubric)
        entries = [(f"{path}[{index}]", "", each) for index, each in enumerate(value)]
        return _read_entries(entries, path, rubric, is_listed=is_listed)
    if isinstance(value, dict):
        return _read_mapping(value, path, name, rubric, is_listed=is_listed)
    if not is_listed:
        return []
    if isinstance(value, str) and not name and "\n" in value.strip():
        return _read_embedded_text(value, path, rubric)
    draft = CriterionDraft(path)
    apply_name(draft, name)
    if isinstance(value, str) and not name:
        return [parse_criterion(path, value.strip())]
    if isinstance(value, str) and not value.endswith("%"):
        draft.description = strip_attributes(draft, value.strip())
    elif name:
        apply_weight_value(draft, value)
    else:
        return []
    return [draft]


def _read_embedded_text(text: str, path: str, rubric: RubricDraft) -> list[CriterionDraft]:
    embedded = RubricDraft()
    try:
        criteria = read_markdown(text, embedded, "rubric")
    except SourceError as error:
        raise SourceError(path, str(error)) from None
    if not criteria:
        return [CriterionDraft(path, description=text.strip())]
    for draft in criteria:
        draft.location = f"{path}, {draft.location}"
    rubric.notes += (f"{path}, {note}" for note in embedded.notes)
    rubric.inputs += embedded.inputs
    rubric.instruction = " ".join(filter(None, [rubric.instruction, embedded.instruction]))
    return criteria


def _find_list_keys(fields: Fields) -> list[str]:
    """The keys that hold a list or mapping of criteria."""
    return [
        key
        for key, value in fields.unread.items()
        if (normalize_key(key) in _LIST_KEYS or classify_title(key) is Role.DEFECTS)
        and isinstance(value, list | dict)
        and key != records.find_level_key(fields)
        and not (key == "rubric" and fields.get("criteria", of_type=str))
        and not (key == "rubric" and fields.get("evaluation_steps"))
    ]


def _is_record(fields: Fields, name: str, *, is_listed: bool) -> bool:
    if any(classify_title(key) is not Role.DEFECTS for key in _find_list_keys(fields)):
        return False
    if records.has_levels(fields) or fields.get("evaluation_steps"):
        return True
    if fields.get(*records.CRITERION_KEYS, of_type=str):
        return True
    has_name = bool(name) or fields.find_key(*records.NAME_KEYS, of_type=str | int) is not None
    has_weight = fields.find_key(*records.WEIGHT_KEYS, of_type=str | int | float) is not None
    has_text = bool(fields.get(*records.DESCRIPTION_KEYS, *records.STEP_KEYS, of_type=str | list))
    if is_listed:
        has_own_name = fields.find_key(*records.NAME_KEYS, of_type=str | int) is not None
        return has_text or has_weight or (has_own_name and len(fields.unread) == 1)
    if not (has_name and fields.get("description", "rubric", of_type=str)):
        return False
    # `{name, description}` also describes datasets and models, so it must be all there is.
    is_top_level = "." not in fields.path and not (name and len(fields.unread) > 1)
    return has_weight or bool(fields.get("scale")) or (is_top_level and len(fields.unread) <= 2)


def _read_mapping(
    mapping: dict[Any, Any], path: str, name: str, rubric: RubricDraft, *, is_listed: bool
) -> list[CriterionDraft]:
    fields = Fields(mapping, path)
    if promptfoo.is_assertion(fields):
        return promptfoo.read_assertion(fields, rubric)
    if promptfoo.is_configuration(fields):
        return promptfoo.read_configuration(fields, rubric)
    if openai_evals.is_spec(fields):
        return openai_evals.read_spec(fields, name, rubric)
    levels = records.parse_levels(mapping)
    if levels[1:] and (is_listed or (all(level.span for level in levels) and "." not in path)):
        return [CriterionDraft(path, name, levels=levels)]
    if _is_record(fields, name, is_listed=is_listed):
        text = fields.get("rubric", "criteria", of_type=str) or ""
        if len(fields.unread) == 1 and "\n" in text.strip() and not name:
            return _read_embedded_text(text, path, rubric)
        return records.read_record(fields, name, rubric)
    if list_keys := _find_list_keys(fields):
        return _read_group(fields, list_keys, name, rubric)
    if is_listed and (name or fields.get("type", "name", "id", of_type=str | int)):
        return []
    entries = [
        (join_path(path, key), key, None if normalize_key(key) in _NON_RUBRIC_KEYS else value)
        for key, value in fields.unread.items()
    ]
    return _read_entries(entries, path, rubric, is_listed=is_listed)


def _read_group(
    fields: Fields, list_keys: list[str], name: str, rubric: RubricDraft
) -> list[CriterionDraft]:
    """Read a mapping that holds criteria: a whole rubric, or a weighted category of one."""
    criteria: list[CriterionDraft] = []
    for key in list_keys:
        path = join_path(fields.path, key)
        members = _read_value(fields.unread[key], path, "", rubric, is_listed=True)
        if classify_title(key) is Role.DEFECTS:
            mark_defects(members, key)
        if members:
            del fields.unread[key]
        criteria += members
    if not criteria:
        return []
    if weights := fields.pop("weights", of_type=dict | list):
        _apply_weights(weights, join_path(fields.path, "weights"), criteria)
    is_scale = len(criteria) == 1 and not (criteria[0].name or criteria[0].description)
    if is_scale and normalize_key(name) not in _LIST_KEYS:
        criteria[0].name = fields.pop(*records.NAME_KEYS, of_type=str) or name
        criteria[0].description = fields.pop(*records.DESCRIPTION_KEYS, of_type=str) or ""
    header = CriterionDraft(fields.path, name)
    records.read_scoring(header, fields)
    share_scoring(header, criteria, rubric)
    if header.weight is not None and fields.path:
        distribute_weight(header, criteria)
    elif fields.path in ("", "rubric"):
        rubric.scale = header.scale or rubric.scale
        rubric.name = fields.pop("name", "title", of_type=str) or rubric.name
        if not fields.get("prompt_id", "response", "reference_answer"):
            instruction = fields.pop("instruction", "instructions", of_type=str)
            rubric.instruction = instruction or rubric.instruction
        inputs = fields.get("inputs", of_type=list) or ()
        if inputs and all(isinstance(each, str) for each in inputs):
            rubric.inputs, rubric.are_inputs_ordered = fields.pop("inputs"), True
    if fields.get("prompt_id", "prompt", "query", "question", "messages"):
        rubric.add_note(fields.path, "the criteria were written for one prompt, and apply to all")
    fields.report_unread(rubric)
    return criteria


def _apply_weights(weights: Any, path: str, criteria: list[CriterionDraft]) -> None:
    if isinstance(weights, dict):
        by_name = {normalize_key(name): weight for name, weight in weights.items()}
        names = [normalize_key(draft.name) for draft in criteria]
        weights = [by_name[name] for name in names] if set(by_name) == set(names) else []
    if len(weights) != len(criteria):
        raise SourceError(path, "expected exactly one weight for each criterion.")
    for draft, weight in zip(criteria, weights, strict=True):
        apply_weight_value(draft, weight)


def _is_own_rubric(value: Any, path: str) -> bool:
    """Whether an entry is a data row or a whole rubric, rather than a part of one rubric."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    fields = Fields(value, path)
    if fields.get(*_ROW_KEYS) or (fields.get("prompt") and _find_list_keys(fields)):
        return True
    is_nested = not promptfoo.is_assertion(fields) and not openai_evals.is_spec(fields)
    is_nested = is_nested and bool(_find_list_keys(fields) or promptfoo.is_configuration(fields))
    is_category = normalize_key(path.rpartition(".")[2]) in (*_GROUP_KEYS, "criteria")
    return is_nested and not is_category and fields.find_key(*records.WEIGHT_KEYS) is None


def _read_entries(
    entries: list[tuple[str, str, Any]], path: str, rubric: RubricDraft, *, is_listed: bool
) -> list[CriterionDraft]:
    """Read the (path, name, value) entries of a list or mapping, and report those left out."""
    criteria: list[CriterionDraft] = []
    unread, own_rubrics = Fields({}, path), list[list[CriterionDraft]]()
    for entry_path, name, value in entries:
        note_count = len(rubric.notes)
        if is_listed and name and isinstance(value, list):
            levels = records.parse_levels(value)
            if levels or all(isinstance(each, str) for each in value):
                description = "" if levels else "; ".join(value)
                criteria.append(CriterionDraft(entry_path, name, description, levels))
                continue
        members = _read_value(value, entry_path, name, rubric, is_listed=is_listed)
        if not members:
            del rubric.notes[note_count:]
            unread.unread[name or entry_path.removeprefix(path)] = value
        elif not _is_own_rubric(value, path):
            criteria += members
        elif members not in own_rubrics:
            own_rubrics.append(members)
        if own_rubrics[1:]:
            raise SourceError(
                entry_path,
                "this entry has different criteria from an earlier one, so the file holds "
                "several rubrics, or one for each row. Import a file with only one of them.",
            )
    criteria += own_rubrics[0] if own_rubrics else []
    if criteria:
        if weights := unread.pop("weights", of_type=dict | list):
            _apply_weights(weights, join_path(path, "weights"), criteria)
        unread.report_unread(rubric)
    return criteria
