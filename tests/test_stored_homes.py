"""Homes that released commits wrote open whole. Never regenerate an archive of `homes`."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from pydantic import TypeAdapter

import rubricate
from rubricate.assets.scores import Plan
from rubricate.evaluators.audit.results import Audit
from rubricate.evaluators.distillation import Distilled, Tree
from rubricate.evaluators.evaluation import Evaluation
from rubricate.evaluators.production.watching import Reaudit
from rubricate.evaluators.proposer import Pool
from rubricate.evaluators.repair.repairing import Repair
from rubricate.evaluators.ruae.curve import Point
from rubricate.evaluators.ruae.evaluation import TrainingEvaluation
from rubricate.resources.formats import read_dataset
from rubricate.resources.home import Home
from rubricate.resources.production import Decision
from rubricate.training.examples import Syllabus

HOMES = Path(__file__).with_name("homes")
RECORD_TYPES = {
    ("audit_report", "audits.json"): list[Audit],
    ("discovered_criteria", "pool.json"): Pool,
    ("distilled_rules", "rules.json"): Distilled,
    ("evaluation_report", "evaluation.json"): Evaluation,
    ("mcts_tree", "tree.json"): Tree,
    ("production_audit", "trend.json"): list[Reaudit],
    ("promotion", "promotion.json"): Decision,
    ("repaired_rubric", "repair.json"): Repair,
    ("ruae_checkpoint", "curve.json"): list[Point],
    ("ruae_evaluation", "evaluation.json"): TrainingEvaluation,
    ("ruae_prompts", "syllabus.json"): Syllabus,
    ("ruae_warm_up", "curve.json"): list[Point],
    ("scoring_plan", "plan.json"): Plan,
    ("selected_criteria", "tree.json"): Tree,
    ("sub_rule_pool", "pool.json"): Pool,
}


def unpack_home(name, home):
    """Returns the values that the writing commit read from the home."""
    shutil.unpack_archive(HOMES / f"{name}.tar.xz", home.root)
    return json.loads((home.root / "expected.json").read_text())


def list_artifacts(home):
    return [artifact for kind in home.artifacts.kinds() for artifact in home.artifacts.all(kind)]


def select_stored_keys(loaded, stored):
    """`loaded` without the fields that were added after `stored` was written."""
    if isinstance(stored, dict):
        return {key: select_stored_keys(loaded[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [select_stored_keys(*pair) for pair in zip(loaded, stored, strict=True)]
    return loaded


@pytest.mark.parametrize("name", ["format-1", "format-1-all-kinds"])
def test_every_artifact_keeps_its_key_and_every_stored_field(name, home):
    expected, store = unpack_home(name, home), home.artifacts

    assert {kind: len(store.all(kind)) for kind in store.kinds()} == expected["artifacts"]
    for artifact in list_artifacts(home):
        kind = artifact.manifest.kind
        assert store.find(kind, artifact.manifest.inputs) == artifact
        for path in artifact.folder.glob("*.json"):
            if path.name not in ("manifest.json", "about.json"):
                record_type, stored = RECORD_TYPES[kind, path.name], json.loads(path.read_bytes())
                record = artifact.read(path.name, record_type)
                loaded = json.loads(TypeAdapter(record_type).dump_json(record))
                assert select_stored_keys(loaded, stored) == stored, path


def test_cached_judgments_and_the_promotion_are_readable(home):
    expected = unpack_home("format-1", home)

    [promotion] = rubricate.history()
    judgments = home.cache.judgments(*expected["cells"])

    assert promotion.rubric.version == expected["version"]
    assert len(rubricate.lineage("production:notes").criteria) == len(promotion.rubric.criteria)
    assert home.registry.get("notes").models.base_url
    assert [*(j.probabilities[0] for j in judgments.values())] == expected["probabilities"]
    assert read_dataset(home.artifacts.current("notes", "dataset")).version == expected["data"]


def test_rubrics_and_datasets_keep_their_versions(home):
    expected = unpack_home("format-1-all-kinds", home)

    rubrics = {path: rubricate.load_rubric(home.root / path) for path in expected["rubrics"]}
    datasets = {path: home.artifacts.get(*Path(path).parts[1:]) for path in expected["datasets"]}

    assert {path: rubric.version for path, rubric in rubrics.items()} == expected["rubrics"]
    assert {path: read_dataset(a).version for path, a in datasets.items()} == expected["datasets"]


def test_history_lineage_tasks_and_scores_are_readable(home):
    expected = unpack_home("format-1-all-kinds", home)

    history, lineages = rubricate.history("notes"), rubricate.versions()
    scores = pl.read_parquet(home.artifacts.current("notes", "scores").folder / "scores.parquet")

    assert [promotion.rubric.version for promotion in history] == expected["history"]
    assert "QWK 0.937 (0.830 to 0.981)" in history[1].reason
    assert history[2].reason == "Rolled back to entry 1."
    assert {lineage.rubric.version for lineage in lineages} == {
        version for path, version in expected["rubrics"].items() if "ruae_prompts" not in path
    }
    assert home.registry.names() == expected["tasks"]
    assert home.registry.get("pairs.mine").models.model == "judge"
    assert scores["rubric_score"].count() == 20


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_learning_hashes_the_same_input_names(home, write_task, server, monkeypatch, tmp_path):
    """The name of an input is part of its artifact's key."""
    unpack_home("format-1-all-kinds", home)
    monkeypatch.setenv("RUBRICATE_HOME", str(tmp_path / "new-home"))

    rubricate.learn(write_task(), base_url=server.url, quiet=True)

    artifacts = list_artifacts(Home())
    assert len(artifacts) == 6
    for artifact in artifacts:
        stored = home.artifacts.current("notes", artifact.manifest.kind)
        assert artifact.manifest.inputs.keys() == stored.manifest.inputs.keys()
