"""Label Studio's JSON export, with results of type `ranker` or `pairwise`."""

from typing import Any

from labeling.formats import conversations, fields, kwise, native
from labeling.formats.fields import Fields
from labeling.formats.records import Ranking, Record, Response
from rankloop.errors import Refused

ITEM_TEXT = ("body", "text", "html", "title")


def matches(row: Fields) -> bool:
    return isinstance(row.peek("data"), dict)


def _responses(data: Fields) -> tuple[list[Response], list[str]]:
    """The items of a List tag with their ids, else columns such as `answer1` and `answer2`."""
    for name, value in list(data.data.items()):
        if isinstance(value, list) and value and all(isinstance(item, dict) and "id" in item for item in value):
            items = [Fields(item) for item in data.take(name)]
            texts = [(item.text(*ITEM_TEXT), item.text("model")) for item in items]
            responses = [
                Response(*own, extra=item.rest(native.RESPONSE_NAMES)) for own, item in zip(texts, items, strict=True)
            ]
            return responses, [fields.text(item.peek("id"), "An item's `id`") for item in items]
    return [Response(data.text(name)) for name, _ in kwise.numbered(data)], []


def _ranks(kind: str, value: Fields, ids: list[str], count: int) -> list[Any]:
    if kind == "pairwise":
        if count != 2 or (selected := value.text("selected")) not in ("left", "right"):
            raise Refused("A pairwise result needs two answers, such as answer1 and answer2, and a side selected.")
        return [1, 2] if selected == "left" else [2, 1]
    lists = [order for name, order in Fields(value.take("ranker"), "`ranker`").data.items() if order and name != "_"]
    if len(lists) != 1 or not isinstance(lists[0], list):
        raise Refused("The ranker's result has several buckets or none, so it gives no one order.")
    order = [fields.text(each, "An item's id") for each in lists[0]]
    if not set(order) <= set(ids):
        raise Refused("The ranker's result names an item that the task's data lacks.")
    return [order.index(each) + 1 if each in order else None for each in ids]


def _rankings(annotation: Fields, ids: list[str], count: int) -> list[Ranking]:
    results = [Fields(each, "A result") for each in annotation.items("result")]
    usable = [result for result in results if result.peek("type") in ("ranker", "pairwise")]
    if results and not usable:
        kinds = ", ".join(sorted({str(result.peek("type"))[:40] for result in results}))
        raise Refused(f"Its results are of type {kinds}; only ranker and pairwise results hold a preference.")
    by = annotation.take("completed_by")
    labeler = Fields({"name": by.get("email") or by.get("id") if isinstance(by, dict) else by}).name("name")
    others = [result.data for result in results if result not in usable]
    about = {"labeler": labeler, "seconds": annotation.number("lead_time"), "created_at": annotation.time("created_at")}
    return [
        Ranking(
            native.ranks(_ranks(result.peek("type"), Fields(result.peek("value"), "`value`"), ids, count), count),
            extra={"from_name": result.peek("from_name")} | ({"other_results": others} if others else {}),
            **about,  # type: ignore[arg-type]
        )
        for result in usable
    ]


def read(row: Fields) -> Record:
    data = Fields(row.take("data"))
    responses, ids = _responses(data)
    annotations = [Fields(each, "An annotation") for each in row.items("annotations")]
    rankings = [
        r for each in annotations if not each.flag("was_cancelled") for r in _rankings(each, ids, len(responses))
    ]
    record = native.read(data, conversations.asked(data) or data.take("text"))
    record.responses, record.rankings = responses, rankings
    # The rest is Label Studio's bookkeeping, some of which names its users.
    record.extra |= {f"label_studio_{name}": row.peek(name) for name in ("id", "meta", "predictions") if row.peek(name)}
    return record
