#!/bin/sh
# Usage: create-venv.sh VERSION DIRECTORY
# Creates a virtual environment with Python VERSION, whatever `python3` is. $PYTHON overrides the
# interpreter. An existing environment is replaced only if it has another version.
set -eu
version=$1
directory=$2
print_version='import sys; print(*sys.version_info[:2], sep=".")'

# JetPack's TensorRT bindings exist only for the system's interpreter.
if [ -e /etc/nv_tegra_release ]; then
    python=${PYTHON:-/usr/bin/python3}
else
    python=${PYTHON:-python$version}
fi

if ! actual_version=$("$python" -c "$print_version" 2>/dev/null); then
    cat >&2 <<MESSAGE
$python was not found. Install Python $version with one of these, then run this command again:
    uv python install $version      (https://docs.astral.sh/uv/)
    pyenv install $version
    the installer from https://www.python.org/downloads/
Or name an interpreter of version 3.12 to 3.14, as in PYTHON=python3.12.
MESSAGE
    exit 1
fi
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    echo "$python is Python $actual_version, and pavescout requires 3.12 or newer." \
        "On a Jetson, install JetPack 7.2." >&2
    exit 1
fi

if [ ! -e "$directory/pyvenv.cfg" ]; then
    "$python" -m venv "$directory"
elif [ "$("$directory/bin/python" -c "$print_version" 2>/dev/null)" != "$actual_version" ]; then
    "$python" -m venv --clear "$directory"
fi
