"""Detects a change of a server's model that the canaries miss, by repeating cached requests.

A server may answer one request differently each time, so a cached answer is *stale* only if it
lies outside the spread of several repeats. Noise alone makes a few answers look stale; a binomial
test decides whether there are more than that.
"""

import heapq
import math
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, zip_longest
from statistics import fmean
from threading import Lock
from typing import TypeVar

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.models import Judgment, Reply

# Cached answers are repeated in batches, until the test is decided or the samples are used up.
BATCH_SIZE, MAX_SAMPLES = 8, 64
REPEAT_COUNT = 6
# A smaller distance, as a share of the scale, is rounding. It is a re-audit's default tolerance.
DISTANCE_TOLERANCE = 0.025
# A server that batches requests rounds differently for a request that comes alone, on every
# repeat. That rarely reaches this distance, below which a change needs far more evidence.
LARGE_DISTANCE = 2 * DISTANCE_TOLERANCE
# The same rounding moves as much probability between two answers as between five, so a distance
# is a share of at least this many steps.
MIN_STEP_COUNT = 4
# Upper bounds on the share of stale answers from an unchanged model. For a judgment that is
# sampled at random it is max p(1 - p)^REPEAT_COUNT, with a margin. A written reply may take
# another course in a batch than alone, and then does so on every repeat.
JUDGMENT_NULL_RATE, REPLY_NULL_RATE = 0.07, 0.35
SIGNIFICANCE_LEVEL = 5e-4

Answer = Judgment | Reply
Key = TypeVar("Key", bound=Hashable)


class ModelChangedError(ModelError):
    """The back end has begun a new epoch, and answers from before it must be discarded."""


@dataclass(frozen=True)
class Sample:
    """A cached answer, and a function that sends its request again."""

    cached: Answer
    repeat: Callable[[Budget], Answer]
    # Consecutive samples are taken from different strata: the criteria.
    stratum: str = ""

    @property
    def null_rate(self) -> float:
        return REPLY_NULL_RATE if isinstance(self.cached, Reply) else JUDGMENT_NULL_RATE

    @property
    def is_discrete(self) -> bool:
        """Then a slight change of the model alters only some answers."""
        return isinstance(self.cached, Reply) or max(self.cached.probabilities) == 1


class ChangeDetector:
    """The state of one run: shared by every `CachedModel` of a back end. Thread-safe.

    `run_id` is stored with each fresh answer. It is the time at which the run began, or the
    `run_id` of the oldest answers that the run has verified. Answers with one `run_id` thus come
    from one model, and a run that reads only those needs no check.
    """

    def __init__(self, cache_location: str) -> None:
        self.cache_location = cache_location
        self._lock, self._epoch = Lock(), 0
        self.reset()

    def set_epoch(self, epoch: int) -> None:
        """The samples of one epoch say nothing about the next."""
        if epoch != self._epoch:
            self._epoch = epoch
            self.reset()

    def reset(self) -> None:
        """Begin a run: every stored answer counts as cached and unverified."""
        self._samples: list[Sample] = []
        self._verified_count = 0
        self.run_id = self._own_run_id = time.time_ns() // 1000
        self._used_run_ids: set[int] = set()

    @property
    def is_mixed(self) -> bool:
        return len(self._used_run_ids) > 1

    def add_cached(
        self, answers: Mapping[Key, Answer], build_sample: Callable[[Key], Sample]
    ) -> None:
        """Keep a random selection of the oldest `answers`, which were just read from the cache."""
        self._used_run_ids.update(answer.run_id for answer in answers.values())
        limit, rng = (
            self.run_id if self._verified_count >= BATCH_SIZE else math.inf,
            random.Random(0),
        )
        keys = (k for k, answer in answers.items() if self._own_run_id != answer.run_id < limit)
        chosen = heapq.nsmallest(MAX_SAMPLES, keys, lambda k: (answers[k].run_id, rng.random()))
        pairs = zip_longest(self._samples, _interleave_strata(map(build_sample, chosen)))
        samples = (sample for pair in pairs for sample in pair if sample)
        self._samples = sorted(samples, key=lambda sample: sample.cached.run_id)[:MAX_SAMPLES]

    def add_fresh(self) -> None:
        self._used_run_ids.add(self._own_run_id)

    def verify(self, budget: Budget, on_change: Callable[[], None]) -> None:
        """Test the samples that are pending. Other threads wait until `on_change` has returned."""
        with self._lock:
            if not self._samples:
                return
            if has_model_changed(self._samples, budget):
                on_change()
                self.reset()
                return
            self.run_id = min(self.run_id, self._samples[0].cached.run_id)
            self._verified_count += len(self._samples)
            self._samples = []


