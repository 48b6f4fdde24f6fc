"""The report's plots, as PNG files. None holds any of a user's text."""

from collections.abc import Sequence
from io import BytesIO
from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.evaluation import RAW, Evaluation
from rubricate.evaluators.learning_curve import LearningCurve
from rubricate.evaluators.mcts import path_to_root
from rubricate.evaluators.metrics import METRICS, Floats
from rubricate.evaluators.production.drift import Finding
from rubricate.evaluators.production.watching import Reaudit
from rubricate.evaluators.ruae.curve import Point
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.task import Brief

RED, GREY, BLUE = "#b3261e", "#8a8f98", "#2f6690"
SERIES = (RED, BLUE, "#b26a00", "#2e7d32", "#6a3d9a", "#1d2025")


def _figure(height: float, columns: int = 1, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8.5, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def baselines_plot(evaluation: Evaluation) -> bytes:
    figure, [axes] = _figure(0.8 + 0.3 * len(evaluation.results))
    reasons: set[str] = set()
    for at, result in enumerate(evaluation.results):
        if estimate := result.figures[evaluation.metric]:
            colour = GREY if at else RED
            if estimate.undecidable:
                axes.plot(estimate.value, at, "o", color=colour, markerfacecolor="white")
                reasons.add(estimate.undecidable)
            else:
                axes.hlines(at, estimate.low, estimate.high, colour, linewidth=2)
                axes.plot(estimate.value, at, "o", color=colour)
    methods = [result.method for result in evaluation.results]
    axes.set_yticks(range(len(methods)), methods)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    metric = METRICS[evaluation.metric]
    label = f"{metric.title}, with 95% intervals ({metric.direction})"
    if reasons:
        label += f"\nA hollow point has no interval: {' and '.join(sorted(reasons))} to tell"
    axes.set_xlabel(label)
    axes.grid(axis="x", alpha=0.25)
    return _png(figure)


def _margins_plot(evaluation: Evaluation) -> bytes:
    figure, [axes] = _figure(2.8)
    choices, margins = (
        -np.diff(np.reshape(values, (-1, 2)))[:, 0]
        for values in (evaluation.labels, evaluation.scores)
    )
    margins = (np.sign(choices) * margins)[choices != 0]
    edges = (np.abs(margins).max() or 1) * np.linspace(-1, 1, 31)
    axes.hist(
        [margins[margins > 0], margins[margins <= 0]],
        edges.tolist(),
        stacked=True,
        color=[GREY, RED],
        label=["Sides with people", "Does not"],
    )
    axes.set(xlabel="The chosen response's score less the other's", ylabel="Test pairs")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.legend(frameon=False)
    return _png(figure)


def _legend_above(axes: Axes, columns: int = 1) -> None:
    """Inside, it would cover some of the marks."""
    axes.legend(
        frameon=False,
        ncols=columns,
        columnspacing=1,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
    )


def distribution_plot(evaluation: Evaluation, brief: Brief) -> bytes:
    if brief.kind == "preference":
        return _margins_plot(evaluation)
    figure, (counts, pairs) = _figure(3.2, columns=2)
    (low, high), ours = brief.scale, evaluation.results[0].method
    labels, scores = np.array(evaluation.labels), np.array(evaluation.scores)
    few_points = high - low <= 10 and bool(np.all(labels == labels.round()))
    edges = np.arange(low - 0.5, high + 1) if few_points else np.linspace(low, high, 11)
    series = {"Labels": evaluation.labels, ours: evaluation.scores}
    series |= {RAW: evaluation.unguided} if evaluation.unguided else {}
    colours = [GREY, RED, BLUE][: len(series)]
    counts.hist(list(series.values()), edges.tolist(), color=colours, label=list(series))
    counts.set(xlabel="Score", ylabel="Test rows")
    _legend_above(counts, 3)

    jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(labels)) if few_points else 0
    pairs.plot([low, high], [low, high], color=GREY, linewidth=1)
    pairs.scatter(labels + jitter, scores, s=12, color=RED, alpha=0.4, linewidths=0)
    pairs.set(xlabel="Label", ylabel=f"{ours}'s score")
    for axis in (counts.xaxis, pairs.xaxis, counts.yaxis):
        axis.set_major_locator(MaxNLocator(integer=few_points or axis is counts.yaxis, nbins=8))
    return _png(figure)


def learning_curve_plot(curve: LearningCurve, unit: str) -> bytes:
    figure, [axes] = _figure(2.4)
    axes.plot(curve.sizes, curve.figures, "o-", color=RED)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(curve.sizes, map(str, curve.sizes))
    axes.set(xlabel=f"Labelled {unit}", ylabel=f"Cross-validated {METRICS[curve.metric].title}")
    axes.grid(axis="y", alpha=0.25)
    return _png(figure)


