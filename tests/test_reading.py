"""A row reads the same from every source, whatever the other rows hold."""

import csv
import gc
import json
import weakref
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xlsxwriter import Workbook

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import encode_json_rows, flatten_json_columns
from rubricate.evaluators.table import PART_BYTES, Table
from rubricate.resources.formula_guard import escape_formulas
from rubricate.resources.readers import as_frame, read_parts, read_table


def write_file(name, content):
    Path(name).write_bytes(content.encode(errors="surrogatepass"))
    return name


def write_json_lines(records):
    return write_file("rows.jsonl", "".join(json.dumps(record) + "\n" for record in records))


def write_parquet(frame):
    frame.write_parquet("rows.parquet")
    return "rows.parquet"


def write_grid(suffix, rows):
    path = f"rows{suffix}"
    if suffix == ".xlsx":
        with Workbook(path, {"strings_to_formulas": False}) as book:
            sheet = book.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    else:
        with Path(path).open("w", newline="") as file:
            csv.writer(file, delimiter="," if suffix == ".csv" else "\t").writerows(rows)
    return path


def load_dataset(records):
    import datasets

    return datasets.Dataset.from_list(records)


UNTYPED_SOURCES = {
    "jsonl": lambda records: read_table(write_json_lines(records)),
    "json": lambda records: read_table(write_file("rows.json", json.dumps(records, indent=1))),
    "dicts": lambda records: Table.of(as_frame(records)),
    "columns": lambda records: Table.of(as_frame({"v": [record["v"] for record in records]})),
    "pandas": lambda records: Table.of(as_frame(pd.DataFrame(records, dtype=object))),
    "stored": lambda records: read_table(write_parquet(as_frame(records))),
}
TYPED_SOURCES = {
    "polars": lambda records: Table.of(as_frame(pl.DataFrame(records))),
    "parquet": lambda records: read_table(write_parquet(pl.DataFrame(records))),
    "datasets": lambda records: Table.of(as_frame(load_dataset(records))),
    "arrow-pandas": lambda records: Table.of(
        as_frame(pa.Table.from_pylist(records).to_pandas(types_mapper=pd.ArrowDtype))
    ),
}


@pytest.mark.parametrize("source", UNTYPED_SOURCES)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 1.5], ["1", "1.5"]),
        ([True, "x", 2], ["true", "x", "2"]),
        ([True, False], ["true", "false"]),
        ([1234567890123456789, 0.5], ["1234567890123456789", "0.5"]),
        ([2**70, 1], [str(2**70), "1"]),
        ([{"k": 1}, [1], "[2]"], ['{"k": 1}', "[1]", "[2]"]),
        ([{"a": 1, "b": 2}, {"b": "x", "a": None}], ['{"a": 1, "b": 2}', '{"b": "x", "a": null}']),
        ([[1, "a", True], [], {}], ['[1, "a", true]', "[]", "{}"]),
        (["a \ud83d", "\udc00b", "\ud83d\ude00"], ["a \ufffd", "\ufffdb", "😀"]),
        ([{"\ud83d": ["\ud83d"]}, "\\ud83d"], ['{"\ufffd": ["\ufffd"]}', "\\ud83d"]),
    ],
)
def test_value_is_independent_of_other_rows(source, values, expected):
    assert UNTYPED_SOURCES[source]([{"v": value} for value in values]).strings("v") == expected


@pytest.mark.parametrize("source", UNTYPED_SOURCES | TYPED_SOURCES)
def test_struct_padding_is_not_shown(source):
    values = [{"n": 1, "items": [{"a": "x"}, None]}, {"n": 1.5, "items": [{"b": 2}], "error": "y"}]
    table = (UNTYPED_SOURCES | TYPED_SOURCES)[source]([{"v": value} for value in values])
    assert table.strings("v") == list(map(json.dumps, values))


def test_python_values_keep_their_text():
    columns = {
        "missing": [float("nan"), pd.NA, "a"],
        "numpy": [np.int64(3), np.array([1, 2]), {"k": np.float32(0.5), "gap": float("nan")}],
        "decimal": [Decimal("1.5"), Decimal("1.25"), None],
        "date": [date(2024, 1, 2), None, None],
    }
    table = Table.of(as_frame(columns))
    assert list(map(table.strings, columns)) == [
        ["", "", "a"],
        ["3", "[1, 2]", '{"k": 0.5, "gap": null}'],
        ["1.5", "1.25", ""],
        ["2024-01-02", "", ""],
    ]
    assert table.rows["date"].dtype == pl.Date


