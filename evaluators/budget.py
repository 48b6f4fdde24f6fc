"""The token budget of a run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition
from typing import Self

from rubricate.evaluators.errors import BudgetError

# The rest is kept for the report, so that a search can never leave its result unmeasured.
LEARNING_SHARE = 0.6
# The most that writing the pool may take of the learning share.
POOL_SHARE = 0.25
# What the regression head may take, after the search.
HEAD_SHARE = 0.1

RAISE_IT = "Run again with a higher --budget or --max-cost: every answer so far is kept."


@dataclass
class Budget:
    """A hard cap on tokens.

    An answer from the cache counts at the price once paid for it. A search therefore takes the
    same path whether it is new, resumed or repeated, and its runs together stay under the cap.
    """

    limit: int | None = None
    used: int = 0
    # The part of `used` that checked the server. It depends on what was cached, and on timing.
    check_tokens: int = field(default=0, init=False)
    _held: int = field(default=0, init=False)
    _changed: Condition = field(default_factory=Condition, init=False)

    @classmethod
    def share(cls, total: int | None, share: float, used: int = 0) -> Self:
        return cls(total and int(total * share), used)

    @property
    def left(self) -> float:
        return math.inf if self.limit is None else self.limit - self.used

    @contextmanager
    def reserve(self, most: int) -> Iterator[None]:
        """Hold the most that a request can cost while it is in flight."""
        with self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + most <= self.left)
            if most > self.left:
                raise BudgetError(
                    f"The token budget is spent ({self.used:,} used, and the next request may "
                    f"take {most:,}). {RAISE_IT}"
                )
            self._held += most
        try:
            yield
        finally:
            with self._changed:
                self._held -= most
                self._changed.notify_all()

    @property
    def reproducible_tokens(self) -> int:
        """The same for a new, resumed or repeated run, so it may enter a rubric's version."""
        return self.used - self.check_tokens

    def record_check(self, tokens: int) -> None:
        """Classify `tokens`, which were charged already, as a check of the server."""
        with self._changed:
            self.check_tokens += tokens

    def charge(self, tokens: int) -> None:
        with self._changed:
            self.used += tokens
