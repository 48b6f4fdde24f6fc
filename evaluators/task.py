"""A task: which data to learn from, what the judge sees, and how to search."""

import re
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from rubricate.evaluators.audit.settings import AuditSettings
from rubricate.evaluators.criterion import DEFAULT_SCALE, WeightedCriterion, with_scale
from rubricate.evaluators.production.settings import ProductionSettings, ScoringSettings
from rubricate.evaluators.prompts import Templates
from rubricate.evaluators.ruae.recipe import Recipe
from rubricate.evaluators.schema import Record, Scale

Kind = Literal["ordinal", "regression", "ranking", "preference", "unlabelled"]
ScoreRule = Literal["expected", "top"]
Pooling = Literal["mean", "odds"]
MetricName = Annotated[
    Literal["qwk", "mae", "mse", "spearman", "kendall", "map", "ndcg", "accuracy"],
    BeforeValidator(lambda name: str(name).lower()),
]
_ONE_OR_MORE = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
Names = Annotated[
    tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], ...], _ONE_OR_MORE
]


def _ordered(words: tuple[str, ...]) -> tuple[str, ...]:
    if len(words) == 1 or len({word.casefold() for word in words}) < len(words):
        raise ValueError("list each label once, from the lowest, such as [poor, fair, good]")
    return words


# Left out of a record that has none, and so of its hash.
Words = Annotated[Names, AfterValidator(_ordered), Field(exclude_if=not_)]
# The jobs that spend more than learning does, and so run only when they are asked for.
Extra = Literal["audit", "repair", "train", "score"]


def _usable_as_folder_and_partition(name: str) -> str:
    if not (
        name[:1].isalnum() and len(name) <= 80 and all(c.isalnum() or c in "-_." for c in name)
    ):
        raise ValueError("use up to 80 letters, digits, '-', '_' and '.', starting with a letter")
    return name


def as_task_name(words: str) -> str:
    return re.sub(r"[^\w.-]+", "-", words).strip("-_.")[:80] or "task"


TaskName = Annotated[str, AfterValidator(_usable_as_folder_and_partition)]

LABEL_FORMS = (("label",), ("chosen", "rejected"), ("response_a", "response_b", "winner"))

# Discovered criteria are a few words each, and cancel each other's bias only in numbers.
PAIR_CRITERIA = 8

PAPER_METHOD = {
    "score": "top",
    "label_scale": True,
    "yes_no": False,
    "flaws": False,
    "gists": 0,
    "residual_aspects": 0,
    "stability_draws": 15,
    "overall": False,
    "fit": False,
    "folds": 1,
    "criterion_cost": 0.0,
    "race_rows": 0,
    "rewrite_batch": 1,
    "warm_start": False,
}


class SearchSettings(Record):
    """The search's limits and method. `method: paper` only changes the other keys' defaults."""

    method: Literal["default", "paper"] = "default"
    max_criteria: PositiveInt = 5
    max_aspects: PositiveInt = 8
    gists: int = Field(4, ge=0, le=20)
    max_rewritten: int = Field(5, ge=0)
    residual_aspects: int = Field(2, ge=0)
    simulations: PositiveInt = 600
    exploration: tuple[float, float] = (0.05, 0.01)
    min_visits: PositiveInt = 2
    score: ScoreRule = "expected"
    label_scale: bool = False
    yes_no: bool = True
    flaws: bool = True
    overall: bool = True
    fit: bool = True
    folds: int = Field(5, ge=1, le=10)
    criterion_cost: float = Field(0.002, ge=0)
    race_rows: int = Field(48, ge=0)
    rewrite_batch: PositiveInt = 5
    warm_start: bool = True
    stability_draws: int = Field(0, ge=0, le=100)

    @model_validator(mode="before")
    @classmethod
    def _apply_method(cls, fields: Any) -> Any:
        is_paper = isinstance(fields, dict) and fields.get("method") == "paper"
        return PAPER_METHOD | fields if is_paper else fields

    def heat_rows(self, rows: int) -> int:
        """The rows that a new column races on. With few in all, a race would save nothing."""
        return self.race_rows if 2 * self.race_rows <= rows else 0

    def for_kind(self, kind: Kind) -> "SearchSettings":
        """A pair tells too little for a short race, or for a rewrite to be told from luck."""
        if kind != "preference":
            return self
        most = self.max_criteria if "max_criteria" in self.model_fields_set else PAIR_CRITERIA
        return self.model_copy(update={"race_rows": 0, "max_rewritten": 0, "max_criteria": most})


