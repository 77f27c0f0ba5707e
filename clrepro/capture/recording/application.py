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
from clrepro.processes import running

_TICK = 0.1
_PATIENCE = 2.0  # seconds in one call that make a hang, where no --timeout says otherwise
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK", "SIGKILL", "SIGALRM")
_TIMED_OUT = 124  # the status of timeout(1)
_EXCEPTIONS = {
    0xC0000005: "SIGSEGV",
    0xC00000FD: "SIGSEGV",
    0xC0000006: "SIGBUS",
    0xC000001D: "SIGILL",
    0xC0000094: "SIGFPE",
    0xC0000409: "SIGABRT",
    0x80000003: "SIGTRAP",
}


@dataclass(frozen=True)
class Ending:
    process: int  # of the command itself
    status: int
    signal: str | None  # if that status says that a process crashed
    at: float  # seconds since 1970
    stopped: (
        frozenset[int] | None
    )  # the processes that were cut short; None if the application ran its course
    patience: float  # a call that had lasted this long by then counts as a hang

    def cut_short(self, process: int) -> bool:
        return self.stopped is not None and (not self.stopped or process in self.stopped)


def run(command: Sequence[str], env: Mapping[str, str], journals: Path, timeout: float | None) -> Ending:
    with _interruptions() as interrupted, ExitStack() as stack:
        try:
            # Out of Ctrl-C's reach, it cannot tidy its hang away.
            process = stack.enter_context(running(command, env=env))
        except OSError as error:
            raise InputError(f"cannot start {command[0]}: {error.strerror}") from error
        family, deadline = _Family(process.pid), time.time() + (timeout or 0)
        stack.callback(family.kill)
        while _goes_on(process, family, journals) and not interrupted:
            now = time.time()
            if timeout and now >= deadline and not _needs_longer(journals, family, deadline, now - timeout):
                break
        at, stopped = time.time(), frozenset(member.pid for member in family.members())
        writers = {header.process for header in headers_in(journals).values()}
        ran_its_course = process.poll() is not None and not stopped & writers
    patience = timeout if timeout and not interrupted else min(timeout or _PATIENCE, _PATIENCE)
    if not ran_its_course:
        return Ending(process.pid, 0, None, at, stopped, patience)
    status, name = process.returncode, _signal_name(process.returncode)
    was_stopped = name in _STOPS or status == _TIMED_OUT
    crash = name if name in _CRASHES else None
    return Ending(
        process.pid, status, crash, at, frozenset() if was_stopped else None, min(patience, _PATIENCE)
    )


def _goes_on(process: "subprocess.Popen[bytes]", family: "_Family", journals: Path) -> bool:
    """A launcher may end before the program that it started, or even before that has touched OpenCL."""
    if process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TICK)
        family.watch()
        return True
    writers = {header.process for header in headers_in(journals).values()}
    if not any(member.pid in writers or not writers for member in family.members()):
        return False
    time.sleep(_TICK)
    return True


def _needs_longer(journals: Path, family: "_Family", deadline: float, long_ago: float) -> bool:
    """A call that was under way at the deadline gets the whole timeout, to tell a hang from a slow run."""
    alive = {member.pid for member in family.members()}
    headers = [header for header in headers_in(journals).values() if header.process in alive]
    starts = [since for header in headers for since, _ in header.waiting]
    return bool(starts) and long_ago < min(starts) <= deadline


def _signal_name(status: int) -> str | None:
    if sys.platform == "win32":
        return _EXCEPTIONS.get(status)
    number = -status if status < 0 else status - 128  # as a shell reports that of its child
    return next((each.name for each in signal.Signals if each == number), None)


class _Family:
    """The process that we started and those that it started, including orphans."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._known = {psutil.Process(leader)}
        self._watched = 0.0

    def watch(self) -> None:
        """Notes children while their parents can still vouch for them. Rarely, since it costs CPU time."""
        if time.monotonic() - self._watched > (_TICK if sys.platform == "win32" else 1):
            self.members()

    def members(self) -> list[psutil.Process]:
        self._watched = time.monotonic()
        if sys.platform != "win32":
            for pid in psutil.pids():
                with suppress(OSError, psutil.Error):
                    if os.getsid(pid) == self._leader:
                        self._known.add(psutil.Process(pid))
        children = set()
        for member in self._known:
            with suppress(psutil.Error):
                if member not in children:
                    children.update(member.children(recursive=True))
        self._known = set(filter(_is_alive, self._known | children))
        return list(self._known)

    def kill(self) -> None:
        give_up = time.monotonic() + 5
        while (members := self.members()) and time.monotonic() < give_up:
            for member in members:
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
    """Ctrl-C ends the application, not the capture."""
    received: list[int] = []
    numbers = [getattr(signal, name) for name in _STOPS[:4] if hasattr(signal, name)]
    earlier = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
