"""Learning from end to end, through the assets, against a loopback server."""

import random

import dagster as dg
import numpy as np
import polars as pl
import pytest
import simulated
from simulated import make_rows

import rubricate
from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.errors import BudgetError, InputError, ModelError
from rubricate.evaluators.evaluation import Evaluation
from rubricate.orchestration.instance import open_instance
from rubricate.resources.model_changes import BATCH_SIZE
from rubricate.resources.registry import Registration, load_dataset

pytestmark = pytest.mark.slow

ASSETS = ["dataset", "sub_rule_pool", "mcts_tree", "distilled_rules", "rubric", "evaluation_report"]


@pytest.fixture
def learn(server):
    return lambda task, **keys: rubricate.learn(task, base_url=server.url, quiet=True, **keys)


def rebuilt(home):
    """The assets that the last run did not reuse."""
    with open_instance(home) as instance:
        events = instance.get_latest_materialization_events([dg.AssetKey(a) for a in ASSETS])
    return [
        a
        for a in ASSETS
        if not events[dg.AssetKey(a)].asset_materialization.metadata["reused"].value
    ]


def tree_of(home):
    return home.artifacts.current("notes", "mcts_tree").read("tree.json", Tree)


def split_of(task, split):
    return load_dataset(Registration(task_file=task).task()).only(split)


def test_finds_the_aspects_that_people_use_and_beats_every_baseline(learn, write_task, home):
    learned = learn(write_task(make_rows(220), search={"race_rows": 48}), out="out/rubric.yaml")

    assert {criterion.aspect for criterion in learned.rubric.criteria[:2]} == {"Clarity", "Depth"}
    assert all("Flawless" in criterion.in_words for criterion in learned.rubric.criteria[:2])
    assert learned.evaluation.verdict == "The rubric beats every baseline."
    assert learned.evaluation.headline.value > 0.85
    assert rubricate.load_rubric("out/rubric.yaml") == learned.rubric
    assert 1 < len(learned.rubric.rules) <= 5
    assert "lost the race" in {trial.outcome for trial in tree_of(home).trials.values()}
    assert rebuilt(home) == ASSETS


@pytest.mark.usefixtures("small_search")
def test_score_gives_exactly_what_the_report_measured(learn, write_task, server):
    task = write_task()
    learned = learn(task)
    bought = len(server.judged())

    scored = rubricate.score(
        learned.rubric_path, [text[0][1] for text in split_of(task, "test").texts]
    )

    assert scored["rubric_score"].to_list() == pytest.approx(learned.evaluation.scores, abs=1e-4)
    assert len(server.judged()) == bought


def test_only_what_changed_is_recomputed(learn, write_task, home, server):
    rows = make_rows(90)
    task = write_task(rows)
    first = learn(task)
    requests = len(server.judged())

    again = learn(task)
    assert (rebuilt(home), again.judgments_bought, again.rubric) == ([], 0, first.rubric)

    learn(write_task(random.Random(0).sample(rows, len(rows))))
    assert rebuilt(home) == ["dataset"]
    assert len(server.judged()) == requests

    tested = next(row for row in rows if row["id"] == split_of(task, "test").rows["id"][0])
    tested["score"] = tested["score"] % 5 + 1
    assert learn(write_task(rows)).judgments_bought == 0
    assert rebuilt(home) == ["dataset", "evaluation_report"]

    trained = split_of(task, "train").rows.filter(label=3)["id"][-1]
    next(row for row in rows if row["id"] == trained)["text"] += " again"
    assert 0 < learn(write_task(rows)).judgments_bought < first.judgments_bought / 4
    assert rebuilt(home) == [asset for asset in ASSETS if asset != "sub_rule_pool"]

    learn(write_task(rows, templates={"frame": "Listen. $instruction\n$text\n$question"}))
    assert rebuilt(home) == ASSETS[2:]


def test_a_model_swapped_under_the_same_name_is_noticed(learn, write_task, home, server):
    # To a judge that is turned over, a flaw is a quality.
    task = write_task(search={"flaws": False})
    first = learn(task)

    server.turned_over = True
    swapped = learn(task)
    assert rebuilt(home) == ASSETS[1:]
    # Negative weights would make the inverted judge look as good as the first.
    assert swapped.evaluation.verdict.startswith("No signal")
    with pytest.raises(ModelError, match="behind that name has changed"):
        rubricate.score(first.rubric, ["clarity=3"])

    server.turned_over = False
    assert learn(task).judgments_bought == 0


@pytest.mark.usefixtures("small_search")
def test_the_same_seed_gives_the_same_rubric_in_a_new_home(learn, write_task, monkeypatch):
    first = learn(write_task())
    monkeypatch.setenv("RUBRICATE_HOME", "elsewhere")
    second = learn(write_task())
    assert second.judgments_bought == first.judgments_bought
    assert (second.rubric, second.evaluation) == (first.rubric, first.evaluation)


