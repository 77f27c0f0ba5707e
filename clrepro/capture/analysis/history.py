"""Follows one process's journal, and gives its calls with objects in place of handles."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from heapq import heappop, heappush

from clrepro.analysis.creation import describe_build, describe_object
from clrepro.analysis.lifetime import count_references, note_use, objects_in
from clrepro.analysis.stream import CLObject, Kernel, Mapping, Memory, Place, Program
from clrepro.capture.analysis import command_buffers, usm
from clrepro.capture.analysis.binaries import BinaryOrigins
from clrepro.capture.analysis.decoder import Decoder
from clrepro.capture.analysis.kernel_arguments import Arguments
from clrepro.capture.analysis.objects import (
    Blob,
    CapturedCall,
    CapturedCallback,
    ListedObject,
    finish_of,
    wait_for,
)
from clrepro.capture.analysis.pointers import holds_pointers
from clrepro.capture.analysis.queries import expected_answer, is_kept, query_name, reveals_completion
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.journal import (
    CALLED_BACK,
    DEVICE,
    DEVICE_WROTE,
    FOREIGN,
    HOST_WROTE,
    NOT_KEPT,
    Journal,
    JournalRecord,
)
from clrepro.capture.recording.wrappers import ArgumentEncoding, argument_encoding
from clrepro.opencl.constants import GROUPS, VALUES
from clrepro.opencl.functions import LAUNCHES, Action, Function, Parameter, Role, find_function, function
from clrepro.opencl.types import HANDLES

# An extension function that does one of these changes no memory that the capture follows.
_LEAVES_MEMORY_ALONE = frozenset(
    {Action.LIST, Action.CREATE, Action.RETAIN, Action.RELEASE, Action.QUERY, Action.CONFIGURE, Action.SHARE}
)
_QUESTIONS = (Action.LIST, Action.QUERY, Action.LOOK_UP)
_SETTINGS = (Action.SET_ARGUMENT, Action.SET_EXEC_INFO)
_SETS_ADDRESS = ("clSetKernelArgSVMPointer", "clSetKernelArgMemPointerINTEL")
_UNKNOWN_FUNCTION = Function("an unknown function", "unknown", "-", Action.OTHER_COMMAND)


@cache
def _filled_lists(called: Function) -> list[Parameter]:
    """Returns the parameters through which the function gives objects."""
    return [
        parameter
        for parameter in called.parameters
        if argument_encoding(called, parameter) is ArgumentEncoding.WRITTEN and parameter.element in HANDLES
    ]


class History:
    """The calls of one process, in the order in which they began."""

    def __init__(self, journal: Journal, caveats: Caveats, origins: BinaryOrigins) -> None:
        self.journal, self.caveats, self._origins = journal, caveats, origins
        self.calls: list[CapturedCall] = []
        self.questions: dict[str, None] = {}  # what it asked about platforms and devices, in order
        self.listings: list[CapturedCall] = []  # of platforms and devices; `calls` has the unfinished ones
        self._decoder = Decoder(journal)
        self._arguments = Arguments(self._decoder, caveats, self.calls)
        self._command_buffers = command_buffers.CommandBuffers(caveats)
        self._unsignalled: set[CLObject | None] = set()  # user events
        self._mappings: dict[int, list[Mapping]] = {}
        self._callbacks: dict[int, CapturedCallback] = {}  # by the layer's number for each
        self._running_callbacks: dict[int, list[int]] = {}  # by thread, the innermost last
        self._over: set[CLObject] = set()
        self._later: list[tuple[int, int, Callable[[], None]]] = []
        self._follow()
        self.calls[:] = usm.with_host_accesses_placed(self.calls)

    def polled(self) -> list[tuple[float, CLObject]]:
        """Returns the events that threads were still polling at the end, and since when."""
        found = [(since, self._decoder.objects.get(event)) for since, event in self.journal.header.waiting]
        return [(since, event) for since, event in found if event and not event.is_foreign]

    def _follow(self) -> None:
        later, arguments, journal = self._later, self._arguments, self.journal
        running_callbacks = self._running_callbacks
        for position, record in journal.records():
            while later and later[0][0] <= position:
                heappop(later)[2]()
            thread = record.thread if type(record) is JournalRecord else journal.setting_thread
            if running_callbacks and running_callbacks.get(thread):
                thread = running_callbacks[thread][-1]
            if thread != arguments.thread:
                arguments.switch_to(thread)
            if not isinstance(record, JournalRecord):
                arguments.take(record)
            elif (
                record.name in LAUNCHES
                and not record.code
                and (values := arguments.launches.get(record.words))
            ):
                launch = CapturedCall(
                    function(record.name), values, 0, thread, record.returned, began=position
                )
                arguments.attach(launch)
                self.calls.append(launch)
            elif record.name is FOREIGN:
                self._extension_call(record)
            elif record.name is CALLED_BACK:
                self._called_back(record)
            elif record.name is DEVICE:
                self._describe_device(record)
            elif record.name is HOST_WROTE or record.name is DEVICE_WROTE:
                self.calls += usm.host_access(record._replace(thread=thread), self._decoder, self.caveats)
            elif record.name in _SETS_ADDRESS and record.returned and not record.code:
                arguments.take(record.words)
            else:
                self._core(record)
        arguments.flush()
        arguments.flush_others()
        while later:
            heappop(later)[2]()

    def _when_returned(self, record: JournalRecord, learn: Callable[[], None]) -> None:
        """Puts off learning a handle: until the call returns, it may be that of an object being freed."""
        heappush(self._later, (record.returned, id(learn), learn))

    def _bind(self, record: JournalRecord, handle: int, made: CLObject) -> None:
        def learn() -> None:
            self._decoder.objects[handle] = made
            if made.ctype != "cl_event":
                self._arguments.forget()

        if handle in self._decoder.objects:
            self._when_returned(record, learn)
        else:
            learn()

    def _core(self, record: JournalRecord) -> None:
        called, values = function(record.name), self._decoder.values(record)
        call = CapturedCall(called, values, record.code, self._arguments.thread, record.returned)
        call.began, call.taken = record.position, record.taken
        if record.payload > NOT_KEPT:
            self.journal.size(record.payload)
            call.data = Blob(self.journal, record.payload)
        is_query, is_launch = called.action in _QUESTIONS, called.action is Action.LAUNCH
        if is_query and not self._keeps_query(record, call):
            return
        if self._decoder.unusable:
            self._drop_unknown_handles(call)
        if any(values[parameter.name] for parameter in called.parameters if parameter.is_callback):
            call.has_callback = True
            call.omitted |= called.needs_callback
        elif called.needs_callback:
            return
        if called.name == "clCreateKernelsInProgram" and self._create_kernels_by_name(record, call):
            return
        if is_launch:
            self._arguments.attach(call)
            if not (self._decoder.unusable or call.waits or call.get(Role.EVENT) is not None):
                self._arguments.launches[record.words] = values
        else:
            self._arguments.flush()
            if called.action in (Action.RELEASE, Action.CREATE):
                self._arguments.flush_others(list(objects_in(values.values())))
            if not is_query:
                self._interpret(record, call)
        self._make(record, call)
        self.calls.append(call)
        if called.returns == "cl_event" and not call.code:
            self._unsignalled.add(call.result)
        elif called.action is Action.SIGNAL:
            self._unsignalled.discard(call.get(Role.SUBJECT))

    def _create_kernels_by_name(self, record: JournalRecord, call: CapturedCall) -> bool:
        """Replaces the call by one for each kernel, since drivers list them in different orders."""
        listed, call.data = call.data, None
        names = (
            [self.journal.text(at).encode() for at in self.journal.numbers(listed.position)] if listed else []
        )
        if call.omitted or not names or not all(names) or len(names) != len(call.values["kernels"] or ()):
            return False
        if len(names) == 1:
            call.values["kernel_name"] = names[0]
            return False
        self.caveats.add("kernel order")
        self._arguments.flush()
        for name, handle in zip(names, call.values["kernels"], strict=True):
            values = {"program": call.values["program"], "kernel_name": name, "errcode_ret": NOT_KEPT}
            self.calls.append(made := replace(call, function=function("clCreateKernel"), values=values))
            made.result = describe_object("cl_kernel", made)
            self._bind(record, handle, made.result)
        return True

    def _keeps_query(self, record: JournalRecord, call: CapturedCall) -> bool:
        """Learns from a question to the driver, and returns whether the spec asks it too."""
        if call.action is Action.LIST:
            self.listings.append(call)
            if call.returned and not call.code:
                self._make(record, call)
                self.questions.setdefault(call.name, None)
            return not call.returned
        if call.data and isinstance(program := call.values.get("program"), Program):
            positions = [
                position for position in self.journal.numbers(call.data.position) if position > NOT_KEPT
            ]
            self._origins.remember(program, list(map(self.journal.blob, positions)))
        event = call.values.get("event")
        if event and not event.is_foreign and call.thread > 0 and reveals_completion(call):
            self._infer_wait(event, call.returned, call.thread)
        if call.returned and (self._decoder.unusable or not is_kept(call)):
            self.caveats.add("queries")
            if call.name in ("clGetPlatformInfo", "clGetDeviceInfo") and not call.code:
                self.questions.setdefault(query_name(call.name, call.values["param_name"]), None)
            return False
        call.keys = expected_answer(call)
        return True

    def _infer_wait(self, event: CLObject, position: int, thread: int) -> None:
        """Adds a wait where the application learnt, without waiting, that a command was over."""
        if event not in self._over:
            self._over.add(event)
            self._arguments.flush()
            self.calls.append(wait_for([event], position, thread))
            self.calls[-1].is_inferred = True

    def _drop_unknown_handles(self, call: CapturedCall) -> None:
        """Takes events that the spec cannot make from a wait list, and omits a call on other such objects."""
        if call.waits and call.code == 0:
            known, waits = (
                [event for event in call.waits if event and not event.is_foreign],
                call.function.by_role[Role.WAITS],
            )
            call.values[waits.name], call.values[waits.length or ""] = known or None, len(known)
            call.omitted |= not (known or Role.EVENT in call.function.by_role)  # it does nothing but wait
        for unusable in self._decoder.unusable:
            if unusable.is_foreign or call.code:
                self.caveats.add("unknown", call.name)
                call.omitted |= (
                    unusable.ctype != "cl_event" or call.code != 0 or unusable is call.get(Role.SUBJECT)
                )
            elif not unusable.is_used_after_release:
                note_use(unusable)
                if call.action is not Action.RETAIN:  # as of a context that its queue has kept alive
                    self.caveats.add("released", call.name)

    def _interpret(self, record: JournalRecord, call: CapturedCall) -> None:
        """Applies what a call does to the objects that it is given."""
        action, subject = call.action, call.get(Role.SUBJECT)
        if action is Action.UNMAP:
            self._unmap(record, call)
        elif action is Action.SET_ARGUMENT:
            self._arguments.describe_failure(record.words, call)
        elif action is Action.BUILD:
            directory = call.data.read().decode(errors="surrogateescape") if call.data else "."
            describe_build(call, self.journal.origin.build_folder(directory))
        elif action in command_buffers.ACTIONS:
            self._command_buffers.follow(call)
        elif int in map(type, _svm_addresses(call)):
            call.omitted = True
            self.caveats.add("fine" if call.code == 0 else "unknown", call.name)
        if call.code:
            return
        for counted, _ in count_references(call):
            if counted.references <= 0:
                self._decoder.released.append(record.words[0])
            if isinstance(counted, Memory) and counted.is_svm:
                counted.is_used_after_release = action is Action.FREE  # the command frees it later
                self._decoder.free(counted)
            elif counted.ctype not in ("cl_event", "void*"):
                self._arguments.forget()
        if action is Action.SET_CALLBACK and subject and call.taken:
            call.callback = self._callbacks[call.taken] = CapturedCallback(call, -call.taken)
        elif action is Action.SET_EXEC_INFO and isinstance(subject, Kernel):
            call.omitted |= not usm.keeps_exec_info(call, self._decoder)
            if call.omitted or isinstance(call.get(Role.EXEC_INFO), list):
                subject.has_exec_info = True
                self.caveats.add("pointers")
        elif call.data and action is not Action.BUILD and holds_pointers(self._decoder, call.data):
            self.caveats.add("pointers")
            call.is_incomplete = True

    def _unmap(self, record: JournalRecord, call: CapturedCall) -> None:
        parameter = call.function.name_of(Role.MAPPING)
        if open_maps := self._mappings.get(record.words[call.function.position(parameter) or 0]):
            call.values[parameter] = mapping = open_maps[-1] if call.code else open_maps.pop()
            call.omitted |= mapping.is_foreign
            mapping.unmap = mapping.unmap if call.code else call
        elif call.values[parameter] is not None:
            call.omitted = True
            self.caveats.add("unknown", call.name)

    def _make(self, record: JournalRecord, call: CapturedCall) -> None:
        """Describes the objects that the call gives, and learns their handles."""
        for parameter in _filled_lists(call.function):
            handles, ctype = call.values[parameter.name], parameter.element
            for at, handle in enumerate(handles or ()):
                handles[at] = made = self._found(handle, ctype, call) or describe_object(ctype, call)
                made.is_foreign = call.omitted and (ctype != "cl_event" or not _has_own_queue(call))
                self._bind(record, handle, made)
        address = record.result
        if isinstance(call.get(Role.MAPPED), Place):  # SVM keeps its address
            call.result = describe_object("void*", call)
            position = call.function.position(call.function.name_of(Role.MAPPED)) or 0
            address = 0 if call.code else record.words[position]
        elif call.function.returns_object:
            call.result = describe_object(call.function.returns, call)
        if not (call.result and address):
            return
        made = call.result
        made.is_foreign = call.omitted
        if isinstance(made, Mapping):
            self._when_returned(record, lambda: self._mappings.setdefault(address, []).append(made))
        elif isinstance(made, Memory) and made.is_svm:
            self._when_returned(record, lambda: self._decoder.allocate(address, made))
            self._arguments.forget()
        else:
            self._bind(record, address, made)
        if made.ctype == "cl_context":
            self._describe_context(call)
        elif isinstance(made, Program) and call.name == "clCreateProgramWithBinary":
            call.recipe = self._origins.find(call)
            made.facts = call.recipe.facts if call.recipe else made.facts

    def _found(self, handle: int, ctype: str, call: CapturedCall) -> CLObject | None:
        """Returns the platform or device that the call lists. Its origin is the first call that did."""
        if call.action is not Action.LIST:
            return None
        found = self._listed(handle, ctype)
        found.origin = found.origin or call
        return found

    def _listed(self, handle: int, ctype: str) -> CLObject:
        # Its name is never given again, like that of an object which is used after its release.
        listed = ListedObject(ctype, is_counted=False, is_used_after_release=True)
        return self._decoder.objects.setdefault(handle, listed)

    def _describe_device(self, note: JournalRecord) -> None:
        device = self._listed(note.words[0], "cl_device_id")
        if isinstance(device, ListedObject):  # a sub-device is made, not found
            device.device, platform = (
                self.journal.describe(note),
                self._listed(note.words[1], "cl_platform_id"),
            )
            if isinstance(platform, ListedObject):
                platform.device = device.device

    def _describe_context(self, call: CapturedCall) -> None:
        handles = self.journal.numbers(call.data.position) if call.data else ()
        found = call.values["found"] = [self._listed(handle, "cl_device_id") for handle in handles]
        if "device_type" in call.values:  # the application may get these from the context, and list none
            asked = {"platform": None, "device_type": call.values["device_type"], "num_entries": len(found)}
            listing = CapturedCall(
                function("clGetDeviceIDs"), asked | {"devices": found, "num_devices": None}
            )
            for device in found:
                device.origin = device.origin or listing
        known = {VALUES[name] for name in GROUPS["cl_context_properties"]}
        pairs = call.values["properties"] or []
        for at in range(len(pairs) - 2, -1, -2):
            if pairs[at] not in known and pairs[at + 1] > 1:
                self.caveats.add("properties", hex(pairs[at]))
                del pairs[at : at + 2]

    def _extension_call(self, record: JournalRecord) -> None:
        name, subject = self.journal.text(record.words[0]), self._decoder.objects.get(record.words[1])
        self.caveats.add("extensions", name)
        self._arguments.flush()
        self._when_returned(record, self._forget_released)
        row = find_function(name)
        called = row if row and not row.returns else _UNKNOWN_FUNCTION
        is_unknown = called is _UNKNOWN_FUNCTION
        if isinstance(subject, Kernel) and (is_unknown or called.action in _SETTINGS):
            subject.has_exec_info = True
        elif subject and subject.ctype == "cl_command_buffer_khr":
            self._command_buffers.incomplete.add(subject)
        if (is_unknown or called.action is Action.CREATE) and 2**16 < record.result < 2**63:
            self._bind(record, record.result, CLObject("foreign", is_foreign=True))
        if called.action not in _LEAVES_MEMORY_ALONE and called.action not in _SETTINGS:
            self.calls.append(CapturedCall(called, {}, omitted=True, is_opaque=True))
            # The application may learn from this command, or its event, that earlier ones are over.
            is_on_queue = subject and subject.ctype == "cl_command_queue" and not subject.is_foreign
            if subject and is_on_queue and record.returned and not self._unsignalled:
                self.calls.append(replace(finish_of(subject), thread=record.thread, returned=record.returned))

    def _forget_released(self) -> None:
        self._decoder.forget_released()
        self._arguments.forget()

    def _called_back(self, record: JournalRecord) -> None:
        """Notes that a callback begins. The calls of its thread are its own until it ends."""
        if (callback := self._callbacks.get(record.words[0])) is None:
            return
        subject, running = callback.subject, self._running_callbacks.setdefault(record.thread, [])
        is_event = subject.ctype == "cl_event" and not subject.is_foreign
        callback.statuses.append(record.code)
        running.append(callback.thread)
        subject.references += is_event  # an event outlives its callbacks
        if is_event and not record.code:
            self._infer_wait(subject, record.position, callback.thread)

        def end() -> None:
            running.remove(callback.thread)
            subject.references -= is_event

        if record.returned:
            self._when_returned(record, end)


def follow_journals(journals: list[Journal], caveats: Caveats) -> list[History]:
    """Returns the history of each process. One that loads what a later one built is followed twice."""
    origins = BinaryOrigins()
    histories = [History(journal, caveats, origins) for journal in journals]
    for position, history in enumerate(histories[:-1]):
        loads = (call for call in history.calls if call.name == "clCreateProgramWithBinary")
        if any(not load.recipe and origins.find(load) for load in loads):
            histories[position] = History(history.journal, caveats, origins)
    return histories


def _svm_addresses(call: CapturedCall) -> list[object]:
    """Returns the addresses that the call needs to lie in SVM."""
    roles = {Action.MAP: Role.MAPPED, Action.RELEASE: Role.SUBJECT, Action.OTHER_COMMAND: Role.ADDRESS}
    role = (
        Role.TARGET if call.action in (Action.FREE, Action.MIGRATE, Action.FILL) else roles.get(call.action)
    )
    given = call.get(role) if role else None
    return given if isinstance(given, list) else [given]


def _has_own_queue(call: CapturedCall) -> bool:
    """Returns whether a marker can stand in for a command that is left out, and give its event."""
    return bool(call.queue and not call.queue.is_foreign and call.code == 0)
