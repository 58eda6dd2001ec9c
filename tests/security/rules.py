"""Who may use each route, by method, as docs/security.md has it. A route that is not listed here fails the walk.

`P` stands for a project's address, and a parameter for the object of its name in tests/security/world.py. The rules:

    anyone      also without signing in
    user        anyone who is signed in
    owner       only the user whose assignment or token it is
    labeler, researcher, admin      that role in the project, or a higher one
    site_admin  an admin of every project
    nobody      no user, whatever their role
"""

PAGES = """
    /                                               GET user
    /projects/                                      GET user
    /new-project/                                   GET site_admin  POST site_admin
    /join/{invitation_secret}/                      GET anyone      POST anyone
    /sign-in/                                       GET anyone      POST anyone
    /sign-in/{link_secret}/                         GET anyone      POST anyone
    /sign-out/                                      GET anyone      POST anyone
    /account/                                       GET user        POST user
    /account/inactive/                              GET anyone
    /account/password/                              GET user        POST user
    /account/tokens/{token}/revoke/                 POST owner
    /account/email/                                 GET user        POST user
    /account/email/{confirm_secret}/                GET user        POST user
    /reset-password/                                GET anyone      POST anyone
    /reset-password/{reset_secret}/                 GET anyone      POST anyone
    /oidc/start/                                    POST anyone
    /oidc/callback/                                 GET anyone
    /oidc/disconnect/                               POST user
    /audit/                                         GET site_admin
    /healthz                                        GET anyone
    /readyz                                         GET anyone
    /workers/                                       GET site_admin
    /api/v1/docs/                                   GET user

    P/                                              GET labeler
    P/rank/                                         GET labeler
    P/write/                                        GET labeler
    P/ask/                                          GET labeler     POST labeler
    P/history/                                      GET labeler
    P/history/{assignment}/                         GET owner
    P/work/next/                                    POST labeler
    P/work/preview/                                 POST labeler
    P/work/{assignment}/submit/                     POST owner
    P/work/{assignment}/draft/                      POST owner
    P/work/{assignment}/skip/                       POST owner
    P/work/{assignment}/undo/                       POST owner

    P/prompts/                                      GET researcher
    P/prompts/{prompt}/                             GET researcher
    P/prompts/release/                              POST admin
    P/prompts/{held_back}/release/                  POST admin
    P/rankings/                                     GET researcher
    P/import/                                       GET researcher  POST researcher
    P/import/{upload}/                              GET researcher  POST researcher
    P/export/                                       GET researcher
    P/snapshots/                                    GET researcher  POST researcher
    P/snapshots/{snapshot}/                         GET researcher
    P/snapshots/{snapshot}/discard/                 POST admin
    P/quality/                                      GET researcher
    P/review/                                       GET admin
    P/review/tasks/{task}/                          POST admin
    P/review/rankings/{ranking}/                    POST admin
    P/review/demonstrations/{demonstration}/        POST admin
    P/review/prompts/{prompt}/                      POST admin
    P/review/labelers/{labeler}/                    POST admin

    P/jobs/                                         GET researcher
    P/jobs/{failed_generation}/                     GET researcher
    P/jobs/{finished_import}/rejected/              GET researcher
    P/jobs/{queued_import}/cancel/                  POST researcher
    P/jobs/{queued_import}/resume/                  POST researcher
    P/jobs/{evaluation}/cancel/                     POST admin
    P/jobs/{failed_generation}/resume/              POST admin

    P/corpora/                                      GET researcher  POST admin
    P/corpora/{corpus}/                             GET researcher  POST admin
    P/corpora/{corpus}/search/                      GET researcher
    P/corpora/{corpus}/remove/                      POST admin
    P/corpora/{corpus}/delete/                      POST admin
    P/generate/                                     GET admin       POST admin
    P/playground/                                   GET admin       POST admin
    P/playground/send/                              POST admin
    P/leaderboard/                                  GET researcher
    P/studies/                                      GET researcher  POST admin
    P/studies/{study}/                              GET researcher
    P/studies/{study}/close/                        POST admin

    P/runs/                                         GET researcher
    P/runs/compare/                                 GET researcher
    P/runs/{run}/                                   GET researcher
    P/runs/{run}/checkpoint/                        GET admin
    P/runs/{run}/send/                              POST admin
    P/runs/new/{method}/                            GET admin       POST admin
    P/runs/new/{method}/forecast/                   POST admin
    P/evaluations/                                  GET researcher  POST admin
    P/evaluations/{evaluation}/                     GET researcher
    P/assist/                                       GET admin       POST admin
    P/assist/{assistant}/                           GET admin       POST admin
    P/rounds/                                       GET researcher
    P/rounds/new/                                   GET admin       POST admin
    P/rounds/new/forecast/                          POST admin
    P/rounds/{round}/resume/                        POST admin

    P/settings/                                     GET admin       POST admin
    P/settings/questions/                           GET admin       POST admin
    P/settings/guidelines/                          GET admin       POST admin
    P/settings/erase/                               GET admin       POST admin
    P/settings/webhooks/                            GET admin       POST admin
    P/settings/webhooks/{webhook}/delete/           POST admin
    P/settings/audit/                               GET admin
    P/people/                                       GET admin       POST admin
    P/people/{member}/                              POST admin
    P/people/invitations/{invitation}/revoke/       POST admin
"""

