"""Starts child processes, and ends them together with whatever they started."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_GRACE = 5.0


def python_command(module: str, *arguments: str) -> list[str]:
    """Runs a module's `main` with this very clrepro, and with nothing from the child's working folder."""
    path = [str(Path(entry).absolute()) for entry in sys.path if entry]
    if (root := str(Path(__file__).parent.parent)) not in path:
        path.insert(0, root)
    start = f"import sys; sys.path[:] = {path!a}; from {module} import main; main(*sys.argv[1:])"
    return [sys.executable, "-P", "-S", "-u", "-c", start, *arguments]


@contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process out of Ctrl-C's reach, ended on leaving the block. `options` are those of Popen."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        end(process)
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe is not None:
                with suppress(OSError):
                    pipe.close()


def end(process: subprocess.Popen[bytes]) -> bool:
    """False if it will not die, as when a wedged GPU holds it inside the kernel."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE)
    return process.returncode is not None


def serve_parent() -> None:
    """Called in a child: it dies with its parent, lets the parent's helpers read its stacks, dumps no core."""
    if sys.platform == "linux":
        import ctypes
        import resource

        set_death_signal, set_tracer = 1, 0x59616D61
        prctl = ctypes.CDLL(None).prctl
        prctl(set_death_signal, ctypes.c_ulong(signal.SIGKILL))
        prctl(set_tracer, ctypes.c_ulong(os.getppid()))
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
