"""What an archive carries beside its spec: the packing machine, customers' clinfo text, attachments."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clrepro.bundle import names
from clrepro.bundle.members import Member, json_member
from clrepro.errors import InputError
from clrepro.machine.clinfo import clinfo_text
from clrepro.machine.clinfo_reader import read_clinfo_file
from clrepro.machine.inventory import machine_record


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
    """Returns a member for each text, named by its content, since a file's name may be the customer's."""
    members = {}
    for path in paths:
        text = read_clinfo_file(path).encode()
        members[clinfo_name(text)] = replace(Member.of(text), origin=path)
    return members


def clinfo_name(text: bytes) -> str:
    """Returns the name of the member for a customer's clinfo text."""
    return f"{names.EVIDENCE}clinfo-{hashlib.sha256(text).hexdigest()[:8]}.txt"
