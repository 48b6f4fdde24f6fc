"""Exports, chat traces and labels in less common forms."""

import json
import math
from pathlib import Path

import polars as pl
import pytest

import rubricate
from rubricate.evaluators.chat import readable
from rubricate.evaluators.dataset import mark
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import CELL_BYTES, Table, measure_rows
from rubricate.evaluators.task import Task
from rubricate.resources.purging import _readings
from rubricate.resources.readers import as_frame, read_table
from rubricate.resources.registry import load_dataset
from rubricate.resources.writers import write_table

QUESTION = {"role": "user", "content": "Why?"}


def read_texts(name, content):
    Path(name).write_text(content)
    return read_table(name, ["text"]).strings("text")


def load_rows(rows, **keys):
    return load_dataset(Task(name="rows", data="", **keys), Table.of(as_frame(rows)))


def render_answer(**fields):
    chat = [QUESTION, {"role": "assistant", **fields}]
    return readable(json.dumps(chat)).removeprefix("user: Why?\n\nassistant: ")


@pytest.mark.parametrize("title", ["Item,Content,Rating", "Column1,Column2,Column3"])
def test_a_full_row_of_headings_may_stand_above_the_header(title):
    assert read_texts("a.csv", f"{title}\nid,text,score\n1,a b,3\n2,c d,4\n") == ["a b", "c d"]


def test_tab_indented_code_in_a_quoted_tsv_file_is_one_cell():
    content = 'id\ttext\n1\t"if x:\n\tpass"\n2\ta b\n'
    assert read_texts("a.tsv", content) == ["if x:\n\tpass", "a b"]


@pytest.mark.parametrize(
    "content",
    [
        "id\ttext\tscore\n1\ta b\t3\n2\tfirst line\nsecond line\t3\n3\tc d\t4\n",
        "id\ttext\n1\ta b\n2\tfirst line\nThanks\n3\tc d\n",
        "id\ttext\nr1\ta b\nr2\tfirst line\nsecond line\nr3\tc d\n",
    ],
)
def test_an_unquoted_line_break_is_refused(content):
    with pytest.raises(InputError, match=r"row 4: .* as if a line break had split"):
        read_texts("a.tsv", content)


def test_short_rows_and_a_footer_are_read():
    content = "id,text,score\n1,a b,3\n2,c d\n3,e f,4\nExported on Monday\n"
    assert read_texts("a.csv", content) == ["a b", "c d", "e f", ""]


@pytest.mark.parametrize(
    "columns",
    [
        {"text": {"0": "a b", "1": "c d"}},
        {"text": {"x": "a b"}, "id": {"x": 1}},
        {"text": ["a b", "c d"], "id": [1, 2]},
    ],
)
def test_a_json_object_of_columns_is_not_one_row(columns):
    with pytest.raises(InputError, match="one object of columns"):
        read_texts("a.json", json.dumps(columns))


@pytest.mark.parametrize("cell", [[QUESTION], {"answer": 1}])
def test_a_json_object_with_one_nested_cell_is_one_row(cell):
    assert read_texts("a.json", json.dumps({"text": cell})) == [json.dumps(cell)]


def test_infinity_beside_an_integer_is_kept():
    assert as_frame([{"cost": 1}, {"cost": math.inf}])["cost"].to_list() == [1, math.inf]


def test_categories_are_measured_without_a_copy_for_each_cell(monkeypatch):
    rows = pl.DataFrame({"text": ["é" * 50, None]}, {"text": pl.Categorical})
    monkeypatch.delattr(pl.Series, "cast")
    assert measure_rows(rows).tolist() == [CELL_BYTES + 100, CELL_BYTES]


def test_a_message_does_not_show_its_labels():
    labels = {"is_correct": True, "coherence": 4, "quality": "good", "grader_says": "wrong"}
    labels |= {"verdict": "bad", "annotations": [{"score": 1}], "score_overall": "2"}
    assert render_answer(content="So.", **labels) == "So."


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"content": {"text": "Hi", "label": "spam"}}, '{"text": "Hi", "label": "spam"}'),
        ({"tool_calls": [{"name": "pay", "order_id": 7}]}, '[[tool call]] pay {"order_id": 7}'),
        ({"tool_calls": [{"name": "pay", "args": {"id": 7}}]}, '[[tool call]] pay {"id": 7}'),
        ({"tool_calls": '[{"function": {"name": "pay"}}]'}, "[[tool call]] pay {}"),
        (
            {"content": [{"type": "web_search_call", "status": "failed"}]},
            "[[tool call]] web_search_call {}\n[[tool error]] web_search_call",
        ),
        (
            {"content": "So.", "annotations": [{"type": "url_citation", "url": "a.org"}]},
            'So.\n[[data]] {"annotations": [{"type": "url_citation", "url": "a.org"}]}',
        ),
    ],
)
def test_a_message_shows_all_its_content(fields, expected):
    assert render_answer(**fields) == expected


