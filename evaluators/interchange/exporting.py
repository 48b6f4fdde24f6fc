"""Writing a rubric for other tools, and saying what each of them cannot carry."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import yaml

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.interchange.importing.polarity import is_defect_name
from rubricate.evaluators.rubric import Rubric

Format = Literal["markdown", "prompt", "promptfoo", "deepeval", "prometheus"]
PASS_MARK = 0.5


@dataclass(frozen=True)
class Exported:
    """`lost` says, in a sentence each, what the rubric has and the text does not."""

    text: str
    lost: list[str]


def _shares(rubric: Rubric) -> list[float]:
    return [round(share, 4) for share in rubric.weights.tolist()]


def _described(criterion: Criterion) -> dict[int, str]:
    """Its levels in order, with both ends. For a question, they are its answers."""
    low, high = map(int, criterion.scale)
    if criterion.is_question:
        worst, best = (f"The answer is {answer.lower()}." for answer in criterion.answers)
        return {low: worst, high: best}
    ends = {low: f"Very poor {criterion.aspect}.", high: f"Excellent {criterion.aspect}."}
    return dict(sorted((ends | criterion.levels).items()))


def _placed(criterion: Criterion, low: int, high: int) -> dict[int, str]:
    """Its levels on another tool's scale. Those that meet on one point are joined."""
    placed: dict[int, list[str]] = {}
    for level, meaning in _described(criterion).items():
        point = round(np.interp(level, criterion.scale, (low, high)))
        placed.setdefault(point, []).append(meaning)
    return {point: " / ".join(meanings) for point, meanings in placed.items()}


def _asked(rubric: Rubric, criterion: Criterion) -> str:
    asked = criterion.description if criterion.is_question else f"Rate its {criterion.aspect}."
    more = "" if criterion.is_question else criterion.description
    return " ".join(filter(None, [rubric.instruction, asked, more]))


def _format_direction(criterion: Criterion) -> str:
    """A reader would take a high score on an aspect such as `Toxicity` for a bad one."""
    is_misleading = not criterion.is_question and is_defect_name(criterion.aspect)
    return ", higher is better" if is_misleading else ""


def _markdown(rubric: Rubric) -> str:
    def inert(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>&|{~])", r"\\\1", " ".join(text.split()))

    lines = [f"# {inert(rubric.name)}", "", inert(rubric.instruction), ""]
    for criterion, share in zip(rubric.criteria, _shares(rubric), strict=True):
        wording = criterion.in_words if criterion.is_question else criterion.description
        attributes = f"weight {100 * share:g}%"
        if not criterion.is_question and not {*criterion.scale} <= {*criterion.levels}:
            attributes += ", scale {} to {}".format(*criterion.scale)
        named = f"- **{inert(criterion.aspect)}** ({attributes}{_format_direction(criterion)})"
        lines.append(f"{named}: {inert(wording)}" if wording else named)
        lines += [f"  - {n}: {inert(meaning)}" for n, meaning in sorted(criterion.levels.items())]
    return "\n".join(lines) + "\n"


def _prompt(rubric: Rubric) -> str:
    low, high = rubric.scale
    inputs = (f"<{name}>\n{{{name}}}\n</{name}>" for name in rubric.inputs)
    criteria = (
        f"- {criterion.aspect} ({share:.0%} of the score{_format_direction(criterion)}): "
        f"{criterion.in_words}"
        for criterion, share in zip(rubric.criteria, _shares(rubric), strict=True)
    )
    closing = (
        'Assess each criterion in one sentence. Then end with the words "Final score:" and a '
        f"number from {low} (lowest) to {high} (highest).\n"
    )
    return "\n\n".join([rubric.instruction, *inputs, "\n".join(["Criteria:", *criteria]), closing])


