"""Copies the headers that a build included into the spec's folder, and points its -I options there."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from clrepro import limits
from clrepro.capture.caveats import Caveats
from clrepro.capture.writing.payloads import Payloads
from clrepro.plan.includes import INCLUDE, INCLUDE_FOLDER
from clrepro.spec.files import inside_path

_BY_MACRO = re.compile(rb"^[ \t]*#[ \t]*include[ \t]+(\w+)", re.MULTILINE)
# What the spec's folder and its archive keep for themselves.
_OURS = re.compile(r"(?i)(data|expected|programs|results|included)(/|$)|[^/]*\.(ya?ml|jsonl?|txt|md|html)$")


@dataclass
class _Folder:
    path: Path
    option: re.Match[str] | None  # None for the working directory, which drivers search unasked
    headers: dict[Path, bytes] = field(default_factory=dict)


class Headers:
    def __init__(self, payloads: Payloads, caveats: Caveats) -> None:
        self._payloads, self._caveats = payloads, caveats
        self.copied: dict[str, bytes] = {}
        self._homes: dict[Path, str] = {}

    def options(self, options: str, source: bytes, directory: str, given: list[bytes]) -> str:
        """`given` are the names of headers that the call passes itself."""
        home = Path(directory)
        folders = [_Folder(home, None)]
        folders += [
            _Folder(_joined(home, "".join(each.groups(""))), each)
            for each in INCLUDE_FOLDER.finditer(options)
        ]
        self._gather(source, folders, given)
        for folder in reversed(folders):
            if self._stays(folder, home):
                continue
            spelled = self._move(folder)
            spelled = f'"{spelled}"' if " " in spelled else spelled
            if folder.option:
                options = f"{options[: folder.option.start()]} -I {spelled}{options[folder.option.end() :]}"
            else:
                options = f"-I {spelled} {options}"
            options = options.strip()
        return options

    def _gather(self, source: bytes, folders: list[_Folder], given: list[bytes]) -> None:
        waiting: list[tuple[bytes, list[tuple[Path, _Folder]]]] = [(source, [])]
        while waiting:
            text, beside = waiting.pop()
            for macro in _BY_MACRO.findall(text):
                self._caveats.add("headers", f"the one that {macro.decode()} names")
            for found in INCLUDE.finditer(text):
                name = os.fsdecode(found[1])
                places = [] if Path(name).anchor else [*beside, *((each.path, each) for each in folders)]
                hits = [(_joined(at, name), folder) for at, folder in places if _is_header(_joined(at, name))]
                if not hits and found[1] not in given and (found[0].endswith(b'"') or not places):
                    self._caveats.add("headers", Path(name).name)
                for path, folder in hits:  # all, since drivers differ in which they look at first
                    if path not in folder.headers:
                        folder.headers[path] = path.read_bytes()
                        waiting.append((folder.headers[path], [(path.parent, folder)]))

    def _stays(self, folder: _Folder, home: Path) -> bool:
        """Copies its headers to the same place below the spec, if they can go there."""
        if folder.option and inside_path("".join(folder.option.groups(""))) is None:
            return False
        if not all(path.is_relative_to(home) for path in folder.headers):
            return False
        places = {path.relative_to(home).as_posix(): text for path, text in folder.headers.items()}
        if any(_OURS.match(place) or self.copied.get(place, text) != text for place, text in places.items()):
            return False
        self._copy(places)
        return True

    def _move(self, folder: _Folder) -> str:
        if not folder.headers:
            return "."
        base = Path(os.path.commonpath([folder.path, *(path.parent for path in folder.headers)]))
        root = self._homes.setdefault(base, f"included/{len(self._homes) + 1}")
        places = {
            f"{root}/{path.relative_to(base).as_posix()}": text for path, text in folder.headers.items()
        }
        moved = (Path(root) / folder.path.relative_to(base)).as_posix()
        if not any(place.startswith(f"{moved}/") for place in places):
            places[f"{moved}/placeholder"] = b"The compiler's way to the headers leads through this folder.\n"
        self._copy(places)
        return moved

    def _copy(self, places: dict[str, bytes]) -> None:
        for place, text in places.items():
            self._payloads.write(place, text)
        self.copied |= places


def _joined(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


def _is_header(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size <= limits.PROGRAM_BYTES  # noqa: PTH113
