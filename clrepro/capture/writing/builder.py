"""What is known while calls are written as steps: the names, the declarations and the files so far."""

import re
from collections import Counter
from typing import Any

from clrepro.analysis.definedness import Uncertainty
from clrepro.analysis.stream import Argument, Call, CLObject, Kernel, Mapping, Memory, Program
from clrepro.capture.analysis.objects import (
    Blob,
    CapturedCall,
    device_of,
)
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.journal import Device, Origin
from clrepro.capture.writing.headers import Headers, PortableBuild
from clrepro.capture.writing.names import LEAKED, Names
from clrepro.capture.writing.payloads import Payloads
from clrepro.data.recognition import likely_element
from clrepro.data.types import BYTE, ElementType
from clrepro.limits import GIB
from clrepro.opencl.functions import Action, Role
from clrepro.spec.problems import Document

# A key of a step with an `expect`, until `expectations` has dealt with it. It holds (uncertainty, subject).
READ = "@read"
SECTIONS = ("programs", "queues", "buffers", "images", "samplers")
_MOST_DEFERRED = 2 * GIB  # a replay keeps every read that does not block until its end
_NAMING_ACTIONS = (
    Action.READ,
    Action.WRITE,
    Action.COPY,
    Action.FILL,
    Action.MAP,
    Action.UNMAP,
    Action.MARKER,
    Action.BARRIER,
)
_NOUNS = {
    "cl_mem": "buffer",
    "cl_command_queue": "queue",
    "cl_device_id": "other_device",
    "cl_platform_id": "other_platform",
    "cl_context": "other_context",
    "void*": "svm",
    "cl_command_buffer_khr": "command_buffer",
    "cl_sync_point_khr": "sync_point",
}


