"""Opening the models that an audit or a repair calls on."""

from dataclasses import dataclass

from rubricate.assets.step import Step
from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.report import Setting
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.rubric import Rubric
from rubricate.resources.backend import Backend


@dataclass(frozen=True)
class Casting:
    """`panel` starts with the judge."""

    panel: list[Backend]
    proposer: Backend
    writer: Backend
    verifier: Backend

    @classmethod
    def of(cls, step: Step, rubric: Rubric) -> "Casting":
        judge = step.backend("judge", rubric.judge)
        rubric.require_judge(judge.identity)
        return cls(
            [judge, *step.panel(rubric.judge)],
            step.backend("proposer", rubric.judge),
            step.backend("writer", rubric.judge),
            step.backend("verifier", rubric.judge),
        )

    @property
    def identities(self) -> list[ModelIdentity]:
        return [b.identity for b in (*self.panel, self.proposer, self.writer, self.verifier)]

    def open(self, step: Step) -> tuple[Cast, Budget]:
        others = self.proposer, self.writer, self.verifier
        budget = Budget(step.task.budget, sum(b.probe_tokens for b in {*self.panel, *others}))
        panel = [step.model(member, budget) for member in self.panel]
        return Cast.of(panel, *(step.model(other, budget) for other in others)), budget

    def setting(self, sample: Dataset, budget: Budget) -> Setting:
        roles = {
            "Judge": self.panel[:1],
            "Other judges": self.panel[1:],
            "Proposer": [self.proposer],
            "Writer": [self.writer],
            "Verifier": [self.verifier],
        }
        names = {
            role: ", ".join(b.identity.model for b in each) for role, each in roles.items() if each
        }
        return Setting(f"{sample.size} {sample.brief.unit}", names, budget.used)
