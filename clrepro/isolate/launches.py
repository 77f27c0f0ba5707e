"""Describes one launch apart from its spec: its program, its arguments, and the memory behind them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from clrepro.analysis.source.facts import KernelFacts, ParameterKind
from clrepro.analysis.stream import UNKNOWN_SIZE, Argument, Call, CLObject, Kernel, Memory, Place
from clrepro.data.spelling import spell_element
from clrepro.data.types import BYTE, ElementType
from clrepro.opencl.constants import VALUES, constant_name
from clrepro.opencl.functions import Role
from clrepro.spec.problems import Document
from clrepro.tolerance.room import Room

_SUB_BUFFER_ALIGNMENT = 4096  # bytes; a sub-buffer that moves by a multiple of this stays aligned
_FLAGS = {
    word: VALUES[f"CL_MEM_{word.upper()}"]
    for word in ("read_only", "write_only", "use_host_ptr", "alloc_host_ptr", "svm_atomics")
}
_SIZE_PARAMETERS = {"global": "global_work_size", "local": "local_work_size", "offset": "global_work_offset"}
_POINTERS = (ParameterKind.GLOBAL_POINTER, ParameterKind.CONSTANT_POINTER)


class CannotIsolate(Exception):
    """A launch cannot be made apart from its spec. The message says why."""


@dataclass(eq=False, slots=True)
class Allocation:
    """A buffer, an image or a block of SVM. Several arguments may lie in one."""

    name: str
    size: int
    declaration: Document  # without a buffer's type and count, and without data
    element: ElementType = BYTE
    extent: tuple[int, ...] | None = None  # an image's
    is_image_buffer: bool = False  # an image1d_buffer_t, which no declaration can make


@dataclass(eq=False, slots=True)
class View:
    """The part of an allocation that one memory object stands for."""

    name: str
    memory: Memory
    allocation: Allocation
    offset: int
    element: ElementType | None  # as the kernel declares it
    is_writable: bool

    @property
    def size(self) -> int:
        return self.memory.size

    @property
    def is_sub_buffer(self) -> bool:
        return _root(self.memory)[0] is not self.memory


class Pointer(NamedTuple):
    """An argument that leads to memory. Only a pointer into SVM has an offset."""

    view: View
    offset: int = 0


class Sampler(NamedTuple):
    name: str
    declaration: Document


class Value(NamedTuple):
    """A by-value argument."""

    content: bytes
    element: ElementType | None

    def spelled(self) -> Document:
        """Returns it as numbers, or as bytes where no numbers give the same bytes."""
        if self.element and (numbers := spell_element(self.content, self.element)) is not None:
            return {self.element.name: numbers}
        return {"hex": self.content.hex()}


class LocalMemory(NamedTuple):
    size: int


LaunchArgument = Pointer | Sampler | Value | LocalMemory | None  # None is a NULL buffer


@dataclass(eq=False, slots=True)
class Launch:
    number: int  # among all the launches of the spec, counted from 1
    step: str
    kernel: str
    facts: KernelFacts
    program: str = ""  # a key of `Programs.declarations`
    sizes: dict[str, list[int]] = field(default_factory=dict)  # `global`, `local` and `offset`
    arguments: list[LaunchArgument] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    room: Room = field(default_factory=Room)
    extensions: frozenset[str] = frozenset()  # without which its kernel cannot be built

    @property
    def outputs(self) -> list[View]:
        return [view for view in self.views if view.is_writable]

    @property
    def allocations(self) -> list[Allocation]:
        return list(dict.fromkeys(view.allocation for view in self.views))

    @property
    def size(self) -> int:
        """The bytes that it is given and that it may write."""
        return sum(allocation.size for allocation in self.allocations) + sum(
            view.size for view in self.outputs
        )

    @property
    def may_share_memory(self) -> bool:
        """Whether the work-items of a group may work together, for which each must know its place in it."""
        functions = (call.function for call in self.facts.builtin_calls)
        return any(name == "get_local_id" or "barrier" in name or "sub_group" in name for name in functions)

    @property
    def uses_sub_groups(self) -> bool:
        return any("sub_group" in call.function for call in self.facts.builtin_calls)

    @property
    def abilities(self) -> set[str]:
        """What a device needs for these arguments, out of `Device.abilities`."""
        kinds = (allocation.declaration.get("svm") for allocation in self.allocations)
        has_images = any(allocation.extent for allocation in self.allocations)
        return {f"svm_{kind}" for kind in kinds if kind} | ({"images"} if has_images else set())


def describe_arguments(launch: Launch, call: Call, kernel: Kernel) -> None:
    """Fills in a launch's sizes, arguments and memory from its call."""
    if kernel.has_exec_info:
        raise CannotIsolate("it may reach memory through stored pointers, which differ in each run")
    dimensions = call.values.get("work_dim", 1)
    given = {key: call.values.get(parameter, (1,)) for key, parameter in _SIZE_PARAMETERS.items()}
    if "work_dim" not in call.values:
        del given["offset"]
    launch.sizes = {key: list(sizes[:dimensions]) for key, sizes in given.items() if isinstance(sizes, tuple)}
    if not dimensions or "global" not in launch.sizes or any(None in row for row in launch.sizes.values()):
        raise CannotIsolate("its sizes are only known at run time")
    bound = sorted(
        (argument for argument in call.bound if not argument.is_indirect), key=lambda argument: argument.index
    )
    if [argument.index for argument in bound] != list(range(max(len(bound), len(kernel.facts.parameters)))):
        raise CannotIsolate("not all of its arguments are set")
    views = _views([argument for argument in bound if isinstance(argument.passed_object, Memory)])
    launch.views = list(views.values())
    launch.arguments = [_argument(argument, views) for argument in bound]


