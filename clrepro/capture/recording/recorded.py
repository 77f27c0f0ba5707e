"""Reads the file that the recorder leaves. It comes from a stranger, so nothing in it names a file here.

recorder/program writes it, and schemas/recording.schema.json describes its JSON.
"""

import json
import ntpath
import posixpath
import re
import shutil
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from clrepro import limits
from clrepro.analysis.source.lookups import FoundFile, Unreachable
from clrepro.atomic import reading
from clrepro.bundle import names, zips
from clrepro.bundle.reader import require
from clrepro.capture.recording import journal
from clrepro.capture.recording.application import DEFAULT_HANG_SECONDS, Ending, exited
from clrepro.errors import InputError
from clrepro.results.failure import Failure
from clrepro.results.json_object import Json
from clrepro.results.record import Thread
from clrepro.results.stack_text import stack_text
from clrepro.results.verdict import Symptom
from clrepro.spec.draft import refuse_newer
from clrepro.spec.schemas import first_violation
from clrepro.terminal import one_line

RECORDING_MEMBER, ENDING_MEMBER, HEADERS_MEMBER = "recording.json", "ending.json", "headers.json"
_FULL_MEMBER = "full"  # it is there if the size limit was reached
_DRIVE = "/drive-"  # begins a path of Windows in its portable spelling


class Stop(StrEnum):
    """Why the recording ended."""

    EXIT = "exit"
    TIMEOUT = "timeout"
    REQUEST = "request"
    KILLED = "killed"  # the recorder itself was
    LOST = "lost"  # its next start found the recording, as after a frozen machine


class Complaint(StrEnum):
    """What the person at the machine said went wrong."""

    HANG = "hang"
    WRONG_RESULT = "wrong-result"
    FREEZE = "freeze"

    def describe(self) -> str:
        return {self.HANG: "it hung", self.FREEZE: "the machine froze"}.get(self, "its result was wrong")


@dataclass(frozen=True)
class Recording:
    """One run of an application on another machine. Its journals and headers lie in a scratch folder."""

    system: str  # as --exe names it
    version: str  # of the clrepro that built the recorder
    command: list[str]
    machine: Json
    stop: Stop
    ending: Ending
    complaint: Complaint | None
    stacks: str  # as text; or why there are none; or empty if there was no hang or crash
    is_full: bool
    changed_headers: list[str]
    journals: dict[Path, journal.Header]
    origin: journal.Origin


class RecordedFolder(NamedTuple):
    """Finds headers as a build in a folder of the recording machine did, among those that were saved."""

    saved: Mapping[str, Path]  # by `key`
    is_windows: bool
    folder: str

    def absolute(self, path: str) -> PurePosixPath:
        text = path.encode(errors="surrogateescape").decode(errors="replace")  # as the recorder's JSON has it
        folder = self.folder.encode(errors="surrogateescape").decode(errors="replace")
        if self.is_windows and not text.startswith(_DRIVE):
            drive, rest = ntpath.splitdrive(ntpath.normpath(ntpath.join(folder, text)))
            text = f"{_DRIVE}{re.sub(r'[^a-z0-9]', '-', drive.lower())}/{rest.replace(ntpath.sep, '/')}"
        return PurePosixPath(posixpath.normpath("/" + posixpath.join(folder, text).lstrip("/")))

    def key(self, path: str) -> str:
        """Returns what is equal for all the names of one file."""
        spelled = str(self.absolute(path))
        return spelled.casefold() if self.is_windows else spelled

    def find(self, path: str) -> FoundFile | Unreachable | None:
        if (copy := self.saved.get(self.key(path))) is None:
            return None
        spelled = str(self.absolute(path))
        if any(names.faults([spelled.removeprefix("/")])) or copy.stat().st_size > limits.PROGRAM_BYTES:
            return Unreachable(path)
        return FoundFile(spelled, copy.read_bytes())


def is_recording(path: Path) -> bool:
    """Returns whether a file is meant as a recording, even one that is damaged or cut short."""
    if not path.is_file():
        return False
    with suppress(InputError, *zips.DAMAGE), path.open("rb") as stream:
        if re.match(rb"(?s)PK\x03\x04.{26}" + RECORDING_MEMBER.encode(), stream.read(64)):
            return True
        listed = {posixpath.basename(zips.name_of(entry)) for entry in zips.open_zip(path, stream).infolist()}
        return {RECORDING_MEMBER, ENDING_MEMBER} <= listed and names.MANIFEST not in listed
    return False


