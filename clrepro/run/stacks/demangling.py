"""Turns the symbols of C++ functions back into their names."""

import ctypes
from contextlib import suppress


def demangled(symbol: str) -> str:
    """Returns the name as the source spells it, or the symbol where there is no C++ library to ask."""
    if symbol.startswith("_Z"):
        with suppress(OSError):
            demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = ctypes.c_char_p
            return (
                bytes(demangle(symbol.encode(), None, None, None) or b"").decode(errors="replace") or symbol
            )
    return symbol
