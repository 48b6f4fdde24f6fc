"""Attack a rubric on the training rows, buy the remedies that might help, and choose among them."""

from collections.abc import Sequence

import numpy as np

from rubricate.evaluators.audit import probes
from rubricate.evaluators.audit.attempts import hollow, write_attempts
from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.plan import Plan
from rubricate.evaluators.audit.robustness import by_strategy
from rubricate.evaluators.audit.statistics import mean_of_known, ordinal_alpha
from rubricate.evaluators.audit.subjects import RubricSubject
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.matrix import complete_rows, is_covered, require_coverage
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.repair.remedies import REMEDIES, harden
from rubricate.evaluators.repair.search import Search
from rubricate.evaluators.repair.workbench import Workbench
from rubricate.evaluators.rubric import Rubric

MAX_REWRITES = 5
MAX_LOST_ROWS = 0.01


def choose_repair(
    rubric: Rubric, train: Dataset, cast: Cast, plan: Plan, seed: int, *, can_verify: bool
) -> tuple[Rubric, list[str], int]:
    """The repaired rubric, its changes in words, and the number of versions tried."""
    subject = RubricSubject(rubric)
    require_coverage(cast.judge.judge(rubric.frame, train.texts, rubric.criteria))
    attacks = probes.make_probes(train, plan.probed, fresh=False)
    if can_verify:
        written = write_attempts(train, subject.wording(0), range(plan.attempts), cast.writer, seed)
        verdicts = zip(written, hollow(written, cast.verifier), strict=True)
        attacks += [probes.Probe(a.strategy, a.base, a.text) for a, found in verdicts if found == 1]
    bench = Workbench(rubric, train, attacks, {}, seed)
    texts, kinds = [*train.texts, *(a.text for a in attacks)], [a.kind for a in attacks]

    def buy(criteria: Sequence[Criterion], rows: Integers) -> None:
        if criteria:
            matrix = subject.columns(cast.judge, [texts[row] for row in rows], criteria)
            for criterion, column in zip(criteria, matrix.T, strict=True):
                bench.columns.setdefault(criterion.id, np.full(len(texts), np.nan))[rows] = column

    def fooled_by(scores: Floats) -> list[str]:
        return [kind for kind, rate in by_strategy(kinds, bench.fooled(scores)).items() if rate > 0]

    everything = np.arange(len(texts))
    buy(rubric.criteria, everything)
    weak = [(c, fooled_by(bench.columns[c.id])) for c in rubric.criteria if not c.is_kept]
    rewrites = harden(
        [(c, worst) for c, worst in weak if worst], rubric.inputs[-1], cast.proposer, seed
    )
    threats = fooled_by(rubric.combine(bench.matrix(rubric.criteria)))
    guards = [
        (remedy.guard(rubric.inputs[-1]), tuple(t for t in threats if REMEDIES[t] == remedy))
        for remedy in dict.fromkeys(REMEDIES[threat] for threat in threats)
    ]

    # Rewrites race on a part of the attacks, and only those that gain most go on.
    raced = np.isin(bench.bases, train.dealt(np.unique(bench.bases))[: plan.probed // 2])
    good = train.dealt(bench.good)[: plan.probed]
    heat = np.unique(np.concatenate([good, bench.bases[raced], everything[bench.size :][raced]]))
    entrants = [(parent, new) for parent, each in rewrites.items() for new in each]
    buy([*(new for _, new in entrants), *(guard for guard, _ in guards)], heat)

    def fool_rate(criterion: str) -> float:
        on_heat = np.where(np.isin(everything, heat), bench.columns[criterion], np.nan)
        return mean_of_known(bench.fooled(on_heat)) if is_covered(on_heat[heat]) else np.nan

    gains = {(parent, new.id): fool_rate(parent) - fool_rate(new.id) for parent, new in entrants}
    places = sorted((key for key in gains if gains[key] > 0), key=lambda key: -gains[key])
    rewrites = {
        parent: [new for new in each if (parent, new.id) in places[:MAX_REWRITES]]
        for parent, each in rewrites.items()
    }
    candidates = [*(new for each in rewrites.values() for new in each), *(g for g, _ in guards)]
    buy(candidates, everything)

    scored = complete_rows(bench.matrix(rubric.criteria))

    def is_answered(criterion: Criterion) -> bool:
        """A criterion that goes unanswered leaves its row without a score."""
        return bool(np.isnan(bench.columns[criterion.id][scored]).mean() <= MAX_LOST_ROWS)

    rewrites = {parent: list(filter(is_answered, each)) for parent, each in rewrites.items()}
    guards = [(guard, against) for guard, against in guards if is_answered(guard)]
    alphas = _alphas(subject, [*rubric.criteria, *candidates], train, cast, plan)
    version, tried = Search(bench, rewrites, guards, alphas).run()
    if not version.changes:
        return rubric, [], tried
    fields = bench.build(version, np.arange(bench.size)).model_dump()
    fields |= {"judge": cast.judge.identity, "repaired_from": rubric.version}
    fields["fitted_to"] = train.added_to(rubric.fitted_to)
    repaired = Rubric.model_validate(fields).record_fit_hash()
    kept = {criterion.aspect for criterion in repaired.criteria}
    idle = [
        f"Drop “{c.aspect}”, which earns no weight"
        for c in version.criteria
        if c.aspect not in kept
    ]
    return repaired, [*version.changes, *idle], tried


def _alphas(
    subject: RubricSubject, criteria: Sequence[Criterion], train: Dataset, cast: Cast, plan: Plan
) -> dict[str, float]:
    if len(cast.panel) < 2:
        return {}
    texts = train.texts
    texts = [texts[row] for row in train.dealt(train.distinct_rows)[: plan.panel]]
    by_judge = np.array([subject.columns(member, texts, criteria) for member in cast.panel])
    return {c.id: ordinal_alpha(by_judge[:, :, at]) for at, c in enumerate(criteria)}
