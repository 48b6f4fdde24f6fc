"""How values are kept in an artifact's files."""

from dataclasses import dataclass

import polars as pl
from pydantic_core import to_json

from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.task import Brief
from rubricate.resources.artifacts import Artifact, ArtifactStore, Draft
from rubricate.resources.files import parquet


@dataclass(frozen=True)
class _About:
    brief: Brief
    source: str
    notes: tuple[str, ...]


def dataset_draft(dataset: Dataset) -> Draft:
    about = _About(dataset.brief, dataset.source, dataset.notes)
    files = {"rows.parquet": parquet(dataset.rows), "about.json": to_json(about)}
    return Draft(files, version=dataset.version)


def dataset_inputs(dataset: Dataset) -> dict[str, str]:
    """Row numbers serve error messages. They are stored, but are no part of the data version."""
    places = fingerprint(dataset.source, dataset.notes, dataset.rows["row"].to_list())
    return {"content": dataset.version, "places": places}


def keep_dataset(artifacts: ArtifactStore, dataset: Dataset) -> Artifact:
    """For the lineage of what is made outside a run."""
    inputs = dataset_inputs(dataset)
    return artifacts.reuse_or_build("dataset", inputs, [], lambda: dataset_draft(dataset))


def read_dataset(artifact: Artifact) -> Dataset:
    about = artifact.read("about.json", _About)
    return Dataset(about.brief, about.source, read_parquet(artifact, "rows.parquet"), about.notes)


def read_parquet(artifact: Artifact, name: str) -> pl.DataFrame:
    return pl.read_parquet(artifact.folder / name, glob=False)
