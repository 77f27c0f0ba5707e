"""The optional parts of the extensions that a spec can call, and how a device says that it has them."""

from clrepro.opencl.constants import VALUES

USM, COMMAND_BUFFER = "cl_intel_unified_shared_memory", "cl_khr_command_buffer"
_CAPABILITIES = "CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR"

# A device has an ability if it lists the extension and its answer to the query has all of the bits.
# Where an ability has two rows, revisions of the extension differ, and either will do.
EXTENSION_ABILITIES = (
    ("usm_host", USM, "CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL", 0x1),
    ("usm_device", USM, "CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL", 0x1),
    ("usm_shared", USM, "CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL", 0x1),
    ("command_buffers", COMMAND_BUFFER, _CAPABILITIES, 0),
    ("mutable_command_buffers", "cl_khr_command_buffer_mutable_dispatch", _CAPABILITIES, 0),
    ("simultaneous_command_buffers", COMMAND_BUFFER, _CAPABILITIES, 0x4),
    ("out_of_order_command_buffers", COMMAND_BUFFER, _CAPABILITIES, 0x8),
    (
        "out_of_order_command_buffers",
        COMMAND_BUFFER,
        "CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR",
        0x1,
    ),
)
# Each kind of USM, under the name of its ability, and the function that allocates it.
USM_ALLOCATORS = {
    "usm_host": "clHostMemAllocINTEL",
    "usm_device": "clDeviceMemAllocINTEL",
    "usm_shared": "clSharedMemAllocINTEL",
}
# The exec info that lets a kernel follow pointers into all USM of one kind. SYCL always sets all three.
INDIRECT_ACCESS = {
    VALUES[f"CL_KERNEL_EXEC_INFO_INDIRECT_{kind.upper()}_ACCESS_INTEL"]: f"usm_{kind}"
    for kind in ("host", "device", "shared")
}
# Each function of SVM, and the one of USM that takes the same arguments.
_USM_COUNTERPARTS = {
    "clSVMFree": "clMemFreeINTEL",
    "clSetKernelArgSVMPointer": "clSetKernelArgMemPointerINTEL",
    "clEnqueueSVMMemcpy": "clEnqueueMemcpyINTEL",
    "clEnqueueSVMMemFill": "clEnqueueMemFillINTEL",
}


def function_for(usm_kind: str, svm_function: str) -> str:
    """Returns the function that does an SVM function's work on that kind of USM. No kind means SVM."""
    return _USM_COUNTERPARTS[svm_function] if usm_kind else svm_function
