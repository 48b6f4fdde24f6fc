"""The commands that start a project, exchange rubrics with other tools, and delete."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rubricate.cli.options import (
    Chosen,
    Inputs,
    Instruction,
    Json,
    Label,
    LabelOrder,
    Rejected,
    RubricFile,
    keywords,
)

app = typer.Typer()

Rehearse = Annotated[bool, Option("--dry-run", help="Say what would go, and delete nothing.")]


@app.command()
def init(
    folder: Annotated[Path, Argument(help="Where to put the task file.")] = Path(),
    data: Annotated[Path | None, Option(help="Your labelled rows. By default, an example.")] = None,
    label: Label = None,
    label_order: LabelOrder = None,
    chosen: Chosen = None,
    rejected: Rejected = None,
    inputs: Inputs = None,
    instruction: Instruction = None,
) -> None:
    """Start a project with a task file."""
    options = keywords(locals())
    import shlex

    from rubricate import starting

    task = shlex.quote(str(starting.init(**options)))
    print(f"Wrote {task}. Read it over, and then run:\n  rubricate learn {task} --dry-run")


@app.command()
def export(
    rubric: RubricFile,
    format: Annotated[
        Literal["markdown", "prompt", "promptfoo", "deepeval", "prometheus"],
        Option(help="The tool to write it for."),
    ] = "markdown",
    out: Annotated[Path | None, Option(help="A file. By default, standard output.")] = None,
) -> None:
    """Write a rubric for another tool, and say what that format cannot carry."""
    from rubricate import exchanging

    exported = exchanging.export(rubric, format, out=out)
    print(f"Wrote {out}\n" if out else exported.text, end="")
    if exported.lost:
        print("This format cannot carry:", *exported.lost, sep="\n- ", file=sys.stderr)


@app.command("import")
def import_(
    path: Annotated[
        Path, Argument(help="Markdown, a judge's prompt, or another tool's JSON or YAML.")
    ],
    out: Annotated[Path, Option(help="The rubric file to write.")],
    inputs: Inputs = None,
    instruction: Instruction = None,
) -> None:
    """Read another tool's rubric or a Markdown one, and list what is left out."""
    options = keywords(locals())
    from rubricate import exchanging

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", exchanging.RubricImportWarning)
        rubric = exchanging.import_rubric(**options)
    for criterion, share in zip(rubric.criteria, rubric.weights, strict=True):
        print(f"{criterion.aspect} ({share:.0%}): {criterion.in_words}")
    for warning in caught:
        print(warning.message, file=sys.stderr)
    print(
        f"Wrote {out}. Its judge reads {' and '.join(rubric.inputs)}; --input names other columns."
    )


@app.command()
def purge(
    source: Annotated[str, Argument(help="A file of the rows to forget; or with --id, a task.")],
    ids: Annotated[list[str] | None, Option("--id", help="A row's id. May be repeated.")] = None,
    yes: Annotated[bool, Option("--yes", help="Delete without asking.")] = False,
    dry_run: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Delete given rows from the cache, the artifacts and their reports."""
    from rubricate import deleting
    from rubricate.summary.deleting import show_purged

    if dry_run or not yes:
        show_purged(deleting.purge(source, ids=ids or (), dry_run=True), as_json and dry_run)
    if not dry_run and (yes or typer.confirm("Delete these for good?", abort=True, err=True)):
        show_purged(deleting.purge(source, ids=ids or ()), as_json)


@app.command()
def clean(
    days: Annotated[float, Option(min=0, help="Keep whatever is younger than this.")] = 7,
    dry_run: Rehearse = False,
    as_json: Json = False,
) -> None:
    """Delete the artifacts that no task, stored rubric or promotion uses."""
    from rubricate import deleting
    from rubricate.summary.deleting import show_cleaned

    show_cleaned(deleting.clean(days=days, dry_run=dry_run), dry_run, as_json)
