"""Each way in which a run can end, with faults injected into a real driver."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

from clrepro.machine.differences import between_facts
from clrepro.machine.facts import listing_of
from clrepro.results.result import Result
from tests.doubles import Fault, simulated_amd, tracing
from tests.drivers import need_driver
from tests.export.programs import assert_agrees, export

SPEC = r"""
clrepro: 1
title: Many ways to fail
programs:
  main: {code: 'kernel void k(global int *x) { printf("b\na%d\n", ++*x); }'}
queues: {q0: {}, q1: {}}
buffers:
  x: {type: int, data: [0]}
steps:
  - id: rounds
    repeat: 2
    steps:
      - {marker: q0}
      - {flush: [q0, q1], timeout: 1}
  - {repeat: 2, steps: [{kernel: k, args: [x], global: 1}]}
  - {id: total, read: x, expect: [2], blocking: false}
expected: {stdout: "a1\r\na2\nb\nb", stdout_order: any}
observed:
  - {symptom: [hang, error], step: rounds, call: clFlush}
  - {symptom: crash, signal: SIGSEGV}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ways")
    (folder / "spec.yaml").write_text(SPEC)
    return export(folder, folder / "out")


@contextmanager
def hanging(program, folder, timeout):
    """Starts the program, and yields it and its worker once that is in a call which never returns."""
    tracer = tracing(folder, faults=[Fault("clFlush", "hang")])
    (folder / "tmp").mkdir()
    env = os.environ | tracer.loader_env | {"TMPDIR": str(folder / "tmp")}
    command = ["env", "--default-signal=HUP", program.folder / "a.out", "--timeout", timeout]
    with subprocess.Popen(command, cwd=folder, env=env) as supervisor:
        while supervisor.poll() is None and not any(
            calls[-1].function == "clFlush" for calls in tracer.runs()
        ):
            time.sleep(0.02)
        (worker,) = psutil.Process(supervisor.pid).children()
        yield supervisor, worker


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (Fault("clRetainEvent", "crash"), "passed"),
        (Fault("clFlush", "hang", nth=4), "reproduced"),
        (Fault("clFlush", "CL_OUT_OF_RESOURCES", nth=2), "reproduced"),
        (Fault("clFlush", "crash"), "reproduced"),
        (Fault("clFlush", "abort"), "different"),
        (Fault("clFlush", "exit"), "different"),
        (Fault("clEnqueueNDRangeKernel", "CL_OUT_OF_RESOURCES"), "different"),
        (Fault("clGetDeviceIDs", "crash"), "skipped"),
    ],
    ids=str,
)
def test_a_fault(program, replay_on, fault, verdict):
    assert assert_agrees(program, replay_on, "pocl-3.1", faults=[fault])["verdict"] == verdict


@pytest.mark.slow
def test_a_driver_that_fails_a_trivial_kernel_too(program, replay_on):
    faults = [Fault("clEnqueueReadBuffer", "crash")]
    result = assert_agrees(program, replay_on, "pocl-3.1", faults=faults, with_trivial_kernel=True)
    assert "even a trivial kernel fails" in result["reason"]


@pytest.mark.parametrize(
    ("faults", "verdict"),
    [
        ([Fault("clBuildProgram", "CL_BUILD_PROGRAM_FAILURE")], "skipped"),
        ([Fault("clEnqueueNDRangeKernel", "crash")], "reproduced"),
    ],
)
def test_a_failed_build_counts_only_if_a_trivial_one_works(write_spec, replay_on, tmp_path, faults, verdict):
    broken = export(write_spec("programs: {main: {code: nonsense}}"), tmp_path / "out")
    driver = tracing(tmp_path, faults=faults)
    for result in (broken.run(driver).result, replay_on(driver, broken.spec)):
        assert result["verdict"] == verdict
        assert ("its compiler does not work here" in result.get("reason", "")) == (verdict == "skipped")


