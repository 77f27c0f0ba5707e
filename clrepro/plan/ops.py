"""What a plan is made of.

Every variable holds one 64-bit number: an object, an address or an answer. It starts as zero, except for
`platform`, `device` and the blocks of `Plan.memory`. `Plan.kinds` says where each comes from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Final, Literal

from clrepro.data.types import ElementType
from clrepro.data.values import Data, Tolerance
from clrepro.opencl.functions import function
from clrepro.value_class import value_class

POISON = 0xCD  # fills memory that the driver is to write, so that a read which does nothing cannot pass
SUCCESS = (0,)
FAILED: Final = "failed"  # stands for any negative status of a command


class VariableKind(Enum):
    """Where a variable comes from. Only the first two have names that the spec's writer knows."""

    NAMED = auto()
    IMPLIED_KERNEL = auto()  # `program.function`, made at its first use
    PROGRAM_TEXT = auto()  # holds a program's source, header, binary or IL
    MAPPING = auto()  # the address that a `map` step got
    TEMPORARY = auto()

    @property
    def is_named(self) -> bool:
        return self in (VariableKind.NAMED, VariableKind.IMPLIED_KERNEL)


@value_class
class Constant:
    value: int
    spelling: str  # as C, such as `CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR` or `sizeof(cl_mem)`


@value_class
class Variable:
    name: str
    offset: int = 0  # bytes, added to an address


Scalar = int | Constant | Variable | None  # None is NULL


@value_class
class Text:
    """The address of a C string."""

    content: bytes


@value_class
class Bytes:
    """The address of a small value that the driver copies: a kernel argument or a fill pattern."""

    type: ElementType
    content: bytes
    members: tuple[tuple[str, Bytes], ...] = ()  # of a struct, for display


@value_class
class Array:
    """The address of a list that the driver reads: sizes, events, properties, or an object argument."""

    ctype: str
    items: tuple[Scalar | Text, ...]


@value_class
class Struct:
    """The address of one of `opencl.types.STRUCTS`, with a value for each field."""

    ctype: str
    fields: tuple[Scalar, ...]


@value_class
class Out:
    """The address of zeroed room for one value per name. Each goes to its variable after the call."""

    ctype: str
    names: tuple[str, ...]


@value_class
class Status:
    """The address where the call leaves its error code, zeroed before it."""


@value_class
class Notify:
    """The function that a driver calls back. The call's user data is the variable of a `Callback`."""

    subject: str  # the C type of the object that it is about


Value = Scalar | Text | Bytes | Array | Struct | Out | Status | Notify


@dataclass(slots=True)
class Call:
    """One OpenCL call. Its code is what it returns, or its Status, or RETURNED_NULL for a NULL result."""

    function: str
    args: tuple[Value, ...]
    result: str | None = None
    accept: tuple[int, ...] = SUCCESS  # any other code is the run's failure
    stop: bool = False  # an accepted error ends the run as passed
    on_success: tuple[Op, ...] = ()  # what an accepted error leaves out


@value_class
class Allocate:
    """Points a variable at new host memory that is never freed. Without data it is poisoned.

    It is aligned to 128 bytes, or to 4096 from that size up, and at least one zero byte follows it.
    """

    name: str
    size: int
    data: Data | None = None


@value_class
class Store:
    target: Variable
    data: Data
    is_preparation: bool = False  # fills the room of the next call with plain bytes, as no step asked


@value_class
class Rows:
    """Where the pixels of a mapped image lie. Only the driver knows the pitches."""

    start: Variable
    width: int  # bytes
    count: int  # in each slice
    slices: int
    row_pitch: Scalar
    slice_pitch: Scalar

    @property
    def size(self) -> int:
        return self.width * self.count * self.slices


@value_class
class CopyRows:
    """Between a mapped image and host memory in which its rows have no padding."""

    rows: Rows
    packed: Variable
    to_image: bool


@value_class
class FromVariant:
    """What the check with the same key saw in that variant's run, round for round."""

    name: str


@value_class
class FromAnswers:
    """Whole numbers, some of them the answers to queries. One alone stands for every value."""

    numbers: tuple[int | Variable, ...]


Expectation = Data | FromVariant | FromAnswers


@value_class
class Check:
    """Compares host memory with what is expected. A run can be asked to record it instead, by its key."""

    key: str
    source: Variable
    type: ElementType
    count: int
    expect: Expectation | None
    tolerance: Tolerance | None = None
    deferred: bool = False  # the address is noted now, and compared after the last step
    known_bad_values: tuple[tuple[int, Data], ...] = ()  # each `observed.got`, by its signature's position


@value_class
class CheckText:
    """Compares a C string in host memory."""

    subject: str
    source: Variable
    capacity: int
    expected: bytes
    whole: bool  # otherwise it need only be contained


Relation = Literal["equals", "at_least", "at_most", "contains"]  # `contains`: all these bits are set


@value_class
class CheckNumber:
    subject: str
    name: str
    relation: Relation
    expected: Scalar


@value_class
class When:
    """Runs its operations only if the variable is (or is not) zero."""

    name: str
    is_set: bool
    ops: tuple[Op, ...]


@value_class
class Unset:
    name: str


@value_class
class Loop:
    count: int
    steps: tuple[Step, ...]


@value_class
class Threads:
    """Runs each body on a thread of its own. They are released together, and it ends when all have."""

    bodies: tuple[tuple[Step, ...], ...]
    are_copies: bool  # of one list of steps, each with variables of its own


