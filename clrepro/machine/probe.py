"""The child process of the inventory: asks drivers every query, and notes each before asking it.

Its arguments are job files. A job names one driver library, or none for whatever the loader
offers. Its notes go to JOB.notes, a JSON list a line, so that they outlive a crash.
"""

import ctypes
import faulthandler
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from clrepro.processes import load_library, serve_parent

# What tells one device from another comes first, in case the driver gives out half way.
_FIRST = ("NAME", "VENDOR", "VERSION", "DRIVER_VERSION", "TYPE", "BOARD_NAME_AMD", "EXTENSIONS")
# Handles, and a clock reading.
_NOT_FACTS = ("PLATFORM", "PARENT_DEVICE", "REFERENCE_COUNT", "PROFILING_TIMER_OFFSET_AMD")


class _Questioner:
    """Asks under a time limit. A place is [platform index, device index, query], or a start of that."""

    def __init__(self, job_file: Path) -> None:
        self.job = json.loads(job_file.read_bytes())
        self._notes = job_file.with_suffix(".notes").open("ab", buffering=0)
        self._overdue = job_file.with_suffix(".overdue").open("wb")

    def note(self, *entry: Any) -> None:
        self._notes.write(json.dumps(entry).encode() + b"\n")

    def ask(self, place: list[Any], question: Callable[[], Any]) -> Any:
        if any(place[: len(skipped)] == skipped for skipped in self.job["skip"]):
            return None
        self.note("asking", place)
        # This watchdog is a C thread, so it fires even while the driver holds the interpreter.
        limit = self.job["query_seconds" if len(place) == 3 else "load_seconds"]
        faulthandler.dump_traceback_later(limit, exit=True, file=self._overdue)
        return question()


def main(*arguments: str) -> None:
    job_files = [Path(argument) for argument in arguments]
    serve_parent()
    try:
        cl = _pyopencl_core()
    except ImportError as error:
        for job_file in job_files:
            _Questioner(job_file).note("failed", f"pyopencl does not load: {error}")
        return
    if sys.platform != "linux":
        _run(cl, job_files[0])
    else:
        # The import is most of the cost, so it is paid once. No driver is loaded yet.
        children = {}
        for job_file in job_files:
            if (child := os.fork()) == 0:
                serve_parent()
                _run(cl, job_file)
            children[child] = job_file
        for child, job_file in children.items():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            job_file.with_suffix(".status").write_text(str(status))
        os._exit(0)  # taking the interpreter down in order is time for nothing


def _pyopencl_core() -> Any:
    """pyopencl's extension alone: the package around it doubles the time, and adds the embedded PoCL."""
    package = importlib.util.find_spec("pyopencl")
    folders = (package and package.submodule_search_locations) or []
    core = importlib.machinery.PathFinder.find_spec("pyopencl._cl", folders)
    if core is None or core.loader is None:
        raise ImportError("it is not installed")
    if sys.platform == "win32" and (bundled := Path(f"{folders[0]}.libs")).is_dir():
        os.add_dll_directory(str(bundled))
    module = importlib.util.module_from_spec(core)
    core.loader.exec_module(module)
    return module


def _run(cl: Any, job_file: Path) -> None:
    questioner = _Questioner(job_file)
    try:
        if questioner.job["loader"]:
            questioner.ask([], partial(_describe_loader, questioner, job_file.parent))
        else:
            _describe_platforms(cl, questioner)
        questioner.note("done")
    except Exception as error:
        questioner.note("failed", str(error))
    finally:
        os._exit(0)  # drivers also hang in their exit handlers


def _describe_platforms(cl: Any, questioner: _Questioner) -> None:
    library = questioner.job["library"]
    for p, platform in enumerate(questioner.ask([], partial(_platforms, cl, library)) or ()):
        questioner.note("platform", p, _library_of(platform, library))
        _ask_all(cl, questioner, [p, None], platform, cl.platform_info, "CL_PLATFORM_")
        try:
            devices = questioner.ask([p, "devices"], platform.get_devices) or ()
        except cl.Error as error:
            questioner.note("refused", p, f"clGetDeviceIDs returned {error.args[0].code()}")
            continue
        for d, device in enumerate(devices):
            _ask_all(cl, questioner, [p, d], device, cl.device_info, "CL_DEVICE_")


