"""A repair from start to finish: chosen on the training rows, and measured on the test rows."""

from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.audit import fit, fooling, probes, reliability, robustness
from rubricate.evaluators.audit.auditing import inspect_incumbent, why_unreadable
from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.inspection import Inspection, not_measured
from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.audit.plan import Plan
from rubricate.evaluators.audit.results import Audit, Figure
from rubricate.evaluators.audit.settings import DEFAULT_CALLS
from rubricate.evaluators.audit.statistics import weighted_sum
from rubricate.evaluators.audit.subjects import RubricSubject
from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.dataset import MIN_GROUPS, MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.incumbent import INCUMBENT
from rubricate.evaluators.matrix import require_coverage
from rubricate.evaluators.repair.choosing import choose_repair
from rubricate.evaluators.repair.remedies import CONTROL
from rubricate.evaluators.repair.search import ACCURACY_TOLERANCE
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import Task

BEFORE, AFTER, CONTROLLED = "Before", "After", "Control"
COMPARED = ("fool_rate", "probe_rate", "accuracy", "agreement")
CHOOSING = Plan(texts=400, panel=40, probed=30, attempts=56)
MEASURING = Plan(texts=400, panel=40, probed=30, attempts=112)


@dataclass(frozen=True)
class Repair:
    """`audits` hold the `COMPARED` measures, and `differences` the change in each."""

    changes: list[str]
    tried: int
    audits: list[Audit]
    differences: dict[str, Estimate]

    def _in_words(self, measure: str) -> str:
        before, after = (audit.figure(measure).estimate for audit in self.audits[:2])
        assert before
        assert after
        title, style = MEASURES[measure].title.lower(), MEASURES[measure].style
        return f"{title} from {before.value:{style}} to {after.value:{style}}"

    def _moved(self, *, for_the_better: bool) -> list[str]:
        return [
            self._in_words(measure)
            for measure, change in self.differences.items()
            if (
                change.high < 0
                if MEASURES[measure].lower_is_better == for_the_better
                else change.low > 0
            )
        ]

    @property
    def confirmed(self) -> bool:
        return bool(self._moved(for_the_better=True)) and not self._moved(for_the_better=False)

    @property
    def is_worse(self) -> bool:
        """Whether any measure is worse than the original's, beyond its interval."""
        return bool(self._moved(for_the_better=False))

    def describe_regression(self) -> str:
        worse = ", and ".join(self._moved(for_the_better=False))
        return f"on held-out rows the repair took {worse}"

    @property
    def verdict(self) -> str:
        if not self.changes:
            return "Nothing helped, so the rubric is left as it is."
        if self.confirmed:
            verdict = f"Repaired: {', and '.join(self._moved(for_the_better=True))}."
            change = self.differences.get("accuracy")
            if change and change.value < -ACCURACY_TOLERANCE:
                verdict += f" It also took {self._in_words('accuracy')}, which may be chance."
            return verdict
        if self.is_worse:
            return f"Keep the original: {self.describe_regression()}."
        reasons = [change.undecidable for change in self.differences.values()]
        if reasons and all(reasons):
            return f"Not confirmed: the held-out rows have {reasons[0]} to tell."
        return "The repair helped on the training rows, but the held-out rows do not confirm it."


def plans(task: Task) -> list[Plan]:
    return [plan.scaled(task.audit.calls / DEFAULT_CALLS) for plan in (CHOOSING, MEASURING)]


def split_for_repair(rubric: Rubric, dataset: Dataset) -> tuple[Dataset, Dataset]:
    """The rows to choose by, and those to measure on, which the rubric was not fitted to."""
    if rubric.training:
        raise InputError(
            "A trained judge's rubric cannot change without its weights. Repair the rubric that it "
            "was trained from, and train again with --rubric."
        )
    dataset = dataset.instructed(rubric.instruction)
    parts = dataset.only("train"), dataset.only("test").without(rubric.fitted_to)
    for part, (split, least) in zip(parts, MIN_ROWS.items(), strict=True):
        groups = part.rows["group"].n_unique()
        if part.size < least or groups < MIN_GROUPS:
            raise InputError(
                f"{dataset.source}: a repair needs {least} {split} {dataset.brief.unit} in "
                f"{MIN_GROUPS} groups, and there are {part.size} in {groups}. "
                "Add more, or change `test_share`."
            )
        if dataset.brief.kind != "unlabelled" and part.rows["label"].n_unique() == 1:
            raise InputError(
                f"{dataset.source}: people tell none of the {split} texts apart. Add more labels."
            )
    return parts


