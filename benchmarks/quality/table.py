"""One task's outcomes as a Markdown table, with paired intervals."""

import numpy as np
from sklearn.linear_model import LinearRegression

from rubricate.evaluators.baselines import recalibrated
from rubricate.evaluators.bootstrap import Estimate, draw
from rubricate.evaluators.evaluation import compare
from rubricate.evaluators.metrics import METRICS

COLUMNS = (
    "Method", "Scored", "As it ships", "Calibrated", "The criteria's lead", "Tokens to learn",
    "For each text",
)  # fmt: skip


def beyond_length(scores, test):
    """The correlation of scores and labels, once the logarithm of length is taken out of both."""
    lengths = np.log1p([[len(cell) for _, cell in text] for text in test.texts])
    both = np.column_stack([scores, test.labels.values])

    def correlation(rows):
        rows = rows[~np.isnan(scores[rows])]
        left = both[rows] - LinearRegression().fit(lengths[rows], both[rows]).predict(lengths[rows])
        return np.corrcoef(left.T)[0, 1]

    return Estimate.of(draw(correlation, test.labels.cluster_members(), 0))


def task_table(bench, outcomes, ours):
    """Our lead is over a method's better figure, on the rows that it scored."""
    test, metric = bench.test, METRICS[bench.test.brief.metric]
    reference = np.array(outcomes[ours].test, float)

    def measured(scores):
        both = {ours: reference, "other": scores}
        return compare(both, test, np.arange(len(scores)), 0, headline=True)[1]

    lines, findings = [COLUMNS, ["---"] * len(COLUMNS)], []
    for method, outcome in outcomes.items():
        if not outcome.test:
            findings.append(f"{method}: {outcome.notes['finding']}.")
            continue
        if calls := outcome.notes.get("calls"):
            failures = outcome.notes["parse_failures"]
            findings.append(f"{method}: {failures} parse failures in {calls} calls to learn.")
        raw, train = np.array(outcome.test, float), np.array(outcome.train, float)
        results = [measured(raw)]
        if not np.isnan(train).all():
            results.append(measured(recalibrated(bench.train, train, raw)))
        figures = [result.figures[test.brief.metric] or "too few" for result in results]
        leads = [result.lead for result in results if result.lead and method != ours]
        lines.append(
            [
                method,
                f"{np.mean(~np.isnan(raw)):.0%}",
                *map(str, [*figures, ""][:2]),
                f"{min(leads, key=lambda lead: lead.value):+z.3f}" if leads else "",
                f"{outcome.learning_tokens:,}" if outcome.learning_tokens else "",
                f"{outcome.test_tokens / len(raw):,.0f}" if outcome.test_tokens else "",
            ]
        )
    findings.append(f"The criteria's correlation, beyond length: {beyond_length(reference, test)}.")
    title = f"## {bench.name}: {metric.title} on {test.size} test rows, {metric.direction}"
    rows = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([title, rows, "\n".join(f"- {finding}" for finding in findings)])
