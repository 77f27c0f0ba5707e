"""Prints operations as a person would: each call checked in place, and nothing around it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from clrepro.data.types import BYTE, TYPES
from clrepro.data.values import Data, Fill, Raw, Tolerance
from clrepro.export.c_text import INDENT, braced, integer, real, string
from clrepro.export.printer import GLOBALS, StatementPrinter
from clrepro.export.program_files import with_measured_lengths
from clrepro.export.short.arrays import declarator, repeated_byte, zeroed
from clrepro.export.short.devices import skip
from clrepro.export.short.layout import RunLayout
from clrepro.opencl.constants import RETURNED_NULL, error_name
from clrepro.opencl.functions import Action, Parameter, Role, function
from clrepro.opencl.types import scalar_name
from clrepro.plan import ops
from clrepro.results import out_of_order

WIDTH = 120
_OPERATORS = {"equals": "!=", "at_least": "<", "at_most": ">"}  # under which the check fails
_WORDING = {"equals": "", "at_least": "at least ", "at_most": "at most ", "contains": "the bits "}


@dataclass(kw_only=True)
class ShortPrinter(StatementPrinter):
    """Prints the statements of one C function."""

    layout: RunLayout
    private: frozenset[str] = frozenset()  # the shared variables of which this function has a copy
    declared_in_place: set[str] = field(default_factory=set)
    blocks: dict[str, None] = field(default_factory=dict)  # those that are this function's own
    timers: list[str] = field(default_factory=list)  # the times that are being taken
    _other_arguments: Mapping[str, ops.Value] = field(default_factory=dict)  # the reference's, in this call
    _printed: dict[tuple[str, tuple[ops.Value, ...]], list[str]] = field(default_factory=dict)
    _conditions: int = 0  # around the statement

    def _target(self, variable: str) -> str:
        if variable in GLOBALS:
            return variable
        is_shared = self.layout.survey.is_shared(variable) and variable not in self.private
        if variable in self.layout.survey.blocks:
            (self.layout.shared_blocks if is_shared else self.blocks)[variable] = None
            return self.layout.block(variable).name
        if is_shared:
            return self.layout.shared_variable(variable)
        return super()._target(variable)

    def _scalar(self, value: ops.Scalar, ctype: str = "void*") -> str:
        text = super()._scalar(value, ctype)
        if (
            isinstance(value, ops.Variable)
            and value.name in self.layout.survey.blocks
            and text.isidentifier()
        ):
            is_fit = ctype in (
                "void*",
                self.layout.block(value.name).ctype.replace("cl_uchar", "unsigned char") + "*",
            )
            return text if is_fit else f"(void *){text}"
        return text

    def _value(self, value: ops.Value, parameter: Parameter) -> str:
        if type(value) is ops.Notify:
            return self.layout.callback_function
        own = super()._value(value, parameter)
        if parameter.name not in self._other_arguments:
            return own
        cast = "(const void *)" * isinstance(value, ops.Bytes)
        return (
            f"is_reference ? {cast}{super()._value(self._other_arguments[parameter.name], parameter)} : {own}"
        )

    def _guarded(self, addresses: str, count: int) -> str:
        return f"at_page_end({addresses}, {count} * sizeof(void *))"

    def _nested(self, operations: Iterable[ops.Op]) -> list[str]:
        self._conditions += 1
        lines = self.statements(operations)
        self._conditions -= 1
        return lines

    def _operation(self, op: ops.Op) -> Iterator[str]:
        match op:
            case ops.Call():
                yield from self._repeatable_call(op)
                for check in self.layout.checks_after_waits.get(id(op), ()):
                    yield from self._untimed(self._check(check, self._typed(check)))
            case ops.When():
                self._conditions += 1
                yield from self._when(op)
                self._conditions -= 1
            case ops.Unset(name):
                yield f"{self._target(name)} = NULL;"
            case _:
                yield from self._untimed(list(self._host_work(op)))

    def _untimed(self, lines: list[str]) -> list[str]:
        """Returns the program's own work, between statements that stop and restart any clocks."""
        if not (lines and self.timers):
            return lines
        stops, starts = ([f"{timer} {sign}= seconds_now();" for timer in self.timers] for sign in "+-")
        return stops + lines + starts

    def _host_work(self, op: ops.Op) -> Iterator[str]:
        match op:
            case ops.Allocate(name, size, data):
                yield f"{self._target(name)} = allocate({size});"
                yield self._store(ops.Variable(name), data or Data(BYTE, size, Fill(bytes([ops.POISON]))))
            case ops.Store(target, data):
                yield self._store(target, data)
            case ops.CopyRows():
                yield from self._copy_rows(op)
            case ops.Check(deferred=True):
                yield from self._defer(op)
            case ops.Check():
                yield from self._check(op, self._typed(op))
            case ops.CheckText():
                yield from self._check_text(op)
            case ops.CheckNumber():
                yield from self._check_number(op)
            case ops.Called():
                yield from self._called(op)
            case _:
                raise AssertionError(f"{op} holds steps, which are no statements")

    def _repeatable_call(self, call: ops.Call) -> list[str]:
        """Returns a call's statements. A capture repeats most calls, so plain ones are printed only once."""
        if call.result or call.accept != ops.SUCCESS or id(call) in self.layout.reference_arguments:
            return self._call(call)
        if (lines := self._printed.get(key := (call.function, call.args))) is None:
            lines = self._call(call)
            if not any(isinstance(value, ops.Out | ops.Notify) for value in call.args):
                self._printed[key] = lines
        return lines

    def _call(self, call: ops.Call) -> list[str]:
        row = function(call.function)
        self._other_arguments = self.layout.reference_arguments.get(id(call), {})
        before, text, after = self._invocation(with_measured_lengths(call, self.layout.source_sizes(call)))
        known = len(self.declared)
        self._other_arguments = {}
        if row.returns == "void":
            return self._in_block(before, [f"{text};"], after)
        made, code = "", text
        if row.returns != "cl_int":
            assert call.result is not None, call
            target, has_status = self._target(call.result), ops.Status() in call.args
            self.written.add(call.result)
            made, code = (
                f"{target} = {text};",
                "status" if has_status else f"{self.name(call.result)} ? 0 : INT32_MIN",
            )
            if len(self.declared) > known and not (after or self.depth or self._conditions):
                self.declared_in_place.add(target)
                made = declarator(self.declared[target], made)
            if not has_status and call.accept == ops.SUCCESS:
                return self._in_block(
                    before, [made, f'if (!{target}) FAIL("{row.name} returned NULL\\n");'], after
                )
        if row.action is Action.BUILD and self.layout.prints_logs and call.accept == ops.SUCCESS:
            program = (
                ops.Variable(call.result)
                if call.result
                else ops.arguments_of(call)[row.name_of(Role.SUBJECT)]
            )
            if isinstance(program, ops.Variable):
                code = f"with_log({self._scalar(program, 'cl_program')}, {code})"
        if call.accept != ops.SUCCESS:
            lines = [made] * bool(made) + [f"status = {code};"] * (code != "status")
            return self._in_block(before, lines, after) + self._judge_status(call)
        lines = [made] * bool(made)
        if row.name in out_of_order.QUEUE_CREATIONS and out_of_order.ABILITY in self.plan.needs:
            refusals = " || ".join(f"status == {name}" for name in out_of_order.REFUSING_ERRORS)
            lines.append(f"if ({refusals}) {skip('this needs out-of-order queues')}")
        # The check shares the call's line if it fits there, or the second line of a call that needs one.
        room = WIDTH - len(INDENT * (self.depth + 1) + made)
        if lines == [made] and not 0 <= room < len(f" CHECK({code});"):
            return self._in_block(before, [f"{made} CHECK({code});"], after)
        return self._in_block(before, [*lines, f"CHECK({code});"], after)

    @staticmethod
    def _in_block(before: list[str], lines: list[str], after: list[str]) -> list[str]:
        """Returns a call's statements, in a block if they declare room for its answers."""
        return braced("", [*before, *lines, *after]) if after else before + lines

    def _judge_status(self, call: ops.Call) -> list[str]:
        """Returns what follows a call that may, or must, return an error."""
        codes = ["INT32_MIN" if code == RETURNED_NULL else error_name(code) for code in call.accept]
        expected = " or ".join(
            error_name(code) + f" ({code})" * (error_name(code) != str(code)) for code in call.accept
        )
        message = string(f"{call.function}: expected {expected}, got %d\n")
        lines = [
            f"if ({' && '.join(f'status != {code}' for code in codes)})",
            f"{INDENT}FAIL({message}, status);",
        ]
        if call.stop:
            lines += braced("if (status != CL_SUCCESS)", self.layout.stop(call))
        if call.on_success:
            lines += braced("if (status == CL_SUCCESS)", self._nested(call.on_success))
        return lines

    def _store(self, target: ops.Variable, data: Data) -> str:
        if (byte := repeated_byte(data)) is not None:
            return f"memset({self._scalar(target)}, {byte:#x}, {data.size});"
        return f"memcpy({self._scalar(target)}, {self.layout.constant(data, 'values')}, {data.size});"

    def _copy_rows(self, copy: ops.CopyRows) -> list[str]:
        rows = copy.rows
        row_pitch, slice_pitch = self._number(rows.row_pitch), self._number(rows.slice_pitch)
        pitches = f"i / {rows.count} * {slice_pitch} + i % {rows.count} * {row_pitch}"
        ends = [
            f"(char *){self._scalar(rows.start)} + {pitches}",
            f"(char *){self._scalar(copy.packed)} + i * {rows.width}",
        ]
        target, source = ends if copy.to_image else reversed(ends)
        return [
            f"for (size_t i = 0; i < {rows.count * rows.slices}; i++)",
            f"{INDENT}memcpy({target}, {source}, {rows.width});",
        ]

    def _typed(self, check: ops.Check) -> str:
        """Returns the address of a check's values, as a pointer that their comparison takes."""
        text, block = self._scalar(check.source), check.source.name
        is_other = (
            block in self.layout.survey.blocks and self.layout.block(block).ctype != f"cl_{check.type.scalar}"
        )
        return f"(void *){text}" if is_other and text.isidentifier() else text

    def _defer(self, check: ops.Check) -> list[str]:
        """Returns what notes the address of a read that does not block, unless its check follows a wait."""
        layout = self.layout
        if id(check) in layout.placed_checks or not layout.has_work(check):
            return []
        site = layout.site_of(check)
        is_fixed = check.source.name in layout.survey.blocks and not self.plan.is_concurrent
        if is_fixed and site.rounds == 1 and not site.is_conditional:
            layout.final_checks += self._check(check, self._typed(check))
            return []
        pending = layout.add(zeroed(layout.identifier("pending"), "void *", site.rounds, 8))
        count = layout.counter(f"{pending} count")
        layout.final_checks += braced(
            f"for (size_t round = 0; round < {count}; round++)", self._check(check, f"{pending}[round]")
        )
        return [f"{pending}[{count}++] = {self._scalar(check.source)};"]

    def _check(self, check: ops.Check, actual: str) -> list[str]:
        layout, element, lines = self.layout, check.type, list[str]()
        if not layout.has_work(check):
            return []
        saving = layout.saving(check, actual)
        if not layout.compares(check):
            return ["if (is_reference) " * bool(layout.reference) + line for line in saving]
        if isinstance(check.expect, ops.FromVariant):
            if (expected := layout.saved_values(check, check.expect.name)) is None:
                return [skip(f"the variant {check.expect.name} does not read this as often")]
        elif isinstance(check.expect, ops.FromAnswers):
            numbers = [f"(cl_{element.scalar}){self._number(number)}" for number in check.expect.numbers]
            expected = f"(cl_{element.scalar}[]){{{', '.join(numbers)}}}"
            if len(numbers) < (count := check.count * element.stored_lanes):
                expected = layout.add(
                    zeroed(layout.identifier("expected"), f"cl_{element.scalar}", count, element.scalar_size)
                )
                lines.append(f"for (size_t i = 0; i < {count}; i++) {expected}[i] = {numbers[0]};")
        else:
            assert check.expect is not None
            expected = layout.constant(check.expect, "expected")
        comparison = layout.file.comparison(element, check.tolerance)
        arguments = [string(layout.subject(check)), actual, expected, str(check.count * element.stored_lanes)]
        lines.append(f"{comparison}({', '.join([*arguments, *self._bounds(check)])});")
        if layout.reference and saving:
            is_either = check.expect == ops.FromVariant(layout.reference)
            return [f"if (is_reference) {saving[0]}", "else " * is_either + lines[0], *lines[1:]]
        return saving + lines

    def _bounds(self, check: ops.Check) -> Iterator[str]:
        tolerance = check.tolerance or Tolerance()
        yield from (real(min(bound, 1e308)) for bound in (tolerance.abs, tolerance.rel) if bound is not None)
        if tolerance.ulp is not None:
            yield integer(int(min(tolerance.ulp, 2**64 - 1)))
        if tolerance.each:
            element = TYPES[check.type.scalar]
            yield self.layout.constant(
                Data(element, len(tolerance.each) // element.size, Raw(tolerance.each)), "bounds"
            )
        if tolerance.outliers:
            yield integer(tolerance.outliers)

    def _check_text(self, check: ops.CheckText) -> list[str]:
        text, expected = f"(char *){self._scalar(check.source)}", string(check.expected)
        failed = f"strcmp({text}, {expected})" if check.whole else f"!strstr({text}, {expected})"
        message = string(f"%s: expected {'' if check.whole else 'a text with '}'%s', got '%s'\n")
        return [f"if ({failed})", f"{INDENT}FAIL({message}, {string(check.subject)}, {expected}, {text});"]

    def _check_number(self, check: ops.CheckNumber) -> list[str]:
        cast, code = (
            ("(long long)", "%lld")
            if scalar_name(self._type(check.name)) == "int"
            else ("(unsigned long long)", "%llu")
        )
        actual, bound = f"{cast}{self._number(ops.Variable(check.name))}", self._number(check.expected)
        bound = cast + (f"({bound})" if " " in bound else bound)
        operator = _OPERATORS.get(check.relation)
        failed = f"{actual} {operator} {bound}" if operator else f"~{actual} & {bound}"
        message = string(
            f"{check.subject.replace('%', '%%')}: expected {_WORDING[check.relation]}{code}, got {code}\n"
        )
        return [f"if ({failed})", f"{INDENT}FAIL({message}, {bound}, {actual});"]

    def _called(self, called: ops.Called) -> Iterator[str]:
        subject = f"{string(called.name)}, {self.name(called.name)}, {called.registrations}"
        if not called.times and self.layout.site_of(called).rounds == 1:
            yield "usleep(20000); /* a call that comes too soon may be on its way */"
        yield f"expect_calls({subject}, {called.times}, {real(self.layout.site_of(called).step.timeout)});"
        if called.status is not None:
            bounds = "INT32_MIN, -1" if called.status == ops.FAILED else f"{called.status}, {called.status}"
            yield f"expect_status({subject}, {bounds});"
