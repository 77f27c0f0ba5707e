from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.home_paths import file_home_paths
from clrepro.capture import session
from clrepro.capture.document import Captured, symptom_of
from clrepro.cli.common import NewFolder, WaitLine, warn
from clrepro.errors import InputError
from clrepro.spec.draft import SPEC_NAME
from clrepro.spec.files import Folder
from clrepro.spec.problems import Document
from clrepro.terminal import one_line

SETTINGS = {"allow_interspersed_args": False}  # options after the application's name are its own


def command(
    output: NewFolder,
    application: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND…", help="The application and its arguments.")
    ] = None,
    recording: Annotated[
        Path | None,
        typer.Option("--from", metavar="ZIP", help="Take the file that a recorder left, and run nothing."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="Stop the application after S seconds. A call that lasts as long is a hang."
        ),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold", help="Switch off the application's kernel caches, to get its sources.")
    ] = False,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Do not replay the spec afterwards.")
    ] = False,
) -> None:
    """Record an unmodified application as a spec. Ctrl-C stops the application and keeps the capture."""
    if recording and (application or cold or timeout is not None):
        raise InputError(
            "--from runs no application, so it goes with neither a command, --cold nor --timeout"
        )
    if recording:
        return _convert(recording, output)
    if not application:
        raise InputError("name the application after --, or a recorder's file with --from")
    if timeout is not None and not 0 < timeout <= 1_000_000:
        raise InputError("--timeout takes a number of seconds, above 0 and up to 1000000")
    captured = session.record(application, output, timeout, _say, cold)
    document = session.write(captured, output)
    _say_written(captured, output)
    verdict = None
    if not no_verify:
        try:
            document, verdict = session.verify(captured, output, _say, WaitLine())
        except KeyboardInterrupt:
            verdict = "The replay was interrupted, so it is not known whether the behaviour survived."
        except InputError as error:
            verdict = f"The spec needs mending before it can be replayed:\n{error}"
    return _conclude(document, output, verdict)


def _convert(path: Path, output: Path) -> None:
    captured, document, _ = session.convert_recording(path, output, _say)
    _say_written(captured, output)
    if captured.device.name:
        _say(one_line(f"It was recorded on {captured.device}."))
    for name, flag in ((session.CLINFO_FILE, "--clinfo"), (session.STACKS_FILE, "--attach")):
        if (output / name).exists():
            _say(f"To add {name} to an archive, give `pack` the option {flag} {output / name}.")
    advice = (
        "Nothing was replayed. `clrepro diagnose` takes the recording, and compares it with good devices."
    )
    _conclude(document, output, advice)


def _say_written(captured: Captured, output: Path) -> None:
    symptom = symptom_of(captured.document)
    found = f", which end in: {symptom}" if symptom else ""
    _say(f"Wrote {output / SPEC_NAME} from {captured.calls} calls{found}.")


def _conclude(document: Document, output: Path, verdict: str | None) -> None:
    for caveat in document.get("caveats", ()):
        _say(f"Caveat: {caveat}")
    if verdict:
        _say(verdict)
    files = Folder(output)
    warn(file_home_paths(files, files.under("."), output))
    _say("The spec holds the application's kernels and data. Look through it before you share it.")


def _say(text: str) -> None:
    """Prints to stderr, since stdout is the application's."""
    warn([text])
