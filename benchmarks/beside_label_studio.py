"""Labeling, import and export beside Label Studio, on 10,000 tasks at K=4. Both run as installed, on SQLite.

python -m venv /tmp/peer && /tmp/peer/bin/pip install label-studio==1.23.2
python benchmarks/beside_label_studio.py /tmp/peer/bin/label-studio databricks-dolly-15k.jsonl
"""

import argparse
import json
import secrets
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import common
from common import Client, Rankloop, seconds

CONFIG = """<View>
<Text name="p" value="$prompt"/><List name="items" value="$items"/><Ranker name="rank" toName="items"/>
</View>"""
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DATABASE_URL": "",
}


def result(order: list[str]) -> dict[str, Any]:
    return {
        "result": [{"from_name": "rank", "to_name": "items", "type": "ranker", "value": {"ranker": {"rank": order}}}]
    }


def peer_task(row: dict[str, Any]) -> dict[str, Any]:
    items = [{"id": str(i), "title": "", "body": text} for i, text in enumerate(row["responses"])]
    orders = (sorted(map(str, range(len(items))), key=lambda i: r["ranks"][int(i)]) for r in row.get("rankings", []))
    return {"data": {"prompt": row["prompt"], "items": items}, "annotations": list(map(result, orders))}


def import_by_api(api: Client, project: str, file: Path) -> None:
    api.json("POST", "/api/v1/projects/", {"name": project})
    base = f"/api/v1/projects/{project}"
    job = api.json("POST", f"{base}/imports/", api.upload(f"{base}/uploads/", file))
    while job["state"] != "succeeded":
        assert job["state"] in ("queued", "running"), job
        time.sleep(0.1)
        job = api.json("GET", f"{base}/jobs/{job['id']}/")


def compare(peer: Client, ours: Rankloop, rows: list[dict[str, Any]], folder: Path, repeats: int) -> None:
    admin = ours.api("admin", "admin")
    times: dict[str, list[float]] = {}

    def note(name: str, value: float) -> None:
        times.setdefault(name, []).append(value)

    projects = {}
    for repeat in range(repeats):
        for kind, own in (("plain", rows), ("labelled", list(map(common.labelled, rows)))):
            file, body = common.write_lines(folder / "data.jsonl", own), json.dumps(list(map(peer_task, own))).encode()
            pk = projects[kind] = peer.json("POST", "/api/projects/", {"title": kind, "label_config": CONFIG})["id"]
            note(f"import {kind}|peer", seconds(lambda: peer.send("POST", f"/api/projects/{pk}/import", body)))  # noqa: B023
            note(f"import {kind}|API", seconds(lambda: import_by_api(admin, f"api-{kind}-{repeat}", file)))  # noqa: B023
            note(f"import {kind}|command", ours.run("import", f"{kind}-{repeat}", file)[1])
        began = time.perf_counter()
        theirs = peer.send("GET", f"/api/projects/{projects['labelled']}/export?exportType=JSON")
        note("export|peer", time.perf_counter() - began)
        began = time.perf_counter()
        exported = admin.send("GET", f"/api/v1/projects/labelled-{repeat}/export/")
        note("export|API", time.perf_counter() - began)
        note("export|command", ours.run("export", f"labelled-{repeat}", "-o", folder / "out.jsonl")[1])
        assert len(json.loads(theirs)) == exported.count(b'"ranks"') == len(rows)
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, value in medians.items():
        work, _, way = name.partition("|")
        print(f"{work:<18}{way:<9}{value:>8.2f} s{medians[f'{work}|peer'] / value:>8.1f}x")

    # Not timed: a check that our importer reads the real export.
    (folder / "theirs.json").write_bytes(theirs)
    assert ours.run("import", "theirs", folder / "theirs.json")[0]["rankings"] == len(rows)

    def peer_cycle() -> None:
        task = peer.json("GET", f"/api/projects/{projects['plain']}/next/")
        peer.send(
            "POST", f"/api/tasks/{task['id']}/annotations/", result([item["id"] for item in task["data"]["items"]])
        )

    cycles = {
        "peer": peer_cycle,
        "API": common.api_cycle(ours.api("script"), "plain-0"),
        "page": common.page_cycle(ours.browser("person"), "plain-0"),
    }
    found = {name: common.median_and_p95(own) for name, own in common.interleaved(cycles, 10, 20).items()}
    for name, (median, p95) in found.items():
        print(f"{'next + submit':<18}{name:<9}{median:>7.1f} ms{found['peer'][0] / median:>8.1f}x   p95 {p95:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("label_studio", type=Path)
    parser.add_argument("dolly", type=Path)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, port, token = Path(name), common.free_port(), secrets.token_hex(20)
        command = [given.label_studio, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
        command += ["--data-dir", folder / "peer", "--username", "bench@example.org", "--password", token]
        command += ["--user-token", token, "--enable-legacy-api-token"]
        ours = Rankloop(folder / "ours")
        env = OFFLINE | {"XDG_DATA_HOME": name}  # it makes a folder there, whatever --data-dir says
        with common.serving(command, env, port, "/health", folder / "peer.log") as theirs, ours.serve() as start:
            print(f"first start: Label Studio {theirs:.1f} s, Rankloop {start:.1f} s, {theirs / start:.1f}x")
            rows = list(common.tasks(given.dolly, given.tasks))
            compare(Client(port, Authorization=f"Token {token}"), ours, rows, folder, given.repeats)


if __name__ == "__main__":
    main()
