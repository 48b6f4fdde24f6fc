"""Training a tiny model for real, through the command line and Python."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from simulated import make_rows
from tiny_judge import make_judge
from transformers import AutoModelForCausalLM, AutoTokenizer

import rubricate
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.ruae.judging import read_scores
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.evaluators.ruae.rewards import order_reward
from rubricate.evaluators.task import Brief
from rubricate.orchestration import runs
from rubricate.orchestration.instance import open_instance
from rubricate.resources import trainer
from rubricate.resources.formats import read_dataset
from rubricate.resources.settings import ModelChoice
from rubricate.training import placement
from rubricate.training.chat_model import Chat
from rubricate.training.examples import Example, Syllabus
from rubricate.training.job import Job, Lesson, Placement
from rubricate.training.trainers import make_trainer

pytestmark = pytest.mark.usefixtures("small_search")

QUICK = {
    "warm_up_steps": 0,
    "batch_size": 16,
    "learning_rate": 3e-3,
    "beta": 0.01,
    "single_share": 0.25,
}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return make_judge(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def task(write_task):
    """Its labels are high, so that a model that scores at random has something quick to learn."""
    rows = [row | {"score": 4 + (row["quality"] > 2.4)} for row in make_rows(70)]

    def write(**training):
        return write_task(rows, scale=[1, 5], metric="mae", training=QUICK | training)

    return write


def moved(before, after):
    old, new = (load_file(folder / "model.safetensors") for folder in (before, after))
    assert old.keys() == new.keys()
    return {name for name in old if not torch.equal(old[name], new[name])}


def forbid_training(monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "run", lambda *_: pytest.fail("It began to train."))


@pytest.mark.slow
def test_grpo_makes_a_judge_that_scores_and_is_audited(task, tiny, server, home, monkeypatch):
    path = task(max_steps=24, lora_rank=0)
    learned = rubricate.learn(path, base_url=server.url, quiet=True)
    trained = rubricate.train(path, model=tiny, out="judge", quiet=True)

    assert "model.embed_tokens.weight" in moved(tiny, trained.folder)
    curve, results = trained.outcome.curve, trained.outcome.evaluation.results
    assert np.mean([p.error for p in curve[-5:]]) < np.mean([p.error for p in curve[:3]])
    assert curve[-1].kl > 0
    errors = {result.method: result.figures["mae"] for result in results}
    assert errors["Rubric"].value == pytest.approx(learned.evaluation.headline.value, abs=1e-4)
    assert {"Base model", "Chain-of-Rule", "Constant"} < errors.keys()
    assert errors["Trained judge"].value < 0.7 * errors["Base model"].value
    assert (trained.outcome.parsed["Trained judge"], trained.outcome.stalled) == (1, None)
    with open_instance(home) as instance:
        [seen, *_] = instance.fetch_observations(dg.AssetKey("ruae_checkpoint"), 5).records
    assert "data:image/png" in seen.asset_observation.metadata["curve"].value

    assert [each.making for each in rubricate.lineage(trained.rubric.version).ancestry] == [
        "trained",
        "learned",
    ]
    assert "clarity=" not in trained.report_path.read_text()
    purged = rubricate.purge("rows.csv", dry_run=True)
    assert [Path(folder).parents[1].name for folder in purged.checkpoints] == ["ruae_checkpoint"]
    card = (trained.folder / "README.md").read_text()
    assert "ruae_prompts" in card
    assert str(tiny.parent) not in card + trained.rubric_path.read_text()
    assert not [f for f in trained.folder.iterdir() if f.suffix in (".bin", ".pt")]
    assert AutoModelForCausalLM.from_pretrained(trained.folder).config.use_cache
    assert AutoTokenizer.from_pretrained(trained.folder).chat_template

    forbid_training(monkeypatch)
    again = rubricate.train(path, model=tiny, out="judge", quiet=True)
    assert again.outcome == trained.outcome

    rubricate.promote("judge/rubric.yaml", path, override="too few test rows", quiet=True)
    assert not rubricate.reaudit("notes", quiet=True).regressed

    folder = Path(shutil.move("judge", "elsewhere"))
    rubric = folder / "rubric.yaml"
    test = read_dataset(home.artifacts.current("notes", "dataset")).only("test")
    texts = [text for [(_, text)] in test.texts]
    shutil.rmtree(home.root)
    scored = rubricate.score(rubric, texts, out=folder / "scores.json", quiet=True)
    assert scored["rubric_score"].to_list() == trained.outcome.evaluation.scores
    assert scored.equals(rubricate.score(rubric, texts, model=folder, quiet=True))
    with pytest.raises(ModelError, match="belongs to a trained judge"):
        rubricate.score(rubric, texts, model=tiny, quiet=True)

    server.mind = lambda request: (
        {"Score A: 2": 1.0} if "Text A:" in request["messages"][0]["content"] else None
    )
    served = rubricate.score(rubric, texts[:2], base_url=server.url, model="simulated", quiet=True)
    assert served["rubric_score"].to_list() == [2, 2]

    [audit] = rubricate.audit(rubric, path, quick=True, audit={"calls": 300}, quiet=True).audits
    assert audit.figure("accuracy").n
    assert "wording" in audit.checks
    assert "redundancy" not in audit.checks
    with pytest.raises(InputError, match="train again with --rubric"):
        rubricate.repair(rubric, path, quiet=True)


@pytest.mark.slow
def test_a_killed_run_goes_on_from_its_last_whole_checkpoint(
    task, tiny, server, home, hand_written, command, run
):
    path = task(max_steps=24, save_steps=4, warm_up_steps=1, max_reply_tokens=120)
    line = ["train", path, "--model", tiny, "--rubric", hand_written, "--out", "judge", "--json"]
    line += ["--base-url", server.url]
    with subprocess.Popen([*command, *map(str, line)], stderr=subprocess.DEVNULL) as process:
        while not (saved := list(home.root.glob("training/*/checkpoints/checkpoint-8/whole"))):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    first = json.loads(saved[0].with_name("trainer_state.json").read_text())["log_history"]
    saved[0].parent.with_name("checkpoint-23").mkdir()
    # A run that began afresh would measure its own first step, and not this one.
    for state in saved[0].parents[1].glob("*/trainer_state.json"):
        state.write_text(
            state.read_text().replace(f'"reward": {first[0]["reward"]}', '"reward": 9', 1)
        )

    finished = run(*line)
    assert finished.returncode == 0, finished.stderr
    result = json.loads(finished.stdout)
    assert [point["step"] for point in result["curve"]] == list(range(1, 25))
    assert result["curve"][0]["reward"] == 9
    assert "After warm-up" in [each["method"] for each in result["results"]]
    assert not list(home.root.glob("training/*/checkpoints"))
    warmed = next(home.root.glob("artifacts/ruae_warm_up/*/model"))
    assert {name.split(".")[-2][-5:] for name in moved(warmed, Path("judge"))} == {"_proj"}


@pytest.mark.slow
def test_sft_on_labels_teaches_them(task, tiny, server):
    path = task(method="labels", lora_rank=0, max_steps=20)
    trained = rubricate.train(path, model=tiny, base_url=server.url, quiet=True)
    assert trained.outcome.parsed["Trained judge"] == 1
    assert set(trained.outcome.evaluation.scores) <= {4, 5}


@pytest.mark.slow
def test_sft_on_traces_imitates_the_search_where_it_was_right(write_task, tiny, server, home):
    path = write_task(training=QUICK | {"max_steps": 2, "pairs": 60, "max_reply_tokens": 150})
    rubricate.learn(path, base_url=server.url, quiet=True)
    asked = len(server.judged())
    trained = rubricate.train(path, model=tiny, method="traces", quiet=True)

    assert moved(tiny, trained.folder)
    assert len(server.judged()) == asked
    traces = home.artifacts.current("notes", "ruae_prompts").read("syllabus.json", Syllabus).main
    assert 10 < len(traces) <= 30
    for trace in traces:
        assert order_reward(read_scores(trace.reply, 2, (1, 5)), trace.labels) == 1
        assert "Text B: Clarity is" in trace.reply


@pytest.mark.slow
def test_a_program_that_fails_gives_its_cause(task, tiny, server, hand_written, tmp_path):
    broken = shutil.copytree(tiny, tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"Training stopped\. .*safetensors.* Its log is"):
        rubricate.train(task(), model=broken, rubric=hand_written, base_url=server.url, quiet=True)


@pytest.mark.slow
def test_a_run_that_learns_nothing_says_so(pairs, mind, write_rubric, tiny, server, capsys):
    trained = rubricate.train(
        pairs,
        rubric=write_rubric("Clarity"),
        model=tiny,
        base_url=server.url,
        test_rows=12,
        training=QUICK | {"max_steps": 5, "max_reply_tokens": 2},
    )
    assert "Nothing was learned in steps 1 to 5" in capsys.readouterr().err
    assert trained.verdict.startswith("Not usable")
    assert "max_reply_tokens" in trained.report_path.read_text()


@pytest.mark.parametrize(
    ("training", "remedy"),
    [
        ({"batch_size": 12}, "Set batch_size to 16"),
        ({"micro_batch": 5}, "a multiple of both 5 and 8"),
        ({"recipe": "paper"}, "use --recipe cpu"),
        ({"rollouts": "vllm"}, r"rubricate\[vllm\]"),
    ],
)
def test_a_recipe_that_cannot_run_is_refused_at_once(task, server, monkeypatch, training, remedy):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(placement, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=remedy):
        rubricate.train(task(**training), base_url=server.url, quiet=True)
    assert not server.requests


@pytest.mark.slow
def test_a_prompt_over_the_limit_is_refused(task, tiny, server, hand_written, monkeypatch):
    forbid_training(monkeypatch)
    path = task(max_prompt_tokens=50, warm_up_steps=2)
    with pytest.raises(InputError, match=r"rows\.csv, row \d+ and \d+: .* Set `max_prompt_tokens"):
        rubricate.train(path, model=tiny, rubric=hand_written, base_url=server.url, quiet=True)


@pytest.mark.slow
def test_another_file_of_the_same_name_does_not_inherit_a_server(
    task, tiny, server, tmp_path, monkeypatch
):
    rubricate.learn(task(), base_url=server.url, quiet=True)
    other = tmp_path / "other" / "notes.yaml"
    other.parent.mkdir()
    other.write_text(task().read_text().replace("rows.csv", "../rows.csv"))
    monkeypatch.setattr(
        runs, "run_job", lambda _, home, name, __: sys.exit(home.registry.get(name))
    )
    with pytest.raises(SystemExit) as launched:
        rubricate.train(other, model=tiny, quiet=True)
    assert launched.value.code.models == ModelChoice(model=tiny)


def test_a_folder_of_other_files_is_left_alone(task, tiny, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        rubricate.train(task(), model=tiny, out=tmp_path, quiet=True)
    with pytest.raises(InputError, match="is the model that is to be trained"):
        rubricate.train(task(), model=tiny, out=tiny, quiet=True)


def lesson(recipe):
    brief = Brief(instruction="", inputs=(), scale=(1, 5), kind="ordinal", metric="mae")
    return Lesson(
        examples=[Example("A text", (1, 2), (1, 2))] * 8, recipe=recipe, brief=brief, seed=0
    )


def test_the_papers_recipe_reaches_trl(tiny, tmp_path):
    taught = lesson(Recipe(recipe="paper"))
    job = Job(lesson=taught, model=tiny, placement=Placement(0, 8, False, False), owner=0)
    made = make_trainer(job, tmp_path)
    settings = made.args
    assert (settings.loss_type, settings.beta, settings.use_bias_correction_kl) == (
        "grpo",
        0.04,
        False,
    )
    assert (settings.learning_rate, settings.temperature) == (6e-7, 1)
    assert (settings.max_completion_length, settings.gradient_accumulation_steps) == (2048, 15)
    assert all(weights.requires_grad for weights in made.model.parameters())


def test_several_gpus_share_a_step(tiny, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(placement, "find_spec", lambda _: True)
    placed = placement.place(lesson(Recipe()), Chat("tiny", tiny), "rows.csv")
    assert (placed.gpus, placed.micro_batch, placed.vllm) == (4, 8, True)
