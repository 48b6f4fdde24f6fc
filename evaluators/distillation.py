"""From a pool of candidates to a search tree, its high-value rules and a fitted rubric."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.columns import Columns, Outcome
from rubricate.evaluators.criterion import Candidate, Criterion, WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fitting import Fitter
from rubricate.evaluators.head.readout import StatesCriterion, get_headless_reason
from rubricate.evaluators.improving import given_candidates
from rubricate.evaluators.mcts import Node, Search, State, by_reward
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judge, ModelIdentity
from rubricate.evaluators.prompts import Frame, Templates
from rubricate.evaluators.proposer import Pool, Proposer, distinct
from rubricate.evaluators.rubric import Provenance, Rubric, Rule
from rubricate.evaluators.selection import eliminate
from rubricate.evaluators.task import Brief, SearchSettings, Task

HIGH_VALUE_RULES = 5
BASELINE_COLUMN = "plain"


@dataclass(frozen=True)
class Trial:
    """A candidate, how far it got, and how well it followed the labels on the rows it saw."""

    candidate: Candidate
    outcome: Outcome
    correlation: float | None


@dataclass(frozen=True)
class Start:
    """Of the search that a tree was taken over from: its best state, and its rows' marks."""

    best: State
    marks: str


@dataclass(frozen=True)
class Tree:
    """A finished search, with everything that is needed to fit a rubric from it."""

    nodes: list[Node]
    trials: dict[str, Trial]
    stopped: str
    out_of_budget: bool
    tokens: int
    settings: SearchSettings
    seed: int
    templates: Templates
    judge: ModelIdentity
    proposer: ModelIdentity
    kept: tuple[WeightedCriterion, ...] = ()
    start: Start | None = None
    original: Rubric | None = None
    known_aspects: tuple[str, ...] = ()
    draws: list[list[str]] = field(default_factory=list)

    def criteria(self, node: int) -> list[WeightedCriterion]:
        """The kept criteria, and then the node's own."""
        found = [self.trials[member].candidate for member in self.nodes[node].state]
        return [
            *self.kept,
            *(WeightedCriterion(**c.bare().model_dump(), support=c.support) for c in found),
        ]

    @property
    def judged(self) -> list[Candidate]:
        """The candidates that have a score for every training row, or nearly."""
        return [trial.candidate for trial in self.trials.values() if trial.outcome == "judged"]

    def fitter(self, train: Dataset) -> Fitter:
        return Fitter(train.brief, train.labels, self.settings, self.seed, self.kept)


@dataclass(frozen=True)
class Distilled:
    """Nodes of a tree: the one with the best reward, and the high-value rules."""

    best: int
    high_value: list[int]


def search_asset(brief: Brief) -> str:
    """The name that a task's search is stored under."""
    return "selected_criteria" if brief.kind == "preference" else "mcts_tree"


