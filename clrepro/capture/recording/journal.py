"""Reads the journal that the layer writes for each process. layer/layer.h has its layout."""

import math
import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from clrepro import limits
from clrepro.analysis.source.lookups import BuildFolder, DiskHeaders
from clrepro.errors import InputError
from clrepro.opencl.functions import all_functions, find_function

NOT_KEPT = 1  # in place of a blob's position: there was a pointer, but nothing could be copied from it
FOREIGN, CALLED_BACK, DEVICE = (
    "an extension function",
    "a callback",
    "a device",
)  # records that are no core call
HOST_WROTE, DEVICE_WROTE = "a change to USM by the host", "a change to USM by the device"

# Recordings must open in every later release. So a record keeps its layout, or the version changes and the
# old layout stays readable. Functions may be added anywhere, since a recording lists them by name.
VERSION = 1
_MAGIC = b"journal%d" % VERSION
_HEADER = struct.Struct("<8s6Q256Q")
_HEAD = struct.Struct("<HHI")
_REST = struct.Struct("<8xQqQQQ")  # `JournalRecord`, from `returned` to `taken`
_SETTING = struct.Struct("<8xQq24x4Q")  # `returned`, `code` and the words of a clSetKernelArg
_BLOB_HEAD = struct.Struct("<H2xIQ")
_BLOB, _PADDING, _SWITCH = 0xFFFF, 0xFFFE, "a switch"
_NOTES = {0xFFFD: (FOREIGN, 2), 0xFFFC: (DEVICE, 10), 0xFFFB: (CALLED_BACK, 1), 0xFFFA: (_SWITCH, 2)}
_NOTES |= {0xFFF0: (HOST_WROTE, 3), 0xFFF1: (DEVICE_WROTE, 3)}
_DEVICE_TYPES = {4: "gpu", 2: "cpu", 8: "accelerator"}
_MOST_CALLS = 8 * limits.STEPS


class JournalRecord(NamedTuple):
    """One call or note. Positions are offsets in the journal, and serve as its clock."""

    name: str
    position: int
    thread: int
    returned: int  # the position at that moment; 0 if it never did
    code: int
    result: int
    payload: int
    taken: int  # the position when received data was copied
    words: tuple[int, ...]


@dataclass(frozen=True)
class Header:
    """The start of a journal, which says how far it goes and what its threads are doing."""

    end: int
    process: int
    began: float  # seconds since 1970
    is_cut_short: bool  # the disk was full
    slowest: float  # seconds, of the calls that returned
    exiting_thread: int  # 0 unless the process began an orderly exit
    waiting: tuple[
        tuple[float, int], ...
    ]  # since when a thread is in its call, and the event if it is polling


@dataclass(frozen=True)
class Device:
    """A device as the layer described it."""

    platform: str
    name: str
    type: str
    driver: str
    library: str
    twin: int  # how many devices of the same name came before it
    version: str = ""
    c_version: str = ""
    extensions: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.name} ({self.platform}, driver {self.driver})"


class Origin(NamedTuple):
    """Where journals come from, if that is another machine or another release."""

    build_folder: Callable[[str], BuildFolder] = DiskHeaders  # finds the headers of a build in that folder
    functions: Sequence[str] = ()  # the layer's names for its numbers; by default those of the table
    most_spec_bytes: float = math.inf  # a small journal can name one large blob for many files


HERE = Origin()


def damaged(why: str) -> InputError:
    """Returns the error for a journal that cannot be read."""
    return InputError(f"the application's journal is damaged ({why}); capture it again")


def read_header(path: Path) -> Header | None:
    """Returns a journal's header, or None if its process has not written one yet."""
    with path.open("rb") as stream:
        content = stream.read(_HEADER.size)
    if not content[: len(_MAGIC)].strip(b"\0"):
        return None
    if len(content) < _HEADER.size or not content.startswith(_MAGIC):
        raise damaged("it has no header")
    _, end, process, began, trouble, slowest, exiting, *pairs = _HEADER.unpack(content)
    waiting = tuple((ms / 1000, event) for ms, event in zip(pairs[::2], pairs[1::2], strict=True) if ms)
    return Header(end, process, began / 1000, bool(trouble), slowest / 1000, exiting, waiting)


def mend_torn_end(path: Path, header: Header) -> Header:
    """Makes a journal that was cut at any place whole, and returns its new header. It changes the file.

    Calls that returned after the cut are removed, and reads whose data came after it lose that data.
    """
    with path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as content:
        limit, end, records = min(header.end, len(content)), _HEADER.size, list[int]()
        while end + _HEAD.size <= limit and len(records) < _MOST_CALLS:
            kind_number, _, words = _HEAD.unpack_from(content, end)
            if not 0 < 8 * words <= limit - end:
                break
            if kind_number < _PADDING and 8 * words >= _REST.size:
                records.append(end)
            end += 8 * words
        for position in records:
            returned, _, _, payload, _ = _REST.unpack_from(content, position)
            if returned > end:
                struct.pack_into("<H", content, position, _PADDING)
            elif payload >= end:
                struct.pack_into("<16x", content, position + _REST.size - 16)
    return replace(header, end=end)


