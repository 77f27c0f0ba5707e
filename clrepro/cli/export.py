from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.reader import Bundle
from clrepro.cli import common
from clrepro.errors import InputError
from clrepro.export import piglit
from clrepro.export.build import write_folder
from clrepro.export.program import build_command, translate
from clrepro.export.short import remarks
from clrepro.export.short.program import short_program
from clrepro.export.side_files import write_file
from clrepro.outputs import is_stream


class Format(StrEnum):
    FULL = "full"
    SHORT = "short"
    PIGLIT = "piglit"


_SUFFIXES = {Format.SHORT: ".c", Format.PIGLIT: ".cl"}


def command(
    source: common.Input,
    target: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="PATH",
            help="The folder to write, or the file for `short` and `piglit`.",
        ),
    ],
    form: Annotated[
        Format,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="`full` has a watchdog and gives verdicts, `short` is one C file to paste into a ticket, "
            "and `piglit` is a regression test.",
        ),
    ] = Format.FULL,
    systems: common.Executables = None,
) -> None:
    """Write a spec as plain C, as one executable that needs no Python, or as a piglit test. Runs nothing."""
    if form is not Format.FULL:
        if systems:
            raise InputError(f"--exe goes with the full export, and not with --format {form}")
        if target.suffix != _SUFFIXES[form] and not is_stream(target):
            raise InputError(f"--format {form} writes one file, whose name must end in {_SUFFIXES[form]}")
    with common.open_input(source, analyses=True) as bundle:
        if form is Format.FULL:
            lines = _full(bundle, target, systems)
        else:
            lines = _short(bundle, target) if form is Format.SHORT else _piglit(bundle, target)
    if not is_stream(target):
        common.say(*lines)


def _full(bundle: Bundle, folder: Path, systems: list[str] | None) -> list[str]:
    written = write_folder(translate(bundle.spec), folder, common.targets(systems))
    advice = f"Build it in that folder with: {build_command(bundle.spec)}"
    return [f"Wrote {', '.join(str(folder / name) for name in written)}", *[advice] * (not systems)]


def _short(bundle: Bundle, path: Path) -> list[str]:
    program = short_program(bundle.spec, "bug.c" if is_stream(path) else path.name)
    text = program.source.encode("ascii")
    beside = write_file(
        bundle.spec, path, text, remarks.MARK, bundle.input_paths, program.spec_paths, program.made
    )
    common.warn(f"warning: it does not check {what}" for what in program.unchecked)
    files = f", and {len(beside):,} file(s) that it reads beside it" * bool(beside)
    return [f"Wrote {path} ({len(text.splitlines()):,} lines){files}", f"In its folder, run: {program.build}"]


def _piglit(bundle: Bundle, path: Path) -> list[str]:
    test = piglit.piglit_test(bundle.spec)
    write_file(bundle.spec, path, test.text, piglit.MARK, bundle.input_paths)
    common.warn(f"warning: the test does not keep {what}" for what in test.left_out)
    return [f"Wrote {path}", "Run it with piglit's bin/cl-program-tester."]
