from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.errors import Refused
from retrieval import corpora, searching
from retrieval.engine.options import METHODS


class Command(commands.Command):
    help = "Measure a corpus's search against judgments."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("what", choices=["search"])
        parser.add_argument("corpus")
        parser.add_argument(
            "queries", type=Path, help="JSON Lines of _id and text, perhaps with answers; or SQuAD's file"
        )
        parser.add_argument("judgments", type=Path, nargs="?", help="BEIR's or TREC's qrels")
        parser.add_argument("--method", choices=METHODS, action="extend", nargs="+", help="default: all that it has")
        parser.add_argument("--reranker", default="", metavar="MODEL")

    def run(self, **given: Any) -> Any:
        from retrieval.engine import judgments

        corpus, queries = (
            corpora.find(given["corpus"], None),
            judgments.queries(given["queries"], given["queries"].name),
        )
        if path := given["judgments"]:
            queries = judgments.judge(queries, path, path.name)
        if not (queries := [query for query in queries if query.relevant or query.answers]):
            raise Refused("No query has a relevant document or an answer; give a file of judgments too.")
        judged = list({key for query in queries for key in query.relevant})
        if missing := sorted(set(judged) - searching.opened(corpus).known(judged)):
            if len(missing) == len(judged):
                raise Refused(f"The corpus has none of the judged documents, such as {missing[0]!r}.")
            self.say(f"Warning: the corpus lacks {len(missing):,} of the judged documents, such as {missing[0]!r}.")
        reranker = searching.reranker_location(given["reranker"], None)
        methods = given["method"] or searching.methods(corpora.current(corpus))
        return {
            "queries": len(queries),
            "methods": {x: searching.measure(corpus, queries, x, reranker) for x in methods},
        }

    def describe(self, result: Any) -> str:
        return f"{result['queries']:,} queries\n" + commands.table(result["methods"])
