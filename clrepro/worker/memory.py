"""Gives the worker raw host memory and function pointers, through cffi's backend.

The backend has a C parser of its own, which spares each worker the import of pycparser. It is private to
cffi, so pyproject.toml bounds the version and tests/system/test_private_interfaces.py checks what is used.
"""

import ctypes
import mmap
import sys
from typing import Any

import _cffi_backend

ffi: Any = _cffi_backend.FFI()

_PAGE, _WIDEST_TYPE = 4096, 128
_blocks: list[object] = []  # never freed: the driver may use any of it until the process ends


def allocate(size: int, alignment: int = _WIDEST_TYPE) -> int:
    """Returns the address of new zeroed memory, which has a further zero byte after it."""
    alignment = _PAGE if size >= _PAGE else alignment
    block = ffi.new("char[]", size + alignment + 1)
    _blocks.append(block)
    return (address_of(block) + alignment - 1) // alignment * alignment


def allocate_at_page_end(size: int) -> int:
    """Returns the address of new zeroed memory that ends where an unreadable page begins."""
    room = size + -size % mmap.PAGESIZE
    block = ffi.from_buffer(mmap.mmap(-1, room + mmap.PAGESIZE))
    _blocks.append(block)
    end = address_of(block) + room
    page = ctypes.c_void_p(end), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access = 1
        ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(ctypes.c_uint32()))
    else:
        ctypes.CDLL(None).mprotect(*page, 0)
    return end - size


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def view(address: int, size: int) -> memoryview:
    """Returns a writable view of the memory at an address."""
    return memoryview(ffi.buffer(ffi.cast("char*", address), size))


def holding(content: bytes, alignment: int = 8) -> int:
    """Returns the address of a new copy of the content."""
    address = allocate(len(content), alignment)
    view(address, len(content))[:] = content
    return address


def word_at(address: int, index: int = 0) -> int:
    """Returns an item of the array of pointers at an address."""
    return int(ffi.cast("uintptr_t*", address)[index])
