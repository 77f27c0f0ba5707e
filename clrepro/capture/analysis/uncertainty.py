"""Finds the reads that every correct driver must answer alike, by telling the analysis what was not kept.

It also leaves out kernels that would run on data that was not kept: with garbage for an index or a pointer
they could crash or hang a correct driver.
"""

from clrepro.analysis.accesses import accesses_of, mapped_access
from clrepro.analysis.definedness import Contents, Uncertainty
from clrepro.analysis.stream import Kernel, Mapping, Memory, Place
from clrepro.capture.analysis.objects import CapturedCall, origin_of
from clrepro.capture.analysis.refusals import other_answers
from clrepro.capture.caveats import Caveats
from clrepro.opencl.functions import Action, Role

_NONE, _LOST, _UNORDERED = Uncertainty.NONE, Uncertainty.LOST, Uncertainty.UNORDERED


def classify_reads(schedule: list[CapturedCall], caveats: Caveats) -> None:
    """Gives each transfer the uncertainty of its data."""
    contents = Contents()
    for call in schedule:
        if call.is_opaque:
            contents.lose_everything()
        elif call.code and not (call.function.enqueues and other_answers(call.name, call.code)):
            continue  # any driver refuses it, so it changes nothing
        elif call.function.action is Action.LAUNCH:
            _launch(contents, call, caveats)
        elif call.function.action is Action.RUN_RECORDED:
            _run_recorded(contents, call, caveats)
        elif call.function.enqueues:
            _transfer(contents, call, caveats)
        elif isinstance(call.result, Memory):
            _create(contents, call, call.result, caveats)


def _is_unwatched(memory: Memory) -> bool:
    """Returns whether the host may write to the memory at any time, unseen. The layer watches USM."""
    return memory.is_fine_grained and not memory.usm


def _run_recorded(contents: Contents, call: CapturedCall, caveats: Caveats) -> None:
    if contents.follow(call, _LOST if call.omitted else _NONE) & _LOST:
        call.omitted = True
        contents.follow(call, _LOST)
        caveats.add("recordings")


def _create(contents: Contents, call: CapturedCall, made: Memory, caveats: Caveats) -> None:
    if _is_unwatched(made):
        caveats.add("fine")
    host = call.get(Role.HOST_MEMORY)
    lacks_data = host is not None and not (call.data or isinstance(host, Place))
    is_lost = made.is_foreign or _is_unwatched(made) or call.is_incomplete or lacks_data
    contents.follow(call, _LOST if is_lost else _NONE)


def _launch(contents: Contents, call: CapturedCall, caveats: Caveats) -> None:
    added = Uncertainty.RACY if call.code else _NONE  # another driver may run what this one refused
    if call.omitted or call.is_incomplete or any(argument.is_lost for argument in call.bound):
        added = _LOST
    uncertainty, kernel = contents.follow(call, added), call.get(Role.SUBJECT)
    if isinstance(kernel, Kernel) and not (uncertainty & _LOST or call.code) and _prints(kernel):
        caveats.add("printf")
    if uncertainty < _UNORDERED:
        return
    if uncertainty & _UNORDERED and isinstance(kernel, Kernel) and kernel.facts.depends_on_order:
        caveats.add("order", kernel.function)
    if uncertainty & _LOST:
        call.omitted = True
        caveats.add("lost", (isinstance(kernel, Kernel) and kernel.function) or "a kernel")


def _prints(kernel: Kernel) -> bool:
    return kernel.facts.may_print and any(call.function == "printf" for call in kernel.facts.builtin_calls)


def _transfer(contents: Contents, call: CapturedCall, caveats: Caveats) -> None:
    mapping = call.unmapped or call.result
    if isinstance(mapping, Mapping) and _is_of_unknown_format(mapping):
        caveats.add("image maps")
        call.data = None
    if call.unmapped and (call.is_untouched or _is_unchanged(call.unmapped, call)):
        call.data = None
        return
    sends = call.action is Action.UNMAP or type(call.get(Role.SOURCE)) is int
    added = Uncertainty.PERHAPS_UNWRITTEN if call.may_be_overwritten else _NONE
    if call.code:
        added |= Uncertainty.RACY
    if call.omitted or call.is_incomplete or (sends and not call.data and not call.code):
        added |= _LOST
    call.uncertainty = contents.follow(call, added)
    if call.unmapped and call.unmapped.is_for_writing:  # its data stands for the host's writes
        for access in mapped_access(call.unmapped, writes=True):
            contents.write(access, call.uncertainty)
    for access in accesses_of(call):
        if _is_unwatched(access.root):
            contents.write(access, _LOST)


def _is_of_unknown_format(mapping: Mapping) -> bool:
    return bool(mapping.place and mapping.place.memory.extent and not mapping.place.memory.pixel_size)


def _is_unchanged(mapping: Mapping, unmap: CapturedCall) -> bool:
    """Returns whether the host left the mapping as it was. Its zeros cannot be told from fresh memory."""
    map_call = origin_of(mapping)
    if not (map_call and map_call.data and unmap.data and mapping.is_for_reading):
        return False
    content = unmap.data.read()
    is_defined = not map_call.uncertainty or (
        map_call.uncertainty == Uncertainty.LIKELY_WRITTEN and content.count(0) < len(content)
    )
    return is_defined and content == map_call.data.read()
