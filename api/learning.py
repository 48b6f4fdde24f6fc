"""Learning a rubric from Python or the command line, by materialising a task's assets."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rubricate.estimating import DryRun
from rubricate.evaluators.distillation import Tree, search_asset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.evaluation import Evaluation
from rubricate.evaluators.forecast import Forecast, forecast_learning
from rubricate.evaluators.repair.report import diff
from rubricate.evaluators.rubric import Rubric
from rubricate.launching import Launch, Source, deliver, named_output
from rubricate.resources.files import require_separate
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.registry import with_original
from rubricate.resources.rubric_output import (
    deliver_rubric,
    iterate_stored_texts,
    require_replaceable,
)
from rubricate.resources.settings import ModelChoice
from rubricate.resources.versions import stored_rubric


@dataclass(frozen=True)
class Learned:
    """A rubric and how good it is.

    `changes` are the lines of its difference from the rubric that it improves, if any.
    `learning_tokens` and `report_tokens` are what the result costs from an empty cache;
    `tokens_bought` and `judgments_bought` are what this call added to the cache.
    """

    rubric: Rubric
    evaluation: Evaluation
    rubric_path: Path
    report_path: Path
    stopped: str
    changes: list[str]
    learning_tokens: int
    report_tokens: int
    tokens_bought: int
    judgments_bought: int


@hold_home_lock
def learn(
    source: Source,
    *,
    out: str | Path | None = None,
    model: str | None = None,
    base_url: str | None = None,
    proposer: str | None = None,
    embedder: str | None = None,
    profile: str | None = None,
    quiet: bool = False,
    **task_keys: Any,
) -> Learned:
    """Learn a rubric from a task file, or from a data file or polars frame of scores or pairs.

    Any key of a task file can be given as a keyword, and wins over the file. With `out`, the
    rubric is also written there, and the report beside it; a folder gets `NAME.rubric.yaml`.
    """
    options = {"model": model, "base_url": base_url, "proposer": proposer, "profile": profile}
    home, models = Home(), ModelChoice.among(options | {"embedder": embedder})
    launch = Launch(home, source, task_keys, models)
    task, dataset = launch.task, launch.dataset
    if task.rubric:
        raise InputError("This task names its `rubric`. Audit or repair it, or take that key out.")
    if path := named_output(out, f"{task.name}.rubric.yaml"):
        require_separate(path, *launch.inputs)
        require_replaceable(path, iterate_stored_texts(home.artifacts, "rubric"))

    _, original = with_original(task, dataset)
    specs = [launch.models.spec(role, home.settings) for role in ("judge", "proposer")]
    with launch.run("learn", task.name, specs, lambda: _forecast(launch).budget, quiet) as finished:
        fitted, report = finished.artifact("rubric"), finished.artifact("evaluation_report")
        searched = finished.artifact(search_asset(dataset.brief))
        return Learned(
            rubric=stored_rubric(fitted),
            evaluation=report.read("evaluation.json", Evaluation),
            rubric_path=deliver_rubric(home.artifacts, fitted, path),
            report_path=deliver(
                report.folder / "report.html", path and path.with_suffix(".report.html")
            ),
            changes=diff(original, stored_rubric(fitted)) if original else [],
            stopped=searched.read("tree.json", Tree).stopped,
            learning_tokens=fitted.manifest.tokens,
            report_tokens=report.manifest.tokens - fitted.manifest.tokens,
            tokens_bought=finished.progress.tokens,
            judgments_bought=finished.progress.judgments,
        )


def estimate_learn(source: Source, **keys: Any) -> DryRun:
    """What `learn` would use, with these task keys and models. No model is contacted."""
    launch = Launch(Home(), source, keys, ModelChoice.among(keys))
    return DryRun.of(_forecast(launch), partial(launch.models.spec, settings=launch.home.settings))


def _forecast(launch: Launch) -> Forecast:
    return forecast_learning(launch.dataset, with_original(launch.task, launch.dataset)[0])
