"""How threads, callbacks, `called`, `time` and `leak` are lowered, and what is refused."""

import pytest

from clrepro.plan import ops
from clrepro.plan.check import check
from clrepro.plan.listing import listing
from clrepro.results.checked import Checked
from clrepro.results.driver_caches import needs_cold_caches
from clrepro.run.executor_choice import needs_c, prefers_c
from clrepro.spec.draft import draft_at
from clrepro.spec.problems import SpecError

HEAD = """
programs: {main: {code: "kernel void bump(global int *p) { p[get_global_id(0)] += 1; }"}}
queues: {queue: {}, other: {}}
buffers: {a: {type: int, count: 4, data: {fill: 0}}, b: {type: int, count: 4, data: {fill: 0}}}
"""
BUMP, FINISH = "{kernel: bump, args: [a], global: 1}", "{finish: queue}"
MARKED = "{marker: queue, event: marked}"


@pytest.fixture
def checked(write_spec):
    def run(*steps, more=""):
        return check(draft_at(write_spec(f"{HEAD}{more}\nsteps: [{', '.join(steps)}]")))

    return run


def operations(spec, kind):
    return [op for _, op in ops.walk(spec.plans[None].steps) if isinstance(op, kind)]


def calls(spec, function):
    return [op for op in operations(spec, ops.Call) if op.function == function]


def test_each_thread_sets_the_arguments_of_a_kernel_of_its_own(checked):
    spec = checked(BUMP, f"{{threads: 3, steps: [{BUMP}]}}", BUMP)
    before, *inside, after = (call.args[0].name for call in calls(spec, "clSetKernelArg"))
    assert before == after
    assert len({before, *inside}) == 4
    assert {call.result for call in calls(spec, "clCreateKernel")} == {before, *inside}


def test_threads_share_a_kernel_whose_arguments_they_leave_alone(checked):
    spec = checked(BUMP, "{threads: 2, steps: [{kernel: bump, global: 1}]}")
    assert len({call.args[1] for call in calls(spec, "clEnqueueNDRangeKernel")}) == 1


def test_threads_have_their_own_objects_and_memory(checked):
    own = "{create: b}, {create: other}, {read: b, queue: other, event: done, expect: {fill: 0}}"
    spec = checked(f"{{threads: 2, steps: [{own}]}}")
    first, second = calls(spec, "clEnqueueReadBuffer")
    assert all(first.args[at] != second.args[at] for at in (0, 1, 5, 8))
    assert len({check.key for check in operations(spec, ops.Check)}) == 2
    finished = {call.args[0] for call in calls(spec, "clFinish")}
    assert finished == {ops.Variable("queue"), first.args[0], second.args[0]}


def test_what_one_thread_alone_has_made_outlives_the_step(checked):
    spec = checked(f"{{threads: [[{MARKED}, {{create: b}}], [{FINISH}]]}}", "{wait: marked}", "{read: b}")
    assert calls(spec, "clWaitForEvents")[0].args[1].items == (ops.Variable("marked"),)


def test_a_callback_in_a_loop_captures_what_it_reads_and_owns_what_it_makes(checked):
    inner = "{marker: queue, after: marked, event: next}, {release: next}"
    spec = checked(f"{{repeat: 5, steps: [{MARKED}, {{callback: noted, of: marked, steps: [{inner}]}}]}}")
    (callback,) = operations(spec, ops.Callback)
    assert set(callback.captured) == {"queue", "marked"}
    assert callback.own == ("next@noted",)


def test_called_counts_the_registrations_of_its_own_round(checked):
    register = f"{{repeat: 3, steps: [{MARKED}, {{callback: noted, of: marked}}]}}"
    spec = checked(f"{{repeat: 5, steps: [{register}, {FINISH}, {{called: noted}}]}}", "{called: noted}")
    assert [(op.registrations, op.times) for op in operations(spec, ops.Called)] == [(3, 3), (15, 15)]
    assert Checked.of(spec).callbacks == 6


def test_a_variant_patches_a_step_inside_threads(checked):
    patch = "variants: {idle: {steps: {work: null}}}"
    spec = checked(f"{{threads: [[{FINISH}], [{{id: work, flush: queue}}]]}}", more=patch)
    assert "clFlush" in "\n".join(listing(spec.plans[None].steps))
    assert "clFlush" not in "\n".join(listing(spec.plans["idle"].steps))


