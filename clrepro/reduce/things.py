"""What `tracing` is told about a spec, and what it keeps about each object."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from clrepro.plan.ops import Array, Step, Struct, Value, Variable
from clrepro.reduce.flow import Tag
from clrepro.reduce.memory import Span


@dataclass(eq=False)
class Thing:
    """What a variable holds."""

    identity: Hashable  # the same in every candidate
    needs: set[Tag]  # its maker, and the calls that have changed it
    span: Span | None = None
    references: int = 1
    users: set[Tag] = field(default_factory=set)
    is_read_only: bool = False
    source: bytes | None = None  # of a program
    options: bytes = b""
    state: Span | None = None
    program: "Thing | None" = None  # of a kernel
    function: str = ""
    arguments: dict[Hashable, tuple[Tag, Hashable, list["Thing"]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Setting:
    tag_of: Callable[[Step], Tag]
    declared: dict[str, Tag]
    read: Callable[[str], bytes]
    version: Callable[[str], Hashable]  # differs when a file's content does
    asked_about: Tag | None
    checks_stdout: bool


def variables_in(value: Value) -> list[Variable]:
    items = (
        value.items if isinstance(value, Array) else value.fields if isinstance(value, Struct) else (value,)
    )
    return [item for item in items if isinstance(item, Variable)]
