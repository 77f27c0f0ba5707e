"""The words for the common OpenCL calls."""

import re
from string import Formatter

# A field is a C parameter's name, `result`, or one that `Narrator._fields` adds. A part in brackets is left
# out where its field is NULL or zero. Any other function is spelled out as a call.
PHRASES = {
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
    "clCreateBuffer": "create a buffer of {size} bytes named {result}[ with {unusual_flags}]"
    "[, holding {host_ptr}]",
    "clCreateSubBuffer": "create a sub-buffer of {buffer} named {result} ({buffer_create_info})",
    "clCreateImage": "create an image named {result} ({image_desc}; {image_format})[ with {unusual_flags}]"
    "[, holding {host_ptr}]",
    "clCreateSampler": "create a sampler named {result} with {addressing_mode} and {filter_mode}"
    "[, where normalized_coords is {normalized_coords}]",
    "clSVMAlloc": "allocate {size} bytes of SVM named {result}[, with {unusual_flags}]",
    "clSetKernelArg": "set argument {arg_index} of {kernel} to {argument}",
    "clSetKernelArgSVMPointer": "set argument {arg_index} of {kernel} to {argument}",
    "clEnqueueNDRangeKernel": "launch {launch} with global size {global_work_size}"
    "[, local size {local_work_size}][, offset {global_work_offset}]",
    "clEnqueueTask": "launch {launch} as a task",
    "clEnqueueReadBuffer": "read {size} bytes from {buffer}[ at byte {offset}]",
    "clEnqueueWriteBuffer": "write {ptr} to {buffer}[ at byte {offset}]",
    "clEnqueueReadImage": "read {region} pixels of {image}[ at {origin}][, with row pitch {row_pitch}]",
    "clEnqueueWriteImage": "write {ptr} to {region} pixels of {image}[ at {origin}]"
    "[, with row pitch {input_row_pitch}]",
    "clEnqueueFillImage": "fill {region} pixels of {image}[ at {origin}] with {fill_color}",
    "clEnqueueMapImage": "map {region} pixels of {image}[ at {origin}] with {map_flags}[, as {result}]",
    "clEnqueueCopyImage": "copy {region} pixels from {src_image}[ at {src_origin}] to {dst_image}"
    "[ at {dst_origin}]",
    "clEnqueueCopyImageToBuffer": "copy {region} pixels from {src_image}[ at {src_origin}] to {dst_buffer}"
    "[ at byte {dst_offset}]",
    "clEnqueueCopyBufferToImage": "copy {region} pixels from {src_buffer}[ at byte {src_offset}]"
    " to {dst_image}[ at {dst_origin}]",
    "clEnqueueCopyBuffer": "copy {size} bytes from {src_buffer}[ at byte {src_offset}] to {dst_buffer}"
    "[ at byte {dst_offset}]",
    "clEnqueueFillBuffer": "fill {size} bytes of {buffer}[ from byte {offset}] with {pattern}",
    "clEnqueueMapBuffer": "map {size} bytes of {buffer}[ from byte {offset}] with {map_flags}[, as {result}]",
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
    "clEnqueueMemsetINTEL": "set {size} bytes of the USM {dst_ptr} to {value}",
    "clEnqueueMemFillINTEL": "fill {size} bytes of the USM {dst_ptr} with {pattern}",
    "clEnqueueMemcpyINTEL": "copy {src_ptr} to {dst_ptr} ({size} bytes of USM)",
    "clCreateCommandBufferKHR": "create a command buffer named {result}[ for {which_queue}]"
    "[, with {properties}]",
    "clFinalizeCommandBufferKHR": "finalize {command_buffer}",
    "clEnqueueCommandBufferKHR": "enqueue the command buffer {command_buffer}",
}


def filled(phrase: str, fields: dict[str, str]) -> str:
    """Returns a phrase with its fields put in."""
    parts = []
    for at, part in enumerate(re.split(r"[\[\]]", phrase)):
        wanted = {name: fields.get(name, "") for _, name, _, _ in Formatter().parse(part) if name}
        if at % 2 == 0 or all(wanted.values()):
            parts.append(part.format_map({name: text or "NULL" for name, text in wanted.items()}))
    return "".join(parts)
