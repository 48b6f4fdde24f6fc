"""JSON and tables on standard output."""

from collections.abc import Mapping, Sequence

from pydantic_core import to_json
from rich.table import Table

from rubricate.terminal import plain_console


def print_json(result: object) -> None:
    print(to_json(result, indent=2, ensure_ascii=True).decode())


def print_diff(lines: Sequence[str]) -> None:
    console = plain_console()
    for line in lines:
        console.print(line, style={"+": "green", "-": "red"}.get(line[0]))


def new_table(*columns: str) -> Table:
    return Table(*columns, box=None, pad_edge=False)


def print_records(rows: Sequence[Mapping[str, object]]) -> None:
    table = new_table(*map(str.capitalize, rows[0]))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(str, row.values()))
    plain_console().print(table, soft_wrap=False)