def test_a_record_with_a_role_and_a_value_is_no_message():
    cell = '{"role": "developer", "value": "high", "score": 3}'
    assert readable(cell) == cell


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("response", "[]", False),
        ("response", [{"role": "assistant", "content": "[]"}], False),
        ("response", [], True),
        ("response", [" ", None], True),
        ("messages", "[]", True),
    ],
)
def test_the_text_of_an_empty_list_is_an_answer(name, cell, expected):
    [text] = Table.of(as_frame([{name: cell}])).texts([name])
    assert has_empty_response(text) == expected


@pytest.mark.parametrize(
    ("names", "used", "expected"),
    [
        (["1 star", "2 stars", "5 stars"], ["1 star", "2 stars", "5 stars"], {1, 2, 5}),
        (["fail", "pass", "skipped"], ["fail", "pass"], {1, 2}),
    ],
)
def test_classes_keep_their_steps(names, used, expected):
    labels = pl.Series(used * 40, dtype=pl.Enum(names))
    rows = {"text": [f"Text {index}" for index in range(len(labels))], "score": labels}
    assert set(load_rows(rows, label="score").rows["label"]) == expected


def make_call_chat(index, content):
    call = {"name": "refund", "arguments": "{}"}
    question = {"role": "user", "content": f"Order {index}"}
    return [question, {"role": "assistant", "content": content, "function_call": call}]


@pytest.mark.parametrize(
    ("make_cell", "earlier_template"),
    [
        (lambda index: make_call_chat(index, "Done."), "user: Order INDEX\n\nassistant: Done."),
        (
            lambda index: make_call_chat(index, None),
            '[{"role": "user", "content": "Order INDEX", "function_call": null}, '
            '{"role": "assistant", "content": null, '
            '"function_call": {"name": "refund", "arguments": "{}"}}]',
        ),
        (lambda index: {"order": float(index)}, '{"order": INDEX.0}'),
    ],
)
def test_rows_that_a_rubric_knows_in_the_earlier_rendering_are_not_held_out(
    make_cell, earlier_template
):
    rows = [{"text": make_cell(index), "score": index % 5} for index in range(90)]
    fitted_to = " ".join(mark([earlier_template.replace("INDEX", str(i))]) for i in range(60))
    unfitted = load_rows(rows, label="score", inputs=["text"]).without(fitted_to)
    assert sorted(unfitted.rows["row"]) == list(range(61, 91))


def test_pairs_that_a_rubric_knows_in_the_earlier_rendering_are_not_held_out():
    rows = [
        {"chosen": make_call_chat(index, "Done."), "rejected": make_call_chat(index, "No.")}
        for index in range(90)
    ]
    fitted_to = " ".join(mark([f"Order {index}", "No."]) for index in range(60))
    unfitted = load_rows(rows, chosen="chosen", rejected="rejected").without(fitted_to)
    assert set(unfitted.rows["row"]) == set(range(61, 91))


def test_purge_finds_the_judgments_of_an_object_that_was_padded_with_keys():
    table = Table.of(as_frame([{"text": {"a": 1}}, {"text": {"b": True}}]))
    assert (("text", '{"a": 1, "b": null}'),) in set(_readings(table, [["text"]]))


@pytest.mark.parametrize("column", ["score", "grade"])
@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_suggest_keeps_a_file_in_which_graders_entered_labels(hand_written, server, name, column):
    def suggest_rows(start):
        rows = [{"text": f"Text {i}", "score": None, "cost": 0.5} for i in range(start, start + 2)]
        return rubricate.suggest(hand_written, rows, out=name, base_url=server.url, quiet=True)

    suggest_rows(0)
    suggested = suggest_rows(2)
    assert read_table(name).strings("text") == suggested["text"].to_list()
    write_table([suggested.with_columns(pl.Series(column, [4, None]))], Path(name))
    labelled = Path(name).read_bytes()

    for start in (2, 4):
        with pytest.raises(InputError, match=f"Column '{column}' of {name} may hold graders'"):
            suggest_rows(start)
    assert Path(name).read_bytes() == labelled
