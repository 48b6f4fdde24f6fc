"""Labels as people give them: in words, and from several raters."""

import random

import pytest
from simulated import make_rows
from test_dataset import build

import rubricate
from rubricate.evaluators.errors import InputError

WORDS = {1: "Poor", 2: "poor ", 3: "FAIR", 4: "good", 5: "Good"}


def worded(words):
    return [row | {"score": words[row["score"]]} for row in make_rows(90)]


@pytest.mark.parametrize(
    ("words", "keys", "order"),
    [
        (WORDS, {}, ("poor", "fair", "good")),
        ({n: "pass" if n > 3 else "fail" for n in WORDS}, {}, ("fail", "pass")),
        (dict(zip(WORDS, "DDCBA", strict=True)), {"label_order": [*"DCBA"]}, (*"DCBA",)),
    ],
)
def test_words_become_points_of_a_scale(words, keys, order):
    rows = worded(words)
    dataset = build(rows, id="id", **keys)

    assert (dataset.brief.label_order, dataset.brief.scale) == (order, (1, len(order)))
    said = {row["id"]: row["score"].strip().lower() for row in rows}
    for id_, label in dataset.rows["id", "label"].rows():
        assert order[int(label) - 1].lower() == said[id_]


def test_words_of_no_known_order_are_not_guessed_at():
    with pytest.raises(InputError, match=r"row 2: .*list them as `label_order`"):
        build(worded({n: "red" if n > 3 else "blue" for n in WORDS}))


def test_an_input_that_is_always_empty_is_refused():
    with pytest.raises(InputError, match="column 'query' is empty"):
        build([row | {"query": ""} for row in make_rows(90)], inputs=["query", "text"])


def test_a_stray_among_known_words_is_the_one_named():
    with pytest.raises(InputError, match="the label 'N/A'"):
        build(worded({1: "N/A", 2: "No", 3: "No", 4: "Yes", 5: "Yes"}))


def test_a_misspelt_word_gets_a_suggestion():
    rows = worded(WORDS)
    rows[7]["score"] = "godo"
    with pytest.raises(InputError, match=r"row 9: .*Did you mean 'good'"):
        build(rows, label_order=["poor", "fair", "good"])


def rated_twice():
    rng = random.Random(0)
    others = [min(5, max(1, row["score"] + rng.choice([-1, 0, 1]))) for row in make_rows(90)]
    return [row | {"second": other} for row, other in zip(make_rows(90), others, strict=True)]


def test_a_column_or_a_row_for_each_rater_gives_the_same_labels():
    rows = rated_twice()
    long = [
        {"text": row["text"], "by": rater, "score": row[rater]}
        for rater in ("second", "score")
        for row in rows
    ]

    wide = build(rows, label=["score", "second"])

    assert build(long, rater="by").rows.drop("row").equals(wide.rows.drop("row"))
    assert wide.rows["label"].to_list() == wide.rows["ratings"].list.mean().to_list()


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_the_raters_agreement_is_the_ceiling_and_scores_get_their_word(write_task, server):
    rows = [row | {k: WORDS[row[k]] for k in ("score", "second")} for row in rated_twice()]
    task = write_task(rows, label=["score", "second"])

    learned = rubricate.learn(task, base_url=server.url, quiet=True)

    assert 0 < learned.evaluation.ceiling.figure.value < 1
    assert "The ceiling" in learned.report_path.read_text()
    texts = ["clarity=1 depth=1", "clarity=5 depth=5", ""]
    scored = rubricate.score(learned.rubric_path, texts, quiet=True)
    assert scored["rubric_label"].to_list() == ["poor", "good", None]
