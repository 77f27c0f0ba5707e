"""Runs a plan without a driver, as a stream of calls that `analysis` can answer questions about."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from clrepro.analysis.accesses import access_at, accesses_of, mapped_access
from clrepro.analysis.command_buffers import Recording, Recordings
from clrepro.analysis.creation import (
    describe_argument,
    describe_build,
    describe_exec_info,
    describe_object,
    indirect_arguments,
)
from clrepro.analysis.definedness import SURELY_UNDEFINED, Contents, Uncertainty
from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.lifetime import count_references, note_use
from clrepro.analysis.ordering import Command
from clrepro.analysis.source.reader import SpecHeaders
from clrepro.analysis.stream import (
    Access,
    Argument,
    Call,
    CLObject,
    Kernel,
    Mapping,
    Memory,
    Operation,
    Place,
    Program,
)
from clrepro.analysis.timeline import Timeline
from clrepro.data.values import Data, File, Raw
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role, function
from clrepro.opencl.types import HANDLES, STRUCTS
from clrepro.plan import ops
from clrepro.spec.files import Files, read

# Queries that give an object back, and the parameter by which their subject was made from it.
_ANSWERED_WITH = {
    VALUES[query]: parameter
    for parameter, queries in {
        "context": "CL_QUEUE_CONTEXT CL_MEM_CONTEXT CL_PROGRAM_CONTEXT CL_SAMPLER_CONTEXT",
        "command_queue": "CL_EVENT_COMMAND_QUEUE",
        "program": "CL_KERNEL_PROGRAM",
        "buffer": "CL_MEM_ASSOCIATED_MEMOBJECT",
    }.items()
    for query in queries.split()
}


@dataclass(eq=False, slots=True)
class HostBlock(Memory):
    """Host memory that the plan allocates."""

    data: Data | None = None


class LoopRun(NamedTuple):
    """One run of a loop, with all its rounds."""

    number: int
    position: int
    rounds: int


class Site(NamedTuple):
    """Where in the plan an operation comes from."""

    step: ops.Step
    position: int  # in the order of `ops.walk`
    op: ops.Op
    loops: tuple[LoopRun, ...]  # those around it, the outermost first
    stands_for_more: bool  # its round also stands for the rounds that are not simulated

    @property
    def earliest_after(self) -> int:
        """The first position that can run after this one, which in a loop is the loop's start."""
        return self.loops[0].position if self.loops else self.position


