from labeling.formats.records import Status
from labeling.models.labels import Comparison, Demonstration, Ranking
from labeling.models.projects import Figures, Guidelines, Invitation, Labeler, Membership, Project, Snapshot, Webhook
from labeling.models.prompts import Candidate, HeldBack, Prompt, Split
from labeling.models.tasks import Assignment, Study, Task

__all__ = [
    "Assignment",
    "Candidate",
    "Comparison",
    "Demonstration",
    "Figures",
    "Guidelines",
    "HeldBack",
    "Invitation",
    "Labeler",
    "Membership",
    "Project",
    "Prompt",
    "Ranking",
    "Snapshot",
    "Split",
    "Status",
    "Study",
    "Task",
    "Webhook",
]
