"""Changes a plan so that a good driver runs it to its end, and records the memory around its launches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from clrepro import limits
from clrepro.analysis.stream import Memory
from clrepro.data.types import BYTE
from clrepro.data.values import Data, Fill
from clrepro.isolate.launches import Launch, View
from clrepro.isolate.pool import Span
from clrepro.isolate.survey import Creation, Moment, Survey, Version
from clrepro.opencl.constants import ERRORS, VALUES
from clrepro.opencl.extensions import function_for
from clrepro.opencl.functions import Action, Role, function
from clrepro.plan import ops
from clrepro.plan.constants import known_value

AT_ONCE, AT_THE_END = "isolate@now", "isolate@end"  # the keys under which snapshots are recorded
READS = "isolate@reads"  # and the key of the spec's own reads
_ZEROS, _ROOM = "isolate@zeros", "isolate@room"
_ANY_CODE = (0, *(code for code in ERRORS.values() if code))
_HOST_RESTRICTIONS = VALUES["CL_MEM_HOST_WRITE_ONLY"] | VALUES["CL_MEM_HOST_NO_ACCESS"]
_MOST_ZEROED_BYTES = limits.GIB


class Snapshot(NamedTuple):
    key: str
    span: Span


@dataclass
class Snapshots:
    """Where the recording holds what one launch was given and what it left."""

    before: dict[View, Snapshot] = field(default_factory=dict)
    after: dict[View, Snapshot] = field(default_factory=dict)
    unwritten: set[View] = field(default_factory=set)  # nothing had written to these before it


class Instrumentation:
    """Makes the plan. New memory is zeroed in it, so that no bytes of the process's heap reach a spec."""

    def __init__(self, survey: Survey, launches: Sequence[Launch]) -> None:
        self.snapshots: dict[Launch, Snapshots] = {}
        self.records_reads = 0 < _read_bytes(survey.plan.steps) <= limits.ISOLATED_BYTES
        self._survey, self._is_in_read = survey, False
        self._launches = {survey.launches[launch].position: launch for launch in launches}
        self._positions = count()
        self._taken: dict[Version, Snapshot] = {}
        self._recorded = {AT_ONCE: 0, AT_THE_END: 0}
        self._blocks = {_ZEROS: 1, _ROOM: 1}  # the host memory that is added, with its size
        steps = self._steps(survey.plan.steps)
        blocks = (
            ops.Allocate(name, size, Data(BYTE, size, Fill(b"\0"))) for name, size in self._blocks.items()
        )
        self.plan = replace(
            survey.plan,
            variables=survey.plan.variables | dict.fromkeys(self._blocks, "void*"),
            memory=(*survey.plan.memory, *blocks),
            steps=steps,
        )

    def _steps(self, steps: Iterable[ops.Step]) -> tuple[ops.Step, ...]:
        changed = []
        for step in steps:
            self._is_in_read = self.records_reads and _enqueues(step)
            changed.append(ops.Step(step.names, step.label, step.where, step.timeout, self._ops(step.ops)))
        return tuple(changed)

    def _ops(self, operations: Iterable[ops.Op]) -> tuple[ops.Op, ...]:
        return tuple(changed for op in operations for changed in self._op(op, next(self._positions)))

    def _op(self, op: ops.Op, position: int) -> Iterable[ops.Op]:
        match op:
            case ops.Call():
                return self._call(op, position)
            case ops.Loop():
                return [ops.Loop(op.count, self._steps(op.steps))]
            case ops.When():
                return [replace(op, ops=self._ops(op.ops))]
            case ops.Check():  # its expected values may be the suspect driver's own
                return [replace(op, expect=None, key=READS if self._is_in_read else op.key)]
            case ops.CheckText() | ops.CheckNumber():
                return []
        return [op]

    def _call(self, call: ops.Call, position: int) -> Iterable[ops.Op]:
        if call.on_success:
            call = replace(call, on_success=self._ops(call.on_success))
        if 0 not in call.accept or function(call.function).action is Action.QUERY:
            return [replace(call, accept=_ANY_CODE, stop=False)]
        if launch := self._launches.get(position):
            return list(self._around_launch(call, launch, self._survey.launches[launch]))
        if creation := self._survey.creations.get(position):
            return self._creation(call, creation)
        return [call]

    def _creation(self, call: ops.Call, creation: Creation) -> list[ops.Op]:
        memory, called, values = creation.memory, function(call.function), ops.arguments_of(call)
        flags_name, host_name = called.name_of(Role.MEMORY_FLAGS), called.name_of(Role.HOST_MEMORY)
        flags = known_value(values.get(flags_name))
        can_zero = not memory.within and 0 < memory.size <= _MOST_ZEROED_BYTES and call.accept == ops.SUCCESS
        if memory.is_svm and can_zero and creation.queue and call.result:
            ends = ops.Variable(call.result), self._block(_ZEROS, memory.size)
            arguments = ops.Variable(creation.queue), 1, *ends, memory.size, 0, None, None
            return [call, ops.Call(function_for(memory.usm, "clEnqueueSVMMemcpy"), arguments)]
        if flags is None or memory.is_svm:
            return [call]
        flags &= ~_HOST_RESTRICTIONS
        if can_zero and host_name and values[host_name] is None and (memory.pixel_size or not memory.extent):
            flags |= VALUES["CL_MEM_COPY_HOST_PTR"]
            values[host_name] = self._block(_ZEROS, memory.size)
        return [replace(call, args=tuple((values | {flags_name: flags}).values()))]

    def _block(self, name: str, size: int) -> ops.Variable:
        self._blocks[name] = max(size, self._blocks.get(name, 0))
        return ops.Variable(name)

    def _around_launch(self, call: ops.Call, launch: Launch, moment: Moment) -> Iterator[ops.Op]:
        values = ops.arguments_of(call)
        snapshots = self.snapshots[launch] = Snapshots()
        for queue in moment.other_queues:  # the launch may wait for their commands
            yield ops.Call("clFlush", (ops.Variable(queue),), accept=_ANY_CODE)
        finish = [ops.Call("clFinish", (values["command_queue"],))] if moment.is_out_of_order else []
        yield from finish
        for view, version in zip(launch.views, moment.before, strict=True):
            yield from self._snapshot(version, values, moment.may_be_held)
            snapshots.before[view] = self._taken[version]
            if not (version[1] or view.memory.within):
                snapshots.unwritten.add(view)
        yield call
        yield from finish
        for view, version in zip(launch.outputs, moment.after, strict=True):
            yield from self._snapshot(version, values, moment.may_be_held)
            snapshots.after[view] = self._taken[version]

    def _snapshot(self, version: Version, launch: Mapping[str, ops.Value], is_held: bool) -> Iterator[ops.Op]:
        if version in self._taken:
            return
        memory, key = version[0], AT_THE_END if is_held else AT_ONCE
        room = self._block(f"{_ROOM}{len(self._taken)}" if is_held else _ROOM, memory.size)
        waits = launch["num_events_in_wait_list"], launch["event_wait_list"], None
        yield _read(memory, launch["command_queue"], int(not is_held), room, waits)
        yield ops.Check(key, room, BYTE, memory.size, None, deferred=is_held)
        self._taken[version] = Snapshot(key, Span(self._recorded[key], memory.size))
        self._recorded[key] += memory.size


