import gzip
import io
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from rankloop.errors import Refused
from rankloop.text import tables, writers
from rankloop.text.rows import Reader

AWKWARD = 'a,"b"\nc'
ROWS = [{"prompt": AWKWARD, "id": "007"}, {"prompt": "Café; 7", "id": "7"}]
CLEAN = 'prompt,id\n"a,""b""\nc",007\nCafé; 7,7\n'
SEMICOLONS = 'prompt;id\n"a,""b""\nc";007\n"Café; 7";7\n'
COLUMNS = {"prompt": str, "id": str}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv"):
        (tmp_path / "0").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Reader(tmp_path / "0", name, lambda column: column.strip().lower() == "prompt"))

    return read


def written(file_type, rows):
    return b"".join(writers.FILE_TYPES[file_type].write(rows, COLUMNS))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "a.csv"),
        (SEMICOLONS, "a.csv"),
        ("sep=;\n" + SEMICOLONS, "a.csv"),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), "A.CSV"),
        ('prompt\tid\n"a,""b""\nc"\t007\nCafé; 7\t7\n'.encode("utf-16"), "a.txt"),
        ("Prompt,\nOur prompts, May\n,\n" + CLEAN + ",\n\n", "a.csv"),
        (CLEAN.replace("prompt,id", " prompt , id"), "a"),
        (CLEAN + "prompt,id\n", "a.csv"),
        (CLEAN.replace(",id", ", id").replace(",007", ", 007").replace(",7", ", 7"), "a.csv"),
        (gzip.compress(CLEAN.encode()), "a.csv.gz"),
        (written("xlsx", ROWS), "a.csv"),
        (gzip.compress(written("parquet", ROWS)), "a"),
    ],
    ids=lambda _: "",
)
def test_a_table_reads_the_same_however_it_was_saved(read, content, name):
    assert [row.data for row in read(content, name) if row.problem != tables.ABOVE_HEADER] == ROWS


def test_commas_in_a_single_column_are_text(read):
    assert [row.data["prompt"] for row in read('prompt\nHello, you\n"a, b"\n')] == ["Hello, you", "a, b"]


def test_plain_text_is_a_row_a_line(read):
    assert [(row.line, row.data) for row in read('"Why", she asked\n\nprompt\n', "a.txt")] == [
        (1, '"Why", she asked'),
        (3, "prompt"),
    ]


def test_broken_rows_are_reported_and_the_rest_is_read(read):
    found = read('prompt,id\nHello, you,1\n"quoted" not,2\nTotal,3\nfine,3\n"never closed,4\n')
    assert [(row.line, row.problem[:18]) for row in found] == [
        (2, "The row has more c"),
        (3, "The quotes in line"),
        (4, "A row that starts "),
        (5, ""),
        (6, "The quotes in line"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,a,a\n1,2,3", "Two columns are named 'a'"),
        ("prompt\nCafé".encode("cp1252"), "name its encoding"),
        (b"PK\x03\x04 and no more", "not a spreadsheet"),
        (b"PAR1 and no more", "not a Parquet"),
        (b"%PDF-1.7", "A PDF has no rows"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(Refused, match=message):
        read(content)


def test_every_sheet_is_read_with_its_own_line_numbers(read, monkeypatch):
    with Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("May")
        sheet.write_row(2, 1, ["Prompt", "day"])
        sheet.write_row(3, 1, [42, date(2026, 5, 1)])
    [row] = read(file.getvalue())
    assert (row.sheet, row.line, row.data["Prompt"], row.data["day"]) == ("May", 4, 42, "2026-05-01")
    monkeypatch.setattr(tables, "MAX_SHEET_BYTES", 100)
    with pytest.raises(Refused, match="unpacks to more"):
        read(file.getvalue())


@pytest.mark.once
@pytest.mark.parametrize("file_type", ["csv", "xlsx", "parquet"])
@settings(max_examples=4)  # few and long, since two of the kinds are read by a new process
@given(st.lists(st.text("=+-@' \t\n,;\"a1_x0é", min_size=1, max_size=6), min_size=60, max_size=100))
def test_any_text_comes_back_from_a_file_as_it_was(read, file_type, texts):
    rows = [{"prompt": text, "id": "x"} for text in texts]
    assert [row.data for row in read(written(file_type, rows))] == rows


def test_no_cell_is_a_formula():
    rows = [{"prompt": "=1+1", "id": "- item"}]
    assert written("csv", rows).decode().splitlines()[1] == "'=1+1,'- item"
    assert CalamineWorkbook.from_filelike(io.BytesIO(written("xlsx", rows))).get_sheet_by_index(
        0, load_merged_cells=False
    ).to_python()[1] == [
        "=1+1",
        "- item",
    ]
    assert b'"=1+1"' in written("jsonl", rows)


def test_text_too_long_for_a_cell_is_refused_and_not_cut():
    with pytest.raises(Refused, match="use CSV or Parquet"):
        written("xlsx", [{"prompt": "x" * 32_768, "id": ""}])
