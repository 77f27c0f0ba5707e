"""Cuts a plan down to its builds, for a device that has a compiler and nothing else."""

from collections.abc import Iterable
from dataclasses import replace

from clrepro.opencl.functions import BUILDS, Action, function
from clrepro.plan import ops
from clrepro.plan.constants import constant

_DEVICE = ops.Variable("device")
_OFFLINE = (
    constant("CL_CONTEXT_PLATFORM"),
    ops.Variable("platform"),
    constant("CL_CONTEXT_OFFLINE_DEVICES_AMD"),
)
_CONTEXT_ARGUMENTS = (
    ops.Array("cl_context_properties", (*_OFFLINE, 1, 0)),
    1,
    ops.Array("cl_device_id", (_DEVICE,)),
    None,
    None,
    ops.Status(),
)
# An offline device takes any binary without loading it, which would say nothing.
_NOT_COMPILED = ("clCreateProgramWithBinary", "clCreateProgramWithBuiltInKernels")


def builds_only(plan: ops.Plan, abilities: frozenset[str]) -> ops.Plan:
    """Returns a plan that only builds the programs. Each operation keeps its position."""
    return replace(plan, steps=_Cutter(abilities).steps(plan.steps), is_concurrent=False, is_measured=False)


def build_positions(plan: ops.Plan) -> dict[int, ops.Step]:
    """Returns the position and the step of each call that builds, compiles or links."""
    return {
        position: step
        for position, (step, op) in enumerate(ops.walk(plan.steps))
        if isinstance(op, ops.Call) and op.function in BUILDS
    }


def _idle(inner: Iterable[ops.Op] = ()) -> ops.Op:
    """Returns an operation that does nothing, since there always is a device."""
    return ops.When(_DEVICE.name, False, tuple(_idle() for _ in ops.flatten(inner)))


class _Cutter:
    def __init__(self, abilities: frozenset[str]) -> None:
        self._abilities = abilities
        self._unset: set[str] = set()  # variables that a call which is left out would have set or written to

    def steps(self, steps: Iterable[ops.Step]) -> tuple[ops.Step, ...]:
        return tuple(replace(step, ops=tuple(map(self._op, step.ops))) for step in steps)

    def _op(self, op: ops.Op) -> ops.Op:
        match op:
            case ops.Call():
                return self._call(op)
            case ops.Loop():
                body = self.steps(op.steps)
                has_calls = any(isinstance(inner, ops.Call) for _, inner in ops.walk(body))
                return ops.Loop(op.count if has_calls else 1, body)
            case ops.Threads() | ops.Callback():
                return ops.Loop(1, self.steps(ops.inner_steps(op)))
            case ops.When():
                return replace(op, ops=tuple(map(self._op, op.ops)))
            case ops.Allocate() | ops.Unset():
                return op
            case ops.Store() if op.target.name not in self._unset:
                return op
        return _idle()

    def _call(self, call: ops.Call) -> ops.Op:
        row = function(call.function)
        if row.returns == "cl_context" and 0 in call.accept:
            call = replace(call, function="clCreateContext", args=_CONTEXT_ARGUMENTS)
        elif not self._can_compile_with(call):
            self._leave_out(call)
            return _idle(call.on_success)
        return replace(call, on_success=tuple(map(self._op, call.on_success)))

    def _can_compile_with(self, call: ops.Call) -> bool:
        row = function(call.function)
        is_for_compiler = (
            row.returns == "cl_program"
            or row.action is Action.BUILD
            or (row.action is Action.CONFIGURE and row.parameters[0].ctype == "cl_program")
        )
        used = {variable.name for value in call.args for variable in ops.variables_in(value)}
        is_possible = row.ability in (None, *self._abilities) and not used & self._unset
        return is_for_compiler and is_possible and call.function not in _NOT_COMPILED

    def _leave_out(self, call: ops.Call) -> None:
        self._unset.update([call.result] if call.result else [])
        for parameter, value in zip(function(call.function).parameters, call.args, strict=True):
            if isinstance(value, ops.Out):
                self._unset.update(value.names)
            elif parameter.is_pointer and not parameter.const:
                self._unset.update(variable.name for variable in ops.variables_in(value))
