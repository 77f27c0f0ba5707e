"""Suspends an x86-64 process and unwinds its threads with dbghelp, which is part of Windows.

A crash is met as a debugger meets it, which works on any thread, and on one whose stack has overflowed. The C
runtime often catches a fault, unwinds and exits with its code, and abort() may only exit. So the stack of
each fault is kept, and the exit has a breakpoint.
"""

import ctypes
import struct
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterator
from ctypes import c_size_t, c_uint32, c_uint64, c_void_p, create_string_buffer
from pathlib import PureWindowsPath
from typing import Any

from clrepro.processes import serve_parent, signal_of
from clrepro.run.stacks.threads import ANONYMOUS, MOST_FRAMES, Frame, StoppedThread, print_threads

assert sys.platform == "win32"
from clrepro.win32 import kernel32, ntdll  # noqa: E402

_dbghelp = ctypes.WinDLL("dbghelp")
kernel32.OpenProcess.restype = kernel32.OpenThread.restype = c_void_p
kernel32.CreateToolhelp32Snapshot.restype = _dbghelp.SymFunctionTableAccess64.restype = c_void_p

_ALL_ACCESS, _SNAPSHOT_THREADS, _AMD64 = 0x1FFFFF, 0x4, 0x8664
_EXCEPTION_EVENT, _EXIT_EVENT, _BREAKPOINT, _CPP_THROW = 1, 5, 0x80000003, 0xE06D7363
_HANDLED, _NOT_HANDLED = 0x10002, 0x80010001
_ATTACH_MILLISECONDS, _FOR_EVER = 20_000, -1
# Undecorate names, load lazily, show no dialog, and ignore the symbol path, which may name a server.
_SYMBOL_OPTIONS = 0x2 | 0x4 | 0x80 | 0x200 | 0x1000 | 0x80000
_CONTEXT_SIZE, _CONTEXT_FULL = 1232, 0x10000B
_FLAGS, _RCX, _RSP, _RBP, _RIP = 0x30, 0x80, 0x98, 0xA0, 0xF8  # offsets in a CONTEXT
_FLAT_ADDRESS, _IMAGE, _EXECUTABLE = 3, 0x1000000, 0xF0
_SYMBOL_SIZE, _NAME, _LONGEST_NAME, _EXPORT = 88, 84, 1024, 0x200  # of a SYMBOL_INFO
_MODULE_SIZE, _FROM_PDB = 1680, 3
_DEBUG_DIRECTORY, _CODEVIEW = 184, 2  # in a PE32+ header
_LEAF_BYTES = 32  # a function without unwind data has no known end, and a system call's stub is this short
_MOST_STEPS = 1024
_WATCH_SECONDS, _BUSY_SECONDS = 0.3, 0.025


def main(pid: str, signal_name: str | None = None) -> None:
    serve_parent()
    if sysconfig.get_platform() != "win-amd64":
        return
    process = _Process(int(pid))
    if not signal_name:
        print("{}")
        _print_threads(process, {})
    elif crashed := _await(process, signal_name):
        _print_threads(process, crashed)


def _print_threads(process: "_Process", crashed: dict[int, list[Frame]]) -> None:
    """Prints every thread's stack. That of the `crashed` one may be known already."""
    handles = {thread: _opened(thread) for thread in process.threads()}
    busy = set() if crashed else _busy_threads(handles)
    for handle in handles.values():
        kernel32.SuspendThread(handle)
    process.find_modules()
    print_threads(
        StoppedThread(
            number, "", crashed.get(thread) or process.frames(handle), thread in crashed, thread in busy
        )
        for number, (thread, handle) in enumerate(handles.items())
    )


def _busy_threads(handles: dict[int, c_void_p]) -> set[int]:
    """Returns the threads that use more of a processor than polling does."""
    before = {thread: _processor_seconds(handle) for thread, handle in handles.items()}
    time.sleep(_WATCH_SECONDS)
    return {
        thread
        for thread, handle in handles.items()
        if _processor_seconds(handle) - before[thread] > _BUSY_SECONDS
    }


