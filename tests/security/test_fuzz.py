"""Damaged files and hostile Markdown. FUZZ_TIMES=100 tries a hundred times as many."""

import io
import os
import zipfile
from html import unescape
from random import Random

import pyarrow as pa
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from labeling.formats.writing import FORMATS
from labeling.importing.files import Options, Pass
from rankloop import uploads
from rankloop.errors import Refused
from rankloop.jobs.models import Job
from rankloop.ml.process import Channel
from rankloop.text import binary
from rankloop.text.decoding import check_encoding
from rankloop.text.markdown import render
from retrieval.engine.reading import Files
from tests.cast import finish
from tests.engine.test_documents import zipped
from tests.security import mutants
from tests.security.markup import dangers, dangers_on_page

TIMES = int(os.environ.get("FUZZ_TIMES", "1"))
seeds = st.integers(0, 2**64).map(Random)
DIRECTORY, END = b"PK\1\2", b"PK\5\6"  # of a zip file
MARKDOWN = [
    *(
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "<svg onload=x>",
        "<style>",
        "<!--",
        "-->",
        "<![CDATA[",
    ),
    *(
        "[a](",
        "![a](",
        "[a]: ",
        "](",
        ")",
        "<",
        ">",
        "javascript:x",
        "JaVa&#9;script&colon;x",
        "data:text/html,x",
        "//a.test",
    ),
    *(
        "http://a.test/a.png",
        "vbscript:x",
        ' "',
        '"',
        "' onclick='x",
        '" onclick="x',
        "&lt;",
        "&#60;",
        "&#x3c;",
        "&quot;",
    ),
    *("$", "$$", r"\(", r"\)", r"\[", r"\]", "{", "}", "^", "_", "&", "\\", r"\frac", r"\left", r"\right", r"\sqrt["),
    *(rf"\{name}{{" for name in ["text", "href", "style", "class", "color", "unicode", "hspace", "fbox", "mathbf"]),
    *(
        r"\begin{matrix}",
        r"\end{matrix}",
        r"\newcommand{\a}{",
        r"\def\a{",
        r"\a",
        r"\verb|",
        "</math>",
        "<mglyph src=x>",
    ),
    *("```", "```html\n", "```python ", "~~~", "`", "\n", "\n\n", "    ", "|a|\n|-|\n|", "> ", "- ", "9. ", "# ", "*"),
    *("[1]", "[1, 99]", " (1)", "x", "מ", "\0", "\u202e", "<table", "</table>"),
]


def times(count):
    return settings(max_examples=count * TIMES)


def hostile_markdown(random):
    text = "".join(random.choices(MARKDOWN, k=random.randint(1, 12)))
    return random.choice(["{}", "{}", "${}$", "$$\n{}\n$$", "[a]({})", "```{}\nx\n```"]).format(text)


def read_prompts(path, name, content, encoding=""):
    path.write_bytes(content)
    return list(Pass([uploads.File(name, path)], Options(encoding=encoding), lambda _: None))


def read_documents(path, name, content, encoding=""):
    path.write_bytes(content)
    check_encoding(encoding or "utf-8")
    files = Files({"files": [(name, path)], "encoding": encoding}, Channel(lambda _: None))
    found = list(files)
    assert found or files.problems
    assert all("\0" not in text and text.encode() is not None for each in found for text in each[:3])
    return found, files.problems


def import_by_page(person, name, content, encoding=""):
    """Upload, preview and import; then see, label and export what came of it. Returns the job, if it got that far."""

    def page(response):
        assert response.status_code == 200
        assert not dangers_on_page(response.text)
        return response

    shown = page(person.post("import/", file=SimpleUploadedFile(name, content)))
    if not shown.redirect_chain:  # an empty file
        return None
    asked = {"upload": shown.redirect_chain[-1][0].split("/")[-2]} | ({"encoding": encoding} if encoding else {})
    assert person.api("post", "imports/preview/", asked).status_code in (200, 400)
    if (started := person.api("post", "imports/", asked)).status_code == 400:
        assert "no text encoding named" in started.json()["detail"]
        return None
    job = finish(Job.objects.get(pk=started.json()["id"]))
    assert not job.active, job.log()
    assert "A fault" not in job.error, job.log()
    page(person.get(f"jobs/{job.pk}/"))
    if prompt := person.project.prompts.first():
        for path in (f"prompts/{prompt.pk}/", "prompts/", "rankings/", "review/", "quality/", "leaderboard/"):
            page(person.get(path))
        assert person.api("get", f"prompts/{prompt.pk}/").status_code == 200
        task = person.script("next", next={"kind": "rank"}).json()["task"] or {"prompt": [], "candidates": []}
        assert not dangers("".join(each["html"] for each in task["prompt"] + task["candidates"]))
        for query in ({"format": name, "type": kind} for name, each in FORMATS.items() for kind in each.file_types):
            if query["type"] == "jsonl" or query["format"] == "pairs":
                exported = person.api("get", "export/", query)
                assert exported.status_code in (200, 400)
                exported.getvalue()
    return job


@pytest.mark.once
def test_the_files_that_are_damaged_were_valid(tmp_path):
    for rows in mutants.PROMPTS.values():
        (path := tmp_path / "file").write_bytes(mutants.WRITERS["jsonl"](rows))
        assert list(Pass([uploads.File("a.jsonl", path)], Options(), lambda row: pytest.fail(row["reason"])))
    for name, content in mutants.whole_documents().items():
        assert read_documents(path, name, content)[0]


