"""Rubrics to and from other tools."""

import json
from pathlib import Path

import jinja2
import pytest
import yaml

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric

pytestmark = pytest.mark.filterwarnings("ignore::rubricate.RubricImportWarning")

LEVELS = {1: "Rude", 2: "Curt", 3: "Civil", 4: "Kind", 5: "Warm"}
PROMETHEUS = {f"score{n}_description": meaning for n, meaning in LEVELS.items()}
RANGES = [
    {"score_range": [0, 4], "expected_outcome": "Rude"},
    {"score_range": [5, 10], "expected_outcome": "Warm"},
]


def imported(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return rubricate.import_rubric(name)


@pytest.mark.parametrize(
    ("content", "levels"),
    [
        ({"criteria": "Is it polite?"} | PROMETHEUS, LEVELS),
        ([{"Skill": "Tone", "Criteria": "Is it polite?", "Scoring": LEVELS}], LEVELS),
        ({"rubrics": [{"id": 1, "description": "Is it polite?"}]}, {}),
        ({"tests": [{"assert": [{"type": "llm-rubric", "value": "Is it polite?"}]}]}, {}),
        ({"name": "Tone", "criteria": "Is it polite?", "rubric": RANGES}, {0: "Rude", 10: "Warm"}),
    ],
)
@pytest.mark.parametrize("name", ["theirs.json", "theirs.yaml"])
def test_each_tools_rubric_is_read(name, content, levels):
    [criterion] = imported(name, content).criteria
    assert (criterion.description, criterion.levels) == ("Is it polite?", levels)
    assert criterion.kind == ("scale" if levels else "yes_no")


def test_a_markdown_list_as_people_type_it():
    text = (
        "# Ours\n\n1. **Tone:** Be kind,\n   always.\n   - 1: Rude\n   - 5 = Warm\n* Is it short?\n"
    )
    tone, short = imported("ours.md", text).criteria
    assert (tone.aspect, tone.description) == ("Tone", "Be kind, always.")
    assert (tone.levels, short.kind) == ({1: "Rude", 5: "Warm"}, "yes_no")


@pytest.mark.parametrize(
    "text",
    [
        "- Tone (weight: 2): Be kind,\nalways.\n  - 1-2: Rude\n  - 3: OK\n  - 4-5: Warm\n* * *",
        "# Ours\n\n## Tone (Weight 2)\n\nBe kind, always.\n\n- 1: Rude\n- 3: OK\n- 5: Warm\n",
    ],
)
def test_ranges_headings_and_wrapped_lines(text):
    [tone] = imported("ours.md", text).criteria
    assert (tone.aspect, tone.description, tone.weight) == ("Tone", "Be kind, always.", 2)
    assert tone.levels == {1: "Rude", 3: "OK", 5: "Warm"}


def test_only_the_rubrics_of_a_configuration_are_read():
    checks = [
        {"type": "not-llm-rubric", "value": "Is it rude?"},
        {"type": "g-eval", "value": ["Be brief."]},
    ]
    providers = [{"id": "ours", "description": "Our model"}]
    content = {"id": 1, "description": "Nightly", "providers": providers, "assert": checks}
    assert [(c.kind, c.description) for c in imported("theirs.json", content).criteria] == [
        ("flaw", "Is it rude?"),
        ("scale", "Be brief."),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "{", "a.json is not valid JSON"),
        ("a.md", "No list here.", "a.md holds no criterion"),
        ("a.yaml", "!!python/object/apply:print [ran]", "a.yaml, line 1"),
        ("a.yaml", {"type": "llm-rubric", "value": "file://key.txt"}, "is in another file"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message):
    with pytest.raises(InputError, match=message):
        imported(name, content)


def test_markdown_comes_back_as_it_went(hand_written):
    rubric = rubricate.load_rubric(hand_written)
    flaw = {"aspect": "<b>Waffle*", "kind": "flaw", "description": "Is it [long]?", "weight": 2}
    rubric = Rubric(inputs="text", criteria=[*rubric.criteria, flaw])

    exported = rubricate.export(rubric, "markdown", out="ours.md")
    again = rubricate.import_rubric("ours.md")

    assert ([c.id for c in again.criteria], exported.lost) == ([c.id for c in rubric.criteria], [])
    assert again.weights.tolist() == rubric.weights.tolist()


@pytest.mark.parametrize("format", ["prompt", "promptfoo", "deepeval", "prometheus"])
def test_an_export_has_every_level_and_owns_up_to_the_rest(hand_written, format):
    rubric = rubricate.load_rubric(hand_written).model_copy(
        update={"calibration": ((0, 1), (1, 5))}
    )

    exported = rubricate.export(rubric, format)

    assert all(part in exported.text for part in ("Muddled", "Takes effort", "Is there depth?"))
    assert any("calibration" in loss for loss in exported.lost)
    assert any("weights" in loss for loss in exported.lost) == (
        format in ("deepeval", "prometheus")
    )


def test_deepevals_ranges_cover_its_scale_once(hand_written):
    for metric in json.loads(rubricate.export(hand_written, "deepeval").text):
        spans = (level["score_range"] for level in metric["rubric"])
        assert [n for low, high in spans for n in range(low, high + 1)] == [*range(11)]


def test_promptfoo_is_given_no_template_to_run():
    wording = "Does it say {{ 6 * 7 }}, {% raw %} or {{{# so?"
    rubric = Rubric(inputs=["ticket", "reply"], criteria=[{"aspect": "A", "description": wording}])

    [assertion] = yaml.safe_load(rubricate.export(rubric, "promptfoo").text)["defaultTest"][
        "assert"
    ]

    rendered = jinja2.Template(assertion["value"]).render(ticket="Where is it?")
    assert wording in rendered
    assert "Where is it?" in rendered
