"""Compiles the recorder, with the layer inside it and the sender's options written into it."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from clrepro import limits
from clrepro.capture.recording import application, journal, recorded
from clrepro.capture.recording.caches import KERNEL_CACHES
from clrepro.capture.recording.injection import LAYER_SOURCES, build_layer, generated_file
from clrepro.errors import InputError
from clrepro.export.c_text import string, strings
from clrepro.export.header import header
from clrepro.native import Target, compile_cached
from clrepro.opencl.functions import all_functions, function
from clrepro.outputs import marked_file
from clrepro.version import FORMAT, __version__

DEFAULT_MEGABYTES = 1000
MOST_MEGABYTES = limits.RECORDING_BYTES // 10**9 * 1000
_SOURCES = Path(__file__).with_name("program")
_OPTIONS_MARK, _OPTIONS_BYTES = b"the sender's options go here", 8192
_WORK_FOLDER_PREFIX = "clrepro-recording-"
RECORDER_FILE = marked_file("no recorder", _WORK_FOLDER_PREFIX.encode())


def recorder(target: Target, options: Sequence[str] = ()) -> bytes:
    """Returns the executable. `options` are words of its own command line, which become its defaults."""
    words = [f"--max-size={DEFAULT_MEGABYTES}", *options]
    text = b"\0".join(map(os.fsencode, [str(len(words)), *words])) + b"\0"
    if len(text) > _OPTIONS_BYTES:
        raise InputError(f"the application's command is past the limit of {_OPTIONS_BYTES // 1000},000 bytes")
    is_windows = target == "windows"
    parts = [
        build_layer(target),
        _compile("companion.c", "stacks.dll" if is_windows else "stacks.so", target),
    ]
    definitions = generated_file("parts.h", "\n".join(_definitions(target, parts)) + "\n")
    built = _compile("recorder.c", "recorder" + ".exe" * is_windows, target, definitions).read_bytes()
    return built.replace(_OPTIONS_MARK.ljust(_OPTIONS_BYTES, b"\0"), text.ljust(_OPTIONS_BYTES, b"\0"))


def _compile(source: str, name: str, target: Target, definitions: Path | None = None) -> Path:
    """Builds the executable, or without definitions a library, on the runtime of exported programs."""
    headers = [generated_file("repro.h", header()), LAYER_SOURCES / "layer.h", *filter(None, [definitions])]
    flags = ["-std=gnu11", "-s", "-DREPRO_LOAD_OPENCL", *(f"-I{path.parent}" for path in headers)]
    flags += ["-DREPRO_EMBED_FILES"] if definitions else ["-fvisibility=hidden", "-O1"]
    libraries = "advapi32 shell32 comdlg32 ole32 uuid" if target == "windows" else "dl m pthread"
    return compile_cached(
        [_SOURCES / source],
        name,
        headers=[*headers, *(sorted(_SOURCES.glob("*.h")) if definitions else ())],
        target=target,
        shared=not definitions,
        flags=[*flags, *(f"-l{library}" for library in libraries.split())],
    )


def _definitions(target: Target, parts: Sequence[Path]) -> Iterator[str]:
    """Yields the lines of parts.h: the libraries that the recorder unpacks, and what Python decides."""
    names = [row.name for row in all_functions()]
    described = {"clrepro": FORMAT, "version": __version__, "system": target, "journal": journal.VERSION}
    switches = [pair for cache in KERNEL_CACHES for pair in cache.switches.items()]
    contents = {path.name: path.read_bytes() for path in parts}
    files = (f"{{{string(name)}, {len(part)}, {zlib.crc32(part)}}}" for name, part in contents.items())
    variables = (f"{{{string(name)}, {string(value)}}}" for name, value in switches)
    values = {
        "DESCRIPTION_START": string(json.dumps(described | {"functions": names}).removesuffix("}")),
        "RECORDING_MEMBER": string(recorded.RECORDING_MEMBER),
        "ENDING_MEMBER": string(recorded.ENDING_MEMBER),
        "HEADERS_MEMBER": string(recorded.HEADERS_MEMBER),
        **{f"STOP_{stop.name}": string(stop) for stop in recorded.Stop},
        **{f"COMPLAINT_{complaint.name}": string(complaint) for complaint in recorded.Complaint},
        "CREATES_FROM_SOURCE": names.index("clCreateProgramWithSource"),
        "BUILDS_PROGRAM": names.index("clBuildProgram"),
        "COMPILES_PROGRAM": names.index("clCompileProgram"),
        "SOURCE_STRINGS": function("clCreateProgramWithSource").position("strings"),
        "BUILD_OPTIONS": function("clBuildProgram").position("options"),  # as in clCompileProgram
        "HEADER_PROGRAMS": function("clCompileProgram").position("input_headers"),
        "DEFAULT_HANG_SECONDS": application.DEFAULT_HANG_SECONDS,
        "LAUNCH_SECONDS": application.LAUNCH_SECONDS,
        "CRASH_SIGNALS": strings(application.CRASHES),
        "KERNEL_CACHE_SWITCHES": f"((const repro_variable[]){{{', '.join(variables)}, {{0}}}})",
        "KERNEL_CACHE_FOLDER_VARIABLES": strings(
            filter(None, (cache.folder_variable for cache in KERNEL_CACHES))
        ),
        "CACHES_IN_CACHE_HOME": strings(filter(None, (cache.in_cache_home for cache in KERNEL_CACHES))),
        "MOST_MEGABYTES": MOST_MEGABYTES,
        "MOST_JSON_BYTES": limits.RECORDING_JSON_BYTES,
        "SENDERS_OPTIONS_MARK": string(_OPTIONS_MARK),
        "SENDERS_OPTIONS_BYTES": _OPTIONS_BYTES,
        "WORK_FOLDER_PREFIX": string(_WORK_FOLDER_PREFIX),
        "COMPANION_NAME": string(parts[1].name),
    }
    yield from (f"#define {name} {value}" for name, value in values.items())
    yield f"static const repro_packed_file PARTS[] = {{{', '.join(files)}, {{0}}}};"
    yield f"const char repro_embedded_files[] = {string(b''.join(contents.values()))};"
