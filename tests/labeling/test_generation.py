import pytest

from labeling import generation
from labeling.models import Candidate, Task
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.jobs import services
from tests.cast import finish, load

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def generate(project, tiny_model):
    load(project, [{"prompt": text} for text in ("a", "b", "c", "A", "x" * 2000)])
    return lambda k=3, **options: generation.start(project, [tiny_model], k, {"max_new_tokens": 6, **options}, None)


def test_each_queued_prompt_gets_one_task_and_a_resumed_job_adds_the_rest(generate, tiny_model, monkeypatch):
    store = generation.add_task

    def store_one(*arguments, **more):
        if Task.objects.exists():
            raise OSError("No space left on device")
        return store(*arguments, **more)

    with monkeypatch.context() as patch:
        patch.setattr(generation, "add_task", store_one)
        job = finish(generate())
    assert (job.state, Task.objects.count()) == ("failed", 1)
    services.resume(job)
    assert finish(job).result == {"tasks": 3, "candidates": 9, "fewer_than_k": 0, "no_choice": 0, "too_long": 1}
    assert [task.prompt.text for task in Task.objects.order_by("id")] == ["a", "b", "c"]
    candidate = Candidate.objects.first()
    assert (candidate.model, candidate.sampling["temperature"], candidate.finish_reason) == (tiny_model, 0.8, "length")
    assert len(set(Candidate.objects.values_list("seed", flat=True))) == 9


@pytest.mark.once
def test_identical_candidates_are_never_offered(generate):
    assert "fewer than two different candidates" in finish(generate(temperature=0)).error
    assert not Candidate.objects.exists()


def test_bad_requests_are_refused_at_once(generate, cast, tiny_model):
    with pytest.raises(Refused, match="K must be"):
        generate(k=10)
    for path in (tiny_model, "../x", "~/x"):
        assert "not a name in the catalog or a Hugging Face" in cast.admin.post("generate/", others=path, k=2).text
    assert "Choose from 1 to 2 models" in cast.admin.post("generate/", k=2).text


def test_another_projects_checkpoint_is_not_offered(generate, cast):
    catalog.create("theirs", kind="policy", folder="x", scope="beta", ready=True)
    catalog.create("ours", kind="policy", folder="y", scope="alpha", ready=True)
    page = cast.admin.get("generate/").text
    assert ("ours" in page, "theirs" in page) == (True, False)
    assert catalog.resolve("theirs", ["alpha"]).location == "theirs"