def test_json_values_are_written_back_unchanged():
    records = [{"a": 1, "b": "1", "c": {"x": None}}, {"a": 1.5, "b": 1, "c": [2.0, 10**20]}]
    rows = read_table(write_json_lines(records)).rows
    assert repr(list(map(json.loads, encode_json_rows(rows)))) == repr(records)
    assert flatten_json_columns(rows).row(0) == (1.0, "1", '{"x": null}')


def test_distinct_nested_keys_do_not_inflate_rows():
    path = write_json_lines({"v": {f"key{index}": index}} for index in range(2000))
    assert sum(map(len, read_table(path).strings("v"))) < Path(path).stat().st_size


@pytest.mark.parametrize("chunk_characters", [1, 2, 3, 7, 50])
def test_json_array_is_independent_of_window_size(chunk_characters, monkeypatch):
    monkeypatch.setattr("rubricate.resources.json_records.CHUNK_CHARACTERS", chunk_characters)
    values = ['}, {"', False, -1.5e-7, "😀é" * 9, {"a": [None, {}]}]
    text = json.dumps([{"v": value} for value in values], indent=1)
    expected = ['}, {"', "false", "-1.5e-07", "😀é" * 9, '{"a": [null, {}]}']
    assert read_table(write_file("rows.json", f" {text}\n")).strings("v") == expected
    with pytest.raises(InputError, match="line 6: this is not JSON"):
        read_table(write_file("rows.json", text.replace("false", "fals")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"v": 1}, 2]', "row 2: this is not a JSON object"),
        ("a.json", '[{"v": 1}', "expected a comma"),
        ("a.json", '{"v": 1}\n{"v": 2}', "line 2: .*jsonl"),
        ("a.json", "[" * 100_000, "this is not JSON"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.parquet", "text", "not a valid .parquet file"),
    ],
    ids=range(6),
)
def test_invalid_file_is_rejected(name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(name, content))


