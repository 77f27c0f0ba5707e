"""A spec as the files of a C program: repro.c, its header, and what it reads."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from clrepro.errors import InputError
from clrepro.export import c_text
from clrepro.export.c_text import Identifiers, comment, indented, string
from clrepro.export.choices import choices, plan_key
from clrepro.export.constants import STEP_NAME_BYTES
from clrepro.export.header import header
from clrepro.export.run_functions import run_function
from clrepro.export.step_comments import step_comments
from clrepro.export.tables import run_entry
from clrepro.export.values import MadeFiles
from clrepro.plan.check import Run, Spec
from clrepro.plan.ops import walk
from clrepro.plan.variant_values import reference_variants, run_order
from clrepro.version import __version__

SOURCE, HEADER = "repro.c", "repro.h"
EXECUTABLES = {"linux": "repro", "linux-arm64": "repro-arm64", "windows": "repro.exe"}
OWN_NAMES = (SOURCE, HEADER, *EXECUTABLES.values())
MADE_MARK = "/* made by export */"  # follows each file in the table that is none of the spec's


_HOW_TO_BUILD = """Build:  {command}
   or:  cl repro.c OpenCL.lib
With -DREPRO_LOAD_OPENCL (and -ldl) instead of the library, it loads OpenCL when it runs.

Run:    ./repro                  a watchdog, then the verdict and a result file
        gdb --args ./repro --in-process
Exits with 0 passed, 1 reproduced, 3 failed differently, 125 skipped."""


@dataclass(frozen=True)
class Program:
    """A spec as C source, with the files that it reads."""

    spec: Spec
    source: str
    folder: str  # of the files: empty, unless one of the spec's has a name that export needs
    made: dict[str, bytes]  # the files that the spec does not have

    @property
    def paths(self) -> list[str]:
        """Returns all the files that it reads, in the order of its table."""
        return [*self.spec.paths, *self.made]

    def content(self, path: str) -> Iterator[bytes]:
        """Yields a file's content in pieces."""
        return _content(self.spec, self.made, path)

    def texts(self) -> dict[str, bytes]:
        """Returns the source and the header, by name."""
        return {SOURCE: self.source.encode("ascii"), HEADER: header().encode("ascii")}


def _content(spec: Spec, made: dict[str, bytes], path: str) -> Iterator[bytes]:
    if path in made:
        yield made[path]
    else:
        with spec.files.open(path) as stream:
            yield from iter(partial(stream.read, 1 << 20), b"")


def translate(spec: Spec) -> Program:
    """Returns the C program that makes the calls of the spec's runs."""
    _refuse_long_names(spec)
    files, names = MadeFiles(spec.paths, OWN_NAMES), Identifiers("variant_")
    functions: dict[Run, list[str]] = {}
    entries: dict[Run, list[str]] = {}
    references = [reference_variants(plan) for plan in spec.plans.values()]
    for run in spec.runs:
        name = "main_run" if run is None else names.of(run, "run")
        run_choices = choices(spec, run)
        plans = list({plan_key(choice.plan): choice.plan for choice in run_choices if choice.plan}.values())
        recorded = {key for keys in references if run is not None for key in keys.get(run, ())}
        functions[run] = _variant_comment(spec, run) + run_function(
            name, run, plans, recorded, files, step_comments(spec, run)
        )
        entries[run] = run_entry(spec, run, name, run_choices, plans)
    folder = "files" if any(path.partition("/")[0].casefold() in OWN_NAMES for path in spec.paths) else ""
    lines = [
        *comment("\n\n".join(_opening_paragraphs(spec))),
        *["#define REPRO_STARTS_THREADS"] * _is_concurrent(spec),
        f'#include "{HEADER}"',
        "",
        *(line for function in functions.values() for line in function),
        "static const repro_run repro_runs[] = {",
        *indented(line for run in run_order(spec.plans) for line in entries[run]),
        "};",
        "",
        *_file_table_and_main(spec, folder, files.contents),
    ]
    source = "".join(f"{part}\n" for line in lines for part in c_text.wrapped(line))
    return Program(spec, source, folder, files.contents)


def build_command(spec: Spec) -> str:
    """Returns the command that builds the export with the system's compiler."""
    return "cc -std=c99 -g repro.c -o repro -lOpenCL -lm" + " -pthread" * _is_concurrent(spec)


def _is_concurrent(spec: Spec) -> bool:
    return any(plan.is_concurrent for plan in spec.plans.values())


def _refuse_long_names(spec: Spec) -> None:
    for plan in spec.plans.values():
        if any(
            sum(4 * len(name) + 1 for name in step.names) > STEP_NAME_BYTES for step, _ in walk(plan.steps)
        ):
            raise InputError(
                f"a step's id, with those around it, is past export's limit of {STEP_NAME_BYTES // 4} letters"
            )


def _opening_paragraphs(spec: Spec) -> Iterator[str]:
    document = spec.document
    yield spec.title
    yield from filter(None, [document.get("description", "").strip(), "\n".join(document.get("links", []))])
    yield _HOW_TO_BUILD.format(command=build_command(spec))
    yield f"Exported by clrepro {__version__}. {HEADER} explains STEP, CALL and MAKE."


def _variant_comment(spec: Spec, run: Run) -> list[str]:
    if run is None:
        return []
    return comment(
        f"The variant '{run}'" + (", a control: it ought to pass." if run in spec.controls else ".")
    )


def _file_table_and_main(spec: Spec, folder: str, made: dict[str, bytes]) -> list[str]:
    table = []
    for path in (*spec.paths, *made):
        size = checksum = 0
        for piece in _content(spec, made, path):
            size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        table.append(f"{{{string(path)}, {size}, {checksum:#010x}}}," + f" {MADE_MARK}" * (path in made))
    members = [
        f".title = {string(spec.title)},",
        f'.bundle = "{spec.id}",',
        f'.version = "{__version__}",',
        f'.folder = "{folder or "."}",',
        ".files = repro_files,",
        ".runs = repro_runs,",
        f".run_count = {len(spec.runs)},",
    ]
    body = ["static const repro_spec spec = {", *indented(members), "};"]
    return [
        "static const repro_packed_file repro_files[] = {",
        *indented([*table, "{0},"]),
        "};",
        "",
        "int main(int argc, char **argv)",
        "{",
        *indented([*body, "return repro_main(argc, argv, &spec, REPRO_SOURCE_PATH);"]),
        "}",
        "",
        "#define REPRO_IMPLEMENTATION",
        f'#include "{HEADER}"',
    ]
