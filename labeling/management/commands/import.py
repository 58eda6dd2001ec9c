from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from labeling import projects
from labeling.importing import hub
from labeling.importing import job as importing
from labeling.importing.files import Options, Pass, Rejected, dry_run
from labeling.models import Project
from rankloop import commands, uploads
from rankloop.errors import Refused
from rankloop.jobs import foreground
from rankloop.jobs.models import Job
from rankloop.text.decoding import check_size

COUNTS = ("prompts", "tasks", "rankings", "comparisons", "demonstrations")
NOTHING = {"prompts": 0, "rankings": 0, "held_back": 0}
LISTED = 10


def _rejections(job: Job) -> dict[str, Any]:
    """Of a job that has ended; one that failed before its first row has no report."""
    path = importing.report(job)
    return {"project": job.scope, "report": path and str(path), "rejected": list(importing.rejected_rows(job))}


class Command(commands.Command):
    help = "Add prompts, responses and labels from files. Creates the project if it is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "files", nargs="+", metavar="FILE", help="files, or one data set on the Hub as hf:owner/name"
        )
        parser.add_argument("--dry-run", action="store_true", help="say what the files hold, and store nothing")
        parser.add_argument("--strict", action="store_true", help="store nothing if any row is bad")
        parser.add_argument("--split", default="", help="train, validation or test, for rows that name none")
        parser.add_argument("--map", action="append", default=[], metavar="FIELD=COLUMN", help="read a field elsewhere")
        parser.add_argument("--encoding", default="", help="if it is not UTF-8, -16 or -32; for example cp1252")
        foreground.add_detach(parser)

    def run(self, **given: Any) -> Any:
        options = Options(
            given["split"], given["strict"], commands.key_values(given["map"], "--map"), given["encoding"]
        )
        dataset = hub.check_name(given["files"][0]) if hub.PREFIX.match(given["files"][0]) else ""
        if dataset and given["files"][1:]:
            raise Refused("Import a data set from the Hub by itself.")
        files = [] if dataset else [uploads.File(path.name, path) for path in map(Path, given["files"])]
        for file in files:
            check_size(file.path.stat().st_size, file.name)
        if given["dry_run"]:
            return self.look(given["project"], files or hub.download(dataset, lambda line, *_: self.say(line)), options)
        with ExitStack() as stack:
            opened = [(file.name, stack.enter_context(file.path.open("rb"))) for file in files]
            project, created = projects.find_or_create(given["project"])
            job = importing.start(
                project, options, upload=uploads.stage(project.slug, opened) if files else "", dataset=dataset
            )
        if given["detach"]:
            return commands.Queued(job=job.pk)
        try:
            result = foreground.run(job)
        except Refused:
            if self.json:
                self.show(NOTHING | _rejections(job))
            if created and not project.prompts.exists():
                project.delete()
            raise
        return result | _rejections(job)

    def look(self, name: str, files: list[uploads.File], options: Options) -> None:
        rejected: list[Rejected] = []
        rows = Pass(files, options, lambda row: rejected.append({k: v for k, v in row.items() if k != "row"}))
        project = Project.objects.filter(slug=projects.slug_of(name)).first() or Project()
        self.show(dry_run(rows, project) | {"rejected": rejected, "dry_run": True})
        rows.check()

    def describe(self, result: Any) -> str:
        counts = ", ".join(f"{result[name]:,} {name}" for name in COUNTS if name in result)
        lines = [f"{'The files hold' if 'dry_run' in result else 'Added'} {counts}."]
        if result["held_back"]:
            lines.append(
                f"Held back from labeling, as duplicates or over a user's cap: {result['held_back']:,} prompts."
            )
        if result.get("flagged"):
            lines.append(
                f"Flagged for review, for an email address, phone number or key: {result['flagged']:,} prompts."
            )
        if result.get("already_present"):
            lines.append(f"Already in the project: {result['already_present']:,} labels.")
        lines += [f"Left out: {count:,} {what}." for what, count in result["left_out"].items()]
        if users := result.get("users_in_two_splits"):
            lines.append(f"Given splits put these user IDs in more than one: {', '.join(users[:LISTED])}.")
        if rejected := result["rejected"]:
            lines.append(
                f"Rejected: {len(rejected):,} rows" + (f", kept in {result['report']}" if "report" in result else "")
            )
            lines += [f"  {row['file']}, line {row['line']}: {row['reason']}" for row in rejected[:LISTED]]
        return "\n".join(lines)
