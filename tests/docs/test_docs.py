import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.docs import reference

pytestmark = pytest.mark.once
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_tutorials_commands_run(install, tiny_model):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL))
    env = {"MODEL": tiny_model, "SAMPLES": str(ROOT / "training" / "demo")}
    env["PATH"] = f"{Path(sys.executable).parent}:{install.env['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env=install.env | env, cwd=install.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Added 4 tasks with 16 candidates" in done.stdout
    assert re.search(r"ppo against sft\. 0 judgments; [1-9]\d* are queued", done.stdout)
    assert all((install.folder / name).stat().st_size for name in ("pairs.csv", "trl/train.parquet", "tutorial.zip"))


def test_the_reference_is_that_of_the_code():
    assert (ROOT / "docs" / "reference.md").read_text() == reference.text(), "Run `make reference`."


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert (target := page.parent / name if name else page).exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)
    assert not [x.name for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in (ROOT / "README.md").read_text()]


def test_the_manual_names_every_variable_that_is_read():
    source = "".join(path.read_text() for app in ("rankloop", "training") for path in (ROOT / app).rglob("*.py"))
    read = set(re.findall(r'"(RANKLOOP_[A-Z_]+)"', source))
    assert "RANKLOOP_HOME" in read
    assert not read - set(re.findall(r"RANKLOOP_[A-Z_]+", "".join(page.read_text() for page in PAGES)))
