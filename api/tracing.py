"""Asking where a rubric came from, and which rubrics some data went into."""

from pathlib import Path

from rubricate.evaluators.lineage import Difference, Lineage, Use
from rubricate.resources.home import Home
from rubricate.resources.tracing import Tracer
from rubricate.resources.versions import Reference


def lineage(rubric: Reference, *, criterion: str | None = None) -> Lineage:
    """The data, models, prompts, parents and tree nodes behind a rubric, or one criterion of it."""
    tracer = Tracer(Home())
    traced = tracer.trace(tracer.versions.read(rubric))
    return traced.only(criterion) if criterion else traced


def difference(before: Reference, after: Reference) -> Difference:
    """What changed from one version of a rubric to another, and in what they were made from."""
    tracer = Tracer(Home())
    return Difference.of(*(tracer.trace(tracer.versions.read(each)) for each in (before, after)))


def uses(data: str | Path | None = None, *, row: str | None = None) -> list[Use]:
    """The rubrics that were made from a data file or version, or from the row with this id."""
    return list(Tracer(Home()).uses(None if data is None else str(data), row))


def versions() -> list[Lineage]:
    """Every stored rubric, newest first."""
    return list(Tracer(Home()).everything())
