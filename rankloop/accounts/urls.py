from allauth.account import views as allauth
from django.urls import path

from rankloop.accounts import views

urlpatterns = [
    path("sign-in/", allauth.login, name="account_login"),
    path("sign-in/<slug:secret>/", views.sign_in_link, name="sign_in_link"),
    path("sign-out/", allauth.logout, name="account_logout"),
    path("account/", views.account, name="account"),
    path("account/inactive/", allauth.account_inactive, name="account_inactive"),
    path("account/password/", views.password, name="password"),
    path("account/tokens/<int:token>/revoke/", views.revoke_token, name="revoke_token"),
]
