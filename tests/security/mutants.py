"""Valid files of every format, and damaged copies of them."""

import copy
import csv
import gzip
import io
import json
import re
import zipfile
from functools import cache

import pyarrow as pa
from pyarrow import parquet
from xlsxwriter import Workbook

from tests.engine.test_documents import pdf, word, zipped

SCRIPT = '"><script>alert(1)</script><img src=//example.org/a onerror=alert(1)>[a](javascript:alert(1))'
USER, BOT = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}
OTHER = BOT | {"content": "No."}
ARTICLE = {"title": "T", "paragraphs": [{"context": "c", "qas": [{"question": "q", "answers": [{"text": "c"}]}]}]}
LABEL = {"labeler": "a", "status": "current", "seconds": 3, "guidelines_version": 1, "created_at": "2026-01-02T03:04Z"}
PROMPTS = {
    "native": [
        {
            "prompt": [USER],
            "user_id": "007",
            "source": "s",
            "split": "train",
            "released": False,
            "report": "",
            "tasks": [[0, 2]],
            "evidence": [{"text": "e", "title": "t", "document_id": "d", "page": 1}],
            "responses": [{"text": "a [1]", "model": "m", "seed": 1, "sampling": {"t": 1}, "passages": [1]}, "b", "c"],
            "rankings": [
                {"ranks": [1, 2, None], "ratings": [{"helpful": True}, {"overall": 3}, None], "shown": [1, 0], **LABEL},
                {"ranks": [2, 1, None], "all_bad": True, "comment": "c", "ranking_id": "rl_" + "0" * 32},
            ],
            "demonstrations": [{"text": "d", **LABEL}],
        }
    ]
    * 2,
    "pairs": [
        {"ranking_id": "rl_" + "1" * 32, "prompt": [USER], "chosen": a, "rejected": b, "tie": False, "k": 3, **LABEL}
        | {"chosen_model": "m", "chosen_ratings": {"overall": 7}}
        for a, b in ("ab", "ac", "bc")
    ],
    "trl": [{"chosen": [USER, BOT], "rejected": [USER, OTHER]}, {"prompt": "p", "completion": "c", "label": False}],
    "hh": [{"chosen": "\n\nHuman: Why?\n\nAssistant: So.", "rejected": "\n\nHuman: Why?\n\nAssistant: No."}],
    "openai": [{"input": {"messages": [USER]}, "preferred_output": [BOT], "non_preferred_output": [OTHER]}],
    "sharegpt": [{"system": "s", "conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]}],
    "alpaca": [{"instruction": "i", "input": "x", "output": [{"type": "text", "text": "o"}], "history": [["q", "a"]]}],
    "ultrafeedback": [
        {"instruction": "i", "completions": [{"response": r, "annotations": {"truth": {"Rating": r}}} for r in "15"]}
    ],
    "nectar": [{"prompt": "p", "answers": [{"answer": "a", "rank": 1, "model": "m"}, {"answer": "b", "rank": 2}]}],
    "wide": [
        {"prompt": "p", "response_a": "a", "response_b": "b", "rank_a": 1, "rank_b": 2, "winner": ""},
        {"prompt": "q", "response_a": "a", "response_b": "b", "rank_a": None, "rank_b": None, "winner": "tie"},
    ],
    "long": [{"prompt": "p", "response": text, "rank": rank, "labeler": "a"} for rank, text in enumerate("abc", 1)],
    "label_studio": [
        {
            "id": 1,
            "data": {"prompt": "p", "items": [{"id": "x", "body": "a"}, {"id": "y", "body": "b"}]},
            "annotations": [
                {"completed_by": {"id": 1}, "lead_time": 2, "result": [{"type": kind, "value": value}]}
                for kind, value in (("ranker", {"ranker": {"rank": ["y", "x"]}}), ("pairwise", {"selected": "left"}))
            ],
        }
    ],
    "oasst": [
        {"message_id": "1", "role": "prompter", "text": "q", "user_id": "u", "deleted": False},
        *({"message_id": f"r{n}", "parent_id": "1", "role": "assistant", "text": f"{n}", "rank": n} for n in (0, 1)),
        {
            "message_tree_id": "2",
            "prompt": {"message_id": "2", "role": "prompter", "text": "r"}
            | {"replies": [{"message_id": "3", "role": "assistant", "text": "a", "rank": 0}]},
        },
    ],
    "squad": [ARTICLE],
}
DOCUMENTS = {"beir": [{"_id": f"{n}", "title": "T", "text": f"Fox {n}"} for n in range(3)], "squad": [ARTICLE]}
VALUES = [
    *(None, True, False, 0, -1, 2, 1.5, 2**31, 2**63, -(2**63), 10**17, 10**400, 1e308, float("nan"), float("inf")),
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "x" * 300,
        "²",
        "nan",
        "1e999",
        "[",
        "[]",
        '{"role": 1}',
        '[{"text": 1}]',
        "=1+1",
        SCRIPT,
    ),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59", "judge", "labeler", "labeler-1", "test", "assistant", "../a"),
    *(
        [],
        {},
        [[]],
        [{}],
        [None],
        [1, 1],
        [0, 1],
        {"items": 1},
        {"text": SCRIPT},
        USER,
        [BOT],
        json.loads("[" * 97 + "]" * 97),
    ),
]
PIECES = [
    *(
        b"\0",
        b"\xff\xff\xff\xff",
        b"\xff\xff\xff\x7f",
        b"\0\0\0\0",
        b'"',
        b"\n",
        b"\r",
        b",",
        b";",
        b"\t",
        b"[",
        b"{",
        b"<",
    ),
    *(b"\\ud800", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"9" * 5000, b"[" * 3000, b"<b>" * 3000, b"&#x110000;", b"<![x"),
    SCRIPT.encode(),
]
NUMBERS = [b"", b"0", b"-1", b"99", b"65536", b"1048576", b"4294967295", b"1e308", b"9" * 30]
ENCODINGS = ["cp1252", "utf-16", "utf-32", "utf-7", "gb18030", "unicode_escape", "idna", "punycode", "undefined", "hex"]


def _table(rows):
    names = list({name: None for row in rows for name in row})
    return [
        names,
        *([x if isinstance(x := row.get(name, ""), str) else json.dumps(x) for name in names] for row in rows),
    ]


def _encoded(text):
    return text.encode(errors="surrogatepass")


def _delimited(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(_table(rows))
    return _encoded(text.getvalue().replace("null", ""))


def _workbook(rows):
    with Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(_table(rows)):
            sheet.write_row(number, 0, [ascii(x) if "\ud800" in x else x.replace("null", "") for x in row])
        sheet.write_row(0, len(row), ["day"])
        sheet.write_number(1, len(row), 46000.5, book.add_format({"num_format": "yyyy-mm-dd"}))
    return file.getvalue()


def _parquet(rows):
    try:
        table = pa.Table.from_struct_array(pa.array(rows))
        parquet.write_table(table, file := io.BytesIO(), compression="none")
    except (pa.ArrowException, ValueError, TypeError, OverflowError):  # a column of mixed types
        return _encoded("\n".join(map(json.dumps, rows)))
    return file.getvalue()


WRITERS = {
    "jsonl": lambda rows: _encoded("\n".join(map(json.dumps, rows))),
    "json": lambda rows: _encoded(json.dumps(rows, indent=1)),
    "csv": _delimited,
    "tsv": lambda rows: _delimited(rows, "\t"),
    "xlsx": _workbook,
    "parquet": _parquet,
}


@cache
def whole_documents():
    page = b"<meta charset=utf-8><title>T</title><h1>Foxes &amp; owls</h1><pre> a</pre><table><tr><td>1</table><!--c-->"
    files = {"a.pdf": pdf("Foxes hunt.", None), "a.docx": word(), "a.html": page, "a.md": b"# Moles\n\nThey tunnel."}
    return files | {"a.zip": zipped({"in/a.md": files["a.md"], "b.html": page, "c.jsonl": b'{"text": "Newts"}'})}


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def changed_rows(random, rows):
    """Values replaced, removed or brought in from another format, at any depth."""
    rows = json.loads(json.dumps(rows))
    for _ in range(random.randint(1, 3)):
        if not (places := [each for row in rows for each in _places(row)]):
            break
        holder, key = random.choice(places)
        if (draw := random.random()) < 0.7:
            holder[key] = copy.deepcopy(random.choice(VALUES))
        elif draw < 0.8:
            del holder[key]
        elif isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        else:
            other, name = random.choice(list(_places(random.choice(random.choice(list(PROMPTS.values()))))))
            holder[str(name)] = copy.deepcopy(other[name])
    return rows


def changed_bytes(random, content):
    if content.startswith(b"PK") and random.random() < 0.6:  # else the checksums turn nearly every change away
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = random.choice([name for name in members if not re.search("theme|docProps|Effects|custom", name)])
        return zipped(members | {name: changed_bytes(random, members[name])})
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 5])):
        at, draw = random.randrange(len(content) + 1), random.random()
        if draw < 0.35:
            content[at : at + 1] = random.randbytes(1)
        elif draw < 0.55 and (number := re.compile(rb"[0-9]+").search(content, at)):
            content[slice(*number.span())] = random.choice(NUMBERS)
        elif draw < 0.85:
            piece = random.choice(PIECES)
            content[at : at + random.choice([0, len(piece)])] = piece
        elif draw < 0.95:
            content[at : at + random.randint(0, 40)] = content[random.randint(0, at) : at][:200]
        else:
            del content[at:]
    return bytes(content)


def _file(random, formats, whole):
    if random.random() < len(whole) / (len(whole) + 6):
        name = random.choice(list(whole))
        content = changed_bytes(random, whole[name])
    else:
        rows, kind = random.choice(list(formats.values())), random.choice(["jsonl", "jsonl", *WRITERS])
        by_value = random.random() < (0.7 if kind == "jsonl" else 0.4)
        content = WRITERS[kind](changed_rows(random, rows)) if by_value else changed_bytes(random, WRITERS[kind](rows))
        name = f"a.{kind}"
    if random.random() < 0.1:
        name, content = f"{name}.gz", gzip.compress(content, mtime=0)
        content = changed_bytes(random, content) if random.random() < 0.5 else content
    return name, content, random.choice(ENCODINGS) if random.random() < 0.1 else ""


def prompt_file(random):
    """A name, the content, and the encoding that the user names."""
    return _file(random, PROMPTS, {"a.txt": "Why?\nCafé?\n".encode()})


def document_file(random):
    return _file(random, DOCUMENTS, whole_documents())
