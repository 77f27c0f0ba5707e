"""Turns the layer's notes on host and shared USM into stores and checks by the host."""

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.stream import Memory, Place
from clrepro.capture.analysis.decoder import Decoder
from clrepro.capture.analysis.objects import Blob, CapturedCall
from clrepro.capture.analysis.pointers import holds_pointers
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.journal import HOST_WROTE, NOT_KEPT, JournalRecord
from clrepro.opencl.constants import VALUES
from clrepro.opencl.extensions import INDIRECT_ACCESS
from clrepro.opencl.functions import Action, Function, Role

# These stand in a list of calls, but have no queue: the host does them at once.
# A store without data is of zeros.
STORE = Function("store", "host", "-", Action.FILL, "cl_int(void* ptr @target, size_t size @size)")
VERIFY = Function("verify", "host", "-", Action.READ, "cl_int(const void* ptr @source, size_t size @size)")


def host_access(note: JournalRecord, decoder: Decoder, caveats: Caveats) -> list[CapturedCall]:
    """Returns the store or the check that a note stands for, or nothing if its memory is not known."""
    address, size, position = note.words
    place = decoder.place(address)
    if not isinstance(place, Place) or not 0 < size <= place.memory.size - place.offset:
        return []
    called = STORE if note.name is HOST_WROTE else VERIFY
    call = CapturedCall(called, {"ptr": place, "size": size}, thread=note.thread, returned=note.position)
    if position > NOT_KEPT and decoder.journal.size(position) == size:
        call.data = Blob(decoder.journal, position)
    if call.data and holds_pointers(decoder, call.data):
        caveats.add("pointers")
        call.data = None
    call.omitted = call.data is None
    return [call]


def keeps_exec_info(call: CapturedCall, decoder: Decoder) -> bool:
    """Returns whether a spec can set this exec info of USM. A list is given places instead of its bytes."""
    name, given = call.values["param_name"], call.get(Role.EXEC_INFO) or b""
    if name != VALUES["CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL"] or len(given) % 8:
        return name in INDIRECT_ACCESS
    places = [decoder.place(address) for address in memoryview(given).cast("Q")]
    if places:
        call.values[call.function.name_of(Role.EXEC_INFO)] = places
    return all(isinstance(place, Place) for place in places)


def with_host_accesses_placed(calls: list[CapturedCall]) -> list[CapturedCall]:
    """Returns the calls with the zeros of new memory, and with each check after the wait that allows it.

    The layer sees that a command is over as soon as it is, which may be before the application knows.
    """
    first_uses = _first_uses(calls)
    if not first_uses:
        return calls
    ordering, placed = Ordering(), list[CapturedCall]()
    writers: dict[Memory, list[Command]] = {memory: [] for memory in first_uses}
    early: dict[Memory, CapturedCall] = {}
    gated: set[Memory] = (
        set()
    )  # the host may have written to these unseen, while a user event held their command

    def is_busy(memory: Memory) -> bool:
        while writers[memory] and not ordering.is_pending(writers[memory][-1]):
            writers[memory].pop()
        return bool(writers[memory])

    for call in calls:
        if call.function is VERIFY:
            early[call.values["ptr"].memory] = call
        else:
            placed.append(call)
            ordering.issue(call)
            for memory in _written(call) & writers.keys():
                early.pop(memory, None)
                if call in ordering.commands:
                    writers[memory].append(ordering.commands[call])
                    gated |= {memory} if writers[memory][-1].holds else set()
                elif call.function is STORE:
                    call.omitted |= is_busy(memory)  # the application knew more than its calls show
            ordering.wait(call)
        if (
            isinstance(made := call.result, Memory)
            and made in first_uses
            and not _covers(first_uses[made], made)
        ):
            values = {"ptr": Place(made, 0), "size": made.size}
            placed.append(CapturedCall(STORE, values, thread=call.thread, returned=call.returned))
        for memory in [memory for memory in early if not is_busy(memory)]:
            placed.append(check := early.pop(memory))
            check.may_be_overwritten = memory in gated
            check.thread, check.returned = call.thread, max(call.returned, check.returned)
    return placed


def _first_uses(calls: list[CapturedCall]) -> dict[Memory, CapturedCall]:
    """Returns each allocation of host or shared USM that is used at all, with the call that uses it first."""
    unused = {
        made
        for call in calls
        if isinstance(made := call.result, Memory) and made.usm and made.is_fine_grained
    }
    uses = {}
    for call in calls if unused else ():
        for access in accesses_of(call) if not (call.code or call.action is Action.RELEASE) else ():
            if access.root in unused:
                unused.remove(access.root)
                uses[access.root] = call
    return uses


def _written(call: CapturedCall) -> set[Memory]:
    if call.action is Action.RELEASE and isinstance(freed := call.get(Role.SUBJECT), Place):
        return {freed.memory}
    return {access.root for access in accesses_of(call) if access.writes}


def _covers(call: CapturedCall, memory: Memory) -> bool:
    """Returns whether the call writes all of the memory, and reads none."""
    return all(
        not access.reads and (access.start, access.end) == (0, memory.size)
        for access in accesses_of(call)
        if access.root is memory
    )
