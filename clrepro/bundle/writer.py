"""Writes archives: a new one from a spec, or an old one with further results. Either is all or nothing."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from clrepro import limits
from clrepro.atomic import locked, replacing
from clrepro.bundle import names, provenance
from clrepro.bundle.archive import is_packed
from clrepro.bundle.members import Member, json_member
from clrepro.bundle.reader import Bundle, open_bundle
from clrepro.bundle.repacking import Contents
from clrepro.bundle.results import distinct, member_name
from clrepro.bundle.tickets import ticket_of
from clrepro.errors import InputError
from clrepro.outputs import FileKind, check_output, check_writable, is_stream
from clrepro.results.result import (
    Result,
)
from clrepro.scratch import scratch_folder
from clrepro.spec.draft import SPEC_NAME
from clrepro.version import FORMAT, __version__

_LARGE = 4 * limits.MIB
_ARCHIVE = FileKind("no archive of clrepro's", is_packed)


def _members_of(bundle: Bundle) -> dict[str, Member]:
    spec, draft = bundle.spec, bundle.spec.draft
    if bundle.archive:
        paths = bundle.archive.names
    else:
        beside = (path + provenance.SUFFIX for path in spec.paths)
        paths = [*spec.paths, *(path for path in beside if spec.files.size(path) is not None)]
        paths += [draft.steps_file] if draft.steps_file else []
        for path in filter(names.is_reserved, paths):
            raise InputError(
                f"an archive has its own '{path}', so the spec's file needs another name or folder"
            )
    members = {path: Member.among(spec.files, path) for path in paths}
    return members | {SPEC_NAME: Member.of(draft.content)}


def check_target(target: Path, inputs: Iterable[Path]) -> None:
    """Raises InputError unless an archive can be written at `target`, which may be none of the inputs."""
    check_output(target, _ARCHIVE, inputs)


def check_packing(bundle: Bundle, target: Path, extras: Mapping[str, Member]) -> None:
    """Raises InputError unless the bundle and these further members can be packed at `target`."""
    # An archive may be packed onto itself, which only adds to it.
    inputs = [] if bundle.archive else bundle.input_paths
    check_target(target, [*inputs, *(extra.origin for extra in extras.values() if extra.origin)])
    own = _members_of(bundle)
    for name in extras:
        if name in (bundle.spec.paths if bundle.archive else own):
            raise InputError(
                f"'{name}' is both a file of the spec and one that packing adds; rename the spec's"
            )
        if folder := names.listed_folder_of(name, bundle.spec.runs.values()):
            raise InputError(f"packing adds '{name}', so the spec's folder '{folder}' needs another name")
    _refuse_unopenable(own | dict(extras))


def pack(
    bundle: Bundle, target: Path, extras: Mapping[str, Member], results: Sequence[Result] = ()
) -> list[str]:
    """Writes an archive and returns the warnings. Results, attachments and evidence are never lost."""
    check_packing(bundle, target, extras)
    contents = Contents(bundle.spec, _members_of(bundle) | dict(extras), [*bundle.results, *results])
    contents.add_unpacked()
    if is_stream(target):
        with scratch_folder() as scratch:
            _write(bundle, scratch / "bug.zip", contents.members, contents.results)
            with (scratch / "bug.zip").open("rb") as packed, target.open("ab") as stream:
                shutil.copyfileobj(packed, stream)
        return contents.warnings
    target.resolve().parent.mkdir(parents=True, exist_ok=True)
    with locked(target), contents.with_replaced(target):
        _write(bundle, target, contents.members, contents.results)
    size = target.stat().st_size
    too_large = f"{target} is {size / 1e6:.1f} MB, and GitHub takes attachments of at most 25 MB"
    return contents.warnings + [too_large] * (size > limits.TICKET_BYTES)


@contextmanager
def as_packed(bundle: Bundle) -> Iterator[Bundle]:
    """Provides the bundle as others will get it: from an archive, without the files that are not packed."""
    _check_room_for_results(bundle)
    if bundle.archive:
        yield bundle
        return
    with scratch_folder() as scratch:
        _write(bundle, scratch / "bug.zip", _members_of(bundle), (), is_for_people=False)
        with open_bundle(scratch / "bug.zip") as packed:
            yield packed


def check_saving(bundle: Bundle) -> None:
    """Raises InputError unless `add_results` can store a result in the bundle's archive."""
    assert bundle.archive is not None
    check_writable(bundle.archive.path.resolve().parent, bundle.archive.path)
    _check_room_for_results(bundle)


def _check_room_for_results(bundle: Bundle) -> None:
    """Refuses a bundle whose stored results cannot be read, or whose files leave no place for another."""
    next_result = f"{names.RESULTS}{len(bundle.results) + 1}"
    _refuse_unopenable(_members_of(bundle) | {next_result: Member.of(b"")})


