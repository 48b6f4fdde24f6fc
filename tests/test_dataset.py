import polars as pl
import pytest
from simulated import make_rows

from rubricate.evaluators.dataset import build_dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Task


def build(rows, **keys):
    table = Table(
        pl.DataFrame(rows, strict=False, infer_schema_length=None),
        "rows.csv",
        range(2, len(rows) + 2),
    )
    return build_dataset(
        Task.parse({"name": "t", "data": "", "label": "score"} | keys, "t.yaml"), table
    )


def changed(index, **cells):
    rows = make_rows(90)
    rows[index] |= cells
    return rows


def test_infers_what_the_task_leaves_out_and_says_so():
    dataset = build(changed(0, score=None))
    brief = dataset.brief
    assert (brief.inputs, brief.scale, brief.kind, brief.metric) == (
        ("text",),
        (1, 5),
        "ordinal",
        "qwk",
    )
    assert {"Inferred metric: qwk", "Rows left out for having no label: 1"} <= set(dataset.notes)


@pytest.mark.parametrize("keys", [{}, {"id": "id"}, {"group": "query"}])
def test_new_rows_move_no_row_to_another_split(keys):
    before = build(make_rows(100), **keys).rows
    after = build(make_rows(50, seed=1) + make_rows(100), **keys).rows
    assert set(before.select("id", "split").rows()) < set(after.select("id", "split").rows())
    assert after.group_by("group").agg(pl.col("split").n_unique())["split"].max() == 1


def test_a_text_is_never_in_both_splits():
    rows = make_rows(100)
    dataset = build(rows + [row | {"id": f"copy-{row['id']}"} for row in rows[:50]], id="id")
    assert not set(dataset.only("train").texts) & set(dataset.only("test").texts)


def test_a_split_column_and_row_limits_are_obeyed():
    rows = [row | {"part": "Test" if at < 30 else "train"} for at, row in enumerate(make_rows(90))]
    dataset = build(rows, split="part", train_rows=25)
    assert sorted(dataset.only("test").rows["row"]) == list(range(2, 32))
    assert len(dataset.only("train").rows) == 25


def test_a_row_without_text_is_left_out_and_counted():
    dataset = build(changed(3, text=" ", score=3.4))
    assert dataset.brief.metric == "qwk"
    assert 5 not in dataset.rows["row"]
    assert "Rows left out for having no text: 1" in dataset.notes


@pytest.mark.parametrize(("size", "groups"), [(10, 20), (100, 8)])
def test_a_row_limit_keeps_ranked_rows_together(size, groups):
    rows = [row | {"query": f"q{at // size}"} for at, row in enumerate(make_rows(4000))]
    dataset = build(rows, group="query", metric="map")
    assert dataset.only("train").rows["group"].unique_counts().to_list() == [200 // groups] * groups
    assert any("out of the ranked groups" in note for note in dataset.notes) == (size == 100)
    assert "Inferred relevant_from: 4.0" in dataset.notes


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (make_rows(90), {"inputs": ["txt"]}, "no column 'txt'. Did you mean 'text'?"),
        (changed(3, score=7), {"scale": [1, 5]}, "rows.csv, row 5: the label 7 is off the scale"),
        (changed(3, score="good"), {}, "row 5: the label 'good' in column 'score' is not a number"),
        ([row | {"score": 3} for row in make_rows(90)], {}, "has only the label 3"),
        (changed(3, score=55), {}, "row 5: the label 55 is far from the rest (1 to 5)"),
        (make_rows(90), {"aspects": ["Clarity", " "]}, "aspects.2: String should have at least 1"),
        (make_rows(12), {}, "too few rows"),
        (changed(3, id="t0-1"), {"id": "id"}, "row 5: the id 't0-1' is used twice"),
        (changed(3, query=None), {"group": "query"}, "row 5: column 'query' is empty"),
        (changed(3, notes="ask the teacher"), {}, "several could be: text, notes"),
        (make_rows(90), {"inputs": ["text", "Score"]}, "must not see the label"),
        (make_rows(90), {"metric": "map"}, "Name a `group` column"),
        (make_rows(90), {"metric": "map", "group": "id"}, "no group of the train rows has a"),
        (make_rows(90), {"metric": "qwk", "label": "quality"}, "QWK needs whole-number labels"),
        (make_rows(90), {"split": "query"}, "row 2: the split 'q0' is unknown"),
        (make_rows(90), {"aspect": ["x"]}, "t.yaml: unknown key 'aspect'. Did you mean 'aspects'?"),
        (make_rows(90), {"name": "../x"}, "t.yaml: name: use up to 80 letters"),
        (make_rows(90), {"scale": [5, 1]}, "scale: write the scale as [lowest, highest]"),
        (make_rows(90), {"templates": {"frame": "$txt"}}, "write frame with $instruction"),
    ],
)
def test_bad_input_names_its_cause(rows, keys, message):
    with pytest.raises(InputError) as refusal:
        build(rows, **keys)
    assert message in str(refusal.value)
