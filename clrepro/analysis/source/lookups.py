"""The places in which headers are looked up: a spec's files, or the disk that an application built from."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from clrepro import limits
from clrepro.errors import InputError
from clrepro.spec.files import Files, Folder, inside_path, read


class FoundFile(NamedTuple):
    path: str  # in its one spelling, with forward slashes
    content: bytes


class Unreachable(NamedTuple):
    """A path at which a driver may find a file, and which clrepro must not or cannot read."""

    path: str


class HeaderLookup(Protocol):
    def find(self, path: str) -> FoundFile | Unreachable | None:
        """Returns the file at a path that is absolute or starts at the driver's working folder."""


class BuildFolder(HeaderLookup, Protocol):
    """The working folder of an application's build, on this machine or another."""

    def absolute(self, path: str) -> PurePosixPath:
        """Returns the one spelling of a path that is absolute or starts at this folder."""


def is_absolute(path: str) -> bool:
    """Returns whether a path is absolute on any system."""
    return bool(re.match(r"[/\\]|[A-Za-z]:", path))


class NoHeaders:
    """Stands in where the place of a build is unknown."""

    def find(self, path: str) -> Unreachable:
        return Unreachable(path)


class SpecHeaders(NamedTuple):
    """Looks among a spec's files, and never outside its folder."""

    files: Files

    def find(self, path: str) -> FoundFile | Unreachable | None:
        inside = inside_path(path)
        if inside is None:
            # An archive is run in a new folder, which has no neighbours.
            return Unreachable(path) if is_absolute(path) or isinstance(self.files, Folder) else None
        try:
            size = self.files.size(inside)
            if size is None:
                return None
            if size <= limits.PROGRAM_BYTES:
                return FoundFile(inside, read(self.files, inside))
        except (InputError, OSError, UnicodeError):
            pass
        return Unreachable(path)


class DiskHeaders(NamedTuple):
    """Looks anywhere on this machine, as the driver of a build in `working_folder` does."""

    working_folder: Path | str

    def absolute(self, path: str) -> PurePosixPath:
        return PurePosixPath(Path(os.path.normpath(Path(self.working_folder, path))).as_posix())

    def find(self, path: str) -> FoundFile | Unreachable | None:
        file = Path(str(self.absolute(path)))  # joined from its parts, `C:` would lose its slash
        try:
            if not file.is_file():
                return None
            if file.stat().st_size <= limits.PROGRAM_BYTES:
                return FoundFile(file.as_posix(), file.read_bytes())
        except OSError:
            pass
        return Unreachable(path)
