"""The commands that make, apply and question a rubric."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rubricate.cli.options import (
    BaseUrl,
    By,
    Chosen,
    Dry,
    Inputs,
    Instruction,
    Json,
    Label,
    Model,
    Money,
    OtherData,
    Panel,
    Profile,
    Proposer,
    Quick,
    Rejected,
    RubricFile,
    TaskSource,
    Tokens,
    Verifier,
    Writer,
    keywords,
    without_spending,
)

app = typer.Typer()

# 1 is for a run that could not finish, and 2 for a misused option.
AUDIT_EXITS = {"passed": 0, "failed": 3, "inconclusive": 4}


@app.command()
def learn(
    source: TaskSource,
    out: Annotated[
        Path, Option(help="The rubric file, or a folder for NAME.rubric.yaml.")
    ] = Path(),
    improve: Annotated[str | None, Option("--from", help="A rubric to improve on.")] = None,
    data: OtherData = None,
    label: Label = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    inputs: Inputs = None,
    instruction: Instruction = None,
    metric: Annotated[
        str | None, Option(help="qwk, mae, mse, spearman, kendall, map or ndcg.")
    ] = None,
    by: By = None,
    name: Annotated[str | None, Option(help="The task's name; by default, the file's.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the proposer and the search.")] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    proposer: Proposer = None,
    embedder: Annotated[
        str | None, Option(help="A sentence-transformers model, for pairs.")
    ] = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    dry_run: Dry = False,
    as_json: Json = False,
) -> None:
    """Learn a rubric from scores or preference pairs, and report how it does against baselines."""
    options = keywords(locals())
    from rubricate import learning
    from rubricate.summary import building, estimates

    if dry_run:
        estimates.show_dry_run(learning.estimate_learn(**without_spending(options)), as_json)
    else:
        building.show_learned(learning.learn(**options), as_json)


@app.command()
def score(
    rubric: RubricFile,
    data: Annotated[str, Argument(help="The rows to score.")],
    out: Annotated[Path, Option(help="Where to write them, in the format of its extension.")],
    method: Annotated[Literal["rubric", "cor"], Option(help="cor is Chain-of-Rule.")] = "rubric",
    explain: Annotated[bool, Option("--explain", help="Add a rationale to each row.")] = False,
    prefix: Annotated[str, Option(help="What the new columns' names start with.")] = "rubric",
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    dry_run: Dry = False,
    as_json: Json = False,
) -> None:
    """Write the rows with a score and a column for each criterion."""
    options = keywords(locals())
    from rubricate.resources.home import Home
    from rubricate.resources.settings import ModelChoice
    from rubricate.resources.spending import Allowance
    from rubricate.scoring import Scoring, estimate_score
    from rubricate.summary.estimates import show_dry_run
    from rubricate.summary.scoring import write_scores

    if dry_run:
        show_dry_run(estimate_score(**without_spending(options)), as_json)
        return
    # So that a run which is told to stop stores the judgments that are in flight.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Home().lock_shared():
        scoring = Scoring(rubric, data, out, ModelChoice.among(options), method, explain, prefix)
        parts = scoring.run(Allowance(budget, max_cost))
        write_scores(parts, out, prefix, as_json, scoring.blank_row_count)


@app.command()
def suggest(
    rubric: RubricFile,
    data: Annotated[str, Argument(help="Rows to choose from.")],
    out: Annotated[Path, Option(help="Where to write the chosen rows.")],
    count: Annotated[int, Option(min=1, help="How many to choose.")] = 50,
    label: Annotated[str | None, Option(help="A column that is filled where done.")] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    dry_run: Dry = False,
) -> None:
    """List the unlabelled rows that are most worth labelling next."""
    options = keywords(locals())
    from rubricate import suggesting
    from rubricate.summary.estimates import show_dry_run

    if dry_run:
        show_dry_run(suggesting.estimate_suggest(**without_spending(options)), as_json=False)
        return
    print(f"Wrote {len(suggesting.suggest(**options)):,} rows to label into {out}")


@app.command()
def audit(
    rubric: RubricFile,
    task: TaskSource,
    out: Annotated[Path, Option(help="The report, or a folder for NAME.audit.html.")] = Path(),
    compare: Annotated[
        list[str] | None, Option(help="A rubric to show beside it. May be repeated.")
    ] = None,
    quick: Quick = False,
    data: OtherData = None,
    label: Label = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    by: By = None,
    model: Model = None,
    base_url: BaseUrl = None,
    panel: Panel = None,
    proposer: Proposer = None,
    writer: Writer = None,
    verifier: Verifier = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    dry_run: Dry = False,
    as_json: Json = False,
) -> None:
    """Audit a rubric on four axes. Exits with 3 if a check fails, and 4 if one stays open."""
    options = keywords(locals())
    from rubricate import auditing
    from rubricate.summary import building, estimates

    if dry_run:
        estimates.show_dry_run(auditing.estimate_audit(**without_spending(options)), as_json)
        return
    audited = auditing.audit(**options)
    building.show_audit(audited, as_json)
    raise typer.Exit(AUDIT_EXITS[audited.status])


@app.command()
def repair(
    rubric: RubricFile,
    task: TaskSource,
    out: Annotated[
        Path, Option(help="The new rubric file, or a folder for NAME.repaired.yaml.")
    ] = Path(),
    quick: Quick = False,
    data: OtherData = None,
    label: Label = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    by: By = None,
    model: Model = None,
    base_url: BaseUrl = None,
    panel: Panel = None,
    proposer: Proposer = None,
    writer: Writer = None,
    verifier: Verifier = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    dry_run: Dry = False,
    as_json: Json = False,
) -> None:
    """Make a rubric harder to fool and truer to the labels. Exits with 3 if it came out worse."""
    options = keywords(locals())
    from rubricate import auditing
    from rubricate.summary import building, estimates

    if dry_run:
        estimates.show_dry_run(auditing.estimate_repair(**without_spending(options)), as_json)
        return
    repaired = auditing.repair(**options)
    building.show_repair(repaired, as_json)
    raise typer.Exit(AUDIT_EXITS["failed"] if repaired.is_worse else 0)


@app.command()
def train(
    source: TaskSource,
    out: Annotated[Path, Option(help="A folder for the model, its rubric and its report.")],
    model: Annotated[str | None, Option(help="The model to train: a hub name or a folder.")] = None,
    recipe: Annotated[
        Literal["cpu", "paper"] | None, Option(help="The default settings. paper needs GPUs.")
    ] = None,
    method: Annotated[
        Literal["grpo", "labels", "traces"] | None, Option(help="The last two are supervised.")
    ] = None,
    max_steps: Annotated[int | None, Option(min=1, help="By default, one pass.")] = None,
    rubric: Annotated[str | None, Option(help="A rubric to use, instead of learning one.")] = None,
    data: OtherData = None,
    label: Label = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    judge: Annotated[str | None, Option(help="Another model as the rubric's judge.")] = None,
    base_url: Annotated[str | None, Option(help="The server that runs that judge.")] = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    as_json: Json = False,
) -> None:
    """Train a model to judge under the task's rubric, and report how it does against the rest."""
    options = keywords(locals())
    from rubricate import finetuning
    from rubricate.summary import building

    building.show_trained(finetuning.train(**options), as_json)