def _enqueues(step: ops.Step) -> bool:
    """Returns whether a step makes a command, so that what it checks is no query's answer."""
    return any(type(op) is ops.Call and function(op.function).enqueues for op in ops.flatten(step.ops))


def _read_bytes(steps: Iterable[ops.Step]) -> int:
    """Returns how many bytes the steps' reads bring in all."""
    total = 0
    for step in steps:
        for op in ops.flatten(step.ops):
            if type(op) is ops.Loop:
                total += op.count * _read_bytes(op.steps)
            elif type(op) is ops.Check and _enqueues(step):
                total += op.count * op.type.size
    return total


def _read(
    memory: Memory, queue: ops.Value, blocking: int, room: ops.Variable, waits: tuple[ops.Value, ...]
) -> ops.Call:
    source = ops.Variable(memory.name)
    if memory.is_svm:
        return ops.Call(
            function_for(memory.usm, "clEnqueueSVMMemcpy"),
            (queue, blocking, room, source, memory.size, *waits),
        )
    if memory.extent:
        box = ops.Array("size_t", (0, 0, 0)), ops.Array("size_t", (*memory.extent, 1, 1)[:3])
        return ops.Call("clEnqueueReadImage", (queue, source, blocking, *box, 0, 0, room, *waits))
    return ops.Call("clEnqueueReadBuffer", (queue, source, blocking, 0, memory.size, room, *waits))
