from allauth.account import views as allauth
from django.urls import path

from rankloop.accounts import mail_views, oidc_views, views

urlpatterns = [
    path("sign-in/", allauth.login, name="account_login"),
    path("sign-in/<slug:secret>/", views.sign_in_link, name="sign_in_link"),
    path("sign-out/", allauth.logout, name="account_logout"),
    path("account/", views.account, name="account"),
    path("account/inactive/", allauth.account_inactive, name="account_inactive"),
    path("account/password/", views.password, name="password"),
    path("account/tokens/<int:token>/revoke/", views.revoke_token, name="revoke_token"),
    path("account/email/", mail_views.email, name="email"),
    path("account/email/<slug:secret>/", mail_views.confirm_email, name="confirm_email"),
    path("reset-password/", mail_views.reset_password, name="reset_password"),
    path("reset-password/<slug:secret>/", mail_views.new_password, name="new_password"),
    path("oidc/start/", oidc_views.start, name="oidc_start"),
    path("oidc/callback/", oidc_views.callback, name="openid_connect_callback"),
    path("oidc/disconnect/", oidc_views.disconnect, name="oidc_disconnect"),
]
