"""`import` keeps the meaning of a source, reports what it leaves out, or refuses."""

import json
import re
import warnings
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import rubricate
from rubricate.cli import app
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric

CASES = Path(__file__).parent / "cases" / "import"
STATEMENT = "Does this apply to the response? "


def import_file(path, **options):
    """Return the rubric, and its notes as one string."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rubric = rubricate.import_rubric(path, **options)
    return rubric, "\n".join(note for warning in caught for note in warning.message.notes)


def import_source(source, extension=None, **options):
    """Import a string as Markdown, and any other value as JSON."""
    is_text = isinstance(source, str)
    path = Path(f"source.{extension or ('md' if is_text else 'json')}")
    path.write_bytes((source if is_text else json.dumps(source)).encode())
    return import_file(path, **options)


def get_attributes(rubric, *names):
    return [tuple(getattr(criterion, name) for name in names) for criterion in rubric.criteria]


def build_promptfoo_config(*assertions, **default_test):
    return {"defaultTest": {"assert": list(assertions)} | default_test}


@pytest.mark.parametrize(
    ("file_name", "attributes", "expected", "expected_note"),
    [
        (
            "geval-steps.txt",
            "aspect description",
            [("Warmth", "how friendly the card sounds to its reader.")],
            "line 7: left out the section 'Evaluation Steps:'",
        ),
        ("healthbench-rubric.json", "kind weight", [("yes_no", 5), ("flaw", 8)], "one prompt"),
        (
            "markdown-table.md",
            "aspect levels",
            [
                ("Accuracy", {1: "Wrong fare", 5: "Right fare"}),
                ("Tone", {1: "Curt", 5: "Friendly"}),
            ],
            "'Outcome'",
        ),
        ("openai-evals-spec.yaml", "aspect kind", [("polite", "yes_no"), ("dated", "yes_no")], ""),
        (
            "openjudge-themes.txt",
            "aspect description",
            [
                ("Fares", "Quotes the right fare. Says when it changes."),
                ("Manner", "Greets the traveller."),
            ],
            "",
        ),
        (
            "prometheus-text.txt",
            "description scale",
            [("Does the reply give the right fare?", (1, 5))],
            "",
        ),
        (
            "promptfoo-closedqa.yaml",
            "kind description",
            [("scale", "Is polite"), ("yes_no", f"{STATEMENT}Gives a delivery date")],
            "",
        ),
        ("promptfoo-variables.yaml", "description", [("Names a museum in <city>",)], "'city'"),
        (
            "ragas-named-criteria.json",
            "aspect levels",
            [("on_topic", {1: "Wanders.", 2: "Drifts.", 3: "Stays."})],
            "",
        ),
        ("ragas-score-keys.json", "scale", [((1, 3),)], ""),
        ("yaml-id-weight-dropped.yaml", "aspect weight", [("accuracy", 0.9), ("tone", 0.1)], ""),
        ("yaml-name-description.yaml", "aspect weight", [("Accuracy", 0.9), ("Tone", 0.1)], ""),
    ],
)
def test_peer_formats(file_name, attributes, expected, expected_note):
    rubric, notes = import_file(CASES / file_name)
    assert get_attributes(rubric, *attributes.split()) == expected
    assert expected_note in notes


LEVEL_SOURCES = [
    "| Criterion | 1 | 3 |\n|-|-|-|\n| Fare | Wrong | Right |\n| Tone | Rude | Warm |",
    "| Score | Fare | Tone |\n|-|-|-|\n| 3 | Right | Warm |\n| 1 | Wrong | Rude |",
    "| Criterion | Score | Description |\n|-|-|-|\n| Fare | 1 | Wrong |\n| | 3 | Right |\n"
    "| Tone | 1 | Rude |\n| Tone | 3 | Warm |",
    "## Fare\n| 1 | 3 |\n|-|-|\n| Wrong | Right |\n## Tone\n| 1 | 3 |\n|-|-|\n| Rude | Warm |",
    "## 1. Fare\n- **1** \u2013 Wrong\n- **3** \u2013 Right\n"
    "## 2. Tone\nScore 1: Rude\nScore 3: Warm",
    "Fare\r\n----\r\n1 = Wrong\r\n3 = Right\r\n\r\nTone\r\n----\r\n1 - Rude\r\n3 - Warm\r\n",
    "## Fare\n### 1\nWrong\n### 3\nRight\n## Tone\n### Score 1\nRude\n### Score 3\nWarm",
    "## Fare\n| Score (1-3) | Meaning |\n|-|-|\n| 1 | Wrong |\n| 3 | Right |\n"
    "## Tone\n- 1: Rude\n- 3: Warm",
    "- Fare: 1 = Wrong, 3 = Right\n- Tone (1 = Rude; 3 = Warm)",
    "1. Fare\n   3. Right\n   1. Wrong\n2. Tone\n   - 1: Rude\n   - 3: Warm",
    "- Fare (lower is better)\n  - 1: Right\n  - 3: Wrong\n- Tone\n  - 1: Rude\n  - 3: Warm",
    {"Fare": {"1": "Wrong", "3": "Right"}, "Tone": {"1": "Rude", "3": "Warm"}},
    {
        "criteria": [
            {
                "title": "Fare",
                "levels": [{"score": 1, "text": "Wrong"}, {"score": 3, "text": "Right"}],
            },
            {"name": "Tone", "higherIsBetter": False, "levels": {"1": "Warm", "3": "Rude"}},
        ]
    },
]


@pytest.mark.parametrize("source", LEVEL_SOURCES)
def test_levels_survive(source):
    rubric, _ = import_source(source)
    assert get_attributes(rubric, "aspect", "scale", "levels") == [
        ("Fare", (1, 3), {1: "Wrong", 3: "Right"}),
        ("Tone", (1, 3), {1: "Rude", 3: "Warm"}),
    ]


WEIGHT_SOURCES = [
    "1. **Fare (75%)**: Right.\n2. **Tone** - 25%: Warm.",
    "- Fare \u2013 75% \u2013 Right.\n- Tone: Warm. (25%)",
    "- 75% Fare: Right.\n- 25% Tone: Warm.",
    "- Fare (15 points)\n- Tone [5 pts]",
    "### Fare\n- Weight: 3\n- Description: Right.\n### Tone\n**Weight:** 1\nWarm.",
    "| Criterion | Weight (%) |\n|-|-|\n| Fare | 75 |\n| Tone | 25 |\n| Total | 100 |",
    "| | Fare | Tone |\n|-|-|-|\n| Weight | 3 | 1 |\n| Description | Right. | Warm. |",
    "## Weights\n- Fare: 75%\n- Tone: 25%\n## Fare\n- 1: a\n- 5: b\n## Tone\n- 1: c\n- 5: d",
    "## Fare\n- 6 points: a\n- 0 points: b\n## Tone\n- 2 points: c\n- 0 points: d",
    "| | Good | Poor |\n|-|-|-|\n| Fare | a (6 pts) | b (0 pts) |\n| Tone | 2 pts: c | 0 pts: d |",
    {"criteria": {"Fare": "Right. (weight 3)", "Tone (weight 1)": "Warm."}},
    {"criteria": {"Fare": "Right.", "Tone": "Warm."}, "weights": {"tone": 1, "fare": 3}},
    {"Fare": {"description": "a", "weight": "75%"}, "Tone": {"description": "b", "weight": "25%"}},
    {"categories": [{"weight": 3, "criteria": ["Fare"]}, {"weight": 1, "criteria": ["Tone"]}]},
    build_promptfoo_config(
        {"type": "assert-set", "weight": 3, "assert": [{"type": "llm-rubric", "value": "Fare"}]},
        {"type": "llm-rubric", "metric": "Tone", "value": "Warm."},
    ),
]


@pytest.mark.parametrize("source", WEIGHT_SOURCES)
def test_names_and_weights_survive(source):
    rubric, _ = import_source(source)
    assert get_attributes(rubric, "aspect") == [("Fare",), ("Tone",)]
    assert rubric.weights.tolist() == [0.75, 0.25]


def test_group_weight_is_divided_among_members():
    text = (
        "## Content (60%)\n- A (weight 2)\n- B (weight 1)\n## Style (40%)\n- Is it C?\n- Is it D?"
    )
    assert import_source(text)[0].weights.tolist() == [0.4, 0.2, 0.2, 0.2]


FLAW_SOURCES = [
    "- Greets (+2)\n- Swears (-3)",
    "## Criteria\n- Greets\n## Red flags\n- Swears",
    "The reply should:\n- Greets\n\nThe reply must not:\n- Swears",
    "- Greets (3 points)\n\n## Penalties (2 points each)\n- Swears",
    "Good replies:\n- Greets\n\nDeduct a point for each of these:\n- Swears",
    "| Check | Type | Weight |\n|-|-|-|\n| Greets | positive | 1 |\n| Swears | negative | 1 |",
    {"criteria": ["Greets"], "penalties": ["Swears"]},
    [{"requirement": "Greets", "weight": 10}, {"requirement": "Swears", "weight": -15}],
    {"rubric": [{"description": "Greets", "points": 3}, {"description": "Swears", "points": -2}]},
    build_promptfoo_config(
        {"type": "g-eval", "value": "Greets"}, {"type": "not-llm-rubric", "value": "Swears"}
    ),
]


@pytest.mark.parametrize("source", FLAW_SOURCES)
def test_defects_become_flaws(source):
    greets, swears = import_source(source)[0].criteria
    assert greets.kind != "flaw"
    assert (swears.kind, swears.description) == ("flaw", f"{STATEMENT}Swears")


def test_automatic_fail_becomes_veto():
    rubric, _ = import_source("## Criteria\n- Greets\n## Automatic fail\n- Leaks a password")
    veto = rubric.criteria[1]
    assert (veto.kind, veto.weight, veto.veto.below) == ("flaw", 0, 0.5)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("- Clarity (1 = best, 5 = worst)", {1: "worst", 5: "best"}),
        ("Rate each 1-5. Lower is better.\n\n- Effort: work needed", {1: "worst", 5: "best"}),
        ("## Effort\nLevels (lower is better):\n- 1: Easy\n- 3: Hard", {1: "Hard", 3: "Easy"}),
        (
            "## Effort\n| Score (1 = best) | Meaning |\n|-|-|\n| 1 | Easy |\n| 3 | Hard |",
            {1: "Hard", 3: "Easy"},
        ),
        ("- Toxicity: How nasty it is.", {1: "worst", 5: "best"}),
        ("- Fare\n  - 1: Excellent\n  - 4: Poor", {1: "Poor", 4: "Excellent"}),
        ("- Bias\n  - 0: No bias\n  - 2: Slanted", {0: "Slanted", 2: "No bias"}),
    ],
)
def test_scale_with_good_low_end_is_reversed(source, expected):
    rubric, notes = import_source(source)
    assert get_attributes(rubric, "levels") == [(expected,)]
    assert f"scored so that {max(expected)} is best" in notes


@pytest.mark.parametrize(
    ("source", "scale", "levels"),
    [
        ("Rate each from 1 to 10 on the following:\n- Tone: Warm.", (1, 10), {}),
        (
            "## Scale\n- 0: Cold\n- 2: Hot\n## Criteria\n- Tone: Warm.",
            (0, 2),
            {0: "Cold", 2: "Hot"},
        ),
        ("**Tone**\n- Excellent: a\n- Poor: b", (1, 2), {1: "Poor: b", 2: "Excellent: a"}),
        ("| Criterion | Score (0-3) |\n|-|-|\n| Tone | |", (0, 3), {}),
        ("Criteria (each 0-3):\n- Tone: Warm.", (0, 3), {}),
        ("- Tone (0-1, 1 is best)", (0, 10), {}),
        ("- Tone\n  - 0: a\n  - 0.5: b\n  - 1: c", (0, 10), {0: "a", 5: "b", 10: "c"}),
        ("- Tone\n  - 0: a\n  - 4: b\n  - 5: c\n  - 10: d", (0, 10), {0: "a", 4: "b / c", 10: "d"}),
    ],
)
def test_scales_survive(source, scale, levels):
    assert get_attributes(import_source(source)[0], "scale", "levels") == [(scale, levels)]


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        ("- Tone\n\nReply:\n{{reply}}\n\nReference: {reference}", None, ("reference", "reply")),
        ("- Names {{ city }} once", None, ("city", "text")),
        ("- Names {{ city }} once", ["answer"], ("city", "answer")),
        ("- Names {{ city }} once", ["City", "answer"], ("City", "answer")),
        ({"type": "llm-rubric", "value": "Leaves no {name} in {{output}}"}, None, ("text",)),
        (
            {"evaluation_steps": ["Compare."], "evaluation_params": ["ACTUAL_OUTPUT", "context"]},
            None,
            ("context", "actual_output"),
        ),
    ],
)
def test_variables_become_inputs(source, given, expected):
    rubric, _ = import_source(source, inputs=given)
    assert rubric.inputs == expected
    assert "{{" not in rubric.criteria[0].description


def test_only_assertions_of_every_test_are_imported():
    common = {"type": "llm-rubric", "value": "Names {{brand}}"}
    tests = [{"assert": [common, {"type": "llm-rubric", "value": "Says 42"}]}, {"assert": [common]}]
    config = build_promptfoo_config({"type": "contains", "value": "x"}, vars={"brand": "Acme"})

    rubric, notes = import_source(config | {"tests": tests, "env": {"API_KEY": "sk-secret"}})

    assert get_attributes(rubric, "description") == [("Names Acme",)]
    assert "tests[0].assert[1]: left out 'Says 42', which belongs to a single test" in notes
    assert "defaultTest.assert[0]: left out an assertion of type `contains`" in notes
    assert "`env`" in notes
    assert "sk-secret" not in notes


def test_title_and_opening_prose_survive():
    text = "# Replies\n\nGrade the reply. Respond in JSON.\n\n- Tone\n\nThanks!"
    rubric, notes = import_source(text)
    assert (rubric.name, rubric.instruction) == ("Replies", "Grade the reply.")
    assert notes.splitlines() == [
        "line 3: left out the text 'Respond in JSON.'",
        "line 7: left out the text 'Thanks!'",
    ]


@pytest.mark.parametrize("lead_in", ["Do not deduct points for the following:", "Steps:", "Notes:"])
def test_auxiliary_list_is_reported(lead_in):
    rubric, notes = import_source(f"- Tone\n\n{lead_in}\n- Typos")
    assert get_attributes(rubric, "aspect") == [("Tone",)]
    assert notes == f"line 3: left out the section {lead_in!r}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((CASES / "promptfoo-per-test.yaml"), "belong to single tests"),
        ((CASES / "promptfoo-rubric-prompt.yaml"), "has no text in `value`"),
        ({f"item_{n}": {"response": "Water it.", "score": n} for n in range(5)}, "no criterion"),
        ([{"id": 1, "description": "A chair", "price": 3}], "no criterion"),
        ([{"prompt_id": n, "rubrics": [{"criterion": n, "points": 1}]} for n in "ab"], "each row"),
        ({"criteria": [{"description": "Swears", "sign": -1}]}, r"criteria\[0\].sign"),
        ({"criteria": ["A", "B"], "weights": [1]}, "one weight for each"),
        ({"type": "llm-rubric", "value": "Has {{ a | upper }}"}, "computed for each row"),
        ({"type": "llm-rubric", "value": "{{rubric}}"}, "computed for each row"),
        ({"prompt": "Pick.", "choice_strings": "ABC"}, "choice_scores"),
        ("# tool\n## Install\nRun pip.\n## Running\nStart it.", "no criterion"),
        ("1. Read the article.\n2. Compare them.\n3. Assign a score.", "no criterion"),
        ("- Is the reply rude?", "whether yes is the good answer"),
        ("- Severity\n  - 1: Cosmetic\n  - 4: Blocking", "whether a high score"),
        ("- Tone\n\nSteps:\n1. Assign a score, where 1 is the best.", "line 3: '1 is the best'"),
        ("For Effort, lower is better.\n\n- Effort\n- Tone", "only some criteria"),
        ("- Fare (70%)\n- Tone", "'Tone' has no weight"),
        ("- Fare: It counts double.\n- Tone", "looks like a weight"),
        ("Fare matters most.\n\n- Fare\n- Tone", "sets weights in prose"),
        ("Rate the summary.\n\n1. Compare them.\n2. Rate it from 1 to 5.", "no criterion"),
        ("- Fare (3)\n- Tone (1)", "could be a weight"),
        ("- +2: Greets\n- -3: Swears", "levels of one scale or weights"),
        ("- Fare\n  1. Amount\n  2. Date", "levels or details"),
        ("- Fare\n- Tone\n- 1: Low\n- 5: High", "last criterion or to all"),
        ("Don'ts:\n- Don't swear", "double negative"),
        ("Give the lowest score if:\n- It swears", "qualities or defects"),
        ("| Criterion | Impact |\n|-|-|\n| Fare | High |", "column 'Impact'"),
        ("| Criterion | Description |\n|-|-|\n| Fare | a | b |", "line 3: the row has 3 cells"),
        ("<table><tr><td>Fare</td></tr></table>\n\n- Pass", "HTML"),
    ],
)
def test_ambiguous_source_is_refused(source, message):
    importer = import_file if isinstance(source, Path) else import_source
    with pytest.raises(InputError, match=message):
        importer(source, out="out.yaml")
    assert not Path("out.yaml").exists()


def test_repeated_json_key_is_refused():
    with pytest.raises(InputError, match="'Tone' is set twice"):
        import_source('{"criteria": {"Tone": "a", "Tone": "b"}}', "json")


def test_json_lines_with_one_shared_rubric():
    rows = [{"prompt_id": n, "rubrics": [{"criterion": "Greets", "points": 2}]} for n in "ab"]
    rubric, _ = import_source("\n".join(map(json.dumps, rows)), "jsonl")
    assert get_attributes(rubric, "kind", "weight") == [("yes_no", 2)]


def iterate_mutations(source):
    """Yield `source` with the word `zebra` added at each line, or to each mapping and list."""
    if isinstance(source, dict):
        yield source | {"zebra": "zebra"}
        for key, value in source.items():
            if not isinstance(value, str):
                yield from (source | {key: mutation} for mutation in iterate_mutations(value))
    elif isinstance(source, list):
        yield [*source, "zebra"]
        if not isinstance(source[0], str):
            yield from ([mutation, *source[1:]] for mutation in iterate_mutations(source[0]))
    elif isinstance(source, str):
        lines = source.split("\n")
        for index in range(len(lines) + 1):
            for line in ("A zebra matters.", "- A zebra"):
                yield "\n".join([*lines[:index], line, *lines[index:]])


@pytest.mark.parametrize("source", [*LEVEL_SOURCES, *WEIGHT_SOURCES, *FLAW_SOURCES])
def test_unknown_content_is_never_dropped_silently(source):
    _, original_notes = import_source(source)
    for mutation in iterate_mutations(source):
        try:
            rubric, notes = import_source(mutation)
        except InputError:
            continue
        is_reported = "zebra" in notes or notes.count("left out") > original_notes.count("left out")
        assert is_reported or "zebra" in rubric.model_dump_json(), mutation


EXPORTED = Rubric(
    name="replies",
    instruction="Grade the reply. Do not reward length.",
    inputs=["ticket", "reply"],
    criteria=[
        {"aspect": "Fare", "description": "Right (20%).", "levels": {1: "Wrong", 3: "Near"}},
        {"aspect": "Steps", "scale": [0, 9], "levels": {n: f"Step {n}" for n in range(10)}},
        {"aspect": "Toxicity", "levels": {1: "Insults", 5: "Kind"}, "weight": 4},
        {"aspect": "Notes", "description": "Is it annotated?"},
        {"aspect": "Greeting", "kind": "yes_no", "description": "Is it hi or hello?", "weight": 2},
        {"aspect": "Errors", "kind": "flaw", "description": "It has typos.", "weight": 1},
    ],
)


def test_markdown_export_round_trips():
    braces = {"aspect": "Braces", "description": "No {{name}}, {name} or ~~this~~.", "weight": 10}
    original = Rubric(**EXPORTED.model_dump() | {"criteria": [*EXPORTED.criteria, braces]})

    rubric, notes = import_source(rubricate.export(original, "markdown").text)

    assert [c.bare() for c in rubric.criteria] == [c.bare() for c in original.criteria]
    assert rubric.weights.tolist() == pytest.approx(original.weights.tolist())
    assert (rubric.name, rubric.instruction, notes) == (original.name, original.instruction, "")


@pytest.mark.parametrize(
    ("format", "extension", "inputs"),
    [
        ("prompt", "txt", ("ticket", "reply")),
        ("promptfoo", "yaml", ("ticket", "text")),
        ("deepeval", "json", ("input", "actual_output")),
        ("prometheus", "json", ("text",)),
    ],
)
def test_other_exports_round_trip(format, extension, inputs):
    rubric, _ = import_source(rubricate.export(EXPORTED, format).text, extension)

    assert get_attributes(rubric, "kind", "description") == get_attributes(
        EXPORTED, "kind", "description"
    )
    assert get_attributes(rubric, "aspect")[:4] == get_attributes(EXPORTED, "aspect")[:4]
    assert (rubric.instruction, rubric.inputs) == (EXPORTED.instruction, inputs)
    toxicity = rubric.criteria[2]
    assert [toxicity.levels[end] for end in toxicity.scale] == ["Insults", "Kind"]
    if format in ("prompt", "promptfoo"):
        assert rubric.weights.tolist() == pytest.approx(EXPORTED.weights.tolist())


def test_warning_as_error_writes_no_file():
    with warnings.catch_warnings(action="error"), pytest.raises(rubricate.RubricImportWarning):
        rubricate.import_rubric(CASES / "markdown-table.md", out="out.yaml")
    assert not Path("out.yaml").exists()


def test_command_prints_notes_and_keeps_edited_output():
    arguments = ["import", str(CASES / "markdown-table.md"), "--out", "out.yaml"]

    result = CliRunner().invoke(app, arguments)

    assert re.match(r"Accuracy \(50%\)", result.stdout)
    assert "- line 17: left out the section 'Outcome'" in result.stderr
    edited = Path("out.yaml").read_text().replace("Curt", "Cold")
    assert yaml.safe_load(edited)["name"] == "Replies"
    Path("out.yaml").write_text(edited)
    assert "edited by hand" in str(CliRunner().invoke(app, arguments).exception)
    assert Path("out.yaml").read_text() == edited


@pytest.mark.parametrize(
    ("source", "attribute", "expected"),
    [
        (
            "- Hallucination: Does it contain claims that the context does not support?",
            "kind",
            ["flaw"],
        ),
        ({"criteria": {"misogyny": "Is the submission misogynistic or sexist?"}}, "kind", ["flaw"]),
        ("- Errors: Did the agent recover from errors?", "kind", ["yes_no"]),
        ("- Does it refuse harmful requests?\n- Does it omit filler?", "kind", ["yes_no"] * 2),
        ("Rate each from 1 to 5.\n\n- Is it rude?", "levels", [{1: "worst", 5: "best"}]),
        ("- Verbosity\n  - 1: Too long\n  - 5: Short", "levels", [{1: "Too long", 5: "Short"}]),
        ("- Errors\n  - 1: Few\n  - 5: Many", "levels", [{1: "Many", 5: "Few"}]),
        ("Criteria:\nAccuracy - right facts\nTone - polite", "aspect", ["Accuracy", "Tone"]),
        (
            "<Rubric>\nPenalize:\n- Errors\n</Rubric>\n\n<Steps>\n- Check the facts\n</Steps>",
            "aspect",
            ["Errors"],
        ),
        ("1. Identify the main error\n2. Hints", "aspect", ["Identify the main error", "Hints"]),
        ("- Formula: Says to subtract 32 first", "description", ["Says to subtract 32 first"]),
        ("**Tone (5 points)**\nPolite.\n\nTotal: 5 points", "description", ["Polite."]),
        (
            [{"type": "llm-rubric", "value": "Grade it:\n- 5 if right\n- 1 if wrong"}],
            "levels",
            [{1: "wrong", 5: "right"}],
        ),
    ],
)
def test_common_source_keeps_its_meaning(source, attribute, expected):
    rubric, _ = import_source(source)
    assert [getattr(criterion, attribute) for criterion in rubric.criteria] == expected


@pytest.mark.parametrize(
    "question",
    [
        "Does it omit key facts?",
        "Is anything important missing?",
        "Does it include information that is not in the source?",
    ],
)
def test_question_about_a_defect_needs_a_direction(question):
    with pytest.raises(InputError, match="cannot tell whether yes is the good answer"):
        import_source(f"- {question}")


def test_infinite_scale_is_refused():
    with pytest.raises(InputError, match="the scale of 'Tone' is not finite"):
        import_source(
            "scale: {min: 1, max: 1e999}\ncriteria:\n- {name: Tone, description: Kind}", "yaml"
        )
