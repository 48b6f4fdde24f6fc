"""What `score` writes and prints."""

import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from rubricate.resources.score_output import write_scored_rows


def write_scores(
    parts: Iterable[pl.DataFrame], out: Path, prefix: str, as_json: bool, blank_row_count: int
) -> None:
    path, coverage = write_scored_rows(parts, out, prefix)
    rows, scored, missing = coverage.row_count, coverage.scored_count, coverage.missing
    if as_json:
        counts = {"rows": rows, "scored": scored, "missing": missing, "blank_rows": blank_row_count}
        print(json.dumps(counts | {"out": str(path)}))
    else:
        print(f"Scored {scored:,} of {rows:,} rows into {path}")
        for reason, count in missing.most_common(5):
            print(f"{count:,} missing: {reason}")
        if blank_row_count:
            print(f"Blank rows skipped: {blank_row_count:,}")
    coverage.require_success(prefix, path, out)
