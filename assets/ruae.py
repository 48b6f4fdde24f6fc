"""The assets of the rule-augmented evaluator: its prompts, its checkpoint and its evaluation."""

import dagster as dg
from pydantic_core import to_json

from rubricate.assets.previews import picture, table
from rubricate.assets.rubric import data_and_rubric, describe_evaluation
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.assets.teaching import WARM_UP, Teacher
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.ruae.curve import Point, why_stalled
from rubricate.evaluators.ruae.evaluation import Contenders, TrainingEvaluation, evaluate_training
from rubricate.evaluators.ruae.judging import for_training
from rubricate.evaluators.ruae.report import render_training
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.formats import dataset_draft, read_dataset
from rubricate.resources.registry import training_rows
from rubricate.resources.settings import ModelSpec
from rubricate.resources.versions import rubric_draft, stored_rubric
from rubricate.training.examples import Syllabus, syllabus
from rubricate.training.job import CURVE_FILE, MODEL_FOLDER

# The keys of a recipe that its examples depend on.
SYLLABUS_KEYS = {
    "method",
    "rows",
    "pairs",
    "single_share",
    "max_steps",
    "batch_size",
    "group_size",
    "warm_up_steps",
    "max_reply_tokens",
}


@task_asset(group="ruae", code_version="1", deps=["dataset", "rubric"])
def ruae_prompts(step: Step) -> Result:
    """What a judge is trained on. One row is a training text, or a pair, under the sub-rules."""
    task, recipe, (data, source) = step.task, step.task.training, data_and_rubric(step)
    train = training_rows(task, data, source)
    judging = step.backend("judge", source.judge) if recipe.method == "traces" else None

    def build() -> Draft:
        rubric = for_training(source, train, recipe.max_reply_tokens)
        budget = Budget(task.budget, judging.probe_tokens if judging else 0)
        judge = step.model(judging, budget) if judging else None
        files = {
            "syllabus.json": to_json(syllabus(rubric, source, train, recipe, task.seed, judge)),
            **rubric_draft(rubric).files,
        }
        return Draft({**files, **dataset_draft(train).files}, budget.used)

    artifact = step.reuse_or_build(
        build,
        data=data.version,
        train=train.version,
        places=fingerprint(train.source, train.rows["row"].to_list()),
        rubric=fingerprint(source),
        settings=recipe.model_dump(include=SYLLABUS_KEYS),
        judge=judging and judging.identity,
        seed=task.seed,
    )
    examples = artifact.read("syllabus.json", Syllabus).main
    criteria = stored_rubric(artifact).criteria
    return step.result(
        artifact,
        {
            "dagster/row_count": len(examples),
            f"training {train.brief.unit}": train.size,
            "sub-rules": table([{"aspect": c.aspect, "criterion": c.in_words} for c in criteria]),
        },
    )


def _current_prompts(step: Step) -> Artifact:
    data, source = data_and_rubric(step)
    settings = step.task.training.model_dump(include=SYLLABUS_KEYS)
    return step.parent(
        "ruae_prompts", data=data.version, rubric=fingerprint(source), settings=settings
    )


@task_asset(group="ruae", code_version="1", deps=["ruae_prompts"], pool="gpu")
def ruae_checkpoint(step: Step) -> Result:
    """The trained judge, as a Hugging Face folder with its rubric."""
    from rubricate.evaluators.plots import curve_plot

    artifact = Teacher(step, _current_prompts(step)).train(step.resource("trainer"))
    curve = artifact.read(CURVE_FILE, list[Point])
    return step.result(
        artifact,
        {
            "steps": len(curve),
            "last step": why_stalled(curve) or str(curve[-1]),
            "curve": picture("The training curve", curve_plot(curve)),
            "folder": dg.MetadataValue.path(artifact.folder / MODEL_FOLDER),
        },
    )


@task_asset(
    group="ruae",
    code_version="2",
    deps=["dataset", "rubric", "ruae_prompts", "ruae_checkpoint"],
    pool="gpu",
)
def ruae_evaluation(step: Step) -> Result:
    """The trained judge on the test rows, beside what it started from. One row is one method."""
    task, (data, source), prompts = step.task, data_and_rubric(step), _current_prompts(step)
    rubric = stored_rubric(prompts)
    trained = Teacher(step, prompts).current_checkpoint()
    key = trained.manifest.parents.get(WARM_UP)
    warmed = step.home.artifacts.get(WARM_UP, key) if key else None
    judging = step.backend("judge", source.judge)
    curve = trained.read(CURVE_FILE, list[Point])

    def build() -> Draft:
        def in_process(spec: ModelSpec) -> CachedModel:
            return step.model(step.open(spec), Budget())

        # Traces are the search's own judgments, so the two sums overlap.
        spent = max(step.parent("rubric").manifest.tokens, prompts.manifest.tokens)
        budget = Budget(task.budget, spent or judging.probe_tokens)
        contenders = Contenders(
            trained=in_process(ModelSpec(model=str(trained.folder / MODEL_FOLDER))),
            warmed=in_process(ModelSpec(model=str(warmed.folder / MODEL_FOLDER)))
            if warmed
            else None,
            base=in_process(ModelSpec(**trained.manifest.inputs["base"])),
            judge=step.model(judging, budget),
        )
        train = read_dataset(prompts)
        outcome = evaluate_training(
            rubric, source, data, train, contenders, curve, task.seed, budget
        )
        page, plot = render_training(outcome, rubric, train, trained.manifest.inputs)
        files = {
            "evaluation.json": to_json(outcome),
            "report.html": page.encode(),
            "baselines.png": plot,
        }
        return Draft(files, budget.used)

    artifact = step.reuse_or_build(
        build,
        data=data.version,
        rubric=fingerprint(source),
        checkpoint=trained.manifest.version,
        judge=judging.identity,
        seed=task.seed,
        budget=task.budget,
    )
    outcome = artifact.read("evaluation.json", TrainingEvaluation)
    described = describe_evaluation(artifact, outcome.evaluation, outcome.parsed)
    return step.result(artifact, described | {"verdict": outcome.verdict})
