"""What Windows's registry says about the system, its video controllers and its OpenCL drivers."""

import ctypes
import re
import struct
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from clrepro.machine.tdr import TDR_DEFAULTS, TDR_KEY

assert sys.platform == "win32"
import winreg  # noqa: E402

_DISPLAYS = "4d36e968-e325-11ce-bfc1-08002be10318"
_SOFTWARE_COMPONENTS = "5c4c3332-344d-483c-8739-259e934c9cc8"
_PRESENT_ONLY, _DRIVER_KEY_PROPERTY = 2, 9  # DIGCF_PRESENT and SPDRP_DRIVER
_DEVICE_INFO = struct.Struct("I20xP")  # SP_DEVINFO_DATA, which starts with its own size


def os_details() -> dict[str, str]:
    """Returns the edition and build of Windows."""
    version = sys.getwindowsversion()
    current = _values(r"SOFTWARE\Microsoft\Windows NT\CurrentVersion")
    name = str(current.get("ProductName", "Windows"))
    if version.build >= 22000:  # the registry goes on saying 10
        name = name.replace("Windows 10", "Windows 11")
    build = f"{version.major}.{version.minor}.{version.build}.{current.get('UBR', 0)}"
    return {"name": f"{name} {current.get('DisplayVersion', '')}".strip(), "kernel": build}


def cpu_name() -> str:
    return str(_values(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0").get("ProcessorNameString", ""))


def tdr_settings() -> dict[str, int]:
    """Returns when Windows resets a busy GPU, and how often it does so before it crashes."""
    stored = _values(TDR_KEY)
    return TDR_DEFAULTS | {name: stored[name] for name in TDR_DEFAULTS if isinstance(stored.get(name), int)}


def video_controllers() -> list[dict[str, str]]:
    """Describes each video controller that is present, and its driver."""
    fields = {
        "name": "DriverDesc",
        "driver": "ProviderName",
        "driver_version": "DriverVersion",
        "driver_date": "DriverDate",
        "driver_release": "RadeonSoftwareVersion",
        "driver_edition": "RadeonSoftwareEdition",
    }
    controllers = []
    for values in _driver_keys(_DISPLAYS):
        controller = {key: str(values[name]) for key, name in fields.items() if name in values}
        if ids := re.search(r"(?i)ven_(\w{4})&dev_(\w{4})", str(values.get("MatchingDeviceId"))):
            controller["pci_id"] = f"{ids[1]}:{ids[2]}".lower()
        if controller:
            controllers.append(controller)
    return controllers


def registered_drivers() -> list[str]:
    """Returns the OpenCL libraries that are registered for the system or for a device that is present."""
    libraries = [name for name, off in _values(r"SOFTWARE\Khronos\OpenCL\Vendors").items() if off == 0]
    for values in (*_driver_keys(_DISPLAYS), *_driver_keys(_SOFTWARE_COMPONENTS)):
        named = values.get("OpenCLDriverName", [])
        libraries += [named] if isinstance(named, str) else named
    return list(dict.fromkeys(filter(None, libraries)))


def _driver_keys(device_class: str) -> Iterator[dict[str, Any]]:
    """Yields the driver's values for each device of the class. The registry alone has removed devices too."""
    setup = ctypes.WinDLL("setupapi")
    setup.SetupDiGetClassDevsW.restype = ctypes.c_void_p
    guid = uuid.UUID(device_class).bytes_le
    devices = ctypes.c_void_p(setup.SetupDiGetClassDevsW(guid, None, None, _PRESENT_ONLY))
    device = ctypes.create_string_buffer(_DEVICE_INFO.pack(_DEVICE_INFO.size, 0))
    key = ctypes.create_unicode_buffer(256)
    try:
        for index in count():
            if not setup.SetupDiEnumDeviceInfo(devices, index, device):
                return
            if setup.SetupDiGetDeviceRegistryPropertyW(
                devices, device, _DRIVER_KEY_PROPERTY, None, key, ctypes.sizeof(key), None
            ):
                yield _values(rf"SYSTEM\CurrentControlSet\Control\Class\{key.value}")
    finally:
        setup.SetupDiDestroyDeviceInfoList(devices)


def _values(path: str) -> dict[str, Any]:
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
        return dict(winreg.EnumValue(key, index)[:2] for index in range(winreg.QueryInfoKey(key)[1]))
    return {}
