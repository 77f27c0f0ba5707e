"""The errors by which a driver says that it cannot, rather than that the application is wrong.

Applications try a feature and go on without it. Another sound driver may do that work, or refuse it with
another code, and neither is the bug.
"""

import re
from functools import cache

from clrepro.opencl.constants import ERRORS

_ANY_CALL = "OUT_OF_RESOURCES OUT_OF_HOST_MEMORY INVALID_OPERATION"
_BY_CALL = {
    "CreateContext": "DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE INVALID_PROPERTY",
    "CreateSubDevices": "DEVICE_PARTITION_FAILED INVALID_DEVICE_PARTITION_COUNT INVALID_VALUE",
    "CreateCommandQueue|SetCommandQueueProperty": "INVALID_QUEUE_PROPERTIES INVALID_VALUE",
    "CreateBuffer": "INVALID_BUFFER_SIZE MEM_OBJECT_ALLOCATION_FAILURE INVALID_PROPERTY",
    "CreateSubBuffer": "MISALIGNED_SUB_BUFFER_OFFSET MEM_OBJECT_ALLOCATION_FAILURE",
    "CreateImage": "IMAGE_FORMAT_NOT_SUPPORTED INVALID_IMAGE_FORMAT_DESCRIPTOR INVALID_IMAGE_DESCRIPTOR "
    "INVALID_IMAGE_SIZE MEM_OBJECT_ALLOCATION_FAILURE INVALID_PROPERTY",
    "CreatePipe": "INVALID_PIPE_SIZE MEM_OBJECT_ALLOCATION_FAILURE",
    "CreateProgramWith(Binary|IL|BuiltIn)": "INVALID_BINARY INVALID_VALUE",
    "BuildProgram": "BUILD_PROGRAM_FAILURE INVALID_BUILD_OPTIONS INVALID_BINARY COMPILER_NOT_AVAILABLE",
    "CompileProgram": "COMPILE_PROGRAM_FAILURE BUILD_PROGRAM_FAILURE INVALID_COMPILER_OPTIONS "
    "COMPILER_NOT_AVAILABLE",
    "LinkProgram": "LINK_PROGRAM_FAILURE INVALID_LINKER_OPTIONS LINKER_NOT_AVAILABLE",
    # A kernel may stand under an #ifdef, or in a program that did not build here.
    "CreateKernel": "INVALID_KERNEL_NAME INVALID_PROGRAM_EXECUTABLE",
    "Enqueue": "MEM_OBJECT_ALLOCATION_FAILURE MISALIGNED_SUB_BUFFER_OFFSET",
    "Enqueue(NDRangeKernel|Task)": "INVALID_WORK_GROUP_SIZE INVALID_WORK_ITEM_SIZE INVALID_GLOBAL_WORK_SIZE",
    "Enqueue(NDRangeKernel|Task|.*Image)": "INVALID_IMAGE_SIZE IMAGE_FORMAT_NOT_SUPPORTED",
    "Enqueue.*Map": "MAP_FAILURE",
}


@cache
def other_answers(function: str, code: int) -> tuple[int, ...]:
    """What else a sound driver may give for a call that gave this code; nothing if all must agree."""
    if not code:
        return ()
    names = [words for start, words in _BY_CALL.items() if re.match(f"cl({start})", function)] + [_ANY_CALL]
    codes = dict.fromkeys(ERRORS[f"CL_{name}"] for name in " ".join(names).split())
    is_outside_the_standard = code not in ERRORS.values() or code == ERRORS["RETURNED_NULL"]
    if code not in codes and not is_outside_the_standard:
        return ()
    return (0,) if function == "clSVMAlloc" else (0, *(other for other in codes if other != code))
