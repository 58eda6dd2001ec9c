from argparse import ArgumentParser
from typing import Any

from labeling import people, projects
from rankloop import commands
from rankloop.accounts import services as accounts
from rankloop.accounts.models import Role, Token
from rankloop.errors import Refused


class Command(commands.Command):
    help = "Add a user, or print a sign-in link or an API token for one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["add", "link", "token"])
        parser.add_argument("name")
        parser.add_argument("--role", type=str.lower, choices=[name.lower() for name in Role.names], help="for add")
        parser.add_argument("--project", help="for add; without it, the role holds in every project")

    def run(self, action: str = "", name: str = "", **options: Any) -> Any:
        if action == "add":
            if not options["role"]:
                raise Refused("Give the user a role: --role admin, researcher or labeler.")
            project = projects.find(options["project"]) if options["project"] else None
            people.add_user(name, Role[options["role"].upper()], project)
            self.say(f"{name} has the {options['role']} role in {project.slug if project else 'every project'}.")
        if not (user := accounts.find_user(name)):
            raise Refused(f"There is no user {name!r}; `rankloop user add` creates one.")
        if action == "token":
            return {"user": user.username, "token": Token.issue(user=user, name="From the command line")[1]}
        self.say(f"This link signs {user.username} in once, within {accounts.LINK_LIFETIME.days} days:")
        return {"user": user.username, "link": accounts.sign_in_link(user)}

    def describe(self, result: Any) -> str:
        return result.get("token") or result["link"]
