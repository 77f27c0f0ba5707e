"""The executable for ARM boards, under emulation and with a stand-in for the driver."""

import json
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.drivers import need, need_program

SYSTEM_ROOT = Path("/usr/aarch64-linux-gnu")
SPEC = """
timeout: 1
steps: [{flush: queue}]
observed: {symptom: crash, signal: SIGSEGV}
variants: {clean: {steps: [{finish: queue}]}, stuck: {steps: [{call: clEnqueueBarrierWithWaitList}]}}
"""


@pytest.mark.slow
def test_it_judges_a_crash_a_hang_and_a_pass(clrepro, write_spec, tmp_path):
    need(find_spec("ziglang") and (SYSTEM_ROOT / "lib/libc.so.6").exists(), "ziglang and libc6-arm64-cross")
    assert clrepro("export", write_spec(SPEC), "-o", tmp_path / "out", "--exe", "linux-arm64").returncode == 0
    source = Path(__file__).with_name("arm64_driver.c")
    flags = "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-shared", "-fPIC"
    subprocess.run([need_program("clang-15"), *flags, source, "-o", tmp_path / "libOpenCL.so.1"], check=True)
    emulator = [need_program("qemu-aarch64"), "-L", SYSTEM_ROOT, "-E", f"LD_LIBRARY_PATH={tmp_path}"]
    ran = subprocess.run([*emulator, "out/repro-arm64"], cwd=tmp_path, stdin=subprocess.DEVNULL)
    result = json.loads((tmp_path / "repro-result.json").read_bytes())
    assert (ran.returncode, result["machine"]["os"]["architecture"]) == (1, "aarch64"), result
    assert result["failure"]["threads"][0]["functions"][0] == "clFlush"
    assert result["variants"]["stuck"]["failure"]["symptom"] == "hang"
    assert result["variants"]["clean"]["verdict"] == "passed"