def read_recording(path: Path, scratch: Path) -> Recording:
    """Checks a recording, and unpacks its journals and headers into `scratch` under names of our own."""
    require(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the zip file that the recorder wrote, or zip it again")
    with reading(path) as stream:
        try:
            opened = zips.open_zip(path, stream)
            members = _members(path, opened)
            described = _description(path, opened, members)
            copies = _unpack(opened, members, scratch)
        except zips.DAMAGE as error:
            if isinstance(error, OSError) and error.filename:  # the trouble is with our own disk
                raise
            raise InputError(f"{path} is damaged, cut short or no zip archive: {error}") from None
    ending, is_windows = described["ending"], described["system"] == "windows"
    stop, complaint = Stop(ending["stop"]), Complaint(ending["complaint"]) if "complaint" in ending else None
    saved, listed = dict[str, Path](), described.get("headers", [])
    build_folder = partial(RecordedFolder, saved, is_windows)
    for number, header in enumerate(listed):
        if copy := copies.get(f"headers/{number}"):
            saved.setdefault(build_folder("").key(header["path"]), copy)
    try:
        journals = {
            copy: journal.mend_torn_end(copy, header) if stop is Stop.LOST or header.is_cut_short else header
            for copy, header in journal.headers_in(scratch).items()
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Recording(
        described["system"],
        described.get("version", ""),
        described["command"],
        described.get("machine", {}),
        stop,
        _ending(ending, stop, complaint, described.get("timeout", 0)),
        complaint,
        "\n\n".join(map(_stacks_text, ending.get("stacks", []))),
        _FULL_MEMBER in members,
        [posixpath.basename(header["path"]) for header in listed if header.get("has_changed")],
        journals,
        journal.Origin(build_folder, described["functions"], limits.UNPACKED_BYTES),
    )


def _members(path: Path, opened: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Returns the members by their names in the recording, which zipping its folder again has prefixed."""
    files = zips.safe_files(path, opened, limits.RECORDING_BYTES)
    starts = [name for name in files if posixpath.basename(name) == RECORDING_MEMBER]
    if not starts:
        is_archive = any(posixpath.basename(name) == names.MANIFEST for name in files)
        advice = (
            "it is an archive, which other commands take" if is_archive else "the recorder did not write it"
        )
        raise InputError(f"{path} has no {RECORDING_MEMBER}: {advice}")
    root = min(starts, key=len).removesuffix(RECORDING_MEMBER)
    return {name.removeprefix(root): entry for name, entry in files.items() if name.startswith(root)}


def _description(path: Path, opened: zipfile.ZipFile, members: Mapping[str, zipfile.ZipInfo]) -> Json:
    def parsed(name: str) -> Any:
        if members[name].file_size > limits.RECORDING_JSON_BYTES:
            zips.refuse(
                path, [f"{name} is past the limit of {limits.size_text(limits.RECORDING_JSON_BYTES)}"]
            )
        try:
            with opened.open(members[name]) as member:
                value = json.loads(member.read(limits.RECORDING_JSON_BYTES), parse_constant=str)
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))  # no surrogates
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"{path}: {name} is not valid JSON: {error}") from None

    described = parsed(RECORDING_MEMBER)
    refuse_newer(described, str(path))
    if isinstance(described, dict):
        if isinstance(version := described.get("journal"), int) and version > journal.VERSION:
            raise InputError(f"{path} has journals of version {version}, which need a newer clrepro")
        parts = {"ending": ENDING_MEMBER, "headers": HEADERS_MEMBER}
        described |= {key: parsed(name) for key, name in parts.items() if name in members}
    if violation := first_violation(described, "recording"):
        raise InputError(f"{path} is not what the recorder writes ({one_line(violation)})")
    return dict(described)


def _unpack(
    opened: zipfile.ZipFile, members: Mapping[str, zipfile.ZipInfo], scratch: Path
) -> dict[str, Path]:
    suffixes: dict[str, Callable[[str], object]] = {
        "journal": re.compile(r"journals/[^/]*\.journal").fullmatch,
        "header": re.compile("headers/[0-9]+").fullmatch,
    }
    copies = {}
    for number, (name, entry) in enumerate(members.items()):
        for suffix in (suffix for suffix, matches in suffixes.items() if matches(name)):
            copies[name] = scratch / f"{number:05}.{suffix}"
            with opened.open(entry) as member, copies[name].open("xb") as copy:
                shutil.copyfileobj(member, copy)
    return copies


def _ending(ending: Json, stop: Stop, complaint: Complaint | None, timeout: float) -> Ending:
    process, at = int(ending["process"]), ending["at"]
    seconds = min(timeout or DEFAULT_HANG_SECONDS, DEFAULT_HANG_SECONDS)
    if stop is Stop.EXIT:
        return exited(process, int(ending["status"]), ending.get("signal"), at, seconds)
    if complaint is Complaint.FREEZE:
        seconds = 0  # the clock stopped with the machine
    elif stop is Stop.TIMEOUT and complaint is not Complaint.HANG:
        seconds = timeout
    return Ending(process, 0, None, at, frozenset(ending.get("stopped", ())), seconds)


def _stacks_text(taken: Json) -> str:
    threads = tuple(map(Thread.from_json, taken.get("threads", ())))
    heading = f"Process {taken['process']}" if "process" in taken else ""
    stacks = stack_text(Failure(Symptom.HANG, threads=threads), with_idle=True)
    return "\n".join(filter(None, [heading, stacks, one_line(taken.get("note", ""))]))
