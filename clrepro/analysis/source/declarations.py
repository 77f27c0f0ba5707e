"""Parses the declarations at the top level of a preprocessed program. Function bodies stay tokens."""

from collections.abc import Iterator
from typing import NamedTuple

from clrepro.analysis.source.budget import Budget, UnreadableSource
from clrepro.analysis.source.c_types import ATTRIBUTE, CType, Declared, TypeTable
from clrepro.analysis.source.facts import KernelParameter, ParameterKind
from clrepro.analysis.source.floats import FloatUse
from clrepro.analysis.source.tokens import closing_position, outer_tokens, split_at

_KERNEL_MARKS = frozenset({"kernel", "__kernel", "kernel_exec", "__kernel_exec"})
_ANNOTATIONS = frozenset({"__attribute__", "__attribute", "_Pragma", "_Alignas", "__declspec"})
_LAYOUT_WORDS = ("align", "pack", "vector", "mode", "address_space")
_ASSERTIONS = ("_Static_assert", "static_assert")
_POINTER_KINDS = {
    "global": ParameterKind.GLOBAL_POINTER,
    "constant": ParameterKind.CONSTANT_POINTER,
    "local": ParameterKind.LOCAL_POINTER,
}


class KernelDefinition(NamedTuple):
    parameters: tuple[KernelParameter, ...]
    is_understood: bool  # False if the kind of a parameter is a guess


class TranslationUnit:
    """The functions, kernels and variables of one reading of a program."""

    def __init__(self, tokens: list[str], budget: Budget, packs_structs: bool) -> None:
        self.bodies: dict[str, list[str]] = {}  # overloads of one name are joined
        self.prototypes: set[str] = set()
        self.kernels: dict[str, KernelDefinition] = {}
        self.has_variables = False
        self.float_use = FloatUse()
        self.is_understood = True
        self._kernel_names: set[str] = set()
        self._types = TypeTable(budget, packs_structs)
        try:
            budget.spend(len(tokens))
            for head, body in _external_declarations(tokens):
                try:
                    self._add(head, body)
                except (UnreadableSource, RecursionError):
                    self.is_understood = False
        except UnreadableSource:
            self.is_understood = False

    def _add(self, head: list[str], body: list[str] | None) -> None:
        outer = list(outer_tokens(head))
        words = {token for _, token in outer}
        openings = [position for position, token in outer if token == "("]
        if not words - {ATTRIBUTE} or head[0] in _ASSERTIONS:
            return
        if body is None and (not openings or not words.isdisjoint({"=", "typedef"})):
            self.float_use.declare(head)
            self.has_variables |= any(_is_variable(found.ctype) for found in self._types.declare(head))
            return
        start = openings[-1]
        name = head[start - 1]
        # Anything else is a macro that only a driver has, or a declarator that is not parsed here.
        is_plain = len(openings) == 1 + len(words & {"kernel_exec", "__kernel_exec"})
        self.is_understood &= is_plain and start > 1 and name.isidentifier()
        if words & _KERNEL_MARKS:
            self._kernel_names.add(name)
        if body is None:
            self.prototypes.add(name)
            return
        self.bodies.setdefault(name, []).extend(body)
        self.float_use.define(name, {*head, *body})
        self.has_variables |= "static" in body and _has_static_variable(body)
        if name in self._kernel_names:
            self.is_understood &= name not in self.kernels
            self.kernels[name] = self._kernel(head[start + 1 : closing_position(head, start)])

    def _kernel(self, tokens: list[str]) -> KernelDefinition:
        parts = [] if tokens == ["void"] else split_at(",", tokens)
        declared = [found for part in parts for found in self._types.declare(part)]
        parameters = tuple(filter(None, map(_parameter, declared)))
        if len(parameters) != len(parts):
            return KernelDefinition((), is_understood=False)
        is_understood = all(
            found.ctype.kind or parameter.is_object
            for found, parameter in zip(declared, parameters, strict=True)
        )
        return KernelDefinition(parameters, is_understood)