class Simulation:
    """Two rounds of a loop show all that one round leaves to the next, so the others are extrapolated."""

    def __init__(
        self,
        plan: ops.Plan,
        files: Files | None,
        hidden_state: Callable[[Call], Iterable[Access]] | None = None,
    ) -> None:
        """Without `files`, no source is read. `hidden_state` gives further accesses of each launch."""
        self.plan, self.timeline = plan, Timeline()
        self.objects: dict[str, CLObject] = {}  # what each variable holds now
        self.sites: dict[Operation, Site] = {}  # in the order of the plan
        self.completed: list[Command] = []  # what the latest operation showed to be complete
        self.recordings = Recordings()
        self._files, self._hidden_state = files, hidden_state
        self._blocks: list[HostBlock] = []
        self._svm: list[Memory] = []
        self._svm_maps: dict[Place, list[Mapping]] = {}
        self._deferred: list[Operation] = []
        self._reference_changes: list[tuple[CLObject, int, Call]] = []
        self._used: list[CLObject] = []
        self._position, self._loop_numbers = 0, count()
        self._loops: tuple[LoopRun, ...] = ()
        self._is_later_round = self._stands_for_more = False
        for block in plan.memory:
            self._allocate(block)

    @property
    def hazards(self) -> list[Hazard]:
        return self.timeline.hazards

    def operations(self) -> Iterator[tuple[Site, Operation]]:
        """Runs the plan, and yields each operation once its effects have been applied."""
        for step in self.plan.steps:
            yield from self._run(step, step.ops)
        self._used = []
        for check in self._deferred:
            yield self._follow(self.sites[check], check)
        self.timeline.close()

    def run(self) -> "Simulation":
        """Runs the whole plan."""
        for _ in self.operations():
            pass
        return self

    def scheduled(self) -> Iterator[tuple[Operation, Contents]]:
        """Yields the operations of a finished run in the order of running, each with the memory it meets."""
        contents = Contents()
        for block in self._blocks:
            contents.allocate(block, Uncertainty.NONE if block.data else Uncertainty.UNWRITTEN)
        written_in_loops = {
            (site.loops[0], access.root)
            for operation, site in self.sites.items()
            for access in (accesses_of(operation) if site.loops else ())
            if access.writes
        }
        for operation in self.timeline.schedule:
            yield operation, contents
            if isinstance(operation, Call) and operation.code:
                continue
            contents.follow(operation)
            site, accesses = self.sites[operation], accesses_of(operation)
            # A round that is not simulated may copy what this one has only just defined.
            if (
                site.stands_for_more
                and len(accesses) == 2
                and (site.loops[0], accesses[0].root) in written_in_loops
            ):
                target = accesses[1]
                if target.writes and target.is_exact and contents.of(target) & SURELY_UNDEFINED:
                    contents.write(target, Uncertainty.PERHAPS_UNWRITTEN)

    def _run(self, step: ops.Step, operations: Iterable[ops.Op]) -> Iterator[tuple[Site, Operation]]:
        for op in operations:
            site = Site(step, self._position, op, self._loops, self._stands_for_more)
            self._position += 1
            self._used = []
            match op:
                case ops.Call():
                    call = self._call(op)
                    yield self._follow(site, call)
                    if op.on_success:
                        yield from self._run_if(not call.code, step, op.on_success)
                case ops.Loop():
                    yield from self._loop(op, site.position)
                case ops.Threads() | ops.Callback():
                    for inner in ops.inner_steps(op):
                        yield from self._run(inner, inner.ops)
                case ops.When():
                    yield from self._run_if((op.name in self.objects) == op.is_set, step, op.ops)
                case ops.Unset():
                    self.objects.pop(op.name, None)
                case ops.Allocate():
                    self._allocate(op)
                case ops.Check() if op.expect is None:
                    pass
                case ops.Check() if op.deferred:
                    check = Operation(accesses=self._host_accesses(op))
                    self.sites[check] = site
                    self._deferred.append(check)
                case _:
                    yield self._follow(site, Operation(accesses=self._host_accesses(op)))

    def _run_if(
        self, holds: bool, step: ops.Step, body: Iterable[ops.Op]
    ) -> Iterator[tuple[Site, Operation]]:
        if holds:
            yield from self._run(step, body)
        else:
            self._position += sum(1 for _ in ops.flatten(body))

    def _loop(self, loop: ops.Loop, position: int) -> Iterator[tuple[Site, Operation]]:
        outer = self._loops, self._is_later_round, self._stands_for_more
        self._loops = (*self._loops, LoopRun(next(self._loop_numbers), position, loop.count))
        # One round will do in an outer loop's second round, or nested loops would take exponential time.
        rounds = min(loop.count, 1 if self._is_later_round else 2)
        for number in range(1, rounds + 1):
            self._position, first_change = position + 1, len(self._reference_changes)
            self._is_later_round |= number > 1
            self._stands_for_more |= number == rounds < loop.count
            for step in loop.steps:
                yield from self._run(step, step.ops)
        self._extrapolate(self._reference_changes[first_change:], loop.count - rounds)
        self._loops, self._is_later_round, self._stands_for_more = outer

    def _extrapolate(self, changes: list[tuple[CLObject, int, Call]], rounds: int) -> None:
        """Applies one round's retains and releases again, to the objects that every round uses."""
        last_calls = {}
        for counted, change, call in changes if rounds else ():
            site = self.sites.get(counted.origin) if counted.origin else None
            if self.objects.get(counted.name) is counted and not (site and self._loops[-1] in site.loops):
                counted.references += change * rounds
                self._reference_changes.append((counted, change * rounds, call))
                last_calls[counted] = call
        for counted, call in last_calls.items():
            if counted.references < 0:
                self.hazards.append(Hazard(HazardKind.RELEASED, call, None, counted))

    def _follow(self, site: Site, operation: Operation) -> tuple[Site, Operation]:
        self.sites[operation] = site
        for used in self._used:
            if note_use(used):
                self.hazards.append(Hazard(HazardKind.RELEASED, operation, None, used))
        if isinstance(operation, Call):
            for counted, change in count_references(operation):
                self._reference_changes.append((counted, change, operation))
        self.completed = self.timeline.follow(operation)
        return site, operation

    def _allocate(self, block: ops.Allocate) -> None:
        made = HostBlock("void*", name=block.name, is_counted=False, size=block.size, data=block.data)
        self.objects[block.name] = made
        self._blocks.append(made)

    def _host_accesses(self, op: ops.Op) -> list[Access]:
        match op:
            case ops.Store():
                return self._at(op.target, True, op.data.size)
            case ops.Check():
                return self._at(op.source, False, op.count * op.type.size)
            case ops.CopyRows():
                packed = self._at(op.packed, not op.to_image, op.rows.size)
                return [*self._at(op.rows.start, op.to_image, op.rows.size), *packed]
        return []

    def _at(self, address: ops.Variable, writes: bool, size: int) -> list[Access]:
        place, held = self._value(address), self.objects.get(address.name)
        if not isinstance(place, Place):
            return []
        access = access_at(place, writes, size)
        if isinstance(held, Mapping):
            access = access._replace(box=mapped_access(held, writes)[0].box)
        return [access]

    def _value(self, value: ops.Value) -> Any:
        """Returns a plan's value in the form that `stream.Call` describes."""
        if value is None or isinstance(value, int):
            return value
        match value:
            case ops.Variable():
                held = self.objects.get(value.name)
                if held is None:
                    return None
                self._used.append(held)
                if held.ctype != "void*":
                    return held
                if isinstance(held, Mapping):
                    return held.place and Place(held.place.memory, held.place.offset + value.offset)
                return Place(held, value.offset) if isinstance(held, Memory) else None
            case ops.Constant():
                return value.value
            case ops.Array():
                items = list(map(self._value, value.items))
                return tuple(items) if value.ctype == "size_t" else items
            case ops.Text() | ops.Bytes():
                return value.content
            case ops.Struct():
                return dict(zip(STRUCTS[value.ctype], map(self._value, value.fields), strict=True))
        return None

    def _call(self, op: ops.Call) -> Call:
        called = function(op.function)
        values = dict(zip(called.parameter_names, map(self._value, op.args), strict=True))
        call = Call(called, values, code=0 if 0 in op.accept else op.accept[0])
        if call.code:
            return call
        action = called.action
        if action is Action.SET_ARGUMENT:
            self._bind(call)
            return call
        subject = call.get(Role.SUBJECT)
        if action is Action.LAUNCH and isinstance(subject, Kernel):
            self._launch(call, subject)
        elif action is Action.UNMAP:
            self._unmap(call, op)
        elif action is Action.SET_EXEC_INFO and isinstance(subject, Kernel):
            describe_exec_info(call, subject, self._text(call.get(Role.EXEC_INFO)) or None)
        elif action is Action.QUERY and Role.ADDRESS in called.by_role:  # which may well have been freed
            self._used = [used for used in self._used if not isinstance(used, Memory)]
        elif action is Action.BUILD:
            describe_build(call, SpecHeaders(self._files) if self._files else None)
        self._make_outputs(call, op)
        if subject and action in (Action.RECORD, Action.FINALIZE, Action.RUN_RECORDED):
            self._use_command_buffer(call, self.recordings[subject])
        return call

    def _use_command_buffer(self, call: Call, recording: Recording) -> None:
        if call.action is Action.FINALIZE:
            recording.finalize()
        elif call.action is Action.RECORD:
            command = recording.command_of(call)
            if isinstance(kernel := command.get(Role.SUBJECT), Kernel):
                self._launch(command, kernel)
            self.hazards.extend(recording.add(call, command))
        else:
            recording.run(call)
            # A command buffer keeps its kernels and buffers alive, but not SVM or USM.
            touched = (access for access in accesses_of(call) if not access.is_unlikely)
            self._used += dict.fromkeys(access.root for access in touched if access.root.is_svm)

    def _make_outputs(self, call: Call, op: ops.Call) -> None:
        for parameter, value in zip(call.function.parameter_names, op.args, strict=True):
            if isinstance(value, ops.Out) and value.ctype in (*HANDLES, "cl_sync_point_khr"):
                call.values[parameter] = [self._make(name, value.ctype, call) for name in value.names]
        if op.result and call.function.returns_object:
            call.result = self._make(op.result, call.function.returns, call)
        elif call.action is Action.MAP:  # of SVM, which keeps its address
            call.result = mapping = describe_object("void*", call)
            if isinstance(mapping, Mapping) and mapping.place:
                self._svm_maps.setdefault(mapping.place, []).append(mapping)

    def _make(self, name: str, ctype: str, call: Call) -> CLObject:
        if call.action is Action.QUERY:
            subject, parameter = call.get(Role.SUBJECT), _ANSWERED_WITH.get(call.get(Role.QUERY), "")
            made = (subject and subject.made_with(parameter)) or CLObject(
                ctype, is_counted=False, is_foreign=True
            )
        else:
            made = describe_object(ctype, call)
        if isinstance(made, Program) and call.values.get("strings"):
            lengths = call.values["lengths"] or ()
            texts = [self._text(text) for text in call.values["strings"]]
            cut = (text[: length or None] for text, length in zip(texts, lengths, strict=False))
            made.text = b"".join([*cut, *texts[len(lengths) :]])
        elif isinstance(made, Memory) and made.is_svm:
            self._svm.append(made)
        made.name = made.name or name
        self.objects[name] = made
        return made

    def _text(self, value: object) -> bytes:
        data = value.memory.data if isinstance(value, Place) and isinstance(value.memory, HostBlock) else None
        match data.source if data else value:
            case bytes() as content:
                return content
            case Raw(content=content):
                return content
            case File(path=path) if self._files:
                return read(self._files, path)
        return b""

    def _bind(self, call: Call) -> None:
        kernel, index, size = call.get(Role.SUBJECT), call.get(Role.INDEX), call.values.get("arg_size")
        if not isinstance(kernel, Kernel) or index is None:
            return
        value = call.get(Role.VALUE)
        if isinstance(value, list):
            value = value[0] or bytes(8)
        argument = Argument(kernel, index, size, call.get(Role.ADDRESS) or value)
        if isinstance(value, Place) and Role.VALUE in call.function.by_role and call.get(Role.VALUE) is value:
            argument.value, argument.is_lost = None, True  # the driver copies it from host memory
        describe_argument(argument)
        kernel.bound[index], call.bound = argument, (argument,)

    def _launch(self, call: Call, kernel: Kernel) -> None:
        call.bound = tuple(kernel.bound.values())
        self._used += filter(None, (argument.passed_object for argument in call.bound))
        if kernel.has_exec_info:
            call.bound += indirect_arguments(kernel, self._svm)
        if self._hidden_state:
            call.accesses = [*accesses_of(call), *self._hidden_state(call)]

    def _unmap(self, call: Call, op: ops.Call) -> None:
        parameter = call.function.name_of(Role.MAPPING)
        address, place = ops.arguments_of(op)[parameter], call.values[parameter]
        mapping = self.objects.get(address.name) if isinstance(address, ops.Variable) else None
        if not isinstance(mapping, Mapping) and self._svm_maps.get(place):
            mapping = self._svm_maps[place].pop()
        if isinstance(mapping, Mapping):
            call.values[parameter], mapping.unmap = mapping, call
