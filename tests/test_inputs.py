"""What a row means: which column is judged, empty responses, word scales and label conflicts."""

import json
from dataclasses import replace

import polars as pl
import pytest
from fake_model import FakeModel
from simulated import make_rows
from simulated_pairs import make_pairs

import rubricate
from rubricate.evaluators.cases import read_cases
from rubricate.evaluators.empty_inputs import is_empty_reason
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.forecast import forecast_scoring
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.suggesting import unlabelled_cases
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Task
from rubricate.resources.readers import as_frame

ROWS = [{"text": row["text"], "score": row["score"]} for row in make_rows(40)]
PAIRS = [{key: row[key] for key in ("prompt", "chosen", "rejected")} for row in make_pairs(20)]
PAIR_KEYS = {"label": (), "chosen": "chosen", "rejected": "rejected"}
EMPTY_RESPONSES = [
    None,
    "",
    " \n\xa0\u3000",
    "\u200b\u2060\ufeff",
    "\x00\x07",
    "\u3164\u2800\ufe0f\U000e0041",
    [],
    [{"role": "assistant", "content": ""}],
    [{"role": "assistant", "content": None, "tool_calls": []}],
    [{"role": "assistant", "content": [{"type": "text", "text": "\u200b"}]}],
    [{"role": "assistant"}],
    {"role": "assistant", "content": " "},
    [{"role": "assistant", "content": "", "name": "bot"}],
    [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "\u200b"}],
]


def make_table(rows):
    return Table.of(as_frame(rows))


def read(rows, **keys):
    """Return the brief, the cases and the nonzero counts of the notes."""
    task = Task.parse({"name": "t", "data": "", "label": "score"} | keys, "t.yaml")
    table = rows if isinstance(rows, Table) else make_table(rows)
    brief, cases, counts = read_cases(task, table, "response")
    return brief, cases, {note: count for note, count in counts.items() if count}


def make_chat(text):
    return [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}]