def test_encoded_surrogate_in_csv_is_replaced():
    assert read_table(write_file("a.csv", "v\na\ud83d\n")).strings("v") == ["a\ufffd"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("expected", [[], ["text"], ["text", "absent"]], ids=str)
@pytest.mark.parametrize(
    ("rows", "first_number"),
    [
        ([["", "text", "score"], ["0", "a", "1"], ["1", "text", "2"], ["2", "c", "3"]], 2),
        ([["", "text"], ["x", "a"], ["y", "text"], ["z", "c"]], 2),
        ([["", "", "text"], ["p", "x", "a"], ["q", "y", "text"], ["r", "z", "c"]], 2),
        ([["text", ""], ["a", ""], ["text", "note"], ["c", ""]], 2),
        ([["text", "kind", ""], ["a", "x", "n"], ["text", "y", "m"], ["c", "z", "o"]], 2),
        ([["Text", ""], ["", "text"], ["0", "a"], ["1", "text"], ["2", "c"]], 3),
        ([["Title", ""], ["text", "n"], ["a", "1"], ["text", "2"], ["c", "3"]], 3),
        (
            [["By", "Ann"], [], ["", "text", "n"], *([x, x, "1"] for x in ("a", "text", "c"))],
            4,
        ),
    ],
)
def test_header_is_never_a_data_row(suffix, expected, rows, first_number):
    table = read_table(write_grid(suffix, rows), expected)
    assert table.strings("text") == ["a", "text", "c"]
    assert table.numbers[0] == first_number


def test_cell_that_equals_an_absent_column_name_is_not_a_header():
    table = read_table(write_file("a.csv", "kind,body\nimage,a\ntext,b\nimage,c\n"), ["text"])
    assert table.strings("body") == ["a", "b", "c"]


def test_header_is_found_under_group_headings():
    table = read_table(write_file("a.csv", "Item,,Grades\nid,text,score\n1,a,2\n"), ["text"])
    assert table.rows.rows() == [("1", "a", "2")]


def test_xlsx_cell_is_independent_of_other_rows():
    table = read_table(write_grid(".xlsx", [["a", "b", "c"], [True, "None", 1], [2, 3, 1.5]]))
    assert list(map(table.strings, "abc")) == [["true", "2"], ["None", "3"], ["1", "1.5"]]
    assert table.rows["c"].dtype == pl.Float64


STRAY_QUOTE_ROWS = [
    [["text", "score"], ['"Great', "5"], ["fine", "4"], ['fits 12"', "3"]],
    [["id", "text"], ["r9", '"Great'], ["r10", 'fits 12"']],
    [["text", "label"], ["so so", "bad"], ['"Great', "bad"], ['fits 12"', "good"]],
    [["a", "b", "c"], ["x", '"Great', "y"], ["z", "w", 'fits 12"']],
]


@pytest.mark.parametrize(
    "rows",
    [
        *STRAY_QUOTE_ROWS,
        [["text", "n"], ['"Great', "5"], ["no label"], ['fits 12"', "3"]],
        [["a", "b"], ['"Hello"', "x"], ['He said "hi"', "y"]],
        [["a", "b"], ['"Hello" he said', "x"], ['"open', "y"]],
        [["a", "b", "c"], ['"open', 'closed"', "x"]],
        [["a"], ['"Great'], ['size 5"'], ['a 6" nail']],
    ],
)
def test_stray_quotes_in_tsv_are_text(rows):
    table = read_table(write_file("a.tsv", "".join("\t".join(row) + "\n" for row in rows)))
    assert [list(filter(None, row)) for row in table.rows.rows()] == rows[1:]


@pytest.mark.parametrize("rows", STRAY_QUOTE_ROWS)
def test_stray_quotes_in_csv_are_rejected(rows):
    with pytest.raises(InputError, match=r"row [23]: a quotation mark opens a cell"):
        read_table(write_file("a.csv", "".join(",".join(row) + "\n" for row in rows)))


@pytest.mark.parametrize(
    "content", ['a\tb\n"Why\tSo\nHow"\tThus\n', 'a\tb\n"two\nlines"\t1\n"Hi" he said\t2\n']
)
def test_ambiguous_quotes_in_tsv_are_rejected(content):
    with pytest.raises(InputError, match=r"row [23]: a quotation mark"):
        read_table(write_file("a.tsv", content))


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize(
    "text",
    ["Hi Ann,\nThanks", "Hi, Ann\nBye", "It costs 1,500\nBye", "a\tb\nc", '"a"\n\nb', "a\nb"],
)
def test_quoted_multiline_cell_is_one_cell(suffix, text):
    table = read_table(write_grid(suffix, [["text", "score"], [text, 4], ["b", 2]]))
    assert table.rows.rows() == [(text, "4"), ("b", "2")]


def test_quoted_tsv_is_never_read_as_plain_text():
    rows = [["id", "text"], ["1", "two\nlines"], ["2", "a table:\n12\tx"]]
    with pytest.raises(InputError, match="row 3: a quotation mark opens a cell"):
        read_table(write_grid(".tsv", rows))


def test_table_inside_a_cell_is_text_if_the_writer_escapes_quotes():
    rows = [("a,1\nb,2\nc", "3"), *[('Yes, "sir"', "1")] * 5]
    assert read_table(write_grid(".csv", [("text", "n"), *rows])).rows.rows() == rows


def test_line_that_starts_like_another_rows_id_is_text():
    rows = [("7", "Total\n1,000 items"), *((str(index), "a") for index in range(12) if index != 7)]
    assert read_table(write_grid(".csv", [("id", "text"), *rows])).rows.rows() == rows


def test_markdown_fence_is_not_a_row():
    table = read_table(write_file("a.csv", "```csv\ntext,n\na,1\n```\n"), ["text"])
    assert table.rows.rows() == [("a", "1")]


@pytest.mark.parametrize("source", ["python", "arrow", "parquet", "directory"])
def test_class_labels_keep_names_and_order(source):
    import datasets

    label = datasets.ClassLabel(names=["weak", "fair", "strong"])
    features = datasets.Features({"label": label, "tags": datasets.List(label)})
    dataset = datasets.Dataset.from_dict({"label": [2, -1, 0], "tags": [[1], [], [0, 2]]}, features)
    dataset.to_parquet("rows.parquet")
    dataset.save_to_disk("saved")
    table = {
        "python": lambda: Table.of(as_frame(dataset)),
        "arrow": lambda: Table.of(as_frame(pq.read_table("rows.parquet"))),
        "parquet": lambda: read_table("rows.parquet"),
        "directory": lambda: read_table("saved"),
    }[source]()
    assert table.strings("label") == ["strong", "", "weak"]
    assert table.column("label").dtype == pl.Enum(label.names)
    assert table.strings("tags") == ['["fair"]', "[]", '["weak", "strong"]']


def test_ordered_pandas_categories_keep_their_order():
    labels = pd.Categorical(["low", None], categories=["low", "high"], ordered=True)
    column = as_frame(pd.DataFrame({"label": labels}))["label"]
    assert (column.dtype, column.to_list()) == (pl.Enum(["low", "high"]), ["low", None])


@pytest.mark.parametrize(
    ("name", "content", "numbers"),
    [
        ("a.csv", "v,w\na,1\n\n , \nb,2\n", [2, 5]),
        ("a.jsonl", '{"v": "a"}\n\n{"v": " "}\n{"v": 2}\n', [1, 4]),
        ("a.json", '[{"v": "a"}, null, {}, {"v": "b"}]', [1, 4]),
    ],
)
def test_blank_rows_are_counted(name, content, numbers):
    table = read_table(write_file(name, content))
    assert (table.numbers, table.blank_row_count) == (numbers, 2)


APOSTROPHE_TEXTS = ["'=1+1", "'- item", "''@x", "'Tis", "=1+1", "- item", "'-3", "-3"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_leading_apostrophe_is_kept(suffix):
    path = write_grid(suffix, [["'=text"], *([text] for text in APOSTROPHE_TEXTS)])
    assert read_table(path).strings("'=text") == APOSTROPHE_TEXTS


@pytest.mark.parametrize("other_names", [[], ["x_score", "x_missing"]])
def test_formula_escape_is_reversible(other_names):
    rows = pl.DataFrame(dict.fromkeys(["=text", *other_names], APOSTROPHE_TEXTS))
    escape_formulas(rows).write_csv("out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert all(line.startswith("'") for line in lines[:-1])
    assert read_table("out.csv").rows.equals(rows)


@pytest.mark.parametrize("source", ["csv", "jsonl", "json", "parquet", "frame", "nested"])
def test_parts_are_limited_by_bytes(source):
    rows = pl.DataFrame({"text": [f"{index:03}" + "x" * 100_000 for index in range(200)]})
    if source in ("frame", "nested"):
        rows = rows if source == "frame" else rows.select(pl.concat_list(pl.struct("text")))
        parts = list(Table.of(rows).parts(10_000))
    else:
        getattr(rows, f"write_{source.replace('jsonl', 'ndjson')}")(f"rows.{source}")
        parts = list(read_parts(f"rows.{source}"))
    assert PART_BYTES // 4 < max(len(part.rows) for part in parts) * 100_000 <= PART_BYTES
    assert pl.concat(part.rows for part in parts).equals(rows)


def test_score_frees_reference_cycles_after_each_part(server, request):
    class Cycle:
        pass

    cycles = weakref.WeakSet()

    def create_cycle(_):
        cycle = Cycle()
        cycle.itself = cycle
        cycles.add(cycle)

    server.fault = create_cycle
    request.addfinalizer(gc.enable)
    gc.disable()
    rubric = "name: r\ninputs: [text]\ncriteria: [{aspect: Help, description: It helps.}]\n"
    options = {"model": "simulated", "base_url": server.url, "quiet": True}
    scored = rubricate.score(write_file("r.yaml", rubric), ["It ships today."], **options)
    assert (scored["rubric_score"].count(), len(cycles)) == (1, 0)


@pytest.mark.parametrize("encoding", ["dictionary", "nested", "run-length", "list", "prefix"])
def test_parquet_that_unpacks_past_the_limit_is_rejected(encoding, monkeypatch):
    monkeypatch.setattr("rubricate.resources.limits.DATA_BYTES", 5_000_000)
    texts = pa.DictionaryArray.from_arrays(np.zeros(200, np.int32), ["x" * 100_000])
    zeros = np.zeros(1_000_000, np.int8)
    column = {
        "dictionary": texts,
        "nested": pa.ListArray.from_arrays(range(201), pa.StructArray.from_arrays([texts], ["a"])),
        "run-length": zeros,
        "list": pa.ListArray.from_arrays([0, len(zeros)], zeros),
        "prefix": texts.cast(pa.string()),
    }[encoding]
    prefix_options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    options = prefix_options if encoding == "prefix" else {}
    table = pa.table({"v": column})
    pq.write_table(table, "a.parquet", compression="zstd", store_schema=False, **options)
    with pytest.raises(InputError, match="unpacks to at least"):
        next(read_parts("a.parquet"))


def test_xlsx_that_repeats_a_shared_string_is_rejected(monkeypatch):
    monkeypatch.setattr("rubricate.resources.limits.DATA_BYTES", 5_000_000)
    path = write_grid(".xlsx", [["text"], *[["x" * 30_000]] * 200])
    assert sum(member.file_size for member in zipfile.ZipFile(path).infolist()) < 100_000
    with pytest.raises(InputError, match="holds 7 MB, and the limit is"):
        next(read_parts(path))


def test_xlsx_grid_is_measured_by_values_and_not_formats():
    for name, value in (("formatted.xlsx", None), ("stray.xlsx", 1)):
        with Workbook(name) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["text", "a"])
            sheet.write("XFD10000", value, book.add_format({"bold": True}))
    assert read_table("formatted.xlsx").strings("text") == ["a"]
    with pytest.raises(InputError, match="reach to cell XFD10000"):
        read_table("stray.xlsx")
