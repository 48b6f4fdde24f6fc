"""A rubric (the paper's scoring rule): criteria, and how their scores become one."""

from collections.abc import Sequence
from itertools import pairwise
from operator import not_
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveInt, field_validator, model_validator

from rubricate.evaluators.calibration import Knots
from rubricate.evaluators.criterion import DEFAULT_SCALE, Criterion, WeightedCriterion, with_scale
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.fitting import Fit, apply_vetoes, straight_line
from rubricate.evaluators.head.readout import Head, StatesCriterion
from rubricate.evaluators.matrix import score_matrix
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judgment, ModelIdentity
from rubricate.evaluators.prompts import Frame, Templates, check_template
from rubricate.evaluators.schema import Record, Scale
from rubricate.evaluators.task import MetricName, Names, Pooling, ScoreRule, Words

FORMAT = 1
# Learned weights are rounded to six digits, so their sum is this close to 1.
WEIGHT_SUM_TOLERANCE = 1e-4


class Rule(Record):
    """One of the high-value rules that Chain-of-Rule samples from."""

    mean_reward: float = 0.0
    criteria: tuple[Criterion, ...] = Field(min_length=1)


class Provenance(Record):
    """How a rubric was learned. `data` is the version of its training rows."""

    data: str
    rows: int
    metric: MetricName
    proposer: str
    seed: int
    node: int
    tokens: int


class Training(Record):
    """The prompt that a judge was trained on, and must therefore be asked with."""

    prompt: str = (
        "$instruction\n\nAspects:\n$criteria\n\n"
        "Choose the key aspects and weigh them. Then reason about each text, and score it from "
        "$low (lowest) to $high (highest). Reply in this form, and alike for a Text B:\n"
        "Aspects: names and weights\nText A: reasoning\nScore A: number\n\n$texts"
    )
    reply_tokens: PositiveInt

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        allowed = {"instruction", "criteria", "low", "high", "texts"}
        check_template("prompt", self.prompt, allowed, required={"texts"})
        return self