def test_a_required_function_that_the_driver_leaves_null_is_a_crash(program, tmp_path):
    ran = program.run(tracing(tmp_path, missing=["clEnqueueMarkerWithWaitList"]))
    failure = program.merged(ran.result)["failure"]
    assert (ran.status, failure["signal"], failure["call"]) == (1, "SIGSEGV", "clEnqueueMarkerWithWaitList")


@pytest.mark.parametrize(
    ("driver", "step"),
    [
        ("pocl-3.1", "{call: clSetCommandQueueProperty, args: {enable: 1}}"),  # removed in OpenCL 1.1
        ("oclgrind", "{call: clGetHostTimer}"),  # from OpenCL 2.1 on
    ],
)
def test_a_function_that_the_drivers_version_does_not_require(write_spec, tmp_path, driver, step):
    function = re.search(r"cl\w+", step)[0]
    program = export(write_spec(f"steps: [{step}]"), tmp_path / "out")
    ran = program.run(tracing(tmp_path, driver, missing=[function]))
    assert (ran.status, ran.result["reason"]) == (125, f"the driver lacks {function}")


def test_opencl_c_is_what_the_device_lists(write_spec, tmp_path):
    spec = write_spec("""
        requires: {opencl_c: "3.0"}
        steps: [{query: CL_DEVICE_OPENCL_C_VERSION, expect: {contains: "1.2"}}]
        variants: {later: {requires: {opencl_c: "2.0"}}}
    """)
    result = export(spec, tmp_path / "out").run(need_driver("pocl-7.1")).result
    assert result["verdict"] == "passed"
    assert re.search(r"OpenCL C 2.0 .* and lists .*1.2, 3.0", result["variants"]["later"]["reason"])


@pytest.mark.slow
def test_time_during_which_the_worker_is_stopped_is_no_hang(program, tmp_path):
    """The call hangs, so the program ends as soon as its clock has run."""
    with hanging(program, tmp_path, "2") as (supervisor, worker):
        worker.suspend()
        with pytest.raises(subprocess.TimeoutExpired):
            supervisor.wait(3)
        assert worker.status() == psutil.STATUS_STOPPED
        worker.resume()
    assert supervisor.returncode == 1


def test_operations_keep_their_numbers_past_branches(write_spec, replay_on, tmp_path):
    spec = write_spec("""
        buffers: {x: {type: int, data: [0]}}
        steps:
          - {call: clCreateCommandQueue, args: {properties: 1024}, result: refused, returns: [0, -30, -35]}
          - {map: x, offset: 9, count: 1, flags: read, expect: [0], returns: [CL_SUCCESS, CL_INVALID_VALUE]}
          - {read: x, expect: [0], returns: [CL_SUCCESS, CL_INVALID_VALUE]}
          - {call: clCreateCommandQueue, result: last}
    """)
    program = export(spec, tmp_path / "out")
    assert "OPERATION(" in (program.folder / "repro.c").read_text()
    for fault in (Fault("clEnqueueReadBuffer", "abort"), Fault("clFinish", "CL_OUT_OF_RESOURCES", nth=2)):
        failure = assert_agrees(program, replay_on, "pocl-3.1", faults=[fault])["failure"]
        assert failure["call"] == fault.function


def test_a_crash_at_the_exit_comes_before_a_deferred_mismatch(write_spec, replay_on, tmp_path):
    spec = write_spec(
        "buffers: {x: {type: int, data: [0]}}\nsteps: [{read: x, expect: [1], blocking: false}]"
    )
    program = export(spec, tmp_path / "out")
    assert assert_agrees(program, replay_on, "pocl-3.1")["failure"]["step"] == "#1"
    crashed = assert_agrees(program, replay_on, "pocl-3.1", faults=[Fault("exit", "crash")])
    assert (crashed["failure"]["step"], crashed["failure"]["signal"]) == ("exit", "SIGSEGV")