def add_results(
    path: Path, results: Sequence[Result], extras: Mapping[str, Member] | None = None, relabels: bool = False
) -> int:
    """Stores results in an archive, and returns how many were new or took the place of an interim one.

    `extras` are further members. With `relabels`, a result that is stored already takes the new copy's label.
    Two writers at once take turns, and the second sees what the first added.
    """
    with locked(path), open_bundle(path) as bundle:
        for result in results:
            if result.bundle != bundle.spec.id:
                raise InputError(
                    f"a result is of bundle {result.bundle[:12]}, and {path} is {bundle.spec.id[:12]}"
                )
        stored = distinct(bundle.results)
        merged = distinct([*stored.values(), *results])
        new = [result for key, result in merged.items() if result is not stored.get(key)]
        labels = {key: result.label for key, result in distinct(results).items() if relabels}
        if new or extras or labels:
            labelled = [
                replace(result, label=labels.get(key, result.label)) for key, result in merged.items()
            ]
            _write(bundle, path, _members_of(bundle) | dict(extras or {}), labelled)
        return len(new)


def _write(
    bundle: Bundle,
    target: Path,
    members: Mapping[str, Member],
    results: Sequence[Result],
    is_for_people: bool = True,
) -> None:
    unique = list(distinct(results).values())
    members = {name: member for name, member in members.items() if not name.startswith(names.RESULTS)}
    members |= {member_name(result): json_member(result.to_json()) for result in unique}
    _refuse_unopenable(members)
    with replacing(target) as stream, zipfile.ZipFile(stream, "w") as archive:
        listed = {name: _add(archive, name, members[name]) for name in bundle.spec.paths}
        bundle.spec.remember_digests({name: stated["sha256"] for name, stated in listed.items()})
        if any(result.bundle != bundle.spec.id for result in unique):
            raise InputError("a file of the spec has changed since it was replayed; pack it again")
        rest = {name: member for name, member in members.items() if name not in listed}
        rest |= _derived(bundle, target, members, unique) if is_for_people else {}
        listed |= {name: _add(archive, name, member) for name, member in rest.items()}
        manifest = {"clrepro": FORMAT, "version": __version__, "bundle": bundle.spec.id, "files": listed}
        _add(archive, names.MANIFEST, json_member(manifest))


def _derived(
    bundle: Bundle, target: Path, members: Mapping[str, Member], results: list[Result]
) -> dict[str, Member]:
    """Returns the README and the reports, which are made afresh, and the short C file if it is missing."""
    from clrepro.bundle.readme import readme, signpost
    from clrepro.bundle.short_file import short_members
    from clrepro.report.formats import report_members

    derived = report_members(ticket_of(bundle, target.name, results, members))
    derived |= short_members(bundle.spec, members)
    text = readme(bundle.spec, [*members, *derived])
    derived = signpost(bundle.spec, members) | {names.README: text.encode()} | derived
    return {name: Member.of(content) for name, content in derived.items()}


def _refuse_unopenable(members: Mapping[str, Member]) -> None:
    faults = list(names.faults(dict.fromkeys([*members, *names.DERIVED])))
    for name, member in members.items():
        if name.startswith(names.RESULTS) and member.size > limits.JSON_BYTES:
            faults.append(f"a result is past the limit of {limits.size_text(limits.JSON_BYTES)}")
    if len(members) + 8 > limits.ARCHIVE_MEMBERS:
        faults.append(f"{len(members)} files are past the limit of {limits.ARCHIVE_MEMBERS}")
    if sum(member.size for member in members.values()) > limits.UNPACKED_BYTES - limits.GIB // 4:
        faults.append(f"the files are past the limit of {limits.size_text(limits.UNPACKED_BYTES)}")
    if faults:
        raise InputError("\n".join(f"cannot pack: {fault}" for fault in faults[:20]))


def _add(archive: zipfile.ZipFile, name: str, member: Member) -> dict[str, Any]:
    """Writes one member, and returns its entry for the manifest."""
    entry, digest = zipfile.ZipInfo(name), hashlib.sha256()  # undated, so that equal content packs alike
    entry.file_size, entry.compress_type = member.size, zipfile.ZIP_DEFLATED
    entry.create_system, entry.external_attr = 3, 0o100644 << 16
    entry._compresslevel = 1 if member.size > _LARGE else 6  # type: ignore[attr-defined]
    with member.open() as source:
        piece = source.read(limits.MIB)
        if member.size > _LARGE and len(zlib.compress(piece, 1)) > 0.97 * len(piece):
            entry.compress_type = zipfile.ZIP_STORED  # noise, on which deflate is slow and gains nothing
        with archive.open(entry, "w") as target:
            while piece:
                digest.update(piece)
                target.write(piece)
                piece = source.read(limits.MIB)
    return {"size": entry.file_size, "sha256": digest.hexdigest()}
