"""The `production` and `scoring` keys of a task file."""

from typing import Literal

from pydantic import Field, PositiveInt

from rubricate.evaluators.schema import Record

# Fewer new rows than this wait for the next re-audit.
MIN_NEW_ROWS = 30
# The baseline is bought once, so it is worth more rows than a re-audit has.
BASELINE_FACTOR = 2


class ProductionSettings(Record):
    """How a promoted rubric is watched. `tolerance` is the least change that matters, as a share
    of the scale."""

    every_hours: float = Field(24, ge=0, le=24 * 366)
    new_data: str | None = None
    reference_rows: int = Field(100, ge=10)
    new_rows: int = Field(200, ge=MIN_NEW_ROWS)
    tolerance: float = Field(0.025, ge=0, lt=1)


class ScoringSettings(Record):
    """Rows to score in shards. `rubric` is by default the production one, if there is one."""

    data: str | None = None
    out: str | None = None
    rubric: Literal["production", "latest"] | None = None
    prefix: str = "rubric"
    shard_rows: PositiveInt = 500
