import asyncio
import pickle
from pathlib import Path

import polars as pl
import pytest

import rubricate
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.rubric import Rubric, Rule


@pytest.fixture
def score(hand_written, server):
    return lambda data, rubric=hand_written, **keys: rubricate.score(
        rubric, data, base_url=server.url, quiet=True, **keys
    )


def test_rows_keep_their_order_and_cells_and_copies_are_judged_once(score, server):
    Path("rows.csv").write_text(
        "zip,Text\n007,clarity=5 depth=5\n008,clarity=1 depth=1\n009,clarity=5 depth=5\n"
    )
    scored = score("rows.csv", out="out.parquet")

    assert scored.columns[2:] == [
        "rubric_score",
        "rubric_missing",
        "rubric_clarity",
        "rubric_depth",
    ]
    assert scored["zip"].to_list() == ["007", "008", "009"]
    by_hand = ((scored["rubric_clarity"] - 1) / 4 + scored["rubric_depth"]) / 2 * 4 + 1
    assert scored["rubric_score"].to_list() == pytest.approx(by_hand.to_list(), abs=1e-3)
    assert scored["rubric_score"][0] > scored["rubric_score"][1]
    assert len(server.judged()) == 4
    assert pl.read_parquet("out.parquet").equals(scored)


def test_no_rows_give_no_scores(score):
    assert score([]).shape == (0, 5)


@pytest.mark.parametrize("method", ["rubric", "cor"])
def test_an_empty_text_gets_a_reason_and_no_score(score, method):
    scored = score([" ", "clarity=3", None], method=method)
    assert scored["rubric_score"].is_null().to_list() == [True, False, True]
    assert scored["rubric_missing"].to_list() == ["the text is empty", None, "the text is empty"]


def test_explain_adds_a_rationale_and_changes_no_score(score):
    explained = score(["clarity=4", "unanswerable"], explain=True)
    assert explained["rubric_rationale"].to_list() == ["It is plain and short.", None]
    assert explained.drop("rubric_rationale").equals(score(["clarity=4", "unanswerable"]))


def test_chain_of_rule_samples_one_rule_for_each_text(score, server, hand_written):
    rubric = rubricate.load_rubric(hand_written)
    rules = tuple(Rule(criteria=[criterion]) for criterion in rubric.criteria)
    texts = [*(f"note {n}" for n in range(9)), "forgetful"]
    scored = score(texts, rubric.model_copy(update={"rules": rules}), method="cor")

    assert scored["rubric_score"].to_list() == [4] * 9 + [2]
    assert scored["rubric_rationale"].str.contains("It reads well.").all()
    prompts = [request["messages"][0]["content"] for request in server.requests]
    shown = {("- Clarity" in p, "- Depth" in p) for p in prompts if "Follow this scoring rule" in p}
    assert shown == {(True, False), (False, True)}


@pytest.mark.parametrize(("backend", "model"), [("server", "another"), ("embedded", "simulated")])
def test_a_calibration_belongs_to_its_judge(score, hand_written, backend, model):
    judge = ModelIdentity(backend=backend, model=model)
    learned = rubricate.load_rubric(hand_written).model_copy(
        update={"judge": judge, "calibration": ((0, 1), (1, 5))}
    )
    with pytest.raises(ModelError, match=f"calibrated for {model}"):
        score(["a"], learned, model="simulated")


def test_a_rubrics_own_url_is_given_no_key(server, hand_written, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    judge = ModelIdentity(backend="server", model="simulated", base_url=server.url)
    rubricate.score(rubricate.load_rubric(hand_written).model_copy(update={"judge": judge}), ["a"])
    assert server.keys == {"Bearer none"}


def test_scoring_destroys_no_input(score, server):
    Path("rows.csv").write_text("text,rubric_score\na,1\n")
    with pytest.raises(InputError, match="is one of the inputs"):
        score("rows.csv", out="./rows.csv")
    with pytest.raises(InputError, match="already has a column 'rubric_score'"):
        score("rows.csv")
    assert not server.requests
    assert score("rows.csv", prefix="new")["rubric_score"][0] == "1"


def test_a_saved_rubric_loads_unchanged(hand_written):
    fields = {
        "inputs": "text",
        "scale": [0, 100],
        "criteria": [{"aspect": "No", "levels": {100: "예"}}],
    }
    for rubric in (rubricate.load_rubric(hand_written), Rubric.parse(fields, "")):
        rubricate.save_rubric(rubric, "saved.yaml")
        assert rubricate.load_rubric("saved.yaml") == rubric


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"criteria": [{"aspect": "A", "levels": {7: "x"}}]},
            "criteria.1: level 7 is off the scale",
        ),
        ({"criteria": [{"aspect": "A"}, {"aspect": "A"}]}, "two criteria have the aspect 'A'"),
        ({"criteria": [{"aspect": "A", "wieght": 2}]}, "Did you mean 'weight'"),
        (
            {"scale": [0, 100], "criteria": [{"aspect": "A", "levels": {95: "x", 100: "y"}}]},
            "levels 95 and 100 are too close",
        ),
        ({"format": 2, "novel": 1}, "newer Rubricate"),
    ],
)
def test_a_faulty_rubric_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Rubric.parse({"inputs": ["text"], "criteria": [{"aspect": "A"}]} | keys, "r.yaml")


