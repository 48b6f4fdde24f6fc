"""How much an audit samples, so that it stays within its calls."""

from dataclasses import astuple, dataclass, replace

from rubricate.evaluators.audit.known_cases import FOREIGN_PROMPTS, KNOWN_CALLS, STRUCTURE_CHECKS
from rubricate.evaluators.audit.settings import DEFAULT_CALLS, AuditSettings

PARAPHRASES = 5
RUNS = 5
PROBE_KINDS = 6


@dataclass(frozen=True)
class Plan:
    """The most texts that each measure takes. `attempts` are for each criterion."""

    texts: int = 200
    panel: int = 60
    paraphrased: int = 24
    rerun: int = 20
    paired: int = 60
    prompts: int = 20
    probed: int = 20
    attempts: int = 56

    def scaled(self, factor: float) -> "Plan":
        """Every size stays even, so that no pair is cut in half."""
        return Plan(*(2 * max(1, int(size * factor / 2)) for size in astuple(self)))

    def calls(self, criteria: int, judges: int, *, reruns: bool, quick: bool) -> int:
        """The most that an audit can take, with `judges` in the panel."""
        each = (
            self.texts
            + (judges - 1) * self.panel
            + PARAPHRASES * (1 + self.paraphrased)
            + reruns * RUNS * self.rerun
            + self.paired
            + self.prompts
            + len(FOREIGN_PROMPTS)
            + judges * len(STRUCTURE_CHECKS)
            + PROBE_KINDS * self.probed
            + (not quick) * 3 * self.attempts
        )
        return criteria * each + self.texts + 2 * self.paired + (judges + 1) * KNOWN_CALLS


def plan_for(settings: AuditSettings, criteria: int, judges: int, *, reruns: bool) -> Plan:
    scale = settings.calls / DEFAULT_CALLS
    full = Plan().scaled(scale)
    while True:
        # With fewer attempts or probed texts, not even a clean record would clear the threshold.
        plan = replace(Plan().scaled(scale), attempts=full.attempts, probed=full.probed)
        calls = plan.calls(criteria, judges, reruns=reruns, quick=settings.quick)
        if calls <= settings.calls * criteria or plan.texts == 2:
            return plan
        scale *= 0.98
