import pytest
from hypothesis import given
from hypothesis import strategies as st

from labeling import projects, screening, snapshots, splits
from labeling.models import Prompt
from rankloop.errors import Refused
from tests.cast import exported, load

LONG = " ".join(f"word{i}" for i in range(86))  # 591 characters


def held(project, *prompts, **fields):
    load(project, [prompt if isinstance(prompt, dict) else {"prompt": prompt, **fields} for prompt in prompts])
    return list(project.prompts.order_by("id").values_list("held_back", flat=True))


@pytest.mark.parametrize(
    ("first", "second", "duplicate"),
    [
        ("What is  Tea?", "what is tea", True),
        ("Café", "Cafe\u0301！", True),
        (LONG + ".", LONG + ". Thanks!", True),
        (LONG + " Thanks!", LONG, True),
        ("茶" * 300, "茶" * 300 + "谢谢", True),
        (LONG, LONG + "7", False),
        (LONG, LONG + " more" * 20, False),
        (LONG + " cats", LONG + " dogs", False),
        (LONG[:150], LONG[:150] + " ok", False),
        ("?", "!", False),
    ],
    ids=lambda _: "",
)
def test_which_prompts_are_duplicates(project, first, second, duplicate):
    assert held(project, first, second) == ["", "duplicate" * duplicate]


def test_earlier_turns_must_be_equal(project):
    def chat(reply):
        return [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": reply},
            {"role": "user", "content": "Go on"},
        ]

    assert held(project, chat("One"), chat("Two")) == ["", ""]


def test_prompts_that_share_a_long_instruction_are_all_queued(project):
    template = LONG * 4
    endings = [f" item {i}" for i in range(250)] + [f" item {i} and more" for i in range(249)] + [""]
    assert held(project, *(template + ending for ending in endings)) == [""] * 500


def test_a_later_file_is_compared_with_earlier_ones(project):
    held(project, LONG)
    assert held(project, LONG + " Thanks!") == ["", "duplicate"]
    assert project.prompts.last().duplicate_of == project.prompts.first()


def test_the_papers_blunter_rule(project):
    held(project, "Tell me about cats")
    projects.change(project, duplicate_prefix=12)
    assert held(project, "Tell me about dogs", "Tell me more") == ["", "duplicate", ""]


def test_a_user_has_200_queued_and_no_user_has_no_cap(project):
    held(project, *(f"p{i}" for i in range(150)), user_id="007")
    assert held(project, *(f"q{i}" for i in range(52)), user_id="007")[199:] == ["", "cap", "cap"]
    assert held(project, *(f"r{i}" for i in range(201)))[202:] == [""] * 201
    assert held(project, "s", user_id=7)[-1] == ""


def test_a_prompt_over_the_cap_does_not_hold_back_its_duplicate(project):
    projects.change(project, user_cap=1)
    rows = [{"prompt": p, "user_id": u} for p, u in (("a", "1"), ("b", "1"), ("b", "2"))]
    assert held(project, *rows) == ["", "cap", ""]


def test_held_back_prompts_keep_their_labels_and_can_be_released(cast, project):
    rows = [
        {"prompt": "Tea", "split": "train"},
        {"prompt": "tea.", "split": "train", "responses": ["a", "b"], "rankings": [{"ranks": [1, 2]}]},
        {"prompt": "TEA", "split": "train", "responses": ["c", "d"]},
    ]
    assert held(project, *rows) == ["", "duplicate", "duplicate"]
    assert len(exported(project, "trl")) == 1
    assert cast.labeler.next() is None
    assert "Released 2 prompts" in cast.admin.post("prompts/release/?state=held_back").text
    assert cast.labeler.next()["prompt"][0]["content"] == "TEA"


def test_held_out_duplicates_of_training_prompts_are_not_fit(project):
    labels = {"responses": ["a", "b"], "rankings": [{"ranks": [1, 2]}]}
    rows = [(LONG + " Thanks", "test"), (LONG, "train"), ("x", "validation"), ("X", "test")]
    load(project, [{"prompt": prompt, "split": split, **labels} for prompt, split in rows])
    assert screening.duplicates_of_training(project) == {project.prompts.first().pk}
    assert [row["split"] for row in exported(project, "pairs")] == ["train", "validation", "test"]
    assert exported(project, "pairs", everything=True)[0]["status"] == "duplicates_training"


@given(st.text(min_size=1), st.text(), st.text(), st.integers(0, 50), st.integers(0, 50))
def test_only_the_user_id_decides_the_split(user, one, other, validation, test):
    points = {splits.split_point(user, [{"role": "user", "content": text}]) for text in (one, other)}
    assert len(points) == 1
    assert sum(min(points) in part for part in splits.bounds(validation, test).values()) == 1


def test_the_split_is_the_same_in_every_install_and_near_its_shares():
    assert [splits.split_point(user, []) for user in ("007", "7")] == [8605, 6526]
    found = [splits.split_at(splits.split_point(str(user), []), 10, 10) for user in range(10_000)]
    assert [found.count(name) for name in ("train", "validation", "test")] == pytest.approx([8000, 1000, 1000], abs=90)


def test_a_conversation_without_a_user_follows_its_first_turn(project):
    for i in range(30):
        first = [{"role": "user", "content": f"Question {i}"}]
        load(project, [{"prompt": first}, {"prompt": [*first, {"role": "assistant", "content": "A"}, *first]}])
    found = list(project.prompts.order_by("id").values_list("split", flat=True))
    assert found[::2] == found[1::2]
    assert len(set(found)) > 1


def test_new_shares_move_hashed_prompts_until_the_first_snapshot(project):
    load(project, [{"prompt": "given", "split": "Dev"}, *({"prompt": "p", "user_id": i} for i in range(20))])
    projects.change(project, validation_share=0, test_share=100)
    assert list(Prompt.objects.order_by("id").values_list("split", flat=True)) == ["validation"] + ["test"] * 20
    snapshots.take(project)
    with pytest.raises(Refused, match="locked"):
        projects.change(project, test_share=10)
