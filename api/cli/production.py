"""The commands that run rubrics in production, and say where they came from."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rubricate.cli.options import (
    BaseUrl,
    Chosen,
    Json,
    Label,
    Model,
    Money,
    OtherData,
    Profile,
    Rejected,
    RubricFile,
    Tokens,
    keywords,
)

app = typer.Typer()

ItsTask = Annotated[
    str | None,
    Argument(help="A task file, a task's name or a data file. By default, the rubric's own task."),
]
LabelScale = Annotated[
    tuple[float, float] | None,
    Option(help="The lowest and highest possible label, if the rubric has another scale."),
]
InProduction = Annotated[str, Argument(help="The name that the rubric was promoted under.")]
REGRESSED_EXIT = 3


@app.command()
def promote(
    rubric: RubricFile,
    task: ItsTask = None,
    override: Annotated[
        str | None, Option(help="Your reason to promote it even if it fails the comparison.")
    ] = None,
    name: Annotated[
        str | None, Option(help="Its name in production; by default, the task's.")
    ] = None,
    data: OtherData = None,
    label: Label = None,
    scale: LabelScale = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    as_json: Json = False,
) -> None:
    """Pin a rubric as the one in production, after comparing it with the one that is."""
    options = keywords(locals())
    from rubricate import promoting
    from rubricate.summary.production import show_promotion

    show_promotion(promoting.promote(**options), as_json)


@app.command()
def rollback(
    name: InProduction,
    to: Annotated[int | None, Option(help="An entry of its history to go back to.")] = None,
    as_json: Json = False,
) -> None:
    """Put the rubric before this one back into production."""
    from rubricate import promoting
    from rubricate.summary.production import show_history

    show_history([promoting.rollback(name, to=to)], as_json)


@app.command()
def history(
    name: Annotated[str | None, Argument(help="Without it, what is in production now.")] = None,
    as_json: Json = False,
) -> None:
    """List a production rubric's promotions, overrides and rollbacks."""
    from rubricate import promoting
    from rubricate.summary.production import show_history

    show_history(promoting.history(name), as_json)


@app.command()
def migrate(
    rubric: RubricFile,
    task: ItsTask = None,
    out: Annotated[
        Path, Option(help="The new rubric file, or a folder for NAME.migrated.yaml.")
    ] = Path(),
    data: OtherData = None,
    label: Label = None,
    scale: LabelScale = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    budget: Tokens = None,
    max_cost: Money = None,
    as_json: Json = False,
) -> None:
    """Recalibrate a rubric for another judge or after an edit, as a new version."""
    options = keywords(locals())
    from rubricate import promoting
    from rubricate.summary.production import show_migrated

    show_migrated(promoting.migrate(**options), as_json)


@app.command()
def reaudit(name: InProduction, as_json: Json = False) -> None:
    """Test a production rubric for drift now. Exits with 3 if it has regressed."""
    from rubricate import operating
    from rubricate.summary.production import show_reaudit

    show_reaudit(result := operating.reaudit(name), as_json)
    raise typer.Exit(REGRESSED_EXIT if result.regressed else 0)


@app.command()
def backfill(
    tasks: Annotated[
        list[str] | None, Argument(help="Tasks' names or files. By default, every task.")
    ] = None,
    job: Annotated[
        Literal["learn", "audit", "repair", "train", "score", "reaudit", "rebuild"],
        Option(help="What to run on each."),
    ] = "learn",
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    as_json: Json = False,
) -> None:
    """Run a job on many tasks, here and in turn. A broken one fails alone."""
    options = keywords(locals())
    from rubricate import operating
    from rubricate.summary.production import show_backfill

    show_backfill(errors := operating.backfill(**options), as_json)
    raise typer.Exit(1 if any(errors.values()) else 0)


@app.command()
def lineage(
    rubric: Annotated[
        str | None, Argument(help="A file, a version, a task or production:NAME. Or none, for all.")
    ] = None,
    criterion: Annotated[str | None, Option(help="One criterion, by its aspect.")] = None,
    diff: Annotated[
        str | None, Option(help="An earlier rubric, to show what changed since.")
    ] = None,
    data: Annotated[
        str | None, Option(help="A file or a data version: list the rubrics that used it.")
    ] = None,
    row: Annotated[str | None, Option(help="A row's id: list the rubrics that used it.")] = None,
    as_json: Json = False,
) -> None:
    """Say which rows, models and prompts made a rubric, or which rubrics some data made."""
    if (data or row) if rubric else (criterion or diff):
        raise typer.BadParameter(
            "--criterion and --diff need a rubric; --data and --row take none."
        )
    if criterion and diff:
        raise typer.BadParameter("Give --criterion or --diff, not both.")
    from rubricate import tracing
    from rubricate.summary import production

    if rubric and diff:
        production.show_difference(tracing.difference(diff, rubric), as_json)
    elif rubric:
        production.show_lineage(tracing.lineage(rubric, criterion=criterion), as_json)
    elif data or row:
        production.show_uses(tracing.uses(data, row=row), as_json)
    else:
        production.show_versions(tracing.versions(), as_json)


@app.command()
def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
) -> None:
    """Open the Dagster web UI and daemon on the same state."""
    from rubricate.ui import serve

    serve(port)
