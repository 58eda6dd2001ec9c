from django.urls import include, path

from labeling.api import data, jobs, labels, people, projects, work

of_assignment = {
    "ranking/": work.SubmitRanking,
    "demonstration/": work.SubmitDemonstration,
    "draft/": work.Draft,
    "skip/": work.Skip,
    "undo/": work.Undo,
    "": work.Own,
}
of_project = {
    "next/": work.Next,
    "history/": work.History,
    "": projects.Settings,
    "stats/": projects.Stats,
    "quality/": projects.Quality,
    "guidelines/": projects.GuidelinesList,
    "webhooks/": projects.Webhooks,
    "webhooks/<int:pk>/": projects.DeleteWebhook,
    "members/": people.Members,
    "members/<int:pk>/": people.Member,
    "invitations/": people.Invitations,
    "invitations/<int:pk>/": people.Withdraw,
    "labelers/": people.Labelers,
    "labelers/<int:pk>/decision/": people.DecideLabeler,
    "prompts/": labels.Prompts,
    "prompts/release/": labels.ReleasePrompts,
    "prompts/<int:pk>/": labels.PromptDetail,
    "prompts/<int:pk>/decision/": labels.DecidePrompt,
    "tasks/": labels.Tasks,
    "tasks/<int:pk>/decision/": labels.DecideTask,
    "rankings/": labels.Rankings,
    "rankings/<int:pk>/decision/": labels.DecideRanking,
    "demonstrations/<int:pk>/decision/": labels.DecideDemonstration,
    "uploads/": data.Uploads,
    "imports/": data.Imports,
    "imports/preview/": data.Preview,
    "generations/": data.Generations,
    "export/": data.Download,
    "erasures/": data.Erasures,
    "snapshots/": data.Snapshots,
    "snapshots/<int:pk>/": data.SnapshotDetail,
    "snapshots/<int:pk>/diff/": data.SnapshotDiff,
    "jobs/": jobs.Jobs,
    "jobs/<int:pk>/": jobs.JobDetail,
    "jobs/<int:pk>/cancel/": jobs.Cancel,
    "jobs/<int:pk>/resume/": jobs.Resume,
    "jobs/<int:pk>/rejected/": jobs.RejectedRows,
}

urlpatterns = [
    path("assignments/<int:assignment>/", include([path(route, v.as_view()) for route, v in of_assignment.items()])),
    path("projects/<slug:slug>/", include([path(route, view.as_view()) for route, view in of_project.items()])),
    path("projects/", projects.Projects.as_view()),
]
