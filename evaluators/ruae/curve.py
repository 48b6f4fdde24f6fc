"""What training measured at each of its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

STALLED_STEPS = 5


@dataclass(frozen=True)
class Point:
    """A supervised step has only its loss. The rest are means over a step of GRPO.

    `error` and `ordered` are over the replies that parse, so the format does not move them.
    `flat_groups` is the share of groups in which every reply earned the same reward.
    """

    step: int
    loss: float
    reward: float | None = None
    parsed: float | None = None
    error: float | None = None
    ordered: float | None = None
    kl: float | None = None
    flat_groups: float | None = None

    def __str__(self) -> str:
        if self.reward is None:
            return f"loss {self.loss:.3f}"
        return f"reward {self.reward:.2f}, {self.parsed:.0%} parsed"


def why_stalled(curve: Sequence[Point]) -> str | None:
    """GRPO learns only from differences within a group."""
    last = curve[-STALLED_STEPS:]
    if not last or any(point.flat_groups != 1 for point in last):
        return None
    remedy = (
        "The replies no longer vary: raise `temperature`, or lower `learning_rate`."
        if any(point.parsed for point in last)
        else "No reply held its scores: raise `warm_up_steps` or `max_reply_tokens`."
    )
    return (
        f"Nothing was learned in steps {last[0].step} to {last[-1].step}, because all rewards in "
        f"each group were equal. {remedy}"
    )
