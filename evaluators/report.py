"""The evaluation report."""

from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np
import polars as pl

from rubricate.evaluators import analyses
from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.discovery import Contest, choose_contests
from rubricate.evaluators.distillation import Tree, columns_of
from rubricate.evaluators.evaluation import Evaluation
from rubricate.evaluators.mcts import path_to_root
from rubricate.evaluators.metrics import METRICS
from rubricate.evaluators.pages import data_uri, render_page
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.repair.report import diff
from rubricate.evaluators.rubric import Rubric

DISAGREEMENTS = 8
EXAMPLE_PAIRS = 2


@dataclass(frozen=True)
class Disagreement:
    id: str
    headline: str
    text: Text
    by_criterion: dict[str, str]


def worst_disagreements(
    rubric: Rubric, train: Dataset, tree: Tree, scores: pl.DataFrame
) -> list[Disagreement]:
    """From cross-validation on the training rows, so that reading them spoils no test row."""
    criteria = [*tree.kept, *(c for c in rubric.criteria if not c.is_kept)]
    matrix, labels, texts = columns_of(scores, criteria), train.labels, train.texts
    predicted = tree.fitter(train).cross_validate(matrix)

    def disagreement(headline: str, text: Text, *rows: int) -> Disagreement:
        answers = {
            criterion.aspect: " against ".join(f"{criterion.on_own_scale(s):.2f}" for s in column)
            for criterion, column in zip(criteria, matrix[list(rows)].T, strict=True)
        }
        return Disagreement(train.rows["id"][rows[0]], headline, text, answers)

    def of_row(row: int, /) -> Disagreement:
        scorer = "criteria" if rubric.head else "rubric"
        headline = f"Label {labels.values[row]:g}, {scorer} {predicted[row]:.1f}"
        return disagreement(headline, texts[row], row)

    def of_pair(pair: int, /) -> Disagreement:
        better, worse = sorted((2 * pair, 2 * pair + 1), key=lambda row: -labels.values[row])
        headline = f"The better scored {predicted[better]:.2f}, the worse {predicted[worse]:.2f}"
        return disagreement(headline, Contest("", texts[better], texts[worse]).shown, better, worse)

    errors, describe = np.abs(predicted - labels.values), of_row
    if train.brief.kind == "preference":
        errors = -np.sign(labels.margins(labels.values)) * labels.margins(predicted)
        describe = of_pair
    worst = np.argsort(-np.nan_to_num(errors), kind="stable")[:DISAGREEMENTS].tolist()
    return [describe(at) for at in worst if errors[at] > 0]


def example_pairs(
    rubric: Rubric, train: Dataset, tree: Tree
) -> list[tuple[WeightedCriterion, list[Contest]]]:
    if train.brief.kind != "preference":
        return []
    contests = {contest.id: contest for contest in choose_contests(train, train.size)}

    def examples(criterion: WeightedCriterion) -> list[Contest]:
        evidence = tree.trials[criterion.id].candidate.evidence
        return [contests[pair] for pair in evidence if pair in contests][:EXAMPLE_PAIRS]

    return [(c, examples(c)) for c in rubric.criteria if c.support and not c.is_kept]


def aspect_overlap(tree: Tree, scores: pl.DataFrame) -> float:
    """The median correlation between the judge's answers on different aspects."""
    pairs = [(a.id, b.id) for a, b in combinations(tree.judged, 2) if a.aspect != b.aspect]
    answers = scores.fill_nan(None)
    found = pl.Series([answers.select(pl.corr(*pair)).item() for pair in pairs], dtype=pl.Float64)
    return cast(float, found.drop_nans().median() or 0.0)


def render_report(
    rubric: Rubric,
    evaluation: Evaluation,
    train: Dataset,
    tree: Tree,
    scores: pl.DataFrame,
    token_counts: tuple[int, int],
) -> tuple[str, bytes]:
    """The page, and its main plot. `token_counts` are those of learning and of the report."""
    from rubricate.evaluators import plots

    assert rubric.provenance
    best, main_plot = rubric.provenance.node, plots.baselines_plot(evaluation)
    fitter, curve = tree.fitter(train), evaluation.learning_curve
    is_searched = train.brief.kind != "preference"
    stability = np.array(analyses.pool_stability(tree.draws))
    page = render_page(
        "evaluation",
        correlations={c.id: fitter.correlation(scores[c.id].to_numpy()) for c in rubric.criteria},
        evidence=example_pairs(rubric, train, tree),
        rubric=rubric,
        evaluation=evaluation,
        metrics=METRICS,
        tree=tree,
        token_counts=token_counts,
        overlap=aspect_overlap(tree, scores),
        path=[node for node in path_to_root(tree.nodes, tree.nodes[best]) if node.action][::-1],
        trials=sorted(
            tree.trials.values(), key=lambda t: (t.outcome != "judged", -(t.correlation or 0))
        ),
        disagreements=worst_disagreements(rubric, train, tree, scores),
        changes=tree.original and diff(tree.original, rubric),
        ablation=is_searched and analyses.reward_ablation(train, tree, scores),
        alignment=analyses.alignment(tree),
        stability=len(stability) > 1 and stability[np.triu_indices_from(stability, 1)].mean(),
        stability_plot=len(stability) > 1 and data_uri(plots.similarity_plot(stability)),
        curve_plot=curve and data_uri(plots.learning_curve_plot(curve, evaluation.unit)),
        baselines_plot=data_uri(main_plot),
        distribution_plot=data_uri(plots.distribution_plot(evaluation, train.brief)),
        tree_plot=data_uri(plots.tree_plot(tree, best)),
    )
    return page, main_plot
