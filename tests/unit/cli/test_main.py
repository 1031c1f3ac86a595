import importlib.metadata
import re
import shlex
import subprocess
import sys

import pytest
import typer

from elbowroom.cli.main import COMMANDS, load_command


def modules_loaded_by(*arguments):
    program = (
        "import atexit, sys; from elbowroom.cli.main import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    return set(result.stderr.split())


def test_the_help_lists_every_command_once_under_its_group(elbowroom):
    sections = [section.splitlines() for section in elbowroom("--help").stdout.split("\n\n")]
    listed = [(line.split()[0], title) for title, *lines in sections for line in lines]
    assert [row for row in listed if row[0] in COMMANDS] == [(name, f"{row.group}:") for name, row in COMMANDS.items()]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_describes_every_option_and_has_examples_that_parse(name):
    command = load_command(name)
    text = command.get_help(typer.Context(command, info_name=name))
    assert not re.search(r"<(bool|str|int|float|list)", text)
    assert all(parameter.help for parameter in command.params)
    examples = command.help.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        program, subcommand, *arguments = shlex.split(example.partition(" > ")[0])
        assert (program, subcommand) == ("elbowroom", name)
        command.make_context(name, arguments)  # It raises for an unknown option or a bad value.


def test_the_version_is_the_packages(elbowroom):
    assert elbowroom("--version").stdout == f"elbowroom {importlib.metadata.version('elbowroom')}\n"


@pytest.mark.parametrize(
    ("line", "expected"), [("elbowroom d", ["diagnose", "doctor"]), ("elbowroom top --li", ["--limit"])]
)
def test_the_shell_completes_commands_and_options(elbowroom, line, expected):
    request = {"_ELBOWROOM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert elbowroom(env=request).stdout.split() == expected


def test_a_mistyped_command_gets_a_suggestion(elbowroom):
    result = elbowroom("diagnos")
    assert (result.returncode, "Did you mean 'diagnose'?" in result.stderr) == (2, True)


def test_the_top_level_help_imports_no_command():
    assert not {"numpy", "pydantic", "kubernetes", "elbowroom.cli.options"} & modules_loaded_by("--help")


@pytest.mark.parametrize("name", ["controller", "webhook", "explain", "doctor", "pause"])
def test_a_command_that_analyzes_nothing_imports_no_data_science_library(name):
    assert not {"pandas", "sklearn", "scipy"} & modules_loaded_by(name, "--help")
