"""The names that people have written into their files, charts and scripts."""

from pathlib import Path

import typer

from gpuwaste.cli import app
from gpuwaste.settings import Secrets, Settings
from tests.support.golden import assert_golden, assert_golden_json

GOLDEN = Path(__file__).with_name("golden")


def usage(command, path):
    """A line for the command, and one for each argument and flag."""
    yield path
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    yield from (f"{path} {'ARGUMENT' if one.required else '[ARGUMENT]'}" for one in arguments)
    flags = [one for one in command.params if one not in arguments]
    yield from sorted(f"{path} {name}{'' if one.is_flag else ' VALUE'}" for one in flags for name in one.opts)
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from usage(inner, f"{path} {name}")


def test_every_setting_keeps_its_name_and_default():
    assert_golden_json(GOLDEN / "settings.json", Settings().model_dump(mode="json"))


def test_every_secret_keeps_its_name_and_default():
    defaults = {name.upper(): field.default for name, field in Secrets.model_fields.items()}
    assert_golden_json(GOLDEN / "secrets.json", defaults)


def test_every_command_keeps_its_flags():
    assert_golden(GOLDEN / "flags.txt", "\n".join(usage(typer.main.get_command(app), "gpuwaste")) + "\n")
