"""Reading criteria and levels from Markdown tables, in either orientation."""

import re
from dataclasses import replace

from rubricate.evaluators.interchange.importing.attributes import (
    apply_attributes,
    apply_title_attributes,
    apply_weight_value,
    parse_criterion,
    strip_attributes,
)
from rubricate.evaluators.interchange.importing.drafts import (
    CriterionDraft,
    RubricDraft,
    SourceError,
)
from rubricate.evaluators.interchange.importing.levels import Level, parse_level_label
from rubricate.evaluators.interchange.importing.outline import Node

_COLUMN_TITLES = {
    "name": r"criteri(?:on|a)(?: name)?|name|aspects?|dimensions?|metrics?|traits?|skills?|factor",
    "group": r"category|area|section|theme",
    "weight": r"weight(?:ing|s)?|%|percent(?:age)?|share|importance",
    "points": r"points?|pts|marks?|max(?:imum)?\.?(?: points| score| marks)?|points possible",
    "penalty": r"penalty|deduction",
    "score": r"scores?|levels?|ratings?|grade|band",
    "attributes": r"scale|range|direction|polarity|type",
    "description": r"description|definition|meaning|questions?|details?|descriptors?|guidance"
    r"|what .*|requirements?|checks?|item|anchor|label|explanation|standard|indicators?",
    "auxiliary": r"#|no\.?|id|notes?|examples?|comments?|owner|source|evidence",
}
_POINTS = r"[\d.]+(?:\s*[-\u2013]\s*[\d.]+)?\s*(?:points?|pts?|marks?)"
_CELL_POINTS = re.compile(rf"\(({_POINTS})\)|^({_POINTS})\b[:. -]*", re.IGNORECASE)
_EMPTY_CELLS = ("", "-", "\u2013", "\u2014")


def _classify_column(title: str) -> str:
    title = re.sub(r"\s*\([^()]*\)", "", title).casefold()
    kinds = (kind for kind, pattern in _COLUMN_TITLES.items() if re.fullmatch(pattern, title))
    return next(kinds, "level" if parse_level_label(title) else "")


def _transpose(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip(*rows, strict=True)]


def read_level_table(table: Node) -> list[Level]:
    """The levels of a table that describes one scale. Empty for any other table."""
    for rows in (table.rows, _transpose(table.rows)):
        header, body = rows[0], rows[1:]
        kinds = list(map(_classify_column, header))
        if parse_level_label(header[0]) and len(header) == 2 and kinds[1] != "level":
            kinds, body = ["score", "description"], rows
        elif len(header) == 2 and kinds[0] == "score":
            kinds[1] = "description" if kinds[1] in ("", "name") else kinds[1]
            if not _classify_column(header[1]) and rows is not table.rows:
                continue
        if kinds[0] == "score":
            kinds = ["description" if kind == "name" else kind for kind in kinds]
        if not body or not set(kinds) <= {"score", "points", "description", "auxiliary"}:
            continue
        if "score" not in kinds and kinds[0] != "points":
            continue
        columns = [
            (index, levels)
            for index, kind in enumerate(kinds)
            if kind in ("score", "points")
            and len(levels := list(filter(None, (parse_level_label(r[index]) for r in body))))
            == len(body)
        ]
        if not columns:
            continue
        index, levels = max(columns, key=lambda column: bool(column[1][0].span))
        for column in (column for column in range(len(kinds)) if column != index):
            levels = [
                level.append_text(row[column]) for level, row in zip(levels, body, strict=True)
            ]
        return [replace(level, resembles_weight=kinds[index] == "points") for level in levels]
    return []


def has_criterion_rows(rows: list[list[str]]) -> bool:
    kinds = list(map(_classify_column, rows[0]))
    if kinds[0] == "score" or len(rows) < 2:
        return False
    level_count = sum(bool(parse_level_label(title)) for title in rows[0][1:])
    if sum(_classify_column(row[0]) in ("weight", "description") for row in rows[1:]):
        return False
    is_weighted = {"weight", "points", "penalty"} & set(kinds)
    return (
        level_count > 1
        or bool(is_weighted)
        or "name" in kinds
        or ("group" in kinds and "description" in kinds)
    )


