"""Turns the words of a recorded call into values: objects, lists, bytes and places in SVM."""

from collections.abc import Callable
from functools import cache
from typing import Any

from clrepro.analysis.lifetime import is_kept_alive
from clrepro.analysis.ranges import Ranges
from clrepro.analysis.stream import CLObject, Memory, Place
from clrepro.capture.recording.journal import NOT_KEPT, Journal, JournalRecord, damaged
from clrepro.capture.recording.wrappers import ArgumentEncoding, argument_encoding, element_code
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Function, Parameter, Role, function
from clrepro.opencl.types import HANDLES, STRUCTS

_Decode = Callable[["Decoder", int, Parameter], Any]


class Decoder:
    """Knows what each handle and address of one process stands for at the moment."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.objects: dict[int, CLObject] = {}
        self.svm: Ranges[tuple[Memory, int] | None] = Ranges(None)
        self.allocations: dict[Memory, int] = {}
        self.unusable: list[CLObject] = []  # the latest call's objects that are foreign or released
        self.released: list[int] = []  # the handles that a driver may give to a new object
        self._lists: dict[tuple[int, str], tuple[int, ...]] = {}

    def values(self, record: JournalRecord) -> dict[str, Any]:
        """Returns the call's arguments by name, and lists its unusable objects."""
        self.unusable = []
        names, decoders = _decoders(record.name)
        values: dict[str, Any] = dict(zip(names, record.words, strict=True))
        for name, decode, parameter in decoders:
            values[name] = decode(self, values[name], parameter) if values[name] else None
        return values

    def object_for(self, handle: int, ctype: str) -> CLObject:
        """Returns the object behind a handle, and notes it if it is foreign or released."""
        found = self.objects.get(handle)
        if found is None or found.ctype != ctype:
            found = CLObject(ctype, is_foreign=True)
        if found.is_foreign or found.references <= 0:
            self.unusable.append(found)
        return found

    def forget_released(self) -> None:
        """Notes a call that may have made objects unseen, with the handles of released ones."""
        for handle in self.released:
            found = self.objects.get(handle)
            if found and found.references <= 0 and not is_kept_alive(found):
                del self.objects[handle]
        self.released.clear()

    def place(self, address: int) -> Place | int:
        """Returns the place in SVM that an address leads to. Any other address stays a number."""
        (found,) = self.svm.within(address, address + 1)
        return Place(found[0], address - found[1]) if found else address

    def allocate(self, address: int, memory: Memory) -> None:
        """Notes where an SVM allocation lies."""
        self.allocations[memory] = address
        self.svm.set(address, address + memory.size, (memory, address))

    def free(self, memory: Memory) -> None:
        """Forgets where an SVM allocation lay."""
        if address := self.allocations.pop(memory, None):
            self.svm.set(address, address + memory.size, None)

    def unreadable(self) -> None:
        """Notes that the latest call has an argument which the layer could not copy."""
        self.unusable.append(CLObject("void*", is_foreign=True))

    def numbers(self, position: int, layout: str = "Q") -> tuple[int, ...]:
        """Returns the list at a position of the journal, or nothing if it was not kept."""
        if position == NOT_KEPT:
            self.unreadable()
            return ()
        if (position, layout) not in self._lists:
            self._lists[position, layout] = self.journal.numbers(position, layout)
        return self._lists[position, layout]

    def content(self, position: int) -> bytes:
        """Returns the bytes at a position of the journal, or none if they were not kept."""
        if position == NOT_KEPT:
            self.unreadable()
            return b""
        return self.journal.blob(position)


def _handles(decoder: Decoder, word: int, parameter: Parameter) -> list[CLObject | None]:
    return [
        decoder.object_for(handle, parameter.element) if handle else None for handle in decoder.numbers(word)
    ]


def _struct(decoder: Decoder, word: int, parameter: Parameter) -> dict[str, Any]:
    numbers, names = decoder.numbers(word, element_code(parameter)), STRUCTS[parameter.element]
    if word != NOT_KEPT and len(numbers) != len(names):
        raise damaged(f"the {parameter.element} at byte {word} has the wrong length")
    fields: dict[str, Any] = dict.fromkeys(names, 0) | dict(zip(names, numbers, strict=False))
    if "buffer" in fields:
        fields["buffer"] = decoder.object_for(fields["buffer"], "cl_mem") if fields["buffer"] else None
    return fields


def _buffer_region(decoder: Decoder, word: int, _: Parameter) -> dict[str, int]:
    content = decoder.content(word)
    return {"origin": int.from_bytes(content[:8], "little"), "size": int.from_bytes(content[8:], "little")}


def _properties(decoder: Decoder, word: int, parameter: Parameter) -> list[CLObject | int]:
    numbers = decoder.numbers(word)
    return [
        decoder.object_for(number, "cl_platform_id")
        if number and at % 2 and numbers[at - 1] == VALUES["CL_CONTEXT_PLATFORM"]
        else number
        for at, number in enumerate(numbers)
    ]


def _decoder(owner: Function, parameter: Parameter) -> _Decode | None:
    element = parameter.element
    match argument_encoding(owner, parameter):
        case ArgumentEncoding.AS_IS if parameter.ctype in HANDLES:
            return lambda decoder, word, declared: decoder.object_for(word, declared.ctype)
        case ArgumentEncoding.AS_IS if parameter.is_pointer:
            return lambda decoder, word, _: decoder.place(word)
        case ArgumentEncoding.LIST if element in HANDLES:
            return _handles
        case ArgumentEncoding.LIST if element in STRUCTS:
            return _struct
        case ArgumentEncoding.LIST if element == "void*":
            return lambda decoder, word, _: [decoder.place(address) for address in decoder.numbers(word)]
        case ArgumentEncoding.LIST if parameter.role is Role.BUFFER_REGION:
            return _buffer_region
        case ArgumentEncoding.LIST if element != "void":
            return lambda decoder, word, _: decoder.numbers(word, element_code(parameter))
        case ArgumentEncoding.LIST | ArgumentEncoding.TEXT:
            return lambda decoder, word, _: decoder.content(word)
        case ArgumentEncoding.TEXTS:
            return lambda decoder, word, _: [
                decoder.content(at) if at else None for at in decoder.numbers(word)
            ]
        case ArgumentEncoding.PROPERTIES:
            return _properties
        case ArgumentEncoding.WRITTEN:  # handles for now; whoever makes their objects puts those in
            return lambda decoder, word, _: (
                [] if word == NOT_KEPT else list(decoder.journal.numbers(word, element_code(parameter)))
            )
    return None


@cache
def _decoders(name: str) -> tuple[list[str], list[tuple[str, _Decode, Parameter]]]:
    owner = function(name)
    decoders = [
        (parameter.name, decode, parameter)
        for parameter in owner.parameters
        if (decode := _decoder(owner, parameter))
    ]
    return [parameter.name for parameter in owner.parameters], decoders
