"""Threads and callbacks, from an application to a spec."""

import pytest

from clrepro.plan.lowering import all_steps
from clrepro.plan.one_thread import ONE_THREAD, in_one_thread


@pytest.fixture(scope="module")
def concurrent(compiled):
    return compiled("concurrent")


@pytest.fixture(autouse=True)
def _warm_cache(monkeypatch):
    monkeypatch.setenv("POCL_KERNEL_CACHE", "1")


def having(captured, key):
    return [step for step in all_steps(captured.steps) if key in step]


def assert_valid(captured):
    spec = captured.spec
    assert [spec.findings(run, plan) for run, plan in spec.plans.items()] == [[]] * len(spec.plans)
    assert "variants" not in captured.document or not spec.plans[ONE_THREAD].is_concurrent


def test_independent_threads_run_together(capture, concurrent):
    captured = capture(concurrent, "apart", verify=False)
    (step,) = having(captured, "threads")
    assert [[inner.get("repeat") for inner in body] for body in step["threads"]] == [
        [None, None, 8, None]
    ] * 3
    assert len(captured.expected) == 3
    assert captured.spec.runs[ONE_THREAD]["steps"] == in_one_thread(captured.spec).document["steps"]
    assert_valid(captured)


@pytest.mark.parametrize(("scene", "reads"), [("locked", 1), ("relay", 8)])
def test_the_order_that_locks_imposed_is_kept(capture, concurrent, scene, reads):
    captured = capture(concurrent, scene, verify=False)
    assert len(captured.expected) == reads
    for step in having(captured, "threads"):
        assert sum(any("kernel" in inner for inner in all_steps(body)) for body in step["threads"]) <= 1
    assert "one at a time" in captured.caveats
    assert_valid(captured)


def test_a_callback_keeps_its_calls(capture, concurrent):
    captured = capture(concurrent, "follow_up", verify=False)
    (loop,), (callback,) = having(captured, "repeat"), having(captured, "callback")
    assert [next(iter(step)) for step in callback["steps"]] == ["kernel", "flush", "release"]
    assert [next(iter(step)) for step in loop["steps"]] == ["kernel", "callback", "flush", "called", "finish"]
    assert_valid(captured)
    assert captured.replay()["verdict"] == "passed"


def test_calls_that_a_lock_held_up_leave_their_callback(capture, concurrent):
    captured = capture(concurrent, "held_up", verify=False)
    assert "steps" not in having(captured, "callback")[0]
    assert [step["args"][1] for step in having(captured, "args")] == [{"int": 1}, {"int": 2}]
    assert "made by the main thread instead" in captured.caveats
    assert_valid(captured)


def test_callbacks_that_only_tidy_up_need_no_compiler(capture, concurrent):
    captured = capture(concurrent, "tidy", verify=False)
    assert not captured.spec.plans[None].is_concurrent
    assert "Callbacks are not replayed (clSetEventCallback)" in captured.caveats


def test_a_destructor_is_expected_only_once_nothing_can_hold_its_buffer(capture, concurrent):
    captured = capture(concurrent, "destructors", verify=False)
    # One buffer is never released, and the kernel still has the last of the others as its argument.
    assert (len(having(captured, "callback")), len(having(captured, "called"))) == (9, 7)
    assert_valid(captured)


def test_a_callback_that_the_driver_lost_is_expected_all_the_same(capture, concurrent):
    captured = capture(concurrent, "failure", verify=False)
    assert having(captured, "called") == [{"called": "noted", "times": 1, "status": -42, "timeout": 5}]


def test_threads_that_make_the_first_calls_stay_first(capture, concurrent, use_driver):
    use_driver("oclgrind")  # PoCL has this very fault
    captured = capture(concurrent, "first", verify=False)
    (step,) = captured.steps
    calls = [[inner["call"] for inner in body] for body in step["threads"]]
    assert calls == [["clGetDeviceIDs", "clCreateContext"]] * 3
    assert captured.document["context"] is False
    assert_valid(captured)
