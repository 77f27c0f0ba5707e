"""Runs a plan. Each operation becomes a closure first, so that a long loop interprets nothing."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import count
from operator import itemgetter
from typing import Any

from clrepro.data.types import BYTE
from clrepro.data.values import Data, Fill
from clrepro.machine.device import Device, version_of
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import function
from clrepro.plan import ops
from clrepro.plan.unfilled import OptionalHandles, optional_handles
from clrepro.results import messages
from clrepro.results.record import Ending, Record
from clrepro.worker.calls import Caller
from clrepro.worker.checks import Checker, RunEnded, check_number, check_text, unjudged, wrong_answer
from clrepro.worker.discovery import answer_bytes, as_text
from clrepro.worker.driver import Driver
from clrepro.worker.memory import allocate, view
from clrepro.worker.protocol import Job, at_progress

Action = Callable[[], None]
_Deferred = tuple[int, ops.Check, int, list[int]]  # its turn, the check, its address and the progress words


class Execution:
    """One run of a job. `reply` sends the parent what it must know even if the run then crashes."""

    def __init__(
        self,
        job: Job,
        driver: Driver,
        device: Device,
        handles: tuple[int, int],
        progress: Any,
        reply: Callable[..., None],
    ) -> None:
        self._reply = reply
        self.job, self.driver, self.device, self.progress = job, driver, device, progress
        self.variables = dict.fromkeys(job.plan.variables, 0) | {"platform": handles[0], "device": handles[1]}
        self.caller, self.checker = Caller(self.variables), Checker(job, self.variables)
        self.function = cache(self._function)
        self._deferred: dict[int, list[_Deferred]] = {}  # by the check's position
        self._turns = count()
        self._has_failed_check = False  # a deferred one, after which the run goes on
        self._optional_names: set[str] = set()  # handles that some call need not fill in
        self._unfilled: set[str] = set()  # those that it has not
        self._unfilled_use: dict[str, Any] = {}
        self.failed_call: ops.Call | None = None
        self.has_accepted_error = False
        self._position, self._depth = -1, 0
        for block in job.plan.memory:
            self._allocate(block)
        self.actions = self._steps(job.plan.steps)

    def run(self) -> None:
        for action in self.actions:
            action()

    def check_deferred(self) -> None:
        """Makes the deferred checks that are left after the last step."""
        self._check_due([(position, 0) for position in self._deferred])
        if not self._has_failed_check:
            self.checker.refuse_leftovers()

    def _check_due(self, due: Iterable[tuple[int, int]]) -> None:
        """Makes deferred checks, except the given number of latest rounds. The run goes on if one fails."""
        checks: list[_Deferred] = []
        for position, lag in due:
            waiting = self._deferred.get(position, [])
            checks += waiting[: len(waiting) - lag]
            del waiting[: len(waiting) - lag]
        here = self.progress.tolist()
        try:
            for _, check, address, place in (
                () if self._has_failed_check else sorted(checks, key=itemgetter(0))
            ):
                self._move_to(place)
                self.checker.check(check, address)
        except RunEnded as ended:
            self._has_failed_check = True
            self._reply(earlier=self.placed(ended.record).to_json())
        self._move_to(here)

    def _move_to(self, words: list[int]) -> None:
        for word, value in enumerate(words):
            self.progress[word] = value

    def placed(self, record: Record) -> Record:
        """Returns the record with the place that the run has reached."""
        return replace(at_progress(record, self.progress), **self._unfilled_use)

    def build_log(self) -> str:
        """Returns the log of the build that failed.

        It is asked for only now, when further calls can no longer change the verdict.
        """
        assert self.failed_call is not None
        call = self.failed_call
        arguments = ops.arguments_of(call)
        subject = ops.Variable(call.result) if call.result else arguments["program"]
        program = self.caller.number(subject) if isinstance(subject, ops.Scalar) else 0
        listed = arguments["device_list"].items if isinstance(arguments["device_list"], ops.Array) else ()
        devices = [self.caller.number(device) for device in listed] or [self.variables["device"]]
        getter, query = self.function("clGetProgramBuildInfo"), VALUES["CL_PROGRAM_BUILD_LOG"]
        return "\n".join(
            as_text(answer_bytes(getter, program, device, query)) for device in devices if program
        )

    def _function(self, name: str) -> Callable[..., Any] | None:
        if function(name).extension:
            from clrepro.worker.extensions import extension_function

            handles = self.variables["platform"], self.variables["device"]
            return extension_function(self.driver, self.device, handles, function(name))
        # An older driver's table ends before the slot, so the version is looked at first.
        if function(name).since > max(version_of(self.device.platform_version), (1, 0)):
            return None
        return self.driver.function(self.variables["platform"], name, not function(name).may_be_null)

    def _steps(self, steps: Iterable[ops.Step]) -> list[Action]:
        return [self._action(op) for step in steps for op in step.ops]

    def _action(self, op: ops.Op) -> Action:
        self._position += 1  # in the order of `ops.walk`
        position, progress = self._position, self.progress
        if isinstance(op, ops.Call):
            return self._call(op, position)
        work = self._host_work(op)

        def action() -> None:
            progress[0] = position
            work()

        return action

    def _call(self, call: ops.Call, position: int) -> Action:
        target, progress = self.function(call.function), self.progress
        make = self.caller.prepare(call, target or _missing_function(call.function))
        if self._optional_names:
            make = self._noting_unfilled_use(make, call, position)
        if optional := optional_handles(call):
            self._optional_names.update(optional.on_error, optional.listed)
        dependents = [self._action(op) for op in call.on_success]
        due = self.job.due_checks.get(position)

        def handle_code(code: int) -> None:
            if code not in call.accept:
                self.failed_call = call
                raise RunEnded(Record(Ending.ERROR, code=code))
            if code and call.stop:
                raise RunEnded(Record(Ending.STOPPED, code=code))
            self.has_accepted_error |= code != 0
            if optional:
                self._note_unfilled(optional, code)
            if due and not code:
                self._check_due(due)
            for dependent in () if code else dependents:
                dependent()

        is_plain = call.accept == ops.SUCCESS and not (dependents or optional or due)

        def action() -> None:
            progress[0] = position
            if (code := make()) or not is_plain:
                handle_code(code)

        return action

    def _note_unfilled(self, optional: OptionalHandles, code: int) -> None:
        """Notes which handles the call that has just returned was free to leave NULL."""
        variables, listed = self.variables, optional.listed
        self._unfilled.difference_update(optional.on_error, listed)
        # Where the spec does not ask for the count, success promises one entry.
        promised = variables[optional.count_name] // optional.count_unit if optional.count_name else 1
        if code:
            self._unfilled.update(optional.on_error)
        elif all(variables[name] for name in listed[:promised]):
            self._unfilled.update(listed[promised:])

    def _noting_unfilled_use(
        self, make: Callable[[], int], call: ops.Call, position: int
    ) -> Callable[[], int]:
        passed = (variable.name for value in call.args for variable in ops.variables_in(value))
        names = [name for name in passed if name in self._optional_names]

        def note_and_make() -> int:
            for name in names:
                if name in self._unfilled and not self.variables[name] and not self._unfilled_use:
                    self._unfilled_use = {"unfilled_position": position, "unfilled_name": name}
                    self._reply(unfilled=self._unfilled_use)
            return make()

        return note_and_make if names else make

    def _host_work(self, op: ops.Op) -> Action:
        variables = self.variables
        match op:
            case ops.Loop():
                return self._loop(op)
            case ops.When():
                return self._when(op)
            case ops.Unset():
                return lambda: variables.update({op.name: 0})
            case ops.Allocate():
                return lambda: self._allocate(op)
            case ops.Store():
                return lambda: self.checker.store(self._address(op.target), op.data)
            case ops.CopyRows():
                return lambda: self._copy_rows(op)
            case ops.Check() if op.expect is None and op.key not in self.job.record:
                return lambda: None
            case ops.Check() if op.deferred:
                waiting = self._deferred[self._position] = []
                return lambda: waiting.append(
                    (next(self._turns), op, self._address(op.source), self.progress.tolist())
                )
            case ops.Check():
                return lambda: self.checker.check(op, self._address(op.source))
            case ops.CheckText():
                return lambda: check_text(op, self._address(op.source))
            case ops.CheckNumber():
                return lambda: check_number(op, variables[op.name], self.caller.number(op.expected))
        raise AssertionError(op)

    def _loop(self, loop: ops.Loop) -> Action:
        self._depth += 1
        word, progress, body = self._depth, self.progress, self._steps(loop.steps)
        self._depth -= 1

        def repeat() -> None:
            for number in range(1, loop.count + 1):
                progress[word] = number
                for action in body:
                    action()
            progress[word] = 0

        return repeat

    def _when(self, when: ops.When) -> Action:
        body, variables = [self._action(op) for op in when.ops], self.variables

        def conditional() -> None:
            if bool(variables[when.name]) == when.is_set:
                for action in body:
                    action()

        return conditional

    def _allocate(self, block: ops.Allocate) -> None:
        self.variables[block.name] = address = allocate(block.size)
        self.checker.store(address, block.data or Data(BYTE, block.size, Fill(bytes([ops.POISON]))))

    def _copy_rows(self, copy: ops.CopyRows) -> None:
        rows = copy.rows
        start, packed = self._address(rows.start), self._address(copy.packed)
        row_pitch, slice_pitch = map(self.caller.number, (rows.row_pitch, rows.slice_pitch))
        for number in range(rows.count * rows.slices):
            layer, row = divmod(number, rows.count)
            mapped = view((start + layer * slice_pitch + row * row_pitch) % 2**64, rows.width)
            unpadded = view(packed + number * rows.width, rows.width)
            target, source = (mapped, unpadded) if copy.to_image else (unpadded, mapped)
            target[:] = source

    def _address(self, variable: ops.Variable) -> int:
        if self.variables[variable.name]:
            return self.caller.number(variable)
        if self.has_accepted_error:
            raise unjudged(messages.NULL_AFTER_ACCEPTED_ERROR.format(name=variable.name))
        raise wrong_answer(variable.name, "an address", "NULL")


def _missing_function(name: str) -> Callable[..., Any]:
    def refuse(*_: int) -> None:
        raise unjudged(messages.FUNCTION_MISSING.format(function=name))

    return refuse
