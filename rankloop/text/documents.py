"""The text of a PDF, Word, HTML, Markdown or plain file. Each library is imported when its kind is met."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path, PurePosixPath

from rankloop.errors import Refused
from rankloop.text import decoding
from rankloop.text.clean import clean_text
from rankloop.text.printed import SOFT_HYPHEN, unwrapped, without_margins

MAX_PDF_BYTES = 2**30
MAX_BYTES = 2**27  # of any other kind, unpacked
PLAIN = (".txt", ".text", ".md", ".markdown", ".rst", "")
BLOCKS = "p div section article header footer aside main nav h1 h2 h3 h4 h5 h6 pre blockquote table ul ol dl figure"
SEPARATORS = dict.fromkeys(BLOCKS.split(), "\n\n") | dict.fromkeys(("br", "li", "tr", "dt", "dd"), "\n")
SEPARATORS |= dict.fromkeys(("td", "th"), " ")
UNSEEN = ("script", "style", "template", "noscript", "title", "svg")


@dataclass
class Text:
    text: str
    title: str = ""
    pages: list[int] = field(default_factory=list)  # where each starts
    warning: str = ""


def is_hidden(name: str) -> bool:
    """What editors and file managers leave in a folder."""
    parts = (part for part in PurePosixPath(name).parts if part != "..")
    return any(part.startswith((".", "~$", "__MACOSX")) or part == "Thumbs.db" for part in parts)


@contextmanager
def archive(path: Path, limit: int) -> Iterator[zipfile.ZipFile]:
    try:
        opened = zipfile.ZipFile(path)
    except decoding.ZIP_ERRORS:
        raise Refused("The file is damaged, encrypted, or not of the kind that its name says.") from None
    with opened:
        size = sum(member.file_size for member in opened.infolist())
        if size > limit or size > max(2**24, decoding.MAX_GZIP_RATIO * path.stat().st_size):
            raise Refused(f"The file unpacks to {size / 2**20:,.0f} MiB, which is past the limit.")
        # zipfile unpacks a block of bzip2 whole, whatever size the member claims, and 1 KiB can hold 1 GiB.
        if any(member.compress_type == zipfile.ZIP_BZIP2 for member in opened.infolist()):
            raise Refused("The file is packed with bzip2, which is not read; pack it in the usual way, Deflate.")
        yield opened


def _pdf(path: Path) -> Text:
    import pypdfium2 as pdfium

    pages, scanned = [], []
    try:
        with closing(pdfium.PdfDocument(path)) as document:
            for number, page in enumerate(document, 1):
                with closing(page):
                    # PDFium marks a hyphen that ends a line, and takes the line break out.
                    text = re.sub("[\x02\ufffe]", f"{SOFT_HYPHEN}\n", page.get_textpage().get_text_bounded())
                    if not text.strip() and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned.append(str(number))
                pages.append(text)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise Refused(
            "The PDF is encrypted; save it without a password." if locked else "The PDF is damaged."
        ) from None
    pages = [clean_text(unwrapped(page)) + "\n\n" for page in without_margins(pages)]
    if scanned and not "".join(pages).strip():
        raise Refused("The PDF is scanned: it has pictures and no text. Run OCR on it first.")
    listed = ", ".join(scanned[:20]) + ", …" * (len(scanned) > 20)
    warning = f"These pages are scanned and were left out: {listed}." if scanned else ""
    return Text("".join(pages), "", [0, *accumulate(map(len, pages[:-1]))], warning)


def _html(source: bytes | str) -> Text:
    from bs4 import BeautifulSoup, NavigableString, ParserRejectedMarkup, Tag

    try:
        page = BeautifulSoup(source, "html.parser")
    except ParserRejectedMarkup:
        raise Refused("The HTML is damaged.") from None
    parts: list[str] = []
    waiting: list[tuple[object, bool]] = [(page, False)]  # with whether its spacing is kept
    while waiting:
        node, kept = waiting.pop()
        if isinstance(node, Tag) and node.name not in UNSEEN:
            gap, kept = (SEPARATORS.get(node.name, ""), True), kept or node.name == "pre"
            waiting += [gap, *((child, kept) for child in reversed(node.contents)), gap] if node.contents else [gap]
        elif type(node) in (str, NavigableString):
            parts.append(str(node) if kept else re.sub(r"\s+", " ", str(node)))
    text = re.sub(r"\n\s*\n ?", "\n\n", "".join(parts)).strip()
    return Text(clean_text(text), clean_text(" ".join(page.title.get_text().split())) if page.title else "")


def _web_page(path: Path) -> Text:
    with path.open("rb") as file, decoding.unpacked(file) as stream:
        source = stream.read(MAX_BYTES)
        if stream.read(1):
            raise Refused(f"The file unpacks to more than the limit of {MAX_BYTES // 2**20:,} MiB; split it.")
    return _html(source)


def _docx(path: Path) -> Text:
    import mammoth

    with archive(path, MAX_BYTES), path.open("rb") as file:
        try:
            return _html(mammoth.convert_to_html(file, convert_image=lambda _: []).value)
        except Exception:  # mammoth lets through whatever its parsers raise
            raise Refused("The Word file is damaged.") from None


def _plain(path: Path, encoding: str) -> Text:
    with path.open("rb") as file, decoding.unpacked(file) as stream, decoding.open_text(stream, encoding) as lines:
        text = lines.read(MAX_BYTES + 1)
    if "\0" in text or len(text) > MAX_BYTES:
        raise Refused("The file is not text, or is too long.")
    heading = re.match(r"\s*# +(.+)", text)
    return Text(clean_text(text), clean_text(heading[1].strip()) if heading else "")


def read(path: Path, name: str, encoding: str = "") -> Text:
    suffix = decoding.suffix(name)
    if path.stat().st_size > (limit := MAX_PDF_BYTES if suffix == ".pdf" else MAX_BYTES):
        raise Refused(f"The file is larger than the limit of {limit // 2**20:,} MiB; split it.")
    if suffix == ".pdf":
        found = _pdf(path)
    elif suffix == ".docx":
        found = _docx(path)
    elif suffix in (".html", ".htm", ".xhtml"):
        found = _web_page(path)
    elif suffix in PLAIN:
        found = _plain(path, encoding)
    else:
        raise Refused(f"{suffix[:20]} files are not read; save it as PDF, DOCX, HTML, Markdown, text or JSON Lines.")
    if not found.text.strip():
        raise Refused("The file has no text.")
    return found