@value_class
class Callback:
    """Prepares a callback, which the next call registers. The steps run whenever the driver calls it."""

    name: str  # of the variable that stands for its registrations
    steps: tuple[Step, ...]
    captured: tuple[str, ...]  # the variables that it reads, with the values that they have at registration
    own: tuple[str, ...]  # those that each call has for itself; any other that it makes outlives it


@value_class
class Called:
    """Waits for the calls of a callback's latest registrations, and checks them."""

    name: str
    registrations: int
    times: int
    status: int | Literal["failed"] | None  # FAILED is any negative one, and None any at all


HostOp = Allocate | Store | CopyRows | Check | CheckText | CheckNumber | Unset | Called
Op = Call | HostOp | When | Loop | Threads | Callback
_NESTING = {Loop, Threads, Callback}


@value_class
class Timing:
    """Has a step timed, or each round of it if it is a loop. It is judged after its last round."""

    key: str  # the step's id, or else its place
    rounds: int  # in the whole run
    at_most: float | None  # seconds, or a ratio to one of the next two; None if it is only measured
    of: str | None = None  # the key of an earlier step
    variant: str | None = None  # the run whose step with the same key is compared; there it is only measured


@value_class
class Step:
    """The operations of one step of the spec, of making one object, or of `end`."""

    names: tuple[str, ...]  # what `observed.step` may call it: its id, the object it makes, enclosing ids
    label: str  # such as `kernel: add`
    where: tuple[str | int, ...]  # the keys and positions that lead to it in the spec
    timeout: float  # seconds, for each call
    ops: tuple[Op, ...]
    timing: Timing | None = None
    leak_limit: float | None = None  # of a loop: the bytes that each round may add to the process's memory

    @property
    def number(self) -> str:
        """Its position under the spec's `steps`: `2`, or `2.1` inside a repeat. Other steps have none."""
        return step_number(self.where)

    @property
    def name(self) -> str:
        """Its first name, or else its number, as in `#2.1`."""
        return self.names[0] if self.names else f"#{self.number}"

    @property
    def mention(self) -> str:
        """What a message calls it: `#2`, `drain (#2)`, or the object that it makes."""
        return f"{self.name} (#{self.number})" if self.names and self.number else self.name


@value_class
class Plan:
    variables: dict[str, str]  # the C type of each; an address is `void*`
    memory: tuple[Allocate, ...]  # made before the first step
    steps: tuple[Step, ...]
    timeout: float  # for the process's exit
    needs: frozenset[str] = frozenset()  # `Device.abilities` without which a failure would say nothing
    binaries: tuple[tuple[str, str], ...] = ()  # each program that is loaded from a binary, and the file
    from_source: tuple[str, ...] = ()  # programs whose source stands in for a binary
    kinds: dict[str, VariableKind] = field(default_factory=dict)
    is_concurrent: bool = False  # it has threads or callbacks
    is_measured: bool = False  # it has a step with `timing` or `leak_limit`


def arguments_of(call: Call) -> dict[str, Value]:
    """Returns the call's arguments by parameter name."""
    return dict(zip(function(call.function).parameter_names, call.args, strict=True))


def variables_in(value: Value) -> list[Variable]:
    """Returns the variables that a value is, or holds as a list or a struct."""
    items = (
        value.items if isinstance(value, Array) else value.fields if isinstance(value, Struct) else (value,)
    )
    return [item for item in items if isinstance(item, Variable)]


def walk(steps: Iterable[Step]) -> Iterator[tuple[Step, Op]]:
    """Yields every operation once, in the order written, with its step. Its position here names it."""
    for step in steps:
        for op in flatten(step.ops):
            yield step, op
            if type(op) in _NESTING:
                yield from walk(inner_steps(op))


def inner_steps(op: Op) -> tuple[Step, ...]:
    """Returns the steps inside a loop or a callback, or those of all threads in turn."""
    if isinstance(op, Threads):
        return tuple(step for body in op.bodies for step in body)
    return op.steps if isinstance(op, Loop | Callback) else ()


def with_inner_steps(op: Op, change: Callable[[tuple[Step, ...]], tuple[Step, ...]]) -> Op:
    """Returns the operation with a change made to each list of steps inside it."""
    if isinstance(op, Threads):
        return replace(op, bodies=tuple(map(change, op.bodies)))
    return replace(op, steps=change(op.steps)) if isinstance(op, Loop | Callback) else op


def mapped_steps(steps: Iterable[Step], change: Callable[[Op], Op]) -> tuple[Step, ...]:
    """Returns the steps with a change made to every operation, the inner ones first."""

    def mapped(op: Op) -> Op:
        if isinstance(op, When):
            op = replace(op, ops=tuple(map(mapped, op.ops)))
        elif isinstance(op, Call) and op.on_success:
            op = replace(op, on_success=tuple(map(mapped, op.on_success)))
        return change(with_inner_steps(op, lambda inner: mapped_steps(inner, change)))

    return tuple(replace(step, ops=tuple(map(mapped, step.ops))) for step in steps)


def step_count(steps: Iterable[Step]) -> int:
    """Returns the number of steps as they are written, with those inside loops."""
    return sum(1 + sum(step_count(op.steps) for op in step.ops if type(op) is Loop) for step in steps)


def step_number(where: Iterable[str | int]) -> str:
    """Returns the number of the step at a place in the spec, such as `2.1`."""
    return ".".join(str(part + 1) for part in where if isinstance(part, int))


def flatten(ops: Iterable[Op]) -> Iterator[Op]:
    """Yields one step's operations and the conditional ones inside them, without entering inner steps."""
    for op in ops:
        yield op
        if isinstance(op, Call) and op.on_success:
            yield from flatten(op.on_success)
        elif isinstance(op, When):
            yield from flatten(op.ops)
