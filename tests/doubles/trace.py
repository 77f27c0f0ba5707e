"""Reads the tracing driver's log into calls that compare equal between runs and between programs."""

import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile

SELECTION = ("clGetPlatform", "clGetDeviceIDs", "clGetDeviceInfo", "clGetExtensionFunctionAddress")
_SHORT_NAMES = {"cl_command_queue": "queue", "cl_device_id": "device", "cl_platform_id": "platform"}


@dataclass(frozen=True)
class Call:
    """One call that reached the driver.

    `args` goes by the C parameter names. A value is a number, None for NULL, bytes for a string, a list,
    an object numbered by first appearance ("mem#2", "svm#1+64", "map#1"), `content(...)` for memory that
    the driver reads, or "ptr" for any other pointer. `made` holds the objects that came back.
    """

    function: str
    args: dict
    code: int | None = None  # None if it never returned
    made: tuple = ()

    def __str__(self):
        arguments = ", ".join(f"{name}={value}" for name, value in self.args.items())
        return " ".join([f"{self.function}({arguments}) -> {self.code}", *self.made])


def content(data):
    """How a trace shows these bytes."""
    return f"<{data.hex()}>" if len(data) <= 16 else f"<{len(data)}/{zlib.crc32(data):08x}>"


def read_trace(path, *, after_selection):
    calls, answers = [], {}
    for line in path.read_text("ascii").splitlines():
        serial, function, *fields = line.split("\t")
        values = dict(field.split("=") for field in fields)
        if function == "returned":
            answers[serial] = values
        else:
            calls.append((serial, function, values))
    if after_selection:
        calls = dropwhile(lambda call: call[1].startswith(SELECTION), calls)
    names = _Names()
    return [names.call(function, values, answers.get(serial)) for serial, function, values in calls]


class _Names:
    def __init__(self):
        self.objects, self.ranges, self.counts = {}, [], Counter()

    def call(self, function, values, answer):
        args = {name: self.value(text) for name, text in values.items()}
        if properties := function.startswith("clCreateContext") and args["properties"]:
            for at in range(0, len(properties) - 1, 2):
                if properties[at] == 0x1084:  # CL_CONTEXT_PLATFORM
                    properties[at + 1] = self.item(f"cl_platform_id:{properties[at + 1]}")
        if answer is None:
            return Call(function, args)
        code = self.value(answer.pop("code"))
        returned = (item.split(":") for text in answer.values() for item in text.split())
        made = []
        for kind, address in returned:
            if kind.startswith("cl_") and int(address):
                made.append(self.new_object(kind, int(address)))
            elif kind == "void*" and int(address) and not function.startswith("clGetExtension"):
                made.append(self.number("svm" if function == "clSVMAlloc" else "map"))
                self.ranges.insert(0, (int(address), args.get("size", 1), made[-1]))
        return Call(function, args, code, tuple(made))

    def number(self, kind):
        self.counts[kind] += 1
        return f"{kind}#{self.counts[kind]}"

    def new_object(self, kind, address):
        """A driver may reuse the address of a released object."""
        self.objects[address] = self.number(_SHORT_NAMES.get(kind, kind.removeprefix("cl_")))
        return self.objects[address]

    def value(self, text):
        first, *rest = text.split()
        return [self.item(item) for item in rest] if first == "list:" else self.item(first)

    def item(self, text):
        kind, value = text.split(":")
        match kind:
            case "number":
                return int(value)
            case "text":
                return bytes.fromhex(value)
            case "digest":
                return f"<{value}>"
            case "bytes":
                address = int.from_bytes(bytes.fromhex(value), "little") if len(value) == 16 else None
                return self.objects.get(address) or (address and self.shared(address)) or f"<{value}>"
        if not int(value):
            return None
        if kind.startswith("cl_"):
            return self.objects.get(int(value)) or self.new_object(kind, int(value))
        return (kind == "void*" and self.shared(int(value))) or "ptr"

    def shared(self, address):
        for start, size, name in self.ranges:
            if start <= address < start + size:
                return name if address == start else f"{name}+{address - start}"
        return None
