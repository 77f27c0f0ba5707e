"""Opens an archive from a stranger: every member is checked against the manifest before any is used."""

import json
import posixpath
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from clrepro import limits
from clrepro.bundle import names, zips
from clrepro.errors import InputError
from clrepro.scratch import scratch_folder
from clrepro.spec import identity
from clrepro.spec.draft import SPEC_NAME, refuse_newer
from clrepro.spec.files import is_hidden
from clrepro.spec.problems import Problems, TooManyProblems, describe_value
from clrepro.spec.validation import validate_value


class Archive:
    """A verified archive. It is a `spec.files.Files`.

    A stray is a member that the manifest does not list. One that is tolerated is named, and never read.
    """

    def __init__(self, path: Path, stream: IO[bytes], tolerates_strays: bool = False) -> None:
        self.path, self._tolerates_strays = path, tolerates_strays
        self.strays: list[str] = []
        try:
            self._zip = zips.open_zip(path, stream)
            self._members = self._listed()
            self.manifest = self._read_manifest()
            self._members = self._as_in_manifest()
            self._refuse(self._altered())
        except zips.DAMAGE as error:
            raise InputError(f"{path} is damaged, cut short or no zip archive: {error}") from None

    @property
    def names(self) -> list[str]:
        """Returns the name of every member but the manifest."""
        return list(self.manifest["files"])

    def size(self, path: str) -> int | None:
        return self._members[path].file_size if path in self._members else None

    def open(self, path: str) -> IO[bytes]:
        return self._zip.open(self._members[path])

    def under(self, folder: str) -> list[str]:
        prefix = folder.rstrip("/") + "/"
        inside = (name for name in self.names if name.startswith(prefix))
        return sorted(name for name in inside if not is_hidden(name.removeprefix(prefix)))

    def beside(self, path: str) -> list[str]:
        return [name for name in self.names if posixpath.dirname(name) == posixpath.dirname(path)]

    def json(self, name: str) -> Any:
        if self._members[name].file_size > limits.JSON_BYTES:
            raise InputError(
                f"{self.path}: {name} is past the limit of {limits.size_text(limits.JSON_BYTES)}"
            )
        with self.open(name) as stream:
            return parse_json(stream.read(), f"{self.path}: {name}")

    def extract(self, folder: Path, members: Iterable[str]) -> None:
        for name in members:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                with self.open(name) as source, (folder / name).open("xb") as target:
                    shutil.copyfileobj(source, target)
            except OSError as error:
                error.filename = error.filename or str(folder / name)
                raise

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        with scratch_folder() as folder:
            self.extract(folder, (name for name in self.names if not names.is_reserved(name)))
            yield folder

    def _refuse(self, faults: Iterable[str]) -> None:
        zips.refuse(self.path, faults)

    def _listed(self) -> dict[str, zipfile.ZipInfo]:
        """Returns the zip's files by name, and refuses any that would be unsafe to extract."""
        files = zips.safe_files(self.path, self._zip, limits.UNPACKED_BYTES).items()
        named = [(zips.name_of(entry), entry) for entry in self._zip.infolist()]
        # Zipping an unpacked folder again puts everything under that folder's name.
        manifests = [name for name, _ in files if posixpath.basename(name) == names.MANIFEST]
        if not manifests:
            self._refuse(
                [f"it has no {names.MANIFEST}, so clrepro did not pack it; unzip it and name its spec"]
            )
        root = min(manifests, key=len).removesuffix(names.MANIFEST)
        self._refuse(
            f"{describe_value(name)} is not in the manifest" for name, _ in files if not name.startswith(root)
        )
        # A spec may name a file that looks like a file manager's, which only the manifest can tell.
        lookalikes = [
            (name, entry)
            for name, entry in named
            if name.startswith(root) and zips.is_file_managers(name) and not zips.entry_fault(entry)
        ]
        return {name.removeprefix(root): entry for name, entry in (*files, *lookalikes)}

    def _read_manifest(self) -> dict[str, Any]:
        manifest, problems = self.json(names.MANIFEST), Problems()
        refuse_newer(manifest, str(self.path))
        with suppress(TooManyProblems):
            validate_value(manifest, "manifest", (), problems)
        self._refuse(f"{names.MANIFEST}: {problem.message}".replace("the spec", "it") for problem in problems)
        self._refuse(names.faults([names.MANIFEST, *manifest["files"]]))
        return dict(manifest)

    def _as_in_manifest(self) -> dict[str, zipfile.ZipInfo]:
        """Returns the members under the manifest's names.

        Finder and Explorer respell non-ASCII names, so such a member is recognised by its content.
        """
        listed = self.manifest["files"]
        found = {
            name: entry for name, entry in self._members.items() if name in listed or name == names.MANIFEST
        }
        missing = {name: listed[name]["sha256"] for name in listed if name not in found}
        for name, entry in self._members.items():
            if name not in found and not zips.is_file_managers(name):
                digest = None if name.isascii() else self._digest(entry)
                original_name = (
                    next((key for key in missing if missing[key] == digest and not key.isascii()), None)
                    if digest
                    else None
                )
                if original_name is None:
                    self.strays.append(name)
                else:
                    found[original_name] = entry
                    del missing[original_name]
        advice = "unzip the archive, and pack its folder with `clrepro pack --attach`"
        refused = [] if self._tolerates_strays else self.strays
        faults = [f"{describe_value(name)} is not in the manifest; {advice}" for name in refused]
        absent = [*missing, *([] if SPEC_NAME in listed else [SPEC_NAME])]
        self._refuse([*faults, *(f"{describe_value(name)} is missing" for name in absent)])
        return found

    def _digest(self, entry: zipfile.ZipInfo) -> str:
        with self._zip.open(entry) as stream:
            digest = identity.digest(stream)
            return digest if stream.tell() == entry.file_size else ""

    def _altered(self) -> Iterator[str]:
        """Yields a message for each member whose size or digest is not the manifest's."""
        for name, stated in self.manifest["files"].items():
            entry = self._members[name]
            if entry.file_size != stated["size"] or self._digest(entry) != stated["sha256"]:
                yield (
                    f"{describe_value(name)} has changed since it was packed; "
                    "after editing, pack the folder again"
                )


def is_packed(path: Path) -> bool:
    """Returns whether a file is a zip that clrepro packed, even if someone has edited it since."""
    with (
        suppress(InputError, RuntimeError, *zips.DAMAGE),
        path.open("rb") as stream,
        zips.open_zip(path, stream) as packed,
    ):
        named = {zips.name_of(entry): entry for entry in packed.infolist()}
        files = [name for name in named if not name.endswith("/") and not zips.is_file_managers(name)]
        manifest = posixpath.join(posixpath.commonpath(files), names.MANIFEST)
        return manifest in named and read_manifest_loosely(packed.open(named[manifest])) is not None
    return False


def read_manifest_loosely(stream: IO[bytes]) -> dict[str, Any] | None:
    """Returns a manifest of clrepro's, or None for any other of the many files that have that name."""
    with suppress(ValueError, RecursionError):
        match json.loads(stream.read(limits.JSON_BYTES)):
            case {"clrepro": int(), "bundle": str(), "files": dict()} as manifest:
                return dict(manifest)
    return None


def parse_json(content: bytes, name: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None