@pytest.mark.usefixtures("small_search")
def test_test_rows_reach_neither_the_proposer_nor_the_search(learn, write_task, monkeypatch):
    rows = make_rows(90)
    first = learn(write_task(rows))
    held_out = set(split_of(write_task(rows), "test").rows["id"])
    for row, other in zip(rows, make_rows(90, seed=1), strict=True):
        if row["id"] in held_out:
            row |= {"text": other["text"], "score": other["score"]}
    monkeypatch.setenv("RUBRICATE_HOME", "elsewhere")
    second = learn(write_task(rows))
    assert second.rubric.criteria == first.rubric.criteria
    assert second.rubric.calibration == first.rubric.calibration


@pytest.mark.parametrize(
    ("keys", "metrics"),
    [
        ({"label": "quality"}, ["mse", "mae", "spearman", "kendall"]),
        ({"group": "query", "metric": "nDCG"}, ["ndcg", "map", "spearman", "kendall"]),
    ],
)
@pytest.mark.usefixtures("small_search")
def test_regression_and_ranking(learn, write_task, keys, metrics):
    evaluation = learn(write_task(make_rows(130), **keys)).evaluation
    assert list(evaluation.results[0].figures) == metrics
    assert "Constant" in evaluation.methods("ahead")


def test_the_papers_method_is_a_setting(learn, write_task, home):
    limits = {"max_aspects": 3, "max_criteria": 2}
    rubric = learn(
        write_task(make_rows(150)), search={"method": "paper", "race_rows": 0} | limits
    ).rubric
    assert (rubric.score, rubric.calibration) == ("top", ())
    assert len({criterion.weight for criterion in rubric.criteria}) == 1
    trials = tree_of(home).trials.values()
    assert {trial.outcome for trial in trials} == {"judged"}
    assert {trial.candidate.origin for trial in trials} == {"proposed", "stricter", "lenient"}


@pytest.mark.parametrize(("budget", "bytes_per_token"), [(45_000, 4), (80_000, 4), (120_000, 1.3)])
def test_a_budget_is_a_hard_cap_and_can_be_raised(
    learn, write_task, server, budget, bytes_per_token
):
    server.bytes_per_token = bytes_per_token
    capped = learn(write_task(), budget=budget)
    assert server.tokens == capped.learning_tokens + capped.report_tokens <= budget
    assert capped.learning_tokens <= 0.6 * budget
    assert capped.stopped.startswith("The token budget ran out")

    raised = learn(write_task(), budget=1_000_000)
    assert "budget" not in raised.stopped
    assert len(server.judged()) - len(set(server.judged())) < 2 * BATCH_SIZE


def test_a_lower_budget_on_a_full_cache_measures_fewer_rows(learn, write_task):
    task = write_task(make_rows(330), train_rows=20, test_share=0.8)
    assert learn(task).evaluation.rows_over_budget == 0
    assert learn(task, budget=30_000).evaluation.rows_over_budget > 0


def test_a_budget_too_small_for_any_result_is_refused_first(learn, write_task, server):
    with pytest.raises(BudgetError, match=r"Raise it to at least [\d,]+") as refusal:
        learn(write_task(), budget=5_000)
    assert not server.judged()
    least = int(str(refusal.value).split("at least ")[1].split(", or")[0].replace(",", ""))
    assert learn(write_task(), budget=least).rubric.criteria


def test_a_text_longer_than_the_context_is_named_before_the_search(learn, write_task, server):
    rows = make_rows(90)
    rows[6]["text"] += " and on" * 2000
    server.context = 2000
    with pytest.raises(InputError, match=r"rows\.csv, row 8: the text is longer"):
        learn(write_task(rows))
    assert len(server.judged()) == 1


def test_too_many_missing_judgments_fail_the_step(learn, write_task):
    rows = make_rows(90)
    for row in rows[::3]:
        row["text"] += " unanswerable"
    with pytest.raises(ModelError, match="answered for only"):
        learn(write_task(rows))


@pytest.mark.usefixtures("small_search")
def test_a_few_missing_judgments_lower_the_coverage(learn, write_task, home):
    rows = make_rows(90)
    gaps = [split_of(write_task(rows), split).rows["id"][0] for split in ("train", "test")]
    for row in rows:
        row["text"] += " unanswerable" * (row["id"] in gaps)
    evaluation = learn(write_task(rows)).evaluation
    assert evaluation.coverage == pytest.approx(evaluation.rows / (evaluation.rows + 1))
    assert (
        home.artifacts.current("notes", "evaluation_report").read("evaluation.json", Evaluation)
        == evaluation
    )


