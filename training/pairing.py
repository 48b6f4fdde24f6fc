"""Choosing the pairs of training rows that a judge is asked to score."""

import random
from collections import Counter
from itertools import cycle, islice

from rubricate.evaluators.dataset import Dataset

Pair = tuple[int, int]

PARTNERS_CONSIDERED = 24
# Gaps are counted in fifths of the scale, and the rare ones from this many up share a class.
WIDEST_GAP = 3


def gap_class(first: float, second: float, scale: tuple[float, float]) -> int:
    return min(WIDEST_GAP, round(5 * abs(first - second) / (scale[1] - scale[0])))


def choose_pairs(train: Dataset, count: int | None, seed: int) -> list[Pair]:
    """Up to `count` different pairs, or by default one for each case.

    Within each class of gap, the better text stands first and second by turns.
    """
    rng, labels = random.Random(seed), train.labels.values.tolist()
    count = count or train.size
    if train.brief.kind == "preference":
        pairs = [(first, first + 1) for first in train.labels.firsts.tolist()[:count]]
    else:
        pairs = _balanced(train, count, rng)
    seen: Counter[int] = Counter()
    ordered = []
    for pair in pairs:
        worse, better = sorted(pair, key=labels.__getitem__)
        gap = gap_class(labels[worse], labels[better], train.brief.scale)
        seen[gap] += 1
        ordered.append((better, worse) if seen[gap] % 2 else (worse, better))
    rng.shuffle(ordered)
    return ordered


def _balanced(train: Dataset, count: int, rng: random.Random) -> list[Pair]:
    """Each row in turn takes the partner that gives the rarest gap, and is least used so far."""
    labels, texts = train.labels.values.tolist(), train.rows["text"].to_list()
    rows = list(range(len(labels)))
    # A ranking's labels mean something only within a group.
    groups = (
        [g.tolist() for g in train.labels.members()] if train.brief.kind == "ranking" else [rows]
    )
    group_of = {row: group for group in groups for row in group}
    gaps: Counter[int] = Counter()
    uses: Counter[int] = Counter()
    pairs: dict[Pair, None] = {}
    turns = islice(cycle(rng.sample(rows, len(rows))), 4 * max(count, len(rows)))
    for turn, row in enumerate(turns):
        if len(pairs) == count:
            break
        if uses[row] > turn // len(rows):
            continue
        group = group_of[row]
        partners = {
            other: gap_class(labels[row], labels[other], train.brief.scale)
            for other in rng.sample(group, min(len(group), PARTNERS_CONSIDERED))
            if texts[other] != texts[row]
            and (row, other) not in pairs
            and (other, row) not in pairs
        }
        if partners:
            partner = min(partners, key=lambda other: (gaps[partners[other]], uses[other]))
            pairs[row, partner] = None
            gaps[partners[partner]] += 1
            uses.update((row, partner))
    return list(pairs)
