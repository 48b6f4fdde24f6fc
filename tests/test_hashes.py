"""Literal values of the hashes under which users' homes store judgments, replies and artifacts.

`fingerprint` hashes field names, so renaming a field or changing a default changes a key, and users
pay for every judgment again. Change a value here only with an upgrade step in the changelog.
"""

import sqlite3
from contextlib import closing

import pytest

from rubricate.evaluators import discovery, proposer_prompts
from rubricate.evaluators.audit.settings import AuditSettings
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Candidate, Criterion, WeightedCriterion
from rubricate.evaluators.dataset import build_dataset, mark
from rubricate.evaluators.fingerprint import fingerprint, position
from rubricate.evaluators.models import Judgment, ModelIdentity, Reply, Request
from rubricate.evaluators.prompts import Frame, Prompt, Templates, opening_marks
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.evaluators.task import Brief, DiscoverySettings, Incumbent, SearchSettings, Task
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.progress import Progress
from rubricate.resources.readers import read_table
from rubricate.resources.settings import ModelSpec

TEXT = (("ticket", "Où est ma commande ?"), ("reply", "It ships today."))
CRITERION = Criterion(aspect="Accuracy", description="It is true.", levels={1: "No", 5: "Fully"})
FRAME = Frame("Grade the reply.", Templates())
EMBEDDED = ModelIdentity(backend="embedded", model="a/b", revision="abc", precision="float32")
SERVER = ModelIdentity(
    backend="server",
    model="served",
    base_url="http://127.0.0.1:8080/v1",
    dialect="a094ba5a",
    canaries=((0.25, 0.75),),
)
RECORDS = {
    "question": Criterion(aspect="Privacy", kind="flaw", description="Does it leak data?"),
    "candidate": Candidate(aspect="Depth"),
    "weighted_criterion": WeightedCriterion(aspect="Depth", veto=True),
    "server_identity": SERVER,
    "server_identity_in_later_epoch": SERVER.model_copy(update={"epoch": 1}),
    "brief": Brief(instruction="Grade.", inputs=["a"], scale=[1, 5], kind="ordinal", metric="qwk"),
    "contest": discovery.Contest("pair-1", TEXT, TEXT[:1]),
    "search_settings": SearchSettings(),
    "discovery_settings": DiscoverySettings(),
    "audit_settings": AuditSettings(),
    "incumbent": Incumbent(column="score"),
    "recipe": Recipe(),
    "model_spec": ModelSpec(model="a/b"),
}
RECORD_HASHES = {
    "question": "7e39fc0eb0bfebc32c9aace456483306",
    "candidate": "8f81ffb5d45cdcbf2163aaad68b16223",
    "weighted_criterion": "7c85446bf585d745a7b5f06b3931701d",
    "server_identity": "ffc50b665a7a5c45e76da6b14341384e",
    "server_identity_in_later_epoch": "4ecd891ad3144a4b6b6d6eb347044635",
    "brief": "ce719bb332d8d07c28fd35aa3ce51b22",
    "contest": "b0ae3f9a495a08ece409b03945d18847",
    "search_settings": "47dd13e7651f1fb2bd6095af22ddf32f",
    "discovery_settings": "14e71a2de5373940870cde03a6e3755b",
    "audit_settings": "9ce6604e9bdf1b3a5ef3b729ff6392fd",
    "incumbent": "6e2fbb8021e475e4f2a53b15a59c5ebc",
    "recipe": "697fd65f69c745b2f93e785b0549e7be",
    "model_spec": "6e2c468b4f14242318ee3bfc5ba1eaa9",
}


class ConstantBackend:
    identity, throttle = EMBEDDED, None
    judge_batch = write_batch = 1
    probe_tokens = 0

    def answer(self, asked, budget):
        yield {(text, id_): Judgment((0.5, 0.5)) for text, ids in asked.items() for id_ in ids}

    def write(self, requests, budget):
        return [Reply("Because.")]


def query_cache(home, statement):
    with closing(sqlite3.connect(home.root / "cache.sqlite")) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def cached_model(home):
    return CachedModel(ConstantBackend(), home.cache, Budget(), Progress())


def test_judgment_key_is_stable(cached_model, home):
    cached_model.judge(FRAME, [TEXT], [CRITERION])

    [key] = query_cache(home, "SELECT judge, template, text, criterion FROM judgments")

    assert key == (
        "2c9dcbb6ef47d6525c40a5a8ada6d3e1",
        "9cde0680f1dad0be3486b8dea8aeeb85",
        "d0ef5895a080ef0b2779942e423e79f0",
        "0be660699fd0cb20f73ed103b0558e3a",
    )


def test_unchecked_judgments_under_custom_templates_are_not_reused():
    frame = Frame("Grade the reply.", Templates(scale_opening="In my opinion"))

    assert frame.id != fingerprint(frame.instruction, frame.templates)


def test_reply_key_is_stable(cached_model, home):
    cached_model.write([Request(Prompt("Why?", "Reason:"), max_tokens=8, temperature=0.5, seed=3)])

    [(key,)] = query_cache(home, "SELECT key FROM records WHERE kind = 'reply'")

    assert key == "b7195fd95a519296758b66d3b0dbae16"


def test_prompt_under_a_judgment_key_is_stable():
    """The key covers the templates but not the code that fills them in."""
    questions = [FRAME.question(TEXT, criterion) for criterion in (CRITERION, RECORDS["question"])]

    shown = [{"prompt": question.prompt, "answers": question.answers} for question in questions]

    assert fingerprint(shown) == "b5b3f830f0334297f6a2591a759a08b7"


@pytest.mark.parametrize("name", RECORDS)
def test_hash_of_artifact_input_is_stable(name):
    assert fingerprint(RECORDS[name]) == RECORD_HASHES[name]


def test_proposer_prompt_versions_are_stable():
    assert proposer_prompts.PROMPTS_VERSION == "b696be6e90fd29f0962ab9792e8f1079"
    assert discovery.PROMPTS_VERSION == "1c34bf3963befa44188eaad083b664ea"


def test_text_hashes_for_splits_and_purges_are_stable():
    assert position("split", "row-1") == 0.3260708859607122
    assert mark(["It ships today."]) == "2da3c9"
    assert opening_marks(["It ships today."]) == ["9ae4642173a4"]


def test_data_version_and_split_are_stable(tmp_path):
    lines = (f"Reply number {index} to the ticket,{1 + index % 5}\n" for index in range(60))
    (path := tmp_path / "rows.csv").write_text("text,score\n" + "".join(lines))
    task = Task(name="rows", data=str(path), label="score", inputs=["text"])

    dataset = build_dataset(task, read_table(path))

    assert (dataset.version, dataset.only("test").size) == ("b5eb445574123b8ec29bfffc8acf5f23", 15)
