"""Every output format holds the rows unchanged, or is refused before a model is called."""

import json
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import fastexcel
import polars as pl
import pytest

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.resources import excel_writer
from rubricate.resources.writers import WRITERS, write_table

NOON = datetime(2024, 5, 1, 12)


def write_and_read_sheet(columns):
    write_table([pl.DataFrame(columns)], Path("out.xlsx"))
    return fastexcel.read_excel("out.xlsx").load_sheet(0).to_polars()


def test_xlsx_keeps_columns_that_differ_only_in_case():
    columns = {"ID": ["a", "b"], "id": [1, 2], "*": [0.5, 1.5], "^i.$": [True, False]}
    assert write_and_read_sheet(columns).to_dict(as_series=False) == columns


def test_xlsx_keeps_an_empty_column_name():
    write_table([pl.DataFrame({"": ["x"], "a": ["y"]})], Path("out.xlsx"))
    sheet = fastexcel.read_excel("out.xlsx").load_sheet(0, header_row=None)
    assert sheet.to_polars().fill_null("").rows() == [("", "a"), ("x", "y")]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1234567890123456789, 7], ["1234567890123456789", "7"]),
        ([-(2**63)], [str(-(2**63))]),
        ([999_999_999_999_999], None),
        ([0.1 + 0.2, 1e-300, 1.5e300], None),
        ([float("nan"), float("-inf")], ["NaN", "-inf"]),
        ([Decimal("12345678901234567.89")], ["12345678901234567.89"]),
        ([Decimal("19.99")], [19.99]),
        ([NOON], None),
        ([NOON.replace(tzinfo=ZoneInfo("Asia/Seoul"))], ["2024-05-01 12:00:00.000000+09:00"]),
        ([NOON.replace(microsecond=1)], ["2024-05-01 12:00:00.000001"]),
        ([date(2024, 5, 1)], [datetime(2024, 5, 1)]),
        ([date(1815, 12, 10)], ["1815-12-10"]),
        ([time(1, 2, 3)], ["01:02:03"]),
        ([timedelta(days=1, seconds=5)], ["P1DT5S"]),
        ([b"\x00\xff"], ["AP8="]),
        (["<r>a & b</r>", "{=1+1}", "'quoted", " padded ", "a\x01\r\nb", "_x0041_"], None),
        ([[1, 2]], ["[1, 2]"]),
    ],
)
def test_xlsx_keeps_each_value(values, expected):
    assert write_and_read_sheet({"value": values})["value"].to_list() == (expected or values)


def test_xlsx_shows_a_long_integer_in_full():
    write_table([pl.DataFrame({"id": [123456789012]})], Path("out.xlsx"))
    assert b"<v>123456789012</v>" in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("out", "columns", "message"),
    [
        ("out.xlsx", {"note": ["", "x" * 32_768]}, "'note' has over 32,767 characters in row 2"),
        ("out.xlsx", {"note": ["", "😀" * 16_384]}, "'note' has over 32,767"),
        ("out.xlsx", {"note": [[], ["x" * 20_000] * 2]}, "'note' has over 32,767"),
        ("out.xlsx", {"a": [1, 2], "b": [1, 2]}, "at most 6 columns"),
        ("out.xlsx", {"text": list("abc")}, "at most 2 rows"),
        ("out.jsonl", {"note": [[1.0], [float("inf")]]}, "'note' has NaN or infinity inside"),
        ("out.parquet", {"note": pl.Series([object()] * 2, dtype=pl.Object)}, "Python objects"),
    ],
)
def test_rows_that_do_not_fit_are_refused_before_any_request(
    hand_written, server, monkeypatch, out, columns, message
):
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 2)
    monkeypatch.setattr(excel_writer, "MAX_COLUMNS", 6)
    rows = pl.DataFrame({"text": ["a", "b"]} | columns)
    with pytest.raises(InputError, match=message):
        rubricate.score(hand_written, rows, out=out, base_url=server.url, quiet=True)
    assert (server.requests, Path(out).exists()) == ([], False)


def test_json_keeps_values_that_it_has_no_type_for():
    columns = {
        "id": [1234567890123456789] * 3,
        "ratio": [float("nan"), float("inf"), 0.1 + 0.2],
        "image": [{"bytes": b"\xff", "duration": timedelta(seconds=90)}, None, None],
    }
    write_table([pl.DataFrame(columns)], Path("out.json"))
    rows = json.loads(Path("out.json").read_text())
    assert [row["ratio"] for row in rows] == ["NaN", "Infinity", 0.1 + 0.2]
    assert [row["image"] for row in rows] == [{"bytes": "/w==", "duration": "PT1M30S"}, None, None]
    assert rows[0]["id"] == 1234567890123456789


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_unusual_column_names_and_cells_are_kept(suffix):
    columns = {"": ["a\rb"], "*": ["'tis"], "^x$": ["\x00\x1b"], "x": ['\t,"\n'], "X": ["007"]}
    write_table([pl.DataFrame(columns)], path := Path(f"out{suffix}"))
    if suffix == ".parquet":
        assert pl.read_parquet(path).to_dict(as_series=False) == columns
    elif suffix == ".jsonl":
        assert json.loads(path.read_text()) == {name: cell for name, (cell,) in columns.items()}
    else:
        separator = "," if suffix == ".csv" else "\t"
        rows = pl.read_csv(path, separator=separator, has_header=False).fill_null("").rows()
        assert rows == [tuple(columns), tuple(cell for (cell,) in columns.values())]


@pytest.mark.parametrize("suffix", WRITERS)
def test_no_rows_give_a_file(hand_written, server, suffix):
    rubricate.score(hand_written, [], out=f"out{suffix}", base_url=server.url, quiet=True)
    assert Path(f"out{suffix}").is_file()


def test_nested_json_values_are_written_as_they_were_read(hand_written, server):
    rows = [{"text": "a", "meta": {"x": [1, "2"], "y": None}}, {"text": "b", "meta": {"z": 1.5}}]
    Path("rows.json").write_text(json.dumps(rows))
    rubricate.score(hand_written, "rows.json", out="out.json", base_url=server.url, quiet=True)
    written = json.loads(Path("out.json").read_text())
    assert [row["meta"] for row in written] == [row["meta"] for row in rows]
