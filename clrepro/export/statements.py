"""Prints a plan's operations as the statements of the full export, each under its runtime's supervision."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from clrepro.data.types import BYTE
from clrepro.data.values import Fill
from clrepro.export.c_text import braced, indented, integer, real, string
from clrepro.export.printer import GLOBALS, StatementPrinter
from clrepro.export.program_files import ProgramFile, program_files, with_measured_lengths
from clrepro.export.values import spell_data, spell_tolerance
from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import Action, Role, function
from clrepro.opencl.types import scalar_name
from clrepro.plan import ops
from clrepro.plan.unfilled import OptionalHandles, optional_handles

_POISON = Fill(bytes([ops.POISON]))
_SELECTED_DEVICE = ops.Array("cl_device_id", (ops.Variable("device"),))


def place(step: ops.Step) -> str:
    """Returns what tells a step from all others: `#2.1` under `steps`, the object that it makes, or `end`."""
    if step.where[:1] != ("steps",):
        return step.name
    return f"#{step.number}"


def starts_in_threads(plan: ops.Plan) -> bool:
    """Returns whether threads make the plan's first calls, so that the worker must make none before them."""
    first = (op for _, op in ops.walk(plan.steps) if isinstance(op, ops.Call | ops.Threads))
    return isinstance(next(first, None), ops.Threads)


