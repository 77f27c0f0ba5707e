"""What capture and the recorder cost an application with 100,000 launches, and how long the spec takes.

python benchmarks/capture_overhead.py [LAUNCHES] [ROUNDS]

Each launch sets three arguments, one of them to a new value, so nothing folds. A shell times the application
alone, and the recorder's own work before and after it is given apart.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from clrepro.capture import session
from clrepro.capture.document import convert
from clrepro.capture.recording.application import Ending, run
from clrepro.capture.recording.injection import inject_layer
from clrepro.capture.recording.journal import headers_in
from clrepro.recorder.build import recorder

SOURCE = Path(__file__).parent.parent / "tests/capture/programs/scenes.c"


def seconds(command: list[str], start: Callable[[list[str]], object]) -> float:
    """Has `start` run the command under a shell that times it."""
    with tempfile.NamedTemporaryFile("r") as note:
        start(["bash", "-c", 'TIMEFORMAT=%R; { time "$@"; } 2>"$0"', note.name, *command])
        return float(note.read())


def quietly(command: list[str]) -> None:
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)


def compare(name: str, times: list[float], baseline: list[float], baseline_name: str) -> None:
    ratios = sorted(one / other for one, other in zip(times, baseline, strict=True))
    spread = f"{len(ratios)} rounds, from {ratios[0]:.2f} to {ratios[-1]:.2f}"
    share = f"{statistics.median(ratios):.2f} of {baseline_name}"
    print(f"{name} {statistics.median(times):.2f} s: {share} ({spread})")


def main() -> None:
    launches, rounds = [*sys.argv[1:], *["100000", "51"][len(sys.argv) - 1 :]]
    os.environ.setdefault("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
    with tempfile.TemporaryDirectory() as folder:
        command = [f"{folder}/scenes", "launches", launches]
        subprocess.run(["cc", "-O2", SOURCE, "-o", command[0], "-lOpenCL", "-pthread"], check=True)
        seconds(command, quietly)  # fills the driver's kernel cache
        (program := Path(folder, "recorder")).write_bytes(recorder("linux"))
        program.chmod(0o755)
        recording, journals = Path(folder, "recording.zip"), Path(folder, "journals")
        launcher = str(program), "--output", str(recording), "--"
        bare, captured, recorded, around = [], [], [], []
        for _ in range(int(rounds)):
            shutil.rmtree(journals, ignore_errors=True)
            journals.mkdir()
            began = time.perf_counter()
            recorded.append(seconds(command, lambda timed: quietly([*launcher, *timed])))
            around.append(time.perf_counter() - began - recorded[-1])
            bare.append(seconds(command, quietly))
            with inject_layer(command[0], journals) as injection:
                captured.append(
                    seconds(command, partial(run, env=injection.env, journals=journals, timeout=None))
                )
        (spec := Path(folder, "spec")).mkdir()
        began, headers = time.perf_counter(), headers_in(journals)
        capture = convert(headers, Ending(0, 0, None, 0, None, 0), "scenes", spec)
        session.write(capture, spec)
        converting, sent = time.perf_counter() - began, recording.stat().st_size
    print(f"{launches} launches, {capture.calls} calls, on {capture.device.name} ({capture.device.driver})")
    print(f"bare {statistics.median(bare):.2f} s (all are medians)")
    compare("captured", captured, bare, "bare")
    compare("recorded", recorded, bare, "bare")
    compare("recorded", recorded, captured, "captured")
    print(f"the recorder's own {statistics.median(around):.2f} s give a file of {sent / 1e6:.1f} MB")
    size = sum(header.end for header in headers.values())
    print(f"journal of {size / 1e6:.0f} MB to spec: {converting:.1f} s")


if __name__ == "__main__":
    main()
