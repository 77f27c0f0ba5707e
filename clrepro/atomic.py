"""Replaces a file so that a kill or a full disk leaves the old one or the new one."""

import glob
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from clrepro import limits

_BUSY_SECONDS = 3.0


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """The file as it is now, while it stays free to be replaced. On Windows only a copy allows that."""
    with path.open("rb") as stream:
        if sys.platform != "win32" or path.stat().st_size > limits.UNPACKED_BYTES:  # which is to be refused
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            stream.close()
            copy.seek(0)
            yield copy


def _replace(draft: Path, path: Path) -> None:
    """On Windows, a virus scanner or another clrepro that is reading either file forbids it for a moment."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    try:
        draft.replace(path)
    except PermissionError as error:
        if sys.platform == "win32":
            error.strerror = "it is read-only, or open in another program"
        raise


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    path = path.resolve()  # through a link, not over it
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        _replace(draft, path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the writers of a file take turns, and clears away the drafts of any that were killed."""
    path = path.resolve()
    with ExitStack() as held:
        if sys.platform == "win32":
            from filelock import FileLock

            held.enter_context(FileLock(path.with_name(f".{path.name[:100]}.lock")))
        else:
            import fcntl

            # The folder is locked, since the file is about to be replaced and a lock file would be left over.
            folder = os.open(path.parent, os.O_RDONLY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        for draft in path.parent.glob(f".{glob.escape(path.name[:100])}.????????.part"):
            with suppress(OSError):
                draft.unlink()
        yield