# Under /api/v1.
API = """
    /schema/                                        GET user
    /{nothing}                                      GET nobody
    /workers/                                       GET site_admin
    /audit/                                         GET site_admin
    /tokens/                                        GET user        POST user
    /tokens/{token}/                                DELETE owner
    /projects/                                      GET user        POST site_admin

    P/next/                                         POST labeler
    P/history/                                      GET labeler
    P/guidelines/                                   GET labeler     POST admin
    /assignments/{assignment}/                      GET owner
    /assignments/{assignment}/ranking/              POST owner
    /assignments/{writing}/demonstration/           POST owner
    /assignments/{assignment}/draft/                POST owner
    /assignments/{assignment}/skip/                 POST owner
    /assignments/{assignment}/undo/                 POST owner

    P/                                              GET researcher  PATCH admin
    P/stats/                                        GET researcher
    P/quality/                                      GET researcher
    P/prompts/                                      GET researcher  POST labeler
    P/prompts/{prompt}/                             GET researcher
    P/prompts/release/                              POST admin
    P/prompts/{prompt}/decision/                    POST admin
    P/tasks/                                        GET researcher
    P/tasks/{task}/decision/                        POST admin
    P/rankings/                                     GET researcher
    P/rankings/{ranking}/decision/                  POST admin
    P/demonstrations/{demonstration}/decision/      POST admin
    P/labelers/                                     GET researcher
    P/labelers/{labeler}/decision/                  POST admin
    P/uploads/                                      POST researcher
    P/imports/                                      POST researcher
    P/imports/preview/                              POST researcher
    P/export/                                       GET researcher
    P/erasures/                                     POST admin
    P/snapshots/                                    GET researcher  POST researcher
    P/snapshots/{snapshot}/                         GET researcher  DELETE admin
    P/snapshots/{snapshot}/diff/                    GET researcher

    P/jobs/                                         GET researcher
    P/jobs/{failed_generation}/                     GET researcher
    P/jobs/{finished_import}/rejected/              GET researcher
    P/jobs/{queued_import}/cancel/                  POST researcher
    P/jobs/{queued_import}/resume/                  POST researcher
    P/jobs/{evaluation}/cancel/                     POST admin
    P/jobs/{failed_generation}/resume/              POST admin

    P/corpora/                                      GET researcher  POST admin
    P/corpora/{corpus}/                             GET researcher  DELETE admin
    P/corpora/{corpus}/documents/                   GET researcher  POST admin
    P/corpora/{corpus}/changes/                     POST admin
    P/corpora/{corpus}/search/                      POST researcher
    P/corpora/{corpus}/ask/                         POST admin
    P/generations/                                  POST admin
    P/playground/                                   POST admin
    P/playground/send/                              POST admin
    P/leaderboard/                                  GET researcher
    P/studies/                                      GET researcher  POST admin
    P/studies/{study}/                              GET researcher  DELETE admin

    P/models/                                       GET admin
    P/pretraining-texts/                            GET admin       POST admin
    P/forecast/                                     POST admin
    P/runs/                                         GET researcher  POST admin
    P/runs/{run}/                                   GET researcher
    P/runs/{run}/checkpoint/                        GET admin
    P/runs/{run}/send/                              POST admin
    P/evaluations/                                  POST admin
    P/assistance/                                   POST admin
    P/rounds/                                       GET researcher  POST admin
    P/rounds/resume/                                POST admin

    P/webhooks/                                     GET admin       POST admin
    P/webhooks/{webhook}/                           DELETE admin
    P/audit/                                        GET admin
    P/members/                                      GET admin
    P/members/{member}/                             PUT admin       DELETE admin
    P/invitations/                                  GET admin       POST admin
    P/invitations/{invitation}/                     DELETE admin
"""


def _read(table, prefix=""):
    rows = (line.split() for line in table.splitlines() if line)
    return {
        prefix + path.replace("P/", "/projects/{slug}/"): dict(zip(rest[::2], rest[1::2], strict=True))
        for path, *rest in rows
    }


BY_SESSION, BY_TOKEN = _read(PAGES), _read(API, "/api/v1") | _read("/metrics GET site_admin")
RULES = BY_SESSION | BY_TOKEN