@pytest.mark.parametrize("effect", ["hang", "crash"])
def test_the_stack_leads_into_the_driver(program, tmp_path, effect):
    ran = program.run(tracing(tmp_path, faults=[Fault("clFlush", effect)]))
    assert any(
        frame.startswith("libtracing.so+0x") for frame in program.merged(ran.result)["failure"]["stack"]
    )


@pytest.mark.slow
def test_variants_expected_values_and_signatures(write_spec, replay_on, tmp_path):
    spec = write_spec(
        r"""
        attempts: 2
        intended: [vacuous]
        programs:
          main: {code: 'kernel void k(global int *x) { *x += TERM; printf("\xff\n"); }', options: -DTERM=1}
        buffers: {x: {type: int, data: [0]}}
        steps:
          - id: rounds
            repeat: 2
            steps:
              - {kernel: k, args: [x], global: 1}
              - {id: sum, read: x, expect: {variant: reference}}
        expected: {stdout: "\\xff\n\\xff\n"}
        observed: [{got: [5]}, {symptom: build-failure, message: nowhere}, {symptom: wrong-output}]
        variants:
          reference: {control: true}
          five: {programs: {main: {options: -DTERM=5}}}
          six: {control: true, programs: {main: {options: -DTERM=6}}}
          shorter: {steps: {rounds: {repeat: 1}}}
          longer: {steps: {rounds: {repeat: 3}}}
          broken: {attempts: 1, programs: {main: {options: -DTERM=nowhere}}}
          silent: {expected: {stdout: ""}}
          foreign: {env: {LD_DEBUG: files}}
          conditional: {setup: [the moon is full]}
          elsewhere: {device: {type: gpu}}
          demanding: {requires: {extensions: [cl_none]}}
        """
    )
    program = export(spec, tmp_path / "out")
    result = assert_agrees(program, replay_on, "intel", "--attempts=1", attempts=1)
    verdicts = {name: variant["verdict"] for name, variant in result["variants"].items()}
    judged = {"reference": "passed", "five": "reproduced", "six": "different", "broken": "reproduced"}
    assert verdicts == dict.fromkeys(verdicts, "skipped") | judged | {"silent": "reproduced"}
    assert any("The control 'six' failed" in note for note in result["notes"])

    debugged = program.run(need_driver("intel"), "--in-process=five")
    assert (debugged.status, debugged.result) == (1, None)


def test_env_is_applied_once_allowed(write_spec, replay_on, tmp_path):
    spec = write_spec(
        """
        env: {POCL_MAX_PTHREAD_COUNT: "3", UNHEARD_OF: x}
        attempts: 2
        steps: [{query: CL_DEVICE_MAX_COMPUTE_UNITS, expect: 3}]
        variants: {fewer: {env: {POCL_MAX_PTHREAD_COUNT: "1"}}}
        """
    )
    program = export(spec, tmp_path / "out")
    assert "--allow-env UNHEARD_OF" in assert_agrees(program, replay_on, "pocl-3.1")["reason"]
    allowed = frozenset({"UNHEARD_OF"})
    result = assert_agrees(program, replay_on, "pocl-3.1", "--allow-env", *allowed, allow_env=allowed)
    assert result["attempts"]["passed"] == 2
    assert result["variants"]["fewer"]["failure"]["answer"]["actual"] == "1"


@pytest.mark.parametrize(
    ("option", "selector", "name"),
    [
        ("index=1", {"index": 1}, "gfx900"),
        ("platform=Advanced Micro Devices, Inc, name=GFX900", {"name": "gfx900"}, "gfx900"),
        ("name=gfx90", {"name": "gfx90"}, None),
    ],
)
def test_the_device_option(program, replay_on, option, selector, name):
    driver = simulated_amd(["Hawaii", "gfx900"])
    result = assert_agrees(program, replay_on, driver, "--device", option, device=selector)
    assert (result["device"] or {}).get("name") == name


