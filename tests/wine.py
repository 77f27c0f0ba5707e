"""Runs Windows programs, and this checkout's clrepro on Windows Python, under Wine.

conftest.py offers the `wine` fixture. Each test process has a prefix and a server of its own, made from the
one that .ci/install-windows prepared.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.drivers import ROOT, TOOLS, Driver, need, need_driver, need_program

WINDOWS = TOOLS / "windows"
PYTHON = WINDOWS / "py/python.exe"
_UNWANTED = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe"  # each would open a dialog or write to the home


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


INTEL = Driver("intel-windows", windows_path(WINDOWS / "intel/intelocl64.dll"), "Intel(R) OpenCL", "202")


@dataclass(frozen=True)
class Wine:
    """`driver` is `intel`, for Intel's Windows driver behind Khronos's loader; the name of a Linux driver in
    tests/drivers.py, for Wine's pass-through to it; or None, for a machine without OpenCL.dll.
    Arguments that are Paths are spelled as Windows spells them.
    """

    prefix: Path

    def environment(self, driver="intel"):
        env = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
        loader = {"intel": "n", None: ""}.get(driver, "b")
        env |= {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # numpy 2 needs Microsoft's C runtime, which lies beside python.exe.
            "WINEDLLOVERRIDES": f"{_UNWANTED}=;ucrtbase=n,b;opencl={loader}",
            "LC_ALL": "C.UTF-8",  # how Wine reads file names and arguments
            "PYTHONPATH": windows_path(ROOT),
        }
        if driver == "intel":
            env["WINEPATH"] = windows_path(WINDOWS / "intel")
        elif driver:
            env |= {"OCL_ICD_VENDORS": need_driver(driver).argument} | need_driver(driver).env
        return env

    def start(self, *command, driver="intel", env=None, cwd=None):
        """With pipes throughout, since Windows Python dies at its start if it is given a Unix file."""
        words = [windows_path(word) if isinstance(word, Path) else str(word) for word in command]
        return subprocess.Popen(
            ["wine", *words],
            env=self.environment(driver) | (env or {}),
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
        )

    def run(self, *command, typed="", timeout=120, **options):
        """Gives what the `clrepro` fixture does: returncode, stdout, stderr, and result or results."""
        from tests.conftest import Finished

        with self.start(*command, **options) as process:
            try:
                stdout, stderr = process.communicate(typed, timeout)
            finally:
                process.kill()
        return Finished(process.returncode, stdout, stderr)

    def python(self, *arguments, **options):
        return self.run(PYTHON, *arguments, **options)

    def clrepro(self, *arguments, **options):
        done = self.python("-m", "clrepro", *arguments, **options)
        assert done.returncode != 70 and "Traceback (most" not in done.stderr, done.stderr
        return done


def _copy_prefix(template, prefix):
    """Wine takes only a prefix of the user's own. The large folder of system files is shared."""
    shutil.copytree(
        template,
        prefix,
        symlinks=True,
        ignore=lambda folder, _: ["windows"] if Path(folder) == template / "drive_c" else [],
    )
    (prefix / "drive_c/windows").symlink_to(template / "drive_c/windows")


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    need_program("wine")
    parts = ("python", "intel", "prefix")
    need(all((WINDOWS / f"{part}.done").exists() for part in parts), "what .ci/install-windows prepares")
    wine = Wine(tmp_path_factory.mktemp("wine") / "prefix")
    _copy_prefix(WINDOWS / "prefix", wine.prefix)
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | {"env": wine.environment()}
    # The server outlasts the gaps between tests, yet ends by itself if pytest is killed.
    subprocess.run(["wineserver", "-p120"], check=True, **quiet)
    try:
        # Wine's services start here, or they would hold the first test's pipes open.
        subprocess.run(["wine", "cmd", "/c", "exit"], check=True, timeout=300, **quiet)
        yield wine
    finally:
        subprocess.run(["wineserver", "--kill"], check=False, **quiet)  # this prefix's alone
