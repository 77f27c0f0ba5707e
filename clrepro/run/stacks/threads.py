"""Names a stopped process's threads, says what each was doing, and puts them in order."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from clrepro.results.record import Thread, ThreadState
from clrepro.results.supervision import KERNEL_FUNCTION_PREFIX, LOCKING_FUNCTIONS, WAITING_FRAMES

MOST_FRAMES = 64
ANONYMOUS = "[anonymous]"  # stands for the module of code that was compiled into memory
_FOREIGN_CALL_MODULES = ("_cffi_backend", "libffi")


class Frame(NamedTuple):
    module: str
    offset: int
    function: str = ""
    build_id: str = ""

    @property
    def is_kernel(self) -> bool:
        """Whether this is code that a CPU driver has compiled."""
        return self.module == ANONYMOUS or self.function.startswith(KERNEL_FUNCTION_PREFIX)

    @property
    def is_python(self) -> bool:
        """Whether the worker's own calls start here, so that the frames from here on say nothing."""
        return self.module.startswith(_FOREIGN_CALL_MODULES)


class StoppedThread(NamedTuple):
    number: int  # by age; the main thread is 0
    own_name: str  # empty unless it was given one
    frames: list[Frame]
    has_crashed: bool
    is_busy: bool


def print_threads(stopped: Iterable[StoppedThread]) -> None:
    """Prints a line of JSON for each thread, the one at fault or at work first."""
    for thread in sorted((thread for thread in stopped if thread.frames), key=_rank):
        print(json.dumps(_described(thread).to_json()))


def _rank(thread: StoppedThread) -> tuple[int, bool]:
    """Returns the key of the order. A driver may wait by spinning, so a thread in a kernel comes first."""
    return [*ThreadState].index(_state(thread)), not any(frame.is_kernel for frame in thread.frames)


def _described(thread: StoppedThread) -> Thread:
    return Thread(
        f"{thread.own_name or 'thread'} {thread.number}" if thread.number else "main",
        tuple(f"{frame.module}+{frame.offset:#x}" for frame in thread.frames),
        tuple(frame.function for frame in thread.frames),
        {frame.module: frame.build_id for frame in thread.frames if frame.build_id},
        _state(thread),
    )


def _state(thread: StoppedThread) -> ThreadState:
    if thread.has_crashed:
        return ThreadState.CRASHED
    if thread.is_busy:
        return ThreadState.RUNNING
    is_locking = any(
        part in frame.function for frame in thread.frames[:WAITING_FRAMES] for part in LOCKING_FUNCTIONS
    )
    return ThreadState.WAITING if is_locking or not thread.number else ThreadState.IDLE