def test_in_process_makes_the_calls_itself(program, tmp_path):
    assert program.run(need_driver("pocl-3.1"), "--in-process").status == 0
    crashing = tracing(tmp_path, faults=[Fault("clFlush", "crash")])
    assert program.run(crashing, "--in-process", env={"TMPDIR": str(tmp_path)}).status == -signal.SIGSEGV
    assert len(crashing.processes()) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["--fast"],
        ["--attempts", "0"],
        ["--timeout"],
        ["--device", "gpu"],
        ["--in-process=x"],
        ["--result", "/a/b"],
    ],
)
def test_bad_usage(program, arguments):
    ran = program.run(need_driver("pocl-3.1"), *arguments)
    assert (ran.status, ran.result) == (2, None)
    assert ran.stderr.startswith("error: ")


def test_an_edited_kernel_gives_a_verdict_but_no_result(write_spec, tmp_path):
    program = export(write_spec("programs: {main: {code: 'kernel void k() {}'}}"), tmp_path / "out")
    (program.folder / "main.cl").write_text("kernel void k() { no longer C, and longer }")
    ran = program.run(need_driver("pocl-3.1"))
    assert (ran.status, ran.result) == (1, None)
    assert "main.cl has changed" in ran.stdout


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupted_run_leaves_a_note_and_no_worker(program, tmp_path, interruption):
    with hanging(program, tmp_path, "300") as (supervisor, worker):
        supervisor.send_signal(interruption)
    assert (supervisor.returncode, worker.is_running()) == (128 + interruption, False)
    assert not list((tmp_path / "tmp").iterdir())
    result = Result.from_json(json.loads((tmp_path / "repro-result.json").read_text()))
    assert result.reason.endswith("never finished: the program was interrupted") and not result.frozen_attempt


def test_the_result_replaces_only_an_earlier_result(program, tmp_path):
    path, driver = tmp_path / "result.json", need_driver("pocl-3.1")
    assert [program.run(driver, "--result", path).status for _ in range(2)] == [0, 0]
    path.write_text('{"clrepro": 1, "title": "A spec"}')
    ran = program.run(driver, "--result", path)
    assert (ran.status, "exists and is no result" in ran.stderr, "A spec" in path.read_text()) == (
        2,
        True,
        True,
    )


def test_the_result_has_the_machine_and_nothing_private(write_spec, tmp_path):
    home = tmp_path / "alexandra"
    spec = write_spec(f"programs: {{main: {{code: '#error {home}/x /scratch/alexandra/y'}}}}")
    ran = export(spec, home / "out").run(
        need_driver("pocl-3.1"), env={"HOME": str(home), "LOGNAME": "alexandra"}
    )
    assert "~/x /scratch/<user>/y" in ran.result["failure"]["build_log"]
    assert "alexandra" not in str(ran.result)
    (platform,) = ran.result["machine"]["platforms"]
    assert platform["devices"][0]["info"]["CL_DRIVER_VERSION"] == "3.1+debian"
    assert "libpocl" in ran.result["driver"]["library"]


@pytest.mark.parametrize("driver", ["pocl-3.1", "pocl-7.1", "intel", "rusticl", "oclgrind"])
def test_its_device_does_not_differ_from_the_one_in_replays_record(replay_on, write_spec, tmp_path, driver):
    spec = write_spec("steps: [{finish: queue}]")
    exported = export(spec, tmp_path / "out").run(need_driver(driver)).result["machine"]
    replayed = replay_on(driver, spec, with_machine=True)["machine"]
    (device,) = listing_of(exported).devices
    (twin,) = {
        str(other): other for other in listing_of(replayed).devices if str(other) == str(device)
    }.values()
    assert device["CL_DEVICE_OPENCL_C_ALL_VERSIONS"].startswith("OpenCL C ")
    found = between_facts(device.facts, twin.facts, absence_counts=False)
    varying = ("CL_DEVICE_MAX_CLOCK_FREQUENCY", "CL_DEVICE_GLOBAL_MEM_SIZE")
    assert [difference for difference in found if difference.subject not in varying] == []
