"""What `learn`, `audit`, `repair` and `train` print when they are done."""

from dataclasses import asdict
from typing import Any

from rich.table import Table

from rubricate.auditing import Audited, Repaired
from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.audit.report import threshold
from rubricate.evaluators.evaluation import IN_A_SENTENCE, Evaluation
from rubricate.evaluators.metrics import METRICS
from rubricate.evaluators.repair.repairing import COMPARED
from rubricate.finetuning import Trained
from rubricate.learning import Learned
from rubricate.summary.printing import new_table, print_diff, print_json
from rubricate.terminal import plain_console


def _learned_json(learned: Learned) -> dict[str, Any]:
    evaluation = learned.evaluation
    return {
        "verdict": evaluation.verdict,
        "metric": evaluation.metric,
        "test_rows": evaluation.rows,
        "test_rows_over_budget": evaluation.rows_over_budget,
        "coverage": evaluation.coverage,
        "results": [asdict(result) for result in evaluation.results],
        "breakdown": {
            name: [asdict(result) for result in results]
            for name, results in evaluation.breakdown.items()
        },
        "criteria": [criterion.model_dump(mode="json") for criterion in learned.rubric.criteria],
        "explained_share": evaluation.explained_share,
        "ceiling": evaluation.ceiling,
        "changes": learned.changes,
        "stopped": learned.stopped,
        "more_labels": evaluation.learning_curve and evaluation.learning_curve.advice,
        "learning_tokens": learned.learning_tokens,
        "report_tokens": learned.report_tokens,
        "tokens_bought": learned.tokens_bought,
        "judgments_bought": learned.judgments_bought,
        "rubric": str(learned.rubric_path),
        "report": str(learned.report_path),
    }


def _methods(evaluation: Evaluation, parsed: dict[str, float] | None = None) -> Table:
    metric, ours = METRICS[evaluation.metric], IN_A_SENTENCE[evaluation.results[0].method]
    parses = ["Parses"] if parsed else []
    methods = new_table(
        "Method", *parses, f"{metric.title} ({metric.direction})", f"{ours.capitalize()} is"
    )
    for result in evaluation.results:
        methods.add_row(
            result.method,
            *([f"{parsed[result.method]:.0%}"] if parsed else []),
            str(result.figures[evaluation.metric] or "undefined"),
            result.standing if result.lead else "",
        )
    return methods


def show_learned(learned: Learned, as_json: bool) -> None:
    if as_json:
        print_json(_learned_json(learned))
        return
    console, evaluation = plain_console(), learned.evaluation
    criteria = new_table("Weight", "Aspect", "Criterion")
    for criterion in learned.rubric.criteria:
        criteria.add_row(f"{criterion.weight:.0%}", criterion.aspect, criterion.in_words)
    methods = _methods(evaluation)
    cut = (
        f"; the budget left {evaluation.rows_over_budget} out"
        if evaluation.rows_over_budget
        else ""
    )

    console.print(f"\n{learned.stopped}\n")
    if learned.changes:
        print_diff([*learned.changes, " "])
    console.print(criteria, "", methods, sep="\n", soft_wrap=False)
    console.print(
        f"{evaluation.rows} test {evaluation.unit}{cut}, {evaluation.coverage:.0%} coverage, "
        "95% intervals\n"
    )
    if evaluation.head_summary:
        console.print(f"{evaluation.head_summary}\n")
    console.print(evaluation.verdict, style="bold")
    if evaluation.ceiling:
        console.print(str(evaluation.ceiling))
    if evaluation.learning_curve:
        console.print(evaluation.learning_curve.advice)
    console.print(
        f"Tokens: {learned.learning_tokens:,} to learn and {learned.report_tokens:,} for the "
        f"report. This run bought {learned.tokens_bought:,} tokens and "
        f"{learned.judgments_bought:,} judgments.\n"
        f"Rubric: {learned.rubric_path}\nReport: {learned.report_path}"
    )


