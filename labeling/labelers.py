from collections.abc import Iterable

from django.db import transaction
from django.db.models import Max

from labeling.models import Labeler, Project


@transaction.atomic
def ensure(project: Project, names: Iterable[str]) -> list[Labeler]:
    """The labelers of these names. New ones are numbered in the order given."""
    names = list(dict.fromkeys(names))
    project.lock()
    found = {labeler.name: labeler for labeler in project.labelers.filter(name__in=names)}
    last = project.labelers.aggregate(last=Max("number", default=0))["last"]
    new = [name for name in names if name not in found]
    created = Labeler.objects.bulk_create(
        Labeler(project=project, name=n, number=last + i) for i, n in enumerate(new, 1)
    )
    return [*found.values(), *created]