def test_batches_change_no_score(hand_written, server, monkeypatch):
    texts = ["", "clarity=1", "", "unanswerable", "clarity=5", "", "", "", "clarity=1"]
    whole = rubricate.score(hand_written, texts, base_url=server.url, quiet=True)
    monkeypatch.setattr("rubricate.scoring.PART_ROWS", 2)
    assert rubricate.score(hand_written, texts, base_url=server.url, quiet=True).equals(whole)
    assert whole["rubric_score"].is_not_null().arg_true().to_list() == [1, 4, 8]


def test_frames_and_data_sets_score_as_a_list_does_even_in_an_event_loop(score):
    import datasets
    import pandas as pd

    columns = {"text": ["clarity=5", None, "clarity=1"], "price": [1.5, None, 2.0]}

    async def in_a_notebook():
        kinds = pl.DataFrame, pd.DataFrame, datasets.Dataset.from_dict
        return [score(kind(columns)) for kind in kinds]

    for scored in asyncio.run(in_a_notebook()):
        assert scored["price"].to_list() == columns["price"]
        assert scored.drop("price").equals(score(columns["text"]))


def test_a_conversation_is_judged_as_its_transcript(score, server):
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "clarity=4"}]
    score([{"text": turns}])
    assert "user: Why?\n\nassistant: clarity=4" in server.judged()[0]


def test_a_rubric_is_a_reward_function(write_rubric, server):
    reward = rubricate.Reward(write_rubric("Clarity"), base_url=server.url)
    said = ["clarity=5", "clarity=1", "", "unanswerable"]

    good, poor, empty, unjudged = reward(
        prompts=[[{"role": "user", "content": "Why?"}]] * 4,
        completions=[[{"role": "assistant", "content": text}] for text in said],
        completion_ids=[[1]] * 4,
    )

    assert good > poor > empty == 1
    assert unjudged is None
    assert "<prompt>\nWhy?\n</prompt>" in server.judged()[0]


def test_a_pickled_reward_keeps_its_rubric_and_its_server(write_rubric, server):
    path = write_rubric("Clarity")
    reward = rubricate.Reward(path, base_url=server.url)
    path.unlink()
    copy = pickle.loads(pickle.dumps(reward))
    assert copy(["Why?"], ["clarity=5"]) == reward(["Why?"], ["clarity=5"]) != [None]


@pytest.mark.parametrize("form", [dict, pl.LazyFrame, lambda columns: iter(columns["text"])])
def test_columns_lazy_frames_and_iterators_are_rows(hand_written, server, form):
    columns = {"text": ["clarity=1", "clarity=5"]}
    scored = rubricate.score(hand_written, form(columns), base_url=server.url, quiet=True)
    assert scored["text"].to_list() == columns["text"]


def test_suggestions_are_unlabelled_and_cover_the_range(hand_written, server):
    rows = [{"text": f"note {n} clarity=1 depth=1", "score": None} for n in range(9)]
    rows += [{"text": "odd clarity=7 depth=7", "score": None}]
    rows += [{"text": "clarity=9 depth=0", "score": 2}, {"text": "", "score": None}]

    chosen = rubricate.suggest(
        hand_written, rows, count=2, label="score", base_url=server.url, quiet=True
    )

    assert chosen.columns == ["text", "score"]
    assert [text.split()[0] for text in chosen["text"]] == ["note", "odd"]


def test_a_dry_run_of_suggest_counts_only_the_rows_that_it_would_judge(hand_written, server):
    rows = [{"text": f"note {n} clarity={n % 9}"} for n in range(40)]
    estimate = rubricate.estimate_suggest(hand_written, rows, count=2, base_url=server.url)
    assert not server.judged()
    rubricate.suggest(hand_written, rows, count=2, base_url=server.url, quiet=True)
    assert estimate.calls == len(server.judged())
