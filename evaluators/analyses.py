"""The paper's analyses of a search (sections 4.3 and 4.4). None of them buys a judgment."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Self

import numpy as np
import polars as pl
import scipy

from rubricate.evaluators.aspects import JOINING_WORDS
from rubricate.evaluators.criterion import Candidate
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree, columns_of, distil
from rubricate.evaluators.mcts import Node, Search, State, by_reward
from rubricate.evaluators.quoting import words
from rubricate.evaluators.ruae.rewards import absolute_reward, order_reward

TOP_RULES = 10


def jaccard(one: Collection[Hashable], other: Collection[Hashable]) -> float:
    return len({*one} & {*other}) / (len({*one, *other}) or 1)


@dataclass(frozen=True)
class Consistency:
    """Table 3: how alike the best rules are. Entropy, in bits, is of their criteria's counts."""

    entropy: float
    jaccard: float

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Self | None:
        if len(rules := [node.state for node in by_reward(nodes)[:TOP_RULES]]) < 2:
            return None
        counts = list(Counter(chain(*rules)).values())
        similarity = np.mean([jaccard(*pair) for pair in combinations(rules, 2)])
        return cls(float(scipy.stats.entropy(counts, base=2)), float(similarity))


class PairwiseRewards:
    """A finished search's columns, rewarded by equations 3 and 4 on freshly drawn pairs of rows."""

    def __init__(self, train: Dataset, tree: Tree, scores: pl.DataFrame) -> None:
        self.candidates = {candidate.id: candidate for candidate in tree.judged}
        self._columns = dict(zip(self.candidates, columns_of(scores, tree.judged).T, strict=True))
        self._kept = [scores[criterion.id].to_numpy() for criterion in tree.kept]
        self._fitter, self._random = tree.fitter(train), np.random.default_rng(tree.seed)

    def pool(self) -> list[Candidate]:
        return [c for c in self.candidates.values() if not c.parent and c.origin != "residual"]

    def remedies(self) -> list[Candidate]:
        return [c for c in self.candidates.values() if c.origin == "residual"]

    def rewrites(self, criterion: str, likely_next: Iterator[str]) -> list[Candidate]:
        return [c for c in self.candidates.values() if c.parent == criterion]

    def reward(self, state: State) -> float:
        """Scaled to at most 1, as the exploration constants expect."""
        matrix = np.column_stack([*self._kept, *(self._columns[member] for member in state)])
        scores, (low, high) = self._fitter.fit(matrix).predict(matrix), self._fitter.brief.scale
        rows = self._random.permutation(np.flatnonzero(~np.isnan(scores)))
        pairs = rows[: len(rows) // 2 * 2].reshape(-1, 2)
        both = zip(scores[pairs].tolist(), self._fitter.labels.values[pairs].tolist(), strict=True)
        return (
            sum(order_reward(*p) + absolute_reward(*p, high - low) for p in both) / 3 / len(pairs)
        )


def reward_ablation(train: Dataset, tree: Tree, scores: pl.DataFrame) -> dict[str, Consistency]:
    search = Search(PairwiseRewards(train, tree, scores), tree.settings, tree.seed)
    search.run()
    searches = {"The search's own": tree.nodes, "Pairwise": search.nodes}
    return {name: found for name, nodes in searches.items() if (found := Consistency.of(nodes))}


@dataclass(frozen=True)
class Alignment:
    """Table 5: the selected aspects against those that people defined, all from one pool."""

    missed: list[str]
    precision: float
    recall: float
    jaccard: float
    lift: float
    p: float

    @classmethod
    def of(cls, pool: set[str], human: set[str], selected: set[str]) -> Self:
        hits, size = len(human & selected), len(pool | human)
        return cls(
            missed=sorted(human - selected),
            precision=hits / len(selected),
            recall=hits / len(human),
            jaccard=jaccard(human, selected),
            lift=hits / (len(selected) * len(human) / size),
            p=float(scipy.stats.hypergeom.sf(hits - 1, size, len(human), len(selected))),
        )


def alignment(tree: Tree) -> Alignment | None:
    """Of the aspects in the high-value rules. Kept criteria were not chosen, and do not count."""
    if not (human := {*tree.known_aspects} - {criterion.aspect for criterion in tree.kept}):
        return None
    aspects = {key: trial.candidate.aspect for key, trial in tree.trials.items()}
    selected = {aspects[key] for at in distil(tree).high_value for key in tree.nodes[at].state}
    return Alignment.of({*aspects.values()}, human, selected)


def pool_stability(draws: Sequence[Sequence[str]]) -> list[list[float]]:
    """Figure 6: the Jaccard similarity of the words in each two lists of aspects."""
    used = [words(" ".join(names)) - JOINING_WORDS for names in draws]
    return [[jaccard(one, other) for other in used] for one in used]
