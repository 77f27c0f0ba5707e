"""Applications that use USM, command buffers, and extensions that capture does not know."""

import pytest

from clrepro.plan.lowering import all_steps

QUICKLY = {"with_stacks": False, "with_trivial_kernel": False}


@pytest.fixture(scope="module")
def application(compiled):
    return compiled("extensions")


@pytest.fixture
def captured_on(capture, application, use_driver):
    def captured(driver, scene):
        use_driver(driver)
        made = capture(application, scene, verify=False)
        assert not made.spec.warnings
        return made

    return captured


def test_the_hosts_own_reads_and_writes_of_usm_are_kept(captured_on, replay_on):
    captured = captured_on("pocl-7.1", "usm")
    assert [step["data"] for step in captured.steps if "store" in step][-1] == [0, 2, 3, 40]
    assert captured.expected == [[0, 2, 3, 4], [1, 3, 4, 41]]
    assert replay_on("intel", captured.folder, **QUICKLY)["verdict"] == "passed"


def test_usm_is_checked_only_after_the_wait_that_covers_it(captured_on):
    captured = captured_on("pocl-7.1", "early")
    assert captured.steps[-2] == {"finish": "queue"}
    assert captured.expected == [[1, 1, 1, 1]]


def test_values_that_a_replay_need_not_give_are_not_checked(capture, application, use_driver):
    use_driver("pocl-7.1")
    assert capture(application, "unseen").expected == []


def test_usm_that_holds_a_pointer_is_left_out_with_its_kernel(captured_on):
    captured = captured_on("pocl-7.1", "pointers")
    assert sum("kernel" in step for step in captured.steps) == 1
    assert captured.expected == [[1, 1, 1, 1]]
    assert "Pointers inside" in captured.caveats


def test_a_command_buffer_of_an_older_revision_runs_on_a_newer(captured_on, replay_on):
    captured = captured_on("pocl-3.1", "older")
    assert captured.expected == [[8, 8, 7, 7]]
    assert replay_on("pocl-7.1", captured.folder, **QUICKLY)["verdict"] == "passed"


def test_a_command_buffer_of_a_newer_revision_shows_the_fault_of_an_older(captured_on, replay_on):
    captured = captured_on("pocl-7.1", "newer")
    assert replay_on("pocl-6.0", captured.folder, **QUICKLY)["verdict"] == "passed"
    result = replay_on("pocl-3.1", captured.folder, **QUICKLY)
    assert (result["verdict"], result["failure"]["call"]) == ("reproduced", "clFinalizeCommandBufferKHR")


def test_a_command_buffer_with_an_unknown_command_is_not_run(captured_on):
    captured = captured_on("pocl-6.0", "unknown-recorded")
    assert "clEnqueueCommandBufferKHR" not in [step.get("call") for step in captured.steps]
    assert captured.expected == []


def test_an_unknown_command_corrupts_nothing_else(captured_on):
    captured = captured_on("pocl-7.1", "unknown")
    assert "left out: clEnqueueSVMMemcpyRectPOCL" in captured.caveats
    assert any("kernel" in step for step in all_steps(captured.steps))
    assert captured.replay()["verdict"] == "passed"
