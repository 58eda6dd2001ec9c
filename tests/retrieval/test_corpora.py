import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import MULTIPART_CONTENT

from labeling import generation, people, projects
from labeling.models import Candidate
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.evidence import INSTRUCTION
from rankloop.jobs import services as jobs
from rankloop.jobs.models import Job
from retrieval import answering, building, corpora, searching
from tests.cast import exported, finish, import_file, load
from tests.servers import local_server
from training import launching

pytestmark = pytest.mark.django_db(transaction=True)


def change(corpus, texts=(), **more):
    files = [(name, io.BytesIO(text.encode())) for name, text in dict(texts).items()]
    return building.start(corpus, files, building.check(building.Change(**more), None))


def found(corpus, query):
    return [hit["text"] for hit in searching.search(corpus, [query], "bm25", 10)[0]]


@pytest.fixture
def corpus(project):
    made = corpora.create("notes", project.slug)
    assert finish(change(made, {"a.txt": "The fox is red.", "b.txt": "The <b>owl</b> is grey."})).error == ""
    return made


@pytest.fixture
def echo():
    """A remote model that answers with the sources that it was given."""

    def answer(_, raw):
        body = json.loads(raw)
        said = " ".join(body["messages"][-1]["content"].split("\n\n")[1:-1]) or "No idea"
        return 200, {}, json.dumps({"choices": [{"message": {"content": f"{said} [9] {body['seed']}"}}]}).encode()

    with local_server(answer) as url:
        yield catalog.add_server("echo", url, "", "", 2, 10).name


def test_changes_apply_in_their_order_and_old_versions_go_unless_a_job_needs_them(corpus):
    needing = jobs.enqueue("generate", "", "", {"corpus": corpus.key.hex, "version": 1})
    first, second = (change(corpus, {"a.txt": f"The fox is {colour}."}) for colour in ("blue", "green"))
    assert (finish(second).state, found(corpus, "fox")) == ("queued", ["The fox is red."])
    Job.objects.update(not_before=None)
    assert [finish(job).result["version"] for job in (first, second)] == [2, 3]
    assert (found(corpus, "fox"), sorted(x.name for x in corpus.folder.iterdir())) == (
        ["The fox is green."],
        ["1", "3"],
    )
    with pytest.raises(Refused, match="in use"):
        corpora.delete(corpus)
    jobs.cancel(needing)
    corpora.delete(corpus)
    assert not corpus.folder.exists()


def test_a_search_that_read_the_row_just_before_a_switch_gets_the_new_version(corpus, monkeypatch):
    stale, current = [corpus.current], corpora.current
    finish(change(corpus, deleted=["a.txt"]))
    monkeypatch.setattr(corpora, "current", lambda own: stale.pop() if stale else current(own))
    assert (found(corpus, "fox owl"), stale) == (["The <b>owl</b> is grey."], [])


def test_editing_a_fact_changes_the_answer(corpus, echo):
    before = answering.ask(corpus, "What colour is the fox?", echo, {}, None)
    finish(change(corpus, {"a.txt": "The fox is white."}))
    after = answering.ask(corpus, "What colour is the fox?", echo, {}, None)
    assert (before["answer"][:19], after["answer"][:21]) == ("[1] The fox is red.", "[1] The fox is white.")
    assert (after["citations"], after["invalid_citations"], after["corpus_version"]) == ([1], [9], "notes@2")


def test_evidence_outlives_the_corpus_and_reaches_labelers_blind_and_exports_whole(cast, project, corpus, echo):
    load(project, [{"prompt": "Is the fox red, and the owl?"}])
    with pytest.raises(Refused, match="choose a corpus"):
        generation.start(project, ["cite:echo"], 2, {}, None)
    assert finish(generation.start(project, ["echo", "plain:echo"], 2, {}, None, corpus)).result["tasks"] == 1
    corpora.delete(corpus)
    assert set(Candidate.objects.values_list("model", "corpus_version")) == {("cite:echo", "notes@1"), ("echo", "")}
    sent = cast.one.script("next", next={"kind": "rank"})
    assert [(x["number"], x["origin"]) for x in sent.json()["task"]["evidence"]] == [(1, "a.txt"), (2, "b.txt")]
    assert not [clue for clue in ("echo", "notes", "passages", "cite:") if clue in sent.text]
    assert all(x["html"].count("cite invalid") == 1 for x in sent.json()["task"]["candidates"])
    cast.one.rank()
    assert "&lt;b&gt;owl" in cast.admin.get(f"prompts/{project.prompts.get().pk}/").text

    [native], [pair], [trl] = (exported(project, name) for name in ("native", "pairs", "trl"))
    assert {x["model"]: x.get("passages") for x in native["responses"]} == {"cite:echo": [1, 2], "echo": None}
    assert trl["prompt"][0]["content"].startswith(f"{INSTRUCTION}\n\n[1] The fox is red.\n\n[2] The")
    assert INSTRUCTION in exported(project, "hh")[0]["chosen"]
    for name, row in (("native", native), ("pairs", pair)):
        import_file(other := projects.create(name), [row])
        assert exported(other)[0]["evidence"] == native["evidence"]
    assert exported(projects.find("native")) == [native]


