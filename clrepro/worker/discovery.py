"""Asks each device for the few facts that selection needs."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

from clrepro.machine.device import Device
from clrepro.opencl.constants import VALUES
from clrepro.opencl.extensions import EXTENSION_ABILITIES
from clrepro.worker.driver import Driver, handles
from clrepro.worker.memory import address_of, ffi

_AMD = "Advanced Micro Devices"
_SVM_BITS = {"svm_coarse": 1, "svm_fine": 2, "svm_system": 4, "svm_atomics": 8}
_NAME_VERSION = struct.Struct("I64s")  # a cl_name_version


def answer_bytes(getter: Callable[..., Any] | None, *leading: int) -> bytes:
    """Returns the answer of a clGet…Info function, which is empty if it has none."""
    size = ffi.new("size_t*")
    if getter is None or getter(*leading, 0, 0, address_of(size)) or not size[0]:
        return b""
    answer = ffi.new("char[]", size[0] + 1)
    return b"" if getter(*leading, size[0], address_of(answer), 0) else bytes(ffi.buffer(answer, size[0]))


def as_text(content: bytes) -> str:
    return content.partition(b"\0")[0].decode(errors="replace")


def devices_of(driver: Driver, platform: int, position: int, offline: bool) -> Iterator[tuple[Device, int]]:
    """Yields each device of a platform with its handle."""
    ask_platform, list_devices, ask_device = (
        driver.function(platform, name) for name in ("clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo")
    )
    about = {
        key: as_text(answer_bytes(ask_platform, platform, VALUES[f"CL_PLATFORM_{key}"])).strip()
        for key in ("NAME", "VENDOR", "VERSION", "EXTENSIONS")
    }
    if offline:
        # ROCm's runtime has offline devices, and does not advertise them.
        is_amd = "cl_amd_offline_devices" in about["EXTENSIONS"] or _AMD in about["VENDOR"]
        found = _offline_devices(driver, platform) if is_amd else []
    else:
        found = handles(list_devices, platform, VALUES["CL_DEVICE_TYPE_ALL"]) if list_devices else []
    for index, handle in enumerate(found):
        yield _describe(ask_device, handle, about, (position, index), driver.library_of(platform)), handle


def _offline_devices(driver: Driver, platform: int) -> list[int]:
    """Returns AMD's offline devices.

    clGetDeviceIDs never lists them. A context from a type does, if the property is exactly 1.
    """
    create = driver.function(platform, "clCreateContextFromType")
    wanted = [VALUES["CL_CONTEXT_PLATFORM"], platform, VALUES["CL_CONTEXT_OFFLINE_DEVICES_AMD"], 1, 0]
    properties = ffi.new("uintptr_t[]", wanted)
    context = create(address_of(properties), VALUES["CL_DEVICE_TYPE_ALL"], 0, 0, 0) if create else 0
    ask = driver.function(platform, "clGetContextInfo") if context else None
    return list(memoryview(answer_bytes(ask, context, VALUES["CL_CONTEXT_DEVICES"])).cast("Q"))


def _describe(
    ask: Callable[..., Any] | None,
    handle: int,
    platform: dict[str, str],
    position: tuple[int, int],
    library: str,
) -> Device:
    def text(query: str) -> str:
        return as_text(answer_bytes(ask, handle, VALUES[query])).strip()

    def number(query: str) -> int:
        return int.from_bytes(answer_bytes(ask, handle, VALUES[query]), "little")

    bits, svm = number("CL_DEVICE_TYPE"), number("CL_DEVICE_SVM_CAPABILITIES")
    kinds = [
        kind for kind in ("gpu", "cpu", "accelerator") if bits & VALUES[f"CL_DEVICE_TYPE_{kind.upper()}"]
    ]
    has = {
        "compiler": number("CL_DEVICE_COMPILER_AVAILABLE"),
        "images": number("CL_DEVICE_IMAGE_SUPPORT"),
        "il": text("CL_DEVICE_IL_VERSION"),
        "pipes": number("CL_DEVICE_PIPE_MAX_PACKET_SIZE"),
        "out_of_order": number("CL_DEVICE_QUEUE_PROPERTIES")
        & VALUES["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"],
        **{ability: svm & bit for ability, bit in _SVM_BITS.items()},
    }
    extensions = frozenset(f"{text('CL_DEVICE_EXTENSIONS')} {platform['EXTENSIONS']}".split())
    has |= {
        ability: True
        for ability, extension, query, wanted in EXTENSION_ABILITIES
        if extension in extensions and number(query) & wanted == wanted
    }
    is_amd = "cl_amd_device_attribute_query" in extensions or _AMD in platform["VENDOR"]
    return Device(
        position=position,
        platform=platform["NAME"],
        platform_vendor=platform["VENDOR"],
        platform_version=platform["VERSION"],
        name=text("CL_DEVICE_NAME"),
        board=text("CL_DEVICE_BOARD_NAME_AMD") if is_amd else "",
        vendor=text("CL_DEVICE_VENDOR"),
        # Oclgrind claims every type, and is no GPU to prefer.
        type="cpu" if "cpu" in kinds else next(iter(kinds), "custom"),
        version=text("CL_DEVICE_VERSION"),
        c_version=text("CL_DEVICE_OPENCL_C_VERSION"),
        driver=text("CL_DRIVER_VERSION"),
        extensions=extensions,
        abilities=frozenset([*kinds, *(ability for ability, present in has.items() if present)]),
        library=library,
        work_group_size=number("CL_DEVICE_MAX_WORK_GROUP_SIZE"),
        local_memory=number("CL_DEVICE_LOCAL_MEM_SIZE"),
        allocation=number("CL_DEVICE_MAX_MEM_ALLOC_SIZE"),
        c_versions=_listed_versions(answer_bytes(ask, handle, VALUES["CL_DEVICE_OPENCL_C_ALL_VERSIONS"])),
    )


def name_versions(answer: bytes) -> list[tuple[str, int]]:
    """Returns the names and the packed version numbers in a list of cl_name_version."""
    items = _NAME_VERSION.iter_unpack(answer[: len(answer) - len(answer) % _NAME_VERSION.size])
    return [(as_text(name), version) for version, name in items]


def _listed_versions(answer: bytes) -> tuple[str, ...]:
    versions = (version for _, version in name_versions(answer))
    return tuple(dict.fromkeys(f"{version >> 22}.{version >> 12 & 0x3FF}" for version in versions))


def platform_name(driver: Driver, platform: int) -> str:
    ask = driver.function(platform, "clGetPlatformInfo")
    return as_text(answer_bytes(ask, platform, VALUES["CL_PLATFORM_NAME"])).strip()
