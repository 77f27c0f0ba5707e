"""Builds the layer, and sets up an environment in which an application loads it."""

import ctypes
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from clrepro.capture.recording.caches import without_kernel_caches
from clrepro.capture.recording.wrappers import version_script, wrappers_source
from clrepro.errors import InputError
from clrepro.machine.tools import output_of
from clrepro.native import Target, compile_cached

LAYER_SOURCES = Path(__file__).with_name("layer")
_SONAME = "libOpenCL.so.1"
_FIND_LOADER = f"import ctypes; ctypes.CDLL('{_SONAME}'); print(open('/proc/self/maps').read())"
_FIND_WINDOWS_LOADER = (
    "import ctypes, _winapi; "
    "print(_winapi.GetModuleFileName(ctypes.CDLL('OpenCL.dll', winmode=0)._handle), end='')"
)


@dataclass(frozen=True)
class Injection:
    """An environment in which an application loads the layer."""

    env: dict[str, str]
    method: str  # for the message about an empty journal


def build_layer(target: Target | None = None) -> Path:
    """Returns the compiled library, which is both a layer and a stand-in for the loader."""
    generated = generated_file("wrappers.c", wrappers_source())
    # Stripped, as exported programs are: ziglang takes minutes to build its C library for each such choice.
    name, flags = "OpenCL.dll", ["-std=gnu11", "-s", f"-I{LAYER_SOURCES}"]
    if (target or sys.platform).startswith("linux"):
        versions = generated_file("versions.map", version_script())
        # Never unloaded, as a driver may hold its callback. Bound to its own functions, not a loader's.
        linking = f"-Wl,-soname,{_SONAME},-z,nodelete,-Bsymbolic"
        name, flags = _SONAME, [*flags, "-fvisibility=hidden", linking, f"-Wl,--version-script={versions}"]
        flags += ["-ldl", "-pthread"]
    sources = [*sorted(LAYER_SOURCES.glob("*.c")), generated]
    return compile_cached(
        sources, name, headers=[LAYER_SOURCES / "layer.h"], target=target, shared=True, flags=flags
    )


def generated_file(name: str, text: str) -> Path:
    """Returns a file in the user's cache with this name and text, in a folder of its own."""
    from platformdirs import user_cache_path

    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    path = user_cache_path("clrepro", appauthor=False) / "capture" / digest / name
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(text.encode())
            Path(draft.name).replace(path)
        except OSError as error:
            raise InputError(f"cannot write to the cache: {error}; set XDG_CACHE_HOME") from error
    return path


@contextmanager
def inject_layer(program: str, scratch: Path, cold: bool = False) -> Iterator[Injection]:
    """Provides an environment whose processes write journals to `scratch`, and if `cold` find no cache."""
    if sys.platform not in ("linux", "win32"):
        raise InputError("capture works on Linux and Windows")
    layer = build_layer()
    env = {**os.environ, "CLREPRO_JOURNALS": str(scratch)}
    _prepend(env, "OPENCL_LAYERS", layer)
    with ExitStack() as stack:
        if cold:
            env = stack.enter_context(without_kernel_caches(env, scratch))
        if sys.platform == "win32":
            yield Injection(env, stack.enter_context(_stand_in_on_windows(program, layer, env)))
        else:
            yield Injection(env, _stand_in_if_needed(program, layer, scratch, env))


def only_driver(library: str, scratch: Path) -> dict[str, str]:
    """Returns the variables that make this driver the loader's first, and mostly its only one."""
    if sys.platform == "win32":  # the registry's drivers come after it
        return {"OCL_ICD_FILENAMES": library}
    (vendors := scratch / "vendors").mkdir()
    (vendors / "driver.icd").write_bytes(os.fsencode(library) + b"\n")
    # Every loader takes a folder with a closing slash. pyopencl's adds its own PoCL, which must stay last.
    return {"OCL_ICD_VENDORS": f"{vendors}/", "OCL_ICD_FILENAMES": "", "OCL_ICD_PLATFORM_SORT": "none"}


def _prepend(env: dict[str, str], name: str, path: Path) -> None:
    env[name] = os.pathsep.join(filter(None, [str(path), env.get(name)]))


def _stand_in_if_needed(program: str, layer: Path, scratch: Path, env: dict[str, str]) -> str:
    linked = re.search(r"libOpenCL\.so[.\d]* => (/.*) \(", output_of("ldd", program)[1])
    found = linked or re.search(
        r"(/.*libOpenCL.*)", output_of(sys.executable, "-I", "-S", "-c", _FIND_LOADER)[1]
    )
    if found is None or not (loader := Path(found[1])).is_file():
        return f"as a layer only, because the system has no {_SONAME}"
    if b"OPENCL_LAYERS" in loader.read_bytes():
        return f"as a layer of {loader}"
    env["CLREPRO_LOADER"] = str(loader.absolute())
    for name in (_SONAME, "libOpenCL.so"):
        (scratch / name).symlink_to(layer)
    _prepend(env, "LD_LIBRARY_PATH", scratch)
    if linked:  # its own run path may come before LD_LIBRARY_PATH
        env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {_SONAME if ' ' in str(layer) else layer}".strip()
    return f"in place of {loader}, which has no layers"


def _windows_loader() -> str | None:
    """Returns the OpenCL.dll that a child process would get."""
    status, path = output_of(sys.executable, "-I", "-S", "-X", "utf8", "-c", _FIND_WINDOWS_LOADER)
    return path if status == 0 else None


@contextmanager
def _stand_in_on_windows(program: str, layer: Path, env: dict[str, str]) -> Iterator[str]:
    """Puts the layer in the loader's place, since that ignores OPENCL_LAYERS in an elevated process."""
    loader, beside = _windows_loader(), Path(program).with_name(layer.name)
    if loader is None:
        yield "as a layer only, because the system has no OpenCL.dll"
        return
    env["CLREPRO_LOADER"], method = loader, f"in place of {loader}"
    with ExitStack() as stack:
        # Child processes inherit this folder, and search it after their own and before System32.
        set_folder = ctypes.CDLL("kernel32").SetDllDirectoryW
        set_folder(str(layer.parent))
        stack.callback(set_folder, None)
        if beside.exists():
            method = f"as a layer of {beside}, which ignores layers in an elevated process"
        elif _windows_loader() == loader:  # they do not under Wine
            try:
                shutil.copy(layer, beside)
            except OSError as error:
                raise InputError(f"cannot put the layer beside {program}: {error.strerror}") from error
            stack.callback(beside.unlink)
        yield method
