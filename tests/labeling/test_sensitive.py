import pytest

from labeling.sensitive import finding
from tests.cast import exported, load


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Write to some.one@example.org today", "an email address"),
        ("Call +44 20 7946 0958.", "a phone number"),
        ("Call (202) 555-0143 or not", "a phone number"),
        ("It is 020 7946 0958", "a phone number"),
        ("key = sk-" + "aB3" * 8, "a secret key"),
        ("AKIA" + "A" * 16, "a secret key"),
        ("From 1914-1918, on 2026-05-01, 1 000 000 000 or 3.14159265358", ""),
        ("@property and a @ b, pkg@1.2.3, ISBN 978-3-16-148410-0, 192.168.100.1", ""),
        ("a risk-free-and-very-long-hyphenated-phrase", ""),
    ],
)
def test_what_is_flagged(text, found):
    assert finding(text) == found


def test_a_flagged_prompt_waits_for_review_and_can_be_kept_out(cast, project):
    load(project, [{"prompt": "Mail me@example.org", "responses": ["a", "b"], "rankings": [[1, 2]]}])
    assert "seems to hold an email address" in cast.admin.get("review/").text
    assert len(exported(project, "trl")) == 1
    assert (
        "seems to hold an email address."
        not in cast.admin.post(f"review/prompts/{project.prompts.get().pk}/", action="uphold").text
    )
    assert exported(project, "trl") == []
