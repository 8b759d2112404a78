"""Bundle the wheels and systemd units for an offline aircraft. Run it on a machine with network access."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SYSTEMD_DIRECTORY = Path(__file__).resolve().parent
MAX_GLIBC_MINOR_VERSION = 39  # Ubuntu 24.04, under JetPack 7.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="aarch64", choices=["aarch64", "x86_64"])
    parser.add_argument("--python", default="3.12", help="the target's version; 3.12 on a Jetson")
    options = parser.parse_args()
    bundle_name = f"pavescout-{options.arch}-py{options.python}"
    platforms = [f"manylinux_2_{minor}" for minor in range(17, MAX_GLIBC_MINOR_VERSION + 1)]
    target_options = [f"--platform={tag}_{options.arch}" for tag in ("manylinux2014", *platforms)]
    target_options += ["--python-version", options.python, "--only-binary", ":all:"]

    with tempfile.TemporaryDirectory() as temporary_directory:
        bundle_directory = Path(temporary_directory, bundle_name)
        shutil.copytree(SYSTEMD_DIRECTORY, bundle_directory, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
        (bundle_directory / ".python-version").write_text(f"{options.python}\n")
        wheel_directory = bundle_directory / "wheels"
        run_pip("wheel", "--no-deps", "--wheel-dir", wheel_directory, SYSTEMD_DIRECTORY.parent)
        (project_wheel,) = wheel_directory.glob("*.whl")
        run_pip("download", "--dest", wheel_directory, *target_options, f"{project_wheel}[export]")
        archive_stem = SYSTEMD_DIRECTORY.parent / "dist" / bundle_name
        print(shutil.make_archive(str(archive_stem), "tar", temporary_directory, bundle_name))


def run_pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
