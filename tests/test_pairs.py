"""Reading preference pairs, and learning a rubric from them."""

import json

import numpy as np
import polars as pl
import pytest
from simulated_pairs import make_pairs

import rubricate
from rubricate.evaluators import discovery
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.models import Reply
from rubricate.evaluators.proposer import Pool
from rubricate.resources.embedder import SentenceEmbedder
from rubricate.resources.registry import Registration, load_dataset
from rubricate.resources.settings import ModelChoice

ROWS = make_pairs(80)


def turn(role, content):
    return {"role": role, "content": content}


def load(rows, suffix="jsonl", **keys):
    frame = pl.DataFrame(rows)
    frame.write_csv("rows.csv") if suffix == "csv" else frame.write_ndjson("rows.jsonl")
    return load_dataset(Registration.of(f"rows.{suffix}", keys, ModelChoice()).task())


def choices(dataset):
    contests = discovery.choose_contests(dataset, dataset.size)
    return {(contest.better, contest.worse) for contest in contests}


def as_chat(row):
    asked = turn("user", row["prompt"])
    return {side: [asked, turn("assistant", row[side])] for side in ("chosen", "rejected")}


def as_arena(row, flip):
    a, b = ("rejected", "chosen") if flip else ("chosen", "rejected")
    winner = "Model B" if flip else "a"
    return {"Prompt": row["prompt"], "response_a": row[a], "Response_B": row[b], "winner": winner}


