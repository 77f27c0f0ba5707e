"""Reads the machine that a file describes: clinfo text, a machine record, results or an archive."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clrepro import limits
from clrepro.bundle import names
from clrepro.bundle.reader import is_archive, open_bundle, require
from clrepro.bundle.results import distinct
from clrepro.bundle.returns import read_returned
from clrepro.bundle.tickets import stored_clinfos
from clrepro.errors import InputError
from clrepro.machine.clinfo_reader import parse_clinfo, read_clinfo_file
from clrepro.machine.facts import Listing, listing_of
from clrepro.results.result import (
    Result,
)
from clrepro.spec.schemas import first_violation


@dataclass(frozen=True)
class MachineDescription:
    """What a file says of a machine. `kind` names the kind of file, for display."""

    kind: str
    listing: Listing
    results: list[Result] = field(default_factory=list)


def read_description(path: Path) -> MachineDescription:
    """Reads the machine and the results in a file, whichever kind of file it is."""
    require(path)
    if path.is_dir():
        raise InputError(
            f"{path} is a folder; give clinfo text, `devices --json` output, a result or an archive"
        )
    returned = read_returned(path)
    if results := list(distinct(found.result for found in returned.results if not found.is_stored).values()):
        return MachineDescription(
            "a result" if len(results) == 1 else "results", _machine_of(results[0]), results
        )
    if is_archive(path):
        return _archive(path)
    if returned.has_damaged_result:
        returned.require_results(path)
    with path.open("rb") as stream:
        content = stream.read(limits.JSON_BYTES + 1)
    text = content.decode(json.detect_encoding(content), errors="replace").lstrip()
    if not text.startswith("{"):
        listing = parse_clinfo(read_clinfo_file(path), str(path))
        return MachineDescription(listing.style, listing)
    try:
        first = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if "clrepro" in first:
        returned.require_results(path)
    return MachineDescription("a machine record", _record(first, str(path)))


def _record(value: Any, name: str) -> Listing:
    if violation := first_violation(value, "machine"):
        raise InputError(f"{name} is not what `clrepro devices --json` prints ({violation})")
    if "platforms" not in value or any("info" not in platform for platform in value["platforms"]):
        raise InputError(
            f"{name} is not what `clrepro devices --json` prints; for clinfo, use its plain output"
        )
    return listing_of(value)


def _machine_of(result: Result) -> Listing:
    """Returns a result's machine, or its own device alone if it has no machine record."""
    if result.machine.get("platforms") or not (device := result.device):
        return listing_of(result.machine)
    info = {"CL_DEVICE_NAME": device.name, "CL_DRIVER_VERSION": device.driver}
    platform = {"info": {"CL_PLATFORM_NAME": device.platform}, "devices": [{"info": info}]}
    return replace(listing_of(result.machine | {"platforms": [platform]}), style="short record")


def _archive(path: Path) -> MachineDescription:
    with open_bundle(path) as bundle:
        assert bundle.archive is not None
        # Where a customer's clinfo was packed, theirs is the machine with the bug.
        for name, text in stored_clinfos(bundle).items():
            return MachineDescription(
                f"the customer's clinfo, {name}", parse_clinfo(text, name), bundle.results
            )
        if names.ENVIRONMENT not in bundle.archive.names:
            raise InputError(f"{path} has no {names.ENVIRONMENT}, so it describes no machine")
        listing = _record(bundle.archive.json(names.ENVIRONMENT), f"{path}: {names.ENVIRONMENT}")
        return MachineDescription("the machine that packed it", listing, bundle.results)
