"""Finds the spec's files that a compiler may open, without the cost of preprocessing every source again."""

import posixpath
import re
from collections import defaultdict

from clrepro.export.short.layout import RunLayout
from clrepro.export.values import content_of
from clrepro.plan.check import Spec
from clrepro.spec.files import inside_path, read
from clrepro.spec.problems import items_under

_NAME_PART = re.compile(rb"[\w.+\x80-\xff-]+")


def header_paths(spec: Spec, layouts: list[RunLayout]) -> list[str]:
    """Returns the files under `files`, and those whose names a source, its options or a header mentions."""
    found, texts = set(spec.further_headers), list[bytes]()
    for layout in layouts:
        blocks = (layout.survey.blocks.get(name) for name in layout.survey.sources)
        texts += (content_of(block.data, spec.files) for block in blocks if block and block.data)
        texts += layout.survey.build_options
        listed = {inside_path(typed) for typed, _ in items_under(spec.runs[layout.run], "files")}
        found.update(path for path in spec.paths if listed & {path, *_folders(path)})
    if any(b"include" in text for text in texts):
        by_name: dict[bytes, list[str]] = defaultdict(list)
        for path in spec.paths:
            for part in _NAME_PART.findall(posixpath.basename(path).encode(errors="replace"))[-1:]:
                by_name[part].append(path)
        texts += (read(spec.files, path) for path in spec.further_headers)
        while texts:
            for name in set(_NAME_PART.findall(texts.pop())):
                found.update(paths := by_name.pop(name, []))
                texts += (read(spec.files, path) for path in paths)
    return sorted(found)


def _folders(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]
