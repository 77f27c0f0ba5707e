"""Runs the application until it ends, its time is up or the user stops it, and leaves none of it running."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from clrepro.capture.recording.journal import headers_in
from clrepro.errors import InputError
from clrepro.processes import job_members, running, signal_of
from clrepro.run.call_clock import CallClock

_TICK = 0.1
DEFAULT_HANG_SECONDS = 2.0  # seconds in one call that make a hang, where no --timeout says otherwise
_COMPILER_SECONDS = 120.0  # beyond the timeout of a call; a cold build of a large program takes minutes
LAUNCH_SECONDS = 30.0  # seconds that a launcher's children get to reach OpenCL once it has gone
CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK", "SIGKILL", "SIGALRM")
_TIMED_OUT = 124  # the status of timeout(1)


@dataclass(frozen=True)
class Ending:
    """How and when the application ended."""

    process: int  # of the command itself
    status: int
    signal: str | None  # if that status says that a process crashed
    at: float  # seconds since 1970
    stopped: (
        frozenset[int] | None
    )  # the processes that were cut short; None if the application ran its course
    hang_seconds: float  # a call that had lasted this long by then counts as a hang
    interruption: int | None = None  # the signal with which this process was asked to stop it

    def cut_short(self, process: int) -> bool:
        """Returns whether the process was stopped before its own end."""
        return self.stopped is not None and (not self.stopped or process in self.stopped)


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    journals: Path,
    timeout: float | None,
    call_timeout: float | None = None,
) -> Ending:
    """Runs the command, and returns how it ended.

    It is stopped after `timeout` seconds, or as soon as one call has lasted `call_timeout`, which is a hang.
    Without the second, the first says what a hang is too.
    """
    hang_limit = call_timeout or timeout
    with _interruptions() as interrupted, ExitStack() as stack:
        try:
            # Out of Ctrl-C's reach, it cannot tidy its hang away.
            process = stack.enter_context(running(command, env=env))
        except OSError as error:
            raise InputError(f"cannot start {command[0]}: {error.strerror}") from error
        tree, deadline = _ProcessTree(process), time.time() + (timeout or 0)
        stack.callback(tree.kill)
        clocks: dict[tuple[int, float], CallClock] = {}
        while _is_still_running(process, tree, journals) and not interrupted:
            now = time.time()
            if call_timeout and _has_hung(journals, clocks, call_timeout):
                break
            if timeout and now >= deadline:
                hang_start = now - min(call_timeout or timeout, timeout)
                if not _has_call_under_way(journals, tree, deadline, hang_start):
                    break
        at, stopped = time.time(), frozenset(tree.members())
        writers = {header.process for header in headers_in(journals).values()}
        ran_its_course = process.poll() is not None and not stopped & writers
    hang_seconds = (
        hang_limit
        if hang_limit and not interrupted
        else min(hang_limit or DEFAULT_HANG_SECONDS, DEFAULT_HANG_SECONDS)
    )
    if not ran_its_course:
        return Ending(process.pid, 0, None, at, stopped, hang_seconds, next(iter(interrupted), None))
    status = process.returncode
    return exited(process.pid, status, _signal_name(status), at, min(hang_seconds, DEFAULT_HANG_SECONDS))


def exited(process: int, status: int, signal_name: str | None, at: float, hang_seconds: float) -> Ending:
    """Returns the ending of an application that we did not stop. Something else may have."""
    was_stopped = signal_name in _STOPS or status == _TIMED_OUT
    crash = signal_name if signal_name in CRASHES else None
    return Ending(process, status, crash, at, frozenset() if was_stopped else None, hang_seconds)


def _is_still_running(process: "subprocess.Popen[bytes]", tree: "_ProcessTree", journals: Path) -> bool:
    """Waits a moment, and returns whether the application or a child that may use OpenCL is left."""
    if process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TICK)
        tree.watch()
        return True
    tree.orphaned = tree.orphaned or time.monotonic()
    may_yet_begin = time.monotonic() < tree.orphaned + LAUNCH_SECONDS
    writers = {header.process for header in headers_in(journals).values()}
    if not any(member in writers or (may_yet_begin and not writers) for member in tree.members()):
        return False
    time.sleep(_TICK)
    return True


def _has_hung(journals: Path, clocks: dict[tuple[int, float], CallClock], timeout: float) -> bool:
    """Advances the clock of each call under way, which goes by its process and its start."""
    headers = [header for header in headers_in(journals).values() if psutil.pid_exists(header.process)]
    calls = {(header.process, since) for header in headers for since, _ in header.waiting}
    for finished in clocks.keys() - calls:
        del clocks[finished]
    for process, since in calls - clocks.keys():
        clocks[process, since] = CallClock(process, timeout, _COMPILER_SECONDS)
    return any([clock.has_run_out() for clock in clocks.values()])  # noqa: C419 (each must advance)


def _has_call_under_way(journals: Path, tree: "_ProcessTree", deadline: float, hang_start: float) -> bool:
    """Returns whether a call from before the deadline has yet to last long enough to be a hang."""
    alive = tree.members()
    headers = [header for header in headers_in(journals).values() if header.process in alive]
    starts = [since for header in headers for since, _ in header.waiting]
    return bool(starts) and hang_start < min(starts) <= deadline


def _signal_name(status: int) -> str | None:
    if sys.platform == "win32":
        return signal_of(status) if status > 255 else None  # abort() may give 3, but so may any program
    return signal_of(128 - status if 128 < status < 160 else status)  # as a shell reports that of its child


class _ProcessTree:
    """The process that we started and those that it started, including orphans."""

    def __init__(self, leader: "subprocess.Popen[bytes]") -> None:
        self._leader = leader
        self._known: set[psutil.Process] = set()
        self._watched = time.monotonic()
        self.orphaned = 0.0  # since when the leader is gone

    def watch(self) -> None:
        """Notes children that leave the session while their parents can vouch for them. It costs CPU time."""
        if time.monotonic() - self._watched > 1:
            self.members()

    def members(self) -> set[int]:
        """Returns the ids of the processes that are alive."""
        self._watched = time.monotonic()
        if sys.platform == "win32":
            return job_members(self._leader)
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self._leader.pid:
                    self._known.add(psutil.Process(pid))
        children = set()
        for member in self._known:
            with suppress(psutil.Error):
                if member not in children:
                    children.update(member.children(recursive=True))
        self._known = set(filter(_is_alive, self._known | children))
        return {member.pid for member in self._known}

    def kill(self) -> None:
        """Ends every member. On Windows none is known, and the job ends them."""
        give_up = time.monotonic() + 5
        while self.members() and self._known and time.monotonic() < give_up:
            for member in self._known:
                with suppress(psutil.Error):
                    member.kill()
            time.sleep(0.02)


def _is_alive(member: psutil.Process) -> bool:
    try:
        return member.is_running() and (member.status() != psutil.STATUS_ZOMBIE or member.num_threads() > 1)
    except psutil.Error:
        return False


@contextmanager
def _interruptions() -> Iterator[list[int]]:
    """Collects the signals that ask to stop, so that they end the application and not the capture."""
    received: list[int] = []
    numbers = [getattr(signal, name) for name in _STOPS[:4] if hasattr(signal, name)]
    earlier = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
