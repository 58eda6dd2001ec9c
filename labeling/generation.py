"""Sampling candidates for a project's prompts, as a job."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson
from django.db.models import Exists, OuterRef

from labeling import figures
from labeling.formats.records import MAX_K, content_id
from labeling.models import Candidate, Project, Prompt, Split, Study, Task
from labeling.models.prompts import ADMITTED
from labeling.projects import labelers_wanted
from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.evidence import Passage, merged
from rankloop.jobs import followers
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job
from rankloop.jobs.sharing import Sharing
from rankloop.sql import insert
from rankloop.text.clean import clean
from retrieval import answering, corpora, searching
from retrieval.generators.options import GenerationOptions
from retrieval.models import Corpus


def start(
    project: Project,
    names: Sequence[str],
    k: int | None,
    settings: Mapping[str, object],
    scopes: catalog.Scopes,
    corpus: Corpus | None = None,
) -> Job:
    options, k = GenerationOptions.parse(settings), project.k if k is None else k
    chosen = list({each.label: each for each in (answering.choose(name, scopes) for name in names)}.values())
    if not 2 <= k <= MAX_K:
        raise Refused(f"K must be from 2 to {MAX_K}.")
    if not 1 <= len(chosen) <= k:
        raise Refused(f"Choose from 1 to {k} models: each writes at least one of a task's {k} candidates.")
    if not (prompts := project.prompts.filter(ADMITTED)).exists():
        raise Refused("The project has no prompts to answer; import some first.")
    reading = [each.label for each in chosen if each.spec["mode"] != "plain" and each.label != each.spec["name"]]
    if reading and not corpus and not prompts.exclude(evidence=[]).exists():
        raise Refused(f"{reading[0]} needs passages, and no prompt has any; choose a corpus.")
    if bool(options.pool) != bool(options.reward_model) or 0 < options.pool <= k:
        raise Refused(f"pool and reward_model go together, and the pool must be larger than K, which is {k}.")
    reward = catalog.resolve(options.reward_model, scopes, Kind.REWARD) if options.pool else None
    params = {
        "reward_model": reward and reward.location,
        "models": [[each.label, each.spec] for each in chosen],  # a list, since PostgreSQL reorders an object
        "k": k,
        "options": options.as_dict(),
        "corpus": corpus and corpus.key.hex,
        "reranker": searching.reranker_location(options.reranker, scopes),
    }
    after = [
        *(each.job for each in (*chosen, reward) if each and each.job),
        *(corpora.awaited(corpus) if corpus else []),
    ]
    return jobs.enqueue("generate", f"Generate with {', '.join(x.label for x in chosen)}", project.slug, params, after)


def _waiting(project: Project, recipe: str, only_new: bool, study: bool) -> list[int]:
    """Prompts that these models have not answered under this seed; those with no task at all come first."""
    tasks = Task.objects.filter(prompt=OuterRef("pk"), kind=Task.Kind.RANK)
    prompts = project.prompts.filter(~Exists(tasks.filter(recipe=recipe)), ADMITTED)
    if study:
        ids = prompts.filter(split=Split.TEST).values_list("id", flat=True)
        return sorted(ids, key=lambda pk: content_id(recipe, pk))
    ordered = prompts.annotate(has_task=Exists(tasks.filter(study=None))).order_by("has_task", "id")
    return list((ordered.filter(has_task=False) if only_new else ordered).values_list("id", flat=True))


def distinct(candidates: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({text: each for each in candidates if (text := each["text"].strip())}.values())


def add_task(
    project: Project, prompt_id: int, recipe: str, candidates: list[dict[str, Any]], shown: list[Passage], **more: Any
) -> bool:
    """False if the prompt has a task of this recipe already, or is gone. Within a transaction."""
    prompt = Prompt.objects.select_for_update(no_key=True).filter(pk=prompt_id).first()
    if not prompt or prompt.tasks.filter(recipe=recipe).exists():
        return False
    if (evidence := merged(prompt.evidence, shown)) is None:  # another job added other passages meanwhile
        return False
    if evidence != prompt.evidence:
        Prompt.objects.filter(pk=prompt_id).update(evidence=evidence)
    project.refresh_from_db(fields=["labelers_per_task", "overlap_share"])
    prompt.tasks.create(
        project=project,
        candidate_ids=insert(Candidate, [candidate | {"prompt_id": prompt_id} for candidate in candidates]),
        recipe=recipe,
        queued=not prompt.held_back and not prompt.report,
        **{"wanted": labelers_wanted(project, prompt_id)} | more,
    )
    return True


def _recipe(job: Job, study: Study | None) -> str:
    more = filter(None, [job.params.get("corpus"), study and study.pk])
    return content_id(sorted(dict(job.params["models"])), job.params["options"]["seed"], *more)


def _tally(job: Job) -> tuple[Counter[str], list[int]]:
    """The counts, and the prompts that gave no task. They are stored with each prompt, for followers and retries."""
    saved = dict(job.result or {})
    skipped = saved.pop("skipped", [])
    return Counter(dict.fromkeys(("tasks", "candidates", "fewer_than_k", "no_choice", "too_long"), 0) | saved), skipped


def _sample(attempt: Attempt, items: str, total: int) -> None:
    job, params = followers.leader(attempt), attempt.job.params
    project = Project.objects.get(slug=job.scope)
    recipe = _recipe(job, study := project.studies.filter(job=job).first())
    marks = {"study": study, "wanted": study.labelers, "priority": 0} if study else {}

    def receive(event: dict[str, Any]) -> None:
        with attempt.transaction():
            counts, skipped = _tally(followers.leader(attempt, lock=True))
            # Two workers may have sampled the same prompt.
            if event["event"] == "prompt" and event["id"] not in skipped:
                candidates = distinct(clean(event["candidates"]))
                if not event["too_long"] and len(candidates) > 1:
                    if add_task(project, event["id"], recipe, candidates, event["evidence"], **marks):
                        short = int(len(candidates) < params["k"])
                        counts.update(tasks=1, candidates=len(candidates), fewer_than_k=short)
                elif not Task.objects.filter(prompt=event["id"], recipe=recipe).exists():
                    counts["too_long" if event["too_long"] else "no_choice"] += 1
                    skipped.append(event["id"])
                followers.leader_row(attempt).update(result={**counts, "skipped": skipped})
        attempt.note("Sampling candidates", counts["tasks"] + len(skipped), total)

    how = corpora.pinned(attempt), GenerationOptions.parse(params["options"]).search, params["reranker"]
    models = {label: answering.with_corpus(spec, *how) for label, spec in dict(params["models"]).items()}
    spec = params | {"models": models, "reward_model": storage.local(params.get("reward_model"))}
    # More workers would only ask a remote model more at once than it was said to bear.
    alone = attempt.job.leader_id or any(each["server"] for each in models.values())
    sharing = Sharing(attempt, None if alone else params | {"total": total})
    attempt.supervise("retrieval.generators.candidates:generate", spec | {"items": items}, receive, sharing)


def run(attempt: Attempt) -> dict[str, Any]:
    job = followers.leader(attempt)
    project, options = Project.objects.get(slug=job.scope), GenerationOptions.parse(job.params["options"])
    study, (counts, skipped) = project.studies.filter(job=job).first(), _tally(job)
    done, tried = counts["tasks"] + len(skipped), set(skipped)
    waiting = [pk for pk in _waiting(project, _recipe(job, study), options.only_new, bool(study)) if pk not in tried]
    count = 0
    with (attempt.folder / "prompts.jsonl").open("wb") as file:
        for ids in chunks(waiting[: options.limit - done] if options.limit else waiting, 500):
            found = Prompt.objects.filter(pk__in=ids).values("id", "uid", "messages", "evidence", "split")
            rows = {row["id"]: row for row in found}
            file.writelines(orjson.dumps(rows[pk]) + b"\n" for pk in ids if pk in rows)
            count += len(rows)
    if count:
        _sample(attempt, "prompts.jsonl", done + count)
    figures.expire(project)
    counts, skipped = _tally(followers.leader(attempt))
    if skipped and not counts["tasks"]:
        attempt.row.update(result=None)
        raise Refused(
            f"No task was made: {counts['too_long']} prompts were too long for max_length, and "
            f"{counts['no_choice']} got fewer than two different candidates (raise the temperature or add a model)."
        )
    return dict(counts)


def follow(attempt: Attempt) -> None:
    params = attempt.job.params
    _sample(attempt, storage.local(params["items"]), params["total"])
