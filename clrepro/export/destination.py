"""Decides whether an export may be written into a folder, so that it never replaces a person's own file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from clrepro.errors import InputError
from clrepro.export.c_text import string
from clrepro.export.program import EXECUTABLES, HEADER, MADE_MARK, SOURCE, Program
from clrepro.outputs import FileKind, check_output_files, marked_file
from clrepro.spec.files import Folder

_REFUSAL = "not from an export"
# What every export has had in each of its own files.
_MARKS = {
    SOURCE: b"return repro_main(argc, argv, &spec",
    HEADER: b"Support for a reproduction that clrepro has exported.",
    **dict.fromkeys(EXECUTABLES.values(), b"--internal-worker"),
}


def check_destination(program: Program, folder: Path, own_names: Iterable[str]) -> list[str]:
    """Returns the program's files that the folder does not hold already, or raises if anything is in the way.

    `own_names` are those of the source, the header and the executables that are to be written.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; export needs a folder")
    files_folder = folder / program.folder
    changed = [path for path in program.paths if not holds(files_folder / path, program.content(path))]
    earlier_table = _earlier_file_table(folder, program.folder)
    kinds = {folder / name: marked_file(_REFUSAL, _MARKS[name]) for name in own_names}
    listed = {files_folder / path for path in changed if f"{{{string(path)}," in earlier_table}
    kinds |= {files_folder / path: FileKind(_REFUSAL, listed.__contains__) for path in changed}
    for path in kinds:  # an export takes the place of a link or a pipe, and does not write through it
        if os.path.lexists(path) and not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} exists and is {_REFUSAL}; choose another place for the output")
    check_output_files(kinds, _input_paths(program))
    return changed


def holds(path: Path, pieces: Iterable[bytes]) -> bool:
    """Returns whether there is a file with exactly this content."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return all(stream.read(len(piece)) == piece for piece in pieces) and not stream.read(1)


def _contains(path: Path, mark: bytes) -> bool:
    return path.is_file() and mark in path.read_bytes()


def _earlier_file_table(folder: Path, files_folder: str) -> str:
    """Returns the lines of an earlier repro.c that list the files which that export wrote."""
    if not _contains(folder / SOURCE, _MARKS[SOURCE]):
        return ""
    table = (folder / SOURCE).read_text("ascii", "replace").rpartition("repro_files[] = {")[2]
    if f'.folder = "{files_folder or "."}",' not in table:
        return ""
    entries = re.sub(r"\n {12}", " ", table).splitlines()
    # Beside a spec, the export found the spec's files where they were, and they are the originals.
    is_beside_spec = any(
        path.suffix.lower() in (".yaml", ".yml") for path in (folder / files_folder).glob("*")
    )
    return "".join(entry for entry in entries if MADE_MARK in entry or not is_beside_spec)


def _input_paths(program: Program) -> list[Path]:
    files = program.spec.files
    return [files.root / path for path in program.spec.paths] if isinstance(files, Folder) else []
