"""Says how each real application is prepared and run, on one driver and in a scratch folder of its own."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from clrepro.machine.drivers import driver_library
from tests.drivers import TOOLS, Driver

HERE = Path(__file__).absolute().parent
PYTHON = str(TOOLS / "applications/bin/python")


class RunError(Exception):
    """An application or its capture did not succeed."""


@dataclass(frozen=True)
class Application:
    name: str
    command: list[str]  # it runs in the workspace's folder
    sabotaged_kernel: str  # a shell pattern for a kernel whose output reaches the application's results
    env: dict[str, str] = field(default_factory=dict)
    prepare: Callable[["Workspace"], None] | None = None
    wrong_on: tuple[str, ...] = ()  # drivers on which its results really are wrong


class Workspace:
    """Holds an application's inputs, its outputs, and every cache that it or the driver writes."""

    def __init__(self, application: Application, driver: Driver, folder: Path) -> None:
        self.application, self.folder = application, folder
        self.home = folder / "home"
        self.env = {
            "OCL_ICD_VENDORS": str(folder / "driver.icd"),
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "XDG_DATA_HOME": str(self.home / ".local/share"),
            **driver.env,
            **application.env,
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "driver.icd").write_text(driver_library(driver.argument) + "\n")
        self.empty_caches()
        if application.prepare:
            application.prepare(self)

    def empty_caches(self) -> None:
        """Makes the next run a cold one. Only clrepro's own compiled layer stays."""
        shutil.rmtree(self.home, ignore_errors=True)
        (self.home / ".cache").mkdir(parents=True)
        (clrepro_cache := self.folder.parent / "clrepro-cache").mkdir(exist_ok=True)
        (self.home / ".cache/clrepro").symlink_to(clrepro_cache)

    def run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        """Runs a command in the folder and the environment of the application, and returns its output."""
        return subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )


def _compile(compiler: str, source: str, *libraries: str) -> Callable[[Workspace], None]:
    def prepare(workspace: Workspace) -> None:
        program = workspace.folder / Path(source).stem
        subprocess.run([compiler, "-w", HERE / source, "-o", program, *libraries, "-lOpenCL"], check=True)

    return prepare


def _prepare_darktable(workspace: Workspace) -> None:
    """Writes a picture, and lets darktable use a CPU device, which its first run lists and switches off."""
    width, height = 96, 64
    pixels = bytes(
        channel % 256 for y in range(height) for x in range(width) for channel in (2 * x, 3 * y, x * y)
    )
    (workspace.folder / "picture.ppm").write_bytes(b"P6\n%d %d\n255\n" % (width, height) + pixels)
    shutil.copy(HERE / "darktable_edits.xmp", workspace.folder)
    settings = workspace.folder / "settings/darktablerc"
    if not settings.exists():
        workspace.run(workspace.application.command).check_returncode()
    device_line = r"(?m)^(cldevice_v4_(?!.*_(?:building|id\d+)=)\w+)=.*$"
    text, count = re.subn(device_line, r"\1=0 1000 0 16 16 128 0 0 0.1 0.0", settings.read_text())
    if not count:
        raise RunError("darktable listed no OpenCL device")
    settings.write_text(text)


def _script(name: str) -> list[str]:
    return [PYTHON, str(HERE / name)]


_SYCL_RUNTIME = str(TOOLS / "applications/lib")
_FFMPEG = (
    "ffmpeg -nostdin -v error -init_hw_device opencl=o:0.0 -filter_hw_device o"
    " -f lavfi -i testsrc=size=128x96:rate=1:duration=3"
    " -vf format=yuv420p,hwupload,unsharp_opencl,avgblur_opencl=2,transpose_opencl,hwdownload,format=yuv420p"
    " -f framemd5 -"
)
_HASHCAT = (
    "hashcat -m 0 -a 3 -D 1,2 --force -O -n 8 -u 8 --backend-ignore-cuda --quiet --potfile-disable"
    f" --restore-disable --logfile-disable --hwmon-disable {hashlib.md5(b'bug').hexdigest()} ?l?l?l"
)
_DARKTABLE = (
    "darktable-cli picture.ppm darktable_edits.xmp edited.pfm --core --configdir settings -d opencl"
    " --conf opencl=TRUE --conf plugins/imageio/storage/disk/overwrite=1"
)

APPLICATIONS = {
    application.name: application
    for application in (
        Application("opencv", _script("opencv_filters.py"), "RGB2Gray", {"OPENCV_OPENCL_DEVICE": ":ALL:"}),
        Application("tinygrad", _script("tinygrad_network.py"), "r_4_4_18_4", {"DEV": "CL"}),
        Application("openmm", _script("openmm_simulation.py"), "computeNonbonded"),
        Application("ffmpeg", _FFMPEG.split(), "avgblur_vert"),
        Application(
            "clblast", ["./clblast_routines"], "XgemmDirectTN",
            prepare=_compile("cc", "clblast_routines.c", "-lclblast"),
        ),
        Application(
            "boost", ["./boost_algorithms"], "copy",
            prepare=_compile("c++", "boost_algorithms.cpp", "-lboost_filesystem"),
        ),
        Application("clpeak", ["clpeak", "--compute-sp"], "compute_sp_v1"),
        Application("hashcat", _HASHCAT.split(), "m00000_s04"),
        Application("darktable", _DARKTABLE.split(), "exposure", prepare=_prepare_darktable),
        Application("dpctl", _script("dpctl_saxpy.py"), "saxpy", {"LD_LIBRARY_PATH": _SYCL_RUNTIME}),
        Application("reikna", _script("reikna_fft.py"), "*fft*", wrong_on=("pocl-7.1",)),
        Application("silx", _script("silx_backprojection.py"), "backproj*", wrong_on=("intel",)),
    )
}  # fmt: skip