def _cost(result: Audited | Repaired) -> dict[str, int]:
    return {key: getattr(result, key) for key in ("tokens", "tokens_bought", "judgments_bought")}


def _cost_in_words(result: Audited | Repaired) -> str:
    return (
        f"Tokens: {result.tokens:,}. This run bought {result.tokens_bought:,} tokens and "
        f"{result.judgments_bought:,} judgments."
    )


def show_audit(audited: Audited, as_json: bool) -> None:
    audit, console = audited.audits[0], plain_console()
    if as_json:
        audits = [asdict(a) | {"status": a.status, "checks": a.checks} for a in audited.audits]
        head = {"status": audited.status, "verdict": audited.verdict, "audits": audits}
        print_json(head | _cost(audited) | {"report": audited.report_path})
        return
    figures = new_table("Measure", *(each.name for each in audited.audits), "Passes at", "Check")
    for name, measure in MEASURES.items():
        cells = (str(each.figure(name)) for each in audited.audits)
        figures.add_row(measure.title, *cells, threshold(audit, name), audit.checks.get(name, ""))
    console.print("", figures, "", sep="\n", soft_wrap=False)
    for name in audit.having("failed"):
        where = ", ".join(figure.criterion or "the whole" for figure in audit.failures(name))
        console.print(f"{MEASURES[name].title} fails for {where}. {MEASURES[name].remedy}")
    for name in audit.having("inconclusive", "not measured"):
        console.print(f"{MEASURES[name].title}: {audit.why_open(name)}.")
    console.print(f"\n{audit.verdict}", style="bold")
    console.print(
        f"{audit.calls // len(audit.criteria):,} calls for each criterion. "
        f"{_cost_in_words(audited)}\nReport: {audited.report_path}"
    )


def show_repair(repaired: Repaired, as_json: bool) -> None:
    outcome, console = repaired.repair, plain_console()
    if as_json:
        head = {"verdict": outcome.verdict, "confirmed": outcome.confirmed, "diff": repaired.diff}
        head["is_worse"] = outcome.is_worse
        paths = {"rubric": repaired.rubric_path, "report": repaired.report_path}
        print_json(head | asdict(outcome) | _cost(repaired) | paths)
        return
    console.print()
    if outcome.changes:
        print_diff(repaired.diff)
    figures = new_table("On held-out rows", *(audit.name for audit in outcome.audits))
    for name in COMPARED:
        figures.add_row(MEASURES[name].title, *(str(a.figure(name)) for a in outcome.audits))
    console.print("", figures, "", sep="\n", soft_wrap=False)
    for figure in map(outcome.audits[0].figure, COMPARED):
        if not figure.estimate:
            console.print(f"{MEASURES[figure.measure].title}: not measured, because {figure.note}.")
    console.print(outcome.verdict, style="bold")
    console.print(
        f"{_cost_in_words(repaired)}\n"
        f"Rubric: {repaired.rubric_path}\nReport: {repaired.report_path}"
    )


def show_trained(trained: Trained, as_json: bool) -> None:
    outcome, evaluation = trained.outcome, trained.outcome.evaluation
    if as_json:
        print_json(
            {
                "verdict": trained.verdict,
                "stalled": outcome.stalled,
                "metric": evaluation.metric,
                "test_rows": evaluation.rows,
                "results": [
                    asdict(result) | {"parsed": outcome.parsed[result.method]}
                    for result in evaluation.results
                ],
                "curve": outcome.curve,
                "model": str(trained.folder),
                "rubric": str(trained.rubric_path),
                "report": str(trained.report_path),
            }
        )
        return
    console, methods = plain_console(), _methods(evaluation, outcome.parsed)
    console.print("", methods, "", sep="\n", soft_wrap=False)
    console.print(*filter(None, [trained.verdict, outcome.stalled]))
    console.print(f"Model: {trained.folder}\nRubric: {trained.rubric_path}")
    console.print(f"Report: {trained.report_path}")
