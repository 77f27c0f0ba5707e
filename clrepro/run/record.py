"""What one attempt saw. It holds facts only; `judge` says what they mean."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from clrepro.data.compare import Mismatch

Ending = Literal[
    "completed",  # every step and the exit
    "stopped",  # at an accepted error, by `then: stop`
    "error",  # a call gave a code that it should not
    "mismatch",  # a check failed
    "hang",
    "crash",
    "unjudged",  # for a reason that says nothing about the driver
]


class Thread(TypedDict):
    name: str
    stack: list[str]


@dataclass
class Record:
    ending: Ending
    position: int | None = None  # of the operation, in the order of `ops.walk`; or `protocol.EXIT`
    rounds: list[int] = field(default_factory=list)  # of each enclosing loop, from 1
    code: int | None = None
    mismatch: Mismatch | None = None
    answer: dict[str, str] | None = None  # subject, expected and actual
    got: list[int] = field(default_factory=list)  # the signatures whose `got` the wrong values equal
    signal: str | None = None
    exit_status: int | None = None
    timeout: float | None = None
    reason: str | None = None
    build_log: str | None = None
    stdout: str = ""
    stderr: str = ""
    output_cut: bool = False  # more was printed than is kept
    threads: list[Thread] = field(default_factory=list)  # the faulting or calling one first
