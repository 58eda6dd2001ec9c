"""Each format's rows become the same records."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labeling.formats import native, reading
from labeling.importing import job as importing
from rankloop.ranks import pairs
from rankloop.text.decoding import Row
from tests.cast import exported, import_file


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


def read(*rows, cells=False):
    found = reading.records([Row(line, row, cells=cells) for line, row in enumerate(rows, 1)], {}, Counter())
    return [record or row.problem for row, record in found]


def preferences(record):
    texts = [response.text for response in record.responses]
    return sorted(
        "=".join(sorted([texts[a], texts[b]])) if tie else f"{texts[a]}>{texts[b]}"
        for ranking in record.rankings
        for a, b, tie in pairs(ranking.ranks)
    )


def rated(text, *ratings):
    return {"response": text, "model": "m", "annotations": {f"a{i}": {"Rating": r} for i, r in enumerate(ratings)}}


def annotated(kind, value, **data):
    result = [{"type": kind, "from_name": "rank", "value": value}]
    annotations = [{"completed_by": 3, "lead_time": 9.5, "result": result}, {"was_cancelled": True, "result": result}]
    return {"id": 1, "data": {"prompt": "Hi", **data}, "annotations": annotations}


CHAT = [{"role": "system", "content": "Be kind"}, user("Hi"), bot("Hello"), user("More")]
SHAREGPT = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}, {"from": "human", "value": "More"}]
HH = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: More\n\nAssistant:"
ITEMS = [{"id": name.upper(), "body": name} for name in "zyx"]


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"prompt": "Hi", "chosen": "x", "rejected": "y"}, [user("Hi")]),
        ({"prompt": CHAT, "chosen": [bot("x")], "rejected": [bot("y")]}, CHAT),
        ({"chosen": [*CHAT, bot("x")], "rejected": [*CHAT, bot("y")]}, CHAT),
        ({"prompt": "More", "chosen": [*CHAT, bot("x")], "rejected": [*CHAT, bot("y")]}, CHAT),
        ({"chosen": f"{HH} x", "rejected": f"{HH} y"}, CHAT[1:]),
        ({"chosen": f"Be kind{HH} x", "rejected": f"Be kind{HH} y"}, CHAT),
        ({"prompt": HH, "chosen": "x", "rejected": "y"}, CHAT[1:]),
        ({"input": {"messages": CHAT}, "preferred_output": [bot("x")], "non_preferred_output": [bot("y")]}, CHAT),
        (
            {
                "system": "Be kind",
                "conversations": SHAREGPT,
                "chosen": {"from": "gpt", "value": "x"},
                "rejected": {"value": "y"},
            },
            CHAT,
        ),
        (
            {"system": "Be kind", "history": [["Hi", "Hello"]], "instruction": "More", "chosen": "x", "rejected": "y"},
            CHAT,
        ),
        ({"Question": "Hi", "Answer A": "y", "Answer B": "x", "Winner": "model_b"}, [user("Hi")]),
        (annotated("pairwise", {"selected": "right"}, answer1="y", answer2="x"), [user("Hi")]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_pair(row, prompt):
    [record] = read(row)
    assert (record.messages, preferences(record)) == (prompt, ["x>y"])


def test_trls_implicit_prompt_ends_at_a_whole_word():
    [record] = read({"chosen": "The sky is blue.", "rejected": "The sky is black."})
    assert (record.messages, preferences(record)) == ([user("The sky is")], [" blue.> black."])


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"prompt": "Hi", "completion": "x"}, [user("Hi")]),
        ({"prompt": CHAT, "completion": [bot("x")], "label": True}, CHAT),
        ({"messages": [*CHAT, bot([{"type": "text", "text": "x"}])]}, CHAT),
        ({"instruction": "Sum up", "context": "Text", "response": "x"}, [user("Sum up\n\nText")]),
        ({"instruction": "More", "input": "", "output": "x", "system": "Be kind", "history": [["Hi", "Hello"]]}, CHAT),
        ({"system": "Be kind", "conversations": [*SHAREGPT, {"from": "gpt", "value": "x"}]}, CHAT),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_demonstration(row, prompt):
    [record] = read(row)
    assert (record.messages, [each.text for each in record.demonstrations]) == (prompt, ["x"])


def test_an_answer_marked_undesirable_is_no_demonstration():
    [record] = read({"messages": [user("Hi"), bot("x")], "label": False})
    assert (record.demonstrations, record.responses[0].text, record.responses[0].extra) == ([], "x", {"label": False})


@pytest.mark.parametrize(
    "rows",
    [
        [
            {
                "instruction": "Hi",
                "completions": [rated("y", "2", "4"), rated("x", "5", "N/A"), rated("z", "3", "3"), rated("w", "N/A")],
            }
        ],
        [
            {
                "prompt": "\n\nHuman: Hi\n\nAssistant: ",
                "answers": [{"answer": t, "rank": r} for t, r in (("x", 1), ("y", 2.0), ("z", 2))],
            }
        ],
        [
            {
                "prompt": "Hi",
                "Response 1": "z",
                "Response 2": "x",
                "Response 3": "y",
                "Rank 1": "2",
                "Rank 2": "1",
                "Rank 3": "2",
            }
        ],
        [{"prompt": "Hi", "response": text, "rank": rank, "id": text} for text, rank in (("y", 2), ("x", 1), ("z", 2))],
    ],
    ids=["ultrafeedback", "nectar", "a column per answer", "a row per answer"],
)
def test_a_ranking_with_a_tie(rows):
    [record] = read(*rows)
    assert (record.messages, preferences(record)) == ([user("Hi")], ["x>y", "x>z", "y=z"])


def test_label_studios_ranker():
    [record] = read(annotated("ranker", {"ranker": {"rank": ["X", "Z", "Y"]}}, items=ITEMS))
    assert preferences(record) == ["x>y", "x>z", "z>y"]
    assert (record.rankings[0].labeler, record.rankings[0].seconds) == ("3", 9.5)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"chosen": f"{HH} x", "rejected": "\n\nHuman: Other\n\nAssistant: y"}, "differ before their last turn"),
        ({"chosen": "x", "rejected": "y"}, "do not start alike"),
        ({"prompt": "Hi", "chosen": "x"}, "`rejected` is missing"),
        ({"prompt": "Hi", "response_1": "x", "response_2": "y", "winner": "0"}, "`winner` must be 1, 2 or tie"),
        ({"prompt": "Hi", "response": "x", "rank": 1}, "sort the rows"),
        (annotated("choices", {}), "of type choices"),
        (annotated("ranker", {"ranker": {"good": ["X"], "bad": ["Y"]}}, items=ITEMS), "several buckets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_row_that_cannot_be_used_says_why(row, reason):
    [problem] = read(row)
    assert reason in problem


def test_unknown_fields_survive_under_names_of_their_own():
    rows = [
        {"instruction": "a", "response": "x", "category": "qa"},
        {
            "input": {"messages": [user("b") | {"name": "n"}], "tools": [1]},
            "preferred_output": "x",
            "non_preferred_output": "y",
            "text": "t",
        },
    ]
    dolly, openai = (next(native.write(record)) for record in read(*rows))
    assert dolly["category"] == "qa"
    assert (openai["prompt"][0]["name"], openai["rankings"][0]["tools"], openai["rankings"][0]["original_text"]) == (
        "n",
        [1],
        "t",
    )


NAMES = (
    "prompt messages instruction input history system responses rankings ranks tasks demonstrations "
    "chosen rejected tie completions answers rank response response_1 response_2 winner data "
    "annotations result type value ranker role content text message_id message_tree_id parent_id "
    "replies labeler seconds ratings shown id ranking_id"
)
LEAVES = st.sampled_from(
    [None, True, 0, 1, 2, 1.5, "", "x", "user", "assistant", "ranker", "pairwise", "rl_1", HH, "[", user("x")]
)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), v, max_size=5)
)


@given(st.lists(st.dictionaries(st.sampled_from(NAMES.split()), VALUES, max_size=5), max_size=8), st.booleans())
def test_any_row_gives_a_record_or_a_reason(rows, cells):
    for found in read(*rows, *({"prompt": "p"} | row for row in rows), cells=cells):
        assert found if isinstance(found, str) else found.messages[-1]["content"].strip()


@pytest.mark.django_db(transaction=True)
def test_pairs_are_regrouped_under_their_prompt_and_contradictions_kept(project):
    import_file(project, [{"prompt": "p", "chosen": a, "rejected": b} for a, b in ("xy", "yz", "yx")])
    [row] = exported(project)
    assert (len(row["responses"]), len(row["rankings"])) == (3, 3)
    assert [pair["chosen"] + pair["rejected"] for pair in exported(project, "pairs")] == ["xy", "yz", "yx"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("name", "rankings", "demonstrations", "rejected"),
    [
        ("formats/hh_rlhf/harmless-base-test.head20.jsonl", 20, 0, 0),
        ("formats/label_studio/labeled_results.json", 0, 0, 3),
        ("formats/llama_factory/alpaca_en_demo.head20.json", 0, 20, 0),
        ("formats/llama_factory/dataset_info.json", 0, 0, 1),
        ("formats/llama_factory/dpo_en_demo.head20.json", 20, 0, 0),
        ("formats/llama_factory/glaive_toolcall_en_demo.head20.json", 0, 20, 0),
        ("formats/llama_factory/kto_en_demo.head20.json", 0, 12, 0),
        ("formats/llama_factory/v1_dpo_demo.jsonl", 10, 0, 0),
        ("formats/openai_preference/dpo_chat.jsonl", 12, 0, 0),
        ("formats/openai_preference/orca_validation.head20.jsonl", 20, 0, 0),
        ("hh_harmless/test.jsonl.gz", 2307, 0, 5),
        ("dolly/dolly_head.jsonl", 0, 5634, 0),
    ],
)
def test_real_files(project, public_data, name, rankings, demonstrations, rejected):
    job = import_file(project, (public_data / name).read_bytes(), name)
    result = job.result or dict.fromkeys(("rankings", "demonstrations", "already_present"), 0)
    assert (result["rankings"], result["demonstrations"] + result["already_present"]) == (rankings, demonstrations)
    assert len(list(importing.rejected_rows(job))) == rejected


@pytest.mark.parametrize("mapping", [{}, {"prompt": "Ask"}])
def test_a_blank_prompt_is_called_empty_and_no_other_column_stands_in(mapping):
    data = {"Ask": "", "Prompt": "Not the mapped one" * bool(mapping), "user_id": "7"}
    [(row, record)] = reading.records([Row(2, data, cells=True)], mapping, {})
    assert (row.problem, record) == ("The prompt is empty.", None)
