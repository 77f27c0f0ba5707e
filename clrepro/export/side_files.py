"""Writes an export that is one file, with whatever it reads beside it, and replaces nothing of a person's."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from clrepro.errors import InputError
from clrepro.export.destination import holds
from clrepro.outputs import FileKind, check_output_files, is_stream, marked_file, write_output
from clrepro.plan.check import Spec
from clrepro.spec.files import read

_REFUSAL = "not from an export"


def write_file(
    spec: Spec,
    path: Path,
    text: bytes,
    mark: str,
    inputs: Iterable[Path],
    spec_paths: Iterable[str] = (),
    made: Mapping[str, bytes] | None = None,
) -> list[Path]:
    """Writes the file, and returns the others that it needs. `mark` is in every file of its kind.

    A made file may replace one that the earlier export names. A file of the spec replaces none.
    """
    contents = {name: read(spec.files, name) for name in spec_paths} | dict(made or {})
    if contents and is_stream(path):
        raise InputError(f"this export needs {next(iter(contents))} beside it, so it needs a file name")
    if path.name in contents:
        raise InputError(f"the spec has a file {path.name} of its own; choose another name for the output")
    changed = {
        name: content for name, content in contents.items() if not holds(path.parent / name, [content])
    }
    earlier = path.read_bytes() if changed and path.is_file() else b""
    listed = {path.parent / name for name in made or () if f'"{name}"'.encode() in earlier}
    kinds = {path: marked_file(_REFUSAL, mark.encode(), is_written_in_place=True)}
    kinds |= {
        path.parent / name: FileKind("not the file that the export needs there", listed.__contains__)
        for name in changed
    }
    check_output_files(kinds, inputs)
    write_output(path, text)
    for name, content in changed.items():
        write_output(path.parent / name, content)
    return [path.parent / name for name in contents]
