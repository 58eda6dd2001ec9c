import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import labeling.models.labels
import labeling.questions
import rankloop.sql


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Labeler",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=150)),
                ("number", models.PositiveIntegerField()),
                ("excluded", models.BooleanField(default=False)),
                ("paused", models.BooleanField(default=False)),
                ("gold_since", models.DateTimeField(default=django.utils.timezone.now)),
                ("gold_done", models.PositiveIntegerField(default=0)),
                ("gold_score", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Assignment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("leased", "Leased"),
                            ("expired", "Expired"),
                            ("skipped", "Skipped"),
                            ("done", "Done"),
                            ("rejected", "Rejected"),
                            ("excluded", "Excluded"),
                        ],
                        default="leased",
                        max_length=10,
                    ),
                ),
                ("shown", rankloop.sql.JSONField(default=list)),
                ("draft", rankloop.sql.JSONField(null=True)),
                ("skip_reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "labeler",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="labeling.labeler",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=100)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "k",
                    models.PositiveIntegerField(
                        default=4,
                        help_text="For tasks generated from now on.",
                        validators=[
                            django.core.validators.MinValueValidator(2),
                            django.core.validators.MaxValueValidator(9),
                        ],
                        verbose_name="candidates per task (K)",
                    ),
                ),
                (
                    "labelers_per_task",
                    models.PositiveIntegerField(
                        default=1,
                        help_text="A change applies to the tasks that are not finished.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(50),
                        ],
                        verbose_name="labelers per task",
                    ),
                ),
                (
                    "overlap_share",
                    models.PositiveIntegerField(
                        default=100,
                        help_text="The other tasks get one labeler.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="on this share of tasks (%)",
                    ),
                ),
                (
                    "lease_minutes",
                    models.PositiveIntegerField(
                        default=15,
                        help_text="A task is offered again after its labeler is this long idle.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1440),
                        ],
                        verbose_name="lease (minutes)",
                    ),
                ),
                ("questions", models.JSONField(default=labeling.questions.default_questions)),
                ("guidelines_version", models.PositiveIntegerField(default=0)),
                (
                    "collect_demonstrations",
                    models.BooleanField(default=True, verbose_name="labelers may write demonstrations"),
                ),
                ("collect_prompts", models.BooleanField(default=True, verbose_name="labelers may write prompts")),
                ("gold_tasks", models.PositiveIntegerField(default=0)),
                ("qualify", models.BooleanField(default=True, verbose_name="new labelers start with gold tasks")),
                (
                    "gold_minimum",
                    models.PositiveIntegerField(
                        default=5,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="judge after this many gold tasks",
                    ),
                ),
                (
                    "gold_share",
                    models.PositiveIntegerField(
                        default=5,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="hidden gold (% of tasks)",
                    ),
                ),
                (
                    "gold_threshold",
                    models.PositiveIntegerField(
                        default=70,
                        help_text="Guessing scores 50.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="pause below (% of gold pairs)",
                    ),
                ),
                (
                    "validation_share",
                    models.PositiveIntegerField(
                        default=10,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="validation (%)",
                    ),
                ),
                (
                    "test_share",
                    models.PositiveIntegerField(
                        default=10,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="test (%)",
                    ),
                ),
                (
                    "user_cap",
                    models.PositiveIntegerField(
                        default=200,
                        help_text="Further prompts of a user ID are held back.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                        verbose_name="prompts per user ID",
                    ),
                ),
                (
                    "duplicate_prefix",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Above 0, any two prompts that start alike for this long are duplicates.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="duplicate prefix (characters)",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("k__range", (2, 9))), name="k_in_range"),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "validation_share__lte",
                                django.db.models.expressions.CombinedExpression(
                                    models.Value(100), "-", models.F("test_share")
                                ),
                            )
                        ),
                        name="shares_fit",
                        violation_error_message="Validation and test together cannot take more than 100%%.",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="labeler",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="labelers", to="labeling.project"
            ),
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("role", models.PositiveSmallIntegerField(choices=[(1, "Labeler"), (2, "Researcher"), (3, "Admin")])),
                ("places", models.PositiveIntegerField()),
                ("expires_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="labeling.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Guidelines",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField()),
                ("text", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="guidelines", to="labeling.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Figures",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=20)),
                ("data", models.JSONField(null=True)),
                ("computed_at", models.DateTimeField(null=True)),
                ("seconds", models.FloatField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="jobs.job"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="labeling.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Prompt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=32)),
                ("messages", rankloop.sql.JSONField()),
                ("user_id", models.CharField(blank=True, max_length=200)),
                ("source", models.CharField(blank=True, max_length=200)),
                ("extra", rankloop.sql.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "split",
                    models.CharField(
                        choices=[("train", "Train"), ("validation", "Validation"), ("test", "Test")], max_length=10
                    ),
                ),
                ("split_point", models.PositiveSmallIntegerField(null=True)),
                ("text", models.TextField()),
                ("bucket", models.BigIntegerField()),
                (
                    "held_back",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("duplicate", "duplicate"),
                            ("cap", "over its user's cap"),
                            ("unscreened", "import not finished"),
                        ],
                        max_length=10,
                    ),
                ),
                ("released", models.BooleanField(default=False)),
                ("report", models.TextField(blank=True)),
                ("sensitive", models.CharField(blank=True, max_length=30)),
                ("in_review", models.BooleanField(default=False)),
                ("unanswered", models.BooleanField(default=True)),
                (
                    "duplicate_of",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="labeling.prompt"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="prompts",
                        to="labeling.project",
                    ),
                ),
                (
                    "reported_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="labeling.labeler",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Demonstration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=labeling.models.labels.new_uid, max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("current", "Current"),
                            ("superseded", "Superseded"),
                            ("rejected", "Rejected"),
                            ("excluded", "Excluded"),
                            ("gold", "Gold"),
                            ("reported", "Reported"),
                            ("duplicates_training", "Duplicates Training"),
                        ],
                        default="current",
                        max_length=20,
                    ),
                ),
                ("seconds", models.FloatField(null=True)),
                ("guidelines_version", models.PositiveIntegerField(null=True)),
                ("extra", rankloop.sql.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("text", models.TextField()),
                (
                    "assignment",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="labeling.assignment"),
                ),
                (
                    "labeler",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="demonstrations",
                        to="labeling.labeler",
                    ),
                ),
                (
                    "prompt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="demonstrations",
                        to="labeling.prompt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Candidate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField(blank=True)),
                ("model", models.TextField(blank=True)),
                ("sampling", rankloop.sql.JSONField(null=True)),
                ("seed", models.BigIntegerField(null=True)),
                ("finish_reason", models.TextField(blank=True)),
                ("extra", rankloop.sql.JSONField(default=dict)),
                (
                    "prompt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="candidates", to="labeling.prompt"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Ranking",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=labeling.models.labels.new_uid, max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("current", "Current"),
                            ("superseded", "Superseded"),
                            ("rejected", "Rejected"),
                            ("excluded", "Excluded"),
                            ("gold", "Gold"),
                            ("reported", "Reported"),
                            ("duplicates_training", "Duplicates Training"),
                        ],
                        default="current",
                        max_length=20,
                    ),
                ),
                ("seconds", models.FloatField(null=True)),
                ("guidelines_version", models.PositiveIntegerField(null=True)),
                ("extra", rankloop.sql.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("ranks", rankloop.sql.JSONField()),
                ("ratings", rankloop.sql.JSONField(null=True)),
                ("shown", rankloop.sql.JSONField(null=True)),
                ("all_bad", models.BooleanField(default=False)),
                ("comment", models.TextField(blank=True)),
                (
                    "assignment",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="labeling.assignment"),
                ),
                (
                    "labeler",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rankings",
                        to="labeling.labeler",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rankings",
                        to="labeling.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Comparison",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tie", models.BooleanField()),
                (
                    "chosen",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="labeling.candidate",
                    ),
                ),
                (
                    "rejected",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="labeling.candidate",
                    ),
                ),
                (
                    "ranking",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comparisons",
                        to="labeling.ranking",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("sha256", models.CharField(blank=True, max_length=64)),
                ("card", models.JSONField(default=dict)),
                ("holds_erased", models.BooleanField(default=False)),
                ("discarded", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="jobs.job"),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="snapshots", to="labeling.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(choices=[("rank", "Rank"), ("write", "Write")], default="rank", max_length=5),
                ),
                ("candidate_ids", rankloop.sql.JSONField(default=list)),
                ("recipe", models.CharField(blank=True, max_length=32)),
                ("queued", models.BooleanField(default=True)),
                ("wanted", models.PositiveIntegerField(default=1)),
                ("taken", models.PositiveIntegerField(default=0)),
                ("done", models.PositiveIntegerField(default=0)),
                ("gold", rankloop.sql.JSONField(null=True)),
                ("disagreement", models.FloatField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="labeling.project"
                    ),
                ),
                (
                    "prompt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="labeling.prompt"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="ranking",
            name="task",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="rankings", to="labeling.task"
            ),
        ),
        migrations.AddField(
            model_name="assignment",
            name="task",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="assignments",
                to="labeling.task",
            ),
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.URLField(max_length=2000)),
                ("secret", models.CharField(max_length=60)),
                ("announced_assignment", models.BigIntegerField(default=0)),
                ("tried_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="webhooks", to="labeling.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.PositiveSmallIntegerField(choices=[(1, "Labeler"), (2, "Researcher"), (3, "Admin")])),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="labeling.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "user"), name="one_role_per_project")],
            },
        ),
        migrations.AddConstraint(
            model_name="labeler",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_labeler_per_name"),
        ),
        migrations.AddConstraint(
            model_name="labeler",
            constraint=models.UniqueConstraint(fields=("project", "number"), name="one_labeler_per_number"),
        ),
        migrations.AddConstraint(
            model_name="guidelines",
            constraint=models.UniqueConstraint(fields=("project", "version"), name="one_text_per_version"),
        ),
        migrations.AddConstraint(
            model_name="figures",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_result_per_name"),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(fields=["project", "id"], name="labeling_pr_project_bc166c_idx"),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(fields=["project", "bucket"], name="labeling_pr_project_499cdc_idx"),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(fields=["project", "user_id"], name="labeling_pr_project_b20063_idx"),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(
                condition=models.Q(("unanswered", True)), fields=["project", "id"], name="unanswered_prompts"
            ),
        ),
        migrations.AddIndex(
            model_name="prompt",
            index=models.Index(
                condition=models.Q(("in_review", True)), fields=["project", "id"], name="prompts_in_review"
            ),
        ),
        migrations.AddConstraint(
            model_name="prompt",
            constraint=models.UniqueConstraint(fields=("project", "uid"), name="one_prompt_per_uid"),
        ),
        migrations.AddConstraint(
            model_name="demonstration",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "current")), fields=("assignment",), name="one_current_demonstration"
            ),
        ),
        migrations.AddConstraint(
            model_name="demonstration",
            constraint=models.UniqueConstraint(fields=("prompt", "uid"), name="one_demonstration_per_uid"),
        ),
        migrations.AddConstraint(
            model_name="comparison",
            constraint=models.UniqueConstraint(
                fields=("ranking", "chosen", "rejected"), name="one_comparison_per_pair"
            ),
        ),
        migrations.AddConstraint(
            model_name="comparison",
            constraint=models.CheckConstraint(
                condition=models.Q(("chosen", models.F("rejected")), _negated=True), name="two_candidates"
            ),
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_snapshot_per_name"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("queued", True), ("taken__lt", models.F("wanted"))),
                fields=["project", "kind", "id"],
                name="free_tasks",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("gold__isnull", False)), fields=["project", "id"], name="gold_tasks"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("disagreement__isnull", False)),
                fields=["project", "disagreement", "id"],
                name="tasks_in_review",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("recipe", ""), _negated=True),
                fields=("prompt", "recipe"),
                name="one_task_per_recipe",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(("done__lte", models.F("taken"))), name="labels_are_taken"
            ),
        ),
        migrations.AddIndex(
            model_name="ranking",
            index=models.Index(fields=["project", "id"], name="labeling_ra_project_076782_idx"),
        ),
        migrations.AddIndex(
            model_name="ranking",
            index=models.Index(fields=["labeler", "created_at"], name="labeling_ra_labeler_f33863_idx"),
        ),
        migrations.AddConstraint(
            model_name="ranking",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "current")), fields=("assignment",), name="one_current_ranking"
            ),
        ),
        migrations.AddConstraint(
            model_name="ranking",
            constraint=models.UniqueConstraint(fields=("task", "uid"), name="one_ranking_per_uid"),
        ),
        migrations.AddIndex(
            model_name="assignment",
            index=models.Index(fields=["labeler", "state", "id"], name="labeling_as_labeler_35132f_idx"),
        ),
        migrations.AddIndex(
            model_name="assignment",
            index=models.Index(condition=models.Q(("expires_at__isnull", False)), fields=["expires_at"], name="leases"),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(fields=("task", "labeler"), name="one_assignment_per_labeler"),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("expires_at__isnull", False), ("state", "leased")),
                    models.Q(models.Q(("state", "leased"), _negated=True), ("expires_at", None)),
                    _connector="OR",
                ),
                name="only_leases_expire",
            ),
        ),
    ]