class DiscoverySettings(Record):
    """How many training pairs the proposer reads, and how many of its criteria are judged."""

    pairs: PositiveInt = 100
    min_support: PositiveInt = 2
    max_criteria: PositiveInt = 20


class Incumbent(Record):
    """The judge in use today: its prompt and that prompt's scale, or the columns of its scores."""

    prompt: str | None = None
    scale: Scale | None = None
    column: Names = ()

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if bool(self.prompt) == bool(self.column):
            raise ValueError("give either its `prompt` or the `column` of its scores")
        if self.prompt and not self.scale:
            raise ValueError("give the `scale` that its prompt asks for, such as [1, 10]")
        return self


class Task(Record):
    """The contents of a task file. What is left out is inferred from the data."""

    name: TaskName
    data: str
    label: Names = ()
    label_order: Words = ()
    rater: str | None = None
    chosen: str | None = None
    rejected: str | None = None
    response_a: str | None = None
    response_b: str | None = None
    winner: str | None = None
    instruction: str | None = None
    inputs: Names = ()
    scale: Scale | None = None
    group: str | None = None
    id: str | None = None
    split: str | None = None
    metric: MetricName | None = None
    relevant_from: float | None = None
    aspects: Names = ()
    criteria: tuple[WeightedCriterion, ...] = ()
    rubric: str | None = None
    improve: str | None = None
    incumbent: Incumbent | None = None
    breakdown: Names = ()
    test_share: float = Field(0.3, gt=0, le=1)
    train_rows: int = Field(200, ge=20)
    test_rows: int = Field(300, ge=10)
    budget: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    seed: int = Field(0, ge=0, lt=2**31)
    search: SearchSettings = SearchSettings()
    # `auto` adds a regression head to an in-process judge where it gains in cross-validation.
    head: Annotated[Literal["auto", "none"], BeforeValidator(lambda v: str(v).lower())] = "auto"
    discovery: DiscoverySettings = DiscoverySettings()
    audit: AuditSettings = AuditSettings()
    training: Recipe = Recipe()
    templates: Templates = Templates()
    profile: str | None = None
    automatic: bool = False
    also: Annotated[tuple[Extra, ...], _ONE_OR_MORE] = ()
    production: ProductionSettings = ProductionSettings()
    scoring: ScoringSettings = ScoringSettings()

    @field_validator("criteria", mode="before")
    @classmethod
    def _inherit_scale(cls, criteria: Any, info: Any) -> Any:
        return with_scale(criteria, info.data.get("scale") or DEFAULT_SCALE)

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        given = {key for form in LABEL_FORMS for key in form if getattr(self, key)}
        if given and given not in map(set, LABEL_FORMS):
            raise ValueError(
                "name people's judgments with `label`; or with `chosen` and `rejected`; "
                "or with `response_a`, `response_b` and `winner`"
            )
        if (self.rater or self.label_order) and self.has_pairs:
            raise ValueError("`rater` and `label_order` are for scores, and not for pairs")
        if self.rubric and self.improve:
            raise ValueError("name a `rubric` to use as it is, or one to `improve`, but not both")
        if not all(criterion.is_kept for criterion in self.criteria):
            raise ValueError(
                "`criteria` are kept as they are, so give each `locked: true` or `veto: true`. "
                "List mere ideas under `aspects`, or name a rubric to `improve`"
            )
        return self

    @property
    def label_columns(self) -> list[str]:
        of_pairs = (getattr(self, key) for form in LABEL_FORMS[1:] for key in form)
        return [*self.label, *filter(None, of_pairs)]

    @property
    def has_raters(self) -> bool:
        return bool(self.label[1:] or self.rater)

    @property
    def has_pairs(self) -> bool:
        return bool(self.chosen or self.winner)


class Brief(Record):
    """What is to be judged and how agreement is measured, once nothing is left to infer."""

    instruction: str
    inputs: tuple[str, ...]
    scale: Scale
    kind: Kind
    metric: MetricName
    relevant_from: float | None = None
    label_order: Words = ()

    @property
    def texts_per_case(self) -> int:
        return 2 if self.kind == "preference" else 1

    @property
    def unit(self) -> str:
        return "pairs" if self.kind == "preference" else "rows"
