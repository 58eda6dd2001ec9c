from django.urls import include, path

from labeling.views import browse, data, jobs, people, projects, review, work

in_project = [
    path("", projects.overview, name="overview"),
    # First, since these are the requests that are made all day.
    path("work/next/", work.next_task),
    path("work/<int:assignment>/submit/", work.submit),
    path("work/<int:assignment>/draft/", work.draft),
    path("work/<int:assignment>/skip/", work.skip),
    path("work/<int:assignment>/undo/", work.undo),
    path("work/preview/", work.preview),
    path("rank/", work.work, {"kind": "rank"}, name="rank"),
    path("write/", work.work, {"kind": "write"}, name="write"),
    path("ask/", work.new_prompt, name="new_prompt"),
    path("history/", work.own_history, name="history"),
    path("history/<int:assignment>/", work.correct, name="correct"),
    path("prompts/", browse.prompts, name="prompts"),
    path("prompts/release/", browse.release, name="release"),
    path("prompts/<int:prompt>/", browse.prompt, name="prompt"),
    path("prompts/<int:prompt>/release/", browse.release, name="release"),
    path("rankings/", browse.rankings, name="rankings"),
    path("import/", data.upload, name="import"),
    path("generate/", data.generate, name="generate"),
    path("export/", data.export, name="export"),
    path("quality/", review.quality, name="quality"),
    path("review/", review.queue, name="review"),
    path("review/tasks/<int:pk>/", review.decide_task, name="decide_task"),
    path("review/rankings/<int:pk>/", review.decide_ranking, name="decide_ranking"),
    path("review/demonstrations/<int:pk>/", review.decide_demonstration, name="decide_demonstration"),
    path("review/prompts/<int:pk>/", review.decide_prompt, name="decide_prompt"),
    path("review/labelers/<int:pk>/", review.decide_labeler, name="decide_labeler"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/<int:job>/", jobs.job, name="job"),
    path("jobs/<int:job>/cancel/", jobs.control, {"action": "cancel"}, name="cancel_job"),
    path("jobs/<int:job>/resume/", jobs.control, {"action": "resume"}, name="resume_job"),
    path("jobs/<int:job>/rejected/", data.rejected_rows, name="rejected_rows"),
    path("settings/", projects.settings, name="settings"),
    path("settings/questions/", projects.questions, name="questions"),
    path("settings/guidelines/", projects.guidelines, name="guidelines"),
    path("people/", people.members, name="people"),
    path("people/<int:member>/", people.change_member, name="change_member"),
    path("people/invitations/<int:invitation>/revoke/", people.revoke_invitation, name="revoke_invitation"),
]

urlpatterns = [
    path("projects/<slug:slug>/", include(in_project)),
    path("", projects.home, name="home"),
    path("projects/", projects.project_list, name="projects"),
    path("new-project/", projects.new_project, name="new_project"),
    path("join/<slug:secret>/", people.join, name="join"),
]
