"""Prints one run as C functions: its own, and one for each thread and callback."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from clrepro.export.c_text import braced, comment, integer, real
from clrepro.export.run_functions import StepComments
from clrepro.export.short.arrays import declarator, zeroed
from clrepro.export.short.devices import requirements, skip
from clrepro.export.short.layout import RunLayout
from clrepro.export.short.statements import ShortPrinter
from clrepro.export.short.support import words_in
from clrepro.export.short.survey import Steps
from clrepro.plan import ops


class RunText(NamedTuple):
    above: list[list[str]]  # the declarations and functions that its body needs at file scope
    body: list[str]


def print_run(layout: RunLayout, comments: StepComments) -> RunText:
    """Returns the C for one plan of a run."""
    return _RunWriter(layout, comments).text()


@dataclass
class _RunWriter:
    layout: RunLayout
    comments: StepComments
    functions: list[list[str]] = field(default_factory=list)
    times: dict[str, str] = field(default_factory=dict)  # each timed step's array and length, by its key
    judgements: list[str] = field(default_factory=list)  # of times, which wait for the outermost loop's end

    def text(self) -> RunText:
        layout, printer = self.layout, self._printer()
        steps = self._steps(printer, layout.plan.steps)
        has_callbacks = any(isinstance(site.op, ops.Callback) for site in layout.survey.sites)
        steps += [*["await_callbacks();"] * has_callbacks, *layout.final_checks, *layout.output_check()]
        arrays = [
            layout.block(name) for name in layout.shared_blocks if not layout.is_source(name)
        ] + layout.arrays
        counters = dict.fromkeys(layout.counters, "size_t")
        if layout.plan.is_concurrent:
            declared = [array.at_file_scope() for array in arrays]
            shared = [f"static {line}" for line in _declarations(layout.shared_variables | counters, "")]
            shared += [line for declaration, _ in declared for line in declaration]
            start = [line for _, statements in declared for line in statements]
        else:
            shared, start = [], [line for array in arrays for line in array.in_function()]
            start += _declarations(counters, " = 0")
        needs = requirements(layout.file.spec.runs[layout.run], layout.plan)
        return RunText([shared, *self.functions], needs + self._body(printer, steps, start))

    def _printer(self, private: Iterable[str] = ()) -> ShortPrinter:
        layout, file = self.layout, self.layout.file
        return ShortPrinter(
            layout.plan, file.identifiers, file.arrays.made, {}, layout=layout, private=frozenset(private)
        )

    def _body(self, printer: ShortPrinter, steps: list[str], start: Iterable[str] = ()) -> list[str]:
        """Returns a function's statements, after its variables and memory."""
        layout = self.layout
        blocks = [layout.block(name).in_function() for name in printer.blocks if not layout.is_source(name)]
        early = {
            name: ctype for name, ctype in printer.declared.items() if name not in printer.declared_in_place
        }
        early |= (
            {"status": "cl_int"} if "status" in words_in(line for line in steps if "status" in line) else {}
        )
        unread = [f"(void){name}" for name in printer.declared if name not in printer.read]
        return [
            *(line for block in blocks for line in block),
            *start,
            *_declarations(early, " = 0"),
            *steps,
            *[f"{', '.join(unread)};"] * bool(unread),
        ]

    def _steps(self, printer: ShortPrinter, steps: Steps) -> list[str]:
        lines: list[str] = []
        for step in steps:
            statements = self._step(printer, step)
            if not printer.depth:
                statements, self.judgements = statements + self.judgements, []
            remark = comment(self.comments[step.where]) if self.comments.get(step.where) else []
            is_apart = lines and step.number and (remark or len(statements) > 2) and not printer.depth
            lines += [""] * bool(is_apart) + remark + statements
        return lines

    def _step(self, printer: ShortPrinter, step: ops.Step) -> list[str]:
        """Returns the statements of a step. If it is timed, they or each round of them read the clock."""
        timer = self._timer(step)
        printer.timers += [timer] if timer else []
        match first := step.ops[0]:
            case ops.Loop():
                printer.depth += 1
                lines = self._steps(printer, first.steps)
                printer.depth -= 1
            case ops.Threads():
                lines = self._threads(first)
            case ops.Callback():
                lines = self._callback(printer, first, step.ops[1:])
            case _:
                lines = printer.statements(step.ops)
        if timer:
            printer.timers.pop()
            lines = [f"{timer} = -seconds_now();", *lines, f"{timer[:-1]}++] += seconds_now();"]
        return self._loop(step, first, lines, printer.depth + 1) if isinstance(first, ops.Loop) else lines

    def _loop(self, step: ops.Step, loop: ops.Loop, body: list[str], depth: int) -> list[str]:
        counter = f"round{depth if depth > 1 else ''}"
        head = f"for (size_t {counter} = 0; {counter} < {integer(loop.count)}; {counter}++)"
        if step.leak_limit is None:
            return braced(head, body)
        memory = self.layout.add(zeroed(self.layout.identifier("memory"), "double", 3, 8))
        third, left = loop.count // 3, f"({loop.count - 1} - {counter})"
        is_due = f"{left} % {third} == 0 && {left} <= {2 * third}"
        sample = f"if ({is_due}) {memory}[2 - {left} / {third}] = resident_bytes();"
        limit = real(step.leak_limit + _own_bytes(loop.steps))
        return [
            *braced(head, [*body, sample]),
            f'expect_no_leak("step {step.number}", {memory}, {third}, {limit});',
        ]

    def _timer(self, step: ops.Step) -> str | None:
        """Returns the element of an array that takes this round's time, and has the times judged later."""
        layout, timing = self.layout, step.timing
        if timing is None:
            return None
        key = f"{timing.key}#time"
        if layout.run is None:
            seconds = layout.add(zeroed(layout.identifier("seconds"), "double", timing.rounds, 8))
        else:
            seconds = layout.file.save(layout.run, key, "double", timing.rounds, 8)
            layout.file.saved_rounds[layout.run, key] = timing.rounds
        self.times[timing.key] = f"{seconds}, {timing.rounds}"
        if timing.at_most is not None and layout.run is None:
            reference = self.times[timing.of] if timing.of else "(double[]){1}, 1"
            if saved := layout.file.saved.get((timing.variant, key)):
                reference = f"{saved.name}, {layout.file.saved_rounds[timing.variant, key]}"
            arguments = f'"step {step.number}"', self.times[timing.key], reference, real(timing.at_most)
            is_untimed = timing.variant and not saved
            judgement = f"expect_time({', '.join(arguments)});"
            self.judgements.append(skip("the variant does not time this step") if is_untimed else judgement)
        return f"{seconds}[{layout.counter('timed')}]"

    def _threads(self, threads: ops.Threads) -> list[str]:
        survey = self.layout.survey
        are_alike = threads.are_copies and len({survey.shared_use(id(body)) for body in threads.bodies}) == 1
        names = [self._thread(body) for body in (threads.bodies[:1] if are_alike else threads.bodies)]
        names *= len(threads.bodies) if are_alike else 1
        return [f"run_threads((void *(*[])(void *)){{{', '.join(names)}}}, {len(names)});"]

    def _thread(self, steps: Steps) -> str:
        printer, name = self._printer(), self.layout.file.identifier("thread body")
        printer.depth = self.layout.survey.is_repeated(id(steps))
        body = self._body(printer, self._steps(printer, steps), ["pthread_barrier_wait(&together);"])
        self.functions.append(braced(f"static void *{name}(void *user_data)", [*body, "return user_data;"]))
        return name

    def _callback(
        self, outer: ShortPrinter, callback: ops.Callback, registration: Iterable[ops.Op]
    ) -> list[str]:
        """Adds a callback's function, and returns the statements that register it."""
        layout, captured = self.layout, self.layout.survey.captured(callback)
        printer, name = (
            self._printer([*captured, *callback.own]),
            layout.file.identifier(f"on {callback.name}"),
        )
        printer.depth = 1  # it may run more than once
        copies = []
        for at, variable in enumerate(captured):
            ctype, copy = layout.plan.variables[variable], printer.name(variable)
            printer.declared_in_place.add(copy)
            copies.append(
                f"{declarator(ctype, copy)} = ({ctype})((registration *)user_data)->captured[{at}];"
            )
        statements = self._steps(printer, callback.steps)
        used = words_in(statements)
        copies += (f"(void){copy};" for copy in map(printer.name, captured) if copy not in used)
        body = self._body(printer, copies + statements)
        subject = next(
            value.subject
            for op in ops.flatten(registration)
            for value in (op.args if isinstance(op, ops.Call) else ())
            if isinstance(value, ops.Notify)
        )
        has_status = subject == "cl_event"
        parameters = f"{subject} callback_subject, {'cl_int callback_status, ' * has_status}void *user_data"
        body.append(f"note_call(user_data, {'callback_status' if has_status else 0});")
        self.functions.append(braced(f"static void CL_CALLBACK {name}({parameters})", body))
        layout.callback_function, record = name, outer.name(callback.name)
        values = ", ".join(f"(uintptr_t){outer.name(variable)}" for variable in captured)
        listed = f"(uintptr_t[]){{{values}}}" if captured else "NULL"
        return [
            f"{record} = new_registration({record}, {listed}, {len(captured)});",
            *outer.statements(registration),
        ]


def _own_bytes(steps: Steps) -> int:
    """Returns the memory that the program itself takes for good in one round of these steps."""
    total = 0
    for step in steps:
        total += 8 * bool(step.timing)
        for op in ops.flatten(step.ops):
            if isinstance(op, ops.Allocate):
                total += op.size + (160 if op.size < 4096 else 4128)
            elif isinstance(op, ops.Callback):
                total += 32 + 8 * len(op.captured)
            total += _own_bytes(ops.inner_steps(op)) * (op.count if isinstance(op, ops.Loop) else 1)
    return total


def _declarations(types: Mapping[str, str], start: str) -> list[str]:
    by_type: dict[str, list[str]] = {}
    for name, ctype in types.items():
        by_type.setdefault(ctype.rstrip("*"), []).append(declarator(ctype, name).partition(" ")[2] + start)
    return [f"{ctype} {', '.join(names)};" for ctype, names in by_type.items()]
