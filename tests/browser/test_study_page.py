import pytest
from django.db import transaction
from playwright.sync_api import expect

from labeling import generation, studies
from rankloop.jobs import services as jobs
from tests.cast import load, tasks


@pytest.mark.django_db(transaction=True)
def test_a_study_is_judged_by_keyboard_among_the_usual_tasks(cast, project, visit, violations):
    load(project, [*tasks(1, 2), {"prompt": "Held out", "split": "test"}])
    study = project.studies.create(
        a="new", b="old", labelers=1, criteria=True, job=jobs.enqueue("generate", "", "alpha", {})
    )
    jobs.cancel(study.job)
    answers = [{"text": "Good", "model": "new"}, {"text": "Poor", "model": "old"}]
    transaction.atomic(generation.add_task)(
        project, project.prompts.get(split="test", text="held out").pk, "r", answers, [], study=study, priority=0
    )
    page = visit(cast.one, "rank/")
    expect(page.locator(".card").first.locator(".question")).to_contain_text(["Factuality", "Specificity"])
    good_first = "Good" in page.locator(".card .rendered").first.inner_text()
    for key in ["ba", "ab"][good_first]:
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("Answer “Factuality”")
    with page.expect_response("**/submit/"):
        for key in (*["25", "52"][good_first], "4", "4", "Enter"):
            page.keyboard.press(key)
    expect(page.locator(".card").first.locator(".question")).to_contain_text(
        ["Rating", "Helpful", "Honest", "Harmless"]
    )
    found = {name: max(own, key=own.get) for name, own in studies.result(study)["criteria"].items()}
    assert found == {"overall": "a_better", "factuality": "a_better", "specificity": "both_good"}
    assert violations(visit(cast.admin, f"studies/{study.pk}/")) == []
