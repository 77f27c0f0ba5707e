"""Declares the programs that launches use, however the spec made them."""

import re

from clrepro.analysis.stream import Call, Place, Program
from clrepro.data.values import File, Raw
from clrepro.isolate.launches import CannotIsolate
from clrepro.isolate.pool import Pool
from clrepro.opencl.functions import Role
from clrepro.plan.variables import HostBlock
from clrepro.spec.files import read
from clrepro.spec.problems import Document, as_list

_SOURCE_KEYS = frozenset({"source", "code", "il"})


def from_source(declaration: Document) -> Document:
    """Returns a program's declaration without its binary, if it has a source to build instead."""
    if not ("binary" in declaration and declaration.keys() & _SOURCE_KEYS):
        return declaration
    options = declaration.get("source_options", declaration.get("options"))
    others = {
        key: declaration[key] for key in declaration if key not in ("binary", "options", "source_options")
    }
    return others | ({"options": options} if options else {})


def with_programs_from_source(document: Document) -> Document:
    """Returns a spec in which each program that has a source is built from it."""
    programs = {name: from_source(declared) for name, declared in document.get("programs", {}).items()}
    return document | {"programs": programs} if programs else document


class Programs:
    """Holds one declaration for each different build. `link` names other keys of `declarations`."""

    def __init__(self, document: Document, pool: Pool) -> None:
        self.declarations: dict[str, Document] = {}
        self.specialised: set[Program] = set()  # those with a specialisation constant
        self.binary_origins: dict[HostBlock, Program] = {}  # host memory that a binary was read back into
        self._declared: Document = document.get("programs", {})
        self._pool = pool
        self._by_build: dict[tuple[Program, int], str] = {}
        self._by_content: dict[str, str] = {}

    def declare(self, program: Program | None) -> str:
        """Returns the key of a declaration that gives the program as it has last been built."""
        if program is None or program.origin is None:
            raise CannotIsolate("its program was not made by the spec")
        if program in self.specialised:
            raise CannotIsolate("its program has specialisation constants")
        build = program, len(program.builds)
        if build not in self._by_build:
            self._by_build[build] = self.add(program.name, self._declaration(program, program.origin))
        return self._by_build[build]

    def add(self, hint: str, declaration: Document) -> str:
        """Adds a declaration unless an equal one is there, and returns its key."""
        if (content := repr(declaration)) not in self._by_content:
            key = hint = re.sub(r"\W", "_", hint)
            while key in self.declarations:
                key = f"{hint}_{len(self.declarations)}{'_' * (key != hint)}"
            self._by_content[content], self.declarations[key] = key, declaration
        return self._by_content[content]

    def drop_binaries(self) -> bool:
        """Has each program that has a source built from it, and returns whether that changes any."""
        before = dict(self.declarations)
        self.declarations.update({key: from_source(declaration) for key, declaration in before.items()})
        return self.declarations != before

    def has_binary(self, key: str) -> bool:
        return any("binary" in self.declarations[part] for part in self.with_parts(key))

    def source_text(self, key: str) -> bytes | None:
        """Returns a program's OpenCL C, or None if it is not built from one text."""
        declaration = self.declarations[key]
        if "source" in declaration:
            return read(self._pool, declaration["source"])
        return str(declaration["code"]).encode() if "code" in declaration else None

    def with_parts(self, key: str) -> list[str]:
        """Returns the keys of the programs that a program is linked from, and then its own."""
        parts = as_list(self.declarations[key].get("link", []))
        return [*(inner for part in parts for inner in self.with_parts(part)), key]

    def _declaration(self, program: Program, origin: Call) -> Document:
        build = program.builds[-1] if program.builds else origin
        declared = self._declared.get(program.name)
        if origin.values.get("input_programs"):
            declaration: Document = {"link": list(map(self.declare, origin.values["input_programs"]))}
        elif declared and "source_options" in declared:
            return dict(declared)
        elif declared:
            declaration = {key: value for key, value in declared.items() if key != "options"}
        elif origin.values.get("strings"):
            declaration = {"source": self._file(program.name, ".cl", program.text)}
        elif origin.values.get("binaries"):
            place = origin.values["binaries"][0]
            if isinstance(place, Place) and place.memory in self.binary_origins:
                assert isinstance(place.memory, HostBlock)
                return self.declarations[self.declare(self.binary_origins[place.memory])]
            declaration = {"binary": self._file(program.name, ".bin", self._content(place))}
        else:
            declaration = {"il": self._file(program.name, ".spv", self._content(origin.values.get("il")))}
        if build.values.get("input_headers") and "headers" not in declaration:
            given = zip(build.values["header_include_names"], build.values["input_headers"], strict=False)
            declaration["headers"] = {
                name.decode(): self._file(header.name, ".h", header.text) for name, header in given
            }
        options = build.get(Role.OPTIONS) if build is not origin else origin.values.get("options")
        return declaration | ({"options": options.decode(errors="replace")} if options else {})

    def _content(self, value: object) -> bytes:
        data = value.memory.data if isinstance(value, Place) and isinstance(value.memory, HostBlock) else None
        match data.source if data else value:
            case bytes(content) | Raw(content=content):
                return content
            case File(path=path):
                return read(self._pool, path)
        raise CannotIsolate("its program comes from neither a source nor a file")

    def _file(self, hint: str, suffix: str, content: bytes) -> str:
        if not content:
            raise CannotIsolate("its program's source is only known at run time")
        return self._pool.add(content, "programs/" + re.sub(r"\W", "_", hint), suffix)
