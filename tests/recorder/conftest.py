import os
import subprocess
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from clrepro.capture.session import convert_recording
from clrepro.machine.drivers import driver_library
from clrepro.recorder.build import recorder
from tests.drivers import ROOT, need, need_driver, need_linker

PROGRAMS = ROOT / "tests/capture/programs"
APPLICATION = Path(__file__).with_name("application.c")


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A folder with the Linux recorder and some applications."""
    need(find_spec("ziglang"), "ziglang")
    folder = tmp_path_factory.mktemp("recorder")
    for source in (APPLICATION, PROGRAMS / "portable.c", PROGRAMS / "failed_event.c"):
        command = [need_linker(), f"-I{PROGRAMS}", source, "-o", folder / source.stem, "-lOpenCL"]
        subprocess.run(command, check=True)
    (folder / "recorder").write_bytes(recorder("linux"))
    (folder / "recorder").chmod(0o755)
    return folder


class Customer:
    """A machine with one driver, on which the recorder works in `folder`."""

    def __init__(self, programs, folder):
        self.folder, self.state, self._numbers = folder, folder / "state/clrepro-recorder", count()
        self.env = os.environ | {
            "XDG_STATE_HOME": str(self.state.parent),
            "PATH": f"{programs}:/usr/bin:/bin",
        }
        for name in ("DISPLAY", "WAYLAND_DISPLAY"):  # or it would open a terminal
            self.env.pop(name, None)
        self.use("pocl-3.1")

    def use(self, name):
        self.env["OCL_ICD_VENDORS"] = driver_library(need_driver(name).argument)

    def start(self, *words, **streams):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.PIPE,
        } | streams
        return subprocess.Popen(
            ["recorder", *map(str, words)], env=self.env, cwd=self.folder, text=True, **streams
        )

    def run(self, *words, status=0):
        """Returns what the recorder said."""
        with self.start(*words) as process:
            said = process.communicate(timeout=120)[1]
        assert process.returncode == status, said
        return said

    def record(self, *words):
        path = self.folder / f"sent-{next(self._numbers)}.zip"
        self.run("--output", path, *words)
        return path

    def read(self, path):
        """Returns the spec's folder, its document and the recording."""
        folder = self.folder / f"spec-{next(self._numbers)}"
        return folder, *convert_recording(self.folder / path, folder)[1:]


@pytest.fixture
def customer(programs, tmp_path):
    return Customer(programs, tmp_path)
