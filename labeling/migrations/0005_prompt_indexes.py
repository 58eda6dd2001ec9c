from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("labeling", "0004_webhook_added_by"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(fields=["project", "split", "id", "held_back", "source"], name="prompts_of_a_split"),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(
                condition=models.Q(("held_back__gt", "")), fields=["project", "id"], name="held_back_prompts"
            ),
        ),
    ]
