"""What events are called. A page goes by its route's name, an API route by its class, and a command by its words.

A route or command that is in no table is still recorded when it changes something, under its own name.
"""

NAMES = {
    "created a project": ("new_project", "Projects"),
    "changed the settings": ("settings", "Settings", "rankloop project"),
    "changed the questions": ("questions",),
    "changed the guidelines": ("guidelines", "GuidelinesList"),
    "added a webhook": ("webhooks", "Webhooks"),
    "deleted a webhook": ("delete_webhook", "DeleteWebhook"),
    "made an invitation": ("people", "Invitations"),
    "withdrew an invitation": ("revoke_invitation", "Withdraw"),
    "joined by invitation": ("join",),
    "changed a member's role": ("change_member", "Member"),
    "removed a member": ("change_member remove", "Member DELETE"),
    "imported data": ("import", "preview", "Imports", "rankloop import"),
    "exported data": ("export", "Download", "rankloop export"),
    "downloaded rejected rows": ("rejected_rows", "RejectedRows"),
    "downloaded a checkpoint": ("checkpoint", "RunCheckpoint"),
    "released prompts": ("release", "ReleasePrompts"),
    "erased a user ID": ("erase", "Erasures", "rankloop erase"),
    "took a snapshot": ("snapshots", "Snapshots", "rankloop snapshot create"),
    "discarded a snapshot": ("discard_snapshot", "SnapshotDetail", "rankloop snapshot discard"),
    "decided on a task": ("decide_task", "DecideTask"),
    "decided on a ranking": ("decide_ranking", "DecideRanking"),
    "decided on a demonstration": ("decide_demonstration", "DecideDemonstration"),
    "decided on a prompt": ("decide_prompt", "DecidePrompt"),
    "decided on a labeler": ("decide_labeler", "DecideLabeler"),
    "created a corpus": ("corpora", "Corpora"),
    "changed a corpus": ("corpus", "remove_documents", "Documents", "Changes", "rankloop index"),
    "deleted a corpus": ("delete_corpus", "CorpusDetail", "rankloop corpus delete"),
    "launched generation": ("generate", "Generations", "rankloop generate"),
    "launched a run": ("launch", "Runs", "rankloop train"),
    "launched an evaluation": ("evaluations", "Evaluations", "rankloop eval"),
    "launched an assistant": ("assist", "assist_with", "Assist", "rankloop assist"),
    "launched a round": ("new_round", "Rounds", "rankloop round"),
    "resumed a round": ("resume_round", "ResumeRound"),
    "started a study": ("studies", "Studies", "rankloop study"),
    "closed a study": ("close_study", "StudyDetail"),
    "sent answers to labelers": ("send_answers", "SendAnswers", "send_samples", "SendSamples"),
    "added pretraining text": ("Texts",),
    "cancelled a job": ("cancel_job", "Cancel", "rankloop job cancel"),
    "resumed a job": ("resume_job", "Resume", "rankloop job resume"),
    "added a model": ("rankloop model add",),
    "removed a model": ("rankloop model remove",),
    "added a user, or gave a role": ("rankloop user add",),
    "made a sign-in link": ("rankloop user link",),
    "switched a user off": ("rankloop user disable",),
    "switched a user on": ("rankloop user enable",),
    "created a token": ("account", "Tokens", "rankloop user token"),
    "revoked a token": ("revoke_token", "Revoke"),
    "set a password": ("password",),
    "reset a password": ("new_password",),
    "asked to change an email address": ("email",),
    "changed an email address": ("confirm_email", "rankloop user change"),
    "disconnected single sign-on": ("oidc_disconnect",),
    "made a backup": ("rankloop backup",),
    "restored a backup": ("rankloop restore",),
    "started the demo": ("rankloop demo",),
}
BY_SOURCE = {source: name for name, sources in NAMES.items() for source in sources}

# Labels, drafts and labelers' prompts are their own record, and are made all day.
LABELING = {"labeling.views.work", "labeling.api.work"}
# Sign-ins are recorded by signal. The commands write only figures, or on behalf of jobs that others launched.
UNRECORDED = {"Prompts", "account_login", "sign_in_link"}
UNRECORDED |= {f"rankloop {name}" for name in ("serve", "worker", "doctor", "stats", "job wait", "eval leaderboard")}
# Recorded once they have ended, whatever they wrote. An event in the midst of a restore could take a restored one's id.
COPYING = {"rankloop export", "rankloop backup", "rankloop restore"}


def name(*sources: str, otherwise: str, tables: set[str]) -> str:
    """By the first source that is known. A launch that is refused, or only tried, still keeps its text."""
    if tables == {"training_pretraintext"}:
        return BY_SOURCE["Texts"]
    return next((BY_SOURCE[source] for source in sources if source in BY_SOURCE), otherwise)
