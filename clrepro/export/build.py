"""Writes an exported program into a folder, and builds its self-contained executable."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from clrepro.errors import InputError
from clrepro.export.c_text import string
from clrepro.export.destination import check_destination
from clrepro.export.program import EXECUTABLES, SOURCE, Program
from clrepro.native import Target, compile_c
from clrepro.scratch import scratch_folder

_EMBEDDED_BYTES = 2**30  # an executable's sections must lie within 2 GiB of each other
_FLAGS = ("-std=c99", "-s", "-DREPRO_LOAD_OPENCL", "-DREPRO_EMBED_FILES")
_LINUX_LIBRARIES = ("-ldl", "-lm", "-pthread")
_LIBRARIES = {
    "linux": _LINUX_LIBRARIES,
    "linux-arm64": _LINUX_LIBRARIES,
    "windows": ("-ladvapi32", "-lshell32"),
}


def executable(program: Program, target: Target) -> bytes:
    """Builds an executable that holds the files, and loads the system's OpenCL when it runs."""
    if sum(program.spec.paths.values()) > _EMBEDDED_BYTES:
        raise InputError(
            "the spec's files are past the limit of 1 GiB for an executable; export the source alone"
        )
    with scratch_folder() as scratch:
        for path, text in program.texts().items():
            (scratch / path).write_bytes(text)
        output = scratch / EXECUTABLES[target]
        sources = [scratch / SOURCE, _write_embedding_source(program, scratch)]
        compile_c(sources, output, target=target, flags=[*_FLAGS, *_LIBRARIES[target]])
        return output.read_bytes()


def _write_embedding_source(program: Program, scratch: Path) -> Path:
    """Writes C that has the assembler include the files. As an array, they would take minutes to compile."""
    blob, source, digest = scratch / "files.bin", scratch / "files.c", hashlib.sha256()
    with blob.open("wb") as stream:
        for piece in (piece for path in program.paths for piece in program.content(path)):
            stream.write(piece)
            digest.update(piece)
    path = "".join(f"\\{byte:03o}" for byte in os.fsencode(blob))
    assembly = (
        f'.data\n.globl repro_embedded_files\nrepro_embedded_files:\n.incbin "{path}"\n.byte 0\n.text\n'
    )
    # The digest keeps a compiler's cache from answering with other files.
    source.write_text(f"/* {digest.hexdigest()} */\n__asm__({string(assembly)});\n", "ascii")
    return source


def write_folder(program: Program, folder: Path, targets: Iterable[Target] = ()) -> list[str]:
    """Writes the export, and returns the names of the source and executables."""
    names = {EXECUTABLES[target]: target for target in targets}
    texts = program.texts()
    changed_paths = check_destination(program, folder, [*texts, *names])
    contents = texts | {name: executable(program, target) for name, target in names.items()}
    for (
        name,
        content,
    ) in contents.items():  # first, so that after a failure the files are known as an export's
        _write(folder / name, [content])
    for path in changed_paths:
        _write(folder / program.folder / path, program.content(path))
    for name in names:
        (folder / name).chmod(0o755)
    return list(contents)


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # so that a link is replaced, not written through
        with path.open("xb") as stream:
            stream.writelines(pieces)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def archive_members(program: Program, targets: Iterable[Target]) -> dict[str, bytes]:
    """Returns the executables and their source, which lies in a folder so that nobody opens it instead."""
    built = {EXECUTABLES[target]: executable(program, target) for target in targets}
    if not program.folder:
        is_taken = any(path.partition("/")[0].casefold() == "source" for path in program.paths)
        texts = {"source/" * (not is_taken) + name: text for name, text in program.texts().items()}
        return built | texts | program.made
    files = {f"{program.folder}/{path}": b"".join(program.content(path)) for path in program.paths}
    return built | {f"repro-source/{path}": content for path, content in (program.texts() | files).items()}
