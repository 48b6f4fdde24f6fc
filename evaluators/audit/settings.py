"""The `audit` key of a task file."""

from typing import Any

from pydantic import Field, field_validator

from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.errors import suggestion
from rubricate.evaluators.schema import Record

DEFAULT_CALLS = 900


class AuditSettings(Record):
    """`calls` caps the model calls for each criterion, and every sample grows with it."""

    quick: bool = False
    calls: int = Field(DEFAULT_CALLS, ge=300, le=20_000)
    compare: tuple[str, ...] = ()
    thresholds: dict[str, float | None] = Field(default_factory=dict)

    @field_validator("thresholds", mode="before")
    @classmethod
    def _read_thresholds(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in MEASURES:
                raise ValueError(f"there is no measure {name!r}. {suggestion(str(name), MEASURES)}")
        return {
            name: None if str(v).casefold() in ("off", "false") else v for name, v in given.items()
        }

    @field_validator("thresholds")
    @classmethod
    def _check_shares(cls, given: dict[str, float | None]) -> dict[str, float | None]:
        for name, value in given.items():
            if value and value > 1 and name not in ("wording", "dimensionality"):
                raise ValueError(f"{name} cannot pass 1. Write {value:g}% as {value / 100:g}")
        return given

    @property
    def limits(self) -> dict[str, float]:
        """The thresholds in force. A quick audit asks for no writer, so it has no fool rate."""
        limits = {name: measure.threshold for name, measure in MEASURES.items()}
        limits |= self.thresholds | ({"fool_rate": None} if self.quick else {})
        return {name: limit for name, limit in limits.items() if limit is not None}
