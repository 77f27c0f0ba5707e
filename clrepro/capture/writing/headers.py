"""Copies the headers that a build included into the spec's folder, and points the build at the copies."""

import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from clrepro.analysis.source.facts import Header
from clrepro.analysis.source.locator import WORKING_FOLDER
from clrepro.analysis.source.lookups import BuildFolder, DiskHeaders, SpecHeaders, is_absolute
from clrepro.analysis.source.options import INCLUDE_FOLDER, include_folders, include_option
from clrepro.analysis.source.predefined import may_be_driver_header
from clrepro.analysis.source.search import find_headers
from clrepro.capture.caveats import Caveats
from clrepro.capture.writing.payloads import Payloads
from clrepro.spec.files import Folder, inside_path

# What the spec's folder and its archive keep for themselves.
_RESERVED_PATH = re.compile(
    r"(?i)(data|expected|programs|results|included)(/|$)|[^/]*\.(ya?ml|jsonl?|txt|md|html)$"
)
_LINE_WITH_PATH = re.compile(rb"(?m)^[ \t]*#[ \t]*(?:include|define)\b.*[/\\].*")
_PLACEHOLDER = b"The compiler's way to the headers leads through this folder.\n"


class PortableBuild(NamedTuple):
    """A build that finds its headers in the spec's folder."""

    source: bytes
    options: str


class Headers:
    """The headers that have been copied for the builds so far."""

    def __init__(
        self, payloads: Payloads, caveats: Caveats, build_folder: Callable[[str], BuildFolder] = DiskHeaders
    ) -> None:
        self._payloads, self._caveats, self._build_folder = payloads, caveats, build_folder
        self.copied: dict[str, bytes] = {}
        self._destinations: dict[PurePosixPath, str] = {}  # the place below `included` for each folder

    def portable_build(
        self, options: str, source: bytes, directory: str, given: list[bytes]
    ) -> PortableBuild:
        """Copies the headers of a build in `directory`, and returns the build that uses the copies.

        `given` names the headers that the call passes itself. The source changes only where one of its
        directives spells out the absolute path of a header. What cannot be copied becomes a caveat.
        """
        disk, embedded = self._build_folder(directory), dict.fromkeys(map(os.fsdecode, given), b"")
        headers = find_headers(source, options, disk, embedded).headers
        by_folder: dict[str, list[Header]] = {}
        for header in headers:
            by_folder.setdefault(header.folder, []).append(header)

        copies: dict[str, bytes] = {}
        renamed = {
            prefix: self._move(disk.absolute(prefix), members, copies)
            for prefix, members in _by_absolute_prefix(by_folder, source, options).items()
        }
        moved = {
            folder: self._move(disk.absolute(folder), by_folder.get(folder, []), copies)
            for folder in dict.fromkeys([*reversed(include_folders(options)), WORKING_FOLDER])
            if not self._keep_in_place(
                folder, by_folder.get(folder, []), disk.absolute(WORKING_FOLDER), copies
            )
        }
        for path, content in copies.items():
            self.copied[path] = _rename_in_directives(content, renamed)
            self._payloads.write(path, self.copied[path])

        options = _rename(_with_moved_folders(options, moved), renamed)
        source = _rename_in_directives(source, renamed)
        return self._complete(PortableBuild(source, options), embedded)

    def _complete(self, build: PortableBuild, embedded: dict[str, bytes]) -> PortableBuild:
        """Tries a build on the copies. Adds `-I .` where some drivers need it, and notes what is lacking."""
        found = find_headers(*build, SpecHeaders(Folder(self._payloads.folder)), embedded)
        present = {header.name for header in found.headers}
        for name in found.unportable_headers:
            if name not in present and not may_be_driver_header(name):
                self._caveats.add("headers", Path(name).name)
        if not found.is_complete:
            self._caveats.add("headers", "any that a macro names")
        if present.isdisjoint(found.unportable_headers):
            return build
        return build._replace(options=f"{build.options} -I .".strip())

    def _keep_in_place(
        self, folder: str, headers: list[Header], working_folder: PurePosixPath, copies: dict[str, bytes]
    ) -> bool:
        """Gives a folder's headers the same paths below the spec, and returns whether they can have them."""
        if inside_path(folder) is None:
            return False
        if not all(PurePosixPath(header.path).is_relative_to(working_folder) for header in headers):
            return False
        contents = {
            PurePosixPath(header.path).relative_to(working_folder).as_posix(): header.content
            for header in headers
        }
        for path, content in contents.items():
            if _RESERVED_PATH.match(path) or self.copied.get(path, content) != content:
                return False
        copies |= contents
        return True

    def _move(self, folder: PurePosixPath, headers: list[Header], copies: dict[str, bytes]) -> str:
        """Gives a folder's headers paths below `included`, and returns the folder's own new path."""
        if not headers:
            return "."
        parents = (PurePosixPath(header.path).parent for header in headers)
        base = PurePosixPath(posixpath.commonpath([folder, *parents]))
        root = self._destinations.setdefault(base, f"included/{len(self._destinations) + 1}")
        contents = {
            f"{root}/{PurePosixPath(header.path).relative_to(base)}": header.content for header in headers
        }
        new_folder = (PurePosixPath(root) / folder.relative_to(base)).as_posix()
        if not any(path.startswith(f"{new_folder}/") for path in contents):
            contents[f"{new_folder}/placeholder"] = _PLACEHOLDER
        copies |= contents
        return new_folder


def _by_absolute_prefix(
    by_folder: dict[str, list[Header]], source: bytes, options: str
) -> dict[str, list[Header]]:
    """Groups the headers that absolute names led to by the part of the name that the build spells out."""
    headers = [header for members in by_folder.values() for header in members]
    folders = dict.fromkeys(header.folder for header in headers if is_absolute(header.name))
    if not folders:
        return {}
    texts = source, *{header.content for header in headers}
    lines = (os.fsdecode(line) for text in texts for line in _LINE_WITH_PATH.findall(text))
    spelled = "\n".join([INCLUDE_FOLDER.sub(" ", options), *lines])
    groups: dict[str, list[Header]] = {}
    for folder in folders:
        prefixes = folder, *map(str, PurePosixPath(folder).parents[:-1])
        if prefix := next((prefix for prefix in prefixes if re.search(_whole_path(prefix), spelled)), None):
            groups.setdefault(prefix, []).extend(by_folder[folder])
    return groups


def _whole_path(prefix: str) -> str:
    return rf"(?<![\w./]){re.escape(prefix)}(?![\w.-])"


def _rename(text: str, renamed: dict[str, str]) -> str:
    for prefix in sorted(renamed, key=len, reverse=True):
        text = re.sub(_whole_path(prefix), renamed[prefix], text)
    return text


def _rename_in_directives(content: bytes, renamed: dict[str, str]) -> bytes:
    if not renamed:
        return content
    return _LINE_WITH_PATH.sub(lambda line: os.fsencode(_rename(os.fsdecode(line[0]), renamed)), content)


def _with_moved_folders(options: str, moved: dict[str, str]) -> str:
    """Returns the options with -I pointed at the new place of each folder that has moved."""

    def replacement(option: re.Match[str]) -> str:
        folder = "".join(option.groups(""))
        return f" {include_option(moved[folder])}" if folder in moved else option[0]

    if not moved:
        return options
    options = INCLUDE_FOLDER.sub(replacement, options).strip()
    return (
        f"{include_option(moved[WORKING_FOLDER])} {options}".strip() if WORKING_FOLDER in moved else options
    )
