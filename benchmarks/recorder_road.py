"""The whole road from a customer's machine and back, with two real bugs, and how long each part takes.

python benchmarks/recorder_road.py [windows] [linux]

windows: under Wine, the recorder meets the miscompile of Intel's CPU driver, which `diagnose` does not get.
linux: the recorder meets PoCL 5.0's hang on a failed event. `diagnose` gets no driver that has it.
It needs what .ci/install and .ci/install-windows prepare.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from clrepro.bundle.reader import open_bundle  # noqa: E402
from clrepro.diagnose.evidence import count_launches  # noqa: E402
from clrepro.native import compile_c  # noqa: E402
from tests.drivers import DRIVERS  # noqa: E402
from tests.wine import WINDOWS, Wine, _copy_prefix, windows_path  # noqa: E402

PROGRAMS = ROOT / "tests/capture/programs"
CLREPRO = [sys.executable, "-m", "clrepro"]


def step(name: str, command: list[str | Path], status: int, env: dict[str, str]) -> str:
    began = time.perf_counter()
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True, check=False)
    print(f"  {name}: status {done.returncode} after {time.perf_counter() - began:.1f} s", flush=True)
    if done.returncode != status:
        sys.exit(f"{name} should end with {status}:\n{done.stdout}{done.stderr}")
    return done.stdout


def road(
    system: str, launcher: list[str], application: list[str], customer: dict[str, str], symptom: str
) -> None:
    """Runs in an empty folder. `customer` is the environment with the faulty driver."""
    suffix = ".exe" * (system == "windows")
    reporter = os.environ | {
        "OCL_ICD_VENDORS": DRIVERS["oclgrind" if symptom == "hang" else "pocl-3.1"].argument
    }
    good = ["--good-driver", DRIVERS["intel"].argument] * (symptom == "hang")
    step("clrepro recorder", [*CLREPRO, "recorder", "--exe", system, "-o", f"recorder{suffix}"], 0, reporter)
    options = ["--output", "sent.zip", *["--timeout", "3"] * (symptom == "hang")]
    step("the recorder", [*launcher, f"./recorder{suffix}", *options, "--", *application], 0, customer)
    diagnosis = json.loads(
        step("diagnose", [*CLREPRO, "diagnose", "sent.zip", "-o", "bug.zip", "--json", *good], 125, reporter)
    )
    with zipfile.ZipFile("bug.zip") as archive:
        executable = Path(
            archive.extract(
                next(name for name in archive.namelist() if name.endswith(f"repro{suffix}")), "unzipped"
            )
        )
    executable.chmod(0o755)
    step(
        executable.name, [*launcher, f"./{executable}", "--result", "unzipped/repro-result.json"], 1, customer
    )
    shutil.make_archive("answer", "zip", ".", "unzipped")
    step("merge", [*CLREPRO, "merge", "bug.zip", "answer.zip"], 0, reporter)
    with open_bundle(Path("bug.zip")) as bundle:
        result, launches = bundle.results[-1], count_launches(bundle.spec)
    assert result.failure and result.device, result
    assert (result.verdict, result.failure.symptom, launches) == ("reproduced", symptom, 1), result
    assert result.device.driver in diagnosis["suspect"], diagnosis
    print(
        f"  sent {Path('sent.zip').stat().st_size:,} bytes; one launch, {symptom}, on {diagnosis['suspect']}"
    )


def on_windows(folder: Path) -> None:
    shutil.copytree("/usr/include/CL", folder / "CL")
    flags = ["-s", f"-I{folder}", f"-I{PROGRAMS}", str(WINDOWS / "intel/OpenCL.dll")]
    compile_c(
        [ROOT / "tests/recorder/application.c"], folder / "application.exe", target="windows", flags=flags
    )
    wine = Wine(folder / "prefix")  # Python is no part of it
    _copy_prefix(WINDOWS / "prefix", wine.prefix)
    env = wine.environment()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        subprocess.run(["wineserver", "-p120"], env=env, check=True, **quiet)
        subprocess.run(["wine", "cmd", "/c", "exit"], env=env, check=True, **quiet)
        road("windows", ["wine"], [windows_path("application.exe"), "plain"], env, "wrong-result")
    finally:
        subprocess.run(["wineserver", "--kill"], env=env, check=False, **quiet)  # this prefix's alone


def on_linux(folder: Path) -> None:
    compile_c([PROGRAMS / "failed_event.c"], folder / "application", flags=["-lOpenCL"])
    customer = os.environ | {"OCL_ICD_VENDORS": DRIVERS["pocl-5.0"].argument, "XDG_STATE_HOME": str(folder)}
    road("linux", [], ["./application"], customer, "hang")


def main() -> None:
    for system in sys.argv[1:] or ["windows", "linux"]:
        print(system)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            {"windows": on_windows, "linux": on_linux}[system](Path(folder))


if __name__ == "__main__":
    main()
