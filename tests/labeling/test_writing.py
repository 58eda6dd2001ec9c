from labeling import projects
from tests.cast import exported, load, tasks


def next_to_write(person):
    return person.script("next", next={"kind": "write"}).json()["task"]


def test_each_prompt_without_a_demonstration_goes_to_one_writer(cast, project):
    load(project, [{"prompt": "done", "demonstrations": ["d"]}, {"prompt": "open"}, {"prompt": "Open"}])
    task = next_to_write(cast.one)
    assert (task["prompt"][0]["content"], next_to_write(cast.two)) == ("open", None)
    submit = f"{task['assignment']}/submit"
    assert [cast.one.script(submit, text=text).status_code for text in (" ", "a", "a", "b")] == [400, 200, 200, 200]
    written = exported(project, everything=True)[1]["demonstrations"]
    assert [(each["text"], each["status"]) for each in written] == [("a", "superseded"), ("b", "current")]


def test_a_writer_may_start_from_the_best_response(cast, project):
    load(project, tasks(1, 3, rankings=[{"ranks": [2, 1, 3]}]))
    assert next_to_write(cast.one)["best"] == "Answer B"


def test_a_labelers_prompt_is_theirs_and_is_screened(cast, project):
    assert "Your prompt is saved." in cast.one.post("ask/", prompt="Why?").text
    assert "held back (duplicate)" in cast.two.post("ask/", prompt="why").text
    assert [row["source"] for row in exported(project)] == ["labeler"] * 2
    assert len({row["user_id"] for row in exported(project)}) == 2


def test_both_can_be_turned_off(cast, project):
    load(project, tasks(1))
    projects.change(project, collect_demonstrations=False, collect_prompts=False)
    assert next_to_write(cast.one) is None
    assert "takes no prompts" in cast.one.post("ask/", prompt="Why?").text
