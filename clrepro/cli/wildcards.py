"""Expands wildcards in arguments on Windows, whose shells leave that to the program."""

import glob
import sys
from pathlib import Path


def expanded(paths: list[Path]) -> list[Path]:
    """Returns the paths, with the files that match in the place of each pattern."""
    return [found for path in paths for found in _matching(path)] if sys.platform == "win32" else paths


def _matching(pattern: Path) -> list[Path]:
    found = glob.glob(str(pattern).replace("[", "[[]"))  # noqa: PTH207 (the pattern may be absolute)
    return sorted(map(Path, found)) or [pattern]
