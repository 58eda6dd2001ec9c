import textwrap
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.errors import Refused
from rankloop.evidence import origin
from rankloop.text.clean import clean_text
from retrieval import corpora, searching
from retrieval.engine.options import METHODS


class Command(commands.Command):
    help = "Search a corpus."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus")
        parser.add_argument("query", nargs="?")
        parser.add_argument(
            "--queries", type=Path, metavar="FILE", help="JSON Lines of _id and text, or one query a line"
        )
        parser.add_argument("--method", choices=METHODS, default="", help="default: hybrid with an encoder, else bm25")
        parser.add_argument("--reranker", default="", metavar="MODEL", help="a cross-encoder that reorders the hits")
        parser.add_argument("-k", type=int, default=10, help="passages for each query (default: 10)")

    def run(self, **given: Any) -> Any:
        if (given["query"] is None) == (given["queries"] is None):
            raise Refused("Give a query or --queries FILE, one of the two.")
        corpus, how = corpora.find(given["corpus"], None), [given["method"], given["k"]]
        how.append(searching.reranker_location(given["reranker"], None))
        if not given["queries"]:
            return searching.search(corpus, [clean_text(given["query"])], *how)[0]
        from retrieval.engine import judgments

        queries = judgments.queries(given["queries"], given["queries"].name)
        return dict(
            zip((x.id for x in queries), searching.search(corpus, [x.text for x in queries], *how), strict=True)
        )

    def describe(self, result: Any) -> str:
        if isinstance(result, dict):
            return "\n\n".join(f"== {key}\n{self.describe(hits)}" for key, hits in result.items())
        lines = (f"{x['score']:8.3f}  {origin(x)}\n{'':10}{textwrap.shorten(x['text'], 2000)[:200]}" for x in result)
        return "\n".join(lines) or "Nothing was found."
