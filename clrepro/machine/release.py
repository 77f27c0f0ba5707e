"""Finds the name under which a driver was released, where its version does not say it.

AMD's drivers report a build number such as 3075.13, and people know them as Adrenalin 20.5.1 or ROCm 6.1.2.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

AMD_VENDOR = "Advanced Micro Devices"
AMD_LIBRARY = "libamdocl"
UNNAMED_EDITION = "Radeon Software"


def recorded_release(platform_vendor: str | None, board: str, machine: dict[str, Any]) -> str:
    """Returns the release that a Windows machine's record gives for a device, or "" if it does not say."""
    if AMD_VENDOR not in (platform_vendor or ""):
        return ""
    gpus = [gpu for gpu in machine.get("gpus", []) if gpu.get("driver_release")]
    names = {
        f"{gpu.get('driver_edition') or UNNAMED_EDITION} {gpu['driver_release']}"
        for gpu in [gpu for gpu in gpus if gpu.get("name") == board] or gpus
    }
    return names.pop() if len(names) == 1 else ""


def installed_release(library: str) -> str:
    """Returns the release of ROCm that a driver library is part of, or "" if it is of none."""
    if Path(library).name.startswith(AMD_LIBRARY):
        for folder in Path(library).resolve().parents[1:3]:  # it lies in lib/ or in opencl/lib/
            with suppress(OSError), (folder / ".info/version").open("rb") as stream:
                if version := re.match(rb"[0-9.]+", stream.read(32)):
                    return f"ROCm {version[0].decode()}"
    return ""
