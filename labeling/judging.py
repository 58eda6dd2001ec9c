"""A model ranks tasks, as a job. Its rankings have the status `judge`, and take no labeler's place."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labeling import figures, labelers, projects, task_rows
from labeling.comparisons import store_comparisons
from labeling.models import Project, Status, Task
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job
from rankloop.ml.options import ModelOptions, option
from retrieval import answering


@dataclass(frozen=True)
class JudgeOptions(ModelOptions):
    max_length: int = option(4096, "Tokens in a prompt, two responses and the guidelines.", low=8)
    max_new_tokens: int = option(8, "The verdict must come within this many tokens.", low=1)
    limit: int = option(200, "Tasks to rank, those that people have ranked first. Each takes K(K-1) answers.", low=1)


def start(project: Project, model: str, settings: Mapping[str, object], scopes: catalog.Scopes) -> Job:
    options, choice = JudgeOptions.parse(settings), answering.choose(model, scopes)
    params = {"model": choice.spec, "options": options.as_dict()}
    return jobs.enqueue("judge", f"Judge with {choice.label}", project.slug, params, filter(None, [choice.job]))


def run(attempt: Attempt) -> dict[str, Any]:
    project, params = Project.objects.get(slug=attempt.job.scope), attempt.job.params
    options = dict(params["options"])
    with attempt.transaction():
        [judge] = labelers.ensure(project, [f"model:{params['model']['name']}"[-150:]])
    counts = Counter(attempt.row.get().result or {})
    tasks = project.tasks.filter(kind=Task.Kind.RANK, queued=True, study=None).exclude(rankings__labeler=judge)
    waiting = tasks.order_by("-done", "id").values_list("id", flat=True)[: options.pop("limit") - counts["rankings"]]
    ids = task_rows.write(attempt.folder / "rows.jsonl", task_rows.rows(list(waiting)))
    counts["too_long"] = counts["unreadable"] = 0
    total = counts["rankings"] + len(ids)

    def receive(event: dict[str, Any]) -> None:
        with attempt.transaction():
            if event["problem"]:
                counts[event["problem"]] += 1
            elif task := tasks.filter(pk=event["id"]).first():
                ranking = task.rankings.create(
                    project=project, labeler=judge, ranks=event["ranks"], status=Status.JUDGE
                )
                store_comparisons([(ranking.pk, task.candidate_ids, ranking.ranks)])
                counts.update(rankings=1, pairs=event["pairs"], same_in_both_orders=event["steady"])
            attempt.row.update(result=counts)
        attempt.note("Judging", counts["rankings"] + counts["too_long"] + counts["unreadable"], total)

    if ids:
        guidelines = projects.guidelines(project)
        spec = params | {"options": options, "rows": "rows.jsonl", "guidelines": guidelines.text if guidelines else ""}
        spec["model"] = answering.local(params["model"])
        attempt.supervise("retrieval.generators.judging:judge", spec, receive)
    figures.expire(project)
    if ids and not counts["rankings"]:
        raise Refused(
            f"No task was ranked: {counts['too_long']} were too long for max_length, and for {counts['unreadable']} "
            "the model did not answer A, B or tie; try a stronger one."
        )
    return {"rankings": 0, **counts}
