"""Provides the folder in which a driver works, so that what it writes there stays out of the spec's own."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clrepro.plan.check import Spec
from clrepro.spec.files import Folder


@contextmanager
def working_folder(spec: Spec, scratch: Path) -> Iterator[Path]:
    """Provides a temporary folder with the spec's files. For a spec on the disk it lies in `scratch`."""
    if not isinstance(spec.files, Folder):
        with spec.files.on_disk() as extracted:
            yield extracted
        return
    root, mirror = spec.files.root.resolve(), scratch / "work"
    # A header that is not among the spec's files draws a warning, and a replay of the folder still finds it.
    has_warnings, can_link = any(spec.problems.values()), sys.platform != "win32"
    if can_link and (has_warnings or spec.further_options):
        yield _mirror_with_parents(root, mirror)
    elif can_link:
        yield _mirror(root, mirror)
    elif has_warnings:
        yield root
    else:
        mirror.mkdir()
        for path in spec.paths:
            (mirror / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / path, mirror / path)
        yield mirror


def _mirror_with_parents(root: Path, mirror: Path) -> Path:
    """Returns a folder from which each relative path, with `..` too, leads where it does from `root`."""
    for folder, next_name in zip((*reversed(root.parents), root), (*root.parts[1:], None), strict=True):
        mirror = _mirror(folder, mirror, without=next_name) / (next_name or "")
    return mirror


def _mirror(folder: Path, mirror: Path, without: str | None = None) -> Path:
    """Makes a folder with a link to each entry of another, and returns it."""
    mirror.mkdir()
    with suppress(PermissionError):
        for entry in folder.iterdir():
            if entry.name != without:
                (mirror / entry.name).symlink_to(entry)
    return mirror
