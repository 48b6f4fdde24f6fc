"""From a statistic's bootstrap replicates to the margins of its 95% interval.

Percentiles of the replicates are too narrow with few clusters or few failures, so the replicates
supply only the variance. The interval extends Korn and Graubard's for a clustered proportion to
any bounded statistic: a beta quantile, with Student's correction and one unseen failure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from rubricate.evaluators.metrics import Floats

QUANTILE = 0.975
# The weight of the unseen failure: 1 in Clopper and Pearson's interval, and 0.5 in Jeffreys'.
PSEUDO_COUNT = 0.75

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Replicates:
    """A statistic's `value` on the rows, and its `draws` on each resample of them.

    `row_effect` and `cluster_effect` are how far one more failing row or cluster would move it.
    `tail_size` is the size of an unseen outlier, in standard deviations of one cluster.
    """

    value: float
    draws: Floats
    bounds: Bounds
    effective_clusters: float
    row_effect: float
    cluster_effect: float
    undecidable: str | None = None
    tail_size: float = 0

    def __sub__(self, other: "Replicates") -> "Difference":
        """Both must come from the same rows and seed."""
        return Difference(self, other)

    @classmethod
    def average(cls, repeats: Sequence["Replicates"]) -> "Replicates":
        """The mean of several statistics of the same rows and seed."""
        value = float(np.mean([repeat.value for repeat in repeats]))
        draws = np.mean([repeat.draws for repeat in repeats], axis=0)
        return replace(repeats[0], value=value, draws=draws)

    def as_exact(self) -> "Replicates":
        """For a statistic that has the same value on any rows."""
        bounds = self.value, self.value
        return replace(self, bounds=bounds, row_effect=0, cluster_effect=0, undecidable=None)

    def compute_variance(self, draws: Floats) -> float:
        """Unbiased, and scaled so that a normal quantile of it is Student's."""
        degrees = self.effective_clusters - 1
        student = scipy.special.stdtrit(degrees, QUANTILE) / scipy.special.ndtri(QUANTILE)
        return float(np.nanvar(draws) * self.effective_clusters / degrees * student**2)

    def compute_unseen_effect(self) -> float:
        """A whole cluster's effect where no failure was seen, and less with each one seen."""
        distance = min(self.value - self.bounds[0], self.bounds[1] - self.value)
        failure_count = distance**2 / max(float(np.nanvar(self.draws)), 1e-18)
        return max(self.row_effect, self.cluster_effect / (1 + failure_count))

    def compute_margins(self) -> tuple[float, float]:
        """The distances from `value` down and up to the ends of the interval."""
        if not (span := self.bounds[1] - self.bounds[0]):
            return 0.0, 0.0
        share = float(np.clip((self.value - self.bounds[0]) / span, 0, 1))
        variance = self.compute_variance(self.draws) / span**2
        outlier_effect = self.tail_size * np.nanstd(self.draws) / np.sqrt(self.effective_clusters)
        effect = max(self.compute_unseen_effect(), float(outlier_effect)) / span
        return (
            span * _compute_upper_margin(1 - share, variance, effect),
            span * _compute_upper_margin(share, variance, effect),
        )


def _compute_upper_margin(share: float, variance: float, effect: float) -> float:
    """The arguments and the result are on a range from 0 to 1."""
    if share > 1 - 1e-9:
        return 0.0
    # The weight of one more observation at the upper bound: as large as the variance implies, and
    # large enough to move the share by `effect`.
    implied = variance / (share * (1 - share)) if share > 1e-9 else 0
    weight = max(implied, effect / max(1 - share, 0.5))
    total = 1 + PSEUDO_COUNT * weight
    mean = (share + PSEUDO_COUNT * weight) / total
    variance = (variance + PSEUDO_COUNT * (weight * (1 - mean)) ** 2) / total**2
    size = mean * (1 - mean) / variance
    return max(0, float(scipy.special.betaincinv(mean * size, (1 - mean) * size, QUANTILE)) - share)


@dataclass(frozen=True)
class Difference:
    """The paired difference of two statistics."""

    first: Replicates
    second: Replicates

    @property
    def value(self) -> float:
        return self.first.value - self.second.value

    @property
    def bounds(self) -> Bounds:
        first, second = self.first.bounds, self.second.bounds
        return first[0] - second[1], first[1] - second[0]

    @property
    def undecidable(self) -> str | None:
        return self.first.undecidable or self.second.undecidable

    def compute_margins(self) -> tuple[float, float]:
        """Newcombe's margins for independent statistics, scaled by the paired standard error over
        the unpaired one. The two unseen failures are independent."""
        first, second = self.first, self.second
        unseen = PSEUDO_COUNT * sum(each.compute_unseen_effect() ** 2 for each in (first, second))
        paired = first.compute_variance(first.draws - second.draws) + unseen
        unpaired = sum(each.compute_variance(each.draws) for each in (first, second)) + unseen
        scale = np.sqrt(paired / unpaired) if unpaired else 0
        down, up = scale * np.hypot(first.compute_margins(), second.compute_margins()[::-1])
        return float(down), float(up)
