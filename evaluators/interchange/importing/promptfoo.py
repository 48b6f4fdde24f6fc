"""Reading the model-graded assertions of a promptfoo configuration."""

import re
from typing import Any

from rubricate.evaluators.interchange.importing.attributes import apply_weight_value
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
    distribute_weight,
)
from rubricate.evaluators.interchange.importing.fields import Fields, join_path
from rubricate.evaluators.interchange.importing.variables import DEFAULT_INPUT, LITERAL_BRACE

_RUBRIC_TYPES = ("llm-rubric", "g-eval", "model-graded-closedqa")
_CONTEXT_BLOCK = re.compile(r"\n<(\w+)>\n\{\{ \1 \}\}\n</\1>")


def is_assertion(fields: Fields) -> bool:
    return str(fields.get("type")).removeprefix("not-") in (*_RUBRIC_TYPES, "assert-set")


def is_configuration(fields: Fields) -> bool:
    tests = fields.get("tests", of_type=list) or ()
    return bool(fields.get("default_test", "assert")) or any(map(is_test, tests))


def is_test(value: object) -> bool:
    return isinstance(value, dict) and "assert" in value and "type" not in value


def read_configuration(fields: Fields, rubric: RubricDraft) -> list[CriterionDraft]:
    """Read the assertions that apply to every test. Those of single tests are left out."""
    tests = fields.pop("tests", of_type=list) or []
    default_test = fields.pop("default_test", of_type=dict) or {}
    criteria = _read_test(default_test, join_path(fields.path, "defaultTest"), rubric)
    criteria += _read_assertions(fields.pop("assert"), join_path(fields.path, "assert"), rubric)
    criteria += read_tests(tests, join_path(fields.path, "tests"), rubric, bool(criteria))
    if not fields.get("tests"):
        _substitute_constants(default_test.get("vars"), tests, criteria)
    fields.report_unread(rubric)
    return criteria


def _substitute_constants(defaults: Any, tests: list[Any], criteria: list[CriterionDraft]) -> None:
    """Fill in the variables of `defaultTest` that no test can override."""
    overrides = [test.get("vars", {}) if isinstance(test, dict) else None for test in tests]
    inline = [each for each in overrides if isinstance(each, dict)]
    if not isinstance(defaults, dict) or len(inline) < len(overrides):
        return
    for name, value in defaults.items():
        is_literal = isinstance(value, str | int | float) and "file://" not in str(value)
        if is_literal and not any(name in each for each in inline):
            pattern = re.compile(rf"\{{\{{\s*{re.escape(str(name))}\s*\}}\}}")
            for draft in criteria:
                draft.description = str(value).join(pattern.split(draft.description))


def read_tests(
    tests: list[Any], path: str, rubric: RubricDraft, has_default_criteria: bool = False
) -> list[CriterionDraft]:
    drafts = [RubricDraft() for _ in tests]
    for index, (test, draft) in enumerate(zip(tests, drafts, strict=True)):
        if isinstance(test, dict):
            settings = {key: test[key] for key in test if key not in ("vars", "description")}
            draft.criteria = _read_test(settings, f"{path}[{index}]", draft)
        else:
            draft.omit(f"{path}[{index}]", "tests that are in another file")
        rubric.notes += draft.notes
    if any(isinstance(test, dict) and {"vars", "description"} & set(test) for test in tests):
        rubric.omit(path, "the `vars` and `description` of the tests")
    first = drafts[0].criteria if drafts else []
    common = [each for each in first if all(each in draft.criteria for draft in drafts)]
    specific = [each for draft in drafts for each in draft.criteria if each not in common]
    if specific and not (common or has_default_criteria):
        raise SourceError(
            specific[0].location,
            f"{specific[0].label} and every other model-graded assertion belong to single tests, "
            "but a rubric scores every row on every criterion. Move the assertions that apply "
            "to all rows to `defaultTest.assert`.",
        )
    for each in specific:
        rubric.omit(each.location, f"{each.label}, which belongs to a single test")
    if common:
        rubric.inputs = rubric.inputs or drafts[0].inputs
    if len(tests) == 1:
        for each in common:
            rubric.add_note(each.location, f"{each.label}, of the only test, applies to every row")
    return common


def _read_test(test: dict[Any, Any], path: str, rubric: RubricDraft) -> list[CriterionDraft]:
    fields = Fields(test, path)
    criteria = _read_assertions(fields.pop("assert"), join_path(path, "assert"), rubric)
    if options := fields.pop("options", of_type=dict):
        Fields(options, join_path(path, "options")).report_unread(rubric)
    fields.report_unread(rubric)
    return criteria


def _read_assertions(assertions: Any, path: str, rubric: RubricDraft) -> list[CriterionDraft]:
    if not isinstance(assertions, list | None):
        raise SourceError(path, "expected a list of assertions. Paste them in.")
    criteria = []
    for index, assertion in enumerate(assertions or ()):
        fields = Fields(assertion if isinstance(assertion, dict) else {}, f"{path}[{index}]")
        if is_assertion(fields):
            criteria += read_assertion(fields, rubric)
        else:
            kind = f"of type `{fields.get('type')}`" if fields.get("type") else "without a `type`"
            rubric.omit(fields.path, f"an assertion {kind}")
    return criteria


def read_assertion(fields: Fields, rubric: RubricDraft) -> list[CriterionDraft]:
    assertion_type = fields.pop("type")
    group = CriterionDraft(fields.path, str(fields.pop("metric", "name") or ""))
    weight = fields.pop("weight")
    apply_weight_value(group, 1 if weight is None else weight)
    if assertion_type == "assert-set":
        criteria = _read_assertions(fields.pop("assert"), join_path(fields.path, "assert"), rubric)
    else:
        value = fields.pop("value")
        # promptfoo grades each entry of a g-eval list separately, and averages the scores.
        is_split = isinstance(value, list) and assertion_type.endswith("g-eval")
        values = value if is_split else [value]
        criteria = [_read_value(each, assertion_type, fields.path, rubric) for each in values]
    for draft in criteria:
        draft.name = draft.name or group.name
    distribute_weight(group, criteria)
    fields.report_unread(rubric)
    return criteria


def _read_value(value: Any, assertion_type: str, path: str, rubric: RubricDraft) -> CriterionDraft:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = " ".join(value)
    if not isinstance(value, str):
        raise SourceError(
            path,
            f"the `{assertion_type}` assertion has no text in `value`. Write the criterion "
            "there, even if `rubricPrompt` has it too.",
        )
    if value.startswith(("file://", "package:")):
        raise SourceError(path, f"the rubric {value} is in another file. Paste its text in.")
    if context := _CONTEXT_BLOCK.findall(value):
        rubric.inputs = [*dict.fromkeys([*rubric.inputs[:-1], *context]), DEFAULT_INPUT]
    # Nunjucks has no single-brace variables.
    text = re.sub(r"(?<!\{)\{(?=\w+\})", LITERAL_BRACE, _CONTEXT_BLOCK.sub("", value))
    draft = CriterionDraft(path, description=text.strip(), higher_by_convention=True)
    if assertion_type.startswith("not-"):
        draft.higher_is_better = False
    if assertion_type.endswith("closedqa"):
        draft.answer_type = "statement"
    return draft
