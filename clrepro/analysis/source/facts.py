"""What is known about a program's source. These are named tuples, which are quick to import."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from clrepro.data.types import ElementType


class ParameterKind(Enum):
    VALUE = "value"
    GLOBAL_POINTER = "global pointer"
    CONSTANT_POINTER = "constant pointer"
    LOCAL_POINTER = "local pointer"
    IMAGE = "image"
    SAMPLER = "sampler"
    PIPE = "pipe"
    QUEUE = "queue"


class StructMember(NamedTuple):
    """A scalar, a vector or an array of them inside a struct."""

    name: str  # such as `origin.x` inside a nested struct
    offset: int
    size: int
    element: ElementType | None  # None for an array of structs


class KernelParameter(NamedTuple):
    name: str
    kind: ParameterKind
    type_name: str  # of the value or the pointee, as it is declared, without qualifiers
    element: ElementType | None  # the scalar or vector type behind all typedefs
    size: int | None  # of a by-value argument, where it is the same on every device
    is_writable: bool  # whether the kernel may change memory that the argument leads to
    members: tuple[StructMember, ...] = ()  # of a by-value struct that has a `size`

    @property
    def is_object(self) -> bool:
        """Returns whether the argument is memory or a handle, and not a plain value."""
        return self.kind is not ParameterKind.VALUE


class BuiltinCall(NamedTuple):
    """A call of a function that the program does not declare, such as `get_global_id(1)`."""

    function: str
    first_argument: str  # empty unless it is a single name or number


class KernelFacts(NamedTuple):
    """Describes a kernel together with all the functions that it calls. The defaults assume the worst."""

    name: str
    parameters: tuple[KernelParameter, ...] = ()  # also empty where drivers differ on their number or kinds
    may_print: bool = True
    depends_on_order: bool = False  # its work-items draw numbers from an atomic counter
    is_certain: bool = False  # every driver that builds the program has this kernel, with these parameters
    builtin_calls: frozenset[BuiltinCall] = frozenset()
    float_types: frozenset[str] | None = None  # those of half, float and double that it uses; None if unknown
    has_linear_sampler: bool = False  # in its source, as opposed to its arguments
    is_conditional: bool = False  # some drivers build the program without this kernel
    shaping_extensions: frozenset[str] = frozenset()  # without one, it is absent or has other parameters


class Header(NamedTuple):
    """A file that some driver would read for an `#include`."""

    path: str  # as the lookup spells it
    name: str  # what stands between the quotes or brackets, once macros are expanded
    folder: str  # that of the -I option or the absolute name that led to it, or "" for the working folder
    content: bytes


class HeaderFacts(NamedTuple):
    headers: tuple[Header, ...] = ()
    missing_headers: tuple[str, ...] = ()  # names that every driver would fail to find
    unreachable_headers: tuple[str, ...] = ()  # names that may lie where the lookup must not read
    unportable_headers: tuple[str, ...] = ()  # all names that a correct driver may fail to find
    is_complete: bool = True  # False if there may be further headers that macros name


class Features(NamedTuple):
    """What a program uses beyond the OpenCL C that every device has."""

    extensions: frozenset[str] = frozenset()  # without which it does not build
    optional_names: frozenset[str] = frozenset()  # built-ins and extensions that a compiler may not know
    has_assembly: bool = False
    has_volatile_local: bool = False


class ProgramFacts(NamedTuple):
    """Describes a program. The defaults describe one whose source is unknown."""

    kernels: Mapping[str, KernelFacts] = {}  # in the order of their definitions
    has_program_variables: bool = True
    headers: tuple[Header, ...] = ()
    missing_headers: tuple[str, ...] = ()
    unportable_headers: tuple[str, ...] = ()
    is_complete: bool = False  # all of it was understood, so no driver finds a kernel that is not listed
    features: Features = Features()
    error_texts: tuple[str, ...] = ()  # of the #error directives that some drivers may reach

    def kernel(self, name: str) -> KernelFacts:
        """Returns the facts about a kernel, or the worst assumptions if it was not found."""
        return self.kernels.get(name) or KernelFacts(name)
