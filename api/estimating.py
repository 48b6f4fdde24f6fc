"""A dry run: what a command would ask of its models, and what that would cost."""

from collections.abc import Callable
from dataclasses import dataclass

from rubricate.evaluators.forecast import Forecast
from rubricate.resources.settings import ModelSpec, Role
from rubricate.resources.spending import planning_price


@dataclass(frozen=True)
class DryRun:
    """As a server would count them, from an empty cache.

    `cost` is None unless every model that is used has a price. `budget` and `max_cost` are
    caps with room to spare, and `prompt` is one of those that would be sent. `notes` say
    what was inferred from the labelled rows, which were left out, and whose labels conflict.
    """

    calls: int
    tokens: int
    cost: float | None
    budget: int
    max_cost: float | None
    prompt: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, forecast: Forecast, spec: Callable[[Role], ModelSpec]) -> "DryRun":
        work = [(each, spec(each.role)) for each in forecast.work if each.calls]
        costs = [
            each.calls * model.price.of(each.prompt_tokens, each.reply_tokens)
            for each, model in work
            if model.price
        ]
        tokens, cost, max_cost = sum(each.tokens for each, _ in work), None, None
        if costs and all(model.price or not model.base_url for _, model in work):
            cost = sum(costs)
            max_cost = forecast.budget * max(cost / tokens, planning_price(spec("judge")))
        return cls(
            calls=round(sum(each.calls for each, _ in work)),
            tokens=round(tokens),
            cost=cost,
            budget=forecast.budget,
            max_cost=max_cost,
            prompt="\n\n".join(filter(None, [forecast.prompt.message, forecast.prompt.opening])),
            notes=forecast.notes,
        )
