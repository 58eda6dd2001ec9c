"""What the retrieval benchmarks share."""

import json
import re
from pathlib import Path

from retrieval.engine import judgments

T5 = "google/flan-t5-small"


def squad(path: Path) -> list[judgments.Query]:
    return judgments.queries(path, path.name)


def sentences(data: Path) -> list[str]:
    """The distinct sentences of SQuAD, SciFact, Dolly, WikiText-2 and the film reviews."""
    articles = json.loads((data / "squad" / "dev-v1.1.json").read_text())["data"]
    texts = [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
    texts += [json.loads(line)["text"] for line in (data / "scifact" / "corpus.jsonl").open()]
    rows = map(json.loads, (data / "dolly" / "dolly_head.jsonl").open())
    texts += [text for row in rows for text in (row["context"], row["response"])]
    texts += [path.read_text() for path in sorted((data / "wikitext2").glob("*.txt"))]
    texts += [path.read_text("cp1252") for path in sorted((data / "rt_polarity").glob("*.[np]*"))]
    found = (each.strip() for text in texts for each in re.split(r"(?<=[.?!]) (?=[A-Z])|\n", text))
    return list(dict.fromkeys(each for each in found if 20 < len(each) < 400))