def _platforms(cl: Any, library: str | None) -> list[Any]:
    if library is not None:
        driver = load_library(library)  # a loader would skip it in silence; this says why it does not load
        list_platforms = _extension(driver, "clIcdGetPlatformIDsKHR")
        if list_platforms is None:
            raise OSError("it is not an OpenCL driver: it has no clIcdGetPlatformIDsKHR")
        if sys.platform != "linux":
            # Khronos's loader ignores its variables in an elevated process, but dispatches on any handle.
            handles, count = (ctypes.c_void_p * 64)(), ctypes.c_uint()
            list_platforms(64, handles, ctypes.byref(count))
            return [cl.Platform.from_int_ptr(handle) for handle in handles[: count.value]]
        os.environ["OCL_ICD_VENDORS"] = library
        os.environ["OCL_ICD_PLATFORM_SORT"] = "none"  # sorting would ask for devices, out of turn
    with suppress(cl.Error):
        return list(cl.get_platforms())
    return []


def _extension(library: ctypes.CDLL, name: str) -> Any:
    look_up = getattr(library, "clGetExtensionFunctionAddress", None)
    if look_up is None:
        return None
    look_up.restype = ctypes.c_void_p
    address = look_up(name.encode())
    return ctypes.CFUNCTYPE(ctypes.c_int)(address) if address else None


def _ask_all(
    cl: Any, questioner: _Questioner, owner: list[Any], handle: Any, names: Any, prefix: str
) -> None:
    known = [name for name in dir(names) if name.isupper() and name not in _NOT_FACTS]
    for name in dict.fromkeys([name for name in _FIRST if name in known] + known):
        place = [*owner, "CL_DRIVER_VERSION" if name == "DRIVER_VERSION" else prefix + name]
        try:
            value = questioner.ask(place, partial(handle.get_info, getattr(names, name)))
        except UnicodeDecodeError as error:
            value = bytes(error.object).decode(errors="replace")
        except (cl.Error, TypeError, ValueError, MemoryError):  # not a query of this driver's
            continue
        if name.endswith("_CAPABILITIES") and isinstance(value, int):
            value &= 0xFFFFFFFF  # PoCL writes only half of one of these, and the rest is stack litter
        if value is not None:
            questioner.note("answer", place, _plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "bus"):
        return f"{value.bus & 0xFF:02x}:{value.device & 0xFF:02x}.{value.function & 0xFF:x}"
    if hasattr(value, "version"):
        return f"{value.name} {value.version >> 22}.{value.version >> 12 & 0x3FF}.{value.version & 0xFFF}"
    return str(value).rstrip("\0")


def _library_of(platform: Any, library: str | None) -> str | None:
    if library is None and sys.platform == "win32":
        # A platform starts with its table of functions, which lies in the driver.
        return _file_holding(ctypes.c_void_p.from_address(platform.int_ptr).value)
    return library


def _file_holding(address: int | None) -> str | None:
    if sys.platform == "win32":
        kernel32, module, path = ctypes.windll.kernel32, ctypes.c_void_p(), ctypes.create_unicode_buffer(1024)
        from_address_unchanged = 6
        if kernel32.GetModuleHandleExW(
            from_address_unchanged, ctypes.c_void_p(address), ctypes.byref(module)
        ):
            kernel32.GetModuleFileNameW(module, path, len(path))
        return path.value or None
    found = (ctypes.c_char_p * 4)()  # Dl_info, whose first member is the file's name
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found)
    return os.path.realpath(os.fsdecode(found[0])) if found[0] else None


def _describe_loader(questioner: _Questioner, no_drivers: Path) -> None:
    """The loader that applications use, which is not pyopencl's."""
    os.environ["OCL_ICD_VENDORS"] = f"{no_drivers}{os.sep}"
    names = {"win32": "OpenCL.dll", "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
    loader = load_library(names.get(sys.platform, "libOpenCL.so.1"))
    if path := _file_holding(ctypes.cast(loader.clGetPlatformIDs, ctypes.c_void_p).value):
        questioner.note("loader", "library", path)
    if describe := _extension(loader, "clGetICDLoaderInfoOCLICD"):
        for key, query in (("opencl", 1), ("version", 2), ("name", 3), ("vendor", 4)):
            text = ctypes.create_string_buffer(256)
            if describe(query, ctypes.c_size_t(len(text)), text, None) == 0:
                questioner.note("loader", key, text.value.decode(errors="replace"))
