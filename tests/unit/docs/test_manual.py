"""Checks the manual's commands, paths, policy snippets and quoted output against the code."""

import os
import re
import shlex
from pathlib import Path

import pytest
import yaml

from elbowroom.api.policy import PolicySpec
from elbowroom.cli.main import load_command

ROOT = Path(__file__).parents[3]
PAGES = {str(page.relative_to(ROOT)): page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}


def code_blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for _, text in sorted(PAGES.items()) for block in pattern.findall(text)]


COMMAND_LINES = re.findall(r"^(?:kubectl )?elbowroom (\w.*)", "".join(code_blocks("sh")), re.MULTILINE)
TRANSCRIPTS = [block for block in code_blocks("console") if block.startswith("$ elbowroom ")]
POLICY_SNIPPETS = [block for block in code_blocks("yaml") if block.startswith("spec:")]


def test_the_patterns_of_this_file_match_the_manual():
    assert min(map(len, (COMMAND_LINES, TRANSCRIPTS, POLICY_SNIPPETS))) >= 3


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_command_uses_only_options_that_exist(line):
    name, *arguments = shlex.split(line, comments=True)
    known = {option for parameter in load_command(name).params for option in parameter.opts}
    assert {argument.partition("=")[0] for argument in arguments if argument.startswith("-")} <= known


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda transcript: transcript.split()[2])
def test_quoted_output_is_what_the_command_prints(transcript, elbowroom):
    prompt, *quoted = transcript.splitlines()
    printed = elbowroom(*shlex.split(prompt)[2:], cwd=ROOT, env=os.environ | {"COLUMNS": "100"}).stdout.splitlines()
    assert [line for line in quoted if line != "..." and line not in printed] == []


@pytest.mark.parametrize("snippet", POLICY_SNIPPETS, ids=lambda snippet: snippet.split()[1])
def test_a_policy_snippet_has_only_valid_fields(snippet):
    spec = yaml.safe_load(snippet)["spec"]
    assert PolicySpec.model_validate(spec).model_dump(mode="json", exclude_unset=True) == spec


def test_every_path_and_make_target_in_the_manual_exists():
    text = "".join(PAGES.values())
    paths = re.findall(r"(?<![\w/.-])(?:benchmarks|charts|docs|examples|lab|operator|tests|tools)/[\w/.-]*\w", text)
    assert sorted({path for path in paths if not (ROOT / path).exists()}) == []
    modules = re.findall(r"(?:python -m |`)((?:benchmarks|tests|tools)\.[\w.]+)", text)
    assert [module for module in modules if not (ROOT / f"{module.replace('.', '/')}.py").exists()] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([\w-]*\w)(?![\w-])", text, re.MULTILINE)) <= set(targets)


def test_every_page_that_the_code_cites_exists():
    sources = (path for folder in ("operator", "charts", "examples") for path in (ROOT / folder).rglob("*"))
    text = "".join(path.read_text() for path in sources if path.suffix in (".py", ".yaml", ".txt"))
    assert set(re.findall(r"docs/[\w/-]+\.md", text)) <= PAGES.keys()
