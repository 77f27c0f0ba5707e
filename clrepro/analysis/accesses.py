"""Answers what memory each call reads and writes, from the roles of its parameters."""

import math
from collections.abc import Iterator, Sequence

from clrepro.analysis.stream import Access, Call, Kernel, Mapping, Memory, Operation, Place
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Parameter, Role


def access_to(
    memory: Memory, writes: bool, offset: int = 0, size: int | None = None, is_exact: bool = True
) -> Access:
    """Returns an access to the allocation behind the memory, where sub-buffers meet their parents."""
    size = memory.size - offset if size is None else size
    while within := memory.within:
        if memory.extent:  # its rows may be padded
            offset, size, is_exact = 0, within.memory.size - within.offset, False
        memory, offset = within.memory, offset + within.offset
    return Access(memory, offset, offset + size, writes, is_exact)


def access_at(place: Place, writes: bool, size: int | None) -> Access:
    """Returns an access through an address. Without a size, it may touch anything from there on."""
    memory, offset = place
    if memory.extent:  # a mapped image, whose pitches only the driver knows
        access = access_to(memory, writes, is_exact=size == memory.size)
    else:
        access = access_to(memory, writes, offset, size, size is not None)
    return access._replace(is_by_address=True) if memory.ctype == "cl_mem" else access


def mapped_access(mapping: Mapping, writes: bool) -> list[Access]:
    """Returns the access to all that is mapped, or nothing if that memory is not known."""
    if mapping.place is None:
        return []
    access = access_at(mapping.place, writes, mapping.size or None)
    return [access._replace(box=_box(mapping.origin, Role.MAPPED)) if mapping.origin else access]


def accesses_of(operation: Operation) -> Sequence[Access]:
    """Returns the memory that an operation touches. For an enqueue, it is the command that touches it."""
    if operation.accesses is None:
        operation.accesses = _accesses(operation) if isinstance(operation, Call) else ()
    return operation.accesses


def may_print(operation: Operation) -> bool:
    """Returns whether the operation launches a kernel that may print, at once or from a command buffer."""
    calls = (operation, *operation.commands) if isinstance(operation, Call) else ()
    kernels = (call.get(Role.SUBJECT) for call in calls if call.action is Action.LAUNCH)
    return any(not isinstance(kernel, Kernel) or kernel.facts.may_print for kernel in kernels)


def uses_memory(call: Call, memory: Memory) -> bool:
    """Returns whether a command touches an allocation, or is at least given an address in it."""
    given = (value.memory for value in call.values.values() if isinstance(value, Place))
    touched = (access.root for access in accesses_of(call) if not access.is_unlikely)
    return memory in given or memory in touched


def _accesses(call: Call) -> list[Access]:
    match call.action:
        case Action.LAUNCH:
            return [argument.access for argument in call.bound if argument.access]
        case Action.RUN_RECORDED:
            return [access for command in call.commands for access in accesses_of(command)]
        case Action.RECORD:
            return []
        case Action.MAP:
            return mapped_access(call.result, writes=False) if isinstance(call.result, Mapping) else []
        case Action.UNMAP:
            mapping = call.unmapped
            written = mapped_access(mapping, writes=True) if mapping and mapping.is_for_writing else []
            return [access._replace(is_exact=False) for access in written]
        case Action.MIGRATE:
            flags = call.get(Role.MIGRATION_FLAGS) or 0
            return _whole_targets(call) if flags & VALUES["CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED"] else []
        case Action.FREE | Action.RUN_NATIVE:
            return _whole_targets(call)
        case Action.RELEASE:
            freed = None if call.function.waits_for_users else call.get(Role.SUBJECT)
            return [access_to(freed.memory, writes=True)] if isinstance(freed, Place) else []
    if not call.function.enqueues:
        return list(_immediate_accesses(call))
    roles = (role for role in (Role.SOURCE, Role.TARGET) if role in call.function.by_role)
    return [access for role in roles if (access := _transfer_access(call, call.function.by_role[role]))]


def _whole_targets(call: Call) -> list[Access]:
    given = call.get(Role.TARGET) or ()
    if isinstance(given, Place):
        return [access_at(given, True, call.get(Role.SIZE))]
    targets = (target.memory if isinstance(target, Place) else target for target in given)
    return [access_to(target, writes=True) for target in targets if isinstance(target, Memory)]


def _transfer_access(call: Call, parameter: Parameter) -> Access | None:
    value, writes, size = call.values[parameter.name], parameter.role is Role.TARGET, call.get(Role.SIZE)
    start = call.values.get(parameter.offset or "", 0)
    if isinstance(value, Place):
        access = access_at(value, writes, size if size is not None else _packed_size(call))
    elif not isinstance(value, Memory):
        return None
    elif value.extent:
        region = [length or 0 for length in call.get(Role.REGION) or [0]]
        access = access_to(value, writes, is_exact=math.prod(region) == math.prod(value.extent))
    elif isinstance(start, int) and (size := size or _packed_size(call)):
        access = access_to(value, writes, start, size)
    else:
        access = access_to(value, writes, is_exact=False)
    assert parameter.role is not None
    return access if access.is_exact else access._replace(box=_box(call, parameter.role))


def _packed_size(call: Call) -> int | None:
    """Returns the bytes of an image's region where they lie without gaps, or None if that is not known."""
    image = next(
        (value for value in call.values.values() if isinstance(value, Memory) and value.extent), None
    )
    region = call.get(Role.REGION)
    if not (image and region and all(region)) or call.get(Role.ROW_PITCH) or call.get(Role.SLICE_PITCH):
        return None
    return int(math.prod(region) * image.pixel_size) or None


def _box(call: Call, role: Role) -> tuple[tuple[int, int], ...]:
    origin, region = call.values.get(call.function.by_role[role].offset or ""), call.get(Role.REGION)
    if not (isinstance(origin, list | tuple) and region and len(origin) >= 3 <= len(region)):
        return ()
    spans = list(zip(origin[:3], region[:3], strict=True))
    if any(None in span for span in spans):
        return ()
    return tuple((first, first + length - 1) for first, length in spans)


def _immediate_accesses(call: Call) -> Iterator[Access]:
    """Yields what a call that enqueues nothing does to the host memory that it is given."""
    for parameter in call.function.parameters:
        value = call.values.get(parameter.name)
        if parameter.role is Role.HOST_MEMORY:
            if isinstance(value, Place) and isinstance(made := call.result, Memory) and not made.within:
                yield access_at(value, False, call.get(Role.SIZE))
                yield access_to(made, writes=True)
        elif (
            parameter.is_pointer
            and parameter.role is not Role.ADDRESS
            and call.action is not Action.SET_EXEC_INFO
        ):
            places = value if isinstance(value, list) else [value]
            yield from (
                access_at(place, not parameter.const, None) for place in places if isinstance(place, Place)
            )