def memory_flags(memory: Memory) -> Document:
    """Returns the `flags` key of a declaration, with the flags that a kernel can notice."""
    words = [word for word, bit in _FLAGS.items() if memory.flags & bit]
    return {"flags": words} if words else {}


def _name(argument: Argument) -> str:
    return (argument.parameter.name if argument.parameter else "") or f"arg{argument.index}"


def _root(memory: Memory) -> tuple[Memory, int]:
    """Returns a sub-buffer's parent and where it starts there. Other memory is its own root."""
    if memory.within and not memory.extent and memory.within.memory.ctype == "cl_mem":
        return memory.within
    return memory, 0


def _views(arguments: list[Argument]) -> dict[Memory, View]:
    sharing: dict[Memory, dict[Memory, list[Argument]]] = {}
    for argument in arguments:
        memory = argument.passed_object
        assert isinstance(memory, Memory)
        if memory.ctype != "cl_mem" and not memory.is_svm:
            raise CannotIsolate(f"its argument {_name(argument)} is plain host memory")
        if memory.size in (0, UNKNOWN_SIZE):
            raise CannotIsolate(f"the size of its argument {_name(argument)} is not known")
        sharing.setdefault(_root(memory)[0], {}).setdefault(memory, []).append(argument)
    views = {}
    for root, members in sharing.items():
        start = min(_root(memory)[1] for memory in members) // _SUB_BUFFER_ALIGNMENT * _SUB_BUFFER_ALIGNMENT
        end = max(_root(memory)[1] + memory.size for memory in members)
        first = members.get(root) or next(iter(members.values()))
        name = _name(first[0]) + ("" if root in members else "_parent")
        allocation = _image(name, root) if root.extent else _buffer(name, root, end - start)
        for memory, passed in members.items():
            types = {argument.parameter.element if argument.parameter else None for argument in passed}
            element = memory.element or (types.pop() if len(types) == 1 else None)
            if element and memory.size % element.size:
                element = None
            is_writable = any(argument.access and argument.access.writes for argument in passed)
            offset = _root(memory)[1] - start
            views[memory] = View(_name(passed[0]), memory, allocation, offset, element, is_writable)
            if element and not allocation.size % element.size and passed is first:
                allocation.element = element
    return views


def _buffer(name: str, memory: Memory, size: int) -> Allocation:
    svm = {"svm": "fine" if memory.is_fine_grained else "coarse"} if memory.is_svm else {}
    return Allocation(name, size, svm | memory_flags(memory))


def _word(ctype: str, value: int | None, prefix: str) -> str:
    if not (name := constant_name(ctype, value or 0)):
        raise CannotIsolate(f"an argument has a {ctype} that clrepro does not know")
    return name.removeprefix(prefix).lower()


def _image(name: str, image: Memory) -> Allocation:
    assert image.origin and image.extent and image.element
    if not image.pixel_size:
        raise CannotIsolate(f"clrepro does not know the format of its image {name}")
    image_format, shape = image.origin.get(Role.IMAGE_FORMAT), image.origin.get(Role.IMAGE_SHAPE)
    size = list(image.extent if shape or image.origin.get(Role.DEPTH) else image.extent[:2])
    kind = _word("cl_mem_object_type", shape["image_type"], "CL_MEM_OBJECT_") if shape else ""
    layers = {"layers": size.pop()} if kind in ("image1d_array", "image2d_array") else {}
    declaration = {
        "size": size,
        **layers,
        "order": _word("cl_channel_order", image_format["image_channel_order"], "CL_"),
        "channel": _word("cl_channel_type", image_format["image_channel_data_type"], "CL_"),
        **memory_flags(image),
    }
    return Allocation(name, image.size, declaration, image.element, image.extent, kind == "image1d_buffer")


def _sampler(sampler: CLObject) -> Document:
    if sampler.origin is None:
        raise CannotIsolate("its sampler was not made by the spec")
    values = sampler.origin.values
    listed = list(values.get("sampler_properties") or ())
    properties = dict(zip(listed[::2], listed[1::2], strict=False))

    def setting(parameter: str, default: str) -> int:
        stated = properties.get(VALUES[f"CL_SAMPLER_{parameter.upper()}"], VALUES[default])
        return int(values.get(parameter, stated) or 0)

    addressing = setting("addressing_mode", "CL_ADDRESS_CLAMP")
    return {
        "normalized": bool(setting("normalized_coords", "CL_TRUE")),
        "addressing": _word("cl_addressing_mode", addressing, "CL_ADDRESS_"),
        "filter": _word("cl_filter_mode", setting("filter_mode", "CL_FILTER_NEAREST"), "CL_FILTER_"),
    }


def _argument(argument: Argument, views: dict[Memory, View]) -> LaunchArgument:
    value, parameter = argument.value, argument.parameter
    if isinstance(value, Place):
        return Pointer(views[value.memory], value.offset)
    if isinstance(value, Memory):
        return Pointer(views[value])
    if isinstance(value, CLObject) and value.ctype == "cl_sampler":
        return Sampler(_name(argument), _sampler(value))
    if argument.is_lost or not isinstance(value, bytes | None):
        raise CannotIsolate(f"its argument {_name(argument)} is neither memory, a sampler nor a known value")
    if argument.size is None or (parameter and parameter.kind in _POINTERS and not any(value or b"")):
        return None
    if value is None:
        return LocalMemory(argument.size)
    element = parameter.element if parameter else None
    return Value(value[: argument.size], element if element and element.size == argument.size else None)
