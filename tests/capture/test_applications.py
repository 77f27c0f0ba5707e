"""Programs that were not written for clrepro. benchmarks/capture_piglit.py has all of piglit's."""

import sys
from pathlib import Path

import pytest

from clrepro.plan.lowering import all_steps
from tests.drivers import need, need_program

PASSED = "The behaviour survived: the replay passed"
PIGLIT = Path("/usr/lib/x86_64-linux-gnu/piglit/bin")


@pytest.mark.slow
def test_clpeak(capture):
    captured = capture(need_program("clpeak"), "--kernel-latency")
    assert captured.survival.startswith(PASSED)
    assert max(step.get("repeat", 0) for step in captured.steps) >= 1000
    assert len(list(all_steps(captured.steps))) < 50


def test_a_clblast_product(capture, compiled, use_driver):
    use_driver("oclgrind")  # PoCL takes half a minute to compile this library's kernels
    captured = capture(compiled("gemm", "-lclblast", header="clblast_c.h"))
    assert captured.device.platform == "Oclgrind"
    assert captured.survival.startswith(PASSED)
    assert [len(values) for values in captured.expected] == [24 * 24]


def test_a_clfft_transform(capture, compiled):
    captured = capture(compiled("fft", "-lclFFT", header="clFFT.h"))
    assert captured.survival.startswith(PASSED)
    assert [len(values) for values in captured.expected] == [128]


def test_pyopencl_arrays(capture):
    captured = capture(sys.executable, Path(__file__).with_name("programs") / "arrays.py")
    assert captured.survival.startswith(PASSED)
    assert [len(values) for values in captured.expected] == [1000, 1000]
    assert sys.prefix not in (captured.folder / "spec.yaml").read_text()  # pyopencl adds an -I


@pytest.mark.parametrize(
    "name",
    [
        "create-context",
        "create-context-from-type",
        "enqueue-copy-buffer-rect",
        "link-program",
        "retain_release-kernel",
        "get-device-ids",
    ],
)
def test_piglit(capture, name):
    need((PIGLIT / f"cl-api-{name}").exists(), "piglit")
    assert capture(PIGLIT / f"cl-api-{name}").survival.startswith(PASSED)
