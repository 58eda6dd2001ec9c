"""Prints docs/reference.md from the code: `make reference`."""

import argparse
import os
import textwrap


def table(header, rows):
    cells = [header, ["---"] * len(header), *([str(cell).replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def shown(value):
    return "" if value in ("", None) else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def usage(parser, words):
    """One line for each way to call it."""
    from rankloop.commands import DJANGO_OPTIONS

    everywhere, parts = {*DJANGO_OPTIONS, "--help", "--json", "--skip-checks"}, []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return [line for name, own in action.choices.items() for line in usage(own, f"{words} {name}")]
        if everywhere.isdisjoint(action.option_strings):
            value = "|".join(action.choices or []) or action.metavar or action.dest.upper()
            value = "" if action.nargs == 0 else value + "..." * (action.nargs in ("+", "*"))
            part = " ".join(filter(None, [*action.option_strings[-1:], value])).replace(" ", "\0")
            needed = action.required and action.nargs not in ("?", "*")
            parts.append(part if needed else f"[{part}]")
    return [
        textwrap.fill(" ".join([words, *parts]), 116, subsequent_indent="    ", break_on_hyphens=False).replace(
            "\0", " "
        )
    ]


def commands():
    from django.core.management import get_commands, load_command_class

    from rankloop import cli, commands

    for name, app in sorted(get_commands().items()):
        if app in cli.APPS and isinstance(command := load_command_class(app, name), commands.Command):
            yield "\n".join([f"# {command.help}", *usage(command.create_parser("rankloop", name), f"rankloop {name}")])


def settings(title, options, base=None):
    """Without those that it has from `base` unchanged."""

    def about(field):
        choices = field.metadata["choices"]  # a long list is left to the form
        return field.metadata["doc"] + (f" One of {', '.join(choices)}." if 0 < len(choices) < 9 else "")

    def rows(own):
        return [(f"`{field.name}`", shown(field.default), about(field)) for field in own.described()]

    inherited = rows(base) if base else []
    return f"### {title}\n\n" + table(["Key", "Default", ""], [row for row in rows(options) if row not in inherited])


def text():
    from labeling.forms import SettingsForm
    from labeling.studies import StudyOptions
    from rankloop.ml.options import LoopOptions
    from retrieval.engine.options import IndexOptions
    from retrieval.generators.options import AnswerOptions, GenerationOptions, PlayOptions
    from training import selection
    from training.algorithms.config import METHODS
    from training.evaluating.options import EvaluationOptions

    answering = {"`generate`": GenerationOptions, "`study`": StudyOptions, "`eval models`": EvaluationOptions}
    answering["The playground"] = PlayOptions
    project = [
        (f"`{name}`", shown(x.initial), f"{x.label}. {x.help_text}".strip())
        for name, x in SettingsForm.base_fields.items()
    ]
    presets = [
        (name, *(", ".join(f"`{k}={v}`" for k, v in method.preset(x).items()) for x in ("quick", "paper")))
        for name, method in METHODS.items()
    ]
    parts = [
        "# Reference",
        "`make reference` writes this page from the code. Every command takes `--help` and `--json`. A key goes after"
        " `--set`, in a form's settings, or in the `settings` of an API call.",
        "## Commands",
        "```\n" + "\n\n".join(commands()) + "\n```",
        "## A project's settings",
        table(["Key", "Default", ""], project),
        "## Settings of runs",
        settings("Every method", LoopOptions),
        *(settings(f"`train {name}`", method.options, LoopOptions) for name, method in METHODS.items()),
        "### Presets\n\n" + table(["Method", "`quick`", "`paper`"], presets),
        "## Settings of answering",
        settings("`ask`, and all in this section", AnswerOptions),
        *(settings(title, options, AnswerOptions) for title, options in answering.items()),
        "## Other settings",
        *(settings(f"`assist {kind}`", own[1]) for kind, own in selection.KINDS.items()),
        settings("`index`", IndexOptions),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    print(text(), end="")