class Rubric(Record):
    """The contents of a rubric file. The keys from `score` on come with a learned one."""

    format: int = FORMAT
    # The held-out measures on which the repair that wrote this rubric lost to its original.
    worse_than_original: str = Field("", exclude_if=not_)
    name: str = "rubric"
    instruction: str = "Judge the text below."
    inputs: Names = Field(min_length=1)
    scale: Scale = DEFAULT_SCALE
    label_order: Words = ()
    criteria: tuple[WeightedCriterion, ...] = Field(min_length=1)
    score: ScoreRule = "expected"
    pooling: Pooling = "mean"
    calibration: Knots = ()
    rules: tuple[Rule, ...] = ()
    judge: ModelIdentity | None = None
    templates: Templates = Templates()
    provenance: Provenance | None = None
    repaired_from: str | None = None
    migrated_from: str | None = None
    training: Training | None = None
    # The `Dataset.marks` of the texts that it was fitted to, with spaces between them.
    fitted_to: str = ""
    # `compute_fit_hash()` at the time when `calibration`, `rules` or the trained judge was fitted.
    fit_hash: str = Field("", exclude_if=not_)
    head: Head | None = Field(None, exclude_if=not_)

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer_formats(cls, fields: Any) -> Any:
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ValueError("this file was written by a newer Rubricate. Upgrade to open it.")
        return fields

    @field_validator("criteria", mode="before")
    @classmethod
    def _inherit_scale(cls, criteria: Any, info: Any) -> Any:
        return with_scale(criteria, info.data.get("scale", DEFAULT_SCALE))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        aspects = [criterion.aspect for criterion in self.criteria]
        if twice := [aspect for aspect in aspects if aspects.count(aspect) > 1]:
            raise ValueError(f"two criteria have the aspect {twice[0]!r}; rename one")
        if not any(criterion.weight for criterion in self.criteria):
            raise ValueError("every weight is zero; give one criterion a positive weight")
        caps = [c.veto.cap for c in self.criteria if c.veto and c.veto.cap is not None]
        if not all(self.scale[0] <= cap < self.scale[1] for cap in caps):
            raise ValueError(f"set a veto's cap from {self.scale[0]} to under {self.scale[1]}")
        if any(x0 > x1 or y0 > y1 for (x0, y0), (x1, y1) in pairwise(self.calibration)):
            raise ValueError("the calibration must rise in both its raw and its calibrated scores")
        if self.head and not (self.calibration and self.judge):
            raise ValueError(
                "`head` was fitted with `calibration` and `judge`; delete it with them"
            )
        return self

    @property
    def belongs_to_judge(self) -> bool:
        return bool(self.calibration or self.training)

    @property
    def version(self) -> str:
        """A hash of the content, and of the judge that it belongs to, wherever that one is kept."""
        excluded = {"judge", "templates", "fit_hash", "worse_than_original"}
        content = self.model_dump(mode="json", exclude=excluded, exclude_defaults=True)
        judge = self.judge if self.belongs_to_judge else None
        named = judge and (judge.revision or judge.model_dump(mode="json", exclude_defaults=True))
        return fingerprint(content, self.templates, named)[:12]

    @property
    def frame(self) -> Frame:
        return Frame(self.instruction, self.templates)

    @property
    def weights(self) -> Floats:
        """The criteria's weights, adding up to 1."""
        weights = np.array([criterion.weight for criterion in self.criteria])
        return np.asarray(weights / weights.sum())

    @property
    def fit(self) -> Fit:
        return Fit(self.weights, self.calibration or straight_line(self.scale), self.pooling)

    @property
    def high_value_rules(self) -> Sequence[Rule]:
        """`rules` copy the criteria as they were learned, so an edited rubric ignores them."""
        if self.rules and not self.is_edited:
            return self.rules
        return [Rule(criteria=tuple(c.bare() for c in self.criteria))]

    def compute_fit_hash(self) -> str:
        """Hash the fields that determine the raw score, or a trained judge's prompt.

        The name, locks, vetoes and criteria of weight 0 do not enter the raw score. Neither do the
        order of the criteria and a factor common to all weights.
        """
        # A question's `scale` is unused, and is not written to the file.
        ids = [
            fingerprint(c.aspect, c.description, c.kind) if c.is_question else c.bare().id
            for c in self.criteria
        ]
        common = self.instruction, self.inputs, list(map(float, self.scale))
        if self.training:
            return fingerprint(common, ids, self.training.prompt)[:12]
        weights = zip(ids, self.weights.round(9).tolist(), strict=True)
        weighted_ids = sorted((id_, weight) for id_, weight in weights if weight)
        templates = self.templates.model_dump(exclude={"plain", "plain_opening"})
        return fingerprint(common, weighted_ids, self.score, self.pooling, templates)[:12]

    def record_fit_hash(self) -> Self:
        """Return a copy whose `fit_hash` matches its content. Call it after each fit."""
        return self.model_copy(update={"fit_hash": self.compute_fit_hash()})

    @property
    def is_edited(self) -> bool:
        """Without a `fit_hash`, only an edit that changes the sum of learned weights shows."""
        if self.head and self.head.frame_id != self.frame.id:
            return True
        if self.fit_hash:
            return self.fit_hash != self.compute_fit_hash()
        if not self.provenance or self.repaired_from or self.migrated_from:
            return False
        return abs(sum(c.weight for c in self.criteria) - 1) > WEIGHT_SUM_TOLERANCE

    def require_unedited(self, source: str | None = None) -> None:
        """Raise if the calibration or the trained judge was fitted to other content."""
        if not (self.belongs_to_judge and self.is_edited):
            return
        source = source or f"The rubric {self.name!r}"
        if self.training:
            raise InputError(
                f"{source} was edited after its judge was trained: `criteria`, `instruction`, "
                "`inputs`, `scale` or `training.prompt` differs from the prompt that the model "
                "learned. Undo the edit, or edit the source rubric and run `rubricate train` again."
            )
        raise InputError(
            f"{source} was edited after its calibration was fitted: `criteria`, their weights, "
            "`instruction`, `inputs`, `scale`, `score`, `pooling` or `templates` changed, so its "
            "scores would be wrong. Refit it with `rubricate migrate`, or delete `calibration`"
            f"{' and `head`' if self.head else ''}."
        )

    def require_accepted(self, source: str | None = None) -> None:
        """Raise if a repair wrote this rubric and measured it as worse than the original."""
        if self.worse_than_original:
            raise InputError(
                f"{source or f'The rubric {self.name!r}'} is a repair that was measured as worse. "
                f"{self.worse_than_original} Use the original, or delete the key "
                "`worse_than_original` to use this one anyway."
            )

    def require_judge(self, offered: ModelIdentity) -> None:
        """A calibration, or a trained prompt, holds only for the judge that it was fitted to."""
        self.require_unedited()
        own = self.judge
        # A server cannot say which weights it runs, so there the user's word is taken.
        if own and self.training and offered.revision not in (None, own.revision):
            raise ModelError(
                f"This rubric belongs to a trained judge, and {offered.model} is not that model. "
                "Name the folder that the rubric came in with --model."
            )
        if not (own and self.calibration) or own.judges_like(offered):
            return
        if own.mode != offered.mode:
            difference = f"this judge is scored from {offered.mode}, not from {own.mode}"
        elif own.backend != offered.backend:
            difference = f"that was on the {own.backend} back end, whose answers may differ"
        elif own.model == offered.model:
            difference = "the model behind that name has changed"
        else:
            difference = f"its scores would be wrong with {offered.model}"
        raise ModelError(
            f"This rubric was calibrated for {own.model}, and {difference}. "
            "Use the original judge, or move the rubric to this one with `rubricate migrate`."
        )

    def without_head(self) -> Self:
        return self.model_copy(update={"head": None})

    @property
    def judged_criteria(self) -> list[Criterion]:
        """What the judge is asked about each text: the criteria, and then the head's readout."""
        readout = [StatesCriterion.for_scale(self.scale, self.head.readout)] if self.head else []
        return [*self.criteria, *readout]

    def build_matrix(self, judgments: Sequence[Sequence[Judgment]]) -> Floats:
        """From judgments of `judged_criteria`. A readout is never rounded to a top answer."""
        count = len(self.criteria)
        columns = [score_matrix([row[:count] for row in judgments], self.score).reshape(-1, count)]
        if self.head:
            columns.append(np.array([row[count].score("expected") for row in judgments]))
        return np.column_stack(columns)

    def combine(self, matrix: Floats) -> Floats:
        """One score on the rubric's scale for each row, or NaN where a column is missing.

        `matrix` has a column for each of `judged_criteria`.
        """
        count = len(self.criteria)
        scores = self.fit.predict(matrix[:, :count])
        if self.head:
            scores = self.head.predict(np.interp(scores, self.scale, (0, 1)), matrix[:, count])
        return apply_vetoes(scores, self.criteria, matrix, self.scale[0])