def _external_declarations(tokens: list[str]) -> Iterator[tuple[list[str], list[str] | None]]:
    """Yields each declaration without its semicolon, or the head of a function with its body."""
    head: list[str] = []
    position, has_initializer = 0, False
    while position < len(tokens):
        token = tokens[position]
        end = closing_position(tokens, position) if token in ("(", "[", "{") else position
        if token == ";":
            yield _without_annotations(head), None
            head, has_initializer = [], False
        elif token == "{" and not has_initializer and _ends_with_parameters(head):
            yield _without_annotations(head), tokens[position : end + 1]
            head = []
        elif token in (")", "]", "}"):
            raise UnreadableSource(f"a '{token}' closes nothing")
        elif token in _ANNOTATIONS and tokens[position + 1 : position + 2] == ["("]:
            end = closing_position(tokens, position + 1)
            head += _without_annotations(tokens[position : end + 1])
        else:
            head += ["{", "}"] if token == "{" and has_initializer else tokens[position : end + 1]
            has_initializer |= token == "="
        position = end + 1
    if head:
        raise UnreadableSource("the last declaration is not finished")


def _ends_with_parameters(head: list[str]) -> bool:
    return next((token for token in reversed(head) if token != ATTRIBUTE), "") == ")"


def _without_annotations(tokens: list[str]) -> list[str]:
    """Drops attributes and pragmas, and leaves ATTRIBUTE for each that may change a layout."""
    remaining, position = [], 0
    while position < len(tokens):
        if tokens[position] in _ANNOTATIONS and tokens[position + 1 : position + 2] == ["("]:
            end = closing_position(tokens, position + 1)
            text = " ".join(tokens[position:end]).lower()
            if "pack" in text and tokens[position] == "_Pragma":
                raise UnreadableSource("a _Pragma changes the layout of structs")
            remaining += [ATTRIBUTE] * any(word in text for word in _LAYOUT_WORDS)
            position = end
        else:
            remaining.append(tokens[position])
        position += 1
    return remaining


def _is_variable(ctype: CType) -> bool:
    """Returns whether an object at the program's scope can change."""
    qualifiers = ctype.pointer_qualifiers[-1] if ctype.pointer_qualifiers else ctype.qualifiers
    return ctype.kind is not ParameterKind.SAMPLER and not qualifiers & {"constant", "const"}


def _has_static_variable(body: list[str]) -> bool:
    for position, token in enumerate(body):
        if token == "static":
            words = body[position + 1 : position + 5]
            if "*" in words or {"constant", "__constant", "const"}.isdisjoint(words[:2]):
                return True
    return False


def _parameter(declared: Declared) -> KernelParameter | None:
    """Describes a kernel's parameter. Returns None for one that may be a driver's macro, or is not valid."""
    name, ctype = declared
    qualifiers, depth = ctype.qualifiers, len(ctype.pointer_qualifiers) + ctype.is_array
    if not name:
        return None
    if "pipe" in qualifiers:
        return KernelParameter(name, ParameterKind.PIPE, ctype.name, ctype.element, None, True)
    if depth:
        pointee = qualifiers if depth == 1 else ctype.pointer_qualifiers[depth - 2]
        kind = next((kind for space, kind in _POINTER_KINDS.items() if space in pointee), None)
        is_writable = depth > 1 or not pointee & {"const", "constant"}
        element = ctype.element if depth == 1 else None
        return KernelParameter(name, kind, ctype.name, element, None, is_writable) if kind else None
    kind = ctype.kind or ParameterKind.VALUE
    if kind is ParameterKind.VALUE:  # a struct may hold pointers
        size, members = (ctype.layout.size, ctype.layout.members) if ctype.layout else (None, ())
        return KernelParameter(name, kind, ctype.name, ctype.element, size, ctype.element is None, members)
    is_writable = kind is ParameterKind.QUEUE or bool(qualifiers & {"write_only", "read_write"})
    return KernelParameter(name, kind, ctype.name, None, None, is_writable)
