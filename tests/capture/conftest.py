import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from clrepro.capture import session
from clrepro.capture.verification import replay_on
from clrepro.machine.drivers import driver_library
from clrepro.plan.check import check
from clrepro.plan.lowering import all_steps
from clrepro.spec.draft import draft_at
from tests.drivers import need, need_driver, need_linker

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    def compile_(name, *libraries, header="CL/cl.h"):
        need(Path("/usr/include", header).exists(), header)
        output = tmp_path_factory.mktemp("applications") / name
        command = [
            need_linker(),
            PROGRAMS / f"{name}.c",
            "-o",
            output,
            *libraries,
            "-lOpenCL",
            "-pthread",
        ]
        subprocess.run(command, check=True)
        return str(output)

    return compile_


@pytest.fixture(scope="session")
def scenes(compiled):
    return compiled("scenes")


@pytest.fixture
def use_driver(monkeypatch):
    """Makes a driver, or a double, the only one of the system's loader."""

    def use(driver):
        driver = need_driver(driver) if isinstance(driver, str) else driver
        for name, value in (driver.env | {"OCL_ICD_VENDORS": driver_library(driver.argument)}).items():
            monkeypatch.setenv(name, value)
        return driver

    return use


@pytest.fixture(autouse=True)
def pocl(use_driver):
    return use_driver("pocl-3.1")


@dataclass
class Capture:
    folder: Path
    document: dict
    device: object
    survival: str

    @property
    def steps(self):
        return self.document["steps"]

    @property
    def caveats(self):
        return " ".join(self.document.get("caveats", ()))

    @property
    def spec(self):
        return check(draft_at(self.folder / "spec.yaml"))

    @property
    def expected(self):
        """What each step of the main run expects, as ints."""
        holders = (
            step["args"].get("ptr") if "call" in step and "args" in step else step
            for step in all_steps(self.steps)
        )
        expectations = [holder.get("expect") for holder in holders if isinstance(holder, dict)]
        files = [expect["file"] for expect in expectations if isinstance(expect, dict)]
        return [np.fromfile(self.folder / path, "<i4").tolist() for path in files]

    def replay(self):
        return replay_on(self.device, self.spec).to_json()


@pytest.fixture
def capture(tmp_path):
    """Captures in this process, which spares each test the start of another Python."""
    numbers = count()

    def capture_(*command, timeout=None, verify=True):
        folder = tmp_path / f"capture-{next(numbers)}"
        captured = session.record([str(word) for word in command], folder, timeout, lambda _: None)
        document, survival = (
            session.verify(captured, folder) if verify else (session.write(captured, folder), "")
        )
        return Capture(folder, document, captured.device, survival)

    return capture_