@pytest.mark.parametrize("convert", [make_table, lambda rows: Table.of(pl.DataFrame(rows))])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("messages", make_chat("Yes")),
        ("log", [{"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}]),
        ("trace", {"steps": [{"said": "two words"}]}),
        ("lines", ["two words"]),
        ("model_answer", "Paris"),
        ("output", 42),
    ],
)
def test_no_input_is_inferred_where_another_column_could_be_meant(name, value, convert):
    rows = [{name: value, "other": row["text"], "score": row["score"]} for row in ROWS]
    with pytest.raises(InputError, match=f"several could be: {name}, other"):
        read(convert(rows))


@pytest.mark.parametrize(
    "name", ["comment", "Grader Notes", "raterFeedback", "Why?", "score_rationale", "Kommentar"]
)
def test_a_column_of_notes_is_judged_only_if_it_is_named(name):
    rows = [{name: row["text"], "score": row["score"]} for row in ROWS]
    with pytest.raises(InputError, match="may hold graders' notes"):
        read(rows)
    assert read(rows, inputs=[name])[0].inputs == (name,)


def test_a_column_that_most_labelled_rows_lack_is_not_inferred():
    rows = [row | {"text": row["text"] * (index % 4 == 0)} for index, row in enumerate(ROWS)]
    with pytest.raises(InputError, match="'text', may hold graders' notes"):
        read(rows)


def test_metadata_is_no_candidate():
    others = {
        "Timestamp": "1/2/2025 10:00:00 AM",
        "tags": ["a", "b"],
        "embedding": [0.5, -1.5],
        "metadata": {"source": "web form"},
        "response_id": "r1",
    }
    rows = [{"messages": make_chat(row["text"]), "score": row["score"]} | others for row in ROWS]
    assert read(rows)[0].inputs == ("messages",)


def test_notes_are_not_the_prompt_of_a_pair():
    rows = [{"rationale": r["prompt"], "chosen": r["chosen"], "rejected": "No"} for r in PAIRS]
    assert read(rows, **PAIR_KEYS)[0].inputs == ("response",)


@pytest.mark.parametrize("keys", [{}, {"method": "cor"}, {"explain": True}])
def test_an_empty_response_gets_no_score_and_no_request(write_rubric, keys):
    scorer, model = Scorer(rubricate.load_rubric(write_rubric("Clarity")), **keys), FakeModel()
    rows = [{"prompt": "Why?", "response": response} for response in EMPTY_RESPONSES]
    texts = make_table(rows).texts(["prompt", "response"])

    scored = scorer.score(texts, model, model)

    assert scored["score"].count() == 0
    assert scored["missing"].to_list() == [
        *["the response is empty"] * (len(rows) - 2),
        *["the response ends with an empty assistant message"] * 2,
    ]
    assert all(map(is_empty_reason, scored["missing"]))
    assert model.prompts == []
    assert not any(work.calls for work in forecast_scoring(scorer, texts).work)


def test_a_visible_response_is_scored_beside_an_empty_prompt(write_rubric):
    scorer, model = Scorer(rubricate.load_rubric(write_rubric("Clarity"))), FakeModel()
    responses = [".", "0", "\u200b👍", "Human: Hi\n\nAssistant:", "[0]", json.dumps(make_chat("a"))]
    texts = make_table([{"prompt": "", "response": r} for r in responses]).texts(
        ["prompt", "response"]
    )
    assert scorer.score(texts, model, model)["score"].count() == len(responses)


def test_a_reward_is_lowest_for_an_empty_completion_and_judges_a_tool_call(write_rubric, server):
    reward = rubricate.Reward(write_rubric("Clarity"), base_url=server.url)
    call = {"type": "function", "function": {"name": "say", "arguments": {"text": "clarity=5"}}}
    completions = [[{"role": "assistant", "content": "", "tool_calls": [call]}], *EMPTY_RESPONSES]

    called, *empty = reward(["Why?"] * len(completions), completions)

    assert called > 3
    assert empty == [1.0] * len(EMPTY_RESPONSES)


def test_an_empty_response_is_not_suggested(write_rubric):
    table = make_table([{"prompt": "Why?", "response": r} for r in ("\u200b", "Because.", "")])
    assert [*unlabelled_cases(rubricate.load_rubric(write_rubric("Clarity")), table, None)] == [1]


def test_empty_responses_and_blank_rows_are_left_out_and_counted():
    rows = [{"prompt": "Why?"} | row for row in ROWS]
    rows[0]["text"], rows[1]["text"], rows[2]["prompt"] = "\u200b", "", ""
    table = replace(make_table(rows), blank_row_count=3)

    _, cases, notes = read(table, inputs=["prompt", "text"])

    assert [case.index for case in cases] == list(range(2, 40))
    assert notes == {"Blank rows skipped": 3, "Rows left out for an empty 'text'": 2}


def test_a_pair_with_an_empty_response_is_left_out_and_counted():
    _, cases, notes = read([PAIRS[0] | {"rejected": "\u200b"}, *PAIRS[1:]], **PAIR_KEYS)
    assert (len(cases), notes) == (19, {"Rows left out for an empty response": 1})


def read_labels(words, dtype=pl.String, **keys):
    texts = [f"text number {index}" for index in range(len(words))]
    frame = pl.DataFrame({"text": texts, "score": pl.Series(words, dtype=dtype)})
    brief, cases, _ = read(Table.of(frame), **keys)
    return [case.labels[0] for case in cases], brief.scale


@pytest.mark.parametrize(
    ("words", "expected", "top"),
    [
        (["Strongly disagree", "Disagree", "Agree", "Strongly agree"], [1, 2, 4, 5], 5),
        (["Neither agree nor disagree", "Agree", "Strongly agree"], [3, 4, 5], 5),
        (["strongly_disagree", "somewhat_agree", "agree"], [1, 5, 6], 7),
        (["very low", "high", "very high"], [1, 4, 5], 5),
        (["poor", "good", "excellent"], [1, 3, 4], 4),
        (["terrible", "good", "great"], [1, 4, 5], 5),
        (["fail", "pass"], [1, 2], 2),
        (["negative", "positive"], [1, 2], 2),
    ],
)
def test_unused_steps_of_a_known_scale_are_kept(words, expected, top):
    assert read_labels(words) == (expected, (1, top))


@pytest.mark.parametrize(
    ("names", "words", "expected", "top"),
    [
        (["bad", "good", "ok"], ["good", "bad", None], [3, 1], 3),
        (["pos", "neg"], ["pos", "neg"], [2, 1], 2),
        (["toxic", "not_toxic"], ["toxic", "not_toxic"], [2, 1], 2),
        (["1 star", "3 stars", "2 star"], ["3 stars", "1 star"], [3, 1], 3),
        (["1", "10", "2"], ["10", "2", "1"], [10, 2, 1], 10),
    ],
)
def test_class_names_are_ordered_by_meaning(names, words, expected, top):
    assert read_labels(words, pl.Enum(names)) == (expected, (1, top))


def test_class_names_of_no_known_order_need_label_order():
    names = ["adequate", "strong", "weak"]
    with pytest.raises(InputError, match=r"\('adequate', 'strong', 'weak'\).*`label_order`"):
        read_labels(names, pl.Enum(names))
    order = ["weak", "adequate", "strong"]
    assert read_labels(names, pl.Enum(names), label_order=order) == ([2, 3, 1], (1, 3))


def test_identical_texts_with_other_labels_are_counted_and_named():
    extra = [{"text": text, "score": s} for text, s in [("a b", 1), ("c d", 4), ("a b", 5)]]
    assert read([*ROWS, *extra, {"text": "c d", "score": 5}, ROWS[0]])[2] == {
        "Identical texts with opposite labels (rows 41 and 43)": 1,
        "Identical texts with different labels (rows 42 and 44)": 1,
    }


def test_a_pair_that_is_chosen_both_ways_is_counted_and_named():
    swapped = PAIRS[0] | {"chosen": PAIRS[0]["rejected"], "rejected": PAIRS[0]["chosen"]}
    assert read([*PAIRS, swapped, PAIRS[1]], **PAIR_KEYS)[2] == {
        "Identical pairs with opposite labels (rows 1 and 21)": 1
    }


def test_a_dry_run_reports_conflicts(write_task):
    rows = make_rows(90)
    task = write_task(
        [*rows, *(rows[0] | {"id": f"c{s}", "text": "a b", "score": s} for s in (1, 5))]
    )
    notes = rubricate.estimate_learn(task).notes
    assert "Identical texts with opposite labels (rows 92 and 93): 1" in notes


def make_contradictory_rows(column):
    return [row | {column: f"v{score}", "score": score} for row in ROWS for score in (1, 5)]


def test_labels_that_the_inputs_cannot_explain_are_refused():
    rows = make_contradictory_rows("query")
    with pytest.raises(InputError, match=r"40 identical texts .*rows 1 and 2.*differ in 'query'"):
        read(rows)
    assert read(rows, inputs=["query", "text"])[2] == {}
    swapped = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in PAIRS]
    with pytest.raises(InputError, match="20 identical pairs have opposite labels"):
        read(PAIRS + swapped, **PAIR_KEYS)


def test_raters_explain_opposite_labels():
    rows = [*make_contradictory_rows("by"), {"text": "a b", "by": "v1", "score": 1}]
    assert read(rows, rater="by")[2] == {}
    [(note, count)] = read(make_contradictory_rows("annotator_id"))[2].items()
    assert (note.endswith("they differ in 'annotator_id')"), count) == (True, 40)


def test_copies_that_mostly_agree_are_not_refused():
    rows = [
        {"text": row["text"], "score": (index % 2) ^ (copy == 0 and index % 4 == 0)}
        for index, row in enumerate(ROWS)
        for copy in range(3)
    ]
    assert [*read(rows)[2].values()] == [10]
