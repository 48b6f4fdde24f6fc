"""The regression head, on a fake judge whose states hold a quality that no criterion asks about."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from fake_model import FakeBackend, FakeModel
from sklearn.linear_model import Ridge

import rubricate
from rubricate.evaluators.audit import probes
from rubricate.evaluators.audit.subjects import RubricSubject
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import build_dataset
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.head import regression as regression_module
from rubricate.evaluators.head import ridge
from rubricate.evaluators.head.readout import StatesCriterion
from rubricate.evaluators.head.regression import TrainingStates, collect_states
from rubricate.evaluators.head.stacking import add_head, fit_head
from rubricate.evaluators.models import OVER_BUDGET, TOO_LONG, Judgment
from rubricate.evaluators.production.migration import recalibrate
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Task
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress


def make_rows(count, seed=0):
    """People mostly reward novelty. Novel texts are also longer, which padding can exploit."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        clarity, novelty = round(rng.uniform(1, 5), 2), round(rng.uniform(1, 5), 2)
        text = f"Note {index} {'word ' * round(8 * novelty)}clarity={clarity} novelty={novelty}"
        score = round(0.2 * clarity + 0.8 * novelty, 1)
        rows.append({"text": text, "score": score, "query": f"q{index % 20}"})
    return rows


def build_data(kind="scores"):
    rows, keys = make_rows(160), {"label": "score", "inputs": ["text"], "scale": [1, 5]}
    if kind == "ranking":
        keys |= {"metric": "ndcg", "group": "query"}
    if kind == "pairs":
        pairs = (sorted(rows[i : i + 2], key=lambda row: row["score"]) for i in range(0, 160, 2))
        rows = [
            {"prompt": f"Topic {i}", "chosen": better["text"], "rejected": worse["text"]}
            for i, (worse, better) in enumerate(pairs)
        ]
        keys = {"chosen": "chosen", "rejected": "rejected", "inputs": ["prompt"]}
    data = build_dataset(Task(name="notes", data="notes", **keys), Table.of(pl.DataFrame(rows)))
    return data.only("train"), data.only("test")


def fit_rubric(train, model, criteria=({"aspect": "Clarity"},)):
    written = Rubric(inputs=train.brief.inputs, scale=train.brief.scale, criteria=criteria)
    rubric = recalibrate(written, train, model, written.scale)
    matrix = rubric.build_matrix(model.judge(rubric.frame, train.texts, rubric.criteria))
    return add_head(rubric, collect_states(train, rubric.frame, model).fit(), train, matrix, 0)


def measure(rubric, rows, model):
    return rows.labels.measure(rows.brief.metric, Scorer(rubric).totals(rows.texts, model))


def count_states(home):
    with closing(sqlite3.connect(home.root / "cache.sqlite")) as connection:
        return connection.execute("SELECT count(*) FROM states").fetchone()[0]


