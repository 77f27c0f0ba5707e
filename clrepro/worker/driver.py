"""Binds OpenCL's functions: those of the system's loader, or of one driver without any loader.

pyopencl is not used here, because it retries calls, caches binaries, edits options and adds events.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from clrepro.opencl.functions import Parameter, function
from clrepro.opencl.types import scalar_name
from clrepro.processes import load_library
from clrepro.worker.memory import address_of, ffi, holding, word_at

_LOADER = {"win32": "OpenCL.dll", "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
_ICD2_TAG = 0x4F50454E434C3331  # in the first slot of a table that cl_khr_icd 2.0 has replaced
_WORD = "uintptr_t"
_NEXT_TO_NULL = 16  # cffi refuses to call NULL itself, and a jump to here faults in the same way


class Unavailable(Exception):
    """No driver can be reached this way; the message says why."""


def bind(name: str, address: int, without: Parameter | None = None) -> Callable[..., Any]:
    """Makes the function at an address callable, in its present form or `without` one of its parameters.

    Every argument is an unsigned number of its C width, addresses included.
    """
    called = function(name)
    parameters = (
        _WORD if scalar_name(parameter.ctype) == "ulong" else "uint32_t"
        for parameter in called.parameters
        if parameter is not without
    )
    returns = {"cl_int": "int32_t", "void": "void"}.get(called.returns, _WORD)
    bound: Callable[..., Any] = ffi.cast(f"{returns}(*)({', '.join(parameters) or 'void'})", address)
    return bound


class Driver:
    def __init__(self, library: str | None) -> None:
        self.is_direct = library is not None
        self.name = library or _LOADER.get(sys.platform, "libOpenCL.so.1")
        if sys.maxsize < 2**32:
            raise Unavailable("this Python is a 32-bit program; replaying needs a 64-bit one")
        try:
            self._library = load_library(self.name)
        except OSError as error:
            what = f"the driver {library} does not load" if library else "there is no OpenCL loader"
            raise Unavailable(f"{what}: {error}") from None

    def _exported(self, name: str) -> int:
        symbol = getattr(self._library, name, None)
        return 0 if symbol is None else ctypes.cast(symbol, ctypes.c_void_p).value or 0

    def _extension(self, name: str) -> int:
        lookup = self._exported("clGetExtensionFunctionAddress")
        found = bind("clGetExtensionFunctionAddress", lookup)(holding(name.encode())) if lookup else 0
        return int(found) or self._exported(name)

    def platforms(self) -> list[int]:
        entry = (
            self._extension("clIcdGetPlatformIDsKHR")
            if self.is_direct
            else self._exported("clGetPlatformIDs")
        )
        if not entry:
            raise Unavailable(f"{self.name} is no OpenCL driver: it lacks clIcdGetPlatformIDsKHR")
        return handles(bind("clGetPlatformIDs", entry))

    def _dispatched(self, platform: int, name: str) -> int:
        table = word_at(platform)
        if word_at(table) != _ICD2_TAG:
            return word_at(table, function(name).slot)
        lookup = self._extension("clIcdGetFunctionAddressForPlatformKHR")
        if not lookup:  # behind a loader, which has done this lookup itself
            return self._exported(name)
        return int(ffi.cast(f"{_WORD}(*)({_WORD}, {_WORD})", lookup)(platform, holding(name.encode())))

    def function(self, platform: int, name: str, is_required: bool = False) -> Callable[..., Any] | None:
        """Returns a platform's function, or None if the driver lacks it.

        One that is required is returned regardless, and crashes as it does when an application calls it.
        """
        dispatched = self._exported(name) if sys.platform == "darwin" else self._dispatched(platform, name)
        if name in ("clGetPlatformIDs", "clGetExtensionFunctionAddress", "clUnloadCompiler"):
            # These name no object to dispatch on, so the loader answers them, or the library itself.
            own = "clIcdGetPlatformIDsKHR" if self.is_direct and name == "clGetPlatformIDs" else None
            dispatched = self._extension(own) if own else self._exported(name) or dispatched
        if is_required and not dispatched and sys.platform != "darwin":
            dispatched = _NEXT_TO_NULL
        address = dispatched if self.is_direct or not dispatched else self._exported(name)
        return bind(name, address) if address else None

    def library_of(self, platform: int) -> str:
        """Returns the file that really answers for a platform."""
        if self.is_direct or sys.platform == "darwin":
            return self.name
        return _module_at(word_at(word_at(platform), function("clGetPlatformInfo").slot)) or self.name


def handles(getter: Callable[..., Any], *leading: int) -> list[int]:
    """Returns the answer of clGetPlatformIDs or clGetDeviceIDs. An error means that there are none."""
    count = ffi.new("uint32_t*")
    if getter(*leading, 0, 0, address_of(count)) or not count[0]:
        return []
    found = ffi.new(f"{_WORD}[]", count[0])
    return [] if getter(*leading, count[0], address_of(found), 0) else list(found)


def _module_at(address: int) -> str | None:
    if sys.platform == "win32":
        kernel32, module, path = (
            ctypes.windll.kernel32,
            ctypes.c_void_p(),
            ctypes.create_unicode_buffer(32768),
        )
        from_address_unchanged = 0x4 | 0x2
        if kernel32.GetModuleHandleExW(
            from_address_unchanged, ctypes.c_void_p(address), ctypes.byref(module)
        ):
            kernel32.GetModuleFileNameW(module, path, len(path))
        return path.value or None
    else:  # noqa: RET505 (mypy follows only this form of a platform check)
        found = (ctypes.c_char_p * 4)()
        is_known = ctypes.CDLL("libdl.so.2").dladdr(ctypes.c_void_p(address), found)
        return found[0].decode(errors="replace") if is_known and found[0] else None
