"""Prints one run as a C function: its variables, its host memory and its steps."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from clrepro.export.c_text import INDENT, WIDTH, Identifiers, comment, indented, integer, string
from clrepro.export.measures import Slots
from clrepro.export.statements import Printer
from clrepro.export.values import MadeFiles
from clrepro.plan import ops

# Compilers and debuggers choke on far longer functions, which a captured application would give.
_MOST_STEPS = 500

StepComments = Mapping[tuple[str | int, ...], str]


def run_function(
    name: str,
    variant: str | None,
    plans: Sequence[ops.Plan],
    recorded: Collection[str],
    files: MadeFiles,
    comments: StepComments,
) -> list[str]:
    """Returns the lines of a run's function.

    `plans` differ in their binaries. Where their steps do too, `repro_binaries` decides.
    """
    has_parts = any(
        plan.is_concurrent or ops.step_count(plan.steps) > _MOST_STEPS or len(plan.memory) > _MOST_STEPS
        for plan in plans
    )
    # The parts of a run share variables at file scope, where the prefix keeps them from libc's names.
    identifiers, declared = Identifiers(f"{name}_" if has_parts else ""), dict[str, str]()
    printers = [
        Printer(plan, identifiers, files, declared, variant=variant, recorded=recorded) for plan in plans
    ]
    writer = _Writer(_Functions(name), printers, comments)
    blocks = [printer.memory() for printer in printers]
    common = (
        [line for line in blocks[0].values() if all(line in other.values() for other in blocks[1:])]
        if plans
        else []
    )
    distinct = (
        [[line for line in block.values() if line not in common] for block in blocks] if plans[1:] else []
    )
    memory = writer.in_parts([[line] for line in common]) + writer.by_binaries(distinct)
    steps = writer.steps([plan.steps for plan in plans])
    if has_parts:
        head = [*(f"static {line}" for line in _declarations(declared, "")), "", *writer.functions.lines]
        return [*head, *_function(name, [*memory, *steps])]
    variables = _declarations(declared, " = 0")
    if unread := sorted(declared.keys() - {name for printer in printers for name in printer.read}):
        variables.append(", ".join(f"(void){identifier}" for identifier in unread) + ";")
    return _function(name, [*variables, *([""] if memory else []), *memory, *steps])


def _function(name: str, body: list[str], parameters: str = "void") -> list[str]:
    return [
        f"static void {name}({parameters})",
        "{",
        *indented(body[1:] if body[:1] == [""] else body),
        "}",
        "",
    ]


def _declarations(declared: Mapping[str, str], start: str) -> list[str]:
    by_type: dict[str, list[str]] = {}
    for identifier, ctype in declared.items():
        lines = by_type.setdefault(ctype, [])
        declarator = "*" * ctype.endswith("*") + identifier + start
        if lines and len(INDENT * 2 + lines[-1] + declarator) < WIDTH - 2:
            lines[-1] += f", {declarator}"
        else:
            lines.append(f"{ctype.removesuffix('*')} {declarator}")
    return [f"{line};" for lines in by_type.values() for line in lines]


@dataclass
class _Functions:
    """The further functions of one run: its threads, its callbacks and the parts of its long lists."""

    run_name: str
    lines: list[str] = field(default_factory=list)
    _names: dict[tuple[str, ...], str] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, body: list[str], parameters: str = "void") -> str:
        """Returns the name of a function with this body, which the plans of a run may share."""
        if (key := (kind, *body)) not in self._names:
            self._counts[kind] += 1
            self._names[key] = f"{kind}{self._counts[kind]}_of_{self.run_name}"
            self.lines += _function(self._names[key], body, parameters)
        return self._names[key]


@dataclass
class _Writer:
    functions: _Functions
    printers: list[Printer]
    comments: StepComments
    slots: Slots = field(default_factory=Slots)
    has_locals: bool = False  # so its steps cannot be moved into parts

    def steps(self, steps_by_plan: Sequence[Sequence[ops.Step]]) -> list[str]:
        """Returns the lines for the steps of all plans. A step with no operations is absent from its plan."""
        by_place = [{step.where: step for step in steps} for steps in steps_by_plan]
        order: list[tuple[str | int, ...]] = []
        for steps in by_place:
            known, at = set(order), 0
            for where in steps:
                if where in known:
                    at = order.index(where, at) + 1
                else:
                    order.insert(at, where)
                    at += 1
        return self.in_parts([self._step([steps.get(where) for steps in by_place]) for where in order])

    def _step(self, versions: list[ops.Step | None]) -> list[str]:
        step = next(filter(None, versions))
        texts = [self.comments.get(step.where), step.where[0] == "steps" and step.label]
        lines = ["", *(line for text in texts if text for line in comment(text))]
        pairs = list(zip(self.printers, versions, strict=True))
        starts = [printer.position for printer in self.printers]
        if isinstance(loop := step.ops[0], ops.Loop):
            lines += self._loop(step, loop.count, versions)
        else:
            lines += self.by_binaries(
                [printer.heading(version) if version else [] for printer, version in pairs]
            )
            bodies = [self._statements(printer, version) if version else [] for printer, version in pairs]
            lines += self.slots.timed(step, self.by_binaries(bodies))
        for check in self.slots.checks(step, self.printers[0]):
            headings = zip(pairs, starts, strict=True)
            lines += self.by_binaries(
                [
                    [*printer.heading(version, start), check] if version else []
                    for (printer, version), start in headings
                ]
            )
        return lines

    def _statements(self, printer: Printer, step: ops.Step) -> list[str]:
        first, *rest = step.ops
        if not isinstance(first, ops.Threads | ops.Callback):
            return printer.statements(step.ops)
        printer.position += 1
        inner = replace(self, printers=[printer], has_locals=isinstance(first, ops.Callback))
        statement = inner._threads(first) if isinstance(first, ops.Threads) else inner._callback(first)
        printer.resume()
        return [statement, *printer.statements(rest)]

    def _threads(self, threads: ops.Threads) -> str:
        names = [self.functions.add("thread", self.steps([body])) for body in threads.bodies]
        return f"repro_run_threads((const repro_steps[]){{{', '.join(names)}}}, {len(names)});"

    def _callback(self, callback: ops.Callback) -> str:
        """Adds a callback's function, and returns the statement that prepares its registration."""
        (printer,) = self.printers
        body, function = self.steps([callback.steps]), "NULL"
        words = set(re.findall(r"\w+", "\n".join(body)))
        captured = [word for word in map(printer.name, callback.captured) if word in words]
        own = {word: printer.declared.pop(word) for word in map(printer.name, callback.own)}
        if body:
            copies = [
                f"{ctype} {word} = ({ctype})(uintptr_t)repro_captured[{at}];"
                for at, (word, ctype) in enumerate((word, printer.declared[word]) for word in captured)
            ]
            unread = ", ".join(f"(void){word}" for word in ("repro_captured", *captured, *own))
            head = [*copies, *_declarations(own, " = 0"), f"{unread};"]
            function = self.functions.add("callback", head + body, "const uint64_t *repro_captured")
        values = (
            f"(const uint64_t[]){{{', '.join(f'(uintptr_t){word}' for word in captured)}}}"
            if captured
            else "NULL"
        )
        variable, title = printer.name(callback.name), string(f"callback {callback.name}")
        return f"{variable} = repro_register({variable}, {title}, {function}, {values}, {len(captured)});"

    def _loop(self, step: ops.Step, count: int, versions: list[ops.Step | None]) -> list[str]:
        for printer, version in zip(self.printers, versions, strict=True):
            printer.depth += 1
            printer.position += version is not None  # the loop is an operation too
        depth = self.printers[0].depth
        body = self.steps([ops.inner_steps(version.ops[0]) if version else () for version in versions])
        for printer in self.printers:
            printer.depth -= 1
        counter = f"round{depth if depth > 1 else ''}"
        body = [*self.slots.timed(step, body), *self.slots.memory_sample(step, f"{counter} + 1", count)]
        return [
            *self.slots.memory_sample(step, "0", count),
            f"for (uint64_t {counter} = 0; {counter} < {integer(count)}; {counter}++) {{",
            *indented([f"repro_note_round({depth}, {counter} + 1);", *body]),
            "}",
            f"repro_note_round({depth}, 0);",
        ]

    def by_binaries(self, bodies: list[list[str]]) -> list[str]:
        """Returns the lines of all plans if they are the same, and otherwise a switch between them."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for at, body in enumerate(bodies):
            groups.setdefault(tuple(body), []).append(at)
        if len(groups) <= 1:
            return bodies[0] if bodies else []
        lines = ["switch (repro_binaries) {"]
        for shared, numbers in groups.items():
            for number in numbers if shared else ():
                plan = self.printers[number].plan
                used = [path for _, path in plan.binaries] + [
                    f"{name} from source" for name in plan.from_source
                ]
                lines += [*comment(", ".join(used)), f"case {number}:"]
            lines += indented([*shared, "break;"]) if shared else []
        return [*lines, "}"]

    def in_parts(self, pieces: list[list[str]]) -> list[str]:
        """Returns the pieces joined, or if there are too many, calls of new functions that hold them."""
        if len(pieces) <= _MOST_STEPS or self.has_locals:
            return [line for piece in pieces for line in piece]
        parts = (pieces[first : first + _MOST_STEPS] for first in range(0, len(pieces), _MOST_STEPS))
        return [
            f"{self.functions.add('part', [line for piece in part for line in piece])}();" for part in parts
        ]
