"""Reads a kernel's parameters out of its source, as far as that can be done without a preprocessor.

Names and types only make a spec easier to read. What cannot be told is taken to be writable.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from clrepro.data.types import TYPES, ElementType

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|\\\r?\n", re.DOTALL)
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_ALIAS = re.compile(
    r"\btypedef\s+([\w ]{1,60}?)\s+(\w+)\s*;|#[ \t]*define[ \t]+(\w+)[ \t]+([\w \t]{1,60})\r?$", re.M
)
_QUALIFIERS = frozenset(
    """global local constant private generic const volatile restrict read_only write_only read_write
    signed""".split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class KernelParameter:
    name: str
    element: ElementType | None
    is_object: bool  # a pointer, an image or a sampler
    is_writable: bool


@lru_cache(maxsize=4)
def _prepared(source: bytes) -> tuple[str, dict[str, set[str]]]:
    text = _ATTRIBUTE.sub(" ", COMMENT.sub(" ", source.decode(errors="replace")))
    aliases: dict[str, set[str]] = {}
    for meaning, name, macro, expansion in _ALIAS.findall(text):
        aliases.setdefault(name or macro, set()).add((meaning or expansion).strip())
    return text, aliases


@lru_cache(maxsize=1024)
def kernel_parameters(source: bytes, function: str) -> tuple[KernelParameter, ...]:
    """Empty unless every declaration of the kernel agrees."""
    text, aliases = _prepared(source)
    readings = {
        tuple(_parameter(declaration, aliases) for declaration in found.split(","))
        for found in re.findall(rf"\bvoid\s+{re.escape(function)}\s*\(([^(){{}};]*)\)", text)
    }
    reading = readings.pop() if len(readings) == 1 else ()
    return () if None in reading else tuple(filter(None, reading))


def _parameter(declaration: str, aliases: dict[str, set[str]]) -> KernelParameter | None:
    words = re.findall(r"\w+", re.sub(r"\[.*\]", "", declaration))
    if len(words) < 2 or "#" in declaration:  # a macro may stand for several parameters
        return None
    is_pointer = "*" in declaration or "[" in declaration
    before_star = {word.strip("_") for word in re.findall(r"\w+", declaration.partition("*")[0])}
    is_opaque = any(re.fullmatch(r"image\w+_t|sampler_t|queue_t|pipe", word) for word in words[:-1])
    read_only = {"read_only"} if is_opaque else {"const", "constant"} if declaration.count("*") < 2 else set()
    element = _element(" ".join(words[:-1]), aliases)
    return KernelParameter(words[-1], element, is_pointer or is_opaque, not before_star & read_only)


def _element(spelled: str, aliases: dict[str, set[str]]) -> ElementType | None:
    for _ in range(4):
        name = " ".join(word for word in spelled.split() if word.strip("_") not in _QUALIFIERS)
        name = "uint" if name == "unsigned" else name.replace("unsigned ", "u").removeprefix("atomic_")
        if name in TYPES or len(aliases.get(name, ())) != 1:
            return TYPES.get(name)
        (spelled,) = aliases[name]
    return None
