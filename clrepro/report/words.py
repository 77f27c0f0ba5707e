"""Says in plain words what a step of a plan does. It reads calls, never verbs."""

import re
from collections.abc import Iterator, Mapping
from string import Formatter

from clrepro.analysis.stream import Call
from clrepro.data.values import File, Fill
from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import LAUNCHES, Action, Role, function
from clrepro.plan import ops
from clrepro.plan.listing import spell
from clrepro.report.blocks import code, unmarked
from clrepro.report.phrases import counted, listed, shortened
from clrepro.report.value_words import (
    describe_bytes,
    describe_data,
    expectation,
    leak_expectation,
    literal,
    plain_name,
    time_expectation,
)

# A field is a C parameter's name, `result`, or one that `Narrator._fields` adds. A part in brackets is left
# out where its field is NULL or zero. Any other function is spelled out as a call.
_PHRASES = {
    "clCreateContext": "create a context for the device",
    "clCreateContextFromType": "create a context from {device_type}",
    "clCreateProgramWithSource": "create a program named {result}[ from {strings}]",
    "clCreateProgramWithBinary": "create a program named {result} from the binary[ {binaries}]",
    "clCreateProgramWithIL": "create a program named {result} from the SPIR-V[ {il}]",
    "clBuildProgram": "build {program}[ with the options {options}]",
    "clCompileProgram": "compile {program}[ with the options {options}]",
    "clLinkProgram": "link {input_programs} into a program named {result}[, with the options {options}]",
    "clCreateKernel": "create a kernel object for {kernel_name}[, named {own_name}]",
    "clCreateCommandQueue": "create a queue[ named {queue_name}][ with {properties}]",
    "clCreateCommandQueueWithProperties": "create a queue[ named {queue_name}][ with {properties}]",
    "clCreateBuffer": "create a {size}-byte buffer named {result}[ with {unusual_flags}]"
    "[, holding {host_ptr}]",
    "clCreateSubBuffer": "create a sub-buffer of {buffer} named {result},"
    " with origin and size {buffer_create_info}",
    "clSVMAlloc": "allocate {size} bytes of SVM named {result}[, with {unusual_flags}]",
    "clSetKernelArg": "set argument {arg_index} of {kernel} to {argument}",
    "clSetKernelArgSVMPointer": "set argument {arg_index} of {kernel} to {argument}",
    "clEnqueueNDRangeKernel": "launch {launch} with global size {global_work_size}"
    "[, local size {local_work_size}][, offset {global_work_offset}]",
    "clEnqueueTask": "launch {launch} as a task",
    "clEnqueueReadBuffer": "read {size} bytes from {buffer}[ at byte {offset}]",
    "clEnqueueWriteBuffer": "write {ptr} to {buffer}[ at byte {offset}]",
    "clEnqueueReadImage": "read the image {image}",
    "clEnqueueWriteImage": "write {ptr} to the image {image}",
    "clEnqueueCopyBuffer": "copy {size} bytes from {src_buffer}[ at byte {src_offset}] to {dst_buffer}"
    "[ at byte {dst_offset}]",
    "clEnqueueFillBuffer": "fill {size} bytes of {buffer}[ from byte {offset}] with {pattern}",
    "clEnqueueMapBuffer": "map {buffer} with {map_flags}",
    "clEnqueueUnmapMemObject": "unmap {memobj}",
    "clEnqueueSVMMap": "map the SVM {svm_ptr} with {flags}",
    "clEnqueueSVMUnmap": "unmap the SVM {svm_ptr}",
    "clEnqueueSVMMemcpy": "copy {src_ptr} to {dst_ptr} ({size} bytes of SVM)",
    "clEnqueueSVMMemFill": "fill {size} bytes of the SVM {svm_ptr} with {pattern}",
    "clEnqueueMarkerWithWaitList": "enqueue a marker",
    "clEnqueueBarrierWithWaitList": "enqueue a barrier",
    "clFinish": "call clFinish[ on {which_queue}]",
    "clFlush": "call clFlush[ on {which_queue}]",
    "clWaitForEvents": "wait for {event_list}",
    "clCreateUserEvent": "create a user event named {result}",
    "clSetUserEventStatus": "set the status of {event} to {execution_status}",
    "clSetEventCallback": "register a callback named {user_data} for when {event} reaches"
    " {command_exec_callback_type}",
    "clSetMemObjectDestructorCallback": "register a destructor callback named {user_data} on {memobj}",
    "clSetContextDestructorCallback": "register a destructor callback named {user_data} on the context",
    "clHostMemAllocINTEL": "allocate {size} bytes of host USM named {result}[, with {properties}]",
    "clDeviceMemAllocINTEL": "allocate {size} bytes of device USM named {result}[, with {properties}]",
    "clSharedMemAllocINTEL": "allocate {size} bytes of shared USM named {result}[, with {properties}]",
    "clMemFreeINTEL": "free {ptr} with clMemFreeINTEL",
    "clMemBlockingFreeINTEL": "free {ptr} with clMemBlockingFreeINTEL",
    "clSetKernelArgMemPointerINTEL": "set argument {arg_index} of {kernel} to {argument}",
    "clEnqueueMemFillINTEL": "fill {size} bytes of the USM {dst_ptr} with {pattern}",
    "clEnqueueMemcpyINTEL": "copy {src_ptr} to {dst_ptr} ({size} bytes of USM)",
    "clCreateCommandBufferKHR": "create a command buffer named {result}[ for {which_queue}]"
    "[, with {properties}]",
    "clFinalizeCommandBufferKHR": "finalize {command_buffer}",
    "clEnqueueCommandBufferKHR": "enqueue the command buffer {command_buffer}",
}
_ZERO_MATTERS = ("arg_index", "size", "execution_status", "command_exec_callback_type")


