"""Spells text, names and numbers in C, so that nothing from a spec can break or change the program."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 110
INDENT = "    "

_ESCAPES = {ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n", ord("\t"): "\\t"}
_BYTES = [_ESCAPES.get(byte, chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in range(256)]
_PIECE = re.compile(rb"[^\n]{1,2000}\n?|\n")  # a line, within what Microsoft's compiler takes as one piece

_RESERVED_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else enum extern
    false float for goto if inline int long nullptr offsetof register restrict return short signed sizeof
    static static_assert struct switch thread_local true typedef typeof typeof_unqual union unreachable
    unsigned void volatile while
    cdecl errno i386 linux main unix va_list
    device out platform round status
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())
# What OpenCL, the support header, <stddef.h> and <stdint.h> may have defined.
_MAYBE_DEFINED = re.compile(r"cl_|cl[A-Z]|CL_|repro_|round[0-9]+$|.*_t$|[A-Z][A-Za-z0-9]*_|[A-Z0-9]{3,}$")


def string(text: str | bytes | None) -> str:
    """Returns a literal in ASCII, or NULL for None.

    Octal escapes end after three digits, and no `??` is left to start a trigraph.
    """
    if text is None:
        return "NULL"
    content = text.encode(errors="replace") if isinstance(text, str) else text
    pieces = _PIECE.findall(content) or [b""]
    spelled = ("".join(_BYTES[byte] for byte in piece) for piece in pieces)
    return " ".join('"' + re.sub(r"(?<=\?)\?", r"\\?", piece) + '"' for piece in spelled)


def strings(texts: Iterable[str]) -> str:
    """Returns a list of literals that ends with NULL."""
    return f"REPRO_LIST({', '.join([*map(string, texts), 'NULL'])})"


def comment(text: str) -> list[str]:
    """Returns a comment in ASCII whose text can neither end it early nor join the next line to it."""
    safe = re.sub(r"[^\n -~]", lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n").expandtabs(4))
    safe = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?\?)(?=[=/'()!<>-])", " ", safe)
    wrapped = (textwrap.wrap(line, WIDTH - 10) or [""] for line in safe.strip().split("\n"))
    lines = [line + "." * line.endswith("\\") for lines in wrapped for line in lines]
    if len(lines) == 1:
        return [f"/* {lines[0]} */"]
    return [f"/* {lines[0]}", *(f" * {line}".rstrip() for line in lines[1:]), " */"]


def integer(value: int) -> str:
    if value == -(2**63):
        return "INT64_MIN"
    return f"{value:#x}u" if value >= 2**63 else str(value)


def real(value: float) -> str:
    """Returns a literal for a finite value."""
    return repr(float(value))


def fields(**values: str | int | None) -> str:
    """Returns a struct's initialiser, without the members that are zero anyway."""
    members = [
        f".{name} = {int(value) if value is True else value}" for name, value in values.items() if value
    ]
    return "{" + (", ".join(members) or "0") + "}"


def indented(lines: Iterable[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    """Returns a block, after a head such as `if (ready)` or after none."""
    return [f"{head} {{".lstrip(), *indented(lines), "}"]


def wrapped(line: str, width: int = WIDTH) -> list[str]:
    """Breaks a long statement after commas and between the pieces of a string."""
    if len(line) <= width or line.lstrip().startswith(("/*", "*")):
        return [line]
    margin = line[: len(line) - len(line.lstrip())] + 2 * INDENT
    lines = [""]
    for piece in re.findall(r'(?:"(?:\\.|[^"\\])*"(?! ")|,(?! )|[^",])*(?:, |"(?:\\.|[^"\\])*" |$)', line):
        if lines[-1].strip() and len(lines[-1] + piece.rstrip()) > width:
            lines.append(margin)
        lines[-1] += piece
    return [part.rstrip() for part in lines if part.strip()]


class Identifiers:
    """Gives each name an identifier of its own, as near to it as C allows."""

    def __init__(self, prefix: str = "", taken: Iterable[str] = ()) -> None:
        self._prefix = prefix
        self._assigned: dict[tuple[str, str], str] = {}
        self._used = set(taken)

    def of(self, name: str, kind: str) -> str:
        """Returns a name's identifier. `kind`, such as `program`, is added where the name alone is taken."""
        if (name, kind) not in self._assigned:
            plain = self._prefix + re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60]
            candidates = plain, f"{plain}_{kind}", f"{kind}_{plain}", f"{kind}_{plain}_{len(self._used)}_"
            self._assigned[name, kind] = next(filter(self._is_free, candidates))
            self._used.add(self._assigned[name, kind])
        return self._assigned[name, kind]

    def _is_free(self, word: str) -> bool:
        return word[:1].isalpha() and not (
            word in _RESERVED or word in self._used or _MAYBE_DEFINED.match(word)
        )
