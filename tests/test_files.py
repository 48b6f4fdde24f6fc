from pathlib import Path

import polars as pl
import pytest

from rubricate.evaluators.errors import InputError
from rubricate.resources.files import read_yaml
from rubricate.resources.readers import read_table
from rubricate.resources.writers import WRITERS, write_table

ROWS = {"text": ['a, "b"\nc', "안녕하세요"], "score": [4, 2]}
CLEAN = 'text,score\n"a, ""b""\nc",4\n안녕하세요,2\n'


def cells(source):
    table = read_table(source, ["text", "score"])
    return {"text": table.strings("text"), "score": list(map(int, table.strings("score")))}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_comes_back_as_it_was_written(suffix):
    write_table(pl.DataFrame(ROWS).iter_slices(1), Path(f"rows[1]{suffix}"))
    assert cells(f"rows[1]{suffix}") == ROWS


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",s", ";s").replace(",4", ";4").replace(",2", ";2"),
        CLEAN.replace("text,score", " TEXT , Score"),
        "Graded notes, spring, final\n\n" + CLEAN,
        CLEAN.replace(",4\n", ",4\n\n,\n") + " , \n",
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(saved):
    Path("rows.CSV").write_bytes(saved.encode())
    assert cells("rows.CSV") == ROWS


def test_a_sheet_with_a_title_keeps_its_row_numbers():
    from xlsxwriter import Workbook

    with Workbook("rows.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Read me first")
        book.add_worksheet("Blank")
        sheet = book.add_worksheet()
        sheet.write("A2", "Graded notes")
        for at, row in enumerate([list(ROWS), *zip(*ROWS.values(), strict=True)], 3):
            sheet.write_row(at, 0, row)
    assert cells("rows.xlsx") == ROWS
    assert read_table("rows.xlsx", ["text"]).numbers == [5, 6]


def test_hugging_face_data_sets(tmp_path):
    import datasets

    datasets.Dataset.from_dict(ROWS).save_to_disk("saved")
    (tmp_path / "repository").mkdir()
    pl.DataFrame(ROWS).write_parquet("repository/test.parquet")
    assert cells("saved") == cells(f"hf:{tmp_path}/repository@test") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,score\nfine,1\nwell, no,2\n", "a.csv, row 3: 3 cells under a header of 2"),
        ("a.csv", b'text,score\nfine,1\n"open,2\nmore,3\n', "a.csv, row 3: a quotation mark"),
        ("a.csv", "text,score\ncafé,1\n".encode("cp1252"), "a.csv, line 2: this is not UTF-8"),
        ("a.csv", b"text,text\na,b\n", "two columns named 'text'"),
        ("a.csv", b"", "has no rows"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": NaN}\n', "a.jsonl, line 3: .*Write null"),
        ("a.json", b'[\n{"text": "a"},\n]', "a.json, line 3: .*trailing comma"),
        ("a.xlsx", b"text", "a.xlsx is not a valid .xlsx file"),
        ("a.doc", b"", "unknown format"),
        ("a.csv", None, "Cannot read a.csv: No such file"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        cells(name)


def test_a_spreadsheet_is_given_no_formula():
    rows = pl.DataFrame({"=text": ["=1+1", "@SUM(A1)", "-3.5", "007"]})
    rows = rows.with_columns(rubric_score=pl.lit("1"), rubric_missing=pl.lit("no"))
    write_table([rows], Path("out.csv"))
    write_table([rows], Path("out.xlsx"))
    first_cells = [line.split(",")[0] for line in Path("out.csv").read_text().split()]
    assert first_cells == ["'=text", "'=1+1", "'@SUM(A1)", "-3.5", "007"]
    assert read_table("out.csv").rows.equals(rows)
    assert pl.read_excel("out.xlsx").equals(rows)


def test_yaml_keeps_no_as_text_and_refuses_a_repeated_key():
    Path("a.yaml").write_text("levels: {1: No, 5: Yes}\n")
    assert read_yaml(Path("a.yaml")) == {"levels": {1: "No", 5: "Yes"}}
    Path("a.yaml").write_text("label: a\nlabel: b\n")
    with pytest.raises(InputError, match="line 2: 'label' is set twice"):
        read_yaml(Path("a.yaml"))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_read_in_parts_is_the_same_file(suffix, monkeypatch):
    rows = pl.DataFrame({"text": [f"line\n{number}" for number in range(25)]})
    write_table([rows], path := Path(f"rows{suffix}"))
    whole = read_table(path)
    monkeypatch.setattr("rubricate.resources.readers.PART_ROWS", 2)
    monkeypatch.setattr("rubricate.resources.limits.BATCH_ROWS", 3)
    in_parts = read_table(path)
    assert in_parts.rows.equals(rows)
    assert in_parts.numbers == whole.numbers


def test_a_key_or_a_type_may_first_appear_in_a_late_part(monkeypatch):
    Path("rows.jsonl").write_text('{"a": 1, "b": null}\n{"a": 1.5, "b": "x", "c": [2]}\n')
    monkeypatch.setattr("rubricate.resources.readers.PART_ROWS", 1)
    monkeypatch.setattr("rubricate.resources.limits.BATCH_ROWS", 1)
    table = read_table("rows.jsonl")
    assert [table.strings(name) for name in "abc"] == [["1", "1.5"], ["", "x"], ["", "[2]"]]


def test_a_few_lines_of_aliases_cannot_fill_the_memory():
    lines = [f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}*k{n}]" for n in range(12)]
    Path("a.yaml").write_text("\n".join(["k0: &k0 [x]", *lines]))
    with pytest.raises(InputError, match="once its aliases are written out"):
        read_yaml(Path("a.yaml"))


@pytest.mark.parametrize(
    ("name", "read", "size"), [("a.yaml", read_yaml, 10**7), ("a.csv", read_table, 10**10)]
)
def test_a_file_past_the_limit_is_refused_unread(name, read, size):
    with Path(name).open("wb") as sparse:
        sparse.truncate(size)
    with pytest.raises(InputError, match="the limit is"):
        read(Path(name))


def test_a_cell_past_the_limit_is_named():
    Path("a.csv").write_text(f"text\nshort\n{'x' * 4_000_001}\n")
    with pytest.raises(InputError, match="row 3: column 'text' has over"):
        read_table("a.csv")