class Narrator:
    def __init__(self, plan: ops.Plan, calls: Mapping[int, Call]) -> None:
        """`calls` has what the simulation made of some operations, by their ids."""
        self._contents = {block.name: block.data for block in plan.memory}
        self._kinds, self._calls = plan.kinds, calls
        self._several_queues = list(plan.variables.values()).count("cl_command_queue") > 1
        self._functions: dict[str, str] = {}  # of the kernels that have no name of their own
        if list(plan.variables.values()).count("cl_program") == 1:
            for _, op in ops.walk(plan.steps):
                if isinstance(op, ops.Call) and self._is_implied(op.result) and op.result:
                    self._functions[op.result] = _text_of(ops.arguments_of(op).get("kernel_name"))

    def sentence(self, step: ops.Step) -> str:
        """Returns a sentence that says what the step does. It ends in a colon if steps inside it follow."""
        clauses = [*self._clauses(step), *_measures(step)]
        has_commas = any("," in re.sub(r"\([^)]*\)|\d,\d", "", clause) for clause in clauses[:-1])
        text = listed(clauses, "and")
        if has_commas:
            text = "; ".join(clauses) if len(clauses) > 2 else ", and ".join(clauses)
        text = shortened(text, 700) or step.label
        first = step.ops[0]
        ending = ":" if ops.inner_steps(first) else "."
        if isinstance(first, ops.Callback) and first.steps:
            ending = ". Inside it, on the driver's thread:"
        return f"{text[:1].upper()}{text[1:]}{ending}"

    def _clauses(self, step: ops.Step) -> Iterator[str]:
        operations = list(ops.flatten(step.ops))
        calls = [op for op in operations if isinstance(op, ops.Call)]
        if len(calls) > 1 and all(
            call.function == "clFinish" and call.accept == ops.SUCCESS for call in calls
        ):
            yield f"call clFinish on {listed([self._value(call.args[0]) for call in calls[:64]])}"
            return
        launches = any(call.function in LAUNCHES for call in calls)
        arguments: list[str] = []
        made = None  # by the call before, so that the next can call it "it"
        for op in operations:
            match op:
                case ops.Call() if launches and op.accept == ops.SUCCESS and op.function not in LAUNCHES:
                    if function(op.function).action is Action.SET_ARGUMENT:
                        arguments.append(unmarked(self._argument(op, in_list=True)))
                case ops.Call() if (
                    len(calls) > 1 and self._is_implied(op.result) and op.accept == ops.SUCCESS
                ):
                    pass
                case ops.Call():
                    yield self._call(op, arguments, made)
                    made = op.result
                case ops.Loop():
                    yield f"repeat {counted(op.count, 'time')}" if op.count > 1 else "do this once"
                case ops.Threads():
                    threads = counted(len(op.bodies), "thread")
                    yield f"on each of {threads} at once" if op.are_copies else f"run {threads} at once"
                case ops.Allocate():
                    self._contents[op.name] = op.data
                case ops.Store() if op.data.source != Fill(bytes([ops.POISON])):
                    yield f"store {describe_data(op.data)} in {self._value(op.target)}"
                case ops.CopyRows():
                    way = "that into" if op.to_image else "out"
                    yield f"copy {way} the rows of pixels at {self._value(op.rows.start)}"
                case _ if expected := expectation(op):
                    yield f"expect {expected}"

    def _is_implied(self, variable: str | None) -> bool:
        return self._kinds.get(variable or "") is ops.VariableKind.IMPLIED_KERNEL

    def _call(self, call: ops.Call, arguments: list[str], made: str | None) -> str:
        fields, given = self._fields(call, arguments), ops.arguments_of(call)
        called = function(call.function)
        if made and given.get("program") == ops.Variable(made):
            fields["program"] = "it"
        if phrase := _PHRASES.get(call.function):
            text = _filled(phrase, fields)
            if called.enqueues:
                text += _filled(f"[{',' * (call.function in LAUNCHES)} on {{which_queue}}]", fields)
                text += _filled("[, after {event_wait_list}][, as event {event}]", fields)
                if Role.BLOCKING in called.by_role and not fields[called.name_of(Role.BLOCKING)]:
                    text += ", without blocking"
        elif called.action in (Action.RETAIN, Action.RELEASE) and len(call.args) == 1:
            text = f"{called.action} {self._value(call.args[0])}"
        elif called.action is Action.QUERY and (query := fields.get(called.name_of(Role.QUERY))):
            subjects = (name for name in given if name not in called.parameter_names[-4:] and fields[name])
            text = f"ask {call.function} for {query} of {' and '.join(map(fields.__getitem__, subjects))}"
        else:
            named = [f"{name} = {fields[name]}" for name in given if fields[name] and name != "errcode_ret"]
            text = f"call {call.function}({', '.join(named)}){_filled('[ to make {result}]', fields)}"
        if call.accept != ops.SUCCESS:
            text += f", which should return {' or '.join(map(error_name, call.accept))}"
        return text

    def _fields(self, call: ops.Call, arguments: list[str]) -> dict[str, str]:
        given = ops.arguments_of(call)
        fields = {
            name: "" if _is_nothing(value) and name not in _ZERO_MATTERS else self._value(value)
            for name, value in given.items()
        }
        usual = ("", "CL_MEM_READ_WRITE", "CL_MEM_COPY_HOST_PTR")
        flags = [flag for flag in fields.get("flags", "").split(" | ") if flag not in usual]
        result = self._name(call.result) if call.result and self._kinds[call.result].is_named else ""
        kernel = unmarked(fields.get("kernel", ""))
        if "kernel_name" in given:
            fields["kernel_name"] = code(plain_name(_text_of(given["kernel_name"])))
        return fields | {
            "result": result,
            "own_name": "" if self._is_implied(call.result) else result,
            "queue_name": result * self._several_queues,
            "which_queue": (fields.get("command_queue") or fields.get("queues", "")) * self._several_queues,
            "launch": code(f"{kernel}({', '.join(arguments)})" if arguments else kernel),
            "argument": self._argument(call) if "arg_value" in given else "",
            "unusual_flags": " | ".join(flags),
        }

    def _argument(self, call: ops.Call, in_list: bool = False) -> str:
        """Returns the value that a call gives a kernel's argument. Inside a launch, words stand in <>."""
        given, simulated = ops.arguments_of(call), self._calls.get(id(call))
        value = given["arg_value"]
        if isinstance(value, ops.Bytes):
            if text := literal(
                value, simulated.bound[0].parameter if simulated and simulated.bound else None
            ):
                return code(text)
            words = describe_bytes(value.content)
        elif value is None and given.get("arg_size"):
            words = f"{unmarked(self._value(given['arg_size']))} bytes of local memory"
        else:
            return self._value(value)
        return f"<{words}>" if in_list else words

    def _name(self, variable: str) -> str:
        return code(plain_name(self._functions.get(variable) or variable))

    def _value(self, value: ops.Value) -> str:
        match value:
            case ops.Variable() if self._kinds[value.name].is_named:
                return self._name(value.name) + f" + {value.offset}" * bool(value.offset)
            case ops.Variable():
                kind, data = self._kinds[value.name], self._contents.get(value.name)
                if data and kind is ops.VariableKind.PROGRAM_TEXT:
                    return code(data.source.path) if isinstance(data.source, File) else "the spec's text"
                if kind is ops.VariableKind.MAPPING:
                    return "the mapped memory"
                return describe_data(data) if data else "host memory"
            case ops.Array():
                return (" x " if value.ctype == "size_t" else ", ").join(map(self._value, value.items[:64]))
            case ops.Bytes():
                return code(text) if (text := literal(value)) else describe_bytes(value.content)
            case ops.Out():
                return ", ".join(self._name(name) for name in value.names if self._kinds[name].is_named)
            case ops.Text():
                return code(shortened(_text_of(value), 300)) if value.content else '""'
            case ops.Struct():
                return f"{{{', '.join(map(self._value, value.fields))}}}"
        return shortened(spell(value), 300)


def _measures(step: ops.Step) -> Iterator[str]:
    yield from (f"expect {limit}" for limit in (leak_expectation(step), time_expectation(step)) if limit)
    if step.timing and step.timing.at_most is None:
        subject = "a typical round" if isinstance(step.ops[0], ops.Loop) else "the step"
        yield f"time {subject} as {code(step.timing.key)}"


def _text_of(value: ops.Value) -> str:
    return value.content.decode(errors="replace") if isinstance(value, ops.Text) else spell(value)


def _is_nothing(value: ops.Value) -> bool:
    return value is None or value == 0 or (isinstance(value, ops.Constant) and value.value == 0)


def _filled(phrase: str, fields: dict[str, str]) -> str:
    parts = []
    for at, part in enumerate(re.split(r"[\[\]]", phrase)):
        wanted = {name: fields.get(name, "") for _, name, _, _ in Formatter().parse(part) if name}
        if at % 2 == 0 or all(wanted.values()):
            parts.append(part.format_map({name: text or "NULL" for name, text in wanted.items()}))
    return "".join(parts)
