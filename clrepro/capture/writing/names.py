"""Gives names, and gives them again after a release, so that the rounds of a loop read alike."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from heapq import heappop, heappush

from clrepro.analysis.stream import CLObject

LEAKED = "@"  # marks a callback, or an event that is never released. `loops` settles its name.
_RESERVED = ("context", "device", "platform", "end", "exit", "hangs", "crashes", "fails")


class Names:
    """The names that are taken, and those that are free again."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*_RESERVED, *reserved}
        self._counts: Counter[str] = Counter()
        self._free: dict[Hashable, list[str]] = {}
        self._kinds: dict[str, tuple[object, ...]] = {}
        self.scope: object = None  # the thread or the callback whose steps are being written

    def new(self, hint: str) -> str:
        """Returns a name like the hint that has never been given."""
        base = re.sub(r"\W+", "_", hint, flags=re.ASCII)[:48]
        while True:
            self._counts[base] += 1
            name = base if self._counts[base] == 1 else f"{base}_{self._counts[base]}"
            if name not in self._taken:
                self._taken.add(name)
                return name

    def give(self, cl_object: CLObject, hint: str, declaration: str = "") -> str:
        """Names an object, reusing the name of a released one that was declared in the same way."""
        kind = self.scope, hint, cl_object.ctype, declaration
        free = self._free.get(kind)
        cl_object.name = heappop(free) if free else self.new(hint)
        self._kinds[cl_object.name] = kind
        return cl_object.name

    def release(self, cl_object: CLObject) -> None:
        """Frees an object's name for the thread that gave it, unless the application goes on using it."""
        if cl_object.name in self._kinds and not cl_object.is_used_after_release:
            heappush(self._free.setdefault(self._kinds[cl_object.name], []), cl_object.name)
