from django.urls import path

from labeling.api import jobs, work

urlpatterns = [
    path("projects/<slug:slug>/next/", work.Next.as_view()),
    path("assignments/<int:assignment>/ranking/", work.SubmitRanking.as_view()),
    path("projects/<slug:slug>/jobs/<int:job>/", jobs.JobDetail.as_view()),
    path("projects/<slug:slug>/jobs/<int:job>/cancel/", jobs.Cancel.as_view()),
]
