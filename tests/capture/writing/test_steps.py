"""What becomes of an application's calls and data."""

import json
import subprocess

import pytest

from clrepro.plan.lowering import all_steps
from tests.doubles import tracing
from tests.drivers import need_program

PASSED = "The behaviour survived: the replay passed"
RAMP = list(range(64))


def test_a_plain_application_becomes_a_spec_that_reads_well(capture, scenes, pocl):
    captured = capture(scenes, "plain")
    assert captured.document["buffers"] == {
        "sum": {"type": "int", "count": 64, "data": {"fill": 0}},
        "terms": {"type": "int", "count": 64, "data": {"file": "data/terms.bin"}},
    }
    assert captured.steps == [
        {"repeat": 8, "steps": [{"kernel": "add", "args": ["sum", "terms", {"int": 1}], "global": 64}]},
        {"read": "sum", "expect": {"file": "expected/sum.bin"}},
        {"release": "add"},
        {"release": "sum"},
    ]
    assert captured.expected == [[8 * (i + 1) for i in RAMP]]
    assert captured.survival.startswith(PASSED)
    assert captured.document["captured_on"]["platform"] == pocl.platform
    assert captured.device.driver.startswith(pocl.version)


@pytest.mark.parametrize("scene", ["rounds", "maps", "shapes", "svm", "one_argument", "mapped_image"])
def test_the_driver_gets_the_same_calls_from_the_spec(capture, scenes, use_driver, tmp_path, scene):
    tracer = use_driver(tracing(tmp_path))
    subprocess.run([scenes, scene], check=True)
    captured = capture(scenes, scene, verify=False)
    assert captured.replay()["verdict"] == "passed"
    bare, _, replayed = ([_essence(call) for call in calls] for calls in tracer.runs())
    assert replayed == bare
    assert captured.expected


def _essence(call):
    """Without what OpenCL defines as equal: a source's length, and a code that nobody asked for."""
    arguments = {key: value for key, value in call.args.items() if key not in ("errcode_ret", "lengths")}
    if call.function == "clCreateImage":
        arguments["flags"] |= 1  # CL_MEM_READ_WRITE is the default
    return call.function, arguments, call.code, call.made


def test_the_layer_adds_no_call_that_waits_or_flushes(capture, scenes, use_driver, tmp_path):
    tracer = use_driver(tracing(tmp_path))
    subprocess.run([scenes, "late_reads"], check=True)
    capture(scenes, "late_reads", verify=False)
    harmless = ("clGet", "clRetainEvent", "clReleaseEvent")
    bare, layered = (
        [
            (call.function, call.args.get("blocking_read"))
            for call in calls
            if not call.function.startswith(harmless)
        ]
        for calls in tracer.runs()
    )
    assert layered == bare


def test_rounds_fold_though_they_make_objects_and_leak_events(capture, scenes):
    captured = capture(scenes, "rounds", verify=False)
    (loop,) = (step for step in captured.steps if "repeat" in step)
    assert (loop["repeat"], len(loop["steps"])) == (50, 6)
    assert len(list(captured.folder.glob("data/*"))) == 1  # one content, however often it was sent


def test_a_long_capture_streams_its_steps(capture, scenes):
    captured = capture(scenes, "launches", 6000, verify=False)
    assert "steps: steps.jsonl" in (captured.folder / "spec.yaml").read_text()
    lines = (captured.folder / "steps.jsonl").read_text().splitlines()
    assert json.loads(lines[5999]) == {"kernel": "add", "args": ["sum", "terms", {"int": 5999}], "global": 64}
    assert captured.replay()["verdict"] == "passed"


