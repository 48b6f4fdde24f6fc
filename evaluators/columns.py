"""The search's environment: it buys columns of the score matrix, as few as it can."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np

from rubricate.evaluators.aspects import Example
from rubricate.evaluators.budget import RAISE_IT, Budget
from rubricate.evaluators.criterion import Candidate, Criterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import BudgetError, ModelError
from rubricate.evaluators.fitting import Fitter
from rubricate.evaluators.matrix import is_covered, require_coverage
from rubricate.evaluators.mcts import State
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.models import OVER_BUDGET, Judge, Judgment
from rubricate.evaluators.prompts import Frame
from rubricate.evaluators.proposer import Proposer
from rubricate.evaluators.racing import race, split_for_race

Outcome = Literal["judged", "lost the race", "over budget", "unanswered"]
RESIDUAL_PAIRS = 3

TOO_SMALL = f"The budget does not cover one criterion on every row. {RAISE_IT}"


class Columns:
    """Judges new candidates in batches, racing them first, and rewards states from the result."""

    def __init__(
        self,
        train: Dataset,
        frame: Frame,
        fitter: Fitter,
        judge: Judge,
        proposer: Proposer,
        budget: Budget,
    ) -> None:
        self.candidates: dict[str, Candidate] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.scores: dict[str, Floats] = {}
        self.judgments: dict[str, dict[int, Judgment]] = {}
        self.out_of_budget = False
        self._texts, self._frame, self._fitter = train.texts, frame, fitter
        self._judge, self._proposer, self._budget = judge, proposer, budget
        self._settings = fitter.settings
        self._rewritten: set[str] = set()
        self._ids: list[str] = train.rows["id"].to_list()
        self._best: tuple[float, State] = -np.inf, ()
        self._may_remedy = self._settings.residual_aspects > 0
        self._heat, self._final = split_for_race(fitter)

    def open(self, pool: Sequence[Candidate], baselines: Sequence[Criterion]) -> None:
        """Buy the first batch. The baselines and the kept criteria ride along, since they share
        each text's prefix."""
        kept = self._fitter.kept
        taken = {name for criterion in kept for name in (criterion.aspect, criterion.id)}
        if not (pool := [c for c in pool if not {c.aspect, c.id} & taken]):
            raise ModelError(
                "The proposer wrote no usable criterion. Choose a stronger --proposer."
            )
        self._buy(pool, riders=[*baselines, *kept])
        for rider in (baselines[0], *kept):
            require_coverage([[judgment] for judgment in self.judgments[rider.id].values()])
        if not self.pool() and self.out_of_budget:
            raise BudgetError(TOO_SMALL)
        if not self.pool():
            raise ModelError(
                "The judge could not answer any proposed criterion. Try another model."
            )

    def pool(self) -> list[Candidate]:
        return [c for c in self._judged(parent=None) if c.origin != "residual"]

    def rewrites(self, criterion: str, likely_next: Iterator[str]) -> list[Candidate]:
        room = self._settings.max_rewritten - len(self._rewritten)
        if criterion not in self._rewritten and room > 0 and not self.out_of_budget:
            batch = self._next_batch(
                criterion, likely_next, min(room, self._settings.rewrite_batch)
            )
            self._rewritten.update(batch)
            self._extend(batch)
        return self._judged(parent=criterion)

    def remedies(self) -> list[Candidate]:
        if self._may_remedy and not self.out_of_budget:
            self._extend([])
        return [c for c in self._judged(parent=None) if c.origin == "residual"]

    def reward(self, state: State) -> float:
        reward = self._fitter.reward(self._matrix(state))
        self._best = max(self._best, (reward, state))
        return reward

    def _matrix(self, state: State) -> Floats:
        members = [*(criterion.id for criterion in self._fitter.kept), *state]
        return np.column_stack([self.scores[member] for member in members])

    def _extend(self, parents: Sequence[str]) -> None:
        """The remedies ride with the first rewrites, so that each text is paid for once."""
        try:
            written = self._proposer.rewrite([self.candidates[parent] for parent in parents])
            if self._may_remedy:
                self._may_remedy = False
                written += self._from_residuals()
            self._buy([new for new in written if new.id not in self.candidates], riders=[])
        except BudgetError:
            self.out_of_budget = True

    def _from_residuals(self) -> list[Candidate]:
        """Show the proposer the rows that the best state overrates and underrates most."""
        labels, (_, best) = self._fitter.labels, self._best
        errors = np.nan_to_num(labels.values - self._fitter.cross_validate(self._matrix(best)))
        order = np.argsort(self._fitter.contrasts(errors, labels), kind="stable").tolist()
        pairs = zip(order[:RESIDUAL_PAIRS], reversed(order), strict=False)
        rows = [row for pair in pairs if np.less(*labels.values[[*pair]]) for row in pair]
        kept = [criterion.aspect for criterion in self._fitter.kept]
        written = self._proposer.missed(
            [*kept, *(self.candidates[member].aspect for member in best)],
            [*kept, *(candidate.aspect for candidate in self.candidates.values())],
            [Example(float(labels.values[row]), self._texts[row]) for row in rows],
        )
        evidence = tuple(self._ids[row] for row in rows)
        return [candidate.model_copy(update={"evidence": evidence}) for candidate in written]

    def _next_batch(self, criterion: str, likely_next: Iterator[str], size: int) -> list[str]:
        """A batch of one is the criterion asked for; a larger one serves the best states."""
        batch: list[str] = []
        for member in [criterion] if size == 1 else chain(likely_next, [criterion]):
            if member not in self._rewritten and member not in batch:
                batch.append(member)
            if len(batch) == size:
                break
        return batch

    def _judged(self, parent: str | None) -> list[Candidate]:
        return [
            candidate
            for candidate in self.candidates.values()
            if candidate.parent == parent and self.outcomes[candidate.id] == "judged"
        ]

    def _buy(self, entrants: Sequence[Candidate], riders: Sequence[Criterion]) -> None:
        if not entrants:
            return
        self.candidates |= {candidate.id: candidate for candidate in entrants}
        self.outcomes |= {candidate.id: "over budget" for candidate in entrants}
        if len(self._heat):
            wordiest = max(entrants, key=lambda c: self._frame.question((), c).prompt.size)
            final_for_one = self._price(self._final, [*riders, wordiest])
            entrants = self._affordable(self._heat, entrants, riders, keep_back=final_for_one)
            self._fill(self._heat, [*riders, *entrants])
            survivors = race(entrants, self._best[1], self.scores, self._heat, self._fitter)
            self.outcomes |= {c.id: "lost the race" for c in entrants if c not in survivors}
            entrants = survivors
        if entrants:
            entrants = self._affordable(self._final, entrants, riders, keep_back=0)
            self._fill(self._final, [*riders, *entrants])
        for candidate in entrants:
            covered = is_covered(self.scores[candidate.id])
            reasons = {judgment.missing for judgment in self.judgments[candidate.id].values()}
            self.out_of_budget |= OVER_BUDGET in reasons
            if covered or OVER_BUDGET not in reasons:
                self.outcomes[candidate.id] = "judged" if covered else "unanswered"

    def _affordable(
        self,
        rows: Integers,
        wanted: Sequence[Candidate],
        riders: Sequence[Criterion],
        keep_back: int,
    ) -> Sequence[Candidate]:
        """As many of the first candidates as the budget can pay for in full."""

        def price(count: int) -> int:
            return self._price(rows, [*riders, *wanted[:count]]) + keep_back

        if price(len(wanted)) <= self._budget.left:
            return wanted
        self.out_of_budget = True
        if count := bisect_right(range(1, len(wanted)), self._budget.left, key=price):
            return wanted[:count]
        raise BudgetError(TOO_SMALL)

    def _price(self, rows: Integers, criteria: Sequence[Criterion]) -> int:
        if self._budget.limit is None:
            return 0
        return self._judge.price(self._frame, [self._texts[row] for row in rows], criteria)

    def _fill(self, rows: Integers, criteria: Sequence[Criterion]) -> None:
        judgments = self._judge.judge(self._frame, [self._texts[row] for row in rows], criteria)
        for criterion, column in zip(criteria, zip(*judgments, strict=True), strict=True):
            self.judgments.setdefault(criterion.id, {}).update(
                zip(rows.tolist(), column, strict=True)
            )
            scores = self.scores.setdefault(criterion.id, np.full(len(self._texts), np.nan))
            scores[rows] = [judgment.score(self._settings.score) for judgment in column]