TIMED = f"repeat: 9, steps: [{BUMP}, {FINISH}]"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([f"{{threads: 2, steps: [{MARKED}]}}", "{wait: marked}"], "it is a thread's own"),
        ([f"{{threads: [[{MARKED}], [{{wait: marked}}]]}}"], "no event is named 'marked'"),
        (["{threads: 2}"], "a number with 'steps' beside it"),
        ([f"{{threads: [[{FINISH}]], steps: [{FINISH}]}}"], "a number with 'steps' beside it"),
        ([f"{{threads: [{FINISH}]}}"], "must be a list"),
        ([f"{{threads: 65, steps: [{FINISH}]}}"], "64"),
        ([f"{{threads: 2, steps: [{{threads: 2, steps: [{FINISH}]}}]}}"], "a thread cannot start threads"),
        (["{callback: noted, of: queue}"], "'queue' is no object but a queue|is no event"),
        (["{callback: gone, of: a, status: running}"], "only an event's callback has a 'status'"),
        (["{callback: gone, of: a}", "{called: gone, status: 0}"], "only an event's callback"),
        ([MARKED, "{callback: noted, of: marked}", "{called: notes}"], "did you mean 'noted'"),
        ([MARKED, "{callback: noted, of: marked}", "{called: noted, status: done}"], "a status is a number"),
        ([MARKED, "{callback: noted, of: marked, steps: [{called: noted}]}"], "must not wait"),
        ([f"{{{TIMED}, time: {{at_most: 3}}}}"], "'time' is one of"),
        ([f"{{{TIMED}, time: {{at_most: 3, of: later}}}}", f"{{id: later, {TIMED}}}"], "no earlier step"),
        (
            ["{repeat: 2, time: {at_most: 3, of: part}, steps: [{id: part, finish: queue}]}"],
            "no earlier step",
        ),
        ([f"{{{TIMED}, time: {{at_most: 3, variant: old}}}}"], "no variant is named 'old'"),
        (["{threads: 2, steps: [{finish: queue, time: {seconds: 1}}]}"], "cannot be inside a thread"),
        ([f"{{repeat: 5, leak: {{at_most: 1}}, steps: [{FINISH}]}}"], "at least 9"),
    ],
)
def test_a_misuse_is_refused(checked, steps, message):
    with pytest.raises(SpecError, match=message):
        checked(*steps)


@pytest.mark.parametrize(
    ("steps", "warning"),
    [
        (f"{MARKED}, {FINISH}", "every round makes 'marked' anew and does not release it"),
        (f"{{create: b}}, {FINISH}", "every round makes 'b' anew"),
        (f"{{map: a}}, {FINISH}", "every round makes an object anew"),
        (BUMP, "no round waits for this command"),
        (f"{BUMP}, {{finish: other}}", "no round waits for this command"),
        ("{callback: gone, of: a}", "every round adds to what 'a' holds"),
        (f"{MARKED}, {{wait: marked}}, {{release: marked}}", None),
        (f"{{create: b}}, {{callback: gone, of: b}}, {{release: b}}, {BUMP}, {FINISH}", None),
        (f"{{map: a}}, {{unmap: a}}, {FINISH}", None),
        ("{write: a, data: {fill: 1}}", None),
    ],
)
def test_a_loop_that_grows_by_itself_is_found(checked, steps, warning):
    spec = checked(f"{{repeat: 900, leak: {{at_most: 100}}, steps: [{steps}]}}")
    found = [finding for finding in spec.findings(None, spec.plans[None]) if "leak" in finding.symptoms]
    assert [warning in finding.message for finding in found] == ([True] if warning else [])


def test_timing_an_enqueue_alone_draws_a_warning(checked):
    (warning,) = checked("{kernel: bump, args: [a], global: 1, time: {seconds: 1}}").warnings
    assert "only their enqueueing is timed" in warning


def test_a_time_that_is_compared_with_a_twin_is_vacuous(checked):
    spec = checked(f"{{{TIMED}, time: {{at_most: 3, variant: twin}}}}", more="variants: {twin: {}}")
    assert [finding.kind for finding in spec.vacuity(None)] == ["vacuous"]


@pytest.mark.parametrize(
    ("step", "is_cold"),
    [
        ("{build: main, time: {seconds: 9}}", True),
        (f"{{repeat: 1, steps: [{BUMP}, {FINISH}], time: {{seconds: 9}}}}", True),
        (f"{{{TIMED}, time: {{seconds: 9}}}}", False),
    ],
)
def test_a_compiler_is_timed_without_its_cache(checked, step, is_cold):
    spec = checked(step)
    assert needs_cold_caches(spec.document, spec.plans[None], is_warm_allowed=True) == is_cold


@pytest.mark.parametrize(
    ("step", "needs", "prefers"),
    [
        (f"{{repeat: 100, steps: [{BUMP}]}}", False, False),
        (f"{{repeat: 200, steps: [{{repeat: 200, steps: [{BUMP}]}}]}}", False, True),
        ("{callback: gone, of: a}", True, False),
    ],
)
def test_the_choice_of_executor(checked, step, needs, prefers):
    plan = checked(step).plans[None]
    assert (needs_c(plan), prefers_c(plan)) == (needs, prefers)
