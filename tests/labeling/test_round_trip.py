import itertools
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labeling import projects
from labeling.exporting.export import Export
from labeling.formats.writing import FORMATS
from labeling.models import Labeler, Task
from labeling.work import gold
from tests.cast import exported, import_file, load, tasks

numbers = itertools.count()
texts = st.text("ab \n=é", max_size=3)
extras = st.dictionaries(
    st.sampled_from(["note", "Text ", "id"]), st.none() | texts | st.lists(st.integers(0, 9), max_size=2), max_size=2
)
labels = {
    "labeler": st.sampled_from(["", "a", "labeler-1"]),
    "status": st.sampled_from(["current", "superseded", "rejected", "excluded", "gold"]),
    "seconds": st.floats(0, 99),
    "created_at": st.just("2026-05-01T10:00:00.5+02:00"),
    "note": texts,
}


@st.composite
def records(draw):
    k = draw(st.integers(0, 5))
    ranks = st.lists(st.none() | st.integers(1, 4), min_size=k, max_size=k).filter(lambda r: k - r.count(None) > 1)
    ranking = st.fixed_dictionaries({"ranks": ranks}, optional=labels | {"comment": texts, "all_bad": st.booleans()})
    response = st.fixed_dictionaries(
        {"text": texts}, optional={"model": texts, "seed": st.integers(0, 9), "note": texts}
    )
    about = {
        "user_id": st.sampled_from(["007", "7"]),
        "source": st.just("s"),
        "split": st.just("test"),
        "report": texts,
    }
    return {
        **draw(extras),
        **draw(st.fixed_dictionaries({"prompt": st.sampled_from(["a", "A.", "b"])}, optional=about)),
        "responses": draw(st.lists(response, min_size=k, max_size=k)),
        "rankings": draw(st.lists(ranking, max_size=3)) if k > 1 else [],
        "demonstrations": draw(st.lists(st.fixed_dictionaries({"text": st.just("d")}, optional=labels), max_size=2)),
    }


def everything(project):
    return exported(project, everything=True, names=True)


def check_round_trip(project):
    before, copy = everything(project), projects.create(f"p{next(numbers)}")
    for target, rows in ((copy, before), (copy, before), (project, before), (project, exported(project))):
        load(target, rows)
        assert everything(target) == before


@settings(max_examples=40)
@given(st.lists(records(), min_size=1, max_size=4))
def test_native_with_names_loses_nothing_and_doubles_nothing(db, rows):
    load(project := projects.create(f"p{next(numbers)}"), rows)
    check_round_trip(project)


def test_nor_does_it_for_work_done_in_the_pages(cast, project):
    load(project, [*tasks(5), {"prompt": "question 1"}])
    cast.one.submit(cast.one.rank(comment="first"), {"A": 2, "B": 1, "C": 1, "D": 3})
    cast.two.rank()
    cast.one.script(f"{cast.one.next()['assignment']}/skip", reason="Rude", report=True)
    cast.one.rank()
    cast.one.post("ask/", prompt="Mine")
    cast.admin.post("prompts/release/?state=held_back")
    Labeler.objects.filter(name="two").update(excluded=True)
    gold.set_answer(Task.objects.order_by("id")[3], [1, 2, 3, 4])
    check_round_trip(project)
    assert project.labelers.count() == 2


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("name", "file_type"), [(n, t) for n, f in FORMATS.items() for t in f.file_types])
def test_every_export_is_read_back_with_the_same_preferences(project, name, file_type):
    chat = [{"role": role, "content": f"{role} says"} for role in ("system", "user", "assistant", "user")]
    labels = {
        "responses": ['a,"b"\nc', "=1+1", "- 42"],
        "rankings": [[2, 1, 3]],
        "demonstrations": ["d"],
        "split": "train",
    }
    load(project, [{"prompt": prompt, **labels} for prompt in (chat, "+plain", '[{"role": "typed"}]')])
    job = import_file(
        copy := projects.create("Copy"), b"".join(Export(project, name, file_type)), f"a.{file_type}", split="train"
    )
    assert job.result["rejected"] == []
    as_trl = "trl-sft" if name == "trl-sft" else "trl"
    assert sorted(exported(copy, as_trl), key=str) == sorted(exported(project, as_trl), key=str) != []


@pytest.mark.django_db(transaction=True)
def test_our_pairs_come_back_as_their_rankings(project):
    load(project, tasks(2, rankings=[{"ranks": [3, 1, 1, 2], "labeler": "a"}]))
    rows = exported(project, "pairs")
    assert import_file(project, rows).result["already_present"] == 2
    assert import_file(copy := projects.create("Copy"), rows).result["rankings"] == 2
    assert sum(row["tie"] for row in exported(copy, "pairs") if row["k"] == 4) == 2


def test_pairs_are_streamed_in_flat_memory(project):
    def peak():
        tracemalloc.start()
        lines = sum(block.count(b"\n") for block in Export(project, "pairs"))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return lines, used

    rows = tasks(2000, 9, rankings=[list(range(1, 10))])
    load(project, rows[:500])
    few = peak()
    load(project, rows)
    many = peak()
    assert (few[0], many[0]) == (18_000, 72_000)
    assert many[1] < 1.3 * few[1]
