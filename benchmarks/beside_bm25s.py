"""Sparse indexing and search beside bm25s, on the same passages, stemmer, stop words and cores.

python benchmarks/beside_bm25s.py data/ --passages 200000 1000000

Passages are 3 to 5 sentences drawn from the public data sets in that folder, with a rare made-up name in each, so that
the vocabulary grows as a real one does. Short queries are SQuAD's questions, long ones SciFact's claims.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from common import Rankloop, seconds, write_lines
from retrieval_common import sentences, squad

from retrieval.engine.search import Search

QUERIES = 1000


def passages(data: Path, count: int) -> Iterator[dict[str, str]]:
    pool, chance = sentences(data), random.Random(0)
    for i in range(count):
        name = f"N{int(chance.paretovariate(0.2)) % 10**7:x}"
        yield {"_id": str(i), "title": "", "text": " ".join([name, *chance.choices(pool, k=chance.randint(3, 5))])}


def peer(corpus: Path, folder: Path) -> tuple[float, dict[str, Callable[[list[str]], Any]]]:
    """Seconds from the file to a saved index, and its ways to search."""
    import bm25s
    import Stemmer

    tokenise = partial(bm25s.tokenize, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)
    began = time.perf_counter()
    made = bm25s.BM25(k1=1.2, b=0.75)
    made.index(tokenise([json.loads(line)["text"] for line in corpus.open()]), show_progress=False)
    made.save(folder, show_progress=False)
    taken, fast = time.perf_counter() - began, bm25s.BM25.load(folder, override_params={"backend": "numba"})

    def search(index: Any, threads: int, queries: list[str]) -> Any:
        return index.retrieve(tokenise(queries, return_ids=False), k=10, show_progress=False, n_threads=threads)

    return taken, {"bm25s": partial(search, made, 0), "bm25s, numba": partial(search, fast, -1)}


def compare(data: Path, count: int, folder: Path) -> None:
    corpus, ours = write_lines(folder / "corpus.jsonl", passages(data, count)), Rankloop(folder / "home")
    ours.run("corpus", "list")
    report, taken, megabytes = ours.run("index", "c", corpus)
    their_time, searches = peer(corpus, folder / "peer")
    print(
        f"{report['passages']:,} passages. Indexing: bm25s {their_time:.1f} s, our whole command {taken:.1f} s", end=""
    )
    print(f" and {megabytes:.0f} MB, {their_time / taken:.1f}x")
    [index] = ours.home.glob("indexes/*/1")
    searches["ours"] = partial(Search(str(index), "bm25").ranked, k=10)
    claims = [json.loads(line)["text"] for line in (data / "scifact" / "queries.jsonl").open()]
    questions = [each.text for each in random.Random(0).sample(squad(data / "squad" / "dev-v1.1.json"), QUERIES)]
    for name, queries in {"Short": questions, "Long": claims[:QUERIES]}.items():
        rates = {}
        for who, search in searches.items():
            search(queries[:5])
            own = queries[:100] if who == "bm25s" else queries
            rates[who] = len(own) / statistics.median(seconds(partial(search, own)) for _ in range(3))
        print(
            f"  {name} queries a second: "
            + ", ".join(f"{x} {r:,.0f} ({rates['ours'] / r:.1f}x)" for x, r in rates.items())
        )
    edit = write_lines(folder / "edit.jsonl", [{"_id": "7", "text": "An edit."}])
    times = ours.run("search", "c", questions[0])[1], ours.run("index", "c", edit)[1]
    print("  By command, one search takes {:.2f} s and one edit {:.1f} s".format(*times), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--passages", type=int, nargs="+", default=[200_000, 1_000_000])
    given = parser.parse_args()
    for count in given.passages:
        with tempfile.TemporaryDirectory() as folder:
            compare(given.data, count, Path(folder))


if __name__ == "__main__":
    main()
