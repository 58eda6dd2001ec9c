"""Sampling candidates for a project's prompts, as a job."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from django.db.models import Exists, OuterRef

from labeling import figures
from labeling.formats.records import MAX_K, content_id
from labeling.models import Candidate, Project, Prompt, Task
from labeling.projects import labelers_wanted
from rankloop.catalog import services as catalog
from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.evidence import Passage, merged
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job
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
    if not (prompts := project.prompts.filter(held_back="", report="")).exists():
        raise Refused("The project has no prompts to answer; import some first.")
    reading = [each.label for each in chosen if each.spec["mode"] != "plain" and each.label != each.spec["name"]]
    if reading and not corpus and not prompts.exclude(evidence=[]).exists():
        raise Refused(f"{reading[0]} needs passages, and no prompt has any; choose a corpus.")
    params = {
        "models": {each.label: each.spec for each in chosen},
        "k": k,
        "options": options.as_dict(),
        "corpus": corpus and corpus.key.hex,
        "reranker": searching.reranker_location(options.reranker, scopes),
    }
    after = [*(each.job for each in chosen if each.job), *(corpora.awaited(corpus) if corpus else [])]
    return jobs.enqueue("generate", f"Generate with {', '.join(x.label for x in chosen)}", project.slug, params, after)


def _waiting(project: Project, recipe: str, only_new: bool) -> list[int]:
    """Prompts that these models have not answered under this seed; those with no task at all come first."""
    tasks = Task.objects.filter(prompt=OuterRef("pk"), kind=Task.Kind.RANK)
    prompts = project.prompts.filter(~Exists(tasks.filter(recipe=recipe)), held_back="", report="")
    ordered = prompts.annotate(has_task=Exists(tasks)).order_by("has_task", "id")
    return list((ordered.filter(has_task=False) if only_new else ordered).values_list("id", flat=True))


def _store(
    project: Project, prompt_id: int, recipe: str, candidates: list[dict[str, Any]], shown: list[Passage]
) -> bool:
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
        wanted=labelers_wanted(project, prompt_id),
    )
    return True


def run(attempt: Attempt) -> dict[str, Any]:
    job, params = attempt.job, attempt.job.params
    project, options = Project.objects.get(slug=job.scope), GenerationOptions.parse(params["options"])
    recipe = content_id(sorted(params["models"]), options.seed, *filter(None, [params.get("corpus")]))
    # The counts and the prompts that gave no task are stored with each prompt, for the next attempt.
    saved = attempt.row.get().result or {}
    skipped: list[int] = saved.pop("skipped", [])
    counts = Counter(dict.fromkeys(("tasks", "candidates", "fewer_than_k", "no_choice", "too_long"), 0) | saved)
    done, tried = counts["tasks"] + len(skipped), set(skipped)
    waiting = [pk for pk in _waiting(project, recipe, options.only_new) if pk not in tried]
    if options.limit:
        waiting = waiting[: options.limit - done]
    total = done + len(waiting)

    def receive(event: dict[str, Any]) -> None:
        nonlocal done
        if event["event"] == "prompt":
            cleaned = clean(event["candidates"])
            candidates = list({candidate["text"].strip(): candidate for candidate in cleaned}.values())
            done += 1
            with attempt.transaction():
                if event["too_long"] or len(candidates) < 2:
                    counts["too_long" if event["too_long"] else "no_choice"] += 1
                    skipped.append(event["id"])
                elif _store(project, event["id"], recipe, candidates, event["evidence"]):
                    counts.update(tasks=1, candidates=len(candidates), fewer_than_k=int(len(candidates) < params["k"]))
                attempt.row.update(result={**counts, "skipped": skipped})
        attempt.note("Sampling candidates", done, total)

    if waiting:
        with (attempt.folder / "prompts.jsonl").open("wb") as file:
            for ids in chunks(waiting, 500):
                found = Prompt.objects.filter(pk__in=ids).values("id", "uid", "messages", "evidence")
                rows = {row["id"]: row for row in found}
                file.writelines(orjson.dumps(rows[pk]) + b"\n" for pk in ids if pk in rows)
        how = corpora.pinned(attempt), options.search, params["reranker"]
        models = {label: answering.with_corpus(spec, *how) for label, spec in params["models"].items()}
        spec = params | {"models": models, "prompts": "prompts.jsonl"}
        attempt.supervise("retrieval.generators.candidates:generate", spec, receive)
    figures.expire(project)
    if skipped and not counts["tasks"]:
        attempt.row.update(result=None)
        raise Refused(
            f"No task was made: {counts['too_long']} prompts were too long for max_length, and "
            f"{counts['no_choice']} got fewer than two different candidates (raise the temperature or add a model)."
        )
    return dict(counts)
