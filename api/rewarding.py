"""A rubric as a reward function for TRL's trainers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.chat import readable
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.table import as_text, render_response
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress
from rubricate.resources.settings import ModelChoice
from rubricate.resources.spending import Allowance
from rubricate.resources.versions import Versions


class Reward:
    """Scores each completion as the rubric's last input.

    Another input is the data set's column of its name; one that has none is the prompt. `budget`
    and `max_cost` cover all the calls that this object is given.
    """

    def __init__(
        self,
        rubric: Rubric | str | Path,
        *,
        model: str | None = None,
        base_url: str | None = None,
        profile: str | None = None,
        budget: int | None = None,
        max_cost: float | None = None,
    ) -> None:
        home, allowance = Home(), Allowance(budget, max_cost)
        self.rubric = Versions(home).load(rubric)
        models = {"model": model, "base_url": base_url, "profile": profile}
        self._anew = partial(Reward, self.rubric, budget=budget, max_cost=max_cost, **models)
        spec = ModelChoice.among(models).spec("judge", home.settings, self.rubric.judge)
        backend = home.open(spec, allowance)
        self.rubric.require_judge(backend.identity)
        spent = Budget(allowance.planned(spec), backend.probe_tokens)
        self._judge = CachedModel(backend, home.cache, spent, Progress())
        self._home = home
        # TRL names a reward's figures after its function.
        self.__name__ = self.rubric.name

    def __reduce__(self) -> tuple[Callable[[], "Reward"], tuple[()]]:
        """TRL's asynchronous trainer pickles a reward for another process, which opens its own
        judge and cache."""
        return self._anew, ()

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        """An empty completion gets the lowest score, and one that could not be judged None."""
        self._judge.begin_run()
        *context, _ = inputs = self.rubric.inputs
        if len(absent := [name for name in context if name not in columns]) > 1:
            raise InputError(
                f"The rubric reads {' and '.join(absent)}, and only one can be the prompt. "
                "Add the others to the data set as columns."
            )
        responses = map(render_response, completions)
        rows = zip(*(columns.get(name, prompts) for name in context), responses, strict=True)
        texts: list[Text] = [tuple(zip(inputs, map(_as_text, row), strict=True)) for row in rows]
        with self._home.lock_shared():
            scores = Scorer(self.rubric).score(texts, self._judge, self._judge)["score"].to_list()
        lowest = float(self.rubric.scale[0])
        return [
            lowest if has_empty_response(text) else score
            for score, text in zip(scores, texts, strict=True)
        ]


def _as_text(cell: object) -> str:
    return readable(as_text(cell))
