"""Native stacks of all a worker's threads, with no debugger and no privileges.

They are taken by a process of their own, so that a stack is best effort and can never change a verdict. It
prints one JSON line when it is attached, and then one for each thread.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from clrepro import processes
from clrepro.results.record import Thread

_READERS = {"linux": "clrepro.run.stacks.linux", "win32": "clrepro.run.stacks.windows"}
_SECONDS = 20


@contextmanager
def _reader(*arguments: str) -> Iterator[Callable[[], list[Thread]]]:
    if sys.platform not in _READERS:
        yield list
        return
    command, quiet = processes.python_command(_READERS[sys.platform], *arguments), subprocess.DEVNULL
    with processes.running(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, bufsize=0) as reader:
        assert reader.stdout is not None
        reader.stdout.readline()

        def collect() -> list[Thread]:
            with suppress(subprocess.TimeoutExpired, ValueError):
                return [
                    Thread.from_json(json.loads(line))
                    for line in reader.communicate(timeout=_SECONDS)[0].splitlines()
                ]
            return []

        yield collect


def of_hang(pid: int) -> list[Thread]:
    """Returns the stacks of a process that is stuck."""
    with _reader(str(pid)) as collect:
        return collect()


@contextmanager
def awaiting_crash(pid: int, signal: str | None) -> Iterator[Callable[[], list[Thread]]]:
    """Watches for that signal during the block, and provides a function that collects the stacks."""
    if signal is None:
        yield list
    else:
        with _reader(str(pid), signal) as collect:
            yield collect
