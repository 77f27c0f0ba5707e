"""Follows the room of each launch through memory, to the checks that read its results."""

from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.definedness import Uncertainty
from clrepro.analysis.ranges import Ranges
from clrepro.analysis.stream import Access, Call, Kernel, Memory, Operation, Program
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.check import Spec, check
from clrepro.plan.simulation import Simulation
from clrepro.spec.draft import Draft
from clrepro.spec.files import Files
from clrepro.tolerance.room import ROUNDING, Room, kernel_room

_EXACT = Room()
_CONVERSION = Room(rounding=ROUNDING["float"])  # of a fill colour to an image's format


class CheckedValues(NamedTuple):
    """What the plan alone says about the values that a check sees."""

    room: Room = _EXACT
    uncertainty: Uncertainty = Uncertainty.NONE
    programs: frozenset[str] = frozenset()  # those whose floating-point work had a part in them

    def joined(self, other: "CheckedValues") -> "CheckedValues":
        """Returns what is known about values that come from both."""
        return CheckedValues(
            self.room.joined(other.room), self.uncertainty | other.uncertainty, self.programs | other.programs
        )


def launch_room(launch: Call) -> Room:
    """Returns the room of one launch by itself, as if all its inputs were exact."""
    kernel = launch.get(Role.SUBJECT)
    if not (isinstance(kernel, Kernel) and kernel.program):
        return Room(is_source_unknown=True)
    passed = [argument.passed_object for argument in launch.bound]
    samplers = [held.origin for held in passed if held and held.ctype == "cl_sampler" and held.origin]
    room = kernel_room(kernel.facts, _options(kernel.program), any(map(_is_linear, samplers)))
    writes_normalized = any(
        argument.access and argument.access.writes and isinstance(held, Memory) and held.is_normalized
        for argument, held in zip(launch.bound, passed, strict=True)
    )
    return room._replace(rounds_to_integers=True) if writes_normalized else room


def _with_parts(program: Program) -> list[Program]:
    """Returns the program and all that it was linked from."""
    parts = [part for part in program.made_with("input_programs") or () if isinstance(part, Program)]
    return [program, *(inner for part in parts for inner in _with_parts(part))]


def _options(program: Program) -> str:
    """Returns all the options that the program and its parts were built with."""
    calls = (call for part in _with_parts(program) for call in (*part.builds, part.origin) if call)
    return " ".join(text.decode(errors="replace") for call in calls if (text := call.get(Role.OPTIONS)))


def _is_linear(sampler_creation: Call) -> bool:
    values = sampler_creation.values
    return VALUES["CL_FILTER_LINEAR"] in (
        values.get("filter_mode"),
        *(values.get("sampler_properties") or ()),
    )


def with_sources(spec: Spec, programs: Collection[str] | None = None) -> Spec:
    """Returns the spec with the source in place of the binary, in these programs or in all that have one."""
    declared = spec.draft.raw.get("programs") or {}
    rebuilt = {
        name: {key: value for key, value in program.items() if key != "binary"}
        for name, program in declared.items()
        if (programs is None or name in programs)
        and "binary" in program
        and program.keys() & {"source", "code"}
    }
    document = spec.draft.raw | {"programs": declared | rebuilt}
    return check(Draft(document, spec.files), spec.target.blessing) if rebuilt else spec


def spec_rooms(spec: Spec) -> dict[str, CheckedValues]:
    """Returns `check_rooms` of the main run, where a binary has the room of the source behind it."""
    return check_rooms(with_sources(spec).plans[None], spec.files)


def check_rooms(plan: ops.Plan, files: Files) -> dict[str, CheckedValues]:
    """Returns what is known about the values of each check that expects something, by its key."""
    simulation, memory = Simulation(plan, files).run(), _Origins()
    checked: defaultdict[str, CheckedValues] = defaultdict(CheckedValues)
    for operation, contents in simulation.scheduled():
        op = simulation.sites[operation].op
        if not isinstance(op, ops.Check):
            memory.follow(operation, may_be_refused=isinstance(op, ops.Call) and op.accept != ops.SUCCESS)
            continue
        for access in accesses_of(operation):
            uncertainty = contents.of(access) | (Uncertainty.RACY * operation.is_racy)
            seen = memory.of(access).joined(CheckedValues(uncertainty=uncertainty))
            checked[op.key] = checked[op.key].joined(seen)
    return checked


class _Origins:
    """What the launches that each byte of memory comes from say about it."""

    def __init__(self) -> None:
        self._ranges: dict[Memory, Ranges[CheckedValues]] = {}
        self._launches: dict[tuple[object, ...], CheckedValues] = {}

    def of(self, access: Access) -> CheckedValues:
        ranges = self._ranges.get(access.root)
        runs = set(ranges.within(access.start, access.end)) if ranges else ()
        return reduce(CheckedValues.joined, runs, CheckedValues())

    def follow(self, operation: Operation, may_be_refused: bool) -> None:
        call = operation if isinstance(operation, Call) else None
        if call and (call.code or call.action is Action.UNMAP):
            return
        if call and call.action is Action.RUN_RECORDED:
            for command in call.commands:
                self.follow(command, may_be_refused)
            return
        accesses = [access for access in accesses_of(operation) if not access.is_unlikely]
        inputs = {self.of(access) for access in accesses if access.reads}
        values = reduce(CheckedValues.joined, inputs, CheckedValues())
        if call and call.action is Action.LAUNCH:
            values = values._replace(room=values.room.as_input()).joined(self._of_launch(call))
        elif call and Role.FILL_COLOR in call.function.by_role:
            image = call.get(Role.TARGET)
            if isinstance(image, Memory) and (image.is_normalized or _is_half(image)):
                values = values.joined(CheckedValues(_CONVERSION))
        if may_be_refused and call and call.function.enqueues:  # one driver runs it, and another does not
            values = values.joined(CheckedValues(uncertainty=Uncertainty.RACY))
        for access in accesses:
            if access.writes:
                ranges = self._ranges.setdefault(access.root, Ranges(CheckedValues()))
                ranges.set(access.start, access.end, values)

    def _of_launch(self, launch: Call) -> CheckedValues:
        kernel = launch.get(Role.SUBJECT)
        key = kernel, *(argument.passed_object for argument in launch.bound)
        if key not in self._launches:
            room = launch_room(launch)
            programs = _with_parts(kernel.program) if room.rounding else []
            self._launches[key] = CheckedValues(
                room, programs=frozenset(program.name for program in programs)
            )
        return self._launches[key]


def _is_half(image: Memory) -> bool:
    return bool(image.element and image.element.scalar == "half")
