from argparse import ArgumentParser
from typing import Any

from rankloop import commands
from rankloop.errors import Refused
from retrieval import corpora, searching


class Command(commands.Command):
    help = "List the corpora, list a corpus's documents, or delete a corpus."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "documents", "delete"])
        parser.add_argument("name", nargs="?")

    def run(self, **given: Any) -> Any:
        if given["action"] == "list":
            return [each.as_json() for each in corpora.visible(None)]
        if not given["name"]:
            raise Refused(f"Name the corpus: rankloop corpus {given['action']} NAME.")
        corpus = corpora.find(given["name"], None)
        if given["action"] == "documents":
            return searching.opened(corpus).listed("", 0, 2**31)[1]
        corpora.delete(corpus)
        return {"deleted": corpus.name}

    def describe(self, result: Any) -> str:
        if isinstance(result, dict):
            return f"Deleted {result['deleted']}."
        lines = (f"{x.get('corpus') or x['id']:<50} {x.get('passages', 0):>9,} passages" for x in result)
        return "\n".join(lines) or "There are none."
