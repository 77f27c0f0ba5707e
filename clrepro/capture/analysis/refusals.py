"""The errors by which a driver says that it cannot, rather than that the application is wrong.

Applications try a feature and go on without it. Another correct driver may do that work, or refuse it with
another code, and neither is the bug.
"""

from functools import cache

from clrepro.opencl.constants import ERRORS
from clrepro.opencl.extensions import USM_ALLOCATORS
from clrepro.opencl.functions import LAUNCHES, Action, function, names_with

_ANY_CALL = "OUT_OF_RESOURCES OUT_OF_HOST_MEMORY INVALID_OPERATION"
_IMAGE_COMMANDS = """clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueCopyImageToBuffer
clEnqueueCopyBufferToImage clEnqueueFillImage clEnqueueMapImage"""
_ANY_COMMAND = "MEM_OBJECT_ALLOCATION_FAILURE MISALIGNED_SUB_BUFFER_OFFSET"
_BY_FUNCTIONS = {
    "clCreateContext clCreateContextFromType": "DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE INVALID_PROPERTY",
    "clCreateSubDevices": "DEVICE_PARTITION_FAILED INVALID_DEVICE_PARTITION_COUNT INVALID_VALUE",
    "clCreateCommandQueue clCreateCommandQueueWithProperties clSetCommandQueueProperty": (
        "INVALID_QUEUE_PROPERTIES INVALID_VALUE"
    ),
    "clCreateBuffer clCreateBufferWithProperties": (
        "INVALID_BUFFER_SIZE MEM_OBJECT_ALLOCATION_FAILURE INVALID_PROPERTY"
    ),
    "clCreateSubBuffer": "MISALIGNED_SUB_BUFFER_OFFSET MEM_OBJECT_ALLOCATION_FAILURE",
    "clCreateImage clCreateImage2D clCreateImage3D clCreateImageWithProperties": (
        "IMAGE_FORMAT_NOT_SUPPORTED INVALID_IMAGE_FORMAT_DESCRIPTOR INVALID_IMAGE_DESCRIPTOR "
        "INVALID_IMAGE_SIZE MEM_OBJECT_ALLOCATION_FAILURE INVALID_PROPERTY"
    ),
    " ".join(USM_ALLOCATORS.values()): "INVALID_BUFFER_SIZE INVALID_PROPERTY INVALID_VALUE",
    "clEnqueueMemAdviseINTEL": "INVALID_VALUE",
    "clCreateCommandBufferKHR": "INVALID_PROPERTY INCOMPATIBLE_COMMAND_QUEUE_KHR",
    "clCreatePipe": "INVALID_PIPE_SIZE MEM_OBJECT_ALLOCATION_FAILURE",
    "clCreateProgramWithBinary clCreateProgramWithIL clCreateProgramWithBuiltInKernels": (
        "INVALID_BINARY INVALID_VALUE"
    ),
    "clBuildProgram": "BUILD_PROGRAM_FAILURE INVALID_BUILD_OPTIONS INVALID_BINARY COMPILER_NOT_AVAILABLE",
    "clCompileProgram": "COMPILE_PROGRAM_FAILURE BUILD_PROGRAM_FAILURE INVALID_COMPILER_OPTIONS "
    "COMPILER_NOT_AVAILABLE",
    "clLinkProgram": "LINK_PROGRAM_FAILURE INVALID_LINKER_OPTIONS LINKER_NOT_AVAILABLE",
    # A kernel may stand under an #ifdef, or in a program that did not build here.
    "clCreateKernel clCreateKernelsInProgram": "INVALID_KERNEL_NAME INVALID_PROGRAM_EXECUTABLE",
    " ".join(LAUNCHES): "INVALID_WORK_GROUP_SIZE INVALID_WORK_ITEM_SIZE INVALID_GLOBAL_WORK_SIZE",
    " ".join([*LAUNCHES, _IMAGE_COMMANDS]): "INVALID_IMAGE_SIZE IMAGE_FORMAT_NOT_SUPPORTED",
    " ".join(names_with(Action.MAP)): "MAP_FAILURE",
}


@cache
def other_answers(name: str, code: int) -> tuple[int, ...]:
    """Returns what else a correct driver may give for a call that gave this code, if anything."""
    is_about_state = function(name).action in (Action.RECORD, Action.FINALIZE) if code else False
    if not code or (is_about_state and code == ERRORS["CL_INVALID_OPERATION"]):
        return ()
    names = [_ANY_COMMAND] if function(name).enqueues else []
    names += [errors for functions, errors in _BY_FUNCTIONS.items() if name in functions.split()] + [
        _ANY_CALL
    ]
    codes = dict.fromkeys(ERRORS[f"CL_{error}"] for error in " ".join(names).split())
    is_outside_the_standard = code not in ERRORS.values() or code == ERRORS["RETURNED_NULL"]
    if code not in codes and not is_outside_the_standard:
        return ()
    return (0,) if name == "clSVMAlloc" else (0, *(other for other in codes if other != code))
