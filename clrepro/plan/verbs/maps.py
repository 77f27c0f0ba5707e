"""map, unmap, store, verify"""

from clrepro.data.types import BYTE
from clrepro.plan.constants import joined, prefixed, truth
from clrepro.plan.data import check, read_data, read_expectation
from clrepro.plan.ops import CopyRows, Status, Store, Variable, VariableKind
from clrepro.plan.state import ADDRESS, Lowering, Mapping
from clrepro.plan.verbs.common import events_of, queue_of, verb
from clrepro.plan.verbs.ranges import find_buffer, range_of
from clrepro.spec.problems import Document, LoweringError, as_list


@verb("map")
def map_buffer(state: Lowering, step: Document) -> None:
    """Maps a buffer, and checks or fills what is mapped."""
    buffer, queue = find_buffer(state, step, "map"), queue_of(state, step)
    if buffer.usm:
        raise LoweringError(f"'{buffer.name}' is USM, which is never mapped; use 'read' or 'write'", "map")
    events, part = events_of(state, step), range_of(state, step, buffer)
    flags = joined(prefixed("CL_MAP_", flag) for flag in as_list(step.get("flags", ["read", "write"])))
    blocking = truth(step.get("blocking", True))
    if buffer.svm:
        address = part.address
        state.call("clEnqueueSVMMap", queue, blocking, flags, address, part.size, *events)
    else:
        address = state.temporary(f"{buffer.name}@mapped", ADDRESS, VariableKind.MAPPING)
        arguments = queue, buffer.value, blocking, flags, part.offset, part.size, *events, Status()
        state.call("clEnqueueMapBuffer", *arguments, result=address.name)
    mapping = Mapping(address, part.element, part.count, flags.spelling)
    buffer.mappings.append(mapping)
    if not blocking.value and step.keys() & {"expect", "data"}:
        raise LoweringError(
            "a map that does not block is not ready yet; wait, and put this on 'unmap'", "blocking"
        )
    _access(state, step, buffer.name, mapping)


@verb("unmap")
def unmap_buffer(state: Lowering, step: Document) -> None:
    """Checks or fills a buffer's latest mapping, and unmaps it."""
    buffer, queue, events = find_buffer(state, step, "unmap"), queue_of(state, step), events_of(state, step)
    if not buffer.mappings:
        raise LoweringError(f"no 'map' step has left '{buffer.name}' mapped", "unmap")
    mapping = buffer.mappings.pop()
    _access(state, step, buffer.name, mapping)
    if buffer.svm:
        state.call("clEnqueueSVMUnmap", queue, mapping.address, *events)
    else:
        state.call("clEnqueueUnmapMemObject", queue, buffer.value, mapping.address, *events)


@verb("store")
def store(state: Lowering, step: Document) -> None:
    _access_directly(state, step, "store")


@verb("verify")
def verify(state: Lowering, step: Document) -> None:
    _access_directly(state, step, "verify")


def _access_directly(state: Lowering, step: Document, key: str) -> None:
    part = range_of(state, step, state.find(step[key], (ADDRESS,), key))
    if part.of.usm == "usm_device":
        verb = "write" if key == "store" else "read"
        raise LoweringError(
            f"'{part.of.name}' is device memory, which the host cannot reach; use '{verb}'", key
        )
    rows = part.of.rows
    if rows is None or rows.size == rows.width:
        _access(state, step, part.of.name, Mapping(part.address, part.element, part.count))
        return
    packed = state.scratch_memory(rows.size, "pixels")
    if key == "verify" or part.size < rows.size:
        state.ops.append(CopyRows(rows, packed, to_image=False))
    _access(state, step, part.of.name, Mapping(Variable(packed.name, part.offset), part.element, part.count))
    if key == "store":
        state.ops.append(CopyRows(rows, packed, to_image=True))


def _access(state: Lowering, step: Document, subject: str, mapping: Mapping) -> None:
    if step.keys() & {"expect", "tolerance"}:
        if mapping.flags == "CL_MAP_WRITE_INVALIDATE_REGION":
            raise LoweringError("such a mapping holds no defined values; add the flag 'read'", "expect")
        expect, _ = read_expectation(state, step, mapping.element, mapping.count)
        state.ops.append(check(state, subject, mapping.address, mapping.element, mapping.count, expect, step))
    if "data" in step:
        if mapping.flags == "CL_MAP_READ":
            raise LoweringError(
                "writing through a read-only mapping is undefined; add the flag 'write'", "data"
            )
        data = read_data(state, step["data"], mapping.element, mapping.count, "data")
        is_packing = data.type is BYTE and state.kinds.get(mapping.address.name) is VariableKind.TEMPORARY
        state.ops.append(Store(mapping.address, data, is_packing))
