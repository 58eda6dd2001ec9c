import pytest
from playwright.sync_api import expect

from rankloop.jobs.models import Job
from tests.cast import finish, load

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_folder_is_uploaded_searched_and_edited(cast, visit, violations, tmp_path):
    for name in ("one", "two"):
        (tmp_path / "docs" / name).mkdir(parents=True)
        (tmp_path / "docs" / name / "notes.txt").write_text(f"The fox, part {name}. <img src=x onerror=alert(1)>")
    (tmp_path / "docs" / "broken.pdf").write_text("x")
    page = visit(cast.admin, "corpora/")
    page.get_by_label("Name").fill("mine")
    page.get_by_label("Or a folder").set_input_files(tmp_path / "docs")
    page.get_by_label("Encoder", exact=True).fill("")
    page.get_by_role("button", name="Build the index").click()
    expect(page.locator(".badge.queued")).to_be_visible()
    expect(page.get_by_label("Encoder", exact=True)).to_have_count(0)  # or it would outlast the build, out of date
    finish(Job.objects.get())
    expect(page.get_by_label("Encoder", exact=True)).to_be_visible()
    expect(page.get_by_role("region", name="What was left out")).to_contain_text("docs/broken.pdf")
    assert violations(page) == []
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("docs/one/notes.txt").check()
    page.get_by_role("button", name="Delete the ticked documents").click()
    expect(page.locator(".badge.queued")).to_be_visible()
    finish(Job.objects.latest("id"))
    page.get_by_role("link", name="Search").click()
    page.get_by_label("Query").fill("foxes")
    page.keyboard.press("Enter")
    expect(page.locator(".hits li p")).to_have_text(["The fox, part two. <img src=x onerror=alert(1)>"] * 3)
    assert violations(page) == []


def test_a_labeler_sees_the_evidence_and_a_citation_leads_to_its_passage(cast, project, visit, violations):
    evidence = [{"text": "Filler. " * 400, "document_id": "a.pdf", "page": 3}, {"text": "<b>The fact.</b>"}]
    load(project, [{"prompt": "Why?", "evidence": evidence, "responses": ["So [2].", "So [0] [3]."]}])
    load(project, [{"prompt": "Bare", "responses": ["a[0]", "b"]}])
    page = visit(cast.one, "rank/")
    expect(page.locator("#evidence .hint").first).to_have_text("a.pdf, page 3")
    expect(page.locator(".cite.invalid")).to_have_text(["0", "3"])
    page.get_by_title("Source 2").hover()
    expect(page.locator(".cited")).to_have_text("<b>The fact.</b>")
    expect(page.locator(".cited")).to_be_in_viewport()
    assert violations(page) == []
    for key in ("a", "b", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#prompt")).to_contain_text("Bare")
    expect(page.locator("#evidence")).to_be_hidden()
    expect(page.locator(".cite")).to_have_count(0)
