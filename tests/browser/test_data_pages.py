from playwright.sync_api import expect

from rankloop.jobs.models import Job
from tests.cast import exported, finish


def test_the_preview_is_corrected_before_anything_is_stored(cast, project, visit, violations, tmp_path):
    (tmp_path / "export.csv").write_bytes("Our prompts\n\nAsked;Who\nCafé?;007\n;8\n".encode("cp1252"))
    page = visit(cast.researcher, "import/")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "export.csv")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("name its encoding")
    page.get_by_label("Encoding").fill("cp1252")
    page.keyboard.press("Enter")
    expect(page.locator("#preview")).to_contain_text("Map the column")
    page.get_by_label("Prompt", exact=True).select_option("Asked")
    expect(page.locator("#preview tbody tr").first).to_contain_text("Café?")
    page.get_by_label("User ID").select_option("Who")
    expect(page.locator("#preview tbody tr").first).to_contain_text("007")
    assert (violations(page), Job.objects.count()) == ([], 0)

    page.get_by_role("button", name="Import").click()
    expect(page.locator(".badge")).to_have_text("queued")
    finish(Job.objects.get())
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert '"line":5' in download.value.path().read_text()
    assert [row["user_id"] for row in exported(project)] == ["007"]


def test_the_api_reference_needs_no_other_site(cast, visit, live_server):
    page = visit(cast.researcher, "/api/v1/docs/")
    expect(page.get_by_text("/api/v1/projects/{slug}/next/")).to_be_visible()
    loaded = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert {address.startswith(live_server.url) for address in loaded} == {True}
