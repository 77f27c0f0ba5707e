"""Prints one run as a C function: its variables, its host memory and its steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clrepro.export.c_text import INDENT, WIDTH, Identifiers, comment, indented, integer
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
    is_long = any(_step_count(plan.steps) > _MOST_STEPS or len(plan.memory) > _MOST_STEPS for plan in plans)
    # The parts of a long run share variables at file scope, where the prefix keeps them from libc's names.
    identifiers, declared = Identifiers(f"{name}_" if is_long else ""), dict[str, str]()
    printers = [
        Printer(plan, identifiers, files, declared, variant=variant, recorded=recorded) for plan in plans
    ]
    writer = _Writer(name, printers, comments)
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
    if is_long:
        head = [*(f"static {line}" for line in _declarations(declared, "")), "", *writer.parts]
        return [*head, *_function(name, [*memory, *steps])]
    variables = _declarations(declared, " = 0")
    if unread := sorted(declared.keys() - {name for printer in printers for name in printer.read}):
        variables.append(", ".join(f"(void){identifier}" for identifier in unread) + ";")
    return _function(name, [*variables, *([""] if memory else []), *memory, *steps])


def _step_count(steps: Iterable[ops.Step]) -> int:
    return sum(
        1 + sum(_step_count(op.steps) for op in step.ops if isinstance(op, ops.Loop)) for step in steps
    )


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
    comments: StepComments
    parts: list[str] = field(default_factory=list)
    part_count: int = 0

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
        if isinstance(loop := step.ops[0], ops.Loop):
            return lines + self._loop(loop.count, versions)
        pairs = list(zip(self.printers, versions, strict=True))
        headings = [printer.heading(version) if version else [] for printer, version in pairs]
        bodies = [printer.statements(version.ops) if version else [] for printer, version in pairs]
        return lines + self.by_binaries(headings) + self.by_binaries(bodies)

    def _loop(self, count: int, versions: list[ops.Step | None]) -> list[str]:
        for printer, version in zip(self.printers, versions, strict=True):
            printer.depth += 1
            printer.position += version is not None  # the loop is an operation too
        depth = self.printers[0].depth
        body = self.steps(
            [step.ops[0].steps if step and isinstance(step.ops[0], ops.Loop) else () for step in versions]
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