def get_criterion_rows(table: Node) -> list[list[str]]:
    """The table with one criterion in each row, or no rows if it does not list criteria."""
    if re.match(r"total|overall|final|mean|average", table.rows[0][0], re.IGNORECASE):
        return []
    transposed = _transpose(table.rows)
    transposed[0][0] = "criterion"
    if sum(bool(parse_level_label(row[0])) for row in table.rows[1:]) > 1 and not (
        {"name", "description"} & set(map(_classify_column, table.rows[0][1:]))
    ):
        return transposed
    if has_criterion_rows(table.rows):
        return table.rows
    attribute_kinds = {"weight", "points", "description"}
    return transposed if attribute_kinds & set(map(_classify_column, transposed[0])) else []


def read_criterion_table(table: Node, rubric: RubricDraft) -> list[CriterionDraft]:
    header, *body = get_criterion_rows(table)
    kinds = ["level" if parse_level_label(title) else _classify_column(title) for title in header]
    if "name" not in kinds:
        index = kinds.index("group") if "group" in kinds else 0
        kinds[index] = "name" if kinds[index] in ("", "group") else kinds[index]
    if kinds.count("name") > 1:
        kinds = [
            k if k != "name" or i == kinds.index(k) else "description" for i, k in enumerate(kinds)
        ]
    if "weight" in kinds:
        kinds = ["score" if kind == "points" else kind for kind in kinds]
    names = [row[kinds.index("name")] for row in body] if "name" in kinds else []
    # In the long form, each row is one level, and a criterion's name is repeated or left blank.
    is_long = len(set(names) - {""}) < len(names) and bool({"score", "points"} & set(kinds))
    for index, (title, kind) in enumerate(zip(header, kinds, strict=True)):
        cells = " ".join(row[index] for row in body).strip()
        if cells and not kind:
            raise SourceError(
                table.location,
                f"the table's column {title!r} is not recognized. Rename it to Description, "
                "Weight, Scale, Notes or a level's number, or remove it.",
            )
        if kind in ("auxiliary", "group") or (title and not kind):
            rubric.omit(table.location, f"the column {title!r}", cells)
    drafts: list[CriterionDraft] = []
    previous_name = ""
    for row in body:
        name = row[kinds.index("name")] if names else ""
        if re.fullmatch(r"(?:sub|grand )?total\b.{0,10}", name, re.IGNORECASE):
            rubric.omit(table.location, f"the row {name!r}")
            continue
        if not any(row):
            continue
        if not (is_long and drafts and name in ("", previous_name)):
            drafts.append(parse_criterion(table.location, name, is_title=True))
            previous_name = name
        _read_row(drafts[-1], list(zip(header, kinds, row, strict=True)), is_long)
    for title, kind in zip(header, kinds, strict=True):
        if kind in ("name", "score", "attributes", "description"):
            apply_title_attributes(drafts, title, table.location, rubric)
    return drafts


def _read_row(draft: CriterionDraft, cells: list[tuple[str, str, str]], is_long: bool) -> None:
    row_level: Level | None = None
    descriptions = []
    for title, kind, cell in cells:
        if cell in _EMPTY_CELLS:
            continue
        if kind == "level" and (level := parse_level_label(title)):
            if level.span is None and (match := _CELL_POINTS.search(cell)):
                points = parse_level_label(match[1] or match[2])
                level = replace(points, text=level.text) if points else level
                cell = cell.replace(match[0], "") if points else cell
            draft.levels.append(level.append_text(cell))
        elif is_long and kind in ("score", "points") and (level := parse_level_label(cell)):
            row_level = level
        elif kind == "description":
            descriptions.append(cell)
        elif kind == "points" and apply_attributes(draft, f"{cell} points"):
            continue
        elif kind in ("weight", "points", "penalty"):
            suffix = "%" if "%" in title and "%" not in cell else ""
            prefix = "penalty " if kind == "penalty" else ""
            apply_weight_value(draft, f"{prefix}{cell}{suffix}", is_points=kind != "weight")
        elif kind in ("score", "attributes") and not apply_attributes(draft, cell):
            raise SourceError(
                draft.location,
                f"{cell!r} in the column {title!r} is not a scale or a direction. Write `1-5`, "
                "`yes/no` or `lower is better`, or remove the column.",
            )
    if row_level:
        draft.levels.append(row_level.append_text(": ".join(descriptions)))
    else:
        draft.append_description(strip_attributes(draft, " ".join(descriptions)))
