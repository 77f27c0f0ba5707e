"""Finds the results in what somebody sent back: a file, a folder, a zip, a mail, or those inside each other.

It all comes from strangers. So nothing is written or run, no link is followed, and the work has limits.
"""

import gzip
import io
import json
import os
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from clrepro import limits
from clrepro.bundle import names
from clrepro.bundle.archive import read_manifest_loosely
from clrepro.bundle.pasted_text import decoded, pastes
from clrepro.bundle.reader import require
from clrepro.bundle.results import json_values, parse_result
from clrepro.bundle.zips import DAMAGE, entry_fault, name_of, open_zip
from clrepro.errors import InputError
from clrepro.results.result import Result
from clrepro.spec.files import is_file_manager_file

_Opener = Callable[[], IO[bytes]]

_HEAD_BYTES = 4096
_ZIP_MARKS, _GZIP_MARK, _TAR_MARK, _TAR_MARK_OFFSET = (b"PK\3\4", b"PK\5\6"), b"\x1f\x8b", b"ustar", 257
_UNREAD_KINDS = {
    b"7z\xbc\xaf": "is a 7-Zip archive; unpack it, and name its folder",
    b"Rar!\x1a": "is a RAR archive; unpack it, and name its folder",
    b"\xd0\xcf\x11\xe0": "is in Outlook's or Word's own format; save its attachment, or save it as text",
    b"{\\rtf": "is rich text; save it as plain text",
}
_MAIL_HEADER = re.compile(r"(?im)^(?:mime-version|content-type|content-transfer-encoding):")
_MAIL_START = re.compile(r"From |[A-Za-z][\w-]*:")
_HUGE_HEADER = re.compile(rb"(?im)^content-[a-z]+:(?:[^\n]|\n[ \t]){2000}")  # its parser is quadratic
_LINE_TRIES_IN_A_PART = 200  # so that a mail counts as one part for every 20 lines
_ASK_AGAIN = "ask for repro-result.json as an attachment"


@dataclass(frozen=True)
class ReturnedResult:
    result: Result
    place: str  # such as `mail.eml: bug.zip: repro-result.json`
    is_stored: bool = False  # it is one of those that a copy of an archive came with
    has_guesses: bool = False  # as a paste has


@dataclass
class Returned:
    """What one file or folder holds."""

    results: list[ReturnedResult] = field(default_factory=list)
    bundles: set[str] = field(default_factory=set)  # the ids of the archives that it has copies of
    problems: list[str] = field(default_factory=list)  # why a part that may hold a result could not be read
    has_damaged_result: bool = False

    def require_results(self, path: Path) -> None:
        """Raises InputError, with the cause if one is known, unless there is a result."""
        if not self.results:
            nothing = f"{path} is neither a result nor an archive, and holds none; {_ASK_AGAIN}"
            raise InputError("\n".join(self.problems[:20]) or nothing)


def _binary_stream(path: Path) -> IO[bytes]:
    return path.open("rb")


def read_returned(path: Path) -> Returned:
    """Returns what a file or a folder holds. It raises InputError only if that is missing or past a limit."""
    require(path)
    search = _Search(path)
    if path.is_dir():
        search.members(f"{path}{os.sep}", dict(search.files_under(path)), 1)
    elif not path.stat().st_size:
        search.returned.problems.append(f"{path} is empty")
    else:
        search.file(str(path), partial(_binary_stream, path), 0)
    return search.returned


class _PastLimit(InputError):
    """Ends the whole search, where another error only passes over one part."""


