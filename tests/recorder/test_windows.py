"""The recorder for Windows, under Wine. benchmarks/recorder_road.py goes the whole road with it."""

import re
import shutil
from importlib.util import find_spec

from clrepro.capture.session import convert_recording
from clrepro.native import compile_c
from clrepro.recorder.build import recorder
from tests.drivers import ROOT, need
from tests.wine import INTEL, WINDOWS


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
    assert re.search(r"(?s)\(crashed\):.*portable\.exe\+0x", recording.stacks)