def grow_tree(
    train: Dataset,
    pool: Pool,
    task: Task,
    original: Rubric | None,
    judge: Judge,
    proposer: Proposer,
    budget: Budget,
) -> tuple[Tree, pl.DataFrame]:
    """Search, and return the tree with its score matrix, whose columns are criteria's ids."""
    settings, seed, templates = task.search.for_kind(train.brief.kind), task.seed, task.templates
    fitter = Fitter(train.brief, train.labels, settings, seed, task.criteria)
    frame = Frame(train.brief.instruction, templates)
    baseline = Criterion.plain(train.brief.scale)
    columns = Columns(train, frame, fitter, judge, proposer, budget)
    given = given_candidates(original) if original else []
    # The states go to the cache, where the head finds them without another pass over the texts.
    states = (
        []
        if get_headless_reason(task, judge.identity)
        else [StatesCriterion.for_scale(train.brief.scale)]
    )
    columns.open(distinct([*given, *pool.candidates]), [baseline, *states])
    if train.brief.kind == "preference":
        nodes = eliminate(columns, fitter)
        stopped = f"{len(columns.pool())} candidates were ranked by elimination."
    else:
        search = Search(columns, settings, seed)
        first, second = search.run([c.id for c in given if c in columns.pool()])
        nodes, stopped = search.nodes, f"Stage 1 ended when {first}; stage 2 when {second}."
    if out_of_budget := pool.out_of_budget or columns.out_of_budget:
        stopped = f"The token budget ran out, so some criteria were never judged. {stopped}"
    trials = {
        key: Trial(
            candidate,
            columns.outcomes[key],
            fitter.correlation(columns.scores[key]) if key in columns.scores else None,
        )
        for key, candidate in columns.candidates.items()
    }
    tree = Tree(
        nodes=nodes,
        trials=trials,
        stopped=stopped,
        out_of_budget=out_of_budget,
        tokens=budget.reproducible_tokens,
        settings=settings,
        seed=seed,
        templates=templates,
        judge=judge.identity,
        proposer=proposer.writer.identity,
        kept=task.criteria,
        original=original,
        known_aspects=task.aspects,
        draws=pool.draws,
    )
    unscored = {criterion.id for criterion in (baseline, *states)}
    # The calibrated baseline uses expected scores even where the search does not.
    plain = [j.score("expected") for _, j in sorted(columns.judgments[baseline.id].items())]
    scores = {key: columns.scores[key] for key in columns.scores if key not in unscored}
    return tree, pl.DataFrame(scores | {BASELINE_COLUMN: np.array(plain)})


def distil(tree: Tree) -> Distilled:
    """Section 3.2.1, steps 1 and 2: drop rare rules, and keep the top five by mean reward."""
    indices = range(1, len(tree.nodes))
    frequent = [at for at in indices if tree.nodes[at].visits >= tree.settings.min_visits]
    ranked = sorted(frequent or indices, key=lambda at: -tree.nodes[at].mean_reward)
    # A few new rows justify no new rubric, each of whose criteria the report would pay for.
    best = next(
        node
        for node in by_reward(tree.nodes)
        if not tree.start or len({*node.state} - {*tree.start.best}) <= 1
    )
    return Distilled(tree.nodes.index(best), ranked[:HIGH_VALUE_RULES])


def columns_of(scores: pl.DataFrame, criteria: Sequence[Criterion]) -> Floats:
    return scores.select(criterion.id for criterion in criteria).to_numpy()


def fit_rubric(name: str, train: Dataset, tree: Tree, scores: pl.DataFrame) -> Rubric:
    distilled = distil(tree)
    criteria = tree.criteria(distilled.best)
    fit = tree.fitter(train).fit(columns_of(scores, criteria))
    weighted = [
        criterion.model_copy(update={"weight": round(weight, 6)})
        for criterion, weight in zip(criteria, fit.weights.tolist(), strict=True)
        if round(weight, 6) or criterion.is_kept
    ]
    earlier_rows = [tree.start.marks] if tree.start else []
    earlier_rows += [tree.original.fitted_to] if tree.original else []
    return Rubric(
        name=name,
        instruction=train.brief.instruction,
        inputs=train.brief.inputs,
        scale=train.brief.scale,
        label_order=train.brief.label_order,
        criteria=tuple(sorted(weighted, key=lambda criterion: -criterion.weight)),
        score=tree.settings.score,
        pooling=fit.pooling,
        calibration=fit.calibration if tree.settings.fit else (),
        rules=tuple(
            Rule(
                mean_reward=round(tree.nodes[at].mean_reward, 4),
                criteria=tuple(criterion.bare() for criterion in tree.criteria(at)),
            )
            for at in distilled.high_value
        ),
        judge=tree.judge,
        fitted_to=train.added_to(" ".join(earlier_rows)),
        templates=tree.templates,
        provenance=Provenance(
            data=train.version,
            rows=train.size,
            metric=train.brief.metric,
            proposer=tree.proposer.model,
            seed=tree.seed,
            node=distilled.best,
            tokens=tree.tokens,
        ),
    ).record_fit_hash()
