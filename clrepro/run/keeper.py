"""Keeps what each attempt leaves behind, for `replay --keep`."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clrepro.plan.check import Run
from clrepro.plan.ops import Check, Plan, walk
from clrepro.results.result import Result

# These compilers dump into a folder that a variable names. The others dump into the working folder.
_DUMP_FOLDERS = {"POCL_CACHE_DIR": "pocl", "IGC_DumpToCustomDir": "igc", "CUDA_CACHE_PATH": "nvidia"}
_LONGEST_NAME = 100


class Keeper:
    """Fills a folder with one folder for each result, and that with one for each attempt."""

    def __init__(self, target: Path) -> None:
        self._target, self._results = target.resolve(), 0
        self._working_folder = self._dumps = Path()
        self._inputs: set[Path] = set()
        self._attempts: Counter[str] = Counter()

    def watch(self, working_folder: Path, scratch: Path) -> None:
        """Takes whatever appears in the working folder from now on for the driver's."""
        self._working_folder, self._inputs = working_folder, set(working_folder.iterdir())
        self._dumps = scratch / "dumps"
        for name in _DUMP_FOLDERS.values():
            (self._dumps / name).mkdir(parents=True)

    def dump_env(self) -> dict[str, str]:
        """Returns the variables that lead the compilers' dumps to where they are collected."""
        return {name: f"{self._dumps / folder}{os.sep}" for name, folder in _DUMP_FOLDERS.items()}

    @contextmanager
    def attempt(
        self, run: Run, plan: Plan, recordings: dict[str, str], is_traced: bool = False
    ) -> Iterator[tuple[Path, dict[str, str]]]:
        """Provides an attempt's folder and a file for each check's values, and collects after the block.

        `recordings` are the files that the run needs for its own ends, by the keys of their checks.
        """
        name = ("main" if run is None else f"variant-{run}") + "-traced" * is_traced
        self._attempts[name] += 1
        folder = _unused(self._result_folder, name, f"-{self._attempts[name]}")
        (folder / "values").mkdir(parents=True)
        values: dict[str, Path] = {}
        for check in (op for _, op in walk(plan.steps) if isinstance(op, Check)):
            if check.key not in values:
                stem = check.key.replace("@#", "-")
                values[check.key] = _unused(folder / "values", stem, f".{check.type.name}.bin")
                values[check.key].touch()
        try:
            yield folder, {key: str(path) for key, path in values.items()} | recordings
        finally:
            for key in values.keys() & recordings.keys():
                shutil.copyfile(recordings[key], values[key])
            for unread in (path for path in values.values() if not path.stat().st_size):
                unread.unlink()
            self._collect(folder / "files")
            _remove_empty_folders(folder)

    def _collect(self, files: Path) -> None:
        """Moves what the driver wrote. The dump folders stay, since a waiting worker has opened them."""
        for name in _DUMP_FOLDERS.values():
            (files / name).mkdir(parents=True)
            for dumped in list((self._dumps / name).iterdir()):
                shutil.move(dumped, files / name / dumped.name)
        for dumped in set(self._working_folder.iterdir()) - self._inputs:
            if not files.is_relative_to(dumped):
                shutil.move(dumped, files / dumped.name)

    def add_result(self, result: Result) -> None:
        """Writes the result beside its attempts. Later attempts belong to the next result."""
        self._result_folder.mkdir(parents=True, exist_ok=True)
        (self._result_folder / "result.json").write_text(json.dumps(result.to_json(), indent=1) + "\n")
        self._results += 1
        self._attempts.clear()

    @property
    def _result_folder(self) -> Path:
        return self._target / f"device-{self._results + 1}"


def _unused(folder: Path, name: str, suffix: str) -> Path:
    """Returns a free path in the folder, as close to a name from the spec as every file system allows."""
    stem = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:_LONGEST_NAME]
    while (folder / f"{stem}{suffix}").exists():
        stem += "+"
    return folder / f"{stem}{suffix}"


def _remove_empty_folders(folder: Path) -> None:
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(parent).rmdir()
