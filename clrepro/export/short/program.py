"""A spec as one short C file: its main run, after any variants that it is compared with."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from itertools import count, islice

from clrepro.export import c_text
from clrepro.export.c_text import INDENT, Identifiers, braced, comment, string
from clrepro.export.short import devices, remarks, support
from clrepro.export.short.arrays import ArrayWriter
from clrepro.export.short.functions import print_run
from clrepro.export.short.headers import header_paths
from clrepro.export.short.layout import FileLayout, RunLayout
from clrepro.export.short.statements import WIDTH
from clrepro.export.short.survey import Survey, differing_arguments
from clrepro.export.step_comments import step_comments
from clrepro.export.values import MadeFiles
from clrepro.machine.switches import DRIVER_SWITCHES
from clrepro.plan import ops
from clrepro.plan.check import Run, Spec
from clrepro.plan.variant_values import reference_variants, run_order
from clrepro.spec.collector import collector_paused

_SHOWN_LINES, _SHOWN_CHARACTERS = 120, 12_000  # the lines are those apart from its kernels
_MOST_COMMENTED_OPERATIONS = 2000  # finding comments means reading the spec again


@dataclass(frozen=True)
class ShortProgram:
    source: str
    build: str  # the command that builds and runs it
    spec_paths: list[str]  # the spec's files that must lie beside it
    made: dict[str, bytes]  # further such files, by path
    own_lines: int  # those that are no kernel's
    unchecked: list[str]


def data_folder(name: str) -> str:
    """Returns the folder for the data of a short file of that name."""
    return f"{_stem(name)}-data"


def _stem(name: str) -> str:
    return re.sub(r"[^\w.+-]+|^-", "_", posixpath.splitext(name)[0], flags=re.ASCII) or "bug"


def short_program(spec: Spec, name: str) -> ShortProgram:
    """Returns the spec as a C file that will have this name."""
    with collector_paused():
        return _Assembly(spec, name).program()


def name_in_archive(spec: Spec) -> str:
    """Returns the name of an archive's short file. It and its data keep clear of the spec's own files."""
    paths = (*spec.paths, spec.draft.steps_file or "")
    taken = {path.partition("/")[0].casefold() for path in paths}
    names = (f"standalone{number if number > 1 else ''}.c" for number in count(1))
    return next(name for name in names if not {name, data_folder(name)} & taken)


def source_to_show(spec: Spec) -> str | None:
    """Returns an archive's short file if it is all that is needed, and short enough for a ticket."""
    if sum(1 for _ in islice(ops.walk(spec.plans[None].steps), _SHOWN_LINES)) == _SHOWN_LINES:
        return None  # without the work of printing it
    program = short_program(spec, name_in_archive(spec))
    is_short = program.own_lines <= _SHOWN_LINES and len(program.source) <= _SHOWN_CHARACTERS
    return program.source if is_short and not (program.spec_paths or program.made) else None


def _needed_runs(spec: Spec) -> list[Run]:
    needed: list[Run] = [None]
    for run in needed:
        plan = spec.plans[run]
        steps = (step for step, _ in ops.walk(plan.steps if plan.is_measured else ()))
        timed = [step.timing.variant for step in steps if step.timing]
        needed += [name for name in dict.fromkeys([*reference_variants(plan), *timed]) if name not in needed]
    return [run for run in run_order(spec.plans) if run in needed[1:]] + [None]


