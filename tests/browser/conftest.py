import os
import shutil
from pathlib import Path

import pytest
from django.conf import settings
from playwright.sync_api import expect, sync_playwright

# Chromium would otherwise call its maker's servers at every start.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
AXE = Path(__file__).parent.parent / "vendor" / "axe-core" / "axe.min.js"

expect.set_options(timeout=15_000)


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright:
        names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
        path = next(filter(None, map(shutil.which, (*names, playwright.chromium.executable_path))), None)
        if not path:
            pytest.skip("Chromium is not installed; run `.venv/bin/playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def new_page(chromium):
    """Pages in browsers of their own. An error in a script, or anything the CSP had to block, fails the test."""
    contexts, errors = [], []

    def new_page(**options):
        contexts.append(chromium.new_context(**{"viewport": {"width": 1440, "height": 900}} | options))
        contexts[-1].on("weberror", lambda error: errors.append(error.error))
        contexts[-1].on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        return contexts[-1].new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def visit(live_server, new_page, project):
    def visit(person, path, **options):
        page = new_page(base_url=f"{live_server.url}/projects/{project.slug}/", **options)
        name = settings.SESSION_COOKIE_NAME
        page.context.add_cookies([{"name": name, "value": person.browser.cookies[name].value, "url": live_server.url}])
        page.goto(path or "./")
        if path in ("rank/", "write/"):
            expect(page.locator("#task")).to_be_visible()
        return page

    return visit


@pytest.fixture(scope="session")
def violations():
    source = AXE.read_text()

    def violations(page, only=None):
        if not page.evaluate("'axe' in window"):
            page.evaluate(source)
        options = {"resultTypes": ["violations"], "preload": False} | ({"runOnly": only} if only else {})
        found = page.evaluate("options => axe.run(options)", options)["violations"]
        return [(v["id"], v["nodes"][0]["html"][:200]) for v in found if v["impact"] in ("serious", "critical")]

    return violations
