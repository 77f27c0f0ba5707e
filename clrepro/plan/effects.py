"""What a program's text says about effects that no argument shows. With None for text, all are assumed."""

import re
from functools import lru_cache

from clrepro.plan.signatures import COMMENT

_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
_KERNEL = re.compile(r"kernel\b.*\bvoid\s+(\w+)\s*\(", re.DOTALL)
_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)(.*)")
# Counting atomics whose value is used. Compare-and-swap is left out: it mostly stands in for a float sum.
_TICKET = re.compile(
    r"(?:[-=\[(,?+*/%<>&|]|\breturn)\s*(?:\([\w ]{1,30}\)\s*)?"
    r"atom(?:ic)?_(?:inc|dec|(?:fetch_)?(?:add|sub)|xchg|exchange)(?:_explicit)?\s*\("
)


@lru_cache(maxsize=16)
def _outline(source: bytes) -> list[tuple[str, str]]:
    """Each stretch of text outside braces, with the braced text that follows it."""
    text = _STRING.sub('""', COMMENT.sub(" ", source.decode(errors="replace")))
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
def _definitions(source: bytes) -> dict[str, list[str]]:
    """The text behind the name of each function and macro."""
    found: dict[str, list[str]] = {}
    for head, body in _outline(source):
        for name, text in _MACRO.findall(head):
            found.setdefault(name, []).append(text)
        for name in re.findall(r"\b(\w+)\s*\(", _MACRO.sub("", head).rpartition(";")[2]):
            found.setdefault(name, []).append(body)
    return found


@lru_cache(maxsize=1024)
def depends_on_order(source: bytes, kernel: str) -> bool:
    """Whether its work-items draw numbers from an atomic counter, as they do to append to a list."""
    if b"atom" not in source:
        return False
    definitions, reached, waiting = _definitions(source), {kernel}, [kernel]
    while waiting:
        for text in definitions.get(waiting.pop(), ()):
            if _TICKET.search(text):
                return True
            named = (set(re.findall(r"\w+", text)) & definitions.keys()) - reached
            reached |= named
            waiting += named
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