def test_a_prompt_that_comes_again_with_other_evidence_is_another_prompt(project):
    rows = [
        {"prompt": "Why?", "evidence": own, "responses": ["[1]", "No"], "rankings": [[1, 2]]}
        for own in ("A", ["B"], ["A", "C"])
    ]
    for _ in range(2):
        import_file(project, [*rows, {"prompt": "FEVER's", "evidence": [[1, 2]]}])
        stored = [[x["text"] for x in prompt.evidence] for prompt in project.prompts.order_by("id")]
        assert (stored, project.rankings.count()) == ([["A", "C"], ["B"], []], 3)
    assert exported(project)[2]["original_evidence"] == [[1, 2]]


def test_squad_imports_as_questions_with_their_paragraph_and_answers(project):
    asked = [
        {"question": "Who?", "answers": [{"text": "Foxes"}, {"text": "Foxes"}]},
        {"question": "What?", "answers": []},
    ]
    data = {"data": [{"title": "Red_fox", "paragraphs": [{"context": "Foxes hunt.", "qas": asked}]}], "version": "1.1"}
    assert import_file(project, json.dumps(data).encode(), "dev.json").result["demonstrations"] == 1
    assert {(x.user_id, x.evidence[0]["text"]) for x in project.prompts.all()} == {("Red_fox", "Foxes hunt.")}


def test_the_api_from_upload_to_deletion(cast, tiny_encoder, tmp_path):
    admin, catalog_name = cast.admin.api, catalog.add_folder("vectors", tmp_path / tiny_encoder).name
    path = f"corpora/{admin('post', 'corpora/', {'name': 'mine'}).json()['id']}/"
    assert "no index yet" in admin("post", f"{path}search/", {"queries": ["x"]}).json()["detail"]
    files = [
        SimpleUploadedFile(name, text) for name, text in (("../a.md", b"A fox."), ("b.txt", b"An owl."), ("c.pdf", b""))
    ]
    job = admin("post", f"{path}documents/", {"file": files, "encoder": catalog_name}, content_type=MULTIPART_CONTENT)
    assert finish(Job.objects.get(pk=job.json()["id"])).result["problems"][0]["file"] == "c.pdf"
    [hits] = cast.researcher.api("post", f"{path}search/", {"queries": ["owl"]}).json()["results"]
    assert [hit["document_id"] for hit in hits] == ["b.txt", "a.md"]
    finish(Job.objects.get(pk=admin("post", f"{path}changes/", {"deleted": ["b.txt"]}).json()["id"]))
    assert admin("get", f"{path}documents/", {"q": ".MD"}).json()["results"][0]["passages"] == 1
    assert [admin("get", path).json()[name] for name in ("documents", "passage_encoder")] == [1, "vectors"]
    assert "not a name in the catalog" in admin("post", f"{path}changes/", {"encoder": tiny_encoder}).json()["detail"]
    assert [admin("delete", path).status_code, admin("get", path).status_code] == [204, 404]


def test_a_corpus_of_another_project_or_of_none_is_out_of_reach(cast, project):
    load(project, [{"prompt": "Why?"}])
    for scope in ("beta", ""):
        theirs = corpora.create(f"of-{scope}", scope)
        assert cast.admin.get(f"corpora/{theirs.pk}/").status_code == 404
        assert cast.admin.api("post", f"corpora/{theirs.pk}/search/", {"queries": ["x"]}).status_code == 404
        asked = (
            {"models": ["m"], "corpus": theirs.name},
            {"method": "dpr", "name": "n", "model": "m", "corpus": theirs.name},
        )
        for route, body in zip(("generations/", "runs/"), asked, strict=True):
            assert "There is no corpus" in cast.admin.api("post", route, body).json()["detail"]
    assert cast.researcher.post("corpora/", name="x").status_code == 403
    people.add_user("admin", Role.ADMIN, None)
    assert [x["corpus"] for x in cast.admin.api("get", "corpora/").json()["results"]] == ["of-"]


def test_what_cannot_work_is_refused_with_the_remedy(project, corpus, tiny_model, tiny_t5, tiny_encoder, echo):
    load(project, [{"prompt": "Why?", "split": "train", "demonstrations": ["So"]}])

    def launch(method, model, **more):
        return launching.launch(project, launching.Request(method, "n", model, **more), None)

    refusals = {
        "use cite": lambda: answering.choose(f"rag-token:{tiny_model}", None),
        "use rag-sequence or rag-token": lambda: answering.choose(f"cite:{tiny_t5}", None),
        "is an encoder": lambda: answering.choose(tiny_encoder, None),
        "has no encoder": lambda: searching.search(corpus, ["x"], "dense", 1),
        "need a corpus": lambda: launch("dpr", tiny_encoder),
        "an encoder is needed": lambda: launch("dpr", tiny_model, corpus=corpus),
        "give the corpus notes an encoder": lambda: launch("rag", tiny_t5, corpus=corpus),
        "remote model": lambda: launch("sft", echo),
        "not the key": lambda: catalog.add_server("x", "https://example.org", "", "sk-abc", 1, 1),
        "no user name": lambda: catalog.add_server("x", "https://me:key@example.org", "", "", 1, 1),
    }
    for said, refused in refusals.items():
        with pytest.raises(Refused, match=said):
            refused()
