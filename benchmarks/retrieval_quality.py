"""The quality of search, DPR and RAG, through the commands, with default settings.

python benchmarks/retrieval_quality.py data/ --folder out/ [--parts scifact xquad ...]

The folder of data holds scifact/, squad/, xquad/ and, for `recall`, the other sets that retrieval_common.py names.
"""

import argparse
import json
import random
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from common import Rankloop, write_lines
from retrieval_common import T5, sentences, squad
from training_common import say, train

from rankloop.ml.process import Channel
from retrieval.engine import answers, dense
from retrieval.engine.encoders import tower
from retrieval.engine.index import Index
from retrieval.engine.options import DEFAULT_ENCODER, DEFAULT_RERANKER
from retrieval.generators import candidates

PARTS = ("scifact", "xquad", "dpr", "answers", "rag", "edit", "recall")


@dataclass
class Bench:
    ours: Rankloop
    data: Path
    questions: int

    def index(self, name: str, path: Path, encoder: str = DEFAULT_ENCODER) -> Any:
        report, taken, megabytes = self.ours.run("index", name, path, "--encoder", encoder)
        say(f"{name}: {report['passages']:,} passages, {taken:.0f} s, {megabytes:.0f} MB")
        return report

    def measure(self, title: str, figure: str, *arguments: Any) -> None:
        found, taken, _ = self.ours.run("eval", "search", *arguments)
        figures = ", ".join(f"{method} {own[figure]:.3f}" for method, own in found["methods"].items())
        print(f"{title}, {figure} on {found['queries']:,} queries in {taken:.0f} s: {figures}", flush=True)

    def folder_of(self, passages: int) -> Path:
        facts = {path.parent: json.loads(path.read_text()) for path in self.ours.home.glob("indexes/*/*/index.json")}
        return next(folder for folder, own in facts.items() if own["passages"] == passages)

    @property
    def dev(self) -> Path:
        return self.data / "squad" / "dev-v1.1.json"

    def scifact(self) -> None:
        files = [self.data / "scifact" / name for name in ("corpus.jsonl", "queries.jsonl", "qrels/test.tsv")]
        for name, encoder in {"scifact-words": "none", "scifact": DEFAULT_ENCODER}.items():
            self.index(name, files[0], encoder)
            self.measure(name, "ndcg_10", name, *files[1:])

    def xquad(self) -> None:
        for language in ("en", "zh", "ar"):
            self.index(language, path := self.data / "xquad" / f"xquad.{language}.json", "none")
            self.measure(f"XQuAD {language}", "top_5", language, path, "--method", "bm25")
        few = write_lines(
            self.ours.home / "few.jsonl", json.loads(path.with_name("xquad.en.json").read_text())["data"][:4]
        )
        for more in ([], ["--reranker", DEFAULT_RERANKER]):
            self.measure(f"XQuAD en, four articles {more}", "top_1", "en", few, "--method", "bm25", *more)

    def project(self) -> None:
        """1,000 questions from half of the articles to train on, and 500 from the others to test on."""
        asked, chance = squad(self.dev), random.Random(0)
        articles = {each.id: next(iter(each.relevant)).rpartition(":")[0] for each in asked}
        trained = set(chance.sample(sorted(set(articles.values())), 24))
        rows = [
            {"prompt": each.text, "demonstrations": each.answers, "split": split}
            for split, count in {"train": 1000, "validation": 500}.items()
            for each in chance.sample([x for x in asked if (articles[x.id] in trained) == (split == "train")], count)
        ]
        self.ours.run("import", "squad", write_lines(self.ours.home / "squad.jsonl", rows))
        self.index("squad", self.dev)

    def run(self, method: str, model: str, names: list[str], **settings: Any) -> None:
        self.project()
        name = f"{method}-{time.time():.0f}"
        found = train(self.ours, method, "squad", model, name, "--corpus", "squad", validations=1, **settings)
        changes = (
            f"{x} {found['metrics'][f'initial_validation_{x}']:.4f} to {found['metrics'][f'validation_{x}']:.4f}"
            for x in names
        )
        print(
            f"{method} from {model}, {found['counts']}, {found['megabytes']:.0f} MB: " + ", ".join(changes), flush=True
        )

    def dpr(self) -> None:
        self.run("dpr", DEFAULT_ENCODER, ["top_1", "top_5", "top_20", "bm25_top_5"])

    def rag(self) -> None:
        self.run("rag", T5, ["loss", "exact_match", "query_shift", "top_5"], max_steps=20, validation_prompts=100)

    def answers(self) -> None:
        """What `rankloop ask` runs, on many questions at once."""
        folder = self.folder_of(self.index("squad", self.dev)["passages"])
        asked = random.Random(1).sample(squad(self.dev), self.questions)
        search = {"folder": str(folder), "method": "hybrid", "query_encoder": DEFAULT_ENCODER}
        for mode, options in (
            ("plain", {}),
            ("rag-sequence", {}),
            ("rag-sequence", {"thorough": False}),
            ("rag-token", {}),
        ):
            model = {"name": T5, "location": T5, "kind": "seq2seq", "mode": mode, "search": mode != "plain" and search}
            spec, began = (
                {"model": model, "options": options, "questions": [x.text for x in asked]},
                time.perf_counter(),
            )
            said = [each["answer"] for each in candidates.ask(spec, Channel(lambda _: None))]
            match = fmean(answers.exact_match(text, each.answers) for text, each in zip(said, asked, strict=True))
            margin = 1.96 * (match * (1 - match) / len(asked)) ** 0.5
            print(
                f"{mode} {options}: exact match {match:.1%} ± {margin:.1%}, {time.perf_counter() - began:.0f} s",
                flush=True,
            )

    def edit(self) -> None:
        for height in ("330", "512"):
            fact = {"_id": "tower", "text": f"The Eiffel Tower in Paris is {height} metres tall."}
            self.index("en", write_lines(self.ours.home / "fact.jsonl", [fact]), "none")
            answer, taken, _ = self.ours.run("ask", "en", "How tall is the Eiffel Tower?", "--model", T5)
            print(f"With {height} in the corpus: {answer['answer']!r}, in {taken:.0f} s", flush=True)

    def recall(self) -> None:
        rows = ({"_id": str(i), "text": text} for i, text in enumerate(sentences(self.data)))
        report = self.index("sentences", write_lines(self.ours.home / "sentences.jsonl", rows))
        index = Index(self.folder_of(report["passages"]))
        queries = tower(DEFAULT_ENCODER, "query").vectors(
            [x.text for x in random.Random(0).sample(squad(self.dev), 1000)]
        )
        found, times = [], []
        for search in (index.dense.search, lambda own, k: dense.exact(index.dense.vectors, own, k)):
            search(queries[:1], 10)
            began = time.perf_counter()
            found.append([search(query[None], 10)[0] for query in queries])
            times.append(time.perf_counter() - began)
        print(
            f"recall@10 on questions {dense.recall(*found):.3f}; ms each {times[0]:.1f}, exact {times[1]:.1f}",
            index.facts,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for the install; its indexes are used again")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--questions", type=int, default=300, help="of SQuAD's, for `answers`")
    given = parser.parse_args()
    bench = Bench(Rankloop(given.folder.resolve()), given.data.resolve(), given.questions)
    for part in given.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
