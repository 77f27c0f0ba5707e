"""Stops a process with ptrace, and prints the stacks of its threads.

A crash is met as its signal is delivered. That leaves the driver's own handlers alone, which LLVM installs
during a build, and it works on a thread whose stack has overflowed.
"""

import ctypes
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from ctypes import c_long
from pathlib import Path

from clrepro.processes import serve_parent
from clrepro.run.stacks.libdw import Unwinder
from clrepro.run.stacks.threads import StoppedThread, print_threads

assert sys.platform == "linux"

_CONTINUE, _SEIZE, _INTERRUPT = 7, 0x4206, 0x4207
_TRACE_CLONES, _KILL_ON_EXIT = 0x8, 0x100000
_ALL_THREADS = 0x40000000
_SAMPLES, _SAMPLE_SECONDS = 10, 0.01
_libc = ctypes.CDLL(None)


def main(pid: str, signal_name: str | None = None) -> None:
    """Prints each thread's stack as a line of JSON, at once or when the process gets the named signal."""
    serve_parent()
    process, unwinder = int(pid), Unwinder()
    busy = set() if signal_name else _busy_threads(process)
    for thread in _threads(process):
        _ptrace(_SEIZE, thread, _TRACE_CLONES | _KILL_ON_EXIT if signal_name else 0)
    print("{}")
    crashed = _wait_for_signal(signal.Signals[signal_name]) if signal_name else None
    threads = _threads(process)
    _stop([thread for thread in threads if thread != crashed])
    busy |= {thread for thread in threads if crashed and _is_in_own_code(process, thread)}
    unwinder.attach(process)
    names = {thread: _read(process, thread, "comm") for thread in threads}
    print_threads(
        StoppedThread(
            number,
            "" if names[thread] == names[process] else names[thread],  # a new thread inherits its maker's
            unwinder.frames(thread),
            has_crashed=thread == crashed,
            is_busy=thread in busy,
        )
        for number, thread in enumerate(threads)
    )


def _read(process: int, thread: int, name: str) -> str:
    """Returns one of a thread's files under /proc, or nothing if the thread has ended."""
    with suppress(OSError):
        return Path(f"/proc/{process}/task/{thread}/{name}").read_text(errors="replace").strip()
    return ""


def _busy_threads(process: int) -> set[int]:
    """Returns the threads that want a processor most of the time, which a polling one does not."""
    seen: Counter[int] = Counter()
    for _ in range(_SAMPLES):
        for thread in _threads(process):
            seen[thread] += _read(process, thread, "stat").rpartition(") ")[2].startswith("R")
        time.sleep(_SAMPLE_SECONDS)
    return {thread for thread, count in seen.items() if count > _SAMPLES / 2}


def _is_in_own_code(process: int, thread: int) -> bool:
    """Returns whether a stopped thread was outside the kernel, and so waiting for nothing."""
    return _read(process, thread, "syscall").startswith("-1")


def _threads(process: int) -> list[int]:
    """Returns the ids of the threads, oldest first, as Linux lists them."""
    return [int(task.name) for task in Path(f"/proc/{process}/task").iterdir()]


def _ptrace(request: int, thread: int, data: int = 0) -> None:
    _libc.ptrace(c_long(request), c_long(thread), None, c_long(data))


def _wait_for_signal(wanted: signal.Signals) -> int:
    """Returns the thread that gets the signal. If the process ends without it, so does this one."""
    while True:
        thread, status = os.waitpid(-1, _ALL_THREADS)
        if os.WIFSTOPPED(status):
            is_signal = status >> 16 == 0
            if is_signal and os.WSTOPSIG(status) == wanted:
                return thread
            _ptrace(_CONTINUE, thread, os.WSTOPSIG(status) if is_signal else 0)


def _stop(threads: list[int]) -> None:
    for thread in threads:
        _ptrace(_INTERRUPT, thread)
    running, deadline = set(threads), time.monotonic() + 2  # one that is stuck in the kernel never stops
    while running and time.monotonic() < deadline:
        running.discard(os.waitpid(-1, _ALL_THREADS | os.WNOHANG)[0])
        time.sleep(0.001)
