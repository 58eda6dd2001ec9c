"""Before a launch: the data that a run would have, and about how much memory and time it would take."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Length

from labeling.models import Candidate, Demonstration, Project, Prompt, Snapshot, Split
from labeling.models.labels import COUNTED
from rankloop.errors import Refused
from rankloop.evidence import grounded
from rankloop.jobs.models import Job, State
from training.algorithms.config import Method, OnlineOptions, RAGOptions, RetrievalOptions
from training.algorithms.cost import Amount, Cost, Machine
from training.models import Run

CHARACTERS_PER_TOKEN = 4
PASSAGE_TOKENS = 180  # a usual passage, at the default limit
SAMPLE = 200  # lengths are those of the newest prompts
REMEDIES = {
    "demonstrations": "write or import some, or set top_ranked to true",
    "rankings": "rank some tasks or import rankings first",
    "prompts": "import some first",
}


@cache
def _this_machine(precision: str, device: str, busy: bool) -> Machine:
    """Beside a job the device seems several times slower, so that measurement is kept apart from the idle one."""
    command = [sys.executable, "-P", "-m", "training.algorithms.machine", precision, device]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Refused((done.stderr.splitlines() or ["torch cannot be loaded."])[-1].rpartition("Refused: ")[2])
    return Machine(**json.loads(done.stdout))


def machine(options: Any) -> Machine | None:
    """For each process. With a broker the workers may be elsewhere, and only the latest run's report is known."""
    if not settings.REDIS_URL:
        here = _this_machine(options.precision, options.device, Job.objects.filter(state=State.RUNNING).exists())
        options.check_device(here.device, here.gpus)
        return here.for_each(options)
    found = Run.objects.filter(result__has_key="machine").order_by("id").values_list("result", flat=True).last()
    return Machine(**found["machine"]).for_each(options) if found else None


def _labels(project: Project, kind: str, split: str) -> tuple[QuerySet[Any], str]:
    """What a method learns from, and the field that holds each one's prompt. The run itself leaves out a few more."""
    if kind == "demonstrations":
        return Demonstration.objects.filter(COUNTED, labeler__project=project, prompt__split=split), "prompt_id"
    if kind == "rankings":
        return project.rankings.filter(COUNTED, task__prompt__split=split, task__gold__isnull=True), "task__prompt_id"
    return project.prompts.filter(split=split, held_back=""), "id"


def _kinds(method: Method, options: Any) -> list[str]:
    return [method.learns_from, *["rankings"] * getattr(options, "top_ranked", False)]


def _count(project: Project, snapshot: Snapshot | None, kind: str, split: str) -> int:
    if not snapshot:
        return _labels(project, kind, split)[0].count()
    counts = snapshot.card["splits"][split]
    return counts[kind] - counts["held_back"] * (kind == "prompts")


def has(project: Project, snapshot: Snapshot | None, kind: str) -> bool:
    """Anything of this kind to train on."""
    if snapshot:
        return _count(project, snapshot, kind, Split.TRAIN) > 0
    return _labels(project, kind, Split.TRAIN)[0].exists()


def require_data(project: Project, snapshot: Snapshot | None, method: Method, options: Any) -> None:
    kinds = _kinds(method, options)
    if not any(has(project, snapshot, kind) for kind in kinds):
        raise Refused(f"The training split has no {' or '.join(kinds)}; {REMEDIES[kinds[-1]]}.")


def _amount(project: Project, kinds: list[str], total: int, options: Any) -> Amount:
    labels, field = next((x for kind in kinds if (x := _labels(project, kind, Split.TRAIN))[0].exists()), (None, ""))
    if labels is None:
        return Amount(total, 0, 0)
    ids = set(newest := labels.order_by("-id").values_list(field, flat=True)[:SAMPLE])
    rows = Prompt.objects.filter(pk__in=ids).values_list("messages", "evidence")
    messages = [own if isinstance(options, RetrievalOptions) else grounded(own, evidence) for own, evidence in rows]
    prompt = fmean(sum(len(turn["content"]) for turn in each) for each in messages) / CHARACTERS_PER_TOKEN
    if isinstance(options, OnlineOptions):
        responses = float(options.responses * options.max_new_tokens)
    elif isinstance(options, RetrievalOptions):
        read = options.passages if isinstance(options, RAGOptions) else 1 + vars(options)["negatives"]
        responses = read * PASSAGE_TOKENS
    else:
        texts: Any = Demonstration if field == "prompt_id" else Candidate
        lengths = texts.objects.filter(prompt__in=ids).values_list(Length("text"), flat=True)
        responses = sum(lengths) / len(ids) / CHARACTERS_PER_TOKEN
    return Amount(round(total * len(ids) / len(newest)), min(prompt, options.max_length), responses)


@dataclass(frozen=True)
class Forecast:
    title: str
    learns_from: str
    train: int
    validation: int
    steps: int | None = None
    memory: int | None = None  # bytes, for each process
    seconds: int | None = None
    machine: Machine | None = None
    processes: int = 1  # on all hosts


def forecast(project: Project, snapshot: Snapshot | None, method: Method, options: Any, cost: Cost | None) -> Forecast:
    kinds = _kinds(method, options)
    train, validation = (
        sum(_count(project, snapshot, kind, split) for kind in kinds) for split in (Split.TRAIN, Split.VALIDATION)
    )
    data = method.title, " and ".join(kinds), train, validation
    if not cost:
        return Forecast(*data)
    amount, known = _amount(project, kinds, train, options), machine(options)
    steps, _ = cost.steps(amount)
    if not known:
        return Forecast(*data, steps)
    group = amount.prompt_tokens + amount.response_tokens
    tokens = cost.pass_tokens(group, options.micro_batch_tokens or known.pass_tokens)
    memory = cost.memory(known.precision, tokens, options.gradient_checkpointing)
    seconds = round(cost.seconds(amount, known))
    return Forecast(*data, steps, round(min(memory, known.memory)), seconds, known, options.all_processes)
