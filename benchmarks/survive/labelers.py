"""Clients that label through the API, and retry as the labeling page does; and the check of what was stored."""

import http.client
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Self

from benchmarks.survive.setups import Setup

TOKENS = """
from labeling import people
from rankloop.accounts.models import Role, Token
for i in range({}):
    print(Token.issue(user=people.add_user(f"client-{{i}}", Role.LABELER, project), name="survive")[1])
"""


def tasks(count: int, mark: str = "Prompt", labelled: bool = False) -> Iterator[dict[str, Any]]:
    """K goes from 2 to 9."""
    for i in range(count):
        row = {"prompt": f"{mark} {i}", "user_id": f"{mark}-{i // 100}"}
        row["responses"] = [f"Response {j} to {i}. " * 20 for j in range(2 + i % 8)]
        labels = {"rankings": [{"labeler": "script", "ranks": list(range(1, 3 + i % 8))}]}
        yield row | (labels | {"demonstrations": [{"text": f"Answer {i}", "labeler": "script"}]} if labelled else {})


class Labelers:
    def __init__(self, setup: Setup, count: int, pause: float) -> None:
        """Each starts a task every `pause` seconds."""
        self.setup, self.pause, self.stop = setup, pause, threading.Event()
        tokens = setup.python(TOKENS.format(count)).split()
        self.threads = [threading.Thread(target=self._label, args=[token], daemon=True) for token in tokens]
        self.acknowledged: dict[int, dict[str, int]] = {}  # by assignment
        self.answers: list[Any] = []  # each request's status, or "none"
        self.seconds: list[float] = []  # of each task's two requests together

    def __enter__(self) -> Self:
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        deadline = time.monotonic() + 60
        for thread in self.threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _post(self, token: str, path: str, body: Any) -> Any:
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        while True:
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", self.setup.port, timeout=60)) as connection:
                    connection.request("POST", f"/api/v1/{path}", json.dumps(body), headers)
                    content = (response := connection.getresponse()).read()
                self.answers.append(response.status)
                if response.status < 300:
                    return json.loads(content or "null")
            except (OSError, http.client.HTTPException):
                self.answers.append("none")
            time.sleep(0.1)

    def _label(self, token: str) -> None:
        chance = random.Random(token)
        due = time.monotonic() + chance.uniform(0, self.pause)
        while not self.stop.wait(max(0, due - time.monotonic())):
            began = time.monotonic()
            if task := self._post(token, "projects/p/next/", {}):
                ranks = {each["id"]: chance.randint(1, len(task["candidates"])) for each in task["candidates"]}
                self._post(token, f"assignments/{task['assignment']}/ranking/", {"ranks": ranks})
                self.acknowledged[task["assignment"]] = ranks
                self.seconds.append(time.monotonic() - began)
            due = began + self.pause * chance.uniform(0.5, 1.5)

    def check(self, allowed: set[Any]) -> str:
        answers = Counter(self.answers)
        assert answers.keys() <= {200, 201} | allowed, answers
        stored = self.setup.sql("""
            SELECT a.id, CAST(a.shown AS TEXT), CAST(r.ranks AS TEXT),
                   (SELECT COUNT(*) FROM labeling_comparison WHERE ranking_id = r.id)
            FROM labeling_ranking r JOIN labeling_assignment a ON a.id = r.assignment_id""")
        assert sorted(row[0] for row in stored) == sorted(self.acknowledged), "A ranking was lost or doubled."
        for assignment, shown, ranks, pairs in stored:
            sent, kept = self.acknowledged[assignment], json.loads(ranks)
            assert {name: kept[place] for name, place in json.loads(shown)} == sent, (assignment, sent, kept)
            assert pairs == len(sent) * (len(sent) - 1) // 2, (assignment, pairs)
        held = "SELECT COUNT(*) FROM labeling_assignment WHERE task_id = t.id AND state IN ('leased', 'done')"
        assert not self.setup.one(f"SELECT COUNT(*) FROM labeling_task t WHERE ({held}) > wanted"), "Over-assigned."
        retried = ", ".join(f"{answers[each]:,} got {each}" for each in allowed if answers[each])
        return f"{len(stored):,} rankings, each stored once with its pairs" + f"; of the requests, {retried}" * bool(
            retried
        )
