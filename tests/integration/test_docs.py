"""Every documented command exists and is run by a test, and every link resolves."""

import ast
import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from pavescout import api
from pavescout.cli import app
from tests.support.documented import (
    DOCUMENTATION_PAGES,
    REPOSITORY_ROOT,
    extract_block_commands,
    extract_inline_commands,
)

COMMANDS = get_command(app).commands
# These build engines, which requires an NVIDIA GPU. test_export.py tests the functions that they call.
GPU_COMMANDS = {"export"}

parametrize_pages = pytest.mark.parametrize("page", DOCUMENTATION_PAGES, ids=lambda page: page.name)


def extract_options(arguments):
    return {argument for argument in arguments if argument.startswith("--")}


def extract_strings(node):
    constants = [child.value for child in ast.walk(node) if isinstance(child, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]


def list_end_to_end_commands():
    module = ast.parse((REPOSITORY_ROOT / "tests/integration/test_field_guide.py").read_text())
    return [text.split()[1:] for text in extract_strings(module) if re.match("pavescout [a-z]", text)]


@pytest.fixture(scope="module")
def tested_arguments():
    """The (command, argument) pairs of each command that a test runs, with the options in the same function."""
    pairs = {(arguments[0], argument) for arguments in list_end_to_end_commands() for argument in arguments}
    for path in (REPOSITORY_ROOT / "tests").rglob("test_*.py"):
        for function in ast.parse(path.read_text()).body:
            command_names = re.findall(r"(?:pavescout\(|COMMAND, |(?:app,|command =) \[)'(\w+)'", ast.unparse(function))
            options = extract_options(extract_strings(function))
            pairs |= {(name, argument) for name in command_names for argument in (name, *options)}
    return pairs


@parametrize_pages
def test_each_documented_command_exists_and_is_run_by_a_test(page, tested_arguments):
    text = page.read_text()
    for name, *arguments in extract_block_commands(text) + extract_inline_commands(text):
        parameters = COMMANDS[name].params
        valid_options = {option for parameter in parameters for option in (*parameter.opts, *parameter.secondary_opts)}
        assert extract_options(arguments) <= valid_options | {"--help"}, f"pavescout {name}"
        untested_arguments = {
            argument for argument in (name, *extract_options(arguments)) if (name, argument) not in tested_arguments
        }
        assert name in GPU_COMMANDS or not untested_arguments, f"No test runs pavescout {name} {untested_arguments}"


def test_end_to_end_test_runs_every_field_guide_command():
    end_to_end_commands = list_end_to_end_commands()
    for arguments in extract_block_commands((REPOSITORY_ROOT / "docs/field-guide.md").read_text()):
        assert arguments in end_to_end_commands


@parametrize_pages
def test_each_link_resolves_to_a_file_and_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}


def test_every_command_page_and_function_is_listed():
    readme, python_page = (REPOSITORY_ROOT / "README.md").read_text(), (REPOSITORY_ROOT / "docs/python.md").read_text()
    assert [name for name in COMMANDS if f"pavescout {name}" not in readme] == []
    assert [page.name for page in DOCUMENTATION_PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in api.__all__ if name not in python_page] == []


def test_help_truncates_no_command_summary():
    summaries = CliRunner().invoke(app, ["--help"], terminal_width=78).stdout.split("Commands:")[1]
    assert "..." not in summaries
