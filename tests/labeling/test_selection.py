import json

import pytest

from tests.cast import load


@pytest.fixture
def export(cast, project):
    rankings = [
        {"labeler": "ann", "ranks": [1, 2, 3], "created_at": "2026-05-01T23:00:00"},
        {"labeler": "bob", "ranks": [2, 1, 3], "created_at": "2026-05-02T01:00:00"},
    ]
    load(project, [{"prompt": "p", "responses": [{"text": t, "model": f"m{t}"} for t in "ABC"], "rankings": rankings}])

    def export(person=cast.researcher, **query):
        response = person.api("get", "export/", {"format": "pairs", **query})
        return (
            response if response.status_code != 200 else [json.loads(line) for line in response.getvalue().splitlines()]
        )

    return export


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "A>B A>C B>C B>A A>C B>C"),
        ({"labeler": "bob"}, "B>A A>C B>C"),
        ({"labeler": "labeler-1"}, "A>B A>C B>C"),
        ({"model": "mC"}, "A>C B>C A>C B>C"),
        ({"since": "2026-05-02"}, "B>A A>C B>C"),
        ({"until": "2026-05-01"}, "A>B A>C B>C"),
        ({"min_agreement": 0.6}, "A>C B>C A>C B>C"),
        ({"votes": "consensus"}, "A=B A>C B>C"),
        ({"pairs": "best-worst"}, "A>C B>C"),
        ({"votes": "consensus", "pairs": "best-worst"}, "A>C"),
    ],
    ids=str,
)
def test_filters(export, query, expected):
    assert " ".join(row["chosen"] + ">="[row["tie"]] + row["rejected"] for row in export(**query)) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"format": "xml"}, "format must be one of native"),
        ({"format": "native", "type": "csv"}, "can be written as jsonl only"),
        ({"format": "native", "votes": "consensus"}, "has none"),
        ({"since": "01/02/2026"}, "YYYY-MM-DD"),
        ({"labeler": "nobody"}, "no labeler 'nobody'"),
        ({"snapshot": "v9"}, "no snapshot 'v9'"),
    ],
    ids=str,
)
def test_what_cannot_be_exported_is_refused(export, query, message):
    assert message in export(**query).json()["detail"]


def test_labelers_are_pseudonymous_also_as_authors_unless_an_admin_asks(export, cast):
    cast.carol.post("ask/", prompt="Mine")
    rows = export(format="native")
    assert ([r["labeler"] for r in rows[0]["rankings"]], rows[1]["user_id"]) == (
        ["labeler-1", "labeler-2"],
        "labeler-3",
    )
    assert not [name for name in ('"ann"', "bob", "carol") if name in json.dumps(rows)]
    assert (
        export(names="true").status_code
        == cast.researcher.get("export/", format="native", names="on").status_code
        == 403
    )
    named = export(cast.admin, format="native", names="true")
    assert (named[0]["rankings"][0]["labeler"], named[1]["user_id"]) == ("ann", "carol")
    assert named[1]["prompt_id"] != rows[1]["prompt_id"]
