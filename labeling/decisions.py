"""An admin's decisions by name, for the buttons and the API. Each returns a sentence that says what was done."""

from collections.abc import Callable, Sequence
from functools import partial

from labeling import figures, review
from labeling.models import Demonstration, Labeler, Prompt, Ranking, Task
from labeling.work import gold
from rankloop.errors import Refused


def _decide(action: str, **choices: tuple[Callable[[], object], str]) -> str:
    if action not in choices:
        raise Refused(f"The action must be one of {', '.join(choices)}.")
    act, sentence = choices[action]
    act()
    return sentence


def on_task(task: Task, action: str, admin: str, ranks: Sequence[object]) -> str:
    def checked() -> list[int]:
        valid = [rank for rank in ranks if type(rank) is int and 1 <= rank <= 1000]
        if not ranks or not len(valid) == len(ranks) == len(task.candidate_ids):
            raise Refused("Give every response a rank; 1 is best.")
        return valid

    return _decide(
        action,
        accept=(lambda: review.accept(task), "All its rankings stay."),
        ask=(lambda: review.ask_one_more(task), "The task is queued for one more labeler."),
        correct=(lambda: review.correct(task, admin, checked()), "Your ranking replaces the others, which are kept."),
        gold=(lambda: gold.set_answer(task, checked()), "The task is gold, and left out of training."),
        ungold=(lambda: gold.set_answer(task, None), "The task is no longer gold."),
    )


def on_label(label: Ranking | Demonstration, action: str) -> str:
    return _decide(
        action,
        reject=(lambda: review.set_rejected(label, True), "It is rejected, and left out of training."),
        restore=(lambda: review.set_rejected(label, False), "It counts again."),
        **({"accept": (partial(review.let_stand, label), "It stays.")} if isinstance(label, Ranking) else {}),
    )


def on_prompt(prompt: Prompt, action: str) -> str:
    return _decide(
        action,
        uphold=(lambda: review.decide_report(prompt, True), "The prompt stays out of labeling and training."),
        dismiss=(lambda: review.decide_report(prompt, False), "The prompt is back in use."),
    )


def on_labeler(labeler: Labeler, action: str) -> str:
    name = labeler.name
    sentence = _decide(
        action,
        pause=(lambda: gold.set_paused(labeler, True), f"{name} gets no more tasks; their work still counts."),
        resume=(lambda: gold.set_paused(labeler, False), f"{name} can label again, with a new gold score."),
        exclude=(
            lambda: review.set_excluded(labeler, True),
            f"The work of {name} is left out, and its tasks are queued.",
        ),
        include=(lambda: review.set_excluded(labeler, False), f"The work of {name} counts again."),
    )
    figures.expire(labeler.project)
    return sentence