class _Search:
    def __init__(self, path: Path) -> None:
        self.path, self.returned = path, Returned()
        self._bytes_left, self._parts_left = limits.RETURNED_BYTES, limits.RETURNED_PARTS
        self._pasted_bytes_left = limits.PASTED_BYTES

    def _count(self, parts: int = 1) -> None:
        self._parts_left -= parts
        if self._parts_left < 0:
            self._refuse(f"{limits.RETURNED_PARTS:,} files, parts and results")

    def _refuse(self, limit: str) -> None:
        raise _PastLimit(f"{self.path} is past the limit of {limit}; name the result's own file")

    def _read(self, stream: IO[bytes], most: int = limits.RETURNED_BYTES) -> bytes:
        content = stream.read(min(most, self._bytes_left) + 1)
        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            self._refuse(f"{limits.size_text(limits.RETURNED_BYTES)} to search")
        return content

    def files_under(self, folder: Path) -> Iterator[tuple[str, _Opener]]:
        for parent, folders, files in os.walk(
            folder, onerror=lambda error: self.returned.problems.append(str(error))
        ):
            self._count(len(folders) + len(files))
            for path in (Path(parent, name) for name in files):
                if not path.is_symlink() and os.path.isfile(path):  # noqa: PTH113 (it never raises)
                    yield path.relative_to(folder).as_posix(), partial(_binary_stream, path)

    def members(self, prefix: str, openers: Mapping[str, _Opener], depth: int) -> None:
        """Searches the files of a folder or a zip. Of those that an archive came with, only results count."""
        packed: dict[str, str] = {}
        for name in (name for name in openers if posixpath.basename(name) == names.MANIFEST):
            if manifest := self._manifest(openers[name]):
                self.returned.bundles.add(manifest["bundle"])
                root = name.removesuffix(names.MANIFEST)
                packed |= {root + listed: listed for listed in (names.MANIFEST, *manifest["files"])}
        for name in sorted(openers):
            if not is_file_manager_file(name) and packed.get(name, names.RESULTS).startswith(names.RESULTS):
                self.file(prefix + name, openers[name], depth, is_stored=name in packed)

    def _manifest(self, opener: _Opener) -> dict[str, Any] | None:
        try:
            with opener() as stream:
                content = self._read(stream, limits.JSON_BYTES)
        except _PastLimit:
            raise
        except (InputError, *DAMAGE):
            return None  # it is then searched as any other file is, which reports the damage
        return read_manifest_loosely(io.BytesIO(content))

    def file(self, place: str, opener: _Opener, depth: int, is_stored: bool = False) -> None:
        if depth > limits.RETURNED_DEPTH:
            self._refuse(f"{limits.RETURNED_DEPTH} archives or mails inside each other")
        try:
            with opener() as stream:
                self._by_kind(place, stream, depth, is_stored)
        except _PastLimit:
            raise
        except InputError as error:
            self.returned.problems.append(str(error))
        except (*DAMAGE, tarfile.TarError, RecursionError) as error:
            self.returned.problems.append(f"{place} is damaged, cut short or cannot be read: {error}")

    def _by_kind(self, place: str, stream: IO[bytes], depth: int, is_stored: bool) -> None:
        """Searches a file according to its first bytes, since mail programs and trackers rename files."""
        head = self._read(stream, _HEAD_BYTES)
        stream.seek(0)
        for mark, advice in _UNREAD_KINDS.items():
            if head.startswith(mark):
                raise InputError(f"{place} {advice}")
        if head.startswith(_ZIP_MARKS):
            is_on_disk = isinstance(stream, io.BufferedReader) and type(stream.raw) is io.FileIO
            self._zip(place, stream if is_on_disk else io.BytesIO(self._read(stream)), depth + 1)
        elif head.startswith(_GZIP_MARK):
            with gzip.open(io.BytesIO(self._read(stream))) as unpacked:
                content = self._read(unpacked)  # type: ignore[arg-type]
            self.file(place, partial(io.BytesIO, content), depth + 1)
        elif head.startswith(_TAR_MARK, _TAR_MARK_OFFSET):
            self._tar(place, io.BytesIO(self._read(stream)), depth + 1)
        elif "\0" not in (start := decoded(head).lstrip("\ufeff")).rstrip("\0"):
            is_mail = _MAIL_START.match(start) and (
                _MAIL_HEADER.search(start) or "\n\n" not in start.replace("\r", "")
            )
            most = limits.MAIL_BYTES if is_mail else limits.JSON_BYTES
            if len(content := self._read(stream, most)) > most:
                raise InputError(f"{place} is past the limit of {limits.size_text(most)}")
            if is_mail and _MAIL_HEADER.search(text := decoded(content)):
                self._mail(place, text.encode(errors="replace") if b"\0" in head else content, depth + 1)
            else:
                self._text(place, decoded(content), is_stored)

    def _zip(self, place: str, stream: IO[bytes], depth: int) -> None:
        with open_zip(Path(place), stream) as packed:

            def opened(entry: zipfile.ZipInfo) -> IO[bytes]:
                if fault := entry_fault(entry):
                    raise InputError(f"{place}: {name_of(entry)} {fault}")
                return packed.open(entry)

            self._count(len(entries := packed.infolist()))
            files = {
                name_of(entry): partial(opened, entry)
                for entry in entries
                if not name_of(entry).endswith("/")
            }
            self.members(f"{place}: ", files, depth)

    def _tar(self, place: str, stream: IO[bytes], depth: int) -> None:
        files: dict[str, _Opener] = {}
        with tarfile.open(fileobj=stream, mode="r:") as packed:
            for entry in packed:
                self._count()
                if entry.isfile() and (member := packed.extractfile(entry)):
                    files[entry.name.removeprefix("./")] = partial(io.BytesIO, self._read(member))
        self.members(f"{place}: ", files, depth)

    def _mail(self, place: str, content: bytes, depth: int) -> None:
        """Searches a mail or a mailbox. Attachments come first, since no mail program changes them."""
        import email

        self._count(content.count(b"\n--") + content.count(b"\nFrom "))
        messages = (
            re.split(rb"\n(?=From \S+ +\w{3} \w{3} )", content) if content.startswith(b"From ") else [content]
        )
        if _HUGE_HEADER.search(content):
            raise InputError(f"{place} is a mail with a header that no mail program writes")
        for message in messages:  # the parser tries each line against each boundary that is open
            self._count(
                message.count(b"\n") * (10 + message.lower().count(b"multipart/")) // _LINE_TRIES_IN_A_PART
            )
        parts = (
            part
            for message in messages
            for part in email.message_from_bytes(message.removeprefix(b"\xef\xbb\xbf")).walk()
        )
        for part in sorted(parts, key=lambda part: not part.get_filename()):
            if not isinstance(payload := part.get_payload(decode=True), bytes):
                continue
            if (name := part.get_filename()) or part.get_content_maintype() != "text":
                self.file(f"{place}: {name or 'an attachment'}", partial(io.BytesIO, payload), depth)
                continue
            text = decoded(payload, part.get_content_charset())
            if str(part.get_param("format")).lower() == "flowed":
                text = _unflowed(text, str(part.get_param("delsp")).lower() == "yes")
            self._text(place, text)

    def _text(self, place: str, text: str, is_stored: bool = False) -> None:
        if "clrepro" not in text and place != str(self.path):
            return
        try:
            listed = (
                value if isinstance(value, list) else [value] for value in json_values(text, self._count)
            )
            values = [(value, False) for value in chain.from_iterable(listed)]
        except (ValueError, RecursionError):
            values = list(self._pasted_values(place, text))
        for value, has_guesses in values:
            is_meant = place == str(self.path) and len(values) == 1 and isinstance(value, dict)
            if is_meant or (isinstance(value, dict) and {"clrepro", "verdict"} <= value.keys()):
                try:
                    result = parse_result(value, place)
                except InputError as error:
                    self.returned.problems.append(str(error))
                    self.returned.has_damaged_result |= "verdict" in value
                else:
                    self.returned.results.append(ReturnedResult(result, place, is_stored, has_guesses))

    def _pasted_values(self, place: str, text: str) -> Iterator[tuple[Any, bool]]:
        for paste in pastes(text, limits.PASTED_BYTES):
            self._count()
            self._pasted_bytes_left -= paste.length
            if self._pasted_bytes_left < 0:
                self._refuse(f"{limits.size_text(limits.PASTED_BYTES)} of pasted or damaged results")
            try:
                yield json.loads(paste.text), paste.has_guesses
            except (ValueError, RecursionError) as error:
                if '"bundle"' in paste.text:
                    self.returned.has_damaged_result = True
                    self.returned.problems.append(
                        f"{place} holds a result that was cut short or changed ({error}); {_ASK_AGAIN}"
                    )


def _unflowed(text: str, deletes_space: bool) -> str:
    """Joins the lines that a mail in `format=flowed` has broken, which are those that end in a space."""
    parts, is_continued = [], False
    for line in re.split(r"\r?\n", text):
        content = line.lstrip(">")
        marks, content = line.removesuffix(content), content.removeprefix(" ")
        parts.append("" if is_continued else f"\n{marks} " if marks else "\n")
        is_continued = content.endswith(" ")
        parts.append(content.removesuffix(" ") if deletes_space else content)
    return "".join(parts)
