"""Lets the embedded PoCL compile on processors that are newer than its LLVM, such as AMD's Zen 5.

It calls those `generic`, which its own compiler then refuses. Later PoCLs fall back on the oldest processor
that fits their kernel library; this one has no switch for that, so the name is replaced in its device.
"""

from pathlib import Path

_LIBRARY = "libpocl-21062cec.so"  # named after its hash, so the layout of its devices is fixed
PROCESSOR_WORD = 80
_FALLBACKS = {"avx512f": "skylake-avx512", "avx2": "haswell"}


def stand_in_processor(library: str) -> str | None:
    """Returns the name that replaces `generic` in this driver's device, or None for any other driver."""
    if Path(library).name != _LIBRARY:
        return None
    flags = Path("/proc/cpuinfo").read_text().split()
    return next((name for flag, name in _FALLBACKS.items() if flag in flags), "x86-64")


def name_unknown_processor(library: str, device: int) -> None:
    """Replaces the name in a device that this process has loaded."""
    from clrepro.worker.memory import ffi, holding

    words = ffi.cast("char**", device)
    if (name := stand_in_processor(library)) and ffi.string(words[PROCESSOR_WORD]) == b"generic":
        words[PROCESSOR_WORD] = ffi.cast("char*", holding(name.encode()))
