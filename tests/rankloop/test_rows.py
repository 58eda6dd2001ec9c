import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankloop.errors import Refused
from rankloop.text import decoding, json_rows, rows
from rankloop.text.clean import clean

ROWS = [{"prompt": "Café\u2028中"}, {"prompt": "b", "n": [1, {"x": None}]}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
values = st.recursive(st.none() | st.integers() | st.text(), lambda v: st.lists(v) | st.dictionaries(st.just("k"), v))


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.jsonl", encoding=""):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(rows.Reader(tmp_path / name, name, bool, encoding))

    return read


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.rstrip("\n"),
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        "\n \n" + LINES.replace("\n", "\n\n"),
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("utf-16-be"),
        gzip.compress(LINES.encode("utf-16")),
        json.dumps(ROWS),
        f"```json\n{json.dumps(ROWS, indent=2)}\n```\n",
        json.dumps(ROWS, indent=2).encode("utf-8-sig"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
    ids=lambda _: "",
)
def test_json_reads_the_same_however_it_was_saved(read, content):
    assert [row.data for row in read(content)] == ROWS


@given(st.lists(st.fixed_dictionaries({"a": values}), min_size=1, max_size=4), st.sampled_from([None, 1]))
def test_an_array_reads_the_same_wherever_its_blocks_end(read, monkeypatch, data, indent):
    monkeypatch.setattr(json_rows, "BLOCK", 7)
    assert [row.data for row in read(json.dumps(data, indent=indent), "data.json")] == clean(data)


@given(st.binary(max_size=40) | st.text('[]{}",:1a\n\\', max_size=20))
def test_any_bytes_give_rows_or_a_refusal(read, content):
    try:
        found = read(content)
    except Refused as refusal:
        found = [decoding.Row(1, problem=str(refusal))]
    assert all(row.line >= 1 and (row.problem or row.data == clean(row.data)) for row in found)


def test_a_bad_line_is_passed_on_with_its_number_and_text(read):
    found = read('{"a": 1}\n\n{"a": \n{"a": 1, "a": 2}\n' + '{"a":' * 5000 + "\n")
    assert [(row.line, row.problem[:22]) for row in found] == [
        (1, ""),
        (3, "This is not valid JSON"),
        (4, "The key 'a' is repeate"),
        (5, "The JSON is nested mor"),
    ]
    assert found[1].data == '{"a":'


def test_rows_of_an_array_know_their_lines(read):
    assert [row.line for row in read(json.dumps([{"a": 1}, {"a": 2}], indent=1))] == [2, 5]


def test_another_encoding_is_refused_until_it_is_named(read):
    content = '{"prompt": "Café"}'.encode("cp1252")
    with pytest.raises(Refused, match="name its encoding"):
        read(content)
    assert read(content, encoding="cp1252")[0].data == {"prompt": "Café"}
    with pytest.raises(Refused, match="no text encoding named"):
        decoding.check_encoding("zip")


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_FILE_BYTES", "larger than"), ("MAX_UNPACKED_BYTES", "unpacks to"), ("MAX_ROW_CHARACTERS", "longer than")],
)
def test_past_a_limit_the_file_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(decoding, limit, 20)
    with pytest.raises(Refused, match=message):
        read(gzip.compress(LINES.encode()))


def test_a_file_that_was_cut_short_says_so(read):
    with pytest.raises(Refused, match="cut short"):
        read(gzip.compress(LINES.encode())[:-10])
    with pytest.raises(Refused, match="starts on line 5"):
        read(json.dumps(ROWS, indent=1)[:-10])


def test_a_small_file_that_unpacks_enormously_is_refused(read):
    with pytest.raises(Refused, match="400 times its size"):
        read(gzip.compress((b" " * 100_000 + b"\n") * 300))
