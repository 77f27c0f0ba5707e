"""The commands, and the one place where an exception becomes a message and an exit status."""

import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from clrepro.errors import InputError
from clrepro.spec.problems import SpecError
from clrepro.terminal import printable
from clrepro.version import FORMAT, __version__

COMMANDS = (
    *("init", "check", "pack", "replay", "show", "unpack", "merge", "report", "devices", "diff"),
    *("compile", "export", "capture", "recorder", "isolate", "reduce", "diagnose", "import"),
)
BAD_INPUT, OWN_FAULT, ABORT_BISECT, INTERRUPTED = 2, 70, 128, 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"clrepro {__version__} (format {FORMAT})")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Pack an OpenCL driver bug into one archive, and replay it on any machine."""


def _application(arguments: Sequence[str]) -> typer.Typer:
    """Builds the command line.

    Only the command in use is imported, since start-up time is most of a small replay.
    """
    application = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
    application.callback()(_root)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"clrepro.cli.{'import_' if name == 'import' else name}")
        # Left to itself, the list of commands cuts each description off at the end of its line.
        summary = re.split(r"(?<=\.)\s+(?=[A-Z`])", module.command.__doc__ or "", maxsplit=1)[0]
        settings = getattr(module, "SETTINGS", None)
        application.command(name, short_help=" ".join(summary.split()), context_settings=settings)(
            module.command
        )
    return application


def _run(arguments: Sequence[str]) -> int:
    command = typer.main.get_command(_application(arguments))
    try:
        with command.make_context("clrepro", list(arguments)) as context:
            command.invoke(context)
    except typer.Exit as ending:
        return ending.exit_code
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as usage:
        usage.show()  # type: ignore[attr-defined]
        return BAD_INPUT
    return 0


def _complain(message: str, status: int) -> int:
    print(printable(message), file=sys.stderr)
    return status


def status_of(arguments: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    try:
        status = _run(arguments)
        sys.stdout.flush()
        return status
    except SpecError as error:  # each of its lines starts with a file's name
        return _complain(str(error), BAD_INPUT)
    except InputError as error:
        return _complain(f"clrepro: {error}", BAD_INPUT)
    except KeyboardInterrupt as interruption:
        return _complain(
            f"clrepro: {interruption or ''}" if str(interruption) else "clrepro: interrupted", INTERRUPTED
        )
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _complain(
            f"clrepro: {f'{error.filename}: ' * bool(error.filename)}{error.strerror or error}", BAD_INPUT
        )
    except MemoryError:
        return _complain("clrepro: this input needs more memory than there is", BAD_INPUT)
    except Exception:
        import traceback

        return _complain(
            f"{traceback.format_exc()}clrepro: this is a fault of clrepro's own, and no verdict", OWN_FAULT
        )


def _hang_up(number: int, _: object) -> None:
    """Ends the command as Ctrl-C does. A closing terminal may signal twice, and takes no more output."""
    signal.signal(number, signal.SIG_IGN)
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def run_program() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", encoding=None if stream.isatty() else "utf-8")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too leaves nothing behind
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    status = status_of(sys.argv[1:])
    return ABORT_BISECT if "--bisect" in sys.argv and status in (BAD_INPUT, OWN_FAULT) else status
