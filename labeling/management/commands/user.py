from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from labeling import people, projects
from labeling.access import projects_of
from labeling.work import leases
from rankloop import commands
from rankloop.accounts import mail
from rankloop.accounts import services as accounts
from rankloop.accounts.models import Role, Token, User
from rankloop.errors import Refused


def _switch_off(user: User) -> None:
    """Also ends the invitations that they may have seen, with which they could come back under another name."""
    accounts.disable(user)
    for project in projects_of(user):
        people.open_invitations().filter(project=project).delete()
        leases.end_all(project, user.username)


class Command(commands.Command):
    help = "Add a user, print a sign-in link or an API token for one, change their address, or switch them off."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["add", "link", "token", "change", "disable", "enable"])
        parser.add_argument("name")
        parser.add_argument("--role", type=str.lower, choices=[name.lower() for name in Role.names], help="for add")
        parser.add_argument("--project", help="for add; without it, the role holds in every project")
        parser.add_argument("--email", help="for add and change; it is taken to be theirs, and '' removes it")

    @transaction.atomic
    def run(self, action: str = "", name: str = "", **options: Any) -> Any:
        if (options["email"] is None) == (action == "change") and action != "add":
            raise Refused("`user change` needs --email, and only it and `user add` take it.")
        if action == "add":
            if not options["role"]:
                raise Refused("Give the user a role: --role admin, researcher or labeler.")
            project = projects.find(options["project"]) if options["project"] else None
            people.add_user(name, Role[options["role"].upper()], project)
        if not (user := accounts.find_user(name)):
            raise Refused(f"There is no user {name!r}; `rankloop user add` creates one.")
        if options["email"] is not None:
            mail.set_address(user, options["email"])
        if action == "disable":
            _switch_off(user)
        elif action == "enable":
            accounts.enable(user)
        if action in ("disable", "change"):
            return {"user": user.username, "email": user.email, "active": user.is_active}
        if not user.is_active:
            raise Refused(f"{user.username} is switched off; `rankloop user enable` switches them on.")
        if action == "token":
            return {"user": user.username, "token": Token.issue(user=user, name="From the command line")[1]}
        if action == "add":
            self.say(f"{name} has the {options['role']} role in {project.slug if project else 'every project'}.")
        self.say(f"This link signs {user.username} in once, within {accounts.LINK_LIFETIME.days} days:")
        return {"user": user.username, "link": accounts.sign_in_link(user)}

    def describe(self, result: Any) -> str:
        if "active" in result:
            state = "on" if result["active"] else "off"
            return f"{result['user']} is switched {state}, with {result['email'] or 'no email address'}."
        return result.get("token") or result["link"]
