"""Training a judge from Python or the command line, by materialising a task's assets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rubricate.evaluators.forecast import forecast_learning, forecast_scoring
from rubricate.evaluators.ruae.evaluation import TrainingEvaluation
from rubricate.evaluators.ruae.recipe import Method
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.launching import Launch, Source, deliver, given_partition, with_options
from rubricate.resources.checkpoints import RUBRIC_FILE, copy_checkpoint, require_free
from rubricate.resources.extras import require_extra
from rubricate.resources.files import read_text
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.registry import training_rows
from rubricate.resources.rubric_output import (
    iterate_stored_texts,
    require_replaceable,
    write_rubric_text,
)
from rubricate.resources.rubrics import load_rubric
from rubricate.resources.settings import DEFAULT_MODEL, ModelChoice, anchor_folder
from rubricate.resources.versions import Versions
from rubricate.resources.weights import locate
from rubricate.training.job import MODEL_FOLDER


@dataclass(frozen=True)
class Trained:
    """A trained judge, and how good it is. `folder` is its model, and holds its `rubric`."""

    rubric: Rubric
    outcome: TrainingEvaluation
    folder: Path
    rubric_path: Path
    report_path: Path

    @property
    def verdict(self) -> str:
        return self.outcome.verdict


@hold_home_lock
def train(
    source: Source,
    *,
    out: str | Path | None = None,
    model: str | Path | None = None,
    recipe: str | None = None,
    method: Method | None = None,
    max_steps: int | None = None,
    rubric: Rubric | str | Path | None = None,
    judge: str | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Trained:
    """Train `model` to judge a task under its rubric, which is learned first unless it is given.

    `keys` are keys of a task file, and `base_url`, `proposer`, `embedder` and `profile`. With
    `judge`, those name the rubric's models; without any, the task keeps those that it was learned
    with. With `out`, the model, its rubric and its report are also written to that folder.
    """
    require_extra("train")
    home, models = Home(), ModelChoice.among(keys | {"model": judge})
    model = model and anchor_folder(str(model))
    keys = with_options(
        keys, "training", model=model, recipe=recipe, method=method, max_steps=max_steps
    )
    keys["rubric"] = rubric and str(Versions(home).file(rubric))
    launch = Launch(home, source, keys, models)
    task, base_model = launch.task, launch.task.training.model or DEFAULT_MODEL
    named = load_rubric(task.rubric) if task.rubric else None
    _require_trainable(launch, named)
    if out:
        require_free(Path(out), base_model)
        _require_rubric_replaceable(home, Path(out))
    locate(base_model, home.cache)

    learned_with = named.judge if named else None
    if not (launch.models or learned_with):
        launch.keep_models(otherwise=ModelChoice(model=base_model))
    specs = [
        launch.models.spec(role, home.settings, learned_with) for role in ("judge", "proposer")
    ]
    name = given_partition(task) if rubric else task.name

    def estimate() -> int:
        if named:
            return 2 * forecast_scoring(Scorer(named), launch.dataset.texts).budget
        return forecast_learning(launch.dataset, task).budget

    with launch.run("train", name, specs, estimate, quiet) as finished:
        folder = finished.artifact("ruae_checkpoint").folder / MODEL_FOLDER
        report = finished.artifact("ruae_evaluation")
        if out:
            _require_rubric_replaceable(home, Path(out))
            copy_checkpoint(folder, Path(out))
            write_rubric_text(Path(out, RUBRIC_FILE), read_text(folder / RUBRIC_FILE))
            folder = Path(out)
        return Trained(
            rubric=load_rubric(folder / RUBRIC_FILE),
            outcome=report.read("evaluation.json", TrainingEvaluation),
            folder=folder,
            rubric_path=folder / RUBRIC_FILE,
            report_path=deliver(
                report.folder / "report.html", folder / "report.html" if out else None
            ),
        )


def _require_rubric_replaceable(home: Home, output_directory: Path) -> None:
    stored = iterate_stored_texts(
        home.artifacts, "ruae_checkpoint", f"{MODEL_FOLDER}/{RUBRIC_FILE}"
    )
    require_replaceable(output_directory / RUBRIC_FILE, stored)


def _require_trainable(launch: Launch, rubric: Rubric | None) -> None:
    """Before a rubric is learned, which can take long."""
    from rubricate.training.placement import require_runnable

    require_runnable(launch.task.training)
    training_rows(launch.task, launch.dataset, rubric)
