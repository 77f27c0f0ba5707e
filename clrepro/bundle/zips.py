"""Opens a zip file from a stranger, and lists the members that are safe to read."""

import stat
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from clrepro import limits
from clrepro.bundle import names
from clrepro.errors import InputError
from clrepro.spec.files import is_file_manager_file
from clrepro.spec.problems import describe_value

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError, OSError)
_MOST_FAULTS = 20
_ENCRYPTED = 0x1


def open_zip(path: Path, stream: IO[bytes]) -> zipfile.ZipFile:
    """Refuses too many members early, since zipfile reads the whole directory before it can be counted."""
    end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    if end and (end[4] > limits.ARCHIVE_MEMBERS or end[5] > limits.JSON_BYTES):
        raise InputError(f"{path}: its directory is past the limit of {limits.ARCHIVE_MEMBERS} members")
    return zipfile.ZipFile(stream)


def refuse(path: Path, faults: Iterable[str]) -> None:
    """Raises InputError with the first of a file's faults, if it has any."""
    if found := list(faults):
        more = [f"and {len(found) - _MOST_FAULTS} more faults"] if len(found) > _MOST_FAULTS else []
        raise InputError("\n".join(f"{path}: {fault}" for fault in found[:_MOST_FAULTS] + more))


def safe_files(path: Path, opened: zipfile.ZipFile, most_bytes: int) -> dict[str, zipfile.ZipInfo]:
    """Returns the files by name, without a file manager's. It refuses any that would be unsafe to extract."""
    entries = opened.infolist()
    if len(entries) > limits.ARCHIVE_MEMBERS:
        refuse(path, [f"its {len(entries)} members are past the limit of {limits.ARCHIVE_MEMBERS}"])
    if sum(entry.file_size for entry in entries) > most_bytes:
        refuse(path, [f"it would unpack past the limit of {limits.size_text(most_bytes)}"])
    named = ((name_of(entry), entry) for entry in entries)
    files = [(name, entry) for name, entry in named if not name.endswith("/") and not is_file_managers(name)]
    odd = [f"{describe_value(name)} {fault}" for name, entry in files if (fault := entry_fault(entry))]
    refuse(path, [*names.faults(name for name, _ in files), *odd])
    return dict(files)


def name_of(entry: zipfile.ZipInfo) -> str:
    return entry.orig_filename.replace("\\", "/").removeprefix("./") or "/"


def is_file_managers(name: str) -> bool:
    """Returns whether a member is one that Finder or Explorer adds, and lies inside the zip's folder."""
    parts = name.split("/")
    return ".." not in parts and bool(parts[0]) and is_file_manager_file(name)


def entry_fault(entry: zipfile.ZipInfo) -> str | None:
    """Says why a member is no plain file that can be read, or returns None if it is one."""
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        return "is a link or a device, not a file"
    if entry.flag_bits & _ENCRYPTED:
        return "is encrypted"
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed in another way than plain zip's; zip it again with deflate"
    return None
