"""Lets the embedded PoCL compile on processors that are newer than its LLVM, such as AMD's Zen 5.

It calls those `generic`, which its own compiler then refuses. Later PoCLs fall back on the oldest processor
that fits their kernel library; this one has no switch for that, so the name is replaced in its device.
"""

from pathlib import Path

from clrepro.worker.memory import ffi, holding

_LIBRARY = "libpocl-21062cec.so"  # named after its hash, so the layout of its devices is fixed
_PROCESSOR_WORD = 80
_FALLBACKS = {"avx512f": b"skylake-avx512", "avx2": b"haswell"}


def name_unknown_processor(library: str, device: int) -> None:
    if Path(library).name != _LIBRARY:
        return
    words = ffi.cast("char**", device)
    if ffi.string(words[_PROCESSOR_WORD]) == b"generic":
        flags = Path("/proc/cpuinfo").read_text().split()
        name = next((name for flag, name in _FALLBACKS.items() if flag in flags), b"x86-64")
        words[_PROCESSOR_WORD] = ffi.cast("char*", holding(name))
