from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from labeling import projects
from rankloop import commands
from rankloop.errors import Refused
from rankloop.jobs import foreground
from rankloop.jobs.models import ACTIVE
from retrieval import building, corpora, local_files
from retrieval.engine.options import DEFAULT_ENCODER, IndexOptions
from retrieval.models import Corpus


class Command(commands.Command):
    help = "Add, replace or delete a corpus's documents, and publish its new index. Creates the corpus if it is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus")
        parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="documents, rows, folders or zip files")
        parser.add_argument(
            "--delete", action="extend", nargs="+", default=[], metavar="ID", help="documents to take out"
        )
        parser.add_argument("--encoder", default="", help=f"for dense search, such as {DEFAULT_ENCODER}; or none")
        parser.add_argument("--query-encoder", default="", help="the question encoder of a DPR pair")
        parser.add_argument("--project", help="whose pages may use it (default: only those of the site's admins)")
        parser.add_argument("--encoding", default="", help="of text files that are not UTF-8, -16 or -32")
        commands.add_settings(parser, {"Settings, which the corpus keeps": IndexOptions})
        foreground.add_detach(parser)

    def run(self, **given: Any) -> Any:
        settings, files = commands.key_values(given["set"], "--set"), local_files.listed(given["paths"])
        change = building.Change(given["delete"], given["encoder"], given["query_encoder"], settings, given["encoding"])
        params, scope = building.check(change, None), given["project"] and projects.find(given["project"]).slug
        if files and not Corpus.objects.filter(name__iexact=given["corpus"]).exists():
            corpora.create(given["corpus"], "")
        corpus = corpora.find(given["corpus"], None)
        if scope:
            corpus.scope = scope
            corpus.save(update_fields=["scope"])
        earlier = list(corpora.builds(corpus).filter(state__in=ACTIVE))
        job = building.start(corpus, local_files.opened(files, corpus), params)
        if given["detach"]:
            return commands.Queued(job=job.pk)
        try:
            return foreground.run(job, earlier)
        except Refused:
            if not corpus.current and job.error and not earlier:
                corpora.delete(corpus)
            raise

    def describe(self, result: Any) -> str:
        changes = ", ".join(f"{result[x]:,} {x}" for x in ("added", "replaced", "deleted", "unchanged") if result[x])
        lines = ["{corpus}, version {version}: {documents:,} documents in {passages:,} passages.".format(**result)]
        lines += [f"Documents: {changes}."] * bool(changes)
        lines += [f"Dense search is approximate, with a recall@10 of {result['recall'] or 0:.3f}."] * bool(
            result["recall"]
        )
        lines += [
            f"{x['file']}{', line ' * bool(x['line'])}{x['line'] or ''}: {x['reason']}" for x in result["problems"]
        ]
        more = result["problem_count"] - len(result["problems"])
        return "\n".join(lines + [f"And {more:,} more."] * bool(more))
