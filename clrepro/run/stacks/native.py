"""Attaches the reader of stacks to a compiled worker, which is the child of its own supervisor.

Two files in their scratch folder make the handshake: the worker finds `tracer`, writes its process id to
`traced`, and waits until `tracer` is gone.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from clrepro.results.record import Thread
from clrepro.run.stacks import awaiting_crash

_START_SECONDS = 10


class NativeTracer:
    """Waits for a signal in the worker that is about to start. Without a signal it does nothing."""

    def __init__(self, scratch: Path, signal: str | None) -> None:
        self._request, self._answer = scratch / "tracer", scratch / "traced"
        self._signal = signal if sys.platform == "linux" else None
        self._held = ExitStack()
        self._collect: Callable[[], list[Thread]] = list
        if self._signal:
            self._answer.touch()
            self._request.write_text(str(os.getpid()))

    def attach(self) -> None:
        """Attaches to the worker once it has started, and lets it go on."""
        deadline = time.monotonic() + _START_SECONDS
        while self._signal and time.monotonic() < deadline:
            if (answer := self._answer.read_text()).endswith("\n"):
                self._collect = self._held.enter_context(awaiting_crash(int(answer), self._signal))
                break
            time.sleep(0.002)
        self._request.unlink(missing_ok=True)

    def threads(self) -> tuple[Thread, ...]:
        """Returns the stacks at the signal, or none if the worker has ended without it."""
        return tuple(self._collect())

    def close(self) -> None:
        self._held.close()
