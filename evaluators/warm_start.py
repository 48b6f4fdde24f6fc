"""After a small change to the rows: the earlier tree, rewarded again.

A new search would race and rewrite differently, and pay for whole columns. This one buys only the
new rows of the columns that were judged in full.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import BASELINE_COLUMN, Start, Tree, columns_of, distil
from rubricate.evaluators.matrix import is_covered, score_matrix
from rubricate.evaluators.mcts import path_to_root
from rubricate.evaluators.models import Judge
from rubricate.evaluators.prompts import Frame


def regrow_tree(
    train: Dataset, earlier: Tree, earlier_train: Dataset, judge: Judge, budget: Budget
) -> tuple[Tree, pl.DataFrame] | None:
    """Like `grow_tree`; or None if a column cannot be filled, and a new search is needed."""
    frame, fitter = Frame(train.brief.instruction, earlier.templates), earlier.fitter(train)
    criteria = [*earlier.kept, *earlier.judged, Criterion.plain(train.brief.scale)]
    if budget.limit and judge.price(frame, train.texts, criteria) > budget.left:
        return None
    judgments = judge.judge(frame, train.texts, criteria)
    matrix = score_matrix(judgments, earlier.settings.score)
    if not all(map(is_covered, matrix.T)):
        return None
    plain = np.array([row[-1].score("expected") for row in judgments])
    columns = {c.id: column for c, column in zip(criteria[:-1], matrix.T, strict=False)}
    scores = pl.DataFrame(columns | {BASELINE_COLUMN: plain})

    nodes = [replace(node, total=0.0) for node in earlier.nodes]
    for at, node in enumerate(nodes[1:], 1):
        node.reward = fitter.reward(columns_of(scores, earlier.criteria(at)))
        # Elimination's chain backs nothing up.
        for credited in [node] if train.brief.kind == "preference" else path_to_root(nodes, node):
            credited.total += node.reward
    trials = {
        key: replace(trial, correlation=fitter.correlation(columns[key]))
        if key in columns
        else trial
        for key, trial in earlier.trials.items()
    }
    return replace(
        earlier,
        nodes=nodes,
        trials=trials,
        stopped=f"The rows changed little, so the earlier search's {len(nodes) - 1:,} rules were "
        "measured again.",
        tokens=budget.reproducible_tokens,
        start=Start(earlier.nodes[distil(earlier).best].state, earlier_train.added_to()),
    ), scores
