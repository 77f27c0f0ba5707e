"""What an archive carries beside its spec: the packing machine, customers' clinfo text, attachments."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clrepro.bundle import names
from clrepro.bundle.members import Member, json_member
from clrepro.bundle.returns import read_returned
from clrepro.errors import InputError
from clrepro.machine.clinfo import clinfo_text, own_clinfo
from clrepro.machine.clinfo_reader import parse_clinfo, read_clinfo_file
from clrepro.machine.inventory import machine_record
from clrepro.machine.privacy import scrub
from clrepro.results.result import Result
from clrepro.terminal import printable


def this_machine(libraries: Sequence[str] = ()) -> dict[str, Member]:
    """Returns the members that describe this machine, with the drivers in `libraries` too."""
    record = machine_record(libraries)
    return {names.CLINFO: Member.of(clinfo_text(record).encode()), names.ENVIRONMENT: json_member(record)}


def attachments(paths: Sequence[Path]) -> dict[str, Member]:
    members = {}
    for path in paths:
        if not path.is_file():
            raise InputError(f"--attach {path}: no such file")
        if names.ATTACHMENTS + path.name in members:
            raise InputError(f"--attach: two files are named {path.name}")
        members[names.ATTACHMENTS + path.name] = Member.of(path)
    return members


def clinfo_texts(paths: Sequence[Path]) -> dict[str, Member]:
    """Returns a member for the clinfo text in each file, or for the machines of the results in it."""
    members: dict[str, Member] = {}
    for path in paths:
        results = [found.result for found in read_returned(path).results] if path.exists() else []
        found = result_clinfos(results) or _clinfo_member(read_clinfo_file(path))
        members |= {name: replace(member, origin=path) for name, member in found.items()}
    return members


def result_clinfos(results: Sequence[Result]) -> dict[str, Member]:
    """Returns a member with the clinfo text of each machine that a result records."""
    members: dict[str, Member] = {}
    for result in results:
        if result.machine.get("platforms"):
            text = scrub(printable(own_clinfo(result.machine)))
            parse_clinfo(text, "the machine record of a result")  # as each later reader of the archive will
            members |= _clinfo_member(text)
    return members


def _clinfo_member(text: str) -> dict[str, Member]:
    return {clinfo_name(text.encode()): Member.of(text.encode())}


def clinfo_name(text: bytes) -> str:
    """Returns the member's name for a clinfo text. It comes from the content: a file's may be private."""
    return f"{names.EVIDENCE}clinfo-{hashlib.sha256(text).hexdigest()[:8]}.txt"
