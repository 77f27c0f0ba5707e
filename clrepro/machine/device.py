"""The few facts about a device that selection and lowering need."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    position: tuple[int, int]  # of its platform, and on that platform
    platform: str
    platform_vendor: str
    platform_version: str
    name: str
    board: str  # AMD's marketing name; empty elsewhere
    vendor: str
    type: str  # gpu, cpu, accelerator or custom
    version: str
    c_version: str
    driver: str
    extensions: frozenset[str]  # the device's and its platform's
    abilities: frozenset[str]  # out of ABILITIES
    library: str  # the file that really holds the driver
    work_group_size: int = 0  # the largest
    c_versions: tuple[str, ...] = ()  # from OpenCL 3.0 on, each OpenCL C that it compiles, such as `3.0`
    local_memory: int = 0  # in bytes
    allocation: int = 0  # the largest, in bytes

    def __str__(self) -> str:
        board = f" [{self.board}]" if self.board and self.board != self.name else ""
        return f"{self.name}{board} ({self.platform}, driver {self.driver})"


ABILITIES = {
    "gpu": "a GPU, as its context is made from that type",
    "cpu": "a CPU device, as its context is made from that type",
    "accelerator": "an accelerator, as its context is made from that type",
    "compiler": "a compiler",
    "images": "image support",
    "il": "SPIR-V support",
    "pipes": "pipes",
    "out_of_order": "out-of-order queues",
    "svm_coarse": "coarse-grained SVM",
    "svm_fine": "fine-grained SVM",
    "svm_system": "system SVM",
    "svm_atomics": "SVM atomics",
    "usm_host": "clHostMemAllocINTEL of cl_intel_unified_shared_memory",
    "usm_device": "clDeviceMemAllocINTEL of cl_intel_unified_shared_memory",
    "usm_shared": "clSharedMemAllocINTEL of cl_intel_unified_shared_memory",
    "command_buffers": "clCreateCommandBufferKHR of cl_khr_command_buffer",
    "mutable_command_buffers": "cl_khr_command_buffer_mutable_dispatch",
    "simultaneous_command_buffers": "the simultaneous use of a command buffer",
    "out_of_order_command_buffers": "command buffers for out-of-order queues",
}


def version_of(text: str) -> tuple[int, int]:
    """Returns the number in `OpenCL 3.0 CUDA` or `2.0`, or (0, 0) where there is none."""
    found = re.search(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?", text)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