@pytest.mark.usefixtures("small_search")
def test_a_gap_left_by_a_passing_refusal_is_filled_by_the_next_run(learn, write_task, server):
    task = write_task()
    [(_, text)] = min(split_of(task, "test").texts, key=lambda text: len(text[0][1]))
    server.fault = lambda number: text in str(server.requests[number - 1]) and (400, {})
    assert learn(task).evaluation.coverage < 1
    server.fault = lambda number: None
    assert learn(task).evaluation.coverage == 1


def test_learns_from_a_frame(learn):
    keys = {"label": "score", "train_rows": np.int64(30), "search": {"max_aspects": 2}}
    assert learn(pl.DataFrame(make_rows(90)), **keys).rubric.provenance.rows == 30


@pytest.mark.usefixtures("small_search")
def test_each_role_has_its_own_server_and_key(write_task, home, start_server, monkeypatch):
    judge, proposer = start_server(), start_server()
    monkeypatch.setenv("OPENAI_API_KEY", "secret-for-nobody")
    monkeypatch.setenv("WRITER_KEY", "secret-for-the-proposer")
    (home.root / "settings.yaml").write_text(
        f"profiles:\n  two:\n    judge: {{base_url: '{judge.url}'}}\n"
        f"    proposer: {{base_url: '{proposer.url}', key_variable: WRITER_KEY}}\n"
    )
    rubricate.learn(write_task(), profile="two", quiet=True)

    assert judge.judged()
    assert not proposer.judged()
    assert (judge.keys, proposer.keys) == ({"Bearer none"}, {"Bearer secret-for-the-proposer"})
    assert not [p for p in home.root.rglob("*") if p.is_file() and b"secret-for" in p.read_bytes()]


@pytest.mark.usefixtures("small_search")
def test_the_report_leads_with_the_verdict_and_shows_text_as_text(learn, write_task):
    rows = make_rows(90)
    for row in rows:
        row["text"] += " <script>alert(1)</script>"
    learned = learn(write_task(rows))
    page = learned.report_path.read_text()

    assert f"<h1>{learned.evaluation.verdict}</h1>" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "whichever aspect" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 4


def test_the_report_says_when_the_judge_cannot_tell_aspects_apart(learn, write_task, monkeypatch):
    judge = simulated.chances
    monkeypatch.setattr(
        simulated, "chances", lambda message, *_: judge(f"{message} Flawless clarity")
    )
    assert "whichever aspect" in learn(write_task()).report_path.read_text()


@pytest.mark.usefixtures("small_search")
def test_a_remote_server_needs_a_budget_before_it_is_contacted(write_task, server):
    # This spelling reaches our own server, but does not count as loopback.
    url = server.url.replace("127.0.0.1", "127.1")
    with pytest.raises(BudgetError, match=r"needs up to about ([\d,]+)") as refusal:
        rubricate.learn(write_task(), base_url=url, quiet=True)
    assert not server.requests

    estimate = int(str(refusal.value).split("about ")[1].strip(".").replace(",", ""))
    learned = rubricate.learn(write_task(), base_url=url, budget=estimate, quiet=True)
    assert "budget" not in learned.stopped
    with pytest.raises(InputError, match="name that address with --base-url"):
        rubricate.score(learned.rubric, ["clarity=3"])


@pytest.mark.parametrize(("seed", "train_rows"), [(1, 200), (2, 100)])
def test_a_tenth_more_rows_costs_under_a_fifth(learn, write_task, home, seed, train_rows):
    """Also where the new rows push old ones out of the sample."""
    rows = make_rows(220, seed)
    first = learn(write_task(rows[:200], train_rows=train_rows))
    grown = learn(task := write_task(rows, train_rows=train_rows))

    assert 0 < grown.judgments_bought < first.judgments_bought / 5
    assert "sub_rule_pool" not in rebuilt(home)
    assert grown.rubric.provenance.data == split_of(task, "train").version
    assert grown.evaluation.headline.value > first.evaluation.headline.value - 0.05
    assert (learn(task).rubric, rebuilt(home)) == (grown.rubric, [])
    assert learn(write_task(rows[:200], train_rows=train_rows)).rubric == first.rubric


@pytest.mark.usefixtures("small_search")
def test_a_search_starts_afresh_once_a_training_row_is_a_test_row(learn, write_task, home):
    rows = [row | {"part": "test" if at % 3 else "train"} for at, row in enumerate(make_rows(150))]
    learn(write_task(rows, split="part"))
    rows[1]["part"] = "train"
    learn(write_task(rows, split="part"))
    assert tree_of(home).start
    rows[0]["part"] = "test"
    learn(write_task(rows, split="part"))
    assert not tree_of(home).start
