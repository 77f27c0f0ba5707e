"""The ways in which a stream of calls can break OpenCL's rules, so that a correct driver may fail."""

from enum import Enum, auto
from typing import NamedTuple

from clrepro.analysis.stream import CLObject, Operation


class HazardKind(Enum):
    DEADLOCK = auto()  # the host waits for a user event that it has not signalled
    UNSIGNALLED = auto()  # the stream ends with a user event unsignalled
    UNFLUSHED = auto()  # a command is awaited through another queue, and its own was never flushed
    RACE = auto()  # two operations touch the same bytes in no fixed order, and one writes
    MAPPED = auto()  # a command uses memory while the host has it mapped
    UNMAPPED = auto()  # the host touches coarse-grained SVM that it has not mapped
    RELEASED = auto()  # an object is used after its last release
    MAY_BE_RELEASED = auto()  # another thread may make the last release first
    SHARED = auto()  # a thread changes a kernel or a program while another may use it
    MAY_DEADLOCK = auto()  # another thread may enqueue a held command ahead of what the host waits for
    IN_CALLBACK = auto()  # a callback makes a call that OpenCL forbids there
    UNCALLED = auto()  # the host waits for a callback that nothing sets off
    MAY_BE_CALLED = auto()  # the host expects that a callback has not run, though it is free to


class Hazard(NamedTuple):
    kind: HazardKind
    operation: Operation  # where it shows
    cause: Operation | None = None  # the other party: the earlier access, the map, the user event's making
    subject: CLObject | None = None
