"""The arguments and messages that several commands share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clrepro.bundle.reader import Bundle, open_bundle
from clrepro.errors import InputError, suggestion
from clrepro.terminal import one_line, printable

if TYPE_CHECKING:
    from clrepro.native import Target


def _new_folder(folder: Path) -> Path:
    """Refuses an unusable folder before the work begins, since a capture may be hard to do again."""
    from clrepro.outputs import NEW_FOLDER, check_output

    check_output(folder, NEW_FOLDER)
    return folder


NewFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.", callback=_new_folder)
]
Input = Annotated[Path, typer.Argument(metavar="INPUT", help="A spec file, its folder, or an archive.")]
ArchivePath = Annotated[Path, typer.Argument(metavar="ARCHIVE", help="An archive made by `pack`.")]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="K=V,...", help="Replace the spec's selector, or drop it with `any`."),
]
Drivers = Annotated[
    list[str] | None,
    typer.Option(
        "--driver",
        metavar="PATH",
        help="An .icd file, a driver library, `embedded` or `oclgrind`. Repeatable.",
    ),
]
Driver = Annotated[
    str | None,
    typer.Option(
        "--driver", metavar="PATH", help="An .icd file, a driver library, `embedded` or `oclgrind`."
    ),
]
GoodDrivers = Annotated[
    list[str] | None,
    typer.Option(
        "--good-driver", metavar="PATH", help="A driver without the bug, to compare with. Repeatable."
    ),
]
GoodDevice = Annotated[
    str | None,
    typer.Option("--good-device", metavar="K=V,...", help="A device without the bug, to compare with."),
]
Timeout = Annotated[float | None, typer.Option(metavar="S", help="Seconds that any one call may take.")]
AllowEnv = Annotated[
    list[str] | None,
    typer.Option("--allow-env", metavar="NAME", help="Let the spec set this variable too. Repeatable."),
]
AllowSource = Annotated[
    bool, typer.Option("--allow-source", help="Build from source where there is no binary for the device.")
]
ConfirmSetup = Annotated[
    bool, typer.Option("--confirm-setup", help="The conditions under `setup` hold here.")
]
Setup = Annotated[
    str | None,
    typer.Option(
        "--setup",
        metavar="yes|no|unknown",
        help="Whether the conditions under `setup` hold; or a list, as yes,no.",
    ),
]
Executables = Annotated[
    list[str] | None,
    typer.Option(
        "--exe", metavar="SYSTEM", help="Build an executable for windows, linux or linux-arm64. Repeatable."
    ),
]
Label = Annotated[
    str | None, typer.Option("--label", metavar="TEXT", help="The driver's name as people know it.")
]


def targets(systems: Iterable[str] | None) -> "list[Target]":
    """Returns the systems that --exe asks for."""
    known: list[Target] = ["linux", "linux-arm64", "windows"]
    asked = [system.lower() for system in systems or ()]
    for system in set(asked) - set(known):
        raise InputError(f"--exe cannot build for '{system}'{suggestion(system, known)}")
    return [system for system in known if system in asked]


def say(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


@contextmanager
def open_input(path: Path, blessing: bool = False, analyses: bool = False) -> Iterator[Bundle]:
    """Opens a command's input, and prints its warnings: with `analyses`, the slow ones too."""
    with open_bundle(path, blessing) as bundle:
        warn(bundle.warnings if analyses else bundle.spec.early_warnings)
        yield bundle


class WaitLine:
    """Shows what a long wait is in: one line that updates at a terminal, or a line now and then in a log."""

    def __init__(self) -> None:
        self._line = ""
        self._calls = 0

    def __call__(self, text: str | None) -> None:
        line = one_line(text or "")
        if line == self._line:
            return
        if sys.stderr.isatty():
            print(f"\r{line[:118]:{min(len(self._line), 118)}}\r", end="", file=sys.stderr, flush=True)
        elif line and self._calls % 10 == 0:
            print(line, file=sys.stderr, flush=True)
        self._line, self._calls = line, self._calls + 1 if line else 0
