"""Drains a worker's stdout or stderr, keeping a bounded part of it."""

import os
import threading
from pathlib import Path
from typing import IO

from clrepro import limits
from clrepro.errors import InputError

_TAIL = 64 * limits.KIB  # the last words of a crash


class Output:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._head, self._tail = bytearray(), b""
        self._lock = threading.Lock()
        self._copy: Path | None = None
        self._left_out = b""
        self._copy_error: OSError | None = None
        # A descriptor of our own, which nobody closes while the thread reads from it.
        self._thread = threading.Thread(target=self._drain, args=(os.dup(pipe.fileno()),), daemon=True)
        self._thread.start()

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while piece := pipe.read(_TAIL):
                with self._lock:
                    if len(self._head) < limits.OUTPUT_BYTES:
                        self._head += piece
                    else:
                        self._tail = (self._tail + piece)[-_TAIL:]
                    self._append_to_copy(piece)

    def copy_to(self, path: Path, without: bytes = b"") -> None:
        """Writes all of the output to a file, both what has come and what will, but for a marker."""
        with self._lock:
            self._copy, self._left_out = path, without
            self._append_to_copy(bytes(self._head))

    def _append_to_copy(self, piece: bytes) -> None:
        if self._copy and not self._copy_error:
            try:
                with self._copy.open("ab") as copy:
                    copy.write(piece.replace(self._left_out, b""))
            except OSError as error:  # the pipe must still be drained, or the worker would seem to hang
                self._copy_error = error

    @property
    def is_cut(self) -> bool:
        return bool(self._tail)

    def text(self, after: bytes = b"") -> str:
        """Returns the output of a process that has ended. `after` marks where the wanted part starts."""
        self._thread.join(2)
        if self._copy_error:
            raise InputError(f"cannot write to {self._copy}: {self._copy_error.strerror}")
        content = bytes(self._head).partition(after)[2] if after else bytes(self._head)
        if os.name == "nt":  # a driver's C runtime writes in text mode
            content = content.replace(b"\r\n", b"\n")
        return (content + (b"\n[...]\n" + self._tail if self._tail else b"")).decode(
            errors="backslashreplace"
        )
