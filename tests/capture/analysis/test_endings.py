"""Hangs, crashes, kills, threads and child processes."""

import shlex
import subprocess

import psutil
import pytest

from tests.doubles import Fault, tracing

PASSED = "The behaviour survived: the replay passed"
RAMP = list(range(64))
TIMEOUT = 5  # room for the application to start on a loaded machine


@pytest.fixture
def warm(scenes):
    """Builds once without a clock, so that the driver's cache has the program."""
    subprocess.run([scenes, "plain"], check=True)


@pytest.mark.slow
def test_a_call_that_outlasts_the_timeout_becomes_a_hang(capture, scenes, warm):
    captured = capture(scenes, "gated", "never", timeout=TIMEOUT)
    assert captured.document["observed"] == {"symptom": "hang", "call": "clFinish"}
    assert captured.steps[-1]["id"] == "hangs"
    assert "the spec itself explains the hang" in captured.survival  # no driver is at fault for this one
    assert captured.steps[-1]["timeout"] >= 10
    assert not psutil.Process().children(recursive=True)


@pytest.mark.slow
def test_polling_for_ever_is_a_hang_too(capture, scenes, warm):
    captured = capture(scenes, "gated", "polled", timeout=TIMEOUT, verify=False)
    assert captured.document["observed"] == {"symptom": "hang", "call": "clWaitForEvents"}
    assert "a correct driver hangs too" in captured.caveats


@pytest.mark.slow
def test_an_application_that_is_merely_stopped_has_no_symptom(capture, scenes, warm):
    captured = capture(scenes, "endless", timeout=TIMEOUT)
    assert "observed" not in captured.document
    assert captured.survival.startswith(PASSED)


@pytest.mark.parametrize("moment", ["waiting", "asleep"])
def test_a_crash_in_a_kernel_names_no_call(capture, scenes, moment):
    captured = capture(scenes, "crash", moment)
    assert captured.document["observed"] == {"symptom": "crash", "signal": "SIGSEGV"}
    assert captured.survival == "The behaviour survived: the replay shows the same crash."


def test_a_crash_with_nothing_under_way_names_its_call(capture, scenes, use_driver, tmp_path):
    use_driver(tracing(tmp_path, faults=[Fault("clBuildProgram", "abort")]))
    captured = capture(scenes, "plain")
    assert captured.document["observed"] == {
        "symptom": "crash",
        "signal": "SIGABRT",
        "call": "clBuildProgram",
    }
    assert captured.survival == "The behaviour survived: the replay shows the same crash."


def test_an_error_that_the_application_gives_up_on_is_observed(capture, scenes, use_driver, tmp_path):
    use_driver(tracing(tmp_path, faults=[Fault("clEnqueueFillBuffer", "CL_OUT_OF_RESOURCES")]))
    captured = capture(scenes, "shapes")
    assert captured.document["observed"] == {
        "symptom": "error",
        "step": "fails",
        "error": "CL_OUT_OF_RESOURCES",
    }
    assert captured.survival == "The behaviour survived: the replay shows the same error."
    use_driver("pocl-3.1")
    assert captured.replay()["verdict"] == "passed"


def test_a_failed_build_is_observed(capture, scenes):
    survival = capture(scenes, "broken_build").survival
    assert survival == "The behaviour survived: the replay shows the same build-failure."


def test_a_kill_loses_no_call(capture, scenes):
    assert capture(scenes, "killed", verify=False).steps == capture(scenes, "plain", verify=False).steps


def test_a_user_event_does_not_deadlock_the_capture(capture, scenes):
    captured = capture(scenes, "gated")
    assert captured.expected == [[i + 1 for i in RAMP]]
    assert captured.survival.startswith(PASSED)


@pytest.mark.parametrize("wait", ["read", "finish"])
def test_a_wait_for_another_thread_runs_together_with_its_signal(capture, scenes, wait):
    captured = capture(scenes, "threads", wait)
    assert captured.expected[-1] == [2 * i + 1001 for i in RAMP]
    assert captured.survival.startswith(PASSED)
    assert sum("threads" in step for step in captured.steps) == 1
    assert list(captured.document["variants"]) == ["one-thread"]


def test_threads_that_reuse_each_others_handles_keep_their_own_data(capture, scenes):
    captured = capture(scenes, "crowd", verify=False)
    assert sorted(captured.expected) == [[round_, seed, 0, 0] for round_ in range(100) for seed in range(4)]
    assert captured.spec.warnings == []


@pytest.mark.parametrize("script", ["{0} plain forked", "({0} plain; true) &"])
def test_a_child_process_is_followed(capture, scenes, script):
    captured = capture("sh", "-c", script.format(shlex.quote(scenes)), verify=False)
    assert captured.expected == [[8 * (i + 1) for i in RAMP]]


def test_several_processes_share_a_spec_and_the_one_that_crashed_comes_last(capture, scenes):
    captured = capture("sh", "-c", "{0} plain; {0} crash; exit $?".format(shlex.quote(scenes)))
    assert captured.expected == [[8 * (i + 1) for i in RAMP]]
    assert "Several processes" in captured.caveats
    assert captured.survival == "The behaviour survived: the replay shows the same crash."


def test_a_crash_of_the_applications_own_does_not_survive_and_the_spec_says_so(capture, scenes):
    captured = capture(scenes, "killed", "aborted")
    assert captured.survival.startswith("The behaviour did not survive: the replay shows no crash")
    assert captured.survival in captured.caveats
    assert "outside any OpenCL call" in captured.caveats


@pytest.mark.slow
def test_a_sound_driver_may_refuse_a_wait_that_hung_behind_a_failed_event(capture, compiled, replay_on):
    captured = capture(compiled("failed_event"), timeout=TIMEOUT, verify=False)
    assert captured.document["observed"] == {"symptom": "hang", "call": "clWaitForEvents"}
    assert replay_on("intel", captured.folder, device={})["verdict"] == "passed"
