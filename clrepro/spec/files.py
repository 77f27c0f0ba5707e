"""The files beside a spec, whether in a folder or in an archive."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol

from clrepro.errors import InputError
from clrepro.value_class import value_class

_FILE_MANAGER_NAMES = ("__MACOSX", ".DS_Store", "Icon\r", "Thumbs.db", "desktop.ini", ".directory")


class Files(Protocol):
    """Paths start at the spec's folder and use forward slashes."""

    def size(self, path: str) -> int | None:
        """Returns the file's size, or None where there is no such file."""

    def open(self, path: str) -> IO[bytes]: ...

    def under(self, folder: str) -> list[str]:
        """Lists the files in a folder (`.` for all), at any depth."""

    def beside(self, path: str) -> list[str]:
        """Lists the files in the same folder as a path, which need not exist."""

    def on_disk(self) -> AbstractContextManager[Path]:
        """Provides a folder that holds the files, for a driver to work in."""


def read(files: Files, path: str) -> bytes:
    with files.open(path) as stream:
        return stream.read()


def inside_path(typed: str) -> str | None:
    """Returns the path in its normal spelling, or None if it leads out of the spec's folder."""
    path = posixpath.normpath(typed.replace("\\", "/"))
    return None if re.match(r"/|[A-Za-z]:|\.\.(/|$)", path) or "\0" in path else path


def is_hidden(path: str) -> bool:
    """Returns whether a file is a tool's own, as those in .git are, and so no part of a listed folder."""
    return "/." in f"/{path}"


def is_file_manager_file(path: str) -> bool:
    """Returns whether Finder, Explorer or their like made the file, of their own accord."""
    return any(
        part in _FILE_MANAGER_NAMES or part.startswith("._") or part.endswith(":Zone.Identifier")
        for part in path.split("/")
    )


@value_class
class Folder:
    root: Path

    def _inside(self, path: str) -> Path:
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root.resolve()):
            raise InputError(f"'{path}' is a link that leads out of the spec's folder; copy the file in")
        return real

    def size(self, path: str) -> int | None:
        real = self._inside(path)
        return real.stat().st_size if os.path.isfile(real) else None  # noqa: PTH113 (raises on no name)

    def open(self, path: str) -> IO[bytes]:
        return self._inside(path).open("rb")

    def under(self, folder: str) -> list[str]:
        real = self._inside(folder)
        found = (Path(parent, name) for parent, _, names in os.walk(real) for name in names)
        relative = (path.relative_to(real) for path in found if path.is_file())
        paths = (path.as_posix() for path in relative)
        wanted = (path for path in paths if not is_hidden(path) and not is_file_manager_file(path))
        return sorted(posixpath.normpath(f"{folder}/{path}") for path in wanted)

    def beside(self, path: str) -> list[str]:
        folder = posixpath.dirname(path)
        _, _, names = next(os.walk(self._inside(folder)), (None, None, []))
        return [posixpath.join(folder, name) for name in names]

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        yield self.root.absolute()