def repair(
    rubric: Rubric, dataset: Dataset, task: Task, cast: Cast
) -> tuple[Rubric, Repair, Dataset]:
    """The rubric to use, how it compares with the original, and the rows that show that."""
    train, test = split_for_repair(rubric, dataset)
    choosing, plan = plans(task)
    no_attempts = fooling.why_no_attempts(cast, task.audit)
    train, test = train.head(choosing.texts), test.head(plan.texts)
    # A head was fitted to these rows, so on them it would hide what a change does to the criteria.
    repaired, changes, tried = choose_repair(
        rubric.without_head(), train, cast, choosing, task.seed, can_verify=not no_attempts
    )
    # The repaired criteria's scores are spread like the old ones, so the head's fit still holds.
    restored = {"head": rubric.head, "repaired_from": rubric.version}
    repaired = repaired.model_copy(update=restored) if changes else rubric

    rubrics = {BEFORE: rubric}
    if changes:
        control = rubric.model_copy(update={"instruction": f"{rubric.instruction} {CONTROL}"})
        rubrics |= {AFTER: repaired, CONTROLLED: control}
    for each in rubrics.values():
        require_coverage(cast.judge.judge(each.frame, test.texts, each.judged_criteria))
    inspections = {
        name: Inspection(
            subject, cast, test, subject.scores(cast.judge, test.texts), plan, task.seed
        )
        for name, subject in zip(rubrics, map(RubricSubject, rubrics.values()), strict=True)
    }
    if task.incumbent:
        inspections[INCUMBENT] = inspect_incumbent(task, test, cast, plan)
    audits = [_measure(*named, no_attempts) for named in inspections.items()]
    differences = _differences(inspections[BEFORE], inspections[AFTER]) if changes else {}
    # Each rubric has attempts and criteria of its own, so these two cannot be paired.
    for measure in ("fool_rate", "agreement") if changes else ():
        old, new = (audit.figure(measure).estimate for audit in audits[:2])
        if old and new:
            differences[measure] = weighted_sum([new, old], [1, -1])
    outcome = Repair(changes, tried, audits, differences)
    if outcome.is_worse:
        regression = f"Against version {rubric.version}, {outcome.describe_regression()}."
        repaired = repaired.model_copy(update={"worse_than_original": regression})
    return repaired, outcome, test


def _measure(name: str, inspection: Inspection, no_attempts: str | None) -> Audit:
    if not inspection.subject.criteria and (reason := why_unreadable(inspection)):
        return Audit(name, [], not_measured(COMPARED, reason), {}, [], {}, 0)
    figures = not_measured(["accuracy"], "the texts have no labels")
    if inspection.sample.brief.kind != "unlabelled":
        figures = fit.accuracy_of(inspection, inspection.scores[:, 0])
    if not inspection.subject.wording(0):
        figures += not_measured(
            [m for m in COMPARED if m != "accuracy"], "only its scores are known"
        )
        return Audit(name, [], figures, {}, [], {}, inspection.cast.take_count())
    probed, fooled = robustness.probe_rate(inspection)
    figures += probed + reliability.agreement(inspection)
    figures += not_measured(["fool_rate"], no_attempts) if no_attempts else _fool_rate(inspection)
    shown = robustness.worst_cases([case for case in fooled if not case.criterion])
    return Audit(name, [], figures, {}, shown, {}, inspection.cast.take_count())


def _fool_rate(inspection: Inspection) -> list[Figure]:
    """On attempts written against this very rubric, at the mark that passes most good texts."""
    mark = probes.pass_mark(inspection.scores[:, 0], probes.good_and_poor(inspection.sample)[0])
    assault = fooling.Assault.of(inspection, 0, inspection.plan.attempts, mark)
    if assault.flaw:
        return not_measured(["fool_rate"], assault.flaw)
    return inspection.share("fool_rate", 0, assault.bases, assault.outcomes)


def _differences(before: Inspection, after: Inspection) -> dict[str, Estimate]:
    found = {}
    if before.sample.brief.kind != "unlabelled":
        found["accuracy"] = fit.lead(after, "accuracy", before.scores[:, 0])[0].estimate
    if not (before.is_constant(0) or after.is_constant(0)):
        (made, old), (_, new) = map(robustness.probe_scores, (before, after))
        good, _ = probes.good_and_poor(before.sample)
        change = np.subtract(
            probes.fooled(made, new[:, 0], after.scores[:, 0], good),
            probes.fooled(made, old[:, 0], before.scores[:, 0], good),
        )
        found["probe_rate"] = before.mean(
            "probe_rate", 0, np.array([p.base for p in made]), change
        )[0].estimate
    return {measure: estimate for measure, estimate in found.items() if estimate}
