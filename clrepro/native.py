"""Compiles the C that clrepro ships as source, so that its wheel can stay pure Python."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from clrepro.errors import InputError
from clrepro.scratch import scratch_folder

Target = Literal["linux", "linux-arm64", "windows"]

# glibc 2.17 is that of CentOS 7, so the program starts on any distribution that still gets GPU drivers.
_TRIPLES = {
    "linux": "x86_64-linux-gnu.2.17",
    "linux-arm64": "aarch64-linux-gnu.2.17",
    "windows": "x86_64-windows-gnu",
}
_GET_ZIGLANG = "pip install ziglang"
_QUIET_SECONDS, _PROGRESS_SECONDS = 3.0, 10.0


def compile_c(
    sources: Sequence[Path],
    output: Path,
    *,
    target: Target | None = None,
    shared: bool = False,
    flags: Sequence[str] = (),
) -> None:
    """Builds an executable or a shared library, for this machine unless there is a target.

    `flags` follow the sources, so they may name libraries. A failed build leaves `output` as it was.
    """
    command = _compiler_command(target)
    if shared:
        command += ["-shared", "-fPIC"]
    # Built in a folder of its own: linkers leave import libraries and debug files beside their output.
    with scratch_folder(output.parent) as scratch:
        built = (scratch / output.name).absolute()
        command += ["-O2", *(str(source.absolute()) for source in sources), "-o", str(built), *flags]
        with _progress(output.name, target) if target else nullcontext():
            compiler = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if compiler.returncode != 0:
            messages = (compiler.stderr + compiler.stdout).decode(errors="replace").strip()[-4000:]
            raise InputError(
                f"the C compiler could not build {output.name}: {shlex.join(command)}\n{messages}"
            )
        built.replace(output)


def compile_cached(
    sources: Sequence[Path],
    name: str,
    *,
    headers: Sequence[Path] = (),
    target: Target | None = None,
    shared: bool = False,
    flags: Sequence[str] = (),
) -> Path:
    """Returns the file `name` in the user's cache, and builds it first if these sources are new."""
    digests = [hashlib.sha256(path.read_bytes()).digest() for path in (*sources, *headers)]
    output = cache_folder(target, shared, list(flags), digests) / name
    if not output.exists():
        compile_c(sources, output, target=target, shared=shared, flags=flags)
    return output


def cache_folder(*recipe: object) -> Path:
    """Returns the folder in the user's cache for what is built on this system from this recipe."""
    from platformdirs import user_cache_path

    digest = hashlib.sha256(
        repr((recipe, platform.system(), platform.machine(), platform.libc_ver())).encode()
    )
    folder = user_cache_path("clrepro", appauthor=False) / "native" / digest.hexdigest()[:32]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache: {error}; set XDG_CACHE_HOME to another folder"
        ) from error
    return folder


@contextmanager
def _progress(name: str, target: Target) -> Iterator[None]:
    """Says on stderr, every few seconds of the block, that a cross-build is still at work."""
    is_done = threading.Event()

    def report() -> None:
        line = (
            f"Building {name} for {target}. The first build for a system also compiles its C library, "
            "which can take a few minutes."
        )
        seconds, pause = 0.0, _QUIET_SECONDS
        while not is_done.wait(pause):
            seconds += pause
            print(line or f"Still building {name}, after {seconds:.0f} s.", file=sys.stderr, flush=True)
            line, pause = "", _PROGRESS_SECONDS

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        is_done.set()
        reporter.join()


def _compiler_command(target: Target | None) -> list[str]:
    if target is None:
        from_environment = shlex.split(os.environ.get("CC", ""), posix=os.name == "posix")
        for command in (from_environment, ["cc"], ["gcc"], ["clang"]):
            if command and shutil.which(command[0]):
                return command
    if find_spec("ziglang") is None:
        if target is None:
            raise InputError(f"this needs a C compiler: install gcc or clang, or run {_GET_ZIGLANG}")
        raise InputError(f"building for {target} needs the ziglang cross-compiler: run {_GET_ZIGLANG}")
    return [sys.executable, "-P", "-m", "ziglang", "cc", *(["-target", _TRIPLES[target]] if target else [])]