@dataclass(kw_only=True)
class Printer(StatementPrinter):
    """Prints one plan for the supervised program. The plans of one run share their identifiers."""

    variant: str | None
    recorded: Collection[str]  # the keys of checks whose values another run expects
    position: int = 0  # of the next operation to print
    _counted: int | None = None  # the number that the runtime would give next; None after a branch
    _program_sizes: dict[str, ops.Constant] = field(
        default_factory=dict
    )  # each as the variable that holds it

    def __post_init__(self) -> None:
        self._finds_device_late = starts_in_threads(self.plan)

    def name(self, variable: str) -> str:
        """Returns a variable's identifier, or what looks the device up if the worker has not."""
        if variable in GLOBALS and self._finds_device_late:
            return f"FOUND_{variable.upper()}"
        return super().name(variable)

    def memory(self) -> dict[str, str]:
        """Returns a statement for each block that is made before the first step."""
        programs = program_files(self.plan, self.files)
        return {
            block.name: self._read_program(block.name, programs[block.name])
            if block.name in programs
            else self._allocate(block)
            for block in self.plan.memory
        }

    def _read_program(self, block: str, file: ProgramFile) -> str:
        size = self.identifiers.of(f"{block} size", "length")
        self.declared[size] = "size_t"
        self.read.add(size)
        self._program_sizes[block] = ops.Constant(file.size, size)
        return f"{self._target(block)} = repro_program_file({string(file.path)}, &{size});"

    def heading(self, step: ops.Step, position: int | None = None) -> list[str]:
        """Returns the statements that start a step, or that go back to its `position` to judge it."""
        position = self.position if position is None else position
        names = [name for name in step.names if name != place(step) or name.startswith("#")]
        self._counted = position
        lines = [f"STEP({position}, {', '.join(map(string, [place(step), *names]))});"]
        return lines + [f"repro_timeout({real(step.timeout)});"] * (step.timeout != self.plan.timeout)

    def resume(self) -> None:
        """Goes on with a step, after the steps inside it have been printed elsewhere."""
        self._counted = None

    def _operation(self, op: ops.Op) -> Iterator[str]:
        number, self.position = self.position, self.position + 1
        match op:
            case ops.Call():
                yield from self._count(number)
                yield from self._call(with_measured_lengths(op, self._program_sizes))
                if op.on_success:
                    self._counted = None
            case ops.Check():
                yield from self._check(op, number)
            case ops.When():
                yield from self._when(op)
                self._counted = None
            case ops.Unset(name):
                yield f"{self._target(name)} = NULL;"
            case _:
                yield from self._count(number)
                yield self._host_statement(op)

    def _count(self, number: int) -> list[str]:
        """Returns what must come before a statement that the runtime counts, for it to get this number."""
        is_counted, self._counted = self._counted == number, number + 1
        return [] if is_counted else [f"OPERATION({number});"]

    def _host_statement(self, op: ops.Op) -> str:
        match op:
            case ops.Allocate():
                return self._allocate(op)
            case ops.Store(target, data) if data.source == _POISON and data.type is BYTE:
                return f"repro_poison({self._scalar(target)}, {data.size});"
            case ops.Store(target, data):
                return f"repro_store({self._scalar(target)}, {spell_data(data, self.files, target.name)});"
            case ops.CopyRows(rows, packed, to_image):
                numbers = rows.width, rows.count, rows.slices, rows.row_pitch, rows.slice_pitch
                shape = ", ".join([self._scalar(rows.start), *map(self._number, numbers)])
                direction = "to" if to_image else "from"
                return f"repro_copy_{direction}_rows((repro_rows){{{shape}}}, {self._scalar(packed)});"
            case ops.CheckText(subject, source, capacity, expected, whole):
                relation = "REPRO_EQUALS" if whole else "REPRO_CONTAINS"
                arguments = [string(subject), self._scalar(source), str(capacity), relation, string(expected)]
                return f"repro_expect_text({', '.join(arguments)});"
            case ops.Called(name, registrations, times, status):
                words = {None: "REPRO_ANY_STATUS", ops.FAILED: "REPRO_ANY_ERROR"}
                wanted = words[status] if not isinstance(status, int) else integer(status)
                arguments = [self.name(name), string(name), integer(registrations), integer(times), wanted]
                return f"repro_expect_calls({', '.join(arguments)});"
            case ops.CheckNumber(subject, name, relation, bound):
                is_signed = scalar_name(self.plan.variables[name]) == "int"
                actual = self._number(ops.Variable(name))
                arguments = [string(subject), actual, f"REPRO_{relation.upper()}", self._number(bound)]
                return f"repro_expect_{'signed' if is_signed else 'unsigned'}({', '.join(arguments)});"
        raise AssertionError(f"{op} is no work on host memory")

    def _allocate(self, block: ops.Allocate) -> str:
        if block.data is None:
            return f"{self._target(block.name)} = repro_poisoned_memory({block.size});"
        return f"{self._target(block.name)} = repro_memory({spell_data(block.data, self.files, block.name)});"

    def _check(self, check: ops.Check, number: int) -> Iterator[str]:
        when = "_at_end" * check.deferred
        if check.key in self.recorded:
            size = check.count * check.type.size
            yield from self._count(number)
            yield f"repro_save_values{when}({self._scalar(check.source)}, {size}, {string(check.key)});"
        if check.expect not in (None, ops.FromVariant(self.variant or "")):
            for signature, got in check.known_bad_values:
                yield f"repro_known_bad_values({signature}, {spell_data(got, self.files, 'observed')});"
            if isinstance(check.expect, ops.FromVariant):
                origin = f"{string(check.expect.name)}, {string(check.key)}"
                expected = f'repro_saved_values("{check.type.name}", {check.count}, {origin})'
            elif isinstance(check.expect, ops.FromAnswers):
                numbers = ", ".join(
                    f"(cl_{check.type.name}){self._number(item)}" for item in check.expect.numbers
                )
                maker = "fill" if len(check.expect.numbers) == 1 else "values"
                values = f"(cl_{check.type.name}[]){{{numbers}}}"
                expected = f'repro_{maker}("{check.type.name}", {check.count}, {values})'
            else:
                expected = spell_data(check.expect, self.files, f"expected {check.key}")
            bounds = spell_tolerance(check.tolerance, check.type, self.files)
            arguments = self._scalar(check.source), expected, bounds
            yield from self._count(number)
            yield f"repro_expect{when}({', '.join(arguments)});"

    def _call(self, call: ops.Call) -> Iterator[str]:
        before, invocation, after = self._invocation(call)
        supervised = self._supervised(call, invocation)
        if call.accept != ops.SUCCESS:
            before.append(f"RETURNS({', '.join(map(error_name, call.accept))});")
        is_build = function(call.function).action is Action.BUILD
        devices = ops.arguments_of(call)["device_list"] if is_build else None
        if isinstance(devices, ops.Array) and devices != _SELECTED_DEVICE:
            listed = ", ".join(
                self._scalar(item, "cl_device_id") for item in devices.items if not isinstance(item, ops.Text)
            )
            before.append(f"repro_build_logs_of((cl_device_id[]){{{listed or '0'}}}, {len(devices.items)});")
        has_locals = bool(after)  # room for answers, which is copied out after the call
        if after and (call.stop or call.on_success):
            before.append(f"int repro_succeeded = {supervised};")
            before, after, supervised = before + after, [], "repro_succeeded"
        if call.stop:
            lines = [f"if (!{supervised})", *indented(["repro_stop();"]), *self.statements(call.on_success)]
        elif call.on_success:
            lines = braced(f"if ({supervised})", self.statements(call.on_success))
        else:
            lines = [f"{supervised};"]
        lines = before + lines + after
        yield from braced("", lines) if has_locals else lines
        if optional := optional_handles(call):
            yield self._may_stay_null(optional)

    def _may_stay_null(self, optional: OptionalHandles) -> str:
        names = optional.listed or optional.on_error
        promised = "1" if optional.listed else str(len(names))
        if optional.listed and optional.count_name:
            promised = self.name(optional.count_name) + f" / {optional.count_unit}" * (
                optional.count_unit > 1
            )
        handles = (f"{{{string(name)}, {self.name(name)}}}" for name in names)
        return f"MAY_STAY_NULL({promised}, {', '.join(handles)});"

    def _supervised(self, call: ops.Call, text: str) -> str:
        """Returns the call's text inside the macro that supervises it."""
        row = function(call.function)
        is_build = row.action is Action.BUILD
        if row.returns == "void":
            return f"CALL_VOID({text})"
        if row.returns == "cl_int":
            built = ops.arguments_of(call)[row.name_of(Role.SUBJECT)] if is_build else None
            return (
                f"BUILD({self.name(built.name)}, {text})"
                if isinstance(built, ops.Variable)
                else f"CALL({text})"
            )
        assert call.result is not None, call
        self.written.add(call.result)
        macro = "LINK" if is_build else "MAKE"
        return (
            f"{macro if ops.Status() in call.args else 'MAKE_OR_NULL'}({self._target(call.result)}, {text})"
        )