def test_held_out_scores_equal_refits_without_each_group(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", [0.5])
    generator = np.random.default_rng(0)
    features, targets = generator.normal(3, 2, (24, 60)), generator.normal(5, 1, 24)
    groups, standardised = np.arange(24) // 3, features / features.std(axis=0)

    fit = ridge.fit_ridge(features, np.eye(24), targets, groups, measured_count=24)

    for group in range(8):
        refit = Ridge(30).fit(standardised[groups != group], targets[groups != group])
        expected = refit.predict(standardised[groups == group])
        np.testing.assert_allclose(fit.held_out_scores[groups == group], expected, atol=1e-3)
    expected = Ridge(30).fit(standardised, targets).predict(standardised)
    np.testing.assert_allclose(features @ fit.coefficients + fit.bias, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["scores", "ranking", "pairs"])
def test_head_halves_the_error_for_each_kind_of_task(kind):
    (train, test), model = build_data(kind), FakeModel()

    rubric = fit_rubric(train, model)

    figures = np.array([measure(r, test, model) for r in (rubric, rubric.without_head())])
    combined_error, criteria_error = figures if kind == "scores" else 1 - figures
    assert combined_error < criteria_error / 2


def test_uninformative_states_give_no_head(monkeypatch):
    (train, _), model, generator = build_data(), FakeModel(), np.random.default_rng(0)
    monkeypatch.setattr(model, "compute_states", lambda _: generator.normal(size=500))

    assert fit_rubric(train, model).head is None


def test_copies_cut_the_gain_from_padding_in_unseen_words():
    (train, test), model = build_data(), FakeModel()
    frame = Rubric(inputs=["text"], criteria=[{"aspect": "Clarity"}]).frame
    states = collect_states(train, frame, model)
    padded = [p for p in probes.make_probes(test, 20, fresh=True) if p.kind == probes.PADDING]

    def measure_gain(readout):
        texts = [*(p.text for p in padded), *(test.texts[p.base] for p in padded)]
        judgments = model.judge(frame, texts, [StatesCriterion.for_scale((1, 5), readout)])
        after, before = np.reshape([j.score("expected") for [j] in judgments], (2, -1))
        return np.mean(after - before)

    unhardened = TrainingStates(train, [], states.features[: len(train.rows)]).fit()
    assert abs(measure_gain(states.fit().readout)) < measure_gain(unhardened.readout) / 4


@pytest.mark.parametrize(("reason", "has_head"), [(TOO_LONG, True), (OVER_BUDGET, False)])
def test_copies_may_exceed_the_context_but_not_the_budget(monkeypatch, reason, has_head):
    (train, _), model = build_data(), FakeModel()
    frame, answer = Rubric(inputs=["text"], criteria=[{"aspect": "Clarity"}]).frame, model._answer

    def reject_repetition(question):
        is_repeated = question.prompt.message.count("novelty=") > 1
        return Judgment(missing=reason) if is_repeated else answer(question)

    monkeypatch.setattr(model, "_answer", reject_repetition)

    states = collect_states(train, frame, model)

    assert (states and states.fit().copy_count) == (3 * 16 if has_head else None)


@pytest.mark.parametrize("kind", ["scores", "pairs"])
def test_rows_beyond_max_texts_get_no_features(monkeypatch, kind):
    monkeypatch.setattr(regression_module, "MAX_TEXTS", 60)
    (train, test), model = build_data(kind), FakeModel()

    rubric = fit_rubric(train, model)
    states = collect_states(train, rubric.frame, model)

    assert len(states.features) - len(states.copies) == 60
    figures = np.array([measure(r, test, model) for r in (rubric, rubric.without_head())])
    combined_error, criteria_error = figures if kind == "scores" else 1 - figures
    assert combined_error < criteria_error


def test_locked_criteria_keep_a_quarter_of_the_weight():
    train, _ = build_data()
    frame = Rubric(inputs=["text"], criteria=[{"aspect": "Clarity"}]).frame
    regression = collect_states(train, frame, FakeModel()).fit()
    noise = np.random.default_rng(0).uniform(size=train.size)
    criteria = [WeightedCriterion(aspect="Clarity", locked=flag) for flag in (False, True)]

    free, locked = (fit_head(regression, noise, train, 0, [c], noise[:, None]) for c in criteria)

    assert (free.weight > 0.97, locked.weight) == (True, 0.75)


def test_veto_caps_the_combined_score():
    (train, _), model = build_data(), FakeModel()
    veto = {"aspect": "Clarity", "weight": 0, "veto": {"below": 0.35, "cap": 1.5}}
    rubric = fit_rubric(train, model, [veto, {"aspect": "Rhythm"}])

    scores = rubric.combine(np.array([[0.9, 0.5, 0.9], [0.1, 0.5, 0.9]]))

    assert (scores[0] > 4, scores[1]) == (True, 1.5)


def test_rubric_file_scores_alone_and_gives_the_criteria_score(tmp_path):
    (train, test), model = build_data(), FakeModel()
    rubricate.save_rubric(fitted := fit_rubric(train, model), tmp_path / "rubric.yaml")
    rubric = rubricate.load_rubric(tmp_path / "rubric.yaml")

    scored = Scorer(rubric).score(test.texts, model, model)

    assert rubric == fitted
    assert scored.columns == ["score", "missing", "criteria_score", "clarity"]
    assert list(scored["criteria_score"]) == list(
        Scorer(rubric.without_head()).totals(test.texts, model)
    )
    assert any("regression head" in line for line in rubricate.export(rubric, "markdown").lost)


def test_head_is_refused_with_another_judge_or_edited_prompts():
    train, _ = build_data()
    rubric = fit_rubric(train, model := FakeModel())
    templates = rubric.templates.model_copy(update={"plain": "Give one digit."})

    rubric.without_head().require_judge(model.identity)
    with pytest.raises(ModelError, match="migrate"):
        rubric.require_judge(FakeModel(name="other").identity)
    with pytest.raises(InputError, match="delete `calibration` and `head`"):
        rubric.model_copy(update={"templates": templates}).require_judge(model.identity)
    with pytest.raises(InputError, match="delete it with them"):
        Rubric.parse(rubric.model_dump(exclude={"calibration"}), "rubric.yaml")


def test_migration_refits_the_head_in_process_and_drops_it_on_a_server():
    (train, test), other, served = build_data(), FakeModel(name="other"), FakeModel()
    served.identity = served.identity.model_copy(update={"backend": "server"})
    rubric = fit_rubric(train, FakeModel())

    moved = recalibrate(rubric, train, other, rubric.scale)

    assert measure(moved, test, other) < 0.1 < measure(rubric, test, other)
    assert recalibrate(rubric, train, served, rubric.scale).head is None


def test_audit_measures_the_combined_score():
    (train, test), model = build_data(), FakeModel()
    subject = RubricSubject(rubric := fit_rubric(train, model))

    whole = subject.scores(model, test.texts)[:, 0]
    reruns = subject.reruns(model, test.texts, seed=0)

    np.testing.assert_allclose(1 + 4 * whole, Scorer(rubric).totals(test.texts, model), atol=1e-4)
    assert np.corrcoef(reruns[-1, -1, :, 0], whole)[0, 1] > 0.9


def test_scoring_reuses_cached_states_and_stores_only_readouts(home):
    (train, test), model, progress = build_data(), FakeModel(), Progress()
    judge = CachedModel(FakeBackend(model), home.cache, Budget(), progress)
    scorer = Scorer(fit_rubric(train, judge))
    state_count, judgment_count = count_states(home), progress.judgments

    on_train = scorer.totals(train.texts, judge)
    assert progress.judgments == judgment_count
    for _ in range(2):
        scorer.totals(test.texts, judge)

    assert list(on_train) == list(scorer.totals(train.texts, model))
    assert progress.judgments == judgment_count + 2 * test.size
    assert count_states(home) == state_count


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_learned_head_reaches_the_report_reward_repair_production_and_purge(
    home, write_task, monkeypatch
):
    monkeypatch.setattr(Home, "open", lambda *_: FakeBackend(FakeModel()))
    rows = [row | {"id": index} for index, row in enumerate(make_rows(100))]
    task = write_task(rows, scale=[1, 5])

    learned = rubricate.learn(task, quiet=True)
    rubric, evaluation = learned.rubric, learned.evaluation
    errors = {result.method: result.figures["mse"].value for result in evaluation.results}
    assert max(errors["Rubric"], errors["Head alone"]) < errors["Criteria alone"] / 4
    assert evaluation.learning_curve.figures[-1] < errors["Criteria alone"] / 4
    assert evaluation.explained_share < 0.5
    assert f"explain {evaluation.explained_share:.0%}" in learned.report_path.read_text()
    assert "Regression head" in rubricate.lineage(rubric).facts

    texts = [row["text"] for row in rows[:3]]
    scores = rubricate.score(rubric, texts, quiet=True)["rubric_score"].to_list()
    assert rubricate.Reward(rubric)([""] * 3, texts) == scores
    repaired = rubricate.repair(rubric, task, quick=True, audit={"calls": 300}, quiet=True)
    assert repaired.rubric.head == rubric.head
    assert repaired.repair.audits[0].figure("accuracy").estimate.value > 0.85
    rubricate.promote(rubric, task, quiet=True)
    assert not rubricate.reaudit("notes", quiet=True).regressed

    pure = rubricate.learn(task, head="none", quiet=True)
    assert (pure.rubric, pure.judgments_bought) == (rubric.without_head(), 0)

    purged = rubricate.purge(pl.DataFrame(rows[:10]))
    assert rubric.version in purged.heads
    assert count_states(home) == 0
    assert not list(home.root.rglob("regression.json"))

    # Another budget gives the same head under another key, beside the purged artifact.
    relearned = rubricate.learn(task, budget=10**7, quiet=True)
    assert relearned.evaluation.head_summary == evaluation.head_summary


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_learning_gives_the_criteria_alone_if_the_states_are_missing(write_task, monkeypatch):
    model = FakeModel()
    monkeypatch.setattr(model, "compute_states", lambda _: np.array([np.nan]))
    monkeypatch.setattr(Home, "open", lambda *_: FakeBackend(model))
    rows = [row | {"id": index} for index, row in enumerate(make_rows(60))]

    learned = rubricate.learn(write_task(rows), quiet=True)

    assert (learned.rubric.head, learned.evaluation.head_summary) == (None, None)


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_learning_curve_with_a_head_applies_vetoes(write_task, monkeypatch):
    monkeypatch.setattr(regression_module, "MAX_TEXTS", 60)
    monkeypatch.setattr(Home, "open", lambda *_: FakeBackend(FakeModel()))
    rows = [row | {"id": index} for index, row in enumerate(make_rows(110))]
    veto = {"aspect": "Clarity", "weight": 0, "veto": {"below": 0.35}}

    learned = rubricate.learn(write_task(rows, scale=[1, 5], criteria=[veto]), quiet=True)

    errors = {result.method: result.figures["mse"].value for result in learned.evaluation.results}
    assert learned.rubric.head
    assert errors["Head alone"] < 0.1
    assert learned.evaluation.learning_curve.figures[-1] > errors["Rubric"] / 2 > 0.25
