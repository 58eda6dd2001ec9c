"""Jobs name a checkpoint by its place within the home, so that they run on any host and after a restore."""

from typing import Any

from django.conf import settings
from django.db import migrations


def _relative(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _relative(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_relative(each) for each in value]
    inside = isinstance(value, str) and value.startswith(f"{settings.HOME}/checkpoints/")
    return "." + value.removeprefix(str(settings.HOME)) if inside else value


def forwards(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("jobs", "Job").objects.exclude(kind="webhook"):
        if (params := _relative(job.params)) != job.params:
            job.params = params
            job.save(update_fields=["params"])


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_sharing")]
    operations = [migrations.RunPython(forwards, migrations.RunPython.noop)]
