"""read, write, copy, fill_buffer"""

from clrepro.data.types import TYPES
from clrepro.opencl.extensions import function_for
from clrepro.opencl.images import fill_color_type
from clrepro.plan.constants import truth
from clrepro.plan.data import check, pack_element, read_data, read_expectation
from clrepro.plan.ops import Bytes, Value, Variable
from clrepro.plan.state import Lowering
from clrepro.plan.verbs.common import events_of, queue_of, verb
from clrepro.plan.verbs.ranges import Range, find_buffer, range_of, within
from clrepro.spec.problems import Document, LoweringError


@verb("read")
def read(state: Lowering, step: Document) -> None:
    """Reads a buffer or an image, and checks the values."""
    buffer, queue = find_buffer(state, step, "read", images=True), queue_of(state, step)
    events, part = events_of(state, step), range_of(state, step, buffer)
    expect, _ = read_expectation(state, step, part.element, part.count)
    blocking = step.get("blocking", True)
    if blocking:
        host = state.scratch_memory(part.size, "read")
        if expect is not None:
            state.poison(host, part.size)
    else:
        allocate = state.lasting_memory if expect is None else state.fresh_memory
        host = allocate(part.size, None, f"{buffer.name}@read")
    _transfer(state, "Read", queue, truth(blocking), part, host, events)
    if (
        blocking or expect is not None or not state.in_loop
    ):  # else the rounds share memory, and cannot be told apart
        state.ops.append(
            check(state, buffer.name, host, part.element, part.count, expect, step, not blocking)
        )


@verb("write")
def write(state: Lowering, step: Document) -> None:
    """Writes data to a buffer or an image."""
    buffer, queue = find_buffer(state, step, "write", images=True), queue_of(state, step)
    events, part = events_of(state, step), range_of(state, step, buffer)
    data = read_data(state, step["data"], part.element, part.count, "data")
    host = state.constant_memory(data, f"{buffer.name}@data")
    _transfer(state, "Write", queue, truth(step.get("blocking", True)), part, host, events)


def _transfer(
    state: Lowering,
    way: str,
    queue: Variable,
    blocking: Value,
    part: Range,
    host: Variable,
    events: tuple[Value, ...],
) -> None:
    if part.box:
        state.call(f"clEnqueue{way}Image", queue, part.of.value, blocking, *part.box, 0, 0, host, *events)
    elif part.of.svm:
        ends = (host, part.address) if way == "Read" else (part.address, host)
        state.call(
            function_for(part.of.usm, "clEnqueueSVMMemcpy"), queue, blocking, *ends, part.size, *events
        )
    else:
        state.call(
            f"clEnqueue{way}Buffer", queue, part.of.value, blocking, part.offset, part.size, host, *events
        )


@verb("copy")
def copy(state: Lowering, step: Document) -> None:
    """Copies between two buffers."""
    source, target = find_buffer(state, step, "copy"), find_buffer(state, step, "to")
    queue, events, part = queue_of(state, step), events_of(state, step), range_of(state, step, source)
    there = within(
        state, step, Range(target, part.element, step.get("to_offset", 0) * target.element.size, part.count)
    )
    if source.svm != target.svm:
        kind = "USM" if source.usm or target.usm else "SVM"
        raise LoweringError(f"OpenCL has no copy between a buffer and {kind}", "to")
    if source.svm:
        copier = function_for(source.usm or target.usm, "clEnqueueSVMMemcpy")
        state.call(copier, queue, truth(False), there.address, part.address, part.size, *events)
    else:
        arguments = source.value, target.value, part.offset, there.offset, part.size
        state.call("clEnqueueCopyBuffer", queue, *arguments, *events)


@verb("fill_buffer")
def fill_buffer(state: Lowering, step: Document) -> None:
    """Fills a buffer with one value, or an image with one colour."""
    buffer, queue = find_buffer(state, step, "fill_buffer", images=True), queue_of(state, step)
    events, part = events_of(state, step), range_of(state, step, buffer)
    if buffer.image and part.box:
        color = TYPES[fill_color_type(buffer.image.channel_type)]
        value = Bytes(color, pack_element(step["value"], color, "value"))
        state.call("clEnqueueFillImage", queue, buffer.value, value, *part.box, *events)
        return
    pattern = Bytes(part.element, pack_element(step["value"], part.element, "value")), part.element.size
    if buffer.svm:
        state.call(
            function_for(buffer.usm, "clEnqueueSVMMemFill"), queue, part.address, *pattern, part.size, *events
        )
    else:
        state.call("clEnqueueFillBuffer", queue, buffer.value, *pattern, part.offset, part.size, *events)
