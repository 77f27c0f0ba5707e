"""Prints one run as a C function: its variables, its host memory and its steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clrepro.export.c_text import INDENT, WIDTH, Identifiers, comment, indented, integer
from clrepro.export.statements import Printer
from clrepro.export.values import MadeFiles
from clrepro.plan import ops

# Compilers and debuggers choke on far longer functions, which a captured application would give.
_MOST_STEPS = 500

Remarks = Mapping[tuple[str | int, ...], str]


def run_function(
    name: str,
    variant: str | None,
    plans: Sequence[ops.Plan],
    recorded: Collection[str],
    files: MadeFiles,
    remarks: Remarks,
) -> list[str]:
    """`plans` differ in their binaries; where their steps do too, `repro_binaries` decides."""
    is_long = any(_length(plan.steps) > _MOST_STEPS or len(plan.memory) > _MOST_STEPS for plan in plans)
    # The parts of a long run share variables at file scope, where the prefix keeps them from libc's names.
    identifiers, declared = Identifiers(f"{name}_" if is_long else ""), dict[str, str]()
    printers = [Printer(plan, variant, identifiers, files, recorded, declared) for plan in plans]
    writer = _Writer(name, printers, remarks)
    blocks = [printer.memory() for printer in printers]
    common = (
        [line for line in blocks[0].values() if all(line in each.values() for each in blocks[1:])]
        if plans
        else []
    )
    own = [[line for line in each.values() if line not in common] for each in blocks] if plans[1:] else []
    memory = writer.in_parts([[line] for line in common]) + writer.by_binaries(own)
    steps = writer.steps([plan.steps for plan in plans])
    if is_long:
        head = [*(f"static {line}" for line in _declarations(declared, "")), "", *writer.parts]
        return [*head, *_function(name, [*memory, *steps])]
    variables = _declarations(declared, " = 0")
    if unread := [each for each in declared if not any(each in printer.read for printer in printers)]:
        variables.append(", ".join(f"(void){each}" for each in unread) + ";")
    return _function(name, [*variables, *([""] if memory else []), *memory, *steps])


def _length(steps: Iterable[ops.Step]) -> int:
    return sum(1 + sum(_length(op.steps) for op in step.ops if isinstance(op, ops.Loop)) for step in steps)


def _function(name: str, body: list[str]) -> list[str]:
    return [f"static void {name}(void)", "{", *indented(body[1:] if body[:1] == [""] else body), "}", ""]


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
class _Writer:
    name: str
    printers: list[Printer]
    remarks: Remarks
    parts: list[str] = field(default_factory=list)
    part_count: int = 0

    def steps(self, of_each_plan: Sequence[Sequence[ops.Step]]) -> list[str]:
        """A step may have no operations, and so be absent, in some of the plans."""
        by_place = [{step.where: step for step in steps} for steps in of_each_plan]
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
        said = [self.remarks.get(step.where), step.where[0] == "steps" and step.label]
        lines = ["", *(line for text in said if text for line in comment(text))]
        if isinstance(loop := step.ops[0], ops.Loop):
            return lines + self._loop(loop.count, versions)
        bodies = [
            each.statements(own.ops if own else ()) for each, own in zip(self.printers, versions, strict=True)
        ]
        return lines + self.printers[0].heading(step) + self.by_binaries(bodies)

    def _loop(self, count: int, versions: list[ops.Step | None]) -> list[str]:
        for printer in self.printers:
            printer.depth += 1
        depth = self.printers[0].depth
        body = self.steps(
            [own.ops[0].steps if own and isinstance(own.ops[0], ops.Loop) else () for own in versions]
        )
        for printer in self.printers:
            printer.depth -= 1
        counter = f"round{depth if depth > 1 else ''}"
        return [
            f"for (uint64_t {counter} = 0; {counter} < {integer(count)}; {counter}++) {{",
            *indented([f"repro_note_round({depth}, {counter} + 1);", *body]),
            "}",
            f"repro_note_round({depth}, 0);",
        ]

    def by_binaries(self, bodies: list[list[str]]) -> list[str]:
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
        if len(pieces) <= _MOST_STEPS:
            return [line for piece in pieces for line in piece]
        calls = []
        for first in range(0, len(pieces), _MOST_STEPS):
            self.part_count += 1
            part = f"part{self.part_count}_of_{self.name}"
            self.parts += _function(
                part, [line for piece in pieces[first : first + _MOST_STEPS] for line in piece]
            )
            calls.append(f"{part}();")
        return calls
