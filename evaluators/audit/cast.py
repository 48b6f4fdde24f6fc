"""The models that an audit or a repair calls on, and a count of those calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.matrix import require_paid
from rubricate.evaluators.models import Judgment, Model, ModelIdentity, Reply, Request
from rubricate.evaluators.prompts import Frame, Text


class Counted:
    """Counts each different call, cached or not. A spent budget stops the work: a figure from
    the rows that happened to be paid for would look like any other."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.calls: set[object] = set()

    @property
    def identity(self) -> ModelIdentity:
        return self._model.identity

    def judge(
        self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]
    ) -> list[list[Judgment]]:
        self.calls.update((frame.id, text, c.id) for text in texts for c in criteria)
        judgments = self._model.judge(frame, texts, criteria)
        require_paid(judgments)
        return judgments

    def price(self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]) -> int:
        return self._model.price(frame, texts, criteria)

    def write(self, requests: Sequence[Request]) -> list[Reply]:
        self.calls.update(requests)
        return self._model.write(requests)


@dataclass(frozen=True)
class Cast:
    """`panel` starts with the judge, and holds no model twice."""

    panel: Sequence[Counted]
    proposer: Counted
    writer: Counted
    verifier: Counted

    @classmethod
    def of(cls, panel: Sequence[Model], proposer: Model, writer: Model, verifier: Model) -> "Cast":
        counted = {model.identity: Counted(model) for model in (proposer, writer, verifier, *panel)}
        members = dict.fromkeys(model.identity for model in panel)
        others = (counted[model.identity] for model in (proposer, writer, verifier))
        return cls([counted[member] for member in members], *others)

    @property
    def judge(self) -> Counted:
        return self.panel[0]

    @property
    def reviewers(self) -> list[Counted]:
        """Those that may be asked about a criterion, the likeliest to be strong first."""
        return list(dict.fromkeys([self.verifier, *reversed(self.panel)]))

    def take_count(self) -> int:
        """The calls since the last count."""
        models = {*self.panel, self.proposer, self.writer, self.verifier}
        total = sum(len(model.calls) for model in models)
        for model in models:
            model.calls.clear()
        return total
