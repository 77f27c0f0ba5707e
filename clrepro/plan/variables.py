"""Knows what a plan's variables hold in a simulation, and turns operations into calls on those objects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from clrepro.analysis.accesses import access_at, accesses_of, mapped_access
from clrepro.analysis.command_buffers import Recording, Recordings
from clrepro.analysis.creation import (
    describe_argument,
    describe_build,
    describe_exec_info,
    describe_object,
    indirect_arguments,
)
from clrepro.analysis.hazards import Hazard
from clrepro.analysis.source.reader import SpecHeaders
from clrepro.analysis.stream import (
    Access,
    Argument,
    Call,
    CLObject,
    Kernel,
    Mapping,
    Memory,
    Place,
    Program,
)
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


class Variables:
    def __init__(
        self,
        files: Files | None,
        hidden_state: Callable[[Call], Iterable[Access]] | None,
        hazards: list[Hazard],
    ) -> None:
        self.objects: dict[str, CLObject] = {}  # what each variable holds now
        self.used: list[CLObject] = []  # those that operations have used since this was last emptied
        self._hazards = hazards
        self.recordings = Recordings()
        self._files, self._hidden_state = files, hidden_state
        self.blocks: list[HostBlock] = []
        self._svm: list[Memory] = []
        self._svm_maps: dict[Place, list[Mapping]] = {}

    def allocate(self, block: ops.Allocate) -> None:
        """Points a variable at new host memory."""
        made = HostBlock("void*", name=block.name, is_counted=False, size=block.size, data=block.data)
        self.objects[block.name] = made
        self.blocks.append(made)

    def host_accesses(self, op: ops.Op) -> list[Access]:
        """Returns the memory that an operation of the host touches."""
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
                self.used.append(held)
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

    def call(self, op: ops.Call) -> Call:
        """Returns the call that the operation makes now, and gives its outputs to their variables."""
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
            self.used = [used for used in self.used if not isinstance(used, Memory)]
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
            self._hazards.extend(recording.add(call, command))
        else:
            recording.run(call)
            # A command buffer keeps its kernels and buffers alive, but not SVM or USM.
            touched = (access for access in accesses_of(call) if not access.is_unlikely)
            self.used += dict.fromkeys(access.root for access in touched if access.root.is_svm)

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
        self.used += filter(None, (argument.passed_object for argument in call.bound))
        if kernel.reachable:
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
