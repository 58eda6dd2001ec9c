import json

import psutil
import pytest

from tests import tiny
from tests.algorithms.test_retrieval import ANIMALS, RECORDS
from tests.servers import local_server
from tests.waiting import eventually


def found(install, query):
    return [hit["document_id"] for hit in install.json("search", "notes", query, "-k", 2)]


@pytest.mark.once
def test_a_folder_is_indexed_edited_and_searched_and_a_killed_build_changes_nothing(install):
    (folder := install.folder / "docs" / "sub").mkdir(parents=True)
    for name, text in {
        "a.txt": "fox fox",
        "b.txt": "fox owl",
        "c.md": "fox sea",
        ".hidden": "fox",
        "d.pdf": "x",
    }.items():
        (folder / name).write_text(text)
    report = install.json("index", "notes", "docs")
    assert (report["added"], report["problems"][0]["file"]) == (3, "docs/sub/d.pdf")
    (folder / "c.md").write_text("fox lake")
    report = install.json("index", "notes", "docs/sub/c.md", "--delete", "docs/sub/a.txt")
    assert (report["replaced"], report["deleted"], report["version"]) == (1, 1, 2)
    assert found(install, "fox lake") == ["docs/sub/c.md", "docs/sub/b.txt"]

    rows = ({"_id": str(i), "text": f"zebra {i} " * 30} for i in range(60_000))
    building = install.start("index", "notes", tiny.write_lines(install.folder / "many.jsonl", rows))
    [child] = eventually(lambda: psutil.Process(building.pid).children())
    child.suspend()
    assert found(install, "fox zebra") == ["docs/sub/b.txt", "docs/sub/c.md"]
    child.resume()
    eventually(lambda: list(install.home.glob("jobs/*/attempt-1/index")), pause=lambda _: None)
    building.kill()
    child.kill()
    assert found(install, "zebra") == []
    report = install.json("index", "notes", "--delete", "7")  # the killed build is finished first
    assert (report["version"], report["documents"]) == (4, 60_001)

    queries = tiny.write_lines(install.folder / "q.jsonl", [{"_id": "q1", "text": "owl"}, {"_id": "q2", "text": "the"}])
    assert {key: len(own) for key, own in install.json("search", "notes", "--queries", queries).items()} == {
        "q1": 1,
        "q2": 0,
    }
    (install.folder / "qrels").write_text("q1 0 docs/sub/b.txt 1\nq2 0 8 1\n")
    assert install.json("eval", "search", "notes", queries, "qrels")["methods"]["tfidf"]["ndcg_10"] == 0.5
    failed = install.call("index", "other", "docs/sub/d.pdf")
    assert (failed.returncode, [each["corpus"] for each in install.json("corpus", "list")]) == (1, ["notes"])


@pytest.mark.once
def test_dpr_and_rag_are_trained_and_then_used(install, tiny_encoder, tiny_t5):
    rows = [{"_id": animal, "text": f"Count {animal} n{i}"} for i, animal in enumerate(ANIMALS)]
    install.json("import", "p", tiny.write_lines(install.folder / "p.jsonl", RECORDS))
    install.json("index", "notes", tiny.write_lines(install.folder / "c.jsonl", rows))
    trained = install.json("train", "dpr", "p", "--model", tiny_encoder, "--name", "pair", "--corpus", "notes")
    assert (trained["corpus"], trained["metrics"]["validation_bm25_top_5"]) == ("notes@1", 1)
    assert install.json("index", "notes", "--encoder", "pair")["embedded"] == 8
    settings = "--set=mode=rag-token", "--set=max_new_tokens=4"
    install.json("train", "rag", "p", "--model", tiny_t5, "--name", "reader", "--corpus", "notes", *settings)
    answer = install.json("ask", "notes", "Count owl?", "--model", "reader", settings[1])
    assert (answer["model"], len(answer["sources"]), answer["sources"][0]["document_id"]) == (
        "rag-token:reader",
        5,
        "owl",
    )


def test_a_servers_key_is_in_no_file_and_no_output(install):
    key = install.env["MY_KEY"] = "sk-secret-0123456789"

    def answer(request, _):
        return 401, {}, json.dumps({"error": f"Wrong: {request.headers['Authorization']}"}).encode()

    install.json("import", "p", tiny.write_lines(install.folder / "p.jsonl", [{"prompt": "Why?"}]))
    with local_server(answer) as url:
        install.json("model", "add", "far", url, "--key-variable", "MY_KEY")
        done = install.call("generate", "p", "--model", "far")
    assert (done.returncode, "Wrong: Bearer [key]" in done.stderr) == (1, True)
    kept = [path.read_bytes() for path in install.home.rglob("*") if path.is_file()]
    assert not [each for each in (*kept, done.stderr.encode()) if key.encode() in each]
