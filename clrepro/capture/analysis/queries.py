"""Which of an application's queries a spec keeps.

Answers are not checked, since most differ between devices. So a query stays only if any correct driver
takes it as it was asked: it is about an object, its answer has a fixed size, and OpenCL 1.2 has it.
"""

from collections.abc import Iterable
from functools import cache

from clrepro.capture.analysis.objects import (
    CapturedCall,
)
from clrepro.data.types import TYPES
from clrepro.opencl.constants import ANSWERS, VALUES, constant_name
from clrepro.opencl.functions import Action, Role, function
from clrepro.opencl.types import STRUCTS, scalar_name
from clrepro.spec.problems import Document

_NOT_EVERYWHERE = frozenset(
    """CL_QUEUE_SIZE CL_QUEUE_DEVICE_DEFAULT CL_MEM_USES_SVM_POINTER CL_SAMPLER_MIP_FILTER_MODE
    CL_SAMPLER_LOD_MIN CL_SAMPLER_LOD_MAX CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT
    CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE CL_PROFILING_COMMAND_COMPLETE CL_PROGRAM_NUM_KERNELS
    CL_KERNEL_MAX_NUM_SUB_GROUPS CL_KERNEL_COMPILE_NUM_SUB_GROUPS""".split()  # noqa: SIM905
)


@cache
def query_name(getter: str, value: int) -> str:
    """Returns the name of the query that the function is asked with this number."""
    asked = function(getter).by_role.get(Role.QUERY)
    return constant_name(asked.ctype, value) if asked else ""


def is_kept(call: CapturedCall) -> bool:
    """Returns whether every correct driver takes the query as the application asked it."""
    values, subject = call.values, call.function.by_role.get(Role.SUBJECT)
    is_about_object = subject and subject.ctype not in ("cl_platform_id", "cl_device_id")
    if not (is_about_object and call.function.since == (1, 0) and call.get(Role.ANSWER)) or call.code:
        return False
    return _answer_size(call.name, values["param_name"]) == int(values["param_value_size"])


@cache
def _answer_size(getter: str, value: int) -> int | None:
    name = query_name(getter, value)
    answer = ANSWERS.get(name, "text")
    if name in _NOT_EVERYWHERE or answer == "text" or answer.endswith("]") or answer in STRUCTS:
        return None
    return TYPES[scalar_name(answer)].size


def expected_answer(call: CapturedCall) -> Document | None:
    """Returns the `expect` of a query that has one right answer: the type of a command buffer's event."""
    event = call.values.get("event")
    is_of_command_buffer = event and event.origin and event.origin.action is Action.RUN_RECORDED
    asks_type = call.returned and call.get(Role.QUERY) == VALUES["CL_EVENT_COMMAND_TYPE"]
    return {"expect": "CL_COMMAND_COMMAND_BUFFER_KHR"} if is_of_command_buffer and asks_type else None


def as_steps(questions: Iterable[str]) -> list[Document]:
    """Returns the steps of an application that only asked about devices. Old drivers may refuse some."""
    listings: dict[str, Document] = {
        "clGetPlatformIDs": {"num_platforms": {}},
        "clGetDeviceIDs": {"device_type": "CL_DEVICE_TYPE_ALL", "num_devices": {}},
    }
    return [
        {"call": name, "args": listings[name]}
        if name in listings
        else {"query": name, "returns": ["CL_SUCCESS", "CL_INVALID_VALUE"]}
        for name in questions
        if name
    ]


def reveals_completion(call: CapturedCall) -> bool:
    """Returns whether the query showed a command to be over. The layer records these two only then."""
    if call.name == "clGetEventInfo":
        asks = call.values["param_name"] == VALUES["CL_EVENT_COMMAND_EXECUTION_STATUS"]
        return bool(asks and call.values["param_value"])
    return call.name == "clGetEventProfilingInfo"
