"""Deciding whether a scoring run failed, and keeping a failed run's rows out of an earlier file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from rubricate.evaluators.empty_inputs import is_empty_reason
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.matrix import COVERAGE_FLOOR
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.table import Table
from rubricate.resources.writers import require_representable, write_table

# An empty text is no failure of the judge, but mostly empty ones point to a wrong column or export.
MAX_EMPTY_SHARE = 0.5


@dataclass
class Coverage:
    """`missing` counts the unscored rows by reason."""

    row_count: int = 0
    missing: Counter[str] = field(default_factory=Counter)

    def add(self, reasons: pl.Series) -> "Coverage":
        """Count the rows of a `missing` column."""
        self.row_count += len(reasons)
        self.missing.update(reasons.drop_nulls())
        return self

    @property
    def scored_count(self) -> int:
        return self.row_count - self.missing.total()

    def get_failure(self) -> str | None:
        empty_count = sum(n for reason, n in self.missing.items() if is_empty_reason(reason))
        if empty_count > MAX_EMPTY_SHARE * self.row_count:
            return f"The text is empty in {empty_count:,} of {self.row_count:,} rows."
        if self.scored_count < COVERAGE_FLOOR * (self.row_count - empty_count):
            reason = next(r for r, _ in self.missing.most_common() if not is_empty_reason(r))
            return f"Under {COVERAGE_FLOOR:.0%} of the rows were scored, mostly because {reason}."
        return None

    def require_success(self, prefix: str, path: Path, out: Path | None) -> None:
        """`path` holds the rows, and `out` is the file that the user named."""
        if failure := self.get_failure():
            kept = f" {out} is unchanged." if out and out != path else ""
            raise ModelError(f"{failure} See {prefix}_missing in {path}.{kept}")


def require_output_fits(
    scorer: Scorer, part: Table, prefix: str, out: Path, row_count: int
) -> None:
    """Apply `require_representable` to `part` with the columns that `scorer` will add."""
    added = (pl.lit(None, pl.Float64).alias(f"{prefix}_{name}") for name in scorer.columns)
    require_representable(replace(part, rows=part.rows.with_columns(added)), out, row_count)


def get_incomplete_path(out: Path) -> Path:
    return out.with_suffix(f".incomplete{out.suffix}")


def write_scored_rows(
    parts: Iterable[pl.DataFrame], out: Path, prefix: str
) -> tuple[Path, Coverage]:
    """Write to `out`, or beside it if the run failed and `out` has content. Return which."""
    coverage, path = Coverage(), out

    def count_parts() -> Iterator[pl.DataFrame]:
        for rows in parts:
            coverage.add(rows[f"{prefix}_missing"])
            yield rows

    def choose_path() -> Path:
        nonlocal path
        if coverage.get_failure() and out.is_file() and out.stat().st_size:
            path = get_incomplete_path(out)
        return path

    write_table(count_parts(), out, choose_path)
    return path, coverage
