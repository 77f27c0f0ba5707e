"""Starts the inventory's child processes, and sees to it that none outlives its job."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

_MOST_OUTPUT = 8 << 20


@contextmanager
def child(
    command: Sequence[str], env: Mapping[str, str] | None = None, stdout: IO[bytes] | int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is killed on leaving the block, along with any that it started."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=quiet, stdout=stdout, stderr=quiet, env=env, start_new_session=True
    )
    try:
        yield process
    finally:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # a wedged GPU can make it unkillable
            process.wait(2)


def output_of(program: str, *arguments: str, seconds: float = 10) -> tuple[int | None, str]:
    """A program's exit status and what it printed. No status: it is not installed, or ran out of time."""
    if (path := shutil.which(program)) is None:
        return None, ""
    status = None
    with tempfile.TemporaryFile() as output:
        with (
            suppress(OSError, subprocess.TimeoutExpired),
            child([path, *arguments], stdout=output) as process,
        ):
            status = process.wait(seconds)
        output.seek(0)
        return status, output.read(_MOST_OUTPUT).decode(errors="replace")