FORMS = {
    "whole chats": ([as_chat(row) for row in ROWS], "jsonl"),
    "whole chats beside a prompt": ([row | as_chat(row) for row in ROWS], "jsonl"),
    "chats in csv": ([{k: json.dumps(v) for k, v in as_chat(r).items()} for r in ROWS], "csv"),
    "a message in each cell": (
        [
            {key: [{"from": "x", "value": row[key]}] for key in ("prompt", "chosen", "rejected")}
            for row in ROWS
        ],
        "jsonl",
    ),
    "a winner column": ([as_arena(row, n % 3 == 0) for n, row in enumerate(ROWS)], "csv"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs_and_splits(form):
    plain, other = load(ROWS), load(*FORMS[form])
    assert other.brief == plain.brief
    for split in ("train", "test"):
        assert choices(other.only(split)) == choices(plain.only(split))


def test_a_prompt_stays_in_one_split_even_with_row_ids():
    dataset = load([row | {"id": n} for n, row in enumerate(ROWS)], id="id")
    train, test = ({text[0] for text in dataset.only(split).texts} for split in ("train", "test"))
    assert train
    assert not train & test


def test_a_breakdown_ignores_case():
    rows = [row | {"queue": row["queue"].upper()} if n % 3 else row for n, row in enumerate(ROWS)]
    assert set(load(rows, breakdown=["queue"]).breakdowns["queue"]) == {"billing", "sales"}


def test_later_turns_reach_the_judge():
    def chat(row, side):
        earlier = [turn("user", "Hello"), turn("assistant", "Hi"), turn("user", row["prompt"])]
        return [*earlier, turn("assistant", row[side])]

    rows = [{"prompt": "Hello", **{s: chat(r, s) for s in ("chosen", "rejected")}} for r in ROWS]
    (_, prompt), (_, response) = load(rows).texts[0]
    assert prompt.startswith("user: Hello\n\nassistant: Hi\n\nuser: Tell me about")
    assert response.startswith("topic")


def test_ties_are_kept_but_count_in_no_accuracy():
    rows = [as_arena(row, False) for row in ROWS]
    for row, winner in zip(rows, ["tie", "Tie (bothbad)", "both", ""], strict=False):
        row["winner"] = winner
    rows[4]["Response_B"] = rows[4]["response_a"]
    dataset = load(rows)

    labels = dataset.labels
    assert (dataset.size, np.sum(labels.margins(labels.values) == 0)) == (78, 3)
    assert labels.measure("accuracy", labels.values) == 1
    assert "Rows left out for having no winner: 1" in dataset.notes
    assert "Rows left out for not having two different responses: 1" in dataset.notes


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([as_arena(r, False) | {"winner": "1"} for r in ROWS], {}, "row 1: cannot tell which"),
        ([as_arena(r, False) | {"winner": "tie"} for r in ROWS], {}, "every train pair is a tie"),
        (ROWS, {"chosen": "chosen"}, "with `chosen` and `rejected`"),
        (ROWS, {"chosen": "chosen", "rejected": "Chosen"}, "Name two columns"),
        (ROWS, {"inputs": ["prompt", "chosen"]}, "must not see the label"),
        (ROWS, {"metric": "mse"}, "Accuracy is the metric of pairs"),
        ([row | {"rejected": ""} for row in ROWS], {}, "column 'rejected' is empty"),
        (ROWS[:20], {}, "too few pairs"),
        (
            [{"ask": "a b", "note": "c d", "chosen": "e", "rejected": "f"}],
            {},
            "which column holds the prompt",
        ),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(rows, keys, message):
    with pytest.raises(InputError, match=message):
        load(rows, **keys)


@pytest.mark.parametrize(
    ("reply", "flaw", "expected"),
    [
        (Reply("It won for being more clear, brief and kind."), False, "clear brief kind"),
        (Reply("It lost for being **vague** and not polite enough."), True, "!vague polite"),
        (Reply("It lost for being:\n1. Vague\n2. Rude"), True, "!vague !rude"),
        (Reply("It won for being clear, concise, and hel", cut_off=True), False, "clear concise"),
        (Reply("It lost for being rude in the greeting, and the end."), True, "!rude"),
        (Reply("It lost for being the one about Paris."), True, ""),
    ],
)
def test_statements_are_atomic(reply, flaw, expected):
    found = discovery.read_statements(reply, flaw)
    assert ["!" * is_flaw + phrase for phrase, is_flaw in found] == expected.split()


def test_a_real_embedder_clusters_by_meaning(home):
    phrases = ["too long", "overly long", "rude", "too long", "factually wrong"]
    statements = [discovery.Statement(phrase, True, str(n)) for n, phrase in enumerate(phrases)]
    clusters = discovery.cluster(statements, SentenceEmbedder(None, home.cache))
    assert [[int(s.pair) for s in members] for members in clusters] == [[0, 1, 3], [2], [4]]


@pytest.mark.slow
def test_it_discovers_what_people_choose_by(server, mind, home):
    rows = pl.DataFrame(make_pairs(140)).with_columns(old_a=pl.lit(5), old_b=pl.lit(None, pl.Int64))
    rows = rows.with_columns(old_b=pl.when(queue="sales").then(pl.int_range(pl.len()) % 7))
    keys = {"breakdown": ["queue"], "incumbent": {"column": ["old_a", "old_b"]}}
    keys |= {"base_url": server.url, "quiet": True}
    learned = rubricate.learn(rows, **keys)

    rubric, evaluation = learned.rubric, learned.evaluation
    assert rubric.inputs == ("prompt", "response")
    heaviest = " ".join(criterion.description for criterion in rubric.criteria)
    assert {"clear", "muddled"} & set(heaviest.replace("?", "").split())
    assert {"deep", "shallow"} & set(heaviest.replace("?", "").split())
    assert rubric.criteria[0].support > 10
    assert evaluation.headline.value > 0.95
    # The lead over TF-IDF is 5 of 42 pairs, which is within the interval.
    assert {*evaluation.methods("level"), *evaluation.methods("behind")} <= {"TF-IDF"}
    assert all(result.lead.value > 0 for result in evaluation.results[1:-1])
    assert evaluation.results[-1].method == "Incumbent"
    assert evaluation.results[-1].rows == evaluation.breakdown["queue: sales"][0].rows
    assert "Lengths: similar" in evaluation.breakdown
    assert "better response:" in learned.report_path.read_text()
    pool = home.artifacts.current("rows", "discovered_criteria").read("pool.json", Pool)
    assert {"yes_no", "flaw"} == {criterion.kind for criterion in pool.candidates}

    pair = [{"prompt": ROWS[0]["prompt"], "response": ROWS[0][s]} for s in ("chosen", "rejected")]
    better, worse = rubricate.score(learned.rubric_path, pair, quiet=True)["rubric_score"]
    assert better > worse
    assert rubricate.learn(rows, **keys).tokens_bought == 0


@pytest.mark.slow
def test_a_tenth_more_pairs_costs_under_a_fifth(server, mind):
    first, grown = (
        rubricate.learn(pl.DataFrame(make_pairs(count)), base_url=server.url, quiet=True)
        for count in (120, 132)
    )
    assert 0 < grown.judgments_bought < first.judgments_bought / 5
    assert grown.rubric.provenance.rows > first.rubric.provenance.rows


def test_a_statement_that_names_its_pairs_topic_is_dropped():
    contests = discovery.choose_contests(load(ROWS), 40)
    topic = contests[0].better[0][1].split()[-1]
    statements = [discovery.Statement(p, False, contests[0].id) for p in (f"on {topic}", "lucid")]
    assert discovery.without_topics(statements, contests, "") == statements[1:]
