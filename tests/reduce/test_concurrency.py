"""What keeps a spec with threads, callbacks or measurements valid while it shrinks."""

import pytest

from clrepro.reduce import concurrency, steps
from clrepro.reduce.candidate import TAG, without_keys
from clrepro.reduce.measurements import Margin
from clrepro.reduce.reduction import Reduction
from clrepro.results.measurement import Measurement, Quantity
from tests.reduce.test_reduction import BUMP, READ, dropping, reducing, refusal  # noqa: F401

FILL = "{fill_buffer: b, value: 1}"


@pytest.fixture
def shrunk(monkeypatch):
    """Applies passes as if each valid candidate had the bug, provided that `needs` is in its text."""

    def apply(reduction, needs, *passes):
        monkeypatch.setattr(
            Reduction, "offer", lambda self, candidate, keeps_values=False: offer(candidate, keeps_values)
        )

        def offer(candidate, keeps_values):
            is_kept = (
                all(word in repr(candidate.plain["steps"]) for word in needs) if candidate.steps else False
            )
            is_kept = is_kept and candidate.document != reduction.best.document
            if is_kept := is_kept and (keeps_values or reduction.is_harmless(candidate)):
                reduction.best = candidate
            return is_kept

        for reduction_pass in passes:
            reduction_pass(reduction)
        return reduction.best.plain["steps"]

    return apply


def changed(reduction, tag, change):
    return reduction.best.changing(lambda step: change(step) if step[TAG] == tag else step)


def test_fewer_threads_give_another_sum(reducing):  # noqa: F811
    reduction = reducing(f"{{threads: 4, steps: [{BUMP}]}}", READ)
    assert refusal(reduction, changed(reduction, 1, lambda step: step | {"threads": 2})) == "changed values"


def test_threads_and_their_steps_go(reducing, shrunk):  # noqa: F811
    lists = f"{{threads: [[{FILL}, finish: one], [marker: two], [flush: two, finish: two]]}}"
    reduction = reducing(
        lists, "{threads: 8, steps: [barrier: one, flush: one]}", "{read: c, expect: {fill: 0}}"
    )
    left = shrunk(
        reduction, ["'threads': [", "marker", "barrier"], concurrency.fewer_threads, steps.fewer_steps
    )
    assert left[:2] == [{"threads": [[{"marker": "two"}]]}, {"repeat": 8, "steps": [{"barrier": "one"}]}]


def test_a_callback_that_does_not_matter_hands_its_steps_to_the_main_thread(reducing, shrunk):  # noqa: F811
    reduction = reducing(
        *("user_event: gate", "{marker: one, event: e}", "{marker: one, after: gate}"),
        *("{callback: opening, of: e, steps: [signal: gate]}", "finish: one", "called: opening", READ),
    )
    assert shrunk(reduction, [], concurrency.one_thread)[3:6] == [
        {"wait": "e"},
        {"signal": "gate"},
        {"finish": "one"},
    ]


def test_a_failing_called_keeps_what_makes_its_callback_due(reducing):  # noqa: F811
    reduction = reducing(
        *("user_event: gate", "{marker: one, after: gate, event: e}", "{callback: noted, of: e}"),
        *("{signal: gate, status: -42}", "flush: one", "{called: noted, status: failed}"),
    )
    assert refusal(reduction, dropping(reduction, 4)) in ("deadlock", "unsignalled", "unflushed")
    assert (
        refusal(reduction, changed(reduction, 2, lambda step: without_keys(step, "after")))
        == "changed values"
    )
    assert refusal(reduction, dropping(reduction, 5)) == "unflushed"


def test_a_callback_is_not_left_running_at_the_exit(reducing):  # noqa: F811
    callback = "{callback: noted, of: e, steps: [flush: two]}"
    reduction = reducing("{marker: one, event: e}", callback, "finish: one", "called: noted", READ)
    assert refusal(reduction, dropping(reduction, 5)) == "unawaited callback"


def test_a_loop_with_leak_may_not_begin_to_leak_by_itself(reducing):  # noqa: F811
    body = "create: blank, {marker: one, event: e}, finish: one, release: e, release: blank"
    reduction = reducing(f"{{repeat: 99, leak: {{at_most: 9}}, steps: [{body}]}}", READ)
    reasons = [refusal(reduction, dropping(reduction, tag)) for tag in (4, 5, 6)]
    assert reasons == ["growth"] * 3


def test_a_reference_loses_only_what_the_timed_step_loses(reducing, shrunk):  # noqa: F811
    rounds = "repeat: 30, steps: [marker: two, barrier: one, finish: [one, two]]"
    reduction = reducing(f"{{id: plain, {rounds}}}", f"{{time: {{at_most: 3, of: plain}}, {rounds}}}", READ)
    assert refusal(reduction, dropping(reduction, 2)) == "an unfair timing"
    plain, timed, _ = shrunk(reduction, ["barrier", "finish"], steps.fewer_twin_steps, steps.fewer_rounds)
    assert plain["steps"] == timed["steps"] == [{"barrier": "one"}, {"finish": ["one", "two"]}]
    assert plain["repeat"] == timed["repeat"] == 9


def test_a_single_timed_launch_keeps_its_warm_up(reducing):  # noqa: F811
    timed = "{repeat: 1, time: {seconds: 1}, steps: [{kernel: say, global: 1}, finish: one]}"
    reduction = reducing("{kernel: say, global: 1}", "finish: one", timed, READ)
    assert refusal(reduction, dropping(reduction, 1)) == "timed with compiling"
    assert refusal(reduction, dropping(reduction, 2)) == "timed with earlier work"


def test_a_measurement_stays_far_from_its_limit_and_from_the_noise():
    def leak(rounds, value):
        return Measurement(Quantity.MEMORY, "loop", rounds, value, "", at_most=100)

    def slowdown(seconds, ratio):
        return Measurement(Quantity.TIME, "loop", 9, seconds, "", at_most=3, ratio=ratio)

    leaks = leak(9000, 900), leak(900, 900), leak(90_000, 200)
    assert list(map(Margin(leak(20_000, 900)).is_kept_by, leaks)) == [True, False, False]
    slowdowns = slowdown(0.01, 7), slowdown(0.0001, 12), slowdown(0.1, 4)
    assert list(map(Margin(slowdown(0.1, 12)).is_kept_by, slowdowns)) == [True, False, False]


def test_long_threads_are_cut_short_together(reducing, shrunk):  # noqa: F811
    body = f"[{', '.join(['flush: one'] * 127)}, marker: one]"
    (step, _) = shrunk(reducing(f"{{threads: [{body}, {body}]}}", READ), [], concurrency.shorter_threads)
    assert step == {"threads": [[{"flush": "one"}] * 2] * 2}
