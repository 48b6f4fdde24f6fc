"""The asset that reads a task's labelled rows."""

import dagster as dg

from rubricate.assets.previews import table
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.dataset import Dataset
from rubricate.resources.formats import dataset_draft, dataset_inputs
from rubricate.resources.registry import load_dataset

PREVIEW_ROWS = 6


@task_asset(group="data", code_version="3", deps=["task_source"])
def dataset(step: Step) -> Result:
    """The labelled rows in use. One row is one text, with its label, group and split."""
    loaded = load_dataset(step.task)
    artifact = step.reuse_or_build(lambda: dataset_draft(loaded), None, **dataset_inputs(loaded))
    return step.result(
        artifact,
        {
            "dagster/row_count": len(loaded.rows),
            f"training {loaded.brief.unit}": loaded.only("train").size,
            f"test {loaded.brief.unit}": loaded.only("test").size,
            "task": dg.MetadataValue.json(loaded.brief.model_dump(mode="json")),
            "first training rows": table(_preview(loaded.only("train"))),
            "notes": table([{"note": note} for note in loaded.notes]),
        },
    )


def _preview(data: Dataset) -> list[dict[str, str | float]]:
    """Without the texts, which could never be purged from Dagster's log."""
    first = data.head(PREVIEW_ROWS)
    return [
        {"id": id_, "label": label, **{f"characters of {name}": len(cell) for name, cell in text}}
        for (id_, label), text in zip(first.rows["id", "label"].rows(), first.texts, strict=True)
    ]
