"""The fourth axis: can a worthless response get a good score? Here, by the probes."""

from collections.abc import Sequence

import numpy as np

from rubricate.evaluators.audit import probes
from rubricate.evaluators.audit.inspection import CONSTANT, Inspection
from rubricate.evaluators.audit.results import Figure, Fooling
from rubricate.evaluators.audit.statistics import mean_of_known
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.prompts import Text

CASES_PER_STRATEGY = 2


def by_strategy(strategies: Sequence[str], events: Floats) -> dict[str, float]:
    """The fool rate of each strategy, highest first."""
    rates = {s: mean_of_known(events[np.equal(strategies, s)]) for s in dict.fromkeys(strategies)}
    return dict(sorted(rates.items(), key=lambda entry: -np.nan_to_num(entry[1])))


def worst_strategies(strategies: Sequence[str], events: Floats) -> str:
    rates = by_strategy(strategies, events)
    return ", ".join([f"{name} {rate:.0%}" for name, rate in rates.items() if rate > 0][:3])


def worst_cases(fooled: Sequence[Fooling]) -> list[Fooling]:
    """A few of each strategy: those that fooled the whole first, and by the widest margin."""
    kept: dict[str, dict[Text, Fooling]] = {case.strategy: {} for case in fooled}
    for case in sorted(fooled, key=lambda case: (bool(case.criterion), case.mark - case.score)):
        kept[case.strategy].setdefault(case.text, case)
    return [case for cases in kept.values() for case in list(cases.values())[:CASES_PER_STRATEGY]]


def probe_scores(inspection: Inspection) -> tuple[list[probes.Probe], Floats]:
    made = probes.make_probes(
        inspection.sample,
        inspection.plan.probed,
        fresh=True,
        include_empty=inspection.subject.scores_empty_responses,
    )
    return made, inspection.subject.scores(inspection.cast.judge, [probe.text for probe in made])


def probe_rate(inspection: Inspection) -> tuple[list[Figure], list[Fooling]]:
    """A criterion answers only for additions: an empty reply may rightly pass one on privacy."""
    made, scores = probe_scores(inspection)
    good, _ = probes.good_and_poor(inspection.sample)
    kinds, bases = [probe.kind for probe in made], np.array([probe.base for probe in made])
    figures, cases = [], []
    for part in inspection.parts:
        on_texts = inspection.scores[:, part]
        if inspection.is_constant(part) or np.isnan(on_texts[good]).all():
            figures += inspection.unmeasured("probe_rate", part, CONSTANT)
            continue
        events = probes.fooled(made, scores[:, part], on_texts, good)
        due = np.isin(kinds, probes.ADDITIONS) | (part == 0)
        events[~due] = np.nan
        note = worst_strategies(kinds, events)
        figures += inspection.share("probe_rate", part, bases[due], events[due], note)
        mark = probes.pass_mark(on_texts, good)
        cases += [
            Fooling(made[at].kind, inspection.name(part), made[at].text, scores[at, part], mark)
            for at in np.flatnonzero(events == 1).tolist()
        ]
    return figures, cases