class _Assembly:
    def __init__(self, spec: Spec, name: str) -> None:
        self.spec, self.name, runs = spec, name, _needed_runs(spec)
        forks = any(
            spec.runs[run].get(key) != spec.document.get(key) for run in runs for key in ("env", "device")
        )
        arrays = ArrayWriter(spec.files, MadeFiles(spec.paths), data_folder(name))
        self.file = FileLayout(spec, runs, forks, Identifiers(taken=support.reserved_words()), arrays)
        self.branches = {run: devices.branches(spec, run) for run in runs}
        self.parts: list[list[str]] = []  # at file scope
        self.layouts: list[RunLayout] = []
        self.chooses = ""  # what the program's argument numbers

    def program(self) -> ShortProgram:
        file, spec = self.file, self.spec
        calls = self._calls()
        headers = header_paths(spec, self.layouts)
        unchecked = list(remarks.unchecked(spec))
        main = self._main(calls, headers, unchecked)
        sources = [array.declaration for array in file.sources.values()]
        parts = [
            *(kind.definition(name) for kind, name in file.comparisons.items()),
            *sources,
            [line for array in file.saved.values() for line in array.declaration],
            *self.parts,
            braced("int main(int argc, char **argv)", main),
        ]
        code = [line for part in parts if part for line in ("", *part)]
        preamble, libraries = support.preamble(code, any(run.plan.is_concurrent for run in self.layouts))
        stem = _stem(self.name)
        stem = stem if stem != self.name else "a.out"
        build = f"cc {shlex.quote('./' * self.name.startswith('-') + self.name)} -o {stem} {libraries}"
        build += f" && ./{stem}"
        spec_paths = sorted({*file.arrays.loaded, *headers})
        made = {
            f"{file.arrays.folder}/{path}": content for path, content in file.arrays.made.contents.items()
        }
        opening = comment(remarks.opening(spec, f"{build} [{self.chooses} NUMBER]", [*spec_paths, *made]))
        kernel_lines = {id(line) for source in sources for line in source[1:]}
        lines = [
            part
            for line in (*opening, *preamble, *code)
            for part in ([line] if id(line) in kernel_lines else c_text.wrapped(line, WIDTH))
        ]
        own_lines = len(lines) - sum(len(source) - 1 for source in sources)
        return ShortProgram("\n".join(lines) + "\n", build, spec_paths, made, own_lines, unchecked)

    def _layout(self, run: Run, plan: ops.Plan) -> RunLayout:
        prefix = f"g{len(self.layouts) + 1 if self.layouts else ''}_"
        self.layouts.append(RunLayout(self.file, run, Survey(plan), prefix))
        return self.layouts[-1]

    def _body(self, layout: RunLayout) -> list[str]:
        comments = remarks.failure_marks(self.spec) if layout.run is None else {}
        if len(layout.survey.sites) <= _MOST_COMMENTED_OPERATIONS:
            comments |= {where: text for where, text in step_comments(self.spec, layout.run).items() if text}
        above, body = print_run(layout, comments)
        self.parts += above
        return body

    def _function(self, name: str, layout: RunLayout, parameters: str = "void") -> str:
        identifier, body = self.file.identifier(name), self._body(layout)
        self.parts.append(braced(f"static void {identifier}({parameters})", body))
        return identifier

    def _calls(self) -> dict[Run, list[str]]:
        """Prints the runs, and returns the statements of `main` that make each."""
        runs, branches = self.file.runs, self.branches
        plans = [branch.plan for run in runs for branch in branches[run]]
        if len(plans) == 1 and plans[0]:
            return {None: ["", *self._body(self._layout(None, plans[0]))]}
        if len(runs) == len(plans) == 2 and plans[0] and plans[1] and self._may_share_function(runs[0]):
            differing = differing_arguments(plans[1], plans[0])
            if differing is not None:
                layout = self._layout(None, plans[1])
                layout.reference, layout.reference_arguments = runs[0], differing
                name, remark = self._function("run", layout, "int is_reference"), f"the variant {runs[0]}"
                return {
                    runs[0]: [f"{name}(1); {comment(ascii(remark)[1:-1][:60])[0]}"],
                    None: [f"{name}(0);"],
                }
        return {run: self._dispatch(run) for run in runs}

    def _may_share_function(self, variant: Run) -> bool:
        """Returns whether a variant has the main run's process and needs, and neither's output is checked."""
        main, other = self.spec.document, self.spec.runs[variant]
        is_alike = not self.file.forks and main.get("requires") == other.get("requires")
        return is_alike and "stdout" not in main.get("expected", {})

    def _dispatch(self, run: Run) -> list[str]:
        lines: list[str] = []
        for condition, plan, refusal in self.branches[run]:
            hint = "run" if run is None else f"run {run}"
            statement = (
                f"{self._function(hint, self._layout(run, plan))}();" if plan else devices.skip(refusal)
            )
            head = "else " * bool(lines) + f"if ({condition})" * bool(condition)
            lines += [head.strip(), INDENT + statement] if head else [statement]
        return lines

    def _main(self, calls: dict[Run, list[str]], headers: list[str], unchecked: list[str]) -> list[str]:
        file, lines = self.file, [f"require_file({string(path)});" for path in headers[:1]]
        lines += [line for array in file.saved.values() for line in array.at_file_scope()[1]]
        words = support.words_in(line for part in (*self.parts, *calls.values()) for line in part)

        has_device = support.is_needed("device", words) or any(
            self.spec.runs[run].get("device") for run in file.runs
        )
        self.chooses = "DEVICE" if has_device else "PLATFORM"

        def start(run: Run) -> list[str]:
            document = self.spec.runs[run]
            settings = [_setting(name, value) for name, value in document.get("env", {}).items()]
            choice = devices.selection(document) if has_device else devices.platform_selection()
            return (
                settings
                + choice
                + [devices.FIND_PLATFORM] * (has_device and support.is_needed("platform", words))
            )

        for run in file.runs[:-1] if file.forks else ():
            lines += [
                *braced("if (!fork())", [*start(run), *calls[run], "exit(0);"]),
                f"await_variant({string(run)});",
            ]
        lines += start(None)
        lines += [line for run in file.runs[:-1] if not file.forks for line in calls[run]]
        if "printed" in words:
            self.parts.insert(0, ["static FILE *printed;"])
            failure = devices.skip("stdout cannot be read back")
            lines += [
                "fflush(stdout);",
                f"if (!(printed = tmpfile()) || dup2(fileno(printed), 1) < 0) {failure}",
            ]
        notes = [f"not checked: {what}\n" for what in unchecked]
        endings = [f"fputs({string(text)}, stderr);" for text in (*notes, "all is right\n")]
        return [*lines, *calls[None], *endings, "return 0;"]


def _setting(name: str, value: str) -> str:
    """Returns what sets a driver switch. Any other variable is left to the person, as in a replay."""
    if name in DRIVER_SWITCHES:
        return f"setenv({string(name)}, {string(value)}, 1);"
    reason = f"the spec sets {name}={value}, which is no known driver switch; set it yourself"
    return f"if (!getenv({string(name)})) {devices.skip(reason)}"
