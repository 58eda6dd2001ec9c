import gzip
import io
import json
import zipfile

import docx
import pytest
from fpdf import FPDF
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rankloop.errors import Refused
from rankloop.text.printed import unwrapped
from retrieval.engine.index import Index


def pdf(*pages, password=None):
    made = FPDF()
    made.set_font("helvetica")
    for text in pages:
        made.add_page()
        made.multi_cell(80, text=text) if text else made.image(Image.new("L", (9, 9)))
    if password:
        made.set_encryption("owner", password)
    return bytes(made.output())


def word():
    made, file = docx.Document(), io.BytesIO()
    made.add_paragraph("Badgers dig & <sleep>.")
    made.add_table(1, 2).rows[0].cells[1].text = "Otters"
    made.add_picture(io.BytesIO(Image.new("L", (9, 9))._repr_png_()))
    made.save(file)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def texts(made):
    return {each["id"]: each["text"].strip() for each in Index(made.folder).documents.to_pylist()}


def test_each_kind_of_file(indexed):
    page = "<meta charset=cp1252><title>Café</title><style>p{}</style><p>Her<b>ons</b>\n wade<br>here<!--x--><li>One"
    made = indexed(
        {
            "a.PDF": pdf("Foxes hunt at night.", "Owls hoot in the long, dark nights of the winter months."),
            "b.docx": word(),
            "c.html": page.encode("cp1252"),
            "c.html.gz": gzip.compress(b"<p>Packed"),
            "d.md": b"# Moles\n\nThey tunnel.",
            "e.txt": "Crème\r\nbrûlée".encode("utf-16"),
            "f.zip": zipped({"../up/g.txt": "Newts", "__MACOSX/._g.txt": "x", "dir/": ""}),
        }
    )
    assert made.problems == []
    assert texts(made) == {
        "../up/g.txt": "Newts",
        "a.PDF": "Foxes hunt at night.\n\nOwls hoot in the long, dark nights of the winter months.",
        "b.docx": "Badgers dig & <sleep>.\n\nOtters",
        "c.html": "Herons wade\nhere\nOne",
        "c.html.gz": "Packed",
        "d.md": "# Moles\n\nThey tunnel.",
        "e.txt": "Crème\nbrûlée",
    }
    assert [(hit["page"], hit["text"][:9]) for query in ("fox", "winter") for hit in made.search(query)] == [
        (1, "Foxes hun"),
        (2, "Owls hoot"),
    ]
    assert [hit["title"] for hit in made.search("cafe moles")] == ["Moles", "Café"]


def test_a_bad_file_is_named_and_stops_nothing_else(indexed):
    bad = {
        "scan.pdf": (pdf(None), "scanned"),
        "half.pdf": (pdf("Readable.", None), "pages are scanned and were left out: 2"),
        "locked.pdf": (pdf("Secret", password="pw"), "encrypted"),
        "cut.pdf": (pdf("Text")[:200], "damaged"),
        "cut.docx": (word()[:3000], "damaged"),
        "other.docx": (zipped({"a": "b"}), "damaged"),
        "old.txt": ("Crème".encode("cp1252"), "name its encoding"),
        "empty.md": (b" \n", "no text"),
        "photo.png": (b"\x89PNG", "not read"),
        "program": (b"\x7fELF\x02\x01\x01\0", "not text"),
        "bomb.zip": (zipped({"a.txt": "a" * 2**25}), "past the limit"),
        "rows.jsonl": (b'{"_id": "x", "text": "kept"}\n{"_id": "x", "text": "another"}', "earlier document"),
        "more.jsonl": (b'{"_id": "y", "title": "T", "abstract": "A"}', "no `text`"),
        "torn.jsonl": (b'{"_id": "z", "te', "not valid JSON"),
    }
    made = indexed({name: content for name, (content, _) in bad.items()})
    assert {each["file"]: bad[each["file"]][1] in each["reason"] for each in made.problems} == dict.fromkeys(bad, True)
    assert texts(made) == {"half.pdf": "Readable.", "x": "kept"}
    assert texts(indexed({"old.txt": bad["old.txt"][0]}, encoding="cp1252")) == {"old.txt": "Crème"}
    with pytest.raises(Refused, match=r"Nothing could be used\. scan\.pdf"):
        indexed({"scan.pdf": bad["scan.pdf"][0]})


ARTICLE = {"title": "Red_fox", "paragraphs": [{"context": "It hunts.", "qas": []}, {"context": "It sleeps."}]}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"data": [ARTICLE], "version": "1.1"}).encode(),
        gzip.compress(json.dumps({"version": "v2.0", "data": [ARTICLE]}, indent=2).encode()),
        json.dumps(ARTICLE).encode(),
    ],
)
def test_squads_layout(indexed, content):
    made = indexed({"dev.json": content})
    assert (texts(made), made.problems) == ({"Red_fox:1": "It hunts.", "Red_fox:2": "It sleeps."}, [])


def test_rows_as_people_save_them(indexed):
    table = "\ufeffMy corpus\r\n\r\nID;Title ;Text\r\n007;T;a fox\r\n7;;42\r\n".encode()
    assert texts(indexed({"c.csv": table})) == {"007": "a fox", "7": "42"}
    assert texts(indexed({"c.jsonl": b'{"id": 7, "contents": "x"}\n\n{"text": "y"}'})) == {"7": "x", "c.jsonl:2": "y"}


def test_a_pdfs_paragraphs_are_joined_and_its_headings_lists_and_tables_are_not(indexed):
    text = """Opening hours
The reading room is open to members of the Northern Society and to their guests on every day but Monday.
Bring along:
- a card with your name and the address where you live
- a pencil, since pens are not allowed in there
1. Ring the bell at the side door of the house
2. Wait
Adults, for a year of borrowing 40
Children, for a year of borrowing 20"""
    assert texts(indexed({"a.pdf": pdf(text)})) == {"a.pdf": text}


@pytest.mark.parametrize(
    ("printed", "whole"),
    [
        ("图书馆每天早上九点开门下午五点关门，\n周一休息。", "图书馆每天早上九点开门下午五点关门，周一休息。"),
        ("도서관은 매일 아침 아홉 시에 문을\n엽니다.", "도서관은 매일 아침 아홉 시에 문을 엽니다."),
        ("a word that is bro\u00ad\nken", "a word that is broken"),
        ("total = price * count + postage;\nreturn total;", None),
    ],
)
def test_lines_are_joined_as_their_script_is_written(printed, whole):
    assert unwrapped(printed) == (whole or printed)


@given(st.lists(st.text("ab A1.-,茶", max_size=40)).map("\r\n".join))
def test_joining_lines_changes_only_spacing(page):
    assert "".join(unwrapped(page).split()) == "".join(page.split())


def test_a_pdf_loses_its_page_numbers_and_running_head_and_no_other_number(indexed):
    book = pdf(*(f"Field guide\n{bird}\n{page}" for page, bird in enumerate(("Owls", "Wrens", "Terns"), 7)))
    bills = [f"{'Unpaid' if total == 95 else 'Paid'}\nTotal\n{total}" for total in (40, 12, 95, 96)]
    assert texts(indexed({"book.pdf": book, "bills.pdf": pdf(*bills)})) == {
        "book.pdf": "Field guide\nOwls\n\nWrens\n\nTerns",
        "bills.pdf": "\n\n".join(bills),
    }