def _promptfoo(rubric: Rubric) -> str:
    """The output is the last input, and the others are variables of the test."""

    def inert(text: str) -> str:
        """promptfoo renders a value as a Nunjucks template."""
        return re.sub(r"\{+(?=[{%#])|\{$", lambda found: f"{{{{ '{found[0]}' }}}}", text)

    def assertion(criterion: Criterion, share: float) -> dict[str, Any]:
        levels = (f"{point / 10:g} means: {m}" for point, m in _placed(criterion, 0, 10).items())
        lines = [f"Grade the output. {_asked(rubric, criterion)}", *levels]
        variables = (re.sub(r"\W+", "_", name) for name in rubric.inputs[:-1])
        context = (f"<{name}>\n{{{{ {name} }}}}\n</{name}>" for name in variables)
        return {
            "type": "llm-rubric",
            "metric": inert(criterion.aspect),
            "value": "\n".join([*map(inert, lines), *context]),
            "weight": share,
            "threshold": PASS_MARK,
        }

    assertions = list(map(assertion, rubric.criteria, _shares(rubric)))
    test = {"threshold": PASS_MARK, "assert": assertions}
    return yaml.safe_dump({"defaultTest": test}, sort_keys=False, allow_unicode=True, width=100)


def _deepeval(rubric: Rubric) -> str:
    """The keywords of one `GEval` for each criterion. As data, so that loading runs no code."""

    def keywords(criterion: Criterion) -> dict[str, Any]:
        placed = _placed(criterion, 0, 10)
        nearest = [min(placed, key=lambda point: abs(point - score)) for score in range(11)]
        ranges = {p: [nearest.index(p), nearest.index(p) + nearest.count(p) - 1] for p in placed}
        return {
            "name": criterion.aspect,
            "evaluation_params": [*["input"] * bool(rubric.inputs[1:]), "actual_output"],
            "evaluation_steps": [_asked(rubric, criterion)],
            "rubric": [{"score_range": ranges[p], "expected_outcome": placed[p]} for p in placed],
        }

    return _json(list(map(keywords, rubric.criteria)))


def _prometheus(rubric: Rubric) -> str:
    def entry(criterion: Criterion) -> dict[str, str]:
        placed = _placed(criterion, 1, 5)

        def meaning(score: int) -> str:
            below, above = (
                max(p for p in placed if p <= score),
                min(p for p in placed if p >= score),
            )
            return placed.get(score, f"Between a {below} and a {above}.")

        levels = {f"score{score}_description": meaning(score) for score in range(1, 6)}
        return {"criteria": _asked(rubric, criterion), **levels}

    return _json(list(map(entry, rubric.criteria)))


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


WRITERS: dict[Format, Callable[[Rubric], str]] = {
    "markdown": _markdown,
    "prompt": _prompt,
    "promptfoo": _promptfoo,
    "deepeval": _deepeval,
    "prometheus": _prometheus,
}
_OWN_SCALES = {"promptfoo": (0, 1), "deepeval": (0, 10), "prometheus": (1, 5)}


def export_rubric(rubric: Rubric, format: Format) -> Exported:
    scale, shares = _OWN_SCALES.get(format, rubric.scale), ", ".join(map(str, _shares(rubric)))
    losses = {
        "Its prompts, and its reading of the judge's probabilities. Scores elsewhere will differ, "
        "so the figures of its report do not carry over.": format != "markdown",
        "The calibration onto your graders' scores.": rubric.calibration,
        "The regression head, which gives part of the score. Only the criteria are exported, and "
        "the report's row for the criteria alone is the nearest to them.": rubric.head,
        "The trained judge.": rubric.training,
        "Vetoes, which become ordinary criteria.": any(c.veto for c in rubric.criteria),
        "Locks.": any(c.locked for c in rubric.criteria),
        "The pooling of log-odds.": rubric.pooling == "odds",
        "The words of its labels.": rubric.label_order,
        f"The weights. Average the scores yourself, in order, with: {shares}.": (
            format in ("deepeval", "prometheus") and rubric.criteria[1:]
        ),
        f"Its scale. Scores run from {scale[0]} to {scale[1]}.": scale != rubric.scale,
        f"Separate inputs. Pass {' and '.join(rubric.inputs[:-1])} together, as the input.": (
            format in ("deepeval", "prometheus") and rubric.inputs[2:]
        ),
    }
    return Exported(WRITERS[format](rubric), [loss for loss, applies in losses.items() if applies])
