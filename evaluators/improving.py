"""Starting from a rubric of the user's own: its locks are kept, and the rest compete."""

from dataclasses import replace

import numpy as np
import polars as pl

from rubricate.evaluators.criterion import Candidate, WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.prompts import Templates
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.task import Task


def uncalibrated(original: Rubric, scale: Scale) -> Rubric:
    """On the labels' scale, and for any judge."""

    def moved(criterion: WeightedCriterion) -> WeightedCriterion:
        if not criterion.veto or criterion.veto.cap is None:
            return criterion
        cap = float(np.interp(criterion.veto.cap, original.scale, scale))
        return criterion.model_copy(update={"veto": criterion.veto.model_copy(update={"cap": cap})})

    changes = {"scale": scale, "criteria": tuple(map(moved, original.criteria))}
    return original.model_copy(update=changes | {"calibration": (), "training": None, "head": None})


def given_candidates(original: Rubric) -> list[Candidate]:
    """The criteria that may be changed, the weightiest first."""
    ranked = sorted(original.criteria, key=lambda criterion: -criterion.weight)
    return [Candidate(**c.bare().model_dump(), origin="given") for c in ranked if not c.is_kept]


def shaped_by(original: Rubric, task: Task) -> Task:
    """The task, with the rubric's say wherever it has none of its own."""
    own = {criterion.aspect for criterion in task.criteria}
    kept = [c for c in original.criteria if c.is_kept and c.aspect not in own]
    aspects, search = [c.aspect for c in given_candidates(original)], task.search
    if "max_criteria" not in search.model_fields_set and len(aspects) > search.max_criteria:
        search = search.model_copy(update={"max_criteria": len(aspects)})
    return task.model_copy(
        update={
            "criteria": (*task.criteria, *kept),
            "aspects": tuple(dict.fromkeys([*task.aspects, *aspects])),
            "search": search,
            "templates": original.templates if task.templates == Templates() else task.templates,
        }
    )


def without_its_test_rows(original: Rubric, dataset: Dataset) -> Dataset:
    """Rows that shaped its criteria can train the new rubric, but not test it."""
    test = dataset.only("test").without(original.fitted_to)
    if not (known := dataset.only("test").size - test.size):
        return dataset
    note = f"Test {dataset.brief.unit} left out for having shaped the given rubric: {known:,}"
    rows = pl.concat([dataset.only("train").rows, test.rows])
    return replace(dataset, rows=rows, notes=(*dataset.notes, note))
