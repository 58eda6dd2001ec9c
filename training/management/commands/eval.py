from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from labeling import figures, projects
from rankloop import commands
from rankloop.jobs import foreground
from retrieval import corpora, searching
from retrieval.engine.options import METHODS
from training import evaluations
from training.evaluating.options import TASKS, EvaluationOptions


class Command(commands.Command):
    help = "Measure models, a reward model or a corpus's search, or show the leaderboard."

    def add_arguments(self, parser: ArgumentParser) -> None:
        kinds = parser.add_subparsers(dest="what", required=True)
        models = kinds.add_parser("models", help="reward, KL, perplexity and tasks, for several models in one table")
        models.add_argument("project")
        models.add_argument("--model", action="extend", nargs="+", default=[], help="MODEL or MODE:MODEL")
        models.add_argument("--reward-model", default="", metavar="MODEL")
        models.add_argument("--reference", default="", metavar="MODEL", help="KL is from it (default: the first model)")
        models.add_argument("--corpus", help="each model is then also measured closed-book")
        for task, (title, holds) in TASKS.items():
            models.add_argument(f"--{task}", type=Path, metavar="FILE", help=f"{title}: {holds}")
        commands.add_settings(models, {"Settings": EvaluationOptions})
        foreground.add_detach(models)
        board = kinds.add_parser("leaderboard", help="the strength of each model whose responses were ranked")
        board.add_argument("project")
        search = kinds.add_parser("search", help="nDCG, recall and top-k accuracy")
        search.add_argument("corpus")
        search.add_argument(
            "queries", type=Path, help="JSON Lines of _id and text, perhaps with answers; or SQuAD's file"
        )
        search.add_argument("judgments", type=Path, nargs="?", help="BEIR's or TREC's qrels")
        search.add_argument("--method", choices=METHODS, action="extend", nargs="+", help="default: all that it has")
        search.add_argument("--reranker", default="", metavar="MODEL")
        for each in (models, board, search):
            each.add_argument("--json", action="store_true", help="print the result as one JSON value")

    def run(self, **given: Any) -> Any:
        self.what = given["what"]
        if self.what == "search":
            corpus, reranker = corpora.find(given["corpus"], None), searching.reranker_location(given["reranker"], None)
            return searching.measure_files(corpus, given["queries"], given["judgments"], given["method"], reranker)
        project = projects.find(given["project"])
        if self.what == "leaderboard":
            return figures.compute(project, "standings")
        corpus, settings = (
            given["corpus"] and corpora.find(given["corpus"], None),
            commands.key_values(given["set"], "--set"),
        )
        with ExitStack() as stack:
            files = {x: (given[x].name, stack.enter_context(given[x].open("rb"))) for x in TASKS if given[x]}
            models = given["model"], given["reward_model"], given["reference"]
            job = evaluations.start(project, evaluations.Request(*models, corpus, files, None, settings), None)
        return commands.Queued(job=job.pk) if given["detach"] else foreground.run(job)

    def describe(self, result: Any) -> str:
        if self.what == "search":
            lacking = f"; the corpus lacks {result['missing']:,} of the judged documents" * bool(result["missing"])
            return f"{result['queries']:,} queries{lacking}\n{commands.table(result['methods'])}"
        if self.what == "leaderboard":
            rows = {
                x["model"]: {"matches": x["matches"], **x["raw"], "by_length": x["controlled"]["value"]}
                for x in result["models"]
            }
            judges = {x["judge"]: {"rankings": x["rankings"], **(x["agreement"] or {})} for x in result["judges"]}
            return (
                "\n\n".join(map(commands.table, filter(None, [rows, judges])))
                or "No ranking sets two named models against each other."
            )
        names = [each["model"] for each in result["models"]]
        rows = {
            f"{row['task']}: {row['figure']}": {
                x: value for x, value in zip(names, row["values"], strict=True) if value is not None
            }
            for row in evaluations.table(result)
        }
        return "\n\n".join(map(commands.table, filter(None, [rows, result.get("preferences", {}).get("subsets")])))