def similarity_plot(similarity: Floats) -> bytes:
    figure, [axes] = _figure(3.4)
    numbers = np.arange(1, len(similarity) + 1)
    cells = axes.pcolormesh(numbers, numbers, similarity, cmap="Reds", vmin=0, vmax=1)
    axes.set(xlabel="List", ylabel="List", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(cells, label="Jaccard similarity")
    return _png(figure)


def scores_plot(scores: Floats, scale: Scale) -> bytes:
    figure, [axes] = _figure(2.6)
    axes.hist(scores[~np.isnan(scores)], np.linspace(*scale, 41).tolist(), color=RED)
    axes.set(xlabel="Score", ylabel="Rows")
    return _png(figure)


def tree_plot(tree: Tree, best: int) -> bytes:
    """Each state at its depth and reward, joined to its parent."""
    figure, [axes] = _figure(3.8)
    nodes = tree.nodes
    depths = np.array([sum(1 for _ in path_to_root(nodes, node)) - 1 for node in nodes])
    spread = np.random.default_rng(0).uniform(-0.18, 0.18, len(nodes))
    points = np.column_stack([depths + spread, [node.reward for node in nodes]])
    edges = [points[[node.parent, at]] for at, node in enumerate(nodes) if node.parent]
    axes.add_collection(LineCollection(edges, colors=GREY, linewidths=0.4, alpha=0.3))
    for stage, colour, label in [(1, GREY, "Stage 1: add"), (2, BLUE, "Stage 2: rewrite")]:
        if members := [at for at, node in enumerate(nodes) if at and node.stage == stage]:
            xs, ys = points[members].T
            axes.scatter(xs, ys, s=9, color=colour, linewidths=0, label=label, zorder=2)
    path = [nodes.index(node) for node in path_to_root(nodes, nodes[best]) if node.state]
    axes.plot(*points[path].T, "o-", color=RED, markersize=5, label="Path to the rubric", zorder=3)
    axes.set(xlabel="Actions from the empty rule", ylabel="Reward on the training rows")
    axes.set_xticks(range(1, depths.max() + 1))
    _legend_above(axes, 3)
    return _png(figure)


def curve_plot(curve: Sequence[Point]) -> bytes:
    """The format and the judging on separate panels, so that one is not taken for the other."""
    panels = [
        {"Reward": "reward"},
        {"Replies that parse": "parsed", "Of those, in order": "ordered"},
        {"Error of those that parse": "error"},
    ]
    if curve[0].reward is None:
        panels = [{"Loss": "loss"}]
    panels = [
        p for p in panels if any(getattr(at, k) is not None for at in curve for k in p.values())
    ]
    figure, all_axes = _figure(3, columns=len(panels))
    steps, window = [point.step for point in curve], max(1, len(curve) // 10)
    for axes, lines in zip(all_axes, panels, strict=True):
        for (label, key), colour in zip(lines.items(), SERIES, strict=False):
            values = pl.Series([getattr(point, key) for point in curve], dtype=pl.Float64)
            smooth = values.rolling_mean(window, min_samples=1, center=True)
            smooth = smooth.set(values.is_null(), None)
            axes.plot(steps, values, ".", color=colour, alpha=0.3, markersize=4)
            axes.plot(steps, smooth, color=colour, linewidth=2, label=label)
        axes.set_xlabel("Step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
        _legend_above(axes)
    return _png(figure)


def trend_plot(trend: Sequence[Reaudit]) -> bytes:
    """A panel for each measure: its value at each re-audit, beside its value at promotion."""
    series: dict[str, list[tuple[float, Finding]]] = {}
    for reaudit in trend:
        for finding in reaudit.findings:
            series.setdefault(finding.measure, []).append((date2num(reaudit.at), finding))
    rows = max(1, (len(series) + 1) // 2)
    figure, panels = _figure(0.4 + 1.9 * rows, columns=2, rows=rows)
    first, last = date2num([trend[0].at, trend[-1].at])
    room = 0.06 * (last - first) or 0.5
    for axes, (measure, points) in zip(panels, series.items(), strict=False):
        times, findings = zip(*points, strict=True)
        befores = [finding.before for finding in findings]
        edges = [first - room, *times[1:], last + room]
        axes.stairs(befores, edges, baseline=None, color=GREY, linestyle="--")
        axes.plot(times, [finding.after for finding in findings], color=BLUE, linewidth=1)
        for time, finding in points:
            colour, change = RED if finding.regressed else BLUE, finding.change
            axes.vlines(time, finding.before + change.low, finding.before + change.high, colour)
            axes.plot(time, finding.after, "X" if finding.regressed else "o", color=colour)
        axes.set_title(measure, fontsize=10, loc="left")
        axes.set_xlim(edges[0], edges[-1])
        axes.xaxis.set_major_locator(dates := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))
    for unused in panels[len(series) :]:
        unused.set_visible(False)
    marks = [
        Line2D([], [], color=GREY, linestyle="--", label="At promotion"),
        Line2D([], [], color=BLUE, marker="o", label="Steady"),
        Line2D([], [], color=RED, marker="X", linestyle="", label="Regressed"),
    ]
    figure.legend(handles=marks, loc="outside upper center", ncols=3, frameon=False)
    return _png(figure)


def radar_plot(spokes: Sequence[str], shapes: Sequence[Sequence[float | None]]) -> bytes:
    """Each shape has a value from 0 to 1 for each spoke, or None for a gap."""
    figure = Figure(figsize=(7, 4.6))
    axes = figure.add_axes(
        (0, 0.09, 1, 0.82), polar=True, theta_offset=np.pi / 2, theta_direction=-1
    )
    angles = np.linspace(0, 2 * np.pi, len(spokes) + 1)
    for shape, colour in zip(shapes, cycle(SERIES)):
        values = np.array([*shape, shape[0]], dtype=float)
        axes.plot(angles, values, "o-", color=colour, markersize=5, linewidth=1.8, clip_on=False)
        if not np.isnan(values).any():
            axes.fill(angles, values, color=colour, alpha=0.08)
    axes.set_xticks(angles[:-1], spokes)
    for label, angle, *onto in zip(axes.get_xticklabels(), angles, *shapes, strict=False):
        side = round(np.sin(angle), 6)
        label.set_horizontalalignment("left" if side > 0 else "right" if side < 0 else "center")
        label.set_color(GREY if all(value is None for value in onto) else "black")
    axes.set_ylim(0, 1)
    axes.set_yticks([0.25, 0.5, 0.75], ["0.25", "0.5", "0.75"], color=GREY, fontsize=8)
    axes.grid(alpha=0.35)
    return _png(figure)
