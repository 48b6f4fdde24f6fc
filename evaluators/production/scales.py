"""Conversion between a rubric's scores and the units of a task's labels.

The observed range of the labels is never a scale: labels of 3 to 5 may come from a scale of 1 to 5.
"""

from dataclasses import replace

from rubricate.evaluators.calibration import OF_DISTANCE
from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.table import folded
from rubricate.evaluators.task import Task

# Labels within one of these maxima may come from that scale, if the other is twice as high.
COMMON_MAXIMA = (1, 5, 10)
LIKERT_SCALES = ((1, 5), (1, 7))


def get_score_range(
    rubric: Rubric, data: Dataset, task: Task, *, needs_units: bool = False
) -> Scale:
    """Return the label values that the two ends of `rubric.scale` stand for.

    Raises InputError if that is ambiguous. A metric of order does not depend on the result, so it
    raises for one only with `needs_units`.
    """
    brief = data.brief
    if brief.kind in ("preference", "unlabelled"):
        return brief.scale
    try:
        if brief.label_order:
            return _get_word_range(rubric, data)
        return _get_numeric_range(rubric, data, task)
    except InputError:
        if needs_units or brief.metric in OF_DISTANCE:
            raise
        return brief.scale


def extend_scale(data: Dataset, scale: Scale) -> Dataset:
    """Return `data` with the same labels, on a scale that includes `scale`."""
    low, high = data.brief.scale
    extended = min(low, scale[0]), max(high, scale[1])
    return replace(data, brief=data.brief.model_copy(update={"scale": extended}))


def is_subrange(observed: Scale, scale: Scale) -> bool:
    """Whether labels in the range `observed` were given on `scale`: they lie within it, and fit
    no smaller common scale. 2 to 3 is a subrange of 1 to 5, and 2 to 5 is none of 1 to 10."""
    fits_smaller_scale = any(observed[1] <= maximum <= scale[1] / 2 for maximum in COMMON_MAXIMA)
    is_smaller_scale = observed in LIKERT_SCALES and observed[1] < scale[1]
    return _contains(scale, observed) and not (fits_smaller_scale or is_smaller_scale)


def _get_numeric_range(rubric: Rubric, data: Dataset, task: Task) -> Scale:
    if task.scale == rubric.scale:
        return rubric.scale
    # A learned rubric's scale may be only the range of its training labels.
    is_learned = bool(rubric.provenance or rubric.migrated_from)
    fitted_labels = _get_fitted_label_range(rubric, data) if is_learned else None
    if fitted_labels and _contains(rubric.scale, fitted_labels):
        return rubric.scale
    observed = _get_label_range(data)
    if not task.scale:
        if is_subrange(observed, rubric.scale):
            return rubric.scale
        is_within = _contains(rubric.scale, observed)
        relation = "which may be another scale or a part of" if is_within else "outside"
        raise InputError(
            f"{data.source}: the labels run from {observed[0]:g} to {observed[1]:g}, {relation} "
            f"the rubric's scale {list(rubric.scale)}. Check them, and declare their scale with "
            "`scale` or --scale: the rubric's scores are mapped onto it."
        )
    if is_learned and not fitted_labels and is_subrange(rubric.scale, task.scale):
        if _contains(rubric.scale, observed):
            return rubric.scale
        raise InputError(
            f"{data.source}: the rubric was fitted to labels from {rubric.scale[0]} to "
            f"{rubric.scale[1]}, which may be a part of the task's scale {list(task.scale)} or "
            "another scale. Include its training rows in the data, or fit it to these labels with "
            "`rubricate learn --from`."
        )
    return task.scale


def _get_word_range(rubric: Rubric, data: Dataset) -> Scale:
    """A `label_order` lists a complete scale. Words that the rubric shares keep their values."""
    words, own_words = (
        list(map(folded, order)) for order in (data.brief.label_order, rubric.label_order)
    )
    low, high = data.brief.scale
    if set(words) & set(own_words):
        start = words.index(own_words[0]) if own_words[0] in words else 0
        if words[start : start + len(own_words)] != own_words:
            raise InputError(
                f"{data.source}: the rubric's `label_order` {list(rubric.label_order)} conflicts "
                f"with the task's {list(data.brief.label_order)}. List the same words in both."
            )
        step = (high - low) / (len(words) - 1)
        return low + start * step, low + (start + len(own_words) - 1) * step
    return low, high


def _get_fitted_label_range(rubric: Rubric, data: Dataset) -> Scale | None:
    """The range of the labels of the rubric's training texts, or None if `data` has too few."""
    fitted = replace(data, rows=data.rows.filter(data.match_marks(rubric.fitted_to)))
    return _get_label_range(fitted) if fitted.size >= MIN_ROWS["test"] else None


def _get_label_range(data: Dataset) -> Scale:
    labels = data.rows["label"].to_list()
    return min(labels), max(labels)


def _contains(outer: Scale, inner: Scale) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
