"""Gathers a kernel file and its headers under the paths that they will have in the spec's folder."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from clrepro import limits
from clrepro.errors import InputError
from clrepro.plan.includes import INCLUDE, INCLUDE_FOLDER


@dataclass(frozen=True)
class Sources:
    main: str
    files: dict[str, bytes]
    options: str  # with each -I starting at the spec's folder


EXAMPLE = Sources(
    "kernel.cl",
    {
        "kernel.cl": b"kernel void scale(global const float *input, global float *output, float factor)\n"
        b"{\n    size_t i = get_global_id(0);\n    output[i] = factor * input[i];\n}\n"
    },
    "",
)


def _absolute(path: Path | str) -> Path:
    """Links stay unresolved, since an #include goes by the path as it is spelled."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _read(path: Path) -> bytes:
    if path.stat().st_size > limits.PROGRAM_BYTES:
        raise InputError(f"{path} is past the limit of {limits.size_text(limits.PROGRAM_BYTES)}")
    return path.read_bytes()


def gather(kernel: Path, options: str, output: Path) -> Sources:
    """Files that are in `output` already keep their places."""
    main, output = _absolute(kernel), _absolute(output)
    given = [_absolute("".join(found)) for found in INCLUDE_FOLDER.findall(options)]
    folders = list(dict.fromkeys([main.parent, *given]))
    texts, waiting, used = {main: _read(main)}, [main], set()
    while waiting:
        including = waiting.pop()
        for name in map(os.fsdecode, INCLUDE.findall(texts[including])):
            folder = next((each for each in (including.parent, *folders) if (each / name).is_file()), None)
            if folder is None or Path(name).is_absolute():
                continue
            used.add(folder)
            if (header := _absolute(folder / name)) not in texts:
                texts[header] = _read(header)
                waiting.append(header)
    root = Path(os.path.commonpath([path.parent for path in texts] + list(used)))
    is_inside = root.is_relative_to(output) and all(
        path.resolve().is_relative_to(output.resolve()) for path in texts
    )
    root = output if is_inside else root
    # A driver gets the source as text, so it does not know the folder that the file was in.
    searched = [folder.relative_to(root).as_posix() for folder in folders if folder in used]
    flags = [f'-I "{folder}"' if re.search(r"\s", folder) else f"-I {folder}" for folder in searched]
    return Sources(
        main.relative_to(root).as_posix(),
        {path.relative_to(root).as_posix(): text for path, text in texts.items()},
        " ".join([INCLUDE_FOLDER.sub("", options).strip(), *flags]).strip(),
    )
