"""What a program's text says about effects that no argument shows. Without text, all are assumed."""

import re
from functools import lru_cache

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|\\\r?\n", re.DOTALL)
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
_KERNEL = re.compile(r"kernel\b.*\bvoid\s+(\w+)\s*\(", re.DOTALL)


@lru_cache(maxsize=16)
def _outline(source: bytes) -> list[tuple[str, str]]:
    """Each stretch of text outside braces, with the braced text that follows it."""
    text = _STRING.sub('""', _COMMENT.sub(" ", source.decode(errors="replace")))
    parts, depth, start, opened = [], 0, 0, 0
    for brace in re.finditer("[{}]", text):
        if depth == 0:
            opened = brace.start()
        depth = max(0, depth + (1 if brace[0] == "{" else -1))
        if depth == 0:
            parts.append((text[start:opened], text[opened : brace.end()]))
            start = brace.end()
    return [*parts, (text[start:], "")]


@lru_cache(maxsize=1024)
def may_print(source: bytes | None, kernel: str) -> bool:
    if source is None or b"#include" in source:
        return True
    for head, body in _outline(source):
        owner = _KERNEL.search(head.rpartition(";")[2])
        # Another kernel's printf counts only if something calls that kernel.
        is_apart = owner and owner[1] != kernel and source.count(owner[1].encode()) == 1
        if "printf" in head or ("printf" in body and not is_apart):
            return True
    return False


@lru_cache(maxsize=16)
def may_keep_state(source: bytes | None, options: bytes) -> bool:
    """Whether its kernels may share variables of the program's scope, which came with OpenCL C 2.0."""
    if source is None:
        return True
    if not re.search(rb"-cl-std=(?!CL1\.)", options):
        return False
    outline = _outline(source)
    outside = re.sub(r"(?m)^\s*#.*", "", "{}".join(head for head, _ in outline))
    declarations = re.sub(r"\)\s*\{\}", ");", outside).split(";")
    harmless = re.compile(
        r"\s*$|\s*typedef\b|[^=]*\)\s*$|[^=*]*constant\b|\s*(struct|enum|union)[^=]*\{\}\s*$"
    )
    return (
        b"#include" in source
        or any(re.search(r"\bstatic\b", body) for _, body in outline)
        or not all(map(harmless.match, declarations))
    )
