"""Writes sources and data into the spec's folder, once for each content, or spells short data out."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from clrepro.capture.analysis.objects import Blob
from clrepro.data.spelling import spell_inline
from clrepro.data.types import ElementType
from clrepro.errors import InputError
from clrepro.limits import size_text
from clrepro.spec.problems import Document

_MANY_FILES = 10_000  # from here on, small data stays in the steps: an archive takes only so many members
_WINDOWS_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")


class Payloads:
    """The files of one capture."""

    def __init__(self, folder: Path, most_bytes: float = math.inf) -> None:
        self.folder, self._most_bytes, self._written = folder, most_bytes, 0
        self._paths: dict[Hashable, str] = {}
        self._stems: Counter[str] = Counter()
        self._spelled: dict[Hashable, Any] = {}

    def file(self, content: bytes, folder: str, stem: str, suffix: str, owner: Hashable = None) -> str:
        """Returns the path of a file with this content. Different owners never share one."""
        key = folder, suffix, owner, hashlib.sha256(content).digest()
        if key not in self._paths:
            stem = re.sub(r"[^\w-]", "_", stem[:60], flags=re.ASCII)
            stem = f"{folder}/{stem}{'_' if _WINDOWS_DEVICE.fullmatch(stem) else ''}"
            self._stems[stem.lower()] += 1  # two names that differ in case are one on Windows
            number = self._stems[stem.lower()]
            self._paths[key] = f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"
            self.write(self._paths[key], content)
        return self._paths[key]

    def write(self, path: str, content: bytes) -> None:
        self._written += len(content)
        if self._written > self._most_bytes:
            raise InputError(
                f"the spec's files would be past the limit of {size_text(int(self._most_bytes))}"
            )
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content)

    def data(self, blob: Blob, element: ElementType, hint: str) -> Any:
        """Returns the `data` of a step or a declaration."""
        if (blob, element) not in self._spelled:
            content = blob.read()
            self._spelled[blob, element] = (
                spell_inline(content, element)
                or self._as_hex(content)
                or {"file": self.file(content, "data", hint, ".bin")}
            )
        return self._spelled[blob, element]

    def expected(self, blob: Blob, subject: str, offset: int) -> Any:
        """Returns a read's `expect`. Different places never share a file, as `--bless` may part them."""
        if (key := (blob, subject, offset)) not in self._spelled:
            content = blob.read()
            self._spelled[key] = self._as_hex(content) or {
                "file": self.file(content, "expected", subject, ".bin", (subject, offset))
            }
        return self._spelled[key]

    def _as_hex(self, content: bytes) -> Document | None:
        return {"hex": content.hex()} if len(self._paths) > _MANY_FILES and len(content) <= 1024 else None
