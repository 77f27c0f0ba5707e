"""Threads, callbacks, leaks and slowdowns in a report."""

import re

import pytest

from clrepro.plan.check import check
from clrepro.plan.ops import Call, walk
from clrepro.report.phrases import amount
from clrepro.results.measurement import Quantity
from clrepro.spec.draft import draft_at
from tests.drivers import ROOT
from tests.report.tickets import result, spec_of, written

LOOP = {"repeat": 100, "steps": [{"finish": "queue"}]}


def measured(verdict, driver, symptom, *measurements):
    failure = {"symptom": symptom, "step": measurements[-1]["step"], "measurement": measurements[-1]}
    failure["position"] = 2 * len(
        measurements
    )  # after the context and the queue, each loop has two operations
    failure = failure if verdict == "reproduced" else None
    return result(verdict, driver, measurements=list(measurements), failure=failure)


def test_a_leak_is_set_beside_the_versions_without_it():
    def growth(value):
        samples = [[at, at * value] for at in range(0, 101, 25)]
        facts = {"quantity": "memory", "step": "#1", "rounds": 100, "summary": "", "at_most": 100}
        return facts | {"value": value, "samples": samples}

    spec = spec_of(steps=[LOOP | {"leak": {"at_most": 100}}])
    results = measured("reproduced", "6.0", "leak", growth(592)), measured("passed", "7.1", "leak", growth(0))
    text = re.sub(" +", " ", written(spec, *results))
    assert (
        "Observed: The process's memory grows by 592 B a round, over 100 rounds (a leak), in step 1." in text
    )
    assert "6.0 | 0 | ▁▃▅▆█ | 59.2 kB\nPortable Computing Language 7.1 | 0 | ▁▁▁▁▁ | 0" in text
    assert "6.0 | 592 B | reproduced" in text
    page = written(spec, *results, format="html")
    flat, rising = (
        [float(point.split(",")[1]) for point in points.split()]
        for points in re.findall(r'<polyline points="(\S+(?: \S+){4})"', page)
    )
    assert len(set(flat)) == 1 and rising == sorted(set(rising), reverse=True)
    assert 'class="frame failing-frame"' in page


def test_a_slowdown_is_plotted_with_the_step_that_it_is_compared_with():
    def time(step, value, **more):
        samples = [[25, 9.0], [50, value], [75, value], [100, value]]
        facts = {"quantity": "time", "step": step, "rounds": 100, "summary": "", "clock": "processor"}
        return facts | {"value": value, "samples": samples} | more

    spec = spec_of(steps=[LOOP | {"id": "plain"}, LOOP | {"time": {"at_most": 3, "of": "plain"}}])
    slow = time("#2", 0.08, at_most=3, ratio=8.0, reference="step plain")
    text = re.sub(
        " +", " ", written(spec, measured("reproduced", "6.0", "slowdown", time("plain", 0.01), slow))
    )
    assert "takes 80 ms of processor time, 8.00 times as long as step plain (a slowdown), in step 2." in text
    assert "6.0 | 80 ms | ███ | 80 ms\nPortable Computing Language 6.0, step `plain` | 10 ms | ▂▂▂ |" in text


@pytest.mark.parametrize(
    ("quantity", "value", "text"),
    [
        ("time", 0.9999, "1 s"),
        ("time", 2.5e-5, "25 µs"),
        ("memory", -4096, "-4.1 kB"),
        ("memory", 10**400, "1e+06 GB"),
    ],
)
def test_an_amount_has_three_digits_and_a_unit(quantity, value, text):
    assert amount(Quantity(quantity), value) == text


def test_a_hang_names_the_call_of_every_thread():
    callback = {"callback": "noted", "of": "gate", "steps": [{"flush": "queue"}]}
    threads = {"threads": [[{"finish": "queue"}], [{"wait": "gate"}], [{"signal": "gate"}]]}
    spec = spec_of(steps=[{"user_event": "gate"}, callback, threads, {"called": "noted"}])
    stuck = {"clFinish": "thread 1", "clWaitForEvents": "thread 2", "clFlush": "callback noted"}
    pending = [
        {"thread": stuck[op.function], "step": step.name, "position": position, "call": op.function}
        for position, (step, op) in enumerate(walk(spec.plans[None].steps))
        if isinstance(op, Call) and op.function in stuck and step.number
    ]
    ran = result("reproduced", failure={"symptom": "hang", "pending": pending, **pending[1]})
    lines = written(spec, ran).splitlines()
    for line in (
        "- Callback noted: in clFlush, in step 2.1.",
        "- Thread 2: in clWaitForEvents, in step 3.2.1.",
        "3.1. On thread 1:",
        "3.1.1. Call clFinish. IT FAILS HERE.",
        "3.2.1. Wait for `gate`. ANOTHER THREAD IS HERE AT THAT TIME.",
        "4. Expect one call of callback `noted`.",
    ):
        assert line in lines
    page = written(spec, ran, format="html")
    assert page.count('class="command failing"') == 3
    assert all(
        f">{caption}<" in page for caption in ("inside callback noted", "thread 3", "wait for callback")
    )


def test_the_failure_of_any_copy_of_a_thread_is_marked_in_the_one_that_is_listed():
    spec = spec_of(steps=[{"threads": 3, "steps": [{"user_event": "own"}, {"signal": "own"}]}])
    position = len(list(walk(spec.plans[None].steps))) - 2
    failure = {"symptom": "crash", "step": "#1.2", "position": position, "thread": "thread 3"}
    text = written(spec, result("reproduced", failure=failure))
    assert "1.2. Set the status of `own` to CL_COMPLETE. IT FAILS HERE.\n- At the end" in text
    assert "in step 1.2 (thread 3)." in text


def test_every_kind_of_call_can_be_told_and_drawn():
    paths = [*(ROOT / "tests/specs").glob("*.yaml"), *(ROOT / "tests/specs").glob("*/*/spec.yaml")]
    texts = {path: written(check(draft_at(path))) for path in paths}
    assert not [path for path, text in texts.items() if "@" in text.partition("Steps to reproduce")[2]]
    told = "".join(texts.values())
    assert "Allocate 32 bytes of shared USM named `block`." in told
    assert "Record a command in `batch` to launch `bump` with global size 2, after `filled`." in told
