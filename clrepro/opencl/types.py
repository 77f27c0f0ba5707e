"""OpenCL's host types, as a 64-bit little-endian process sees them."""

POINTER_SIZE = 8

# Each kind of object, and the word in its clRetain… and clRelease… functions.
HANDLES = {
    "cl_platform_id": "Platform",
    "cl_device_id": "Device",
    "cl_context": "Context",
    "cl_command_queue": "CommandQueue",
    "cl_mem": "MemObject",
    "cl_sampler": "Sampler",
    "cl_program": "Program",
    "cl_kernel": "Kernel",
    "cl_event": "Event",
    "cl_command_buffer_khr": "CommandBufferKHR",
}

BITFIELDS = frozenset(
    """cl_device_type cl_device_fp_config cl_device_exec_capabilities cl_device_svm_capabilities
    cl_command_queue_properties cl_device_affinity_domain cl_mem_flags cl_svm_mem_flags cl_mem_migration_flags
    cl_map_flags cl_kernel_arg_type_qualifier cl_device_atomic_capabilities
    cl_device_device_enqueue_capabilities cl_device_unified_shared_memory_capabilities_intel
    cl_mem_alloc_flags_intel cl_device_command_buffer_capabilities_khr
    cl_command_buffer_flags_khr""".split()  # noqa: SIM905
)

# Lists of keys and values that end with a zero.
PROPERTY_LISTS = frozenset(
    """cl_context_properties cl_queue_properties cl_device_partition_property cl_pipe_properties
    cl_sampler_properties cl_mem_properties cl_mem_properties_intel cl_command_buffer_properties_khr
    cl_command_properties_khr""".split()  # noqa: SIM905
)

STRUCTS = {
    "cl_image_format": {
        "image_channel_order": "cl_channel_order",
        "image_channel_data_type": "cl_channel_type",
    },
    "cl_image_desc": {
        "image_type": "cl_mem_object_type",
        "image_width": "size_t",
        "image_height": "size_t",
        "image_depth": "size_t",
        "image_array_size": "size_t",
        "image_row_pitch": "size_t",
        "image_slice_pitch": "size_t",
        "num_mip_levels": "cl_uint",
        "num_samples": "cl_uint",
        "buffer": "cl_mem",
    },
    "cl_buffer_region": {"origin": "size_t", "size": "size_t"},
}

_NARROW_OR_SIGNED = {"cl_int": "int", "cl_build_status": "int", "cl_uchar": "uchar", "cl_float": "float"}
_WIDE = {"size_t", "cl_ulong", "callback", "cl_mutable_command_khr", *HANDLES, *BITFIELDS, *PROPERTY_LISTS}


def scalar_name(ctype: str) -> str:
    """Returns the OpenCL C scalar that holds a host type. Every enumeration is a `uint`."""
    if ctype in _WIDE or ctype.endswith("*"):
        return "ulong"
    return _NARROW_OR_SIGNED.get(ctype, "uint")


def struct_code(ctype: str) -> str:
    return {"ulong": "Q", "uint": "I", "int": "i", "uchar": "B", "float": "f"}[scalar_name(ctype)]