def _processor_seconds(thread: c_void_p) -> float:
    created, ended, in_kernel, in_user = (c_uint64() for _ in range(4))
    kernel32.GetThreadTimes(thread, *map(ctypes.byref, (created, ended, in_kernel, in_user)))
    return (in_kernel.value + in_user.value) / 1e7


def _await(process: "_Process", wanted: str) -> dict[int, list[Frame]]:
    """Waits for the crash, and returns its thread, with the stack if that is unwound by now."""
    if not kernel32.DebugActiveProcess(process.pid):  # from here on, it ends when this process does
        return {}
    exit_address = ctypes.cast(ntdll.RtlExitUserProcess, c_void_p)  # ntdll lies alike in every process
    event, is_attached = create_string_buffer(256), False
    faults: dict[tuple[int, int], list[Frame]] = {}  # the latest of each thread and code
    while kernel32.WaitForDebugEvent(event, _FOR_EVER if is_attached else _ATTACH_MILLISECONDS):
        kind, _, thread, code, address, is_first_chance = struct.unpack_from("III4xI12xQ128xI", event)
        answer = _NOT_HANDLED
        if kind == _EXIT_EVENT:
            break
        if kind != _EXCEPTION_EVENT:
            answer = _HANDLED
        elif code == _BREAKPOINT and not is_attached:
            kernel32.WriteProcessMemory(process.handle, exit_address, b"\xcc", c_size_t(1), None)
            is_attached, answer = True, _HANDLED
            print("{}")
        elif address == exit_address.value:
            context = _context(_opened(thread))
            struct.pack_into("Q", context, _RIP, address)  # back over the breakpoint, or it will not unwind
            kernel32.SetThreadContext(_opened(thread), context)
            status = struct.unpack_from("I", context, _RCX)[0]
            return {thread: faults.get((thread, status), [])} if signal_of(status) == wanted else {}
        elif not is_first_chance:
            return {thread: []} if signal_of(code) == wanted else {}
        elif signal_of(code) == wanted and code != _CPP_THROW:
            process.find_modules()
            faults[thread, code] = process.frames(_opened(thread))
        kernel32.ContinueDebugEvent(process.pid, thread, ctypes.c_uint(answer))
    return {}


def _opened(thread: int) -> c_void_p:
    return c_void_p(kernel32.OpenThread(_ALL_ACCESS, False, thread))


def _context(thread: c_void_p) -> "ctypes.Array[ctypes.c_char]":
    """Returns the thread's registers, which are all zero if it has ended."""
    room = create_string_buffer(_CONTEXT_SIZE + 16)
    context = (ctypes.c_char * _CONTEXT_SIZE).from_buffer(room, -ctypes.addressof(room) % 16)
    struct.pack_into("I", context, _FLAGS, _CONTEXT_FULL)
    kernel32.GetThreadContext(thread, context)
    return context


