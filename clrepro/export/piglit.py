"""A spec as a test for piglit's program tester, which builds one source and launches it on fresh buffers."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from clrepro.analysis.source.lookups import SpecHeaders
from clrepro.analysis.source.search import find_headers
from clrepro.data.types import BYTE, TYPES, ElementType
from clrepro.data.values import Data
from clrepro.errors import InputError
from clrepro.export.piglit_values import Inexpressible, expected_values, input_values, type_of_size
from clrepro.export.values import content_of
from clrepro.machine.device import version_of
from clrepro.machine.selector import describe
from clrepro.opencl.constants import VALUES, constant_name
from clrepro.opencl.functions import Action, Role, function
from clrepro.opencl.images import pixel_layout
from clrepro.plan import ops
from clrepro.plan.check import Spec
from clrepro.plan.constants import known_value
from clrepro.spec.problems import as_list

MARK = "Made by clrepro export --format piglit."
_WIDTH = 100
_LARGEST_BUFFER = 2**28
_HARMLESS = (Action.FINISH, Action.FLUSH, Action.WAIT, Action.RETAIN, Action.RELEASE)
_HOST_FLAGS = VALUES["CL_MEM_USE_HOST_PTR"] | VALUES["CL_MEM_ALLOC_HOST_PTR"]
Arguments = dict[str, ops.Value]


@dataclass(frozen=True)
class PiglitTest:
    text: bytes
    left_out: list[str]  # what the spec says and the test does not


@dataclass
class _Memory:
    """A buffer or a 2D image."""

    size: int
    is_read_only: bool
    contents: Data | None
    image: tuple[ElementType, str] | None = None  # a pixel's type, and the tester's words for the shape
    is_stale: bool = False  # a launch may have changed it


@dataclass
class _Launch:
    settings: list[str]
    inputs: dict[int, str]
    memory: dict[str, int]  # the index of each memory object that it was the last to be given
    blank: set[int]  # the indices of those that have no contents
    outputs: dict[int, str] = field(default_factory=dict)


def piglit_test(spec: Spec) -> PiglitTest:
    """Returns the test, or raises InputError with the first step that piglit cannot express."""
    document, tester = spec.document, _Tester(spec)
    tester.follow(spec.plans[None].steps)
    for key, is_given, reason in (
        (
            "expected.stdout",
            "stdout" in document.get("expected", {}),
            "it does not compare what kernels print",
        ),
        ("env", bool(document.get("env")), "a test cannot set environment variables"),
        ("programs", tester.source is None, "a test needs a program's source"),
    ):
        if is_given:
            raise InputError(f"piglit cannot express '{key}': {reason}")
    left_out = list(_left_out(spec))
    notes = [*as_list(document.get("links", [])), *(f"Not kept: {note}" for note in left_out), MARK]
    lines = [*(f"# {_plain(note)}" for note in notes), "[config]", *tester.configuration()]
    for launch in tester.launches:
        inputs = {
            at: text for at, text in launch.inputs.items() if at not in launch.blank & launch.outputs.keys()
        }
        lines += ["", "[test]", *launch.settings]
        for key, arguments in (("arg_in", inputs), ("arg_out", launch.outputs)):
            lines += [_continued(f"{key}: {index} {text}") for index, text in sorted(arguments.items())]
    # The tester takes all from the first `/*!` to the last `!*/` for its configuration.
    source = (
        (tester.source or b"").removeprefix(b"\xef\xbb\xbf").replace(b"/*!", b"/* ").replace(b"!*/", b" */")
    )
    start = "\n".join(["/*!", *lines, "!*/", "#line 1" * (b"__LINE__" in source), ""])
    return PiglitTest(start.encode(errors="replace") + source, left_out)


def _left_out(spec: Spec) -> Iterator[str]:
    document = spec.document
    if document.get("device"):
        yield f"the device ({describe(document['device'])}); the tester runs on every device"
    for key in sorted(
        document.get("requires", {}).keys() - {"extensions", "images", "opencl_c", "work_group_size"}
    ):
        yield f"requires.{key}"
    yield from (f"the condition '{condition}'" for condition in as_list(document.get("setup", [])))
    if document.get("attempts", 1) > 1:
        yield f"the {document['attempts']} attempts"
    if spec.variants:
        yield f"the variants ({', '.join(spec.variants)})"


def _plain(text: str) -> str:
    """Returns text for one line of the configuration, which it can neither end nor continue."""
    return re.sub(r"\*(?=/)|(?<=/)\*|\\|(?<=\?)\?", " ", " ".join(re.sub(r"[^ -~]", " ", text).split()))


def _continued(line: str) -> str:
    return " \\\n".join(textwrap.wrap(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False))


def _number(value: ops.Value) -> int:
    if value is not None and (number := known_value(value)) is not None:
        return number
    if value is None:
        return 0
    raise Inexpressible("every size and flag must be known beforehand")


def _name(value: ops.Value) -> str:
    if not isinstance(value, ops.Variable) or value.offset:
        raise Inexpressible("it passes only whole objects that it has made")
    return value.name


def _constant(ctype: str, value: ops.Value, prefix: str) -> str:
    return constant_name(ctype, _number(value)).removeprefix(prefix)


class _Tester:
    """Follows a plan's calls for as long as piglit's tester would make the same ones."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.blocks = spec, {block.name: block.data for block in spec.plans[None].memory}
        self.source: bytes | None = None
        self.options = ""
        self.expects_build_failure = self.has_queue = False
        self.kernels: dict[str, str] = {}  # the function of each kernel object
        self.arguments: dict[str, dict[int, Arguments]] = {}  # by kernel object and index
        self.memory: dict[str, _Memory] = {}
        self.samplers: dict[str, str] = {}
        self.reads: dict[str, tuple[str, bool]] = {}  # by host memory: the object, and whether from its start
        self.launches: list[_Launch] = []

    def follow(self, steps: Iterable[ops.Step]) -> None:
        for step in steps:
            try:
                for op in step.ops:
                    self._operation(op)
            except Inexpressible as reason:
                place = f"step {step.number} ({step.label})" if step.number else step.label
                raise InputError(f"piglit cannot express {place[:200]}: {reason}") from None
            if step.timing or step.leak_limit is not None:
                raise InputError(
                    f"piglit cannot express step {step.number}: it measures neither time nor memory"
                )

    def configuration(self) -> list[str]:
        requires = self.spec.document.get("requires", {})
        has_images = requires.get("images") or "images" in self.spec.plans[None].needs
        least = "{}{}".format(*version_of(requires["opencl_c"])) if "opencl_c" in requires else ""
        settings = {
            "name": re.sub(r"[#/%]", " ", _plain(self.spec.title)).strip() or "regression",
            "build_options": self.options,
            "clc_version_min": least,
            # Without this, the tester asks for the newest OpenCL C, and not for the default.
            "clc_version_max": "" if "-cl-std" in self.options or least > "12" else "12",
            "require_device_extensions": " ".join(map(_plain, as_list(requires.get("extensions", [])))),
            "need_image_support": "true" * bool(has_images),
            "expect_build_fail": "true" * self.expects_build_failure,
            "kernel_name": "" if self.launches else next(iter(self.kernels.values()), ""),
        }
        return [f"{key}: {value}" for key, value in settings.items() if value]

    def _operation(self, op: ops.Op) -> None:
        match op:
            case ops.Call():
                self._call(op)
            case ops.Check():
                self._check(op)
            case ops.Loop(count=1):
                self.follow(op.steps)
            case ops.When(is_set=True):
                for inner in op.ops:
                    self._operation(inner)
            case ops.Unset() | ops.Store(is_preparation=True):
                pass
            case ops.Loop():
                raise Inexpressible("it launches a kernel once for each set of inputs, and has no loops")
            case ops.Threads() | ops.Callback() | ops.Called():
                raise Inexpressible("it has neither threads nor callbacks")
            case _:
                raise Inexpressible("it has no host memory but the values of a kernel's arguments")

    def _call(self, call: ops.Call) -> None:
        row, arguments = function(call.function), ops.arguments_of(call)
        if call.accept != ops.SUCCESS:
            if call.function != "clBuildProgram" or 0 in call.accept:
                raise Inexpressible("it expects every call to succeed, or else the build to fail")
            self.expects_build_failure = True
        made = call.result or ""
        self._forget(made)
        match call.function:
            case "clCreateContext" | "clCreateContextFromType":
                pass
            case "clCreateCommandQueue" | "clCreateCommandQueueWithProperties":
                if self.has_queue or "out_of_order" in self.spec.plans[None].needs:
                    raise Inexpressible("it has one queue, which is in order")
                self.has_queue = True
            case "clCreateProgramWithSource":
                self._create_program(arguments)
            case "clBuildProgram":
                self._build(arguments["options"])
            case "clCreateKernel" if isinstance(name := arguments["kernel_name"], ops.Text):
                self.kernels[made], self.arguments[made] = _plain(name.content.decode(errors="replace")), {}
            case "clCreateBuffer":
                self.memory[made] = self._new_memory(arguments, _number(arguments["size"]))
            case "clCreateImage":
                self.memory[made] = self._new_image(arguments)
            case "clCreateSampler":
                addressing = _constant("cl_addressing_mode", arguments["addressing_mode"], "CL_ADDRESS_")
                self.samplers[made] = (
                    f"sampler normalized_coords {_number(arguments['normalized_coords'])}"
                    f" addressing_mode {addressing}"
                    f" filter_mode {_constant('cl_filter_mode', arguments['filter_mode'], 'CL_FILTER_')}"
                )
            case "clSetKernelArg":
                self.arguments[_name(arguments["kernel"])][_number(arguments["arg_index"])] = arguments
            case "clEnqueueNDRangeKernel":
                self._launch(arguments)
            case "clEnqueueWriteBuffer" | "clEnqueueWriteImage":
                self._write(_name(arguments[row.name_of(Role.TARGET)]), arguments["ptr"])
            case "clEnqueueReadBuffer" | "clEnqueueReadImage":
                origin = arguments.get("offset", arguments.get("origin"))
                is_at_start = not any(
                    map(_number, origin.items if isinstance(origin, ops.Array) else [origin])
                )
                self.reads[_name(arguments["ptr"])] = _name(arguments[row.name_of(Role.SOURCE)]), is_at_start
            case _ if row.action not in _HARMLESS:
                raise Inexpressible(f"it never calls {call.function}")

    def _host_data(self, address: ops.Value) -> Data:
        data = (
            self.blocks.get(address.name)
            if isinstance(address, ops.Variable) and not address.offset
            else None
        )
        if data is None:
            raise Inexpressible("its inputs are values that stand in the test")
        return data

    def _create_program(self, arguments: Arguments) -> None:
        strings, lengths = arguments["strings"], arguments["lengths"]
        if self.source is not None or not isinstance(strings, ops.Array):
            raise Inexpressible("a test has one program")
        texts = [
            item.content if isinstance(item, ops.Text) else content_of(self._host_data(item), self.spec.files)
            for item in strings.items
        ]
        sizes = map(_number, lengths.items) if isinstance(lengths, ops.Array) else [0] * len(texts)
        self.source = b"".join(text[: size or None] for text, size in zip(texts, sizes, strict=False))

    def _build(self, options: ops.Value) -> None:
        self.options = (
            options.content.decode(errors="replace").strip() if isinstance(options, ops.Text) else ""
        )
        if re.search(r"[#\r\n]|\*/|\\$", self.options):
            raise Inexpressible("its build options can hold no '#', no '*/' and no line break")
        if headers := find_headers(
            self.source or b"", self.options, SpecHeaders(self.spec.files), None
        ).headers:
            raise Inexpressible(f"a test is one file; paste {headers[0].path} into the source")

    def _new_memory(self, arguments: Arguments, size: int) -> _Memory:
        flags, pointer = _number(arguments["flags"]), arguments["host_ptr"]
        if flags & _HOST_FLAGS:
            raise Inexpressible("its buffers use no host memory")
        if not 0 < size <= _LARGEST_BUFFER:
            raise Inexpressible(f"its buffers have 1 to {_LARGEST_BUFFER} bytes")
        return _Memory(
            size, bool(flags & VALUES["CL_MEM_READ_ONLY"]), self._host_data(pointer) if pointer else None
        )

    def _new_image(self, arguments: Arguments) -> _Memory:
        pixel, shape = arguments["image_format"], arguments["image_desc"]
        if not (isinstance(pixel, ops.Struct) and isinstance(shape, ops.Struct)):
            raise Inexpressible("an image needs a format and a size")
        kind, width, height, *rest = map(_number, shape.fields)
        order = _constant("cl_channel_order", pixel.fields[0], "CL_")
        channel = _constant("cl_channel_type", pixel.fields[1], "CL_")
        layout = pixel_layout(f"CL_{order}", f"CL_{channel}")
        if kind != VALUES["CL_MEM_OBJECT_IMAGE2D"] or any(rest[2:]) or layout is None or layout[1] == 3:
            raise Inexpressible("its images are 2D, with 1, 2 or 4 channels")
        element = TYPES[layout[0] + str(layout[1]) * (layout[1] > 1)]
        memory = self._new_memory(arguments, width * height * element.size)
        words = f" image_type 2d image_width {width} image_height {height}"
        memory.image = element, f"{words} image_channel_order {order} image_channel_data_type {channel}"
        return memory

    def _write(self, name: str, address: ops.Value) -> None:
        memory, data = self.memory[name], self._host_data(address)
        if data.size != memory.size:
            raise Inexpressible("it fills a buffer whole")
        memory.contents, memory.is_stale = data, False
        self._forget(name)

    def _forget(self, name: str) -> None:
        """Notes that what lies under this name is no longer what any launch has left."""
        if name in self.memory:
            for launch in self.launches:
                launch.memory.pop(name, None)

    def _launch(self, arguments: Arguments) -> None:
        kernel = _name(arguments["kernel"])
        settings = [f"name: launch {len(self.launches) + 1}", f"kernel_name: {self.kernels[kernel]}"]
        settings.append(f"dimensions: {_number(arguments['work_dim'])}")
        for key in ("global_size", "local_size", "global_offset"):
            sizes = arguments[key.replace("_", "_work_")]
            if isinstance(sizes, ops.Array):
                settings.append(f"{key}: " + " ".join(map(str, [*map(_number, sizes.items), 0, 0][:3])))
            elif key == "local_size":
                settings.append("local_size: NULL")
        launch = _Launch(settings, {}, {}, set())
        for index, argument in self.arguments[kernel].items():
            launch.inputs[index] = self._argument(
                launch, index, _number(argument["arg_size"]), argument["arg_value"]
            )
        for name in launch.memory:
            self.memory[name].is_stale = not self.memory[name].is_read_only
        self.launches.append(launch)

    def _argument(self, launch: _Launch, index: int, size: int, value: ops.Value) -> str:
        objects = [item.name for item in ops.variables_in(value)] if isinstance(value, ops.Array) else []
        if objects and objects[0] in self.samplers:
            return self.samplers[objects[0]]
        if objects and (memory := self.memory.get(objects[0])):
            if objects[0] in launch.memory:
                raise Inexpressible(
                    f"each argument has a buffer of its own, and '{objects[0]}' is given twice"
                )
            if memory.is_stale:
                raise Inexpressible(
                    f"each launch gets fresh buffers, and an earlier one may have written '{objects[0]}'"
                )
            launch.memory[objects[0]] = index
            if memory.contents is None:
                launch.blank.add(index)
                return _described(memory, memory.image[0] if memory.image else BYTE, "repeat 0")
            element = memory.image[0] if memory.image else memory.contents.type
            element = BYTE if memory.size % element.size else element
            return _described(
                memory, *input_values(element, content_of(memory.contents, self.spec.files)[: memory.size])
            )
        if isinstance(value, ops.Array) and value.items in ((None,), (0,)):
            return "buffer uchar[1] NULL"
        if (unsigned := type_of_size(size)) is None:
            what = "local memory" if value is None else "a value"
            raise Inexpressible(
                f"it passes {what} only in the size of a vector type, and argument {index} has {size} bytes"
            )
        if value is None:
            return f"{unsigned.name} NULL"
        if not isinstance(value, ops.Bytes):
            raise Inexpressible(f"argument {index} is neither a value nor a buffer, an image or a sampler")
        element, values = input_values(
            value.type if value.type.size == size else unsigned, value.content[:size]
        )
        return f"{element.name} {values}"

    def _check(self, check: ops.Check) -> None:
        if check.expect is None:
            return
        if not isinstance(check.expect, Data):
            raise Inexpressible(
                "it compares only with values that stand in the test; write them under 'expect'"
            )
        name, is_at_start = self.reads.get(check.source.name, ("", False))
        launch = next((launch for launch in reversed(self.launches) if name in launch.memory), None)
        if launch is None:
            raise Inexpressible("it checks only what a launch has left in its own arguments")
        memory, index = self.memory[name], launch.memory[name]
        if (
            not is_at_start
            or check.source.offset
            or check.expect.size != memory.size
            or index in launch.outputs
        ):
            raise Inexpressible("it checks a buffer once, and all of it")
        if memory.image and index not in launch.blank:
            raise Inexpressible("an image that it checks has no contents before the launch")
        content = content_of(check.expect, self.spec.files)
        element, values, bound = expected_values(
            memory.image[0] if memory.image else check.type, content, check.tolerance
        )
        launch.outputs[index] = _described(memory, element, values) + bound


def _described(memory: _Memory, element: ElementType, values: str) -> str:
    if memory.image:
        return f"image {element.name} {values}{memory.image[1]}"
    return f"buffer {element.name}[{memory.size // element.size}] {values}"