def has_model_changed(samples: Sequence[Sample], budget: Budget) -> bool:
    # With few samples, more repeats of each have to rule out noise.
    repeat_factor = max(1, BATCH_SIZE // len(samples))
    null_rate = fmean(sample.null_rate for sample in samples)
    min_count = BATCH_SIZE * (2 if all(sample.is_discrete for sample in samples) else 1)
    stale_count, is_large = 0, False
    for count, sample in enumerate(samples, 1):
        distance = _measure_staleness(sample, REPEAT_COUNT * repeat_factor, budget)
        stale_count += distance > 0
        is_large |= distance > LARGE_DISTANCE
        level = SIGNIFICANCE_LEVEL if is_large else SIGNIFICANCE_LEVEL**2
        if _get_binomial_tail(stale_count, count, null_rate) <= level:
            return True
        if count >= min_count and not count % BATCH_SIZE and stale_count <= null_rate * count:
            return False
    return is_large and stale_count == len(samples) and null_rate < REPLY_NULL_RATE


def is_comparable(reply: Reply) -> bool:
    return _find_last_number(reply) is not None


def _measure_staleness(sample: Sample, repeat_count: int, budget: Budget) -> float:
    """The cached answer's mean distance from its repeats, or 0 if it is not stale."""
    repeats, distances = [], []
    for _ in range(repeat_count):
        if (answer := sample.repeat(budget)).missing:
            return 0
        repeats.append(answer)
        distances.append(_measure_distance(sample.cached, answer))
        if distances[-1] <= DISTANCE_TOLERANCE:
            return 0
    spread = max(_measure_distance(*pair) for pair in combinations(repeats, 2))
    return fmean(distances) if fmean(distances) > spread else 0


def _measure_distance(first: Answer, second: Answer) -> float:
    """The earth mover's distance on a scale from 0 to 1. Replies are compared by their scores."""
    if isinstance(first, Judgment) and isinstance(second, Judgment):
        differences = (
            a - b for a, b in zip(first.probabilities, second.probabilities, strict=True)
        )
        step_count = max(MIN_STEP_COUNT, len(first.probabilities) - 1)
        return sum(map(abs, accumulate(differences))) / step_count
    assert isinstance(first, Reply)
    assert isinstance(second, Reply)
    return float(_find_last_number(first) != _find_last_number(second))


def _find_last_number(reply: Reply) -> str | None:
    """A denominator, as in 4/5 or 4 out of 5, does not count."""
    numbers = re.findall(r"(\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*\d+)?", reply.text)
    return numbers[-1] if numbers else None


def _get_binomial_tail(successes: int, trials: int, rate: float) -> float:
    return sum(
        math.comb(trials, count) * rate**count * (1 - rate) ** (trials - count)
        for count in range(successes, trials + 1)
    )


def _interleave_strata(samples: Iterable[Sample]) -> list[Sample]:
    counts: Counter[str] = Counter()

    def count_occurrence(sample: Sample) -> int:
        counts[sample.stratum] += 1
        return counts[sample.stratum]

    return sorted(samples, key=count_occurrence)
