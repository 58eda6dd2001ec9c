import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.waiting import eventually

LONG = 180_000


@pytest.mark.once_on_postgresql
def test_from_signing_in_to_ranking_the_trained_policys_candidates(install, tiny_model, new_page, tmp_path):
    """Against real processes: on PostgreSQL the jobs go through Redis to a separate worker."""
    _, address = install.serve()
    install.json("model", "add", "tiny", tiny_model)
    page = new_page(base_url=address)
    page.goto(install.json("user", "add", "boss", "--role", "admin")["link"])

    def go(*links):
        for link in links:
            page.get_by_role("link", name=link, exact=True).first.click()

    def press(button):
        page.get_by_role("button", name=button, exact=True).click()

    def succeeded():
        expect(page.locator(".badge.succeeded, .badge.failed").first).to_have_text("succeeded", timeout=LONG)

    def settings(**values):
        page.get_by_text("Settings", exact=True).last.click()
        for name, value in values.items():
            page.get_by_label(name, exact=True).fill(str(value))

    def rank(*keys):
        go("Start ranking")
        expect(page.locator("#task")).to_be_visible()
        with page.expect_response("**/submit/"):
            for key in (*keys, "Enter"):
                page.keyboard.press(key)

    def export():
        go("Data", "Export")
        page.get_by_label("pairs:").check()
        with page.expect_download() as download:
            press("Download")
        rows = map(json.loads, download.value.path().read_bytes().splitlines())
        return [row for row in rows if row["seconds"] is not None]

    go("New project")
    page.get_by_label("Name", exact=True).fill("Loop")
    press("Create")
    go("Import a file")
    rows = [*tiny.records(), {"prompt": "Fresh", "split": "train", "responses": ["aaa", "az", "za"]}]
    page.get_by_label("File", exact=True).set_input_files(tiny.write_lines(tmp_path / "data.jsonl", rows))
    press("Continue")
    press("Import")
    succeeded()
    rank("a", "b", "Shift+C")
    assert sorted(row["tie"] for row in export()) == [False, False, True]

    (tmp_path / "text.txt").write_text("the quick brown fox " * 100)
    for method in ("SFT", "Reward model", "PPO-ptx"):
        go("Runs", "New run", method)
        if method == "PPO-ptx":
            page.get_by_label("Or upload one").set_input_files(tmp_path / "text.txt")
            settings(episodes=16, max_new_tokens=8)
        expect(page.locator("#forecast")).to_contain_text(re.compile(r"\d+ / 3 (demonstrations|rankings|prompts)"))
        press("Launch")
    expect(page.locator(".heading")).to_contain_text("PPO-ptx from loop-sft-1, scored by loop-rm-1")
    succeeded()
    expect(page.get_by_role("img", name="KL", exact=True).locator("canvas")).to_be_visible()
    expect(page.locator(".samples tbody tr")).to_have_count(3)
    with page.expect_download() as download:
        go("Download")
    assert "loop-ppo-1/model.safetensors" in zipfile.ZipFile(download.value.path()).namelist()

    go("Clone")
    expect(page.get_by_label("episodes", exact=True)).to_have_value("16")
    page.get_by_label("Reward model", exact=True).fill("tiny")
    expect(page.locator("#forecast")).to_contain_text("tiny is a language model, and a reward model is needed")
    go("Runs")
    for name in ("loop-sft-1", "loop-ppo-1"):
        page.get_by_label(f"Compare {name}").check()
    press("Compare the ticked runs")
    expect(page.get_by_role("img", name="Response length", exact=True)).to_contain_text("loop-sft-1, validation")

    go("loop-ppo-1", "Generate candidates with it")
    settings(limit=1, max_new_tokens=8)
    press("Generate")
    succeeded()
    rank("1", "2", "3", "4")
    assert [row["chosen_model"] for row in export()].count("loop-ppo-1") == 6


@pytest.mark.once
def test_the_demo_opens_a_sample_project_and_fills_it_with_tasks(install, tiny_model, new_page):
    demo = install.start("demo", "--port", 0, "--no-browser", "--model", tiny_model)
    page = new_page()
    page.goto(eventually(lambda: re.search(r"http://127\.0\.0\.1:\S+", demo.output()))[0])
    expect(page.get_by_role("heading", level=1)).to_have_text("Sample project (model-written)")
    page.get_by_role("link", name="Start ranking").click()
    expect(page.locator("#responses .card")).to_have_count(4, timeout=LONG)
    splits = install.json("stats", "demo")["splits"]
    assert min(splits[split][name] for split in ("train", "validation") for name in ("rankings", "demonstrations")) >= 8
    demo.terminate()
    assert demo.wait(60) == 0
