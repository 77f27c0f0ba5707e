"""Finds kernel arguments that are missing, or do not fit the parameters in the kernel's source."""

from collections.abc import Iterator

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.source.facts import KernelParameter, ParameterKind
from clrepro.analysis.stream import Argument, Call, Kernel, Memory
from clrepro.data.types import ElementType
from clrepro.data.values import Data, File, Fill
from clrepro.opencl.constants import ERRORS
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.findings import ANY_SYMPTOM, WRONG_VALUES, Finding, FindingKind
from clrepro.plan.simulation import Simulation, Site
from clrepro.plan.variables import HostBlock

_HANDLE_TYPES = {
    ParameterKind.SAMPLER: "cl_sampler",
    ParameterKind.QUEUE: "cl_command_queue",
    ParameterKind.PIPE: "cl_mem",
}
_MOST_LISTED = 8


def argument_findings(simulation: Simulation) -> Iterator[Finding]:
    """Yields the findings about the arguments of a simulation that has run."""
    for operation, site in simulation.sites.items():
        if not isinstance(operation, Call) or operation.code or not isinstance(site.op, ops.Call):
            continue
        command = operation.recorded or operation
        kernel = command.get(Role.SUBJECT)
        if command.action is Action.LAUNCH and isinstance(kernel, Kernel):
            yield from _missing_arguments(site, site.op, command, kernel)
        elif operation.action is Action.SET_ARGUMENT and site.op.accept == ops.SUCCESS:
            for argument in operation.bound:
                if argument.kernel.facts.is_certain and (misfit := _misfit(argument, site.op.args[-1])):
                    yield Finding(
                        FindingKind.TYPES, site.step.where, misfit, ANY_SYMPTOM, site.earliest_after
                    )
    yield from _element_findings(simulation)


def _missing_arguments(site: Site, op: ops.Call, launch: Call, kernel: Kernel) -> Iterator[Finding]:
    given = {argument.index for argument in launch.bound if not argument.is_indirect}
    parameters = kernel.facts.parameters if kernel.facts.is_certain else ()
    if len(given) >= len(parameters) and len(given) > max(given, default=-1):
        return
    # Whatever the source says, a kernel has every parameter before the last that is given.
    count = len(parameters) if kernel.facts.is_certain else min(max(given), len(given) + _MOST_LISTED)
    missing = [index for index in range(count) if index not in given][:_MOST_LISTED]
    if missing and ERRORS["CL_INVALID_KERNEL_ARGS"] not in op.accept:
        listed = ", ".join(
            f"{index} ({parameters[index].name})" if parameters else str(index) for index in missing
        )
        message = f"kernel '{kernel.function}' is launched without argument {listed}"
        yield Finding(
            FindingKind.ARGUMENTS, site.step.where, message, ANY_SYMPTOM, site.position, site.position
        )


def _misfit(argument: Argument, given: ops.Value) -> str | None:
    """Returns why the argument does not fit its parameter, or None if it does."""
    parameter, kernel = argument.parameter, argument.kernel
    if parameter is None:
        count = len(kernel.facts.parameters)
        return f"kernel '{kernel.function}' takes {count} argument(s), and this sets index {argument.index}"
    passed = argument.passed_object
    if argument.is_lost or (passed and passed.is_foreign) or _fits(argument, parameter, given):
        return None
    if passed:
        what = f"'{passed.name}'"
    elif isinstance(given, ops.Bytes):
        what = (
            f"a value of type {given.type.name}"
            if given.type.size == argument.size
            else f"{argument.size} bytes"
        )
    else:
        what = "local memory" if argument.value is None else "NULL"
    wanted = parameter.kind.value
    if parameter.kind is ParameterKind.VALUE:
        wanted = (
            parameter.element.name if parameter.element else f"{parameter.type_name} ({parameter.size} bytes)"
        )
    place = f"argument {argument.index} ({parameter.name}) of kernel '{kernel.function}'"
    return f"{place} is of type {wanted}, and gets {what}"


def _fits(argument: Argument, parameter: KernelParameter, given: ops.Value) -> bool:
    value, passed = argument.value, argument.passed_object
    match parameter.kind:
        case ParameterKind.VALUE if argument.size is None:
            return parameter.size in (None, 8)  # an address that the kernel takes as a number
        case ParameterKind.VALUE:
            is_other_number = isinstance(given, ops.Bytes) and _is_misread(given.type, parameter.element)
            return (
                isinstance(value, bytes) and parameter.size in (None, argument.size) and not is_other_number
            )
        case ParameterKind.LOCAL_POINTER:
            return value is None
        case ParameterKind.GLOBAL_POINTER | ParameterKind.CONSTANT_POINTER:
            is_null = value == bytes(8) or (value is None and argument.size in (None, 8))
            return is_null or (isinstance(passed, Memory) and not passed.extent)
        case ParameterKind.IMAGE:
            return isinstance(passed, Memory) and bool(passed.extent)
    return bool(passed and passed.ctype == _HANDLE_TYPES[parameter.kind])


def _is_misread(written: ElementType, read: ElementType | None) -> bool:
    """Returns whether numbers written as one type mean something else as the other.

    Unsigned types and bytes are the usual way to spell a float's bits, so they fit anything.
    """
    if read is None or written.scalar == read.scalar or not (written.is_float or read.is_float):
        return False
    return all(
        element.is_float or (element.bounds[0] < 0 and element.scalar_size > 1) for element in (written, read)
    )


def _element_findings(simulation: Simulation) -> Iterator[Finding]:
    """Yields the buffers whose numbers the spec gives or checks as a type that no kernel takes them as."""
    taken_as: dict[Memory, set[ElementType | None]] = {}
    for operation in simulation.sites:
        for argument in operation.bound if isinstance(operation, Call) else ():
            if argument.access and isinstance(memory := argument.passed_object, Memory):
                is_known = argument.kernel.facts.is_certain and argument.parameter and not memory.extent
                element = argument.parameter.element if is_known and argument.parameter else None
                taken_as.setdefault(argument.access.root, set()).add(element)
    for site, memory, element in _typed_transfers(simulation):
        elements = taken_as.get(memory, ())
        if elements and all(_is_misread(element, other) for other in elements):
            theirs = " and ".join(sorted({other.scalar for other in elements if other}))
            message = f"'{memory.name}' has {element.scalar} values here, and the kernels take it as {theirs}"
            yield Finding(FindingKind.TYPES, site.step.where, message, WRONG_VALUES, site.earliest_after)


def _typed_transfers(simulation: Simulation) -> Iterator[tuple[Site, Memory, ElementType]]:
    """Yields each allocation that is given numbers from the spec's text, or is checked against some."""
    read_from: dict[Memory, Memory] = {}  # each block of host memory, and the allocation last read into it
    for operation, site in simulation.sites.items():
        accesses = accesses_of(operation)
        if isinstance(site.op, ops.Check) and isinstance(site.op.expect, Data):
            data, roots = site.op.expect, [read_from.get(access.root, access.root) for access in accesses]
        elif isinstance(operation, Call) and operation.action is not Action.LAUNCH and len(accesses) == 2:
            source, target = accesses[0].root, accesses[1].root
            read_from |= {target: source} if isinstance(target, HostBlock) else {}
            if not (isinstance(source, HostBlock) and source.data):
                continue
            data, roots = source.data, [target]
        else:
            continue
        is_zero = isinstance(data.source, Fill) and not any(data.source.element)
        if not (is_zero or isinstance(data.source, File)):
            yield from ((site, root, data.type) for root in roots)