class SpecBuilder:
    """Collects the steps, declarations and files of a spec."""

    def __init__(
        self,
        calls: list[CapturedCall],
        device: Device,
        context: CLObject | None,
        payloads: Payloads,
        caveats: Caveats,
        origin: Origin,
    ) -> None:
        self.device, self.context, self.payloads, self.caveats = device, context, payloads, caveats
        self.headers = Headers(payloads, caveats, origin.build_folder)
        self.steps: list[Document] = []
        self.declared: dict[str, Document] = {section: {} for section in SECTIONS}
        self.declared_context: Document | bool = False
        self.elements: dict[Memory, ElementType] = {}  # as the spec's reader will see them
        self.implied_kernels: set[str] = set()
        self.other_devices: list[Device] = []
        self.mapped_by_call: set[Mapping] = (
            set()
        )  # `unmap` takes a buffer's latest mapping; others need `call`
        self.spelled_arguments: dict[Argument, Any] = {}
        self.explicit_kernels: set[CLObject] = set()  # a thread would make its own copy of an implied one
        self._deferred = self._leaked = 0
        made = [call.result for call in calls if call.result and not call.code and not call.omitted]
        self.counts = Counter(cl_object.ctype for cl_object in made)
        kernels = [cl_object for cl_object in made if isinstance(cl_object, Kernel)]
        self.names = Names(kernel.function for kernel in kernels)
        for kernel in reversed(kernels if self.counts["cl_program"] > 1 else ()):
            if kernel.program and kernel.function:
                kernel.program.hint = f"{kernel.function}_program"
        self._references: dict[CLObject, int] = {}

    @property
    def has_leaks(self) -> bool:
        """Returns whether there is a callback, or an event that is never released."""
        return bool(self._leaked)

    def leaked_name(self, noun: str) -> str:
        """Returns a name that `loops` is to settle."""
        self._leaked += 1
        return f"{LEAKED}{re.sub(r'[^A-Za-z0-9]+', '_', noun)} {self._leaked}"

    def define(self, cl_object: CLObject, declaration: str = "") -> str:
        """Names a new object, and returns the name."""
        if cl_object is self.context:
            cl_object.name = "context"
            return cl_object.name
        noun = _NOUNS.get(cl_object.ctype) or cl_object.ctype.removeprefix("cl_")
        if isinstance(cl_object, Memory) and cl_object.extent:
            noun = "image"
        elif isinstance(cl_object, Memory) and cl_object.usm:
            noun = cl_object.usm
        elif isinstance(cl_object, Program) and self.counts["cl_program"] == 1:
            noun = "main"
        elif isinstance(cl_object, Kernel):
            noun = cl_object.function or noun
        elif cl_object.ctype == "cl_event":
            noun = _event_noun(cl_object.origin)
            if cl_object.references > 0 and cl_object.origin and cl_object.origin.thread >= 0:
                cl_object.name = self.leaked_name(noun)
                return cl_object.name
        return self.names.give(cl_object, cl_object.hint or noun, declaration)

    def declare(self, section: str, cl_object: CLObject, declaration: Document) -> str:
        """Names an object and declares it in a section, and returns the name."""
        name = self.define(cl_object, repr(declaration))
        self.declared[section][name] = declaration
        return name

    def count_reference(self, cl_object: CLObject, change: int) -> None:
        """Follows a retain or a release that has been written, and frees the name after the last."""
        self._references[cl_object] = self._references.get(cl_object, 1) + change
        if self._references[cl_object] == 0:
            self.names.release(cl_object)
            self.implied_kernels.discard(cl_object.name)

    def name(self, cl_object: CLObject) -> str:
        """Returns the name by which a step can use the object, or raises UnnamedObject."""
        device = device_of(cl_object)
        if not cl_object.name and self.is_selected(cl_object):
            cl_object.name = "device" if cl_object.ctype == "cl_device_id" else "platform"
        elif not cl_object.name:
            raise UnnamedObject(cl_object)
        elif (
            device and cl_object.ctype == "cl_device_id" and device not in (self.device, *self.other_devices)
        ):
            self.other_devices.append(device)
            self.caveats.add("devices", device.name)
        return cl_object.name

    def is_selected(self, cl_object: CLObject | None) -> bool:
        """Returns whether the object is the spec's own device, or its platform."""
        device = device_of(cl_object)
        if cl_object and device and cl_object.ctype == "cl_platform_id":
            return (device.platform, device.library) == (self.device.platform, self.device.library)
        return device == self.device

    def element(self, memory: Memory, *sizes: int, data: Blob | None = None) -> ElementType:
        """Returns the best type for a part of the memory, given its offset and size."""
        element = memory.element or (likely_element(data.read(), may_be_mixed=False) if data else BYTE)
        return BYTE if any(size % element.size for size in sizes) else element

    def expectation(
        self, call: CapturedCall, memory: Memory, element: ElementType, offset: int, step: Document
    ) -> Document:
        """Returns the keys that check what the call received, if that is worth it, and marks the step."""
        if call.code or not call.returned:
            return {}
        self._deferred += call.data.size if call.data and not (call.blocks or call.result) else 0
        if self._deferred > _MOST_DEFERRED and not call.blocks:
            self.caveats.add("deferred")
            return {}
        is_unwritten = Uncertainty.UNWRITTEN <= call.uncertainty < Uncertainty.UNORDERED
        if call.data is None or is_unwritten or call.uncertainty & Uncertainty.LOST:
            self.caveats.add("unchecked", memory.name)
            return {}
        step[READ] = call.uncertainty, memory.name
        return {"expect": self.payloads.expected(call.data, memory.name, offset)}

    def portable_build(self, build: Call) -> PortableBuild:
        """Copies the headers of a build, and returns the source and the options that use the copies."""
        program = build.get(Role.SUBJECT)
        source = program.text if isinstance(program, Program) else b""
        data = build.data if isinstance(build, CapturedCall) else None
        directory = data.read().decode(errors="surrogateescape") if data else "."
        options = (build.get(Role.OPTIONS) or b"").decode(errors="replace")
        given = build.values.get("header_include_names") or []
        return self.headers.portable_build(options, source, directory, given)


class UnnamedObject(Exception):
    """A call uses an object that no step has made."""

    def __init__(self, cl_object: CLObject) -> None:
        self.cl_object = cl_object


def _event_noun(origin: Call | None) -> str:
    if origin is None or not origin.function.enqueues:
        return "gate"
    if origin.action is Action.LAUNCH:
        return f"{getattr(origin.get(Role.SUBJECT), 'function', '') or 'kernel'}_done"
    return f"{origin.action if origin.action in _NAMING_ACTIONS else 'command'}_done"
