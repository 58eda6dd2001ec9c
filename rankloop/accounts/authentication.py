from rest_framework import authentication, exceptions

from rankloop import sql
from rankloop.accounts.models import User, digest


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        query = "SELECT u.* FROM accounts_user u JOIN accounts_token t ON t.user_id = u.id WHERE t.digest = %s"
        if not (user := sql.first(User, query, digest(key))) or not user.is_active:
            raise exceptions.AuthenticationFailed("This token is unknown or was revoked.")
        return user, None
