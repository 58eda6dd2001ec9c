import re
from html import unescape

import pytest

from rankloop.evidence import citations
from rankloop.text.markdown import render


def shown(text):
    return unescape(re.sub("<[^>]+>", "", render(text))).strip("\n")


@pytest.mark.parametrize(
    "text",
    [
        "<note>hi</note> List<int>",
        "$5 or $6",
        "between $5-$6, or US$7 and $8",
        "def f():\n    return 1",
        "[1]: http://example.org",
        "<!-- unseen -->",
        "snake_case_name and 2 * 3 * 4",
    ],
)
def test_text_is_shown_as_written(text):
    assert shown(text) == text


def test_code_maths_and_tables_are_rendered():
    assert '<span class="k">def</span>' in render("```python\ndef f(): pass\n```")
    assert "<code>if x:\n    y\n</code>" in render("    if x:\n        y")
    assert all("<msup>" in render(text) for text in ("$x^2$", "$$\nx^2\n$$", r"\(x^2\)", r"\[x^2\]", r"so \[x^2\] is"))
    assert "<td>1</td>" in render("|a|\n|-|\n|1|")


def test_a_formula_that_cannot_be_read_is_shown_as_code():
    assert shown(r"$\frac{a}{$ and $\text{<b>x</b>}$") == r"\frac{a}{ and \text{<b>x</b>}"


def test_each_block_runs_the_way_most_of_its_letters_do():
    html = render("Python هي لغة برمجة عالية المستوى\n\nThe word مرحبا means hello")
    assert re.findall('<p dir="(.*?)"', html) == ["rtl", "ltr"]


def test_citations_are_marked_by_the_sources_and_no_character_changes():
    text = "So [0], it is [1] and [3]; see [1, 2]. `a[0]` [7](https://example.org)"
    html = render(text, [1, 2])
    marks = re.findall(r'<span class="(cite|cite invalid)" title="[^"]+">(\d)</span>', html)
    assert marks == [("cite invalid", "0"), ("cite", "1"), ("cite invalid", "3"), ("cite", "1"), ("cite", "2")]
    assert re.sub("</?span.*?>", "", html) == render(text)
    assert citations(text.partition("`")[0], [1, 2]) == ([1, 2], [0, 3])
