"""What one attempt saw. It holds facts only; `judge` says what they mean.

`Record.to_json` and `Record.from_json` give the one format in which an executor writes a record.
"""

from dataclasses import field
from enum import StrEnum

from clrepro.data.compare import Mismatch
from clrepro.results.json_object import NOT_IN_JSON, JsonObject, json_dataclass
from clrepro.results.measurement import Measurement

EXIT = -1  # the position of the process's exit, which follows the last operation


class Ending(StrEnum):
    COMPLETED = "completed"  # every step and the exit
    STOPPED = "stopped"  # at an accepted error, by `then: stop`
    ERROR = "error"  # a call gave a code that it should not
    MISMATCH = "mismatch"  # a check failed
    LEAK = "leak"
    SLOWDOWN = "slowdown"
    HANG = "hang"
    CRASH = "crash"
    UNJUDGED = "unjudged"  # for a reason that says nothing about the driver


MEASURED_ENDINGS = (Ending.LEAK, Ending.SLOWDOWN)  # their position is that of the step's first operation


class ThreadState(StrEnum):
    """What a thread was doing. Threads are listed in this order."""

    CRASHED = "crashed"
    RUNNING = "running"  # it kept a processor busy
    WAITING = "waiting"  # in a call of the spec, or for a lock
    IDLE = "idle"  # a thread of the driver's that waits for work


@json_dataclass
class Thread(JsonObject):
    """One thread of the process that ran the spec."""

    name: str
    stack: tuple[str, ...]  # innermost first, as module+offset
    functions: tuple[str, ...] = ()  # one for each frame, and empty where no symbol covers it
    modules: dict[str, str] = field(default_factory=dict)  # the build id or PDB identity of each in the stack
    state: ThreadState | None = None


@json_dataclass
class PendingCall(JsonObject):
    """Where one of the spec's threads or callbacks was when the attempt hung or crashed."""

    thread: str  # `main thread`, `thread 2` or `callback NAME`
    step: str
    position: int
    place: str | None = None  # the step's number, such as `#2.1`
    call: str | None = None  # None in clrepro's own work, such as a check or the wait of `called`
    rounds: tuple[int, ...] = ()

    def describe(self) -> str:
        number = f" ({self.place})" if self.place not in (None, self.step) else ""
        return f"{self.thread}: {f'in {self.call} ' if self.call else ''}at step {self.step}{number}"


@json_dataclass
class WrongAnswer(JsonObject):
    """What a query answered, beside what it should have."""

    subject: str
    expected: str
    actual: str


@json_dataclass
class Record(JsonObject):
    """How one attempt ended, where, and with what output."""

    ending: Ending
    position: int | None = None  # the operation's number, from 0 in the order of `ops.walk`; or EXIT
    rounds: tuple[int, ...] = ()  # of each enclosing loop, from 1
    code: int | None = None
    mismatch: Mismatch | None = None
    answer: WrongAnswer | None = None
    got: tuple[int, ...] = ()  # the signatures whose `got` the wrong values equal
    signal: str | None = None
    exit_status: int | None = None
    timeout: float | None = None
    reason: str | None = None
    build_log: str | None = None
    stdout: str = ""
    stderr: str = ""
    output_cut: bool = False  # more was printed than is kept
    threads: tuple[Thread, ...] = ()  # the one at fault or at work first
    thread: str | None = None  # the spec's thread or callback that failed, if it has any
    pending: tuple[PendingCall, ...] = ()
    measurements: tuple[Measurement, ...] = ()  # one that ended the attempt comes last
    uncalled_callbacks: int = 0  # registrations whose steps had not run by the end
    trouble: str | None = None  # what is wrong with the machine, if that can have caused the failure
    # The first call that was given a handle which the driver had been free to leave NULL, and that handle.
    unfilled_position: int | None = None
    unfilled_name: str | None = None
    # The record of a non-blocking read's check that had failed before this ending.
    earlier: "Record | None" = field(default=None, metadata=NOT_IN_JSON)
    stacks_note: str | None = field(default=None, metadata=NOT_IN_JSON)  # why some or all are missing
    may_have_reset_gpu: bool = field(default=False, metadata=NOT_IN_JSON)
    # The hang that such a reset would have cut short: that of the first long wait for the GPU.
    stall: "Record | None" = field(default=None, metadata=NOT_IN_JSON)
