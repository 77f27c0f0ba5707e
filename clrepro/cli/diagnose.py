import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.reader import is_archive
from clrepro.cli import common
from clrepro.diagnose.outcome import Conclusion, Diagnosis
from clrepro.errors import InputError
from clrepro.isolate.request import Request
from clrepro.spec.draft import SPEC_NAME
from clrepro.spec.selector_text import parse_selector
from clrepro.terminal import one_line

DEFAULT_SECONDS = 840.0
_SPEC_SUFFIXES = (".yaml", ".yml", ".json", ".zip")
_STATUSES = {
    Conclusion.DRIVER_BUG: 0,
    Conclusion.NOTHING_WRONG: 1,
    Conclusion.APPLICATION_FAULT: 3,
    Conclusion.CANNOT_TELL: 125,
}


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT | -- COMMAND…",
            help="A spec file, its folder, an archive or a recording; or an application and its arguments.",
        ),
    ],
    target: Annotated[Path, typer.Option("-o", "--output", metavar="X.zip", help="The archive to write.")],
    device: common.Device = None,
    driver: common.Driver = None,
    good_drivers: common.GoodDrivers = None,
    good_device: common.GoodDevice = None,
    max_time: Annotated[
        float, typer.Option(metavar="S", help="Seconds for the whole diagnosis.")
    ] = DEFAULT_SECONDS,
    timeout: common.Timeout = None,
    allow_env: common.AllowEnv = None,
    systems: common.Executables = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as one line of JSON.")] = False,
) -> None:
    """Find out whose fault it is that an application misbehaves, and pack a driver's bug for the ticket.

    This runs the application's or the spec's code on your machine, many times.
    Exit status: 0 a driver bug, 1 nothing wrong, 3 the application's own fault, 125 cannot tell.
    """
    began = time.monotonic()
    if not 0 < max_time < math.inf:
        raise InputError("--max-time takes a number of seconds above 0")
    request = Request(
        driver=driver,
        device=None if device is None else parse_selector(device),
        good_drivers=tuple(good_drivers or ()),
        good_device=None if good_device is None else parse_selector(good_device),
        timeout=timeout,
        allow_env=frozenset(allow_env or ()),
        deadline=began + max_time,
        on_progress=lambda line: common.warn([f"[{time.monotonic() - began:3.0f} s] {one_line(line)}"]),
        on_wait=common.WaitLine(),
    )
    executables = common.targets(systems) or None
    from clrepro.capture.recording.recorded import is_recording
    from clrepro.diagnose.session import diagnose

    with ExitStack() as held:
        if as_json:
            held.enter_context(_stdout_on_stderr())
        if len(words) == 1 and is_recording(Path(words[0])):
            diagnosis = diagnose(Path(words[0]), target, request, [Path(words[0])], executables)
        elif _names_input(words):
            bundle = held.enter_context(common.open_input(Path(words[0])))
            diagnosis = diagnose(bundle.spec, target, request, bundle.input_paths, executables)
        else:
            diagnosis = diagnose(words, target, request, (), executables)
    if as_json:
        print(json.dumps(diagnosis.to_json()))
    else:
        common.say(*map(one_line, _lines(diagnosis, target)))
    if diagnosis.was_interrupted:
        raise KeyboardInterrupt
    raise typer.Exit(_STATUSES[diagnosis.conclusion])


def _names_input(words: list[str]) -> bool:
    """Returns whether the words are an INPUT and no command. The parser does not pass the `--` on."""
    path = Path(words[0])
    is_spec_folder = path.is_dir() and (not shutil.which(words[0]) or (path / SPEC_NAME).exists())
    is_spec_file = path.suffix.lower() in _SPEC_SUFFIXES or (
        is_archive(path) and not os.access(path, os.X_OK)
    )
    return len(words) == 1 and (is_spec_folder or is_spec_file)


@contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """Keeps what the application prints out of the JSON."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _lines(diagnosis: Diagnosis, target: Path) -> Iterator[str]:
    """Yields what was and was not checked, the archive, and last of all whose fault it is."""
    for heading, sentences in (("Checked:", diagnosis.checked), ("Not checked:", diagnosis.unchecked)):
        yield from [heading] * bool(sentences)
        yield from (f"- {sentence}" for sentence in dict.fromkeys(sentences))
    if diagnosis.archive:
        sizes = ", ".join(f"{number:,} {what}" for what, number in diagnosis.sizes.items())
        yield f"Wrote {diagnosis.archive}{f' ({sizes})' * bool(sizes)}."
        yield "It holds the application's kernels and data. Look through it before you share it."
    elif target.exists():
        yield f"{target} is from an earlier run, and was left as it was."
    faults = [f"- {fault.message}" for fault in diagnosis.faults]
    match diagnosis.conclusion:
        case Conclusion.DRIVER_BUG:
            yield from ["Apart from the bug, the application has faults of its own:", *faults] * bool(faults)
            yield f"The driver is at fault. On {diagnosis.suspect} {diagnosis.bug}."
        case Conclusion.APPLICATION_FAULT:
            yield from ["The application is at fault, so there is no ticket for the vendor:", *faults]
        case Conclusion.CANNOT_TELL:
            yield "Cannot tell whose fault it is:"
            yield from (f"- {doubt}" for doubt in dict.fromkeys(diagnosis.doubts))
        case Conclusion.NOTHING_WRONG:
            yield f"Nothing wrong was found on {diagnosis.suspect}."