@pytest.mark.once
@times(40)
@given(seeds)
def test_a_damaged_file_of_prompts_gives_records_or_a_refusal(tmp_path, random):
    try:
        records = read_prompts(tmp_path / "file", *mutants.prompt_file(random))
    except Refused as refusal:
        records, _ = [], str(refusal).encode()
    assert all(record.messages[-1]["content"].strip() for record in records)


@pytest.mark.once
@times(30)
@given(seeds)
def test_a_damaged_document_gives_text_or_a_problem(tmp_path, random):
    name, content, encoding = mutants.document_file(random)
    read_documents(tmp_path / "file", name, content, "" if encoding == "hex" else encoding)


def test_text_that_looks_like_script_is_imported_and_stays_text(cast):
    label = {"labeler": mutants.SCRIPT, "comment": mutants.SCRIPT, "ratings": [{mutants.SCRIPT: mutants.SCRIPT}] * 2}
    row = dict.fromkeys(("prompt", "user_id", "source", "evidence", "demonstrations"), mutants.SCRIPT)
    row |= {"responses": [{"text": mutants.SCRIPT + x, "model": mutants.SCRIPT} for x in "ab"]}
    rows = [row | {"rankings": [label | {"ranks": [1, 2]}]}, row | {"prompt": "Why?"}, {"split": mutants.SCRIPT} | row]
    job = import_by_page(cast.admin, "<img src=x onerror=a>.jsonl", mutants.WRITERS["jsonl"](rows))
    assert [job.result[name] for name in ("prompts", "rankings", "tasks", "rejected_rows")] == [2, 1, 1, 1]


@times(6)
@given(seeds)
def test_a_damaged_file_is_previewed_imported_shown_and_exported_without_a_fault(cast, random):
    admin = cast.admin
    with transaction.atomic():
        import_by_page(admin, *mutants.prompt_file(random))
        transaction.set_rollback(True)


def _overwritten(content, mark, offset, new):
    at = content.rindex(mark) + offset
    return content[:at] + new + content[at + len(new) :]


def _workbook_of_one_text_many_times():
    with zipfile.ZipFile(io.BytesIO(mutants.WRITERS["xlsx"]([{"prompt": "LONG"}]))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    strings, sheet = "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"
    rows = b'<row><c t="s"><v>1</v></c></row>' * 2_000 + b"</sheetData>"
    members[strings] = members[strings].replace(b"LONG", b"x" * 10**6)
    return zipped(members | {sheet: members[sheet].replace(b"</sheetData>", rows)})


def _parquet_of_one_text_many_times():
    texts = pa.DictionaryArray.from_arrays([0] * 2_000, ["x" * 900_000])
    table = pa.table({"prompt": pa.ListArray.from_arrays([0, len(texts)], texts)})
    parquet.write_table(table, file := io.BytesIO(), store_schema=False, compression="zstd")
    return file.getvalue()


@pytest.mark.once
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (_workbook_of_one_text_many_times, "GiB to read"),
        (_parquet_of_one_text_many_times, "GiB to read"),
        (lambda: _overwritten(mutants.WRITERS["xlsx"]([{"prompt": "a"}]), DIRECTORY, 6, b"\xf4"), ""),
        (lambda: b"prompt" + b"," * 200_000 + b"prompt\na", "Two columns are named 'prompt'"),
    ],
    ids=["2 GB in a workbook", "2 GB in Parquet", "a zip version from the future", "200,000 columns"],
)
def test_files_that_once_broke_the_preview(cast, monkeypatch, make, said):
    monkeypatch.setattr(binary, "MEMORY", 2**29)
    shown = cast.researcher.post("import/", file=SimpleUploadedFile("a.csv", make()))
    assert shown.context["rows"] if not said else said in unescape(shown.text)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.zip", _overwritten(zipped({"a.txt": "x"}), DIRECTORY, 46, b"\0"), "damaged"),
        ("a.zip", _overwritten(zipped({"a.txt": "x"}), END, 16, b"\xff\xff"), "damaged"),
        ("a.zip", _overwritten(zipped({"a.txt": "x" * 99}), DIRECTORY, 10, b"\x0e"), "damaged"),
        ("a.zip", zipped({"folder/": ""}), "no files"),
        ("a.jsonl", b'{"title": "T", "paragraphs": []}', "no `text`"),
    ],
    ids=["a member with no name", "a member before the file's start", "not LZMA", "no member", "an empty article"],
)
def test_documents_that_once_broke_a_build_or_went_unreported(tmp_path, name, content, said):
    found, [problem] = read_documents(tmp_path / "file", name, content)
    assert (found, said in problem["reason"]) == ([], True)


@pytest.mark.once
@pytest.mark.parametrize(
    "text",
    ["$$a\n\n" * 19_000, ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 150 + "\n") * 60],
    ids=["formulas that never end", "two million empty cells"],
)
def test_markdown_that_would_take_minutes_is_shown_as_it_is(text):
    assert render(text) == f'<p dir="auto">{text}</p>'


@pytest.mark.once
@times(200)
@given(seeds)
def test_no_markdown_runs_script_or_loads_anything(random):
    assert not dangers(render(hostile_markdown(random), random.choice([None, [1]])))


@pytest.mark.once
@pytest.mark.parametrize(
    "html", ["<ScRiPt>", "<p onclick=x>", '<a href=" java\tscript:x">', "<img src=//a.test>", '<mi href="//a.test">']
)
def test_the_check_of_markup_finds_what_it_is_for(html):
    assert dangers(html)
    assert dangers_on_page(html)
