from pathlib import Path
from typing import Annotated

import typer

from clrepro import limits
from clrepro.atomic import replacing
from clrepro.cli import common
from clrepro.errors import InputError
from clrepro.outputs import check_output, is_stream

SETTINGS = {"allow_interspersed_args": False}  # options after the application's name are its own


def command(
    system: Annotated[
        str, typer.Option("--exe", metavar="windows|linux", help="The system of the machine that records.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The executable to write.")],
    application: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND…]", help="The application, as it is named there. By default it is asked for."
        ),
    ] = None,
    max_size: Annotated[
        float | None, typer.Option(metavar="MB", help="The greatest size of a recording; by default 1000.")
    ] = None,
) -> None:
    """Build one executable with which a customer records an application. `diagnose` takes what it leaves."""
    from clrepro.recorder.build import MOST_MEGABYTES, RECORDER_FILE, recorder

    (target,) = common.targets([system])
    if max_size is not None and not 1 <= max_size <= MOST_MEGABYTES:
        raise InputError(f"--max-size takes a number of megabytes from 1 to {MOST_MEGABYTES}")
    if is_stream(output):
        raise InputError(f"{output} is no file, and the recorder is an executable")
    check_output(output, RECORDER_FILE)
    options = [f"--max-size={max_size}"] * bool(max_size) + ["--", *(application or ())]
    content = recorder(target, options)
    output.resolve().parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as stream:
        stream.write(content)
    output.chmod(0o755)
    if target == "windows" and output.suffix.lower() != ".exe":
        common.warn([f"warning: Windows starts {output} only under a name that ends in .exe"])
    common.say(
        f"Wrote {output} ({limits.size_text(len(content))}).",
        "Send it to the customer, and give the file that comes back to `clrepro diagnose`.",
    )
