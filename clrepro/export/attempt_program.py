"""Builds the executable with which replay makes an attempt in C. The runtime is compiled only once."""

import json
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from clrepro.export.c_text import fields, real, string
from clrepro.export.run_functions import run_function
from clrepro.export.values import MadeFiles
from clrepro.export.worker_tables import attempt_entry
from clrepro.machine.device import Device
from clrepro.native import cache_folder, compile_c
from clrepro.plan import ops
from clrepro.plan.unfilled import optional_handle_uses
from clrepro.scratch import scratch_folder

_FLAGS = ("-std=c99", "-DREPRO_LOAD_OPENCL", "-DREPRO_FOR_REPLAY", "-DREPRO_STARTS_THREADS")
_LIBRARIES = ("-ladvapi32", "-lshell32") if sys.platform == "win32" else ("-ldl", "-lm", "-pthread")
_IMPLEMENTATION = "#ifdef REPRO_IMPLEMENTATION\n"


class FilesInFolder(MadeFiles):
    """Writes the files that the steps need beside the executable, since the working folder is the spec's."""

    def __init__(self, spec_sizes: Mapping[str, int], folder: Path) -> None:
        super().__init__(spec_sizes)
        self._folder = folder

    def add(self, hint: str, suffix: str, content: bytes) -> str:
        path = self._folder / f"made-{super().add(hint, suffix, content)}"
        if not path.exists():
            path.write_bytes(content)
        return str(path)


def steps_source(
    plan: ops.Plan,
    run: str | None,
    document: Mapping[str, object],
    files: MadeFiles,
    recorded: Collection[str],
    unchecked: Collection[str],
) -> list[str]:
    """Returns the lines of one run's function and of its table. `unchecked` keys are only recorded."""

    def only_recording(op: ops.Op) -> ops.Op:
        return replace(op, expect=None) if isinstance(op, ops.Check) and op.key in unchecked else op

    plan = replace(plan, steps=ops.mapped_steps(plan.steps, only_recording)) if unchecked else plan
    uses = [
        (position, name, json.dumps([position, name])) for position, _, name in optional_handle_uses(plan)
    ]
    return [
        *run_function("main_run", run, [plan], recorded, files, {}),
        "static const repro_run repro_runs[] = {",
        *attempt_entry(dict(document), run, "main_run", plan, uses),
        "};",
    ]


def job_source(
    device: Device,
    library: str | None,
    recordings: Sequence[tuple[str, str | None, str]],
    **settings: str | int | float | None,
) -> list[str]:
    """Returns the lines of `main`. A recording is a key, a variant and a file. `repro_job` has the rest."""
    files = (
        fields(
            key=string(key), variant=variant is not None and string(variant), path=string(os.fsencode(path))
        )
        for key, variant, path in recordings
    )
    texts = {key: getattr(device, key) for key in ("platform_version", "name", "driver", "type")}
    texts["extensions"] = f" {' '.join(sorted(device.extensions))} "
    spelled = {
        key: string(value) if isinstance(value, str) else real(value) if isinstance(value, float) else value
        for key, value in (texts | settings).items()
    }
    job = fields(
        library=library and string(os.fsencode(library)),
        platform_index=device.position[0],
        index=device.position[1],
        recordings=f"(const repro_job_file[]){{{', '.join([*files, '{0}'])}}}",
        **spelled,
    )
    return [
        "int main(int argc, char **argv)",
        "{",
        "    static const repro_packed_file no_files[] = {{0}};",
        "    const repro_spec spec = {.files = no_files, .runs = repro_runs, .run_count = 1};",
        f"    return repro_attempt_main(argc, argv, &spec, &(const repro_job){job});",
        "}",
    ]


def build(lines: Sequence[str], output: Path) -> None:
    """Compiles the steps and links them to the runtime. Raises InputError without a working compiler."""
    declarations, runtime = _runtime()
    source = output.with_name("repro.c")
    source.write_text("\n".join([declarations.read_text("ascii"), *lines, ""]), "ascii")
    compile_c([source, runtime], output, flags=[*_FLAGS, "-O0", *_LIBRARIES])


def _runtime() -> tuple[Path, Path]:
    """Returns the runtime's declarations and its object file, which are made once for each installation."""
    folder = cache_folder(_FLAGS, os.environ.get("CC"), _file_times(str(Path(__file__).parents[1])))
    declarations, code = folder / "declarations.h", folder / "runtime.o"
    if not (declarations.exists() and code.exists()):
        from clrepro.export.header import RUNTIME, header

        text = header()
        with scratch_folder(folder) as scratch:
            (scratch / "runtime.c").write_text(text + (RUNTIME / "attempt.h").read_text("ascii"), "ascii")
            compile_c([scratch / "runtime.c"], code, flags=[*_FLAGS, "-DREPRO_IMPLEMENTATION", "-O1", "-c"])
            (scratch / declarations.name).write_text(text.partition(_IMPLEMENTATION)[0], "ascii")
            (scratch / declarations.name).replace(declarations)
    return declarations, code


@cache
def _file_times(folder: str) -> list[object]:
    """Returns what changes with any file in a folder, which is quicker than generating the runtime."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    return [
        _file_times(entry.path)
        if entry.is_dir()
        else (entry.name, entry.stat().st_size, entry.stat().st_mtime_ns)
        for entry in entries
        if entry.name != "__pycache__"
    ]
