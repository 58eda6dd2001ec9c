from rest_framework import authentication, exceptions

from rankloop.accounts.models import User, digest


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        try:
            return User.objects.get(tokens__digest=digest(key), is_active=True), None
        except User.DoesNotExist:
            raise exceptions.AuthenticationFailed("This token is unknown or was revoked.") from None
