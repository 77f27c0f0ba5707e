import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from clrepro.cli.main import status_of
from tests.drivers import need_driver, need_linker


@dataclass
class Built:
    folder: Path

    @property
    def text(self):
        return (self.folder / "bug.c").read_text()

    def run(self, driver, *arguments, timeout=120, env=None):
        """Returns the exit status, or None for a hang, and what the program said."""
        driver = need_driver(driver) if isinstance(driver, str) else driver
        env = os.environ | driver.env | {"OCL_ICD_VENDORS": driver.argument} | (env or {})
        try:
            done = subprocess.run(
                ["./bug", *arguments],
                cwd=self.folder,
                env=env,
                capture_output=True,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired as hang:
            return None, (hang.stderr or b"").decode()
        return done.returncode, done.stderr


@pytest.fixture
def short(tmp_path):
    """Exports a spec in the short form, and builds it with every warning an error."""

    def build(spec):
        folder = tmp_path / "out"
        assert status_of(["export", str(spec), "--format", "short", "-o", str(folder / "bug.c")]) == 0
        flags = "-std=c99", "-Wall", "-Werror", "bug.c", "-o", "bug", "-lOpenCL", "-lm", "-pthread"
        subprocess.run([need_linker(), *flags], cwd=folder, check=True)
        return Built(folder)

    return build
