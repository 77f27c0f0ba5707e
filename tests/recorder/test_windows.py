"""The recorder for Windows, under Wine. benchmarks/recorder_road.py goes the whole road with it."""

import shutil
from importlib.util import find_spec

from clrepro.capture.session import convert_recording
from clrepro.native import compile_c
from clrepro.recorder.build import recorder
from tests.drivers import ROOT, need
from tests.wine import INTEL, WINDOWS


def test_windows_reads_a_recording_from_linux(wine, customer):
    (customer.folder / "headers").mkdir()
    (customer.folder / "headers/k.h").write_text("kernel void k(void) {}")
    sent = customer.record("application", "#include <k.h>", f"-I {customer.folder}/headers", "build")
    (customer.folder / "headers/k.h").unlink()
    done = wine.clrepro("capture", "--from", sent, "-o", customer.folder / "bug", driver=None)
    assert done.returncode == 0, done.stderr
    assert (customer.folder / "bug/included/1/k.h").read_text() == "kernel void k(void) {}"


def test_a_crash_is_recorded_with_its_stacks(wine, tmp_path):
    need(find_spec("ziglang"), "ziglang")
    shutil.copytree("/usr/include/CL", tmp_path / "CL")
    (program := tmp_path / "my é/portable.exe").parent.mkdir()
    flags = ["-s", f"-I{tmp_path}", str(WINDOWS / "intel/OpenCL.dll")]
    compile_c([ROOT / "tests/capture/programs/portable.c"], program, target="windows", flags=flags)
    (tmp_path / "recorder.exe").write_bytes(recorder("windows"))
    done = wine.run(tmp_path / "recorder.exe", program, "crash", cwd=tmp_path)
    assert done.returncode == 0 and "The program crashed (SIGSEGV)" in done.stderr, done.stderr
    assert not program.with_name("OpenCL.dll").exists()
    _, document, recording = convert_recording(tmp_path / "recording.zip", tmp_path / "spec")
    assert document["captured_on"]["platform"] == INTEL.platform
    assert document["observed"] == {"symptom": "crash", "signal": "SIGSEGV"}
    assert "(crashed):\n  [anonymous]+0x" in recording.stacks  # the compiled kernel
