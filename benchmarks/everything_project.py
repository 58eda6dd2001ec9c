"""Fills an install for everything.py, which runs it as `everything_project.py OASST_FILE PROMPTS MODELS_FOLDER`."""

import json
import random
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import common
import django

K_SHARES = {2: 35, 3: 25, 4: 25, 6: 10, 9: 5}
LABELERS, MODELS = 200, 8


def rows(oasst: Path, count: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Real conversations and replies, mixed. The labels are random; a few user IDs and labelers have most of them."""
    messages = {each["message_id"]: each for each in map(json.loads, oasst.open())}

    def thread(message: dict[str, Any] | None) -> list[dict[str, str]]:
        if not message:
            return []
        role = "user" if message["role"] == "prompter" else "assistant"
        return [*thread(messages.get(message["parent_id"])), {"role": role, "content": message["text"]}]

    threads = [own for each in messages.values() if (own := thread(each))[0]["role"] == own[-1]["role"] == "user"]
    replies = sorted({each["text"] for each in messages.values() if each["role"] == "assistant"})
    chance, now = random.Random(seed), datetime.now(UTC)

    def skewed(size: int) -> int:
        return int(size * chance.random() ** 3)

    def ranking(k: int, labeler: int, number: int) -> dict[str, Any]:
        return {
            "labeler": f"crew-{labeler}",
            "ranks": [max(1, place + chance.randint(-1, 2)) for place in range(1, k + 1)],
            "ratings": [{"rating": chance.randint(1, 7), "helpful": chance.random() < 0.7} for _ in range(k)],
            "shown": chance.sample(range(k), k),
            "seconds": chance.randint(5, 300),
            "created_at": (now - timedelta(days=60 * (1 - number / count))).isoformat(),
        }

    prompt = threads[0]
    for number in range(count):
        if chance.random() > 0.02:  # else it repeats the one before
            *earlier, last = chance.choice(threads)
            parts = chance.sample([last["content"], f"({seed}-{number}) {chance.choice(replies)[:60]}"], 2)
            prompt = [*earlier, {"role": "user", "content": "\n".join(parts)}]
        [k] = chance.choices(list(K_SHARES), list(K_SHARES.values()))
        labelers = {skewed(LABELERS) for _ in range(chance.choice([0, 1, 1, 1, 2, 3]))}
        yield {
            "prompt": prompt,
            "user_id": f"user-{skewed(count // 4)}",
            "source": f"source-{skewed(30)}",
            "responses": [{"text": x, "model": f"model-{chance.randrange(MODELS)}"} for x in chance.sample(replies, k)],
            "rankings": [ranking(k, labeler, number) for labeler in sorted(labelers)],
            "demonstrations": [{"text": chance.choice(replies), "labeler": "crew-1"}] * (chance.random() < 0.15),
        }


def tiny_models(folder: Path) -> None:
    from transformers import AutoModelForSequenceClassification

    from tests import tiny

    reward = AutoModelForSequenceClassification.from_pretrained(tiny.model(folder / "base"), num_labels=1)
    reward.save_pretrained(folder / "reward")
    tiny.tokenizer().save_pretrained(folder / "reward")


def _as_if_labelled_here(project: Any) -> None:
    """Imported rankings have no assignments, and so would be in nobody's history."""
    from labeling.models import Assignment
    from rankloop import sql
    from rankloop.chunks import chunks

    for some in chunks(list(project.rankings.order_by("id").values_list("task", "labeler", "shown")), 5000):
        own = [(task, labeler, [[f"c{i}", place] for i, place in enumerate(shown)]) for task, labeler, shown in some]
        sql.insert(Assignment, [{"task_id": t, "labeler_id": who, "shown": x, "state": "done"} for t, who, x in own])
    sql.execute(
        """UPDATE labeling_ranking SET assignment_id = (SELECT id FROM labeling_assignment a
           WHERE a.task_id = labeling_ranking.task_id AND a.labeler_id = labeling_ranking.labeler_id)"""
    )


def _past(project: Any, count: int, models: Path) -> None:
    """A round, a study, jobs and audit events, as months of use would leave them. No model is run."""
    from labeling import studies
    from labeling.work import gold
    from rankloop import sql
    from rankloop.audit.models import Event
    from rankloop.jobs import foreground
    from rankloop.jobs.models import Job, State
    from training import rounds
    from training.models import Run

    for task in project.tasks.filter(queued=True, done=1).order_by("id")[:20]:
        gold.set_answer(task, list(range(1, len(task.candidate_ids) + 1)))
    made = rounds.start(project, rounds.Request("base"), None)
    foreground.run(made.policy.snapshot.job)
    for run in Run.objects.all():
        shutil.copytree(models / ("reward" if run.method == "rm" else "base"), run.checkpoint.path)
        run.checkpoint.ready = True
        run.checkpoint.save()
        points = [{"run_id": run.pk, "step": step, "values": {"loss": 1 / step}} for step in range(1, count // 32)]
        sql.insert(run.points.model, points)
    study = studies.start(project, made.policy.name, "base", {}, None, None)
    pairs = project.tasks.filter(prompt__split="test", gold__isnull=True).values_list("id", "candidate_ids")
    project.tasks.filter(pk__in=[pk for pk, ids in pairs if len(ids) == 2]).update(study=study)
    Job.objects.filter(state=State.QUEUED).update(state=State.CANCELLED)
    made.jobs.exclude(kind__in=["evaluate", "generate"]).update(state=State.SUCCEEDED)
    old = {"kind": "import", "queue": "default", "title": "Import", "scope": project.slug, "state": State.SUCCEEDED}
    Job.objects.bulk_create(Job(**old) for _ in range(count // 50))
    event = {"via": "page", "action": "rejected a ranking", "project": project.slug}
    sql.insert(Event, [event | {"user": f"crew-{number % 10}"} for number in range(count)])


def build(oasst: Path, count: int, models: Path) -> None:
    from django.conf import settings
    from django.db import connection

    from labeling import figures, projects
    from rankloop import sql
    from rankloop.jobs import foreground
    from rankloop.jobs.models import ACTIVE, Job

    if not models.exists():
        tiny_models(models)
    install = common.Rankloop(settings.HOME)
    file = common.write_lines(settings.HOME / "rows.jsonl", rows(oasst, count))
    install.run("project", "main", "--set", "labelers_per_task=3", "--set", "overlap_share=30")
    _, seconds, megabytes = install.run("import", "main", file)
    print(f"import of {count:,} prompts, {file.stat().st_size / 1e6:,.0f} MB: {seconds:.1f} s, {megabytes:.0f} MB")
    texts = (row["responses"][0]["text"] for row in map(json.loads, file.open()))
    documents = [{"_id": str(number), "text": text} for number, text in zip(range(count // 5), texts, strict=False)]
    install.run("index", "notes", common.write_lines(file, documents), "--project", "main")
    file.unlink()
    for name in ("base", "reward"):
        install.run("model", "add", name, models / name)
    _as_if_labelled_here(project := projects.find("main"))
    install.run("snapshot", "create", "main", "v1")
    _past(project, count, models)
    if connection.vendor == "postgresql":
        sql.execute("VACUUM ANALYZE")  # as it does by itself within minutes
    for name in figures.KINDS:
        figures.get(project, name)
    for job in Job.objects.filter(state__in=ACTIVE):
        foreground.run(job)


if __name__ == "__main__":
    django.setup()
    build(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
