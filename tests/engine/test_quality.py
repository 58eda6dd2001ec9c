import csv
from dataclasses import asdict

import pytest

from rankloop.errors import Refused
from retrieval.engine import answers, judgments, quality
from retrieval.engine.judgments import Query


def test_ndcg_and_recall():
    found = quality.of_documents(["x", "a", "b"], {"a": 1, "b": 2, "c": 1})
    assert found["ndcg_10"] == pytest.approx((0.63093 + 1) / (2 + 0.63093 + 0.5), abs=1e-5)
    assert [found[name] for name in ("recall_10", "top_1", "top_5")] == [2 / 3, 0, 1]


def test_a_long_document_counts_once_and_hides_no_other(indexed):
    made = indexed({"long": "Fox fox fox fox fox. " * 150, "short": "A fox and one two three."}, passage_tokens=8)
    spec = {"search": {"folder": made.folder, "method": "bm25"}}
    judged = quality.measure(spec | {"queries": [asdict(Query("1", "fox", [], {"short": 1}))]}, None)
    assert (judged["top_1"], judged["top_5"], judged["ndcg_10"]) == (0, 1, pytest.approx(0.63093, abs=1e-5))
    assert quality.measure(spec | {"queries": [asdict(Query("1", "three", ["Two"]))]}, None)["top_1"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.tsv", "query-id\tcorpus-id\tscore\n007\td\t2\n7\te\t0\n"),
        ("qrels", "007 0 d 2\n7 Q0 e 0\n"),
        ("q.csv", "\ufeffJudgments\r\nQuery ID;Doc ID;Relevance\r\n007;d;2,0\r\n"),
        ("q.jsonl", '{"query-id": "007", "corpus-id": "d", "score": 2}'),
    ],
)
def test_judgments_in_their_usual_forms(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    asked = [Query("007", "a"), Query("7", "b")]
    assert judgments.judge(asked, tmp_path / name, name) == [Query("007", "a", [], {"d": 2})]
    with pytest.raises(Refused, match="does not have"):
        judgments.judge(asked[1:], tmp_path / name, name)


def test_short_answers():
    assert answers.exact_match("The Eiffel tower.", ["x", "eiffel Tower"]) == 1
    assert answers.f1("a red fox", ["red owl flies"]) == pytest.approx(0.4)
    assert [answers.holds(text, ["Art", "北京"]) for text in ("Modern art's end", "a start", "在北京。")] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('["Paris", "l\'Île \\ud83d\\ude00"]', ["Paris", "l'Île 😀"]),
        ("['Paris', \"l'Île\"]", ["Paris", "l'Île"]),
        ("['Paris' 'Lyon']", ["Paris", "Lyon"]),
        ("[]", []),
        ("[1] Paris", ["[1] Paris"]),
    ],
)
def test_a_table_holds_several_answers_as_json_python_or_numpy_writes_them(tmp_path, cell, expected):
    with (tmp_path / "q.csv").open("w") as file:
        csv.writer(file).writerows([["question", "answers"], ["Where?", cell]])
    assert judgments.queries(tmp_path / "q.csv", "q.csv") == [Query("1", "Where?", expected)]
