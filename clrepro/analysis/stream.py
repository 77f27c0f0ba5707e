"""What a stream of calls is made of. A plan and an application's journal are both turned into this form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clrepro.analysis.source.facts import KernelFacts, KernelParameter, ProgramFacts
from clrepro.data.types import ElementType
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Function, Role

UNKNOWN_SIZE = 2**64  # of memory whose size is only known at run time


@dataclass(eq=False, slots=True)
class CLObject:
    """An OpenCL object, an SVM or USM allocation, a mapping, or a block of host memory."""

    ctype: str
    origin: Call | None = None
    name: str = ""
    hint: str = ""  # a name to suggest for it, while it has none
    references: int = 1
    was_retained: bool = False
    is_used_after_release: bool = False
    is_counted: bool = True  # platforms and whole devices have no reference count
    is_foreign: bool = False  # something outside the stream made it, so nothing is known about it

    def made_with(self, parameter: str) -> Any:
        """Returns an argument of the call that made the object, or None."""
        return self.origin.values.get(parameter) if self.origin else None


@dataclass(eq=False, slots=True)
class Memory(CLObject):
    size: int = 0
    flags: int = 0
    within: Place | None = None  # a sub-buffer's parent, or the storage of an image or a buffer
    element: ElementType | None = None
    extent: tuple[int, ...] | None = None  # an image's, in pixels
    pixel_size: int = 0  # in bytes; 0 for a format that is not known
    is_normalized: bool = False
    is_svm: bool = False  # it is reached by its address, as USM is too
    usm: str = ""  # its kind, out of `USM_ALLOCATORS`

    @property
    def is_fine_grained(self) -> bool:
        """Whether the host may touch it without a map."""
        if self.usm:
            return self.usm != "usm_device"
        return self.is_svm and bool(self.flags & VALUES["CL_MEM_SVM_FINE_GRAIN_BUFFER"])


class Place(NamedTuple):
    memory: Memory
    offset: int


@dataclass(eq=False, slots=True)
class Mapping(CLObject):
    place: Place | None = None
    size: int = 0
    flags: int = 0
    unmap: Call | None = None

    @property
    def is_for_reading(self) -> bool:
        return bool(self.flags & VALUES["CL_MAP_READ"])

    @property
    def is_for_writing(self) -> bool:
        return bool(self.flags & (VALUES["CL_MAP_WRITE"] | VALUES["CL_MAP_WRITE_INVALIDATE_REGION"]))


@dataclass(eq=False, slots=True)
class Program(CLObject):
    text: bytes = b""  # its source, or that of its parts
    builds: list[Call] = field(default_factory=list)
    facts: ProgramFacts = field(default_factory=ProgramFacts)


@dataclass(eq=False, slots=True)
class Kernel(CLObject):
    program: Program | None = None
    facts: KernelFacts = field(default_factory=lambda: KernelFacts(""))
    bound: dict[int, Argument] = field(default_factory=dict)
    has_exec_info: bool = False  # so it may reach memory which is none of its arguments
    # By the name of each exec info: the allocations that it lists, or None if it opens all.
    reachable: dict[int | None, list[Memory] | None] = field(default_factory=dict)

    @property
    def function(self) -> str:
        return self.facts.name


@dataclass(eq=False, slots=True)
class Argument:
    kernel: Kernel
    index: int
    size: int | None  # None for an SVM pointer
    value: CLObject | Place | bytes | None
    access: Access | None = None
    is_lost: bool = False  # the stream does not hold what it stands for
    is_indirect: bool = False  # no real argument, but memory that the kernel reaches through pointers

    @property
    def parameter(self) -> KernelParameter | None:
        """The kernel's parameter that it is passed as, if the source tells."""
        parameters = self.kernel.facts.parameters
        return parameters[self.index] if self.index < len(parameters) and not self.is_indirect else None

    @property
    def passed_object(self) -> CLObject | None:
        value = self.value
        return value.memory if isinstance(value, Place) else value if isinstance(value, CLObject) else None


class Access(NamedTuple):
    """Bytes of an allocation that an operation touches: all of them if it is exact, or else any."""

    root: Memory
    start: int
    end: int
    writes: bool
    is_exact: bool
    elements: int = 0  # for a kernel's argument: how many elements the bytes are
    box: tuple[tuple[int, int], ...] = ()  # for a region: its first and last coordinate in each dimension
    is_by_address: bool = False  # it goes through a mapping's address, and not through the object
    is_unlikely: bool = False  # the kernel is merely allowed to follow pointers there, which makes no race

    @property
    def reads(self) -> bool:
        """Whether the result depends on the old bytes, as it does where a write may leave some."""
        return not (self.writes and self.is_exact)

    def overlaps(self, other: Access) -> bool:
        """Returns whether the two may touch the same byte. They must have the same root."""
        if self.start >= other.end or other.start >= self.end:
            return False
        is_same_grid = bool(self.box and other.box) and self.start == other.start
        spans = zip(self.box, other.box, strict=True) if is_same_grid else ()
        return all(one[0] <= two[1] and two[0] <= one[1] for one, two in spans)


@dataclass(eq=False, slots=True, kw_only=True)
class Operation:
    """Something that the host does. By itself, this is a read or a write of memory by the host."""

    accesses: Sequence[Access] | None = None  # None until `accesses_of` has been asked
    is_racy: bool = False  # what it reads or leaves depends on timing; `Timeline` sets this


@dataclass(eq=False, slots=True)
class Call(Operation):
    """One OpenCL call.

    In `values`, a handle is a `CLObject`, an address is a `Place` if it leads to known memory, a list is a
    sequence, a struct is a dictionary, and NULL or a number that is not known is None.
    """

    function: Function
    values: dict[str, Any]
    code: int = 0
    thread: int = 0
    returned: int = 1  # 0 if the call never returned, and otherwise the time at which it did
    result: CLObject | None = None
    bound: tuple[Argument, ...] = ()  # all the arguments of a launch
    recorded: Call | None = None  # the command that it adds to a command buffer
    commands: tuple[Call, ...] = ()  # those of the command buffer that it enqueues

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def action(self) -> Action:
        return self.function.action

    def get(self, role: Role) -> Any:
        """Returns the argument with that role, or None if the function has none."""
        parameter = self.function.by_role.get(role)
        return self.values.get(parameter.name) if parameter else None

    @property
    def queue(self) -> CLObject | None:
        queue: CLObject | None = self.get(Role.QUEUE)
        if queue is None and self.action is Action.RUN_RECORDED:
            buffer = self.get(Role.SUBJECT)
            queue = (self.get(Role.QUEUES) or (buffer and buffer.made_with("queues")) or [None])[0]
        return queue

    @property
    def event(self) -> CLObject | None:
        """The event that the call makes for its command."""
        made = self.get(Role.EVENT)
        return made[0] if made else None

    @property
    def waits(self) -> list[CLObject]:
        return self.get(Role.WAITS) or []

    @property
    def blocks(self) -> bool:
        """Whether the host waits in the call."""
        called = self.function
        return called.action in _WAITING or called.waits_for_users or bool(self.get(Role.BLOCKING))

    @property
    def unmapped(self) -> Mapping | None:
        """The mapping that the call ends."""
        mapping = self.get(Role.MAPPING)
        return mapping if isinstance(mapping, Mapping) else None


_WAITING = frozenset({Action.FINISH, Action.WAIT})
