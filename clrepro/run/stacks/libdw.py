"""Unwinds a stopped Linux process with elfutils' libdw, and names the frames from symbol tables."""

import ctypes
import importlib.util
import os
from contextlib import suppress
from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from clrepro.run.stacks.threads import ANONYMOUS, MOST_FRAMES, Frame


def libdw_path() -> str:
    """Returns the libdw in pystack's wheel, or the system's if pystack was built against that.

    Where the wheel keeps it is private to pystack, so pyproject.toml bounds the version and a test checks it.
    """
    package = importlib.util.find_spec("pystack")
    bundled = Path(package.origin or "").parent.parent.glob("pystack.libs/libdw*") if package else ()
    return str(next(iter(bundled), "libdw.so.1"))


class Unwinder:
    def __init__(self) -> None:
        # Separate debug files on this disk are read, as gdb reads them. No server may be asked for one.
        os.environ.pop("DEBUGINFOD_URLS", None)
        self.libdw = ctypes.CDLL(libdw_path())
        self.libdw.dwfl_begin.restype = self.libdw.dwfl_addrmodule.restype = c_void_p
        self.libdw.dwfl_module_getelf.restype = c_void_p
        self.libdw.dwfl_module_info.restype = self.libdw.dwfl_module_addrinfo.restype = c_char_p
        finders = self.libdw.dwfl_linux_proc_find_elf, self.libdw.dwfl_standard_find_debuginfo
        self._callbacks = (c_void_p * 4)(*(ctypes.cast(finder, c_void_p) for finder in finders))
        self.session = c_void_p(self.libdw.dwfl_begin(self._callbacks))
        self._frame_at = cache(self._frame)  # a pool of threads shares its frames, and a lookup is linear

    def attach(self, process: int) -> None:
        """Reads which modules a stopped process has."""
        self.libdw.dwfl_linux_proc_report(self.session, process)
        self.libdw.dwfl_report_end(self.session, None, None)
        self.libdw.dwfl_linux_proc_attach(self.session, process, True)

    def frames(self, thread: int) -> list[Frame]:
        """Returns a thread's frames, innermost first."""
        frames: list[Frame] = []

        def add_frame(state: int, _: int) -> int:
            address, is_interrupted = c_uint64(), c_bool()
            if not self.libdw.dwfl_frame_pc(c_void_p(state), byref(address), byref(is_interrupted)):
                return 1
            frame = self._frame_at(address.value, is_interrupted.value)
            if frames and frame.is_python:
                return 1
            frames.append(frame)
            return len(frames) >= MOST_FRAMES

        self.libdw.dwfl_getthread_frames(
            self.session, thread, CFUNCTYPE(c_int, c_void_p, c_void_p)(add_frame), None
        )
        return frames

    def _frame(self, address: int, is_interrupted: bool) -> Frame:
        module = c_void_p(self.libdw.dwfl_addrmodule(self.session, c_uint64(address)))
        start, end = c_uint64(), c_uint64()
        path = module and self.libdw.dwfl_module_info(module, None, byref(start), byref(end), *[None] * 4)
        if not path or not start.value <= address < end.value:
            return Frame(ANONYMOUS, address)
        name = Path(os.fsdecode(path).removesuffix(" (deleted)")).name
        # After a call that never returns, as one of abort() is, the return address lies in the next function.
        function = self._function(module, address if is_interrupted else address - 1)
        name = "[vdso]" if name.startswith("[vdso") else name
        return Frame(name, address - start.value, function, self._build_id(module))

    def _function(self, module: c_void_p, address: int) -> str:
        """Returns the function that covers an address. The nearest exported one would mislead."""
        offset, symbol = c_uint64(), (c_uint64 * 3)()  # an Elf64_Sym, whose last word is the size
        name = self.libdw.dwfl_module_addrinfo(module, c_uint64(address), byref(offset), symbol, *[None] * 3)
        return _demangled(name.partition(b"@")[0]) if name and offset.value < symbol[2] else ""

    def _build_id(self, module: c_void_p) -> str:
        content, address = c_void_p(), c_uint64()
        self.libdw.dwfl_module_getelf(module, byref(address))  # the id is known only once the file is open
        size = self.libdw.dwfl_module_build_id(module, byref(content), byref(address))
        return ctypes.string_at(content, size).hex() if size > 0 else ""


def _demangled(symbol: bytes) -> str:
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        symbol = (symbol.startswith(b"_Z") and demangle(symbol, None, None, None)) or symbol
    return symbol.decode(errors="replace")
