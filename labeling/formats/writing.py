"""Records to the rows of an export."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from labeling.formats import native
from labeling.formats.records import Messages, Ranking, Record
from labeling.formats.selection import Selection
from rankloop.evidence import grounded
from rankloop.text.writers import Columns

Rows = Iterator[dict[str, Any]]
MESSAGES = [{"role": str, "content": str}]
TURN = {"from": str, "value": str}
SHAREGPT_ROLES = {"user": "human", "assistant": "gpt", "system": "system", "tool": "observation"}
CHAT_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id")  # those that chat templates read
PAIR_COLUMNS = {
    **dict.fromkeys(("prompt_id", "user_id", "split", "labeler"), str),
    "k": int,
    "prompt": MESSAGES,
    "chosen": str,
    "rejected": str,
    "tie": bool,
    **dict.fromkeys(("ranking_id", "chosen_model", "rejected_model"), str),
    **dict.fromkeys(("chosen_ratings", "rejected_ratings"), dict),
    "seconds": float,
    "all_bad": bool,
    "status": str,
    "evidence": dict,
}


def comparisons(record: Record, selection: Selection) -> Rows:
    prompt_id, responses = f"rl_{record.uid}", record.responses
    for (better, worse, tie), ranking in selection.judgements(record):
        ranking = ranking or Ranking([1] * len(responses), labeler="consensus")
        yield {
            "prompt_id": prompt_id,
            "user_id": record.user_id or None,
            "split": record.split,
            "labeler": ranking.labeler,
            "k": len(responses) - ranking.ranks.count(None),
            "prompt": record.messages,
            "chosen": responses[better].text,
            "rejected": responses[worse].text,
            "tie": tie,
            "ranking_id": f"rl_{ranking.uid}" if ranking.uid else None,
            "chosen_model": responses[better].model or None,
            "rejected_model": responses[worse].model or None,
            "chosen_ratings": (ranking.ratings and ranking.ratings[better]) or None,
            "rejected_ratings": (ranking.ratings and ranking.ratings[worse]) or None,
            "seconds": ranking.seconds,
            "all_bad": ranking.all_bad,
            "status": ranking.status,
            "evidence": record.evidence or None,
        }


def _preferences(record: Record, selection: Selection) -> Iterator[tuple[str, str]]:
    """Chosen and rejected texts. Other trainers know no ties."""
    for (better, worse, tie), _ in selection.judgements(record):
        if not tie:
            yield record.responses[better].text, record.responses[worse].text


def _asked(record: Record) -> Messages:
    """Other trainers get the evidence within the prompt, word for word as our own do."""
    return grounded(record.messages, record.evidence)


def _chat(record: Record) -> Messages:
    return [{key: message[key] for key in CHAT_KEYS if key in message} for message in _asked(record)]


def _reply(text: str) -> Messages:
    return [{"role": "assistant", "content": text}]


def trl(record: Record, selection: Selection) -> Rows:
    prompt = _chat(record)
    for chosen, rejected in _preferences(record, selection):
        yield {"prompt": prompt, "chosen": _reply(chosen), "rejected": _reply(rejected)}


def trl_sft(record: Record, _selection: Selection) -> Rows:
    for demonstration in record.demonstrations:
        yield {"prompt": _chat(record), "completion": _reply(demonstration.text)}


def openai(record: Record, selection: Selection) -> Rows:
    for row in trl(record, selection):
        yield {
            "input": {"messages": row["prompt"]},
            "preferred_output": row["chosen"],
            "non_preferred_output": row["rejected"],
        }


def hh(record: Record, selection: Selection) -> Rows:
    """The format has two speakers; a system message stands before the first."""
    speakers = {"assistant": "\n\nAssistant: ", "system": ""}
    start = (
        "".join(speakers.get(m["role"], "\n\nHuman: ") + m["content"] for m in _asked(record)) + speakers["assistant"]
    )
    for chosen, rejected in _preferences(record, selection):
        yield {"chosen": start + chosen, "rejected": start + rejected}


def sharegpt(record: Record, selection: Selection) -> Rows:
    turns = [
        {
            "from": "function_call" if m.get("function_call") is True else SHAREGPT_ROLES[m["role"]],
            "value": m["content"],
        }
        for m in _asked(record)
    ]
    for chosen, rejected in _preferences(record, selection):
        yield {
            "conversations": turns,
            "chosen": {"from": "gpt", "value": chosen},
            "rejected": {"from": "gpt", "value": rejected},
        }


@dataclass(frozen=True)
class Format:
    summary: str
    write: Callable[[Record, Selection], Rows]
    columns: Columns
    file_types: tuple[str, ...] = ("jsonl", "parquet")
    has_pairs: bool = True
    has_status: bool = False  # only then may it hold labels that are not fit to train on


ANY_TYPE = ("jsonl", "parquet", "csv", "xlsx")
FORMATS = {
    "native": Format(
        "One prompt a line, with everything.",
        lambda record, _: native.write(record),
        {},
        ("jsonl",),
        has_pairs=False,
        has_status=True,
    ),
    "pairs": Format(
        "One comparison a row, with ties, labeler and models.", comparisons, PAIR_COLUMNS, ANY_TYPE, has_status=True
    ),
    "trl": Format(
        "For TRL's reward and DPO trainers.", trl, {"prompt": MESSAGES, "chosen": MESSAGES, "rejected": MESSAGES}
    ),
    "trl-sft": Format(
        "Demonstrations, for TRL's SFT trainer.", trl_sft, {"prompt": MESSAGES, "completion": MESSAGES}, has_pairs=False
    ),
    "openai": Format(
        "For OpenAI's preference fine-tuning.",
        openai,
        {"input": {"messages": MESSAGES}, "preferred_output": MESSAGES, "non_preferred_output": MESSAGES},
    ),
    "hh": Format("Two transcripts, as in hh-rlhf.", hh, {"chosen": str, "rejected": str}, ANY_TYPE),
    "sharegpt": Format(
        "ShareGPT pairs, as LLaMA-Factory reads them.",
        sharegpt,
        {"conversations": [TURN], "chosen": TURN, "rejected": TURN},
    ),
}
