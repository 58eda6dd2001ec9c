"""Markdown that anyone wrote, as HTML that runs no script, loads nothing and hides none of the text."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.texmath import texmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES
from pygments.util import ClassNotFound

from rankloop.evidence import CITATION

MAX_CHARACTERS = 100_000  # longer text is shown as it is
MAX_FORMULA = 2_000
# So is text past these. A table's short rows are filled up with cells, and each open `$$` searches all later lines.
MAX_TOKENS, MAX_SEARCHED_LINES = 100_000, 2_000_000
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
DISPLAY_MATHS = re.compile(rf"\\\[(.{{1,{MAX_FORMULA}}}?)\\\]|\$\$([^$]{{1,{MAX_FORMULA}}})\$\$", re.DOTALL)
LETTER = re.compile(r"[^\W\d_]")

HTML = "p a em strong s code pre span div ul ol li blockquote hr br h1 h2 h3 h4 h5 h6 table thead tbody tr th td"
MATHML = (
    "math mi mn mo mrow ms mspace mtext msub msup msubsup mfrac msqrt mroot mover munder munderover "
    "mtable mtr mtd mstyle mpadded menclose"
)
_cleaner = nh3.Cleaner(
    tags={*HTML.split(), *MATHML.split()},
    attributes={
        "*": {"dir"},
        "a": {"href"},
        "ol": {"start"},
        "span": {"title"},
        "math": {"display"},
        "mi": {"mathvariant"},
        "mo": {"stretchy", "fence", "form", "accent"},
        "mfrac": {"linethickness"},
    },
    allowed_classes={"span": {*STANDARD_TYPES.values(), "cite", "invalid"}, "div": {"wide"}},
    url_schemes={"http", "https", "mailto"},
    # Wide blocks scroll, and what scrolls must be within the keyboard's reach.
    set_tag_attribute_values={"a": {"target": "_blank"}, "div": {"tabindex": "0"}},
    link_rel="noopener noreferrer nofollow",
)


def _highlight(code: str, language: str, _attributes: str) -> str:
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    return highlight(code, lexer, HtmlFormatter(nowrap=True))


def _maths(_renderer: Any, tokens: Sequence[Token], index: int, _options: Any, _env: Any) -> str:
    token = tokens[index]
    inline = token.type == "math_inline"
    try:
        formula = convert(token.content, display="inline" if inline else "block") if _short(token) else None
    except Exception:  # latex2mathml raises many kinds, with no common base
        formula = None
    # It passes tags through as they are, and the cleaner would then hide them.
    if formula is None or re.search(r"<[a-zA-Z/!][^<>]*>", token.content):
        formula = f"<code>{escape(token.content)}</code>"
    label = f" ({escape(token.info)})" if token.info else ""
    return f'<div class="wide">{formula}{label}</div>' if token.block else formula


def _short(token: Token) -> bool:
    return len(token.content) <= MAX_FORMULA


def _display_maths(state: StateInline, silent: bool) -> bool:
    """Models often open a displayed formula in mid-paragraph, where the plugins' block rules do not look."""
    if not (found := DISPLAY_MATHS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("math_inline_double", "math", 0).content = found[1] or found[2]
    state.pos = found.end()
    return True


def _text(_renderer: Any, tokens: Sequence[Token], index: int, _options: Any, env: Any) -> str:
    """Where an answer has sources, the numbers in its citations are marked. No character is added or taken."""

    def number(found: re.Match[str]) -> str:
        valid = int(found[0]) in env["sources"]
        marks = f'class="cite" title="Source {found[0]}"' if valid else 'class="cite invalid" title="No such source"'
        return f"<span {marks}>{found[0]}</span>"

    text = escapeHtml(tokens[index].content)
    return text if env["sources"] is None else CITATION.sub(lambda found: re.sub("[0-9]+", number, found[0]), text)


class _TooMuch(Exception):
    pass


def _within_limit(state: StateBlock, *_: object) -> bool:
    if len(state.tokens) > MAX_TOKENS:
        raise _TooMuch
    return False


def _paragraphs(state: StateCore) -> None:
    """A tight list's items get paragraphs too, since those keep their line breaks."""
    for token in state.tokens:
        token.hidden = False


def _directions(state: StateCore) -> None:
    """Each block runs the way most of its letters do, so a Latin word at its start does not turn it round."""
    if not RIGHT_TO_LEFT.search(state.src):
        return
    lines = state.src.split("\n")
    for token in state.tokens:
        if token.nesting == 1 and token.map:
            text = " ".join(lines[slice(*token.map)])
            mostly = 2 * len(RIGHT_TO_LEFT.findall(text)) > len(LETTER.findall(text))
            token.attrSet("dir", "rtl" if mostly else "ltr")


# Without `newline`, a paragraph keeps its line breaks and indents. `reference` would swallow lines.
# Without `image`, a picture is a link, so that nothing is fetched.
_parser = MarkdownIt("js-default", {"highlight": _highlight, "maxNesting": 20}).disable(
    ["newline", "reference", "image"]
)
_parser.use(texmath_plugin, delimiters="brackets")
_parser.use(dollarmath_plugin, allow_space=False, allow_digits=False)  # "$5 or $6" is money
_parser.inline.ruler.after("text", "display_maths", _display_maths)
_parser.block.ruler.before("table", "limit", _within_limit)
_parser.core.ruler.push("paragraphs", _paragraphs)
_parser.core.ruler.push("directions", _directions)
_parser.add_render_rule("text", _text)
for _kind in ("math_inline", "math_inline_double", "math_single", "math_block", "math_block_label", "math_block_eqno"):
    _parser.add_render_rule(_kind, _maths)


def render(text: str, sources: Sequence[int] | None = None) -> str:
    try:
        if len(text) > MAX_CHARACTERS or text.count("$$") * text.count("\n") > MAX_SEARCHED_LINES:
            raise _TooMuch
        html = _parser.render(text, {"sources": sources})
    except _TooMuch:
        return f'<p dir="auto">{escape(text)}</p>'
    html = html.replace("<table", '<div class="wide"><table').replace("</table>", "</table></div>")
    return _cleaner.clean(html)  # last, since it is what makes the rest safe
