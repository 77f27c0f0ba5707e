"""Resolves the types in declarations, through typedefs and structs."""

import math
import re
from typing import NamedTuple

from clrepro.analysis.source.budget import Budget, UnreadableSource
from clrepro.analysis.source.expressions import integer_literal
from clrepro.analysis.source.facts import ParameterKind, StructMember
from clrepro.analysis.source.tokens import closing_position, outer_tokens, split_at
from clrepro.data.types import TYPES, ElementType

ATTRIBUTE = "__attribute__"  # stands for an attribute that may change a type's layout

_OPENCL_QUALIFIERS = ("global", "local", "constant", "private", "generic", "kernel")
_ACCESS_QUALIFIERS = ("read_only", "write_only", "read_write")
_C_QUALIFIERS = ("const", "volatile", "restrict", "inline", "static", "extern", "register", "typedef", "pipe")
_QUALIFIERS = {
    **{word: word for word in (*_OPENCL_QUALIFIERS, *_ACCESS_QUALIFIERS, *_C_QUALIFIERS, ATTRIBUTE)},
    **{f"__{word}": word for word in (*_OPENCL_QUALIFIERS, *_ACCESS_QUALIFIERS)},
    **{f"__{word}{end}": word for word in _C_QUALIFIERS[:4] for end in ("", "__")},
}
_INTEGER_WORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})
_DEVICE_SIZED = ("void", "bool", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t")
_HANDLES = {"sampler_t": ParameterKind.SAMPLER, "queue_t": ParameterKind.QUEUE}
_IMAGE = re.compile(r"image[123]d\w*_t")
_LARGEST_STRUCT = 2**32
_MOST_MEMBERS = 32  # that are remembered of one struct


class Layout(NamedTuple):
    size: int
    alignment: int
    members: tuple[StructMember, ...] = ()


class CType(NamedTuple):
    """A type. For a pointer or an array, all fields but the last three describe what it finally holds."""

    name: str
    kind: ParameterKind | None  # None for a name that the source does not define
    element: ElementType | None = None
    qualifiers: frozenset[str] = frozenset()
    layout: Layout | None = None
    pointer_qualifiers: tuple[frozenset[str], ...] = ()  # one for each star, the outermost last
    is_array: bool = False


class Declared(NamedTuple):
    name: str
    ctype: CType


class TypeTable:
    """The typedefs and tagged types that a program has defined so far."""

    def __init__(self, budget: Budget, packs_structs: bool) -> None:
        self._types: dict[str, CType] = {}
        self._budget, self._packs_structs = budget, packs_structs

    def declare(self, tokens: list[str]) -> list[Declared]:
        """Returns the objects that a declaration declares, and learns the types that it defines."""
        self._budget.spend(10 + 4 * len(tokens))
        base, rest = self._specifiers(tokens)
        declared = [_declarator(base, part) for part in split_at(",", rest)]
        if "typedef" not in base.qualifiers:
            return declared
        for name, ctype in declared:
            self._types[name] = ctype._replace(qualifiers=ctype.qualifiers - {"typedef"})
        return []

    def _specifiers(self, tokens: list[str]) -> tuple[CType, list[str]]:
        """Returns the type with which a declaration starts, and the tokens after it."""
        qualifiers, words, position = set[str](), list[str](), 0
        base: CType | None = None
        while position < len(tokens):
            token = tokens[position]
            if token in _QUALIFIERS:
                qualifiers.add(_QUALIFIERS[token])
            elif token in _INTEGER_WORDS and base is None:
                words.append(token)
            elif base or words or not token.isidentifier():
                break
            elif token in ("struct", "union", "enum"):
                base, position = self._tagged(tokens, position)
            else:
                base = self._named(token)
            position += 1
        if base is None and not words:
            raise UnreadableSource("a declaration has no type")
        base = base or self._integer(words)
        base = base._replace(element=None, layout=None) if ATTRIBUTE in tokens else base
        qualifiers.discard(ATTRIBUTE)
        if base.pointer_qualifiers:  # what qualifies a typedef of a pointer qualifies the pointer itself
            pointers = (*base.pointer_qualifiers[:-1], base.pointer_qualifiers[-1] | qualifiers)
            base, qualifiers = base._replace(pointer_qualifiers=pointers), qualifiers & {"typedef"}
        return base._replace(qualifiers=base.qualifiers | qualifiers), tokens[position:]

    def _named(self, name: str) -> CType:
        if name in self._types:
            return self._types[name]._replace(name=name)
        if element := TYPES.get(name.removeprefix("atomic_")):
            return CType(name, ParameterKind.VALUE, element, layout=Layout(element.size, element.size))
        if _IMAGE.fullmatch(name):
            return CType(name, ParameterKind.IMAGE)
        return CType(name, ParameterKind.VALUE if name in _DEVICE_SIZED else _HANDLES.get(name))

    def _integer(self, words: list[str]) -> CType:
        if words.count("long") > 1:  # 64 bits on some drivers, and 128 on others
            return CType(" ".join(words), ParameterKind.VALUE)
        width = next((word for word in ("char", "short", "long") if word in words), "int")
        element = TYPES["u" * ("unsigned" in words) + width]
        return CType(" ".join(words), ParameterKind.VALUE, element, layout=Layout(element.size, element.size))

    def _tagged(self, tokens: list[str], start: int) -> tuple[CType, int]:
        """Returns the struct, union or enum at `start`, and the position of its last token."""
        keyword, tag, position = tokens[start], "", start + 1
        while position < len(tokens) and (
            tokens[position] == ATTRIBUTE or (not tag and tokens[position].isidentifier())
        ):
            tag = tag if tokens[position] == ATTRIBUTE else tokens[position]
            position += 1
        name = f"{keyword} {tag}".strip()
        if tokens[position : position + 1] != ["{"]:
            return self._types.get(name, CType(name, ParameterKind.VALUE)), position - 1
        end = closing_position(tokens, position)
        layout = None if keyword == "enum" else self._layout(tokens[position + 1 : end], keyword == "union")
        ctype = CType(name, ParameterKind.VALUE, layout=None if ATTRIBUTE in tokens else layout)
        if tag:
            self._types[name] = ctype
        return ctype, end

    def _layout(self, body: list[str], is_union: bool) -> Layout | None:
        """Returns the natural layout of a struct's or a union's members, if all of theirs are known."""
        size, alignment, members = 0, 1, list[StructMember]()
        for declaration in split_at(";", body):
            if not (declared := self.declare(declaration)):
                return None
            for name, ctype in declared:
                if not (layout := ctype.layout):
                    return None
                offset = 0 if is_union else _round_up(size, layout.alignment)
                size, alignment = max(size, offset + layout.size), max(alignment, layout.alignment)
                inner = [
                    member._replace(name=f"{name}.{member.name}"[:80], offset=offset + member.offset)
                    for member in (() if ctype.is_array else layout.members)
                ]
                members += inner or [StructMember(name, offset, layout.size, ctype.element)]
                del members[_MOST_MEMBERS:]
        is_natural = 0 < size < _LARGEST_STRUCT and not self._packs_structs
        return Layout(_round_up(size, alignment), alignment, tuple(members)) if is_natural else None


def _round_up(size: int, alignment: int) -> int:
    return math.ceil(size / alignment) * alignment


def _declarator(base: CType, tokens: list[str]) -> Declared:
    """Returns the name that a declarator declares, with its stars and brackets applied to the type."""
    name, ctype = "", base
    for position, token in outer_tokens(tokens):
        pointers = ctype.pointer_qualifiers
        if token == "=":
            break
        if token == "*" and len(pointers) < 8:
            ctype = ctype._replace(pointer_qualifiers=(*pointers, frozenset()), layout=None)
        elif token in _QUALIFIERS and pointers:
            ctype = ctype._replace(pointer_qualifiers=(*pointers[:-1], pointers[-1] | {_QUALIFIERS[token]}))
        elif token == "[":
            length = (
                integer_literal(tokens[position + 1]) if "]" in tokens[position + 2 : position + 3] else None
            )
            layout = None
            if length and ctype.layout and ctype.layout.size < _LARGEST_STRUCT:
                layout = ctype.layout._replace(size=ctype.layout.size * length.number)
            ctype = ctype._replace(layout=layout, is_array=True)
        elif token == "(" and not name and not pointers and tokens[position + 1] == "*":  # as in (*rows)[6]
            return _declarator(ctype, tokens[position + 1 : closing_position(tokens, position)])
        elif token.isidentifier() and not name and token not in _QUALIFIERS:
            name = token
        elif token != ATTRIBUTE:  # such as a bit-field, a function or a vendor's keyword
            name = token if token.isidentifier() else name
            ctype = ctype._replace(kind=None, element=None, layout=None)
    return Declared(name, ctype)
