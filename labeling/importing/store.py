"""Adding records to a project. What is there already is recognised, so storing twice changes nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import F

from labeling import labelers, sensitive, splits
from labeling.comparisons import store_comparisons
from labeling.disagreement import disagreement_to_review, review_disagreements
from labeling.duplicates import fingerprint
from labeling.exporting.pseudonyms import AUTHORED, Pseudonyms, set_user
from labeling.formats import records
from labeling.formats.records import MAX_K, Record, content_id
from labeling.models import Candidate, Demonstration, HeldBack, Labeler, Project, Prompt, Ranking, Status, Task
from labeling.projects import labelers_wanted
from rankloop.evidence import merged, titled
from rankloop.sql import insert

ANONYMOUS = "imported"
COUNTED = ("prompts", "candidates", "tasks", "rankings", "comparisons", "demonstrations", "already_present", "flagged")


@dataclass(slots=True)
class Known:
    """What the project holds for one prompt. A new candidate or task has its place in the batch, negated, as its id."""

    id: int
    queued: bool = False
    candidates: dict[tuple[str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    tasks: dict[frozenset[int], tuple[int, list[int]]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)


def open_sets(record: Record) -> list[list[int]]:
    """The sets of responses to offer for ranking: no empty text, no text twice, and at most nine."""
    ranked = {i for ranking in record.rankings for i, rank in enumerate(ranking.ranks) if rank}
    unranked = [i for i in range(len(record.responses)) if i not in ranked]
    sets = []
    for places in [unranked] if record.tasks is None else record.tasks:
        distinct = sorted({text: i for i in reversed(places) if (text := record.responses[i].text.strip())}.values())
        parts = -(-len(distinct) // MAX_K)
        sets += [distinct[part::parts] for part in range(parts)]
    return [places for places in sets if len(places) > 1]


class Store:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.counts: Counter[str] = Counter(dict.fromkeys(COUNTED, 0))
        self.notes: Counter[str] = Counter()
        self.labelers: dict[str, Labeler] = {}
        self.anonymous_votes: Counter[str] = Counter()

    @transaction.atomic(savepoint=False)
    def add(self, batch: list[Record]) -> None:
        """New prompts are left unscreened."""
        self.project.lock()
        self._restore_authors(batch)
        known = self._prompts(batch)
        self._name_labelers(batch, known)
        candidates = self._candidates(batch, known)
        self._rankings(batch, known, candidates)
        self._demonstrations(batch, known)

    def _restore_authors(self, batch: list[Record]) -> None:
        """A prompt that a labeler wrote here comes back from an export under their pseudonym."""
        pseudonyms = Pseudonyms(self.project)
        for record in batch:
            if record.source == AUTHORED and (name := pseudonyms.name_behind(record.user_id)):  # noqa: SIM102
                if self.project.prompts.filter(uid=content_id(record.messages, name)).exists():
                    set_user(record, name)

    def _prompts(self, batch: list[Record]) -> dict[str, Known]:
        project = self.project
        stored = {
            p.uid: p
            for p in project.prompts.filter(uid__in={record.uid for record in batch}).select_for_update(no_key=True)
        }
        new: dict[str, dict[str, Any]] = {}
        for record in batch:
            same = vars(stored[record.uid]) if record.uid in stored else new.get(record.uid)
            if same and record.evidence and merged(same["evidence"], record.evidence) is None:
                # With other evidence it is another prompt: its responses' citations point into its own list.
                record.uid = content_id(record.uid, [titled(each) for each in record.evidence])
                stored |= {p.uid: p for p in project.prompts.filter(uid=record.uid)}
            if prompt := stored.get(record.uid):
                if self._merge(vars(prompt), record):
                    prompt.save(update_fields=["extra", "evidence"])
            elif record.uid in new:
                self._merge(new[record.uid], record)
            else:
                new[record.uid] = self._prompt_row(record)
        ids = insert(Prompt, list(new.values()))
        self.counts["prompts"] += len(ids)
        known = {
            uid: Known(pk, row["released"] and not row["report"])
            for pk, (uid, row) in zip(ids, new.items(), strict=True)
        }
        return known | self._load(list(stored.values()))

    def _prompt_row(self, record: Record) -> dict[str, Any]:
        project, point = self.project, splits.split_point(record.user_id, record.messages)
        bucket, text = fingerprint(record.messages, project.duplicate_prefix)
        finding = sensitive.finding("\n".join(message["content"] for message in record.messages))
        self.counts["flagged"] += bool(finding)
        return {
            "project_id": project.pk,
            "uid": record.uid,
            "messages": record.messages,
            "evidence": list(record.evidence),
            "user_id": record.user_id,
            "source": record.source,
            "extra": dict(record.extra),
            "split": record.split or splits.split_at(point, project.validation_share, project.test_share),
            "split_point": None if record.split else point,
            "text": text,
            "bucket": bucket,
            "held_back": "" if record.released else HeldBack.UNSCREENED.value,
            "released": record.released,
            "report": record.report,
            "sensitive": finding,
            "in_review": bool(record.report or finding),
        }

    def _merge(self, prompt: dict[str, Any], record: Record) -> bool:
        """A prompt keeps what it was first given, and gains the fields that it lacks."""
        given = {"split": record.split, "source": record.source}
        differing = [name for name, value in given.items() if value and value != prompt[name]]
        differing += [name for name, value in record.extra.items() if prompt["extra"].get(name, value) != value]
        for name in differing:
            self.notes[f"values of `{name[:40]}` that differ from the one the same prompt already has"] += 1
        lacking = {name: value for name, value in record.extra.items() if name not in prompt["extra"]}
        prompt["extra"].update(lacking)
        prompt["evidence"] += (more := record.evidence[len(prompt["evidence"]) :])
        return bool(lacking or more)

    def _load(self, prompts: list[Prompt]) -> dict[str, Known]:
        known = {prompt.pk: Known(prompt.pk, not prompt.held_back and not prompt.report) for prompt in prompts}
        candidates = Candidate.objects.filter(prompt__in=known).order_by("id")
        for prompt, pk, text, model in candidates.values_list("prompt", "id", "text", "model"):
            known[prompt].candidates[text, model].append(pk)
        for prompt, pk, ids in Task.objects.filter(prompt__in=known).values_list("prompt", "id", "candidate_ids"):
            known[prompt].tasks[frozenset(ids)] = pk, ids
        for prompt, uid in [
            *Ranking.objects.filter(task__prompt__in=known).values_list("task__prompt", "uid"),
            *Demonstration.objects.filter(prompt__in=known).values_list("prompt", "uid"),
        ]:
            known[prompt].labels.add(uid)
        return {prompt.uid: known[prompt.pk] for prompt in prompts}

    def _name_labelers(self, batch: list[Record], known: dict[str, Known]) -> None:
        labels = (
            label
            for record in batch
            for label in (*record.rankings, *record.demonstrations)
            if label.uid not in known[record.uid].labels
        )
        if new := [name for label in labels if (name := label.labeler or ANONYMOUS) not in self.labelers]:
            self.labelers |= {labeler.name: labeler for labeler in labelers.ensure(self.project, new)}

    def _candidates(self, batch: list[Record], known: dict[str, Known]) -> list[list[int]]:
        """Each record's candidate ids. The nth response with some text and model is the prompt's nth such."""
        rows: list[dict[str, Any]] = []
        found = []
        for record in batch:
            prompt, seen, ids = known[record.uid], defaultdict[tuple[str, str], int](int), []
            for response in record.responses:
                key = response.text, response.model
                if seen[key] == len(prompt.candidates[key]):
                    rows.append(vars(response) | {"prompt_id": prompt.id})
                    prompt.candidates[key].append(-len(rows))
                ids.append(prompt.candidates[key][seen[key]])
                seen[key] += 1
            found.append(ids)
        new = insert(Candidate, rows)
        self.counts["candidates"] += len(new)
        self.new_candidates = set(new)
        return [[pk if pk > 0 else new[-pk - 1] for pk in ids] for ids in found]

    def _label_row(self, label: records.Label, prompt: Known, content: Any) -> dict[str, Any] | None:
        """The columns that all labels have, or None if the prompt has this label already."""
        # By the labeler's number: from an id made of their name, the name could be guessed.
        uid = label.uid or content_id(self.labelers[label.labeler or ANONYMOUS].number, content)
        if not label.uid and not label.labeler and isinstance(label, records.Ranking):
            # Equal votes by nobody in particular are several votes.
            self.anonymous_votes[uid] += 1
            uid = content_id(uid, self.anonymous_votes[uid])
        if uid in prompt.labels:
            self.counts["already_present"] += 1
            return None
        prompt.labels.add(uid)
        # These two follow from the prompt, and are worked out again for each export.
        derived = label.status in (Status.DUPLICATES_TRAINING, Status.REPORTED)
        return {
            "uid": uid,
            "labeler_id": self.labelers[label.labeler or ANONYMOUS].pk,
            "status": Status.CURRENT.value if derived else label.status,
            "seconds": label.seconds,
            "guidelines_version": label.guidelines_version,
            "extra": label.extra,
            "created_at": label.created_at,
        }

    def _rankings(self, batch: list[Record], known: dict[str, Known], candidates: list[list[int]]) -> None:
        tasks: list[dict[str, Any]] = []
        rows: list[dict[str, Any]] = []
        orders = []

        def task_for(prompt: Known, ids: list[int], wanted: int) -> tuple[int, list[int]]:
            if frozenset(ids) not in prompt.tasks:
                row = {"project_id": self.project.pk, "prompt_id": prompt.id, "candidate_ids": ids, "wanted": wanted}
                tasks.append(row | {"queued": prompt.queued, "taken": 0, "done": 0, "disagreement": None})
                prompt.tasks[frozenset(ids)] = -len(tasks), ids
                self.counts["tasks"] += bool(wanted)
            return prompt.tasks[frozenset(ids)]

        for record, ids in zip(batch, candidates, strict=True):
            prompt = known[record.uid]
            for places in open_sets(record):
                if not self.new_candidates.isdisjoint(own := [ids[i] for i in places]):
                    task_for(prompt, sorted(own), labelers_wanted(self.project, prompt.id))
            for ranking in record.rankings:
                place = {ids[i]: i for i, rank in enumerate(ranking.ranks) if rank}
                votes = sorted((ranking.ranks[i], record.responses[i].text) for i in place.values())
                if row := self._label_row(ranking, prompt, [record.uid, votes]):
                    task, order = task_for(prompt, sorted(place), wanted=0)
                    rows.append(row | _in_task_order(ranking, [place[pk] for pk in order]) | {"task_id": task})
                    orders.append(order)
        self._insert_rankings(tasks, rows, orders)

    def _insert_rankings(
        self, tasks: list[dict[str, Any]], rows: list[dict[str, Any]], orders: list[list[int]]
    ) -> None:
        current = defaultdict(list)
        excluded = set(self.project.labelers.filter(excluded=True).values_list("id", flat=True))
        for row in rows:
            if row["status"] == Status.CURRENT and row["labeler_id"] not in excluded:
                current[row["task_id"]].append(row["ranks"])
        for task, ranks in current.items():
            if task < 0:
                tasks[-task - 1].update(taken=len(ranks), done=len(ranks), disagreement=disagreement_to_review(ranks))
            else:
                Task.objects.filter(pk=task).update(taken=F("taken") + len(ranks), done=F("done") + len(ranks))
        task_ids = insert(Task, tasks)
        for row in rows:
            task = row["task_id"]
            row.update(project_id=self.project.pk, task_id=task if task > 0 else task_ids[-task - 1])
        stored = zip(insert(Ranking, rows), orders, (row["ranks"] for row in rows), strict=True)
        self.counts["comparisons"] += store_comparisons(stored)
        self.counts["rankings"] += len(rows)
        review_disagreements([task for task in current if task > 0])

    def _demonstrations(self, batch: list[Record], known: dict[str, Known]) -> None:
        rows: list[dict[str, Any]] = [
            row | {"prompt_id": known[record.uid].id, "text": demonstration.text}
            for record in batch
            for demonstration in record.demonstrations
            if (row := self._label_row(demonstration, known[record.uid], [record.uid, demonstration.text]))
        ]
        self.counts["demonstrations"] += len(insert(Demonstration, rows))
        answered = [row["prompt_id"] for row in rows if row["status"] == Status.CURRENT]
        Prompt.objects.filter(pk__in=answered).update(unanswered=False)


def _in_task_order(ranking: records.Ranking, places: list[int]) -> dict[str, Any]:
    # Where a file does not say how the responses were shown, the order in which it lists them is the best guess.
    shown = ranking.shown or (sorted(places) if sorted(places) != places else None)
    return {
        "ranks": [ranking.ranks[i] for i in places],
        "ratings": ranking.ratings and [ranking.ratings[i] for i in places],
        "shown": shown and [places.index(i) for i in shown],
        "all_bad": ranking.all_bad,
        "comment": ranking.comment,
    }
