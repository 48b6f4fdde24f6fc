"""The learner's later steps: a rubric to start from, residuals, quotes, and the analyses."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import simulated
import yaml
from simulated import make_rows

import rubricate
from rubricate.evaluators.analyses import Alignment, Consistency, pool_stability
from rubricate.evaluators.aspects import Example
from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.evaluation import ORIGINAL
from rubricate.evaluators.learning_curve import LearningCurve
from rubricate.evaluators.mcts import Node
from rubricate.evaluators.models import Reply
from rubricate.evaluators.proposer import Proposer
from rubricate.evaluators.task import SearchSettings


@pytest.fixture
def learn(server):
    return lambda task, **keys: rubricate.learn(task, base_url=server.url, quiet=True, **keys)


def propose(monkeypatch, lists):
    """`lists` gives the aspects that the proposer names in reply to a message."""
    usual = simulated.written

    def written(message):
        if "general qualities" not in message:
            return usual(message)
        return "".join(f"{n}. {aspect}\n" for n, aspect in enumerate(lists(message), 1))[2:]

    monkeypatch.setattr(simulated, "written", written)


@pytest.mark.slow
def test_a_users_rubric_is_improved_and_measured_beside_the_result(
    learn, write_task, tmp_path, monkeypatch
):
    criteria = [
        {"aspect": "Lucidity", "description": "Flawless clarity."},
        {"aspect": "Colour", "weight": 3},
        {"aspect": "Rhythm", "locked": True},
    ]
    fields = {"instruction": "Weigh this note.", "inputs": ["text"], "criteria": criteria}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(fields))
    propose(monkeypatch, lambda _: ["Depth"])
    task = write_task(make_rows(160), search={"max_rewritten": 0, "max_criteria": 2})

    learned = learn(task, improve=rubricate.load_rubric("mine.yaml"))

    wordings = {criterion.aspect: criterion.description for criterion in learned.rubric.criteria}
    assert wordings.keys() == {"Lucidity", "Depth", "Rhythm"}
    assert (wordings["Lucidity"], learned.rubric.instruction) == (
        "Flawless clarity.",
        "Weigh this note.",
    )
    assert ORIGINAL in learned.evaluation.methods("ahead")
    assert [line for line in learned.changes if line.startswith("-") and "Colour" in line]
    assert "What changed from your rubric" in learned.report_path.read_text()
    with pytest.raises(InputError, match="one of the inputs"):
        learn(task, improve="mine.yaml", out="mine.yaml")


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_rows_that_shaped_the_given_rubric_do_not_test_the_new_one(learn, write_task):
    rows = [row | {"part": "train" if at < 50 else "test"} for at, row in enumerate(make_rows(90))]
    first = learn(write_task(rows, split="part"), out="first.yaml")
    rows[0]["part"] = rows[1]["part"] = "test"
    second = learn(write_task(rows, split="part"), improve="first.yaml", name="second")
    assert second.evaluation.rows == first.evaluation.rows == 40
    assert second.rubric.fitted_to == first.rubric.fitted_to


@pytest.mark.slow
def test_the_largest_errors_bring_up_a_missing_aspect(learn, write_task, monkeypatch):
    propose(monkeypatch, lambda m: ["Depth"] if "do not explain" in m else ["Clarity", "Colour"])
    learned = learn(write_task(make_rows(150), search={"residual_aspects": 1, "max_criteria": 2}))

    origins = {c.aspect: c for c in rubricate.lineage(learned.rubric.version).criteria}
    assert origins.keys() == {"Clarity", "Depth"}
    assert len(origins["Depth"].rows) >= 2


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_no_aspect_is_copied_from_a_training_text(learn, write_task, home, monkeypatch):
    rows = [row | {"text": f"Dear Otto{n}, {row['text']}"} for n, row in enumerate(make_rows(70))]
    propose(monkeypatch, lambda message: ["Clarity", *re.findall(r"Otto\d+", message)])
    learn(write_task(rows, search={"residual_aspects": 1}))

    tree = home.artifacts.current("notes", "mcts_tree").read("tree.json", Tree)
    assert {t.candidate.aspect for t in tree.trials.values()} == {"Clarity", "Overall quality"}


@pytest.mark.slow
def test_the_report_has_the_papers_analyses_and_a_learning_curve(learn, write_task):
    task = write_task(make_rows(150), {"stability_draws": 3}, aspects=["Clarity", "Depth"])
    learned = learn(task)
    page, curve = learned.report_path.read_text(), learned.evaluation.learning_curve

    assert all(part in page for part in ("Pairwise", "They use all of them", "share 100% of"))
    assert curve.sizes == sorted(curve.sizes)
    assert curve.figures[0] < curve.figures[-1]
    assert curve.advice in page


@pytest.mark.parametrize(
    ("metric", "gain", "advice"),
    [
        ("qwk", (0.05, 0.01, 0.09), "would probably help"),
        ("qwk", (0.0, -0.01, 0.015), "would help little"),
        ("qwk", (0.0, -0.05, 0.05), "unclear"),
        ("mse", (0.0, -0.05, 0.05), "would help little"),
    ],
)
def test_the_advice_follows_the_last_doubling(metric, gain, advice):
    assert advice in LearningCurve(metric, [80, 160], [0.8, 0.8], Estimate(*gain)).advice


def test_appendix_b():
    found = Alignment.of(set("abcdefghij"), human=set("abcdef"), selected=set("abcde"))
    figures = [found.precision, found.recall, found.jaccard, found.lift]
    assert np.round(figures, 2).tolist() == [1.0, 0.83, 0.83, 1.67]
    assert (round(found.p, 4), found.missed) == (0.0238, ["f"])


def test_consistency_and_stability():
    alike = Consistency.of([Node(()), Node(("a", "b")), Node(("a", "c"))])
    assert (alike.entropy, alike.jaccard) == pytest.approx((1.5, 1 / 3))
    assert pool_stability([["Use of facts"], ["Facts"]]) == [[1, 0.5], [0.5, 1]]


@pytest.mark.parametrize(
    ("opposite", "flaws"), [("Is it flat?", ["Is it flat?"]), ("Does it have depth?", [])]
)
def test_the_instruction_is_asked_as_a_question_and_reversed(opposite, flaws):
    replies = {"comes down to": "Has it depth?", "opposite of a": opposite, "Name what": "Gist"}

    def reply(request):
        said = (replies[key] for key in replies if key in request.prompt.message)
        return Reply(next(said, "1. More of\n2. Depth" if "List" in request.prompt.message else ""))

    writer = SimpleNamespace(write=lambda requests: list(map(reply, requests)))
    brief = SimpleNamespace(instruction="Rate this note.", scale=(1, 5))
    examples = [Example(label, (("text", "A note."),)) for label in (1, 5)]
    pool = Proposer(writer, brief, SearchSettings(), 0).pool([], examples).candidates

    asked = {
        name: [c.description for c in pool if c.aspect == name]
        for name in ("Gist", "Gist (reversed)")
    }
    assert asked == {"Gist": ["Has it depth?"], "Gist (reversed)": flaws}
    assert {c.aspect for c in pool} - {*asked} == {"Overall quality", "Depth"}
