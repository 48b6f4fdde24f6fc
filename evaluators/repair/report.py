"""The repair's report, and the diff of its rubric."""

from itertools import zip_longest

from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.audit.probes import PASS_RATE
from rubricate.evaluators.audit.report import Setting, sliced
from rubricate.evaluators.pages import render_page
from rubricate.evaluators.repair.remedies import CONTROL
from rubricate.evaluators.repair.repairing import COMPARED, Repair
from rubricate.evaluators.rubric import Rubric


def _lines(rubric: Rubric) -> dict[str, tuple[str, str]]:
    lines = {}
    for criterion, weight in zip(rubric.criteria, rubric.weights, strict=True):
        part = f"weight {weight:.0%}" + ", locked" * criterion.locked
        part += f", a veto below {criterion.veto.below:g}" if criterion.veto else ""
        wording = " ".join(criterion.in_words.split())
        lines[criterion.aspect] = f"{criterion.aspect}: {wording}", f"    {part}"
    return lines


def diff(before: Rubric, after: Rubric) -> list[str]:
    """Criterion by criterion, with a minus before each old line and a plus before each new."""
    old, new, lines = _lines(before), _lines(after), []
    for aspect in old | new:
        for was, now in zip_longest(old.get(aspect, ()), new.get(aspect, ())):
            marked = [(" ", now)] if was == now else [("-", was), ("+", now)]
            lines += [f"{mark} {line}" for mark, line in marked if line]
    return lines


def render_repair(repair: Repair, before: Rubric, after: Rubric, setting: Setting) -> str:
    slices, sliced_measures = sliced(repair.audits)
    return render_page(
        "repair",
        repair=repair,
        audits=repair.audits,
        rubric=before,
        diff=diff(before, after),
        setting=setting,
        compared=COMPARED,
        measures=MEASURES,
        slices=slices,
        sliced_measures=sliced_measures,
        pass_rate=PASS_RATE,
        control=CONTROL,
    )
