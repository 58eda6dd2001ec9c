"""The labeling cycle and every page at 10,000 and at 1,000,000 tasks, with none and with nine in ten finished.

    python benchmarks/large_project.py databricks-dolly-15k.jsonl

Each size has an install of its own on SQLite; they are measured in turns. It needs 10 GB of disk.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import common
from common import Client, Rankloop

PAGES = (
    "./ rank/ write/ ask/ history/ prompts/ prompts/?q=nowhere prompts/?state=held_back prompts/500/ rankings/ "
    "rankings/?q=nowhere rankings/?labeler=crew-3 import/ generate/ export/ snapshots/ quality/ review/ runs/ "
    "runs/new/all/ jobs/ people/ settings/"
)
CREW = 20
# What that many submits would leave, written directly: through the API it would take an hour.
FINISH = f"""
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {CREW - 1})
INSERT INTO labeling_labeler (id, project_id, name, number, excluded, paused, gold_since, gold_done)
SELECT 100 + i, 1, 'crew-' || i, 100 + i, 0, 0, datetime(), 0 FROM n;
CREATE TEMP TABLE chosen AS SELECT id FROM labeling_task
WHERE taken = 0 AND json_array_length(candidate_ids) = 4 AND id <= (SELECT MAX(id) * 0.9 FROM labeling_task);
INSERT INTO labeling_assignment (task_id, labeler_id, state, shown, skip_reason, created_at)
SELECT id, 100 + id % {CREW}, 'done', '[["a",0],["b",1],["c",2],["d",3]]', '', datetime() FROM chosen;
INSERT INTO labeling_ranking
  (uid, assignment_id, status, seconds, extra, created_at, project_id, task_id, labeler_id, ranks, all_bad, comment)
SELECT id, id, 'current', 30, '{{}}', datetime('now', -(id % 60) || ' days'), 1, task_id, labeler_id, '[1,2,3,4]', 0, ''
FROM labeling_assignment WHERE labeler_id >= 100;
INSERT INTO labeling_comparison (ranking_id, chosen_id, rejected_id, tie)
SELECT r.id, a.value, b.value, 0 FROM labeling_ranking r JOIN labeling_task t ON t.id = r.task_id,
  json_each(t.candidate_ids) a, json_each(t.candidate_ids) b WHERE a.key < b.key AND r.labeler_id >= 100;
UPDATE labeling_task SET taken = 1, done = 1 WHERE id IN chosen;
DELETE FROM labeling_figures;
"""


def wait_for_figures(api: Client) -> float:
    began = time.perf_counter()
    for name in ("stats", "quality"):
        while api.json("GET", f"/api/v1/projects/large/{name}/")["data"] is None:
            assert time.perf_counter() - began < 600, "the job did not finish; see the server's log"
            time.sleep(0.5)
    return time.perf_counter() - began


def measure(installs: dict[int, Rankloop], stage: str) -> None:
    small, large = installs
    print(f"\n{stage:<28}{small:>12,}{large:>12,}")
    waits = [wait_for_figures(install.api("admin", "admin")) for install in installs.values()]
    print(f"{'figures, by their jobs':<28}{waits[0]:>10.1f} s{waits[1]:>10.1f} s")
    work = {}
    for size, install in installs.items():
        # The admin has the history of one of the crew, once there is one.
        admin = install.browser("crew-0" if "nine" in stage else "admin", "admin")
        work[size] = {
            "next + submit, API": common.api_cycle(install.api("script"), "large"),
            "next + submit, page": common.page_cycle(install.browser("person"), "large"),
            **{page: partial(admin.send, "GET", f"/projects/large/{page.lstrip('./')}") for page in PAGES.split()},
        }
    for name in work[small]:
        times = common.interleaved({str(size): work[size][name] for size in installs}, 4, 40 if "+" in name else 4)
        first, second = (common.median_and_p95(each)[0] for each in times.values())
        print(f"{name:<28}{first:>9.1f} ms{second:>9.1f} ms{second / first:>7.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dolly", type=Path)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        installs = {size: Rankloop(Path(name, str(size))) for size in (10_000, given.tasks)}
        for size, install in installs.items():
            file = common.write_lines(Path(name, "data.jsonl"), common.tasks(given.dolly, size, characters=200))
            _, taken, megabytes = install.run("import", "large", file)
            print(f"import of {size:,}: {taken:.1f} s, {megabytes:.0f} MB", flush=True)
            file.unlink()
            servers.enter_context(install.serve())
        measure(installs, "none finished")
        for install in installs.values():
            with closing(sqlite3.connect(install.home / "rankloop.sqlite3", timeout=60)) as database:
                database.executescript(FINISH)
        measure(installs, "nine in ten finished")


if __name__ == "__main__":
    main()
