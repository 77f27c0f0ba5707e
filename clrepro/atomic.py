"""Replaces a file so that a kill or a full disk leaves the old one or the new one."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO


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
        draft.replace(path)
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
