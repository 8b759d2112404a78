"""Extracts the commands and Python examples from the documentation."""

import re
import shlex
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCUMENTATION_PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]

_CODE_BLOCK_PATTERN = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def read_python_examples():
    """Return the Python blocks of docs/python.md, concatenated into one script."""
    blocks = _CODE_BLOCK_PATTERN.findall((REPOSITORY_ROOT / "docs/python.md").read_text())
    return "\n".join(code for language, code in blocks if language == "python")


def extract_block_commands(markdown):
    """Return the arguments of each pavescout command in a shell block, including bracketed optional ones."""
    shell_source = "\n".join(code for language, code in _CODE_BLOCK_PATTERN.findall(markdown) if language == "sh")
    lines = re.sub(r"\\\n|\n(?= +\[)", " ", shell_source).splitlines()
    return [arguments for line in lines if (arguments := _parse_command(line))]


def extract_inline_commands(markdown):
    """Return the arguments of each pavescout command in an inline code span, which may be incomplete."""
    spans = re.findall(r"`([^`]+)`", _CODE_BLOCK_PATTERN.sub("", markdown))
    return [arguments for span in spans if (arguments := _parse_command(span))]


def _parse_command(line):
    if not re.match(r"\s*(\S*/bin/)?pavescout\s+[a-z]", line):
        return None
    return shlex.split(re.sub(r"[\[\]]", "", line), comments=True)[1:]