@pytest.mark.parametrize("driver", ["pocl-3.1", "intel"])
def test_a_read_that_does_not_block_is_kept_however_its_end_is_learnt(capture, scenes, use_driver, driver):
    used = use_driver(driver)
    captured = capture(scenes, "late_reads")
    sums = [[way * i + way * (way + 1) // 2 for i in RAMP] for way in range(1, 7)]
    assert captured.expected == [*sums[:2], RAMP, *sums[2:]]
    assert captured.survival.startswith(PASSED)
    assert {"called": "noted", "times": 1, "status": "complete"} in captured.steps
    assert captured.device.driver.startswith(used.version)


def test_writes_through_maps_reach_the_kernel(capture, scenes):
    assert capture(scenes, "maps", verify=False).expected == [[*range(100, 132), *range(200, 232)]]


def test_pixels_pass_through_maps_whatever_a_drivers_pitch(capture, scenes, replay_on):
    captured = capture(scenes, "mapped_image", verify=False)
    assert captured.expected == [[10, 11, 12, 18, 19, 20], [-1 if i == 19 else i for i in RAMP]]
    assert "mapped image" not in captured.caveats
    assert replay_on("intel", captured.folder, device={})["verdict"] == "passed"


def test_kernels_that_were_made_together_go_by_name_and_not_by_the_drivers_order(capture, scenes):
    captured = capture(scenes, "all_kernels")
    assert [step["kernel"] for step in captured.steps if "kernel" in step] == ["first_half"]
    assert "clCreateKernelsInProgram is replaced" in captured.caveats
    assert captured.expected == [[*range(1, 33), *[0] * 32]]
    assert captured.survival.startswith(PASSED)


def test_coarse_svm_is_kept(capture, scenes):
    captured = capture(scenes, "svm", verify=False)
    assert captured.expected == [[3 * i + 5 for i in RAMP], [3 * i for i in range(4, 12)]]
    assert not any("call" in step for step in captured.steps)


@pytest.mark.parametrize(
    ("kind", "caveat"), [("fine", "fine-grained"), ("pointers", "Pointers inside buffers")]
)
def test_a_kernel_whose_data_was_not_kept_is_left_out_and_listed(capture, scenes, kind, caveat):
    captured = capture(scenes, "svm", kind)
    assert caveat in captured.caveats
    assert "Kernels that would run on data or objects that were not kept" in captured.caveats
    assert not any("kernel" in step for step in captured.steps)
    assert captured.survival.startswith(PASSED)


def test_an_extension_call_is_listed(capture, scenes):
    assert "left out: clSetContentSizeBufferPoCL" in capture(scenes, "extension", verify=False).caveats


def test_a_binary_is_kept_for_its_device(capture, scenes):
    captured = capture(scenes, "binary")
    (binary,) = (
        program["binary"] for program in captured.document["programs"].values() if "binary" in program
    )
    assert (captured.folder / binary[captured.device.name]).read_bytes().startswith(b"poclbin")
    assert captured.survival.startswith(PASSED)


def test_spirv_is_kept(capture, scenes, use_driver, tmp_path):
    source, bitcode, module = (tmp_path / f"seven.{suffix}" for suffix in ("cl", "bc", "spv"))
    source.write_text("kernel void seven(global int *out) { out[get_global_id(0)] = 7; }")
    flags = ["-c", "-target", "spir64", "-emit-llvm", "-Xclang", "-no-opaque-pointers"]
    subprocess.run([need_program("clang-15"), *flags, source, "-o", bitcode], check=True)
    subprocess.run([need_program("llvm-spirv-15"), bitcode, "-o", module], check=True)
    use_driver("intel")
    captured = capture(scenes, "module", module)
    assert (
        captured.folder / captured.document["programs"]["seven_program"]["il"]
    ).read_bytes() == module.read_bytes()
    assert captured.expected == [[7] * 64]
    assert captured.survival.startswith(PASSED)


def test_errors_that_the_application_survives_are_accepted(capture, scenes):
    captured = capture(scenes, "errors")
    accepted = [step["returns"] for step in all_steps(captured.steps) if "returns" in step]
    refusals = "INVALID_PROGRAM_EXECUTABLE", "OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY", "INVALID_OPERATION"
    for_a_kernel = ["CL_INVALID_KERNEL_NAME", "CL_SUCCESS", *(f"CL_{name}" for name in refusals)]
    assert accepted == [for_a_kernel, "CL_INVALID_ARG_INDEX"]
    assert "left out: clEnqueueWriteBuffer" in captured.caveats  # 2 GiB from an array of 256 bytes
    assert captured.survival.startswith(PASSED)


def test_a_feature_that_was_tried_and_refused_is_no_bug_on_other_drivers(capture, scenes, replay_on):
    captured = capture(scenes, "probes", verify=False)
    assert "clCreateImage (CL_INVALID_OPERATION)" in captured.caveats
    for driver in ("intel", "rusticl", "oclgrind", "pocl-7.1"):
        result = replay_on(driver, captured.folder, device={})
        assert result["verdict"] == "passed", result["failure"]


@pytest.mark.parametrize("is_absolute", [False, True])
def test_headers_travel_with_the_spec(capture, scenes, tmp_path, monkeypatch, is_absolute):
    home = tmp_path / "project"
    texts = {
        "near.h": "#define NEAR 2",
        "lib/api/outer.h": '#include "../inner.h"',
        "lib/inner.h": "#define INNER 40",
    }
    for name, text in (texts | {"lib/api/secret.h": "never included"}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text + "\n")
    monkeypatch.chdir(home)
    captured = capture(scenes, "includes", f"-I {home if is_absolute else '.'}/lib/api -DX=1", verify=False)
    monkeypatch.chdir(tmp_path)
    home.rename(tmp_path / "gone")
    assert sorted(path.name for path in captured.folder.rglob("*.h")) == ["inner.h", "near.h", "outer.h"]
    assert str(tmp_path) not in (captured.folder / "spec.yaml").read_text()
    assert captured.expected == [[42] * 64]
    assert captured.replay()["verdict"] == "passed"


def test_driver_switches_are_kept_and_other_variables_are_not(capture, scenes, monkeypatch):
    variables = "POCL_MAX_PTHREAD_COUNT=1", "AMD_OCL_BUILD_OPTIONS=-O0", "TOKEN=secret"
    captured = capture("env", *variables, scenes, "plain", verify=False)
    assert captured.document["env"]["POCL_MAX_PTHREAD_COUNT"] == "1"
    assert "AMD_OCL_BUILD_OPTIONS" not in captured.document["env"]
    assert "set them yourself: AMD_OCL_BUILD_OPTIONS=-O0." in captured.caveats
    assert "secret" not in (captured.folder / "spec.yaml").read_text()
