import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

import transformers

from benchmarks.survive import disk, jobs, labeling
from benchmarks.survive.setups import Laptop, Team

FAULTS = {
    "kills": labeling.kills,
    "jobs": jobs.killed,
    "servers": labeling.servers,
    "twice": jobs.twice,
    "hosts": jobs.hosts,
    "disk": disk.full,
    "load": labeling.load,
}
NEED_SERVERS = ("servers", "hosts", "load")


def main() -> None:
    parser = argparse.ArgumentParser(description="Needs PostgreSQL's programs, redis-server, weed and unshare.")
    parser.add_argument("--fault", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--setup", nargs="+", choices=["laptop", "team"], default=["laptop", "team"])
    transformers.logging.set_verbosity_error()  # it makes the tiny models
    transformers.logging.disable_progress_bar()
    given, failed = parser.parse_args(), False
    for kind in given.setup:
        for fault in (each for each in given.fault if kind == "team" or each not in NEED_SERVERS):
            print(f"\n{kind}: {fault}", flush=True)
            began = time.monotonic()
            with tempfile.TemporaryDirectory() as folder, {"laptop": Laptop, "team": Team}[kind](Path(folder)) as setup:
                try:
                    for line in FAULTS[fault](setup):
                        print(f"  {line}", flush=True)
                    print(f"  Held, in {time.monotonic() - began:.0f} s.", flush=True)
                except Exception:
                    failed = True
                    print(f"  DID NOT HOLD\n{traceback.format_exc()}{setup.logs()}", flush=True)
    sys.exit(failed)


main()
