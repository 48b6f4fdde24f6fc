"""How often a 95% interval holds the true value, in simulation.

python benchmarks/coverage.py [TRIALS [SEED]]

Each scenario draws test sets from a population whose metrics are known from one large sample.
Two judges score each row: an interval is checked for the first one's metric, and for its paired
lead over the second and over a constant.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import scipy

from rubricate.evaluators.bootstrap import Estimate, resample
from rubricate.evaluators.clustering import encode_context, find_clusters
from rubricate.evaluators.metrics import METRICS, REPORTED, Labels


@dataclass(frozen=True)
class Scenario:
    """`correlation` is the share of the variance, of quality and of error, that a group shares.

    `size_spread` is the standard deviation of the logarithm of a group's size. With a
    `failure_rate`, labels are binary. With `is_discrete`, the judges give whole scores.
    """

    kind: str = "ordinal"
    group_count: int = 200
    group_size: int = 1
    size_spread: float = 0.0
    correlation: float = 0.3
    noise: float = 0.7
    failure_rate: float | None = None
    is_discrete: bool = False
    has_context: bool = False
    population_rows: int = 200_000

    def sample(self, random):
        """Labels, and the scores of the two judges and of a constant."""
        spread = random.lognormal(-(self.size_spread**2) / 2, self.size_spread, self.group_count)
        sizes = np.maximum(1, np.rint(self.group_size * spread)).astype(int)
        groups = np.arange(self.group_count).repeat(sizes * (2 if self.kind == "preference" else 1))

        def draw_normal():
            shared, own = random.normal(size=self.group_count), random.normal(size=len(groups))
            return np.sqrt(self.correlation) * shared[groups] + np.sqrt(1 - self.correlation) * own

        quality, error = draw_normal(), draw_normal()
        beliefs = [quality + self.noise * e for e in (error, 0.8 * error + 0.9 * draw_normal())]
        if self.failure_rate:
            threshold = scipy.special.ndtri(self.failure_rate)
            values, scale = (quality > threshold).astype(float), (0, 1)
            scores = [scipy.special.expit(4 * (belief - threshold)) for belief in beliefs]
        else:
            values, scale = np.clip(3 + 1.1 * quality, 1, 5), (1, 5)
            values = values if self.kind in ("regression", "preference") else values.round()
            scores = [np.clip(3 + 1.1 * belief, 1, 5) for belief in beliefs]
        scores = [each.round() if self.is_discrete else each for each in scores]
        seats = np.arange(len(groups)) if self.kind == "preference" else None
        labels = Labels(values, groups, scale[0], 4, seats, scale[1])
        if self.has_context:
            rows, context = np.arange(len(groups)), encode_context(groups.astype(str).tolist())
            labels = replace(labels, groups=rows, clusters=find_clusters(rows, [context]))
        constant = 1 - self.failure_rate if self.failure_rate else 3.0
        return labels, [*scores, np.full(len(groups), constant)]

    def compute_true_values(self):
        """For each metric, the population's figure for each of the three scorers."""
        group_count = self.population_rows // self.group_size
        population = replace(self, group_count=group_count, has_context=False)
        labels, scores = population.sample(np.random.default_rng(0))
        return {
            metric: [labels.measure(metric, each) for each in scores] for metric in self.metrics
        }

    @property
    def metrics(self):
        return REPORTED[self.kind][: 2 if self.kind == "ranking" else None]


SCENARIOS = {
    "200 rows": Scenario(),
    "30 rows": Scenario(group_count=30),
    "3 groups of 30": Scenario(group_count=3, group_size=30),
    "5 groups of 15": Scenario(group_count=5, group_size=15),
    "10 groups of 10": Scenario(group_count=10, group_size=10),
    "10 unequal groups": Scenario(group_count=10, group_size=10, size_spread=1),
    "20 shared prompts, no `group`": Scenario(group_count=20, group_size=8, has_context=True),
    "95% in one class, 200 rows": Scenario(failure_rate=0.05),
    "95% in one class, 60 rows": Scenario(group_count=60, failure_rate=0.05),
    "Nearly perfect, 50 rows": Scenario(group_count=50, noise=0.04, is_discrete=True),
    "100 pairs": Scenario("preference", 100),
    "Pairs, 10 groups of 8": Scenario("preference", 10, 8),
    "Nearly perfect, 40 pairs": Scenario("preference", 40, noise=0.1),
    "Ranking, 10 groups of 10": Scenario("ranking", 10, 10, population_rows=50_000),
    "Regression, 16 unequal groups": Scenario("regression", 16, 8, 0.7, 0.5, noise=1.2),
    "Nearly perfect, 12 groups of 8": Scenario(
        group_count=12, group_size=8, correlation=0.6, noise=0.03, is_discrete=True
    ),
    "90% in one class, 25 groups of 6, weak judge": Scenario(
        group_count=25, group_size=6, noise=2, failure_rate=0.1, is_discrete=True
    ),
    "Pairs, 12 unequal groups": Scenario("preference", 12, 6, 1, 0.6, noise=1.2),
}


def simulate(scenario, trial_count, seed):
    """For each metric and each of its three intervals, each trial's estimate and true value."""
    true_values, outcomes = scenario.compute_true_values(), defaultdict(list)
    for trial in range(trial_count):
        labels, scores = scenario.sample(np.random.default_rng([seed, trial]))
        for metric, (ours, rival, constant) in true_values.items():
            first, second, third = (resample(labels, metric, each, trial) for each in scores)
            if not (METRICS[metric].is_error or METRICS[metric].within_groups):
                third = third.as_exact()
            outcomes[metric, "figure"].append((Estimate.of(first), ours))
            outcomes[metric, "lead"].append((Estimate.of(first - second), ours - rival))
            outcomes[metric, "over constant"].append((Estimate.of(first - third), ours - constant))
    return outcomes


def summarize(outcomes):
    """The coverage and median width of the intervals given, and the share declined."""
    given = [(each, truth) for each, truth in outcomes if each and not each.undecidable]
    if not given:
        return np.nan, np.nan, 1.0
    coverage = np.mean([each.low <= truth <= each.high for each, truth in given])
    width = np.median([each.high - each.low for each, _ in given])
    return coverage, width, 1 - len(given) / len(outcomes)


def format_row(name, scenario, outcomes):
    """The lowest coverage over the metrics, and the width for the scenario's first metric."""
    summaries = {key: summarize(trials) for key, trials in outcomes.items()}
    metric = scenario.metrics[0]
    _, width, declined = summaries[metric, "figure"]
    if declined == 1:
        return f"| {name} | 100% | | | |"
    lowest = [
        np.min([summaries[each, kind][0] for each in scenario.metrics for kind in kinds])
        for kinds in (["figure"], ["lead", "over constant"])
    ]
    coverages = " | ".join(f"{coverage:.1%}" for coverage in lowest)
    return f"| {name} | {declined:.0%} | {coverages} | {METRICS[metric].title} {width:.2f} |"


def main(trial_count=500, seed=0):
    """A Markdown table on standard output, and every metric's figures on standard error."""
    print("| Scenario | Declined | Coverage | Coverage of leads | Median width |")
    print("|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        outcomes = simulate(scenario, trial_count, seed)
        print(format_row(name, scenario, outcomes), flush=True)
        for (metric, kind), trials in outcomes.items():
            coverage, width, declined = summarize(trials)
            figures = f"coverage {coverage:.1%}, width {width:.3f}, declined {declined:.0%}"
            print(f"{name}, {metric}, {kind}: {figures}", file=sys.stderr)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
