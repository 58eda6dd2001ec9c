from argparse import ArgumentParser
from typing import Any

from rankloop import commands
from rankloop.evidence import origin
from rankloop.text.clean import clean_text
from retrieval import answering, corpora
from retrieval.generators.options import MODES, AnswerOptions


class Command(commands.Command):
    help = "Answer a question from a corpus, and show the sources."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus")
        parser.add_argument("question")
        parser.add_argument("--model", required=True, help="catalog name, Hub id or folder")
        parser.add_argument("--mode", choices=MODES, help="default: rag-sequence for BART and T5, else cite")
        commands.add_settings(parser, {"Settings": AnswerOptions})

    def run(self, **given: Any) -> Any:
        corpus, settings = corpora.find(given["corpus"], None), commands.key_values(given["set"], "--set")
        model = ":".join(filter(None, [given["mode"], given["model"]]))
        return answering.ask(corpus, clean_text(given["question"]), model, settings, None)

    def describe(self, result: Any) -> str:
        lines = [f"[{each['number']}] {origin(each)}" for each in result["sources"]]
        lines += [f"[{number}] is invalid: there is no such source." for number in result["invalid_citations"]]
        return "\n".join([result["answer"].strip(), "", *lines]).rstrip()
