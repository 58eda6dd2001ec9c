"""Time and peak memory of import and export at 10,000 and 100,000 labelled tasks, and labeling during an import.

python benchmarks/large_files.py databricks-dolly-15k.jsonl
"""

import argparse
import csv
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import common
from common import Rankloop

EXPORTS = [("native", "jsonl"), ("pairs", "jsonl"), ("trl", "parquet"), ("pairs", "csv")]


def write_files(folder: Path, rows: list[dict[str, Any]]) -> list[Path]:
    import pyarrow.parquet

    wide = [
        {"prompt": row["prompt"], "user_id": row["user_id"]}
        | {f"response_{i}": text for i, text in enumerate(row["responses"], 1)}
        | {f"rank_{i}": rank for i, rank in enumerate(row["rankings"][0]["ranks"], 1)}
        for row in rows
    ]
    with (folder / "data.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, wide[0])
        writer.writeheader()
        writer.writerows(wide)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "data.parquet")
    (folder / "data.json").write_text(json.dumps(rows))
    common.write_lines(folder / "data.jsonl", rows)
    return [folder / f"data.{ending}" for ending in ("jsonl", "json", "csv", "parquet")]


def labeling_during_an_import(ours: Rankloop, folder: Path, dolly: Path) -> None:
    ours.run("import", "open", common.write_lines(folder / "open.jsonl", common.tasks(dolly, 3000)))
    with ours.serve(), ThreadPoolExecutor() as pool:
        admin, cycle = ours.api("admin", "admin"), common.api_cycle(ours.api("script"), "open")

        def by_server() -> None:
            ours.run("import", "by-server", folder / "data.jsonl", "--detach")
            while admin.json("GET", "/api/v1/projects/by-server/jobs/")["results"][0]["state"] in ("queued", "running"):
                time.sleep(1)

        ways = {"the server": by_server, "a command": lambda: ours.run("import", "by-command", folder / "data.jsonl")}
        for way, work in ways.items():
            running, times = pool.submit(work), []
            while not running.done():
                times.append(common.seconds(cycle))
                time.sleep(0.1)
            running.result()
            median, p95 = common.median_and_p95(times)
            print(f"labeling while {way} imports: median {median:.0f}, p95 {p95:.0f}, worst {max(times) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dolly", type=Path)
    dolly = parser.parse_args().dolly

    def report(work: str, size: int, outcome: tuple[Any, float, float]) -> None:
        print(f"{work:<24}{size:>9,}{outcome[1]:>8.1f} s{outcome[2]:>6.0f} MB", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (10_000, 100_000):
            ours = Rankloop(folder / f"home-{size}")
            for file in write_files(folder, list(map(common.labelled, common.tasks(dolly, size)))):
                report(f"import {file.suffix[1:]}", size, outcome := ours.run("import", file.suffix[1:], file))
                assert outcome[0]["rankings"] == size
            for shape, ending in EXPORTS:
                target = folder / f"out.{ending}"
                report(f"export {shape} {ending}", size, ours.run("export", "jsonl", "--format", shape, "-o", target))
            report("snapshot", size, ours.run("snapshot", "create", "jsonl"))
        labeling_during_an_import(ours, folder, dolly)


if __name__ == "__main__":
    main()