class _Process:
    def __init__(self, pid: int) -> None:
        self.pid, self.handle = pid, c_void_p(kernel32.OpenProcess(_ALL_ACCESS, False, pid))

    def find_modules(self) -> None:
        _dbghelp.SymCleanup(self.handle)
        _dbghelp.SymSetOptions(_SYMBOL_OPTIONS)
        _dbghelp.SymInitializeW(self.handle, "", True)

    def threads(self) -> Iterator[int]:
        """Yields the ids of the threads, oldest first."""
        snapshot = c_void_p(kernel32.CreateToolhelp32Snapshot(_SNAPSHOT_THREADS, 0))
        entry = (ctypes.c_uint32 * 7)(28)  # a THREADENTRY32: its size, unused, the thread, its process, ...
        is_found = kernel32.Thread32First(snapshot, entry)
        while is_found:
            if entry[3] == self.pid:
                yield entry[2]
            is_found = kernel32.Thread32Next(snapshot, entry)

    def frames(self, thread: c_void_p) -> list[Frame]:
        context, state = _context(thread), create_string_buffer(512)  # a STACKFRAME64
        for offset, register in ((0, _RIP), (32, _RBP), (48, _RSP)):
            struct.pack_into("8s4xI", state, offset, context.raw[register : register + 8], _FLAT_ADDRESS)
        helpers = None, _dbghelp.SymFunctionTableAccess64, _dbghelp.SymGetModuleBase64, None
        frames: list[Frame] = []
        for _ in range(_MOST_STEPS):
            if not _dbghelp.StackWalk64(_AMD64, self.handle, thread, state, context, *helpers):
                break
            frame, is_code = self._frame(struct.unpack_from("Q", state)[0], is_return=bool(frames))
            if len(frames) == MOST_FRAMES or (frames and frame.is_python):
                break
            # Past code without unwind tables, as a compiled kernel is, any word of the stack is offered.
            if is_code or not frames:
                frames.append(frame)
        return frames

    def _frame(self, address: int, is_return: bool) -> tuple[Frame, bool]:
        region, path = create_string_buffer(48), ctypes.create_unicode_buffer(32768)
        kernel32.VirtualQueryEx(self.handle, c_void_p(address), region, c_size_t(len(region)))
        base, protection, kind = struct.unpack_from("8xQ20xII", region)
        is_code = bool(protection & _EXECUTABLE)
        if kind == _IMAGE and kernel32.K32GetModuleFileNameExW(self.handle, c_void_p(base), path, len(path)):
            function = self._function(base, address - is_return) if is_code else ""
            return Frame(PureWindowsPath(path.value).name, address - base, function, self._pdb(base)), is_code
        return Frame(ANONYMOUS, address), is_code

    def _function(self, base: int, address: int) -> str:
        """Returns the function that covers an address. Without a PDB, dbghelp offers the nearest export."""
        symbol, distance = create_string_buffer(_SYMBOL_SIZE + _LONGEST_NAME), c_uint64()  # a SYMBOL_INFO
        struct.pack_into("I76xI", symbol, 0, _SYMBOL_SIZE, _LONGEST_NAME)
        if not _dbghelp.SymFromAddr(self.handle, c_uint64(address), ctypes.byref(distance), symbol):
            return ""
        if entry := _dbghelp.SymFunctionTableAccess64(self.handle, c_uint64(address)):
            is_inside = address - distance.value >= base + c_uint32.from_address(entry).value
        else:
            is_inside = distance.value < _LEAF_BYTES
        size, flags = struct.unpack_from("28xI8xI", symbol)
        is_inside |= not flags & _EXPORT and distance.value < size and self._has_pdb(base)
        return symbol.raw[_NAME:].partition(b"\0")[0].decode(errors="replace") if is_inside else ""

    def _has_pdb(self, base: int) -> bool:
        module = create_string_buffer(_MODULE_SIZE)  # an IMAGEHLP_MODULE64
        struct.pack_into("I", module, 0, _MODULE_SIZE)
        _dbghelp.SymGetModuleInfo64(self.handle, c_uint64(base), module)
        return bool(struct.unpack_from("32xI", module)[0] == _FROM_PDB)

    def _pdb(self, base: int) -> str:
        """Returns the identity of a module's PDB as a symbol server spells it, or nothing if it has none."""
        (header,) = self._read(base + 0x3C, "<I")
        directory, size = self._read(base + header + _DEBUG_DIRECTORY, "<II")
        for entry in range(base + directory, base + directory + min(size, 1024), 28):
            kind, length, record = self._read(entry + 12, "<III")
            if kind == _CODEVIEW and 24 < length < 4096:
                mark, guid, age, path = self._read(base + record, f"<4s16sI{length - 24}s")
                name = PureWindowsPath(path.partition(b"\0")[0].decode(errors="replace")).name
                if mark == b"RSDS":
                    return f"{name}/{uuid.UUID(bytes_le=guid).hex.upper()}{age:X}"
        return ""

    def _read(self, address: int, layout: str) -> tuple[Any, ...]:
        """Returns the fields at an address of the process, which are zero if it cannot be read."""
        content = create_string_buffer(struct.calcsize(layout))
        kernel32.ReadProcessMemory(self.handle, c_void_p(address), content, c_size_t(len(content)), None)
        return struct.unpack(layout, content)
