import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.TextField()),
                (
                    "via",
                    models.CharField(choices=[("page", "Page"), ("api", "API"), ("command", "Command")], max_length=10),
                ),
                ("address", models.TextField(blank=True)),
                ("action", models.TextField()),
                ("project", models.CharField(blank=True, max_length=50)),
                ("target", models.TextField(blank=True)),
                ("details", models.JSONField(default=dict)),
            ],
            options={
                "indexes": [models.Index(fields=["project", "id"], name="events_of_a_project")],
            },
        ),
    ]
