"""The Makefile and the installer select their interpreter with systemd/create-venv.sh."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT_PATH = Path(__file__).resolve().parents[2] / "systemd/create-venv.sh"


def create_venv(version, directory, bin_directory):
    environment = {"PATH": f"{bin_directory}:{os.defpath}"}
    command = ["sh", SCRIPT_PATH, version, directory]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_a_missing_interpreter_is_reported_with_installation_steps(tmp_path):
    result = create_venv("3.99", tmp_path / "venv", tmp_path)
    assert result.returncode == 1
    assert "python3.99 was not found" in result.stderr
    assert "uv python install 3.99" in result.stderr
    assert not (tmp_path / "venv").exists()


def test_an_environment_is_replaced_only_if_its_version_differs(tmp_path):
    venv, stamp_path = tmp_path / "venv", tmp_path / "venv/.base"
    write_script(tmp_path / "python3", "exit 1")
    write_script(tmp_path / "python3.99", f'exec "{sys.executable}" "$@"')
    write_script(venv / "bin/python", "echo 3.10")
    (venv / "pyvenv.cfg").touch()
    stamp_path.touch()
    assert create_venv("3.99", venv, tmp_path).returncode == 0
    assert not stamp_path.exists()

    stamp_path.touch()
    assert create_venv("3.99", venv, tmp_path).returncode == 0
    assert stamp_path.exists()
