"""Commands for the flight crew: show a survey's status, sync it and free storage."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from pavescout import api
from pavescout.cli.options import SameSurveyOption

SourceArgument = Annotated[str, Argument(metavar="SOURCE", help="The aircraft's survey, as [user@host:]path.")]
DestinationArgument = Annotated[Path, Argument(metavar="DEST", file_okay=False, help="The laptop's survey directory.")]
SshPortOption = Annotated[int | None, Option("--port", min=1, max=65535, help="The SSH port.")]
IdentityOption = Annotated[Path | None, Option("--identity", metavar="FILE", exists=True, help="An SSH private key.")]
KnownHostsOption = Annotated[Path | None, Option("--known-hosts", metavar="FILE", help="Another known_hosts file.")]


def show_status(
    survey_directory: Annotated[Path, Argument(metavar="DIR", help="The daemon's survey directory.")],
    as_json: Annotated[bool, Option("--json", help="Print it once, as JSON.")] = False,
    serve: Annotated[bool, Option("--serve", help="Serve it as a page for a phone.")] = False,
    host: Annotated[str, Option("--host", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=0, max=65535)] = 8470,
    token: Annotated[
        str | None, Option("--token", envvar="PAVESCOUT_TOKEN", help="Made for you if one is needed.")
    ] = None,
) -> None:
    """Watch a survey in a terminal, as JSON, or on a phone."""
    import msgspec

    from pavescout.flight.status import terminal
    from pavescout.flight.status.snapshot import read_status

    with suppress(KeyboardInterrupt):
        if serve:
            _serve_status_page(survey_directory, host, port, token)
        elif as_json:
            print(msgspec.json.encode(read_status(survey_directory)).decode())
        elif sys.stdout.isatty() and read_status(survey_directory).running:
            terminal.watch_status(survey_directory)
        else:
            print("\n".join(line for line, _ in terminal.format_status_lines(read_status(survey_directory))))


def _serve_status_page(survey_directory: Path, host: str, port: int, token: str | None) -> None:
    import socket
    from urllib.parse import urlencode

    from pavescout.flight.status.server import make_status_server, resolve_access_token

    token = resolve_access_token(host, token)
    with make_status_server(survey_directory, host, port, token) as server:
        hostname = socket.gethostname() if host == "0.0.0.0" else host
        query = f"?{urlencode({'token': token})}" if token else ""
        print(f"http://{hostname}:{server.server_port}/{query}", flush=True)
        server.serve_forever()


def sync_survey(
    source: SourceArgument,
    destination: DestinationArgument,
    results_only: Annotated[bool, Option("--results-only", help="Leave the photos.")] = False,
    port: SshPortOption = None,
    identity_path: IdentityOption = None,
    known_hosts_path: KnownHostsOption = None,
    is_same_survey: SameSurveyOption = False,
) -> None:
    """Bring a survey from the aircraft to the laptop.

    Results come first, then photos and telemetry. It is safe while the daemon runs, resumes if cut
    off, and merges into what DEST already holds of the same date and site.
    """
    result = api.sync(
        source,
        destination,
        results_only=results_only,
        port=port,
        identity=identity_path,
        known_hosts=known_hosts_path,
        same_survey=is_same_survey,
    )
    parts = [f"{result.results} results"] * bool(result.results)
    parts += [f"{result.files} files ({result.size / 1e6:,.1f} MB)"] * bool(result.files)
    print(f"Synced {' and '.join(parts)}." if parts else "Nothing new.")


def free_storage(
    source: SourceArgument,
    destination: DestinationArgument,
    skip_confirmation: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    port: SshPortOption = None,
    identity_path: IdentityOption = None,
    known_hosts_path: KnownHostsOption = None,
) -> None:
    """Make room on the aircraft.

    It deletes only the daemon's own copies of photos and logs, and only those that DEST provably holds.
    """
    from pavescout.sync import commands
    from pavescout.sync.remote import SshOptions

    def confirm_deletion(file_count: int, total_bytes: int) -> bool:
        files = f"{file_count} verified files ({total_bytes / 1e9:.2f} GB)"
        return skip_confirmation or confirm(f"Delete {files} from {source}?")

    ssh_options = SshOptions(port, identity_path, known_hosts_path)
    freed_bytes = commands.free_remote_storage(source, destination, ssh_options, confirm_deletion)
    print(f"Freed {freed_bytes / 1e6:,.1f} MB.")
    if not freed_bytes:
        print("Only a daemon's own photos are removed, once they are analysed and synced.")


COMMANDS = {"status": show_status, "sync": sync_survey, "free": free_storage}
