"""Writes an exported program into a folder, and builds its self-contained executable."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from clrepro.errors import InputError
from clrepro.export.c_text import string
from clrepro.export.program import EXECUTABLES, SOURCE, Program
from clrepro.native import Target, compile_c

_EMBEDDED_BYTES = 2**30  # an executable's sections must lie within 2 GiB of each other
_FLAGS = ("-std=c99", "-s", "-DREPRO_LOAD_OPENCL", "-DREPRO_EMBED_FILES")
_LIBRARIES = {"linux": ("-ldl", "-lm"), "windows": ("-ladvapi32", "-lshell32")}


def executable(program: Program, target: Target) -> bytes:
    """It holds the files, and loads the system's OpenCL when it runs."""
    if sum(program.spec.paths.values()) > _EMBEDDED_BYTES:
        raise InputError(
            "the spec's files are past the limit of 1 GiB for an executable; export the source alone"
        )
    with tempfile.TemporaryDirectory(prefix="clrepro-") as name:
        scratch = Path(name)
        for path, text in program.texts().items():
            (scratch / path).write_bytes(text)
        output = scratch / EXECUTABLES[target]
        sources = [scratch / SOURCE, _embedding(program, scratch)]
        compile_c(sources, output, target=target, flags=[*_FLAGS, *_LIBRARIES[target]])
        return output.read_bytes()


def _embedding(program: Program, scratch: Path) -> Path:
    """An assembler takes in megabytes at once, where a compiler would need minutes for them as an array."""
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
    """Returns the names of the source and the executables. Nothing is written unless all can be."""
    built = {EXECUTABLES[target]: executable(program, target) for target in targets}
    own = program.texts() | built
    _refuse_to_overwrite(program, folder)
    for path in program.paths:
        if not _holds(folder / program.folder / path, program.content(path)):
            _write(folder / program.folder / path, program.content(path))
    for name, content in own.items():
        _write(folder / name, [content])
    for name in built:
        (folder / name).chmod(0o755)
    return list(own)


def _refuse_to_overwrite(program: Program, folder: Path) -> None:
    """An earlier export may be replaced; a person's own files may not."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; export needs a folder")
    source = folder / SOURCE
    if source.is_file() and b"return repro_main(argc, argv, &spec" in source.read_bytes():
        return
    taken = [folder / name for name in (*program.texts(), *EXECUTABLES.values()) if (folder / name).exists()]
    for path in program.paths:
        there = folder / program.folder / path
        if there.exists() and not _holds(there, program.content(path)):
            taken.append(there)
    if taken:
        raise InputError(f"{taken[0]} exists and is not from an export; choose another folder")


def _holds(path: Path, pieces: Iterable[bytes]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return all(stream.read(len(piece)) == piece for piece in pieces) and not stream.read(1)


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # so that a link is replaced, not written through
        with path.open("xb") as stream:
            stream.writelines(pieces)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def archive_members(program: Program, targets: Iterable[Target]) -> dict[str, bytes]:
    """The executables, and their source beside the spec's own files unless that would hide one of them."""
    built = {EXECUTABLES[target]: executable(program, target) for target in targets}
    if not program.folder:
        return built | program.texts() | program.made
    files = {f"{program.folder}/{path}": b"".join(program.content(path)) for path in program.paths}
    return built | {f"repro-source/{path}": content for path, content in (program.texts() | files).items()}