class Journal:
    """The recorded calls and data of one process."""

    def __init__(self, header: Header, content: mmap.mmap, origin: Origin = HERE) -> None:
        if not _HEADER.size <= header.end <= len(content) or header.end % 8:
            raise damaged(f"it has {len(content)} of its {header.end} bytes")
        self.header, self._content, self.origin = header, content, origin
        self.is_cut_short = header.is_cut_short
        self.setting_thread = 0  # that of the latest clSetKernelArg that `records` has yielded
        # These are complete once `records` has run.
        self.count = 0
        self.devices: dict[int, Device] = {}
        self.switches: dict[str, str] = {}

    def size(self, position: int) -> int:
        """Returns the size of the blob at a position."""
        if _HEADER.size <= position <= self.header.end - 16:
            kind_number, words, size = _BLOB_HEAD.unpack_from(self._content, position)
            if (
                kind_number == _BLOB
                and (size + 7) // 8 == words - 2
                and position + 8 * words <= self.header.end
            ):
                return int(size)
        raise damaged(f"nothing is stored at byte {position}")

    def blob(self, position: int) -> bytes:
        """Returns the bytes of the blob at a position."""
        return self._content[position + 16 : position + 16 + self.size(position)]

    def numbers(self, position: int, layout: str = "Q") -> tuple[int, ...]:
        """Returns a blob as a list of numbers in the given layout."""
        content = self.blob(position)
        if len(content) % struct.calcsize(layout):
            raise damaged(f"the list at byte {position} has the wrong length")
        return tuple(number for element in struct.iter_unpack(layout, content) for number in element)

    def text(self, position: int) -> str:
        """Returns a blob as text, which is empty if none was kept."""
        return self.blob(position).decode(errors="replace") if position > NOT_KEPT else ""

    def records(self) -> Iterator[tuple[int, JournalRecord | tuple[int, ...]]]:
        """Yields each record with its position. Of a successful clSetKernelArg it yields only the words."""
        names = self.origin.functions or [row.name for row in all_functions()]
        kinds = {
            number: (row.name, len(row.parameters))
            for number, row in enumerate(map(find_function, names))
            if row and row.returns
        } | _NOTES
        layouts = {
            kind_number: (name, 6 + count, struct.Struct(f"<48x{count}Q").unpack_from)
            for kind_number, (name, count) in kinds.items()
        }
        content, end, position, count = self._content, self.header.end, _HEADER.size, 0
        read_head, read_setting, read_rest = _HEAD.unpack_from, _SETTING.unpack_from, _REST.unpack_from
        sets_argument = names.index("clSetKernelArg")
        new_call = tuple.__new__  # twice as fast as JournalRecord()
        while position < end and count < _MOST_CALLS:
            kind_number, thread, words = read_head(content, position)
            if not 0 < 8 * words <= end - position:
                raise damaged(f"the record at byte {position} has no end")
            if kind_number < _PADDING:
                name, due, read_words = layouts.get(kind_number) or ("", 0, None)
                if read_words is None or words != due:
                    raise damaged(f"the record at byte {position} is of no known kind")
                count += 1
                if (
                    kind_number == sets_argument
                    and (setting := read_setting(content, position))[0]
                    and not setting[1]
                ):
                    self.setting_thread = thread
                    yield position, setting[2:]
                elif name is _SWITCH:
                    switch, value = map(self.text, read_words(content, position))
                    self.switches[switch] = value
                else:
                    fields = (
                        name,
                        position,
                        thread,
                        *read_rest(content, position),
                        read_words(content, position),
                    )
                    yield position, new_call(JournalRecord, fields)
            position += 8 * words
        self.count, self.is_cut_short = count, self.is_cut_short or position < end

    def describe(self, note: JournalRecord) -> Device:
        """Returns the device that a note describes, and adds it to `devices`."""
        handle, _, bits = note.words[:3]
        texts = [self.text(word).strip() for word in note.words[3:]]
        platform, name, driver, library, version, c_version, extensions = texts
        twin = sum((other.platform, other.name) == (platform, name) for other in self.devices.values())
        kind = next((word for bit, word in _DEVICE_TYPES.items() if bits & bit), "any")
        abilities = version, c_version, frozenset(extensions.split())
        return self.devices.setdefault(
            handle, Device(platform, name, kind, driver, library, twin, *abilities)
        )


@contextmanager
def open_journal(path: Path, header: Header, origin: Origin = HERE) -> Iterator[Journal]:
    """Provides a journal, mapped into memory."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield Journal(header, content, origin)


def headers_in(folder: Path) -> dict[Path, Header]:
    """Returns the headers of the application's journals, oldest first."""
    found = [(path, read_header(path)) for path in sorted(folder.glob("*.journal"))]
    return dict(sorted(((path, header) for path, header in found if header), key=lambda pair: pair[1].began))
