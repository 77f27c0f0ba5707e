"""Flaws of threads and callbacks, each beside the nearest spec that does not have it."""

import pytest

from clrepro.plan.check import check
from clrepro.plan.ops import Call, walk
from clrepro.spec.draft import draft_at
from tests.plan.test_findings import BUMP, LATE_READ, READ, RETAIN, STATUS, checked, kinds  # noqa: F401
from tests.specs.probes import PROBES

GATED = "user_event: g, {fill_buffer: a, value: 1, after: g, event: e}"
FILL = "{fill_buffer: a, value: 1"
VERIFY = "{verify: block, expect: {fill: 0}}"
SET = "{set_arg: bump, index: 0, value: a}"
LAUNCH = "{kernel: bump, global: 4}"
RETAINS = f"{{repeat: 5, steps: [{RETAIN}]}}"
MARK = "{marker: one, event: e}"


def threads(*bodies):
    return f"{{threads: [{', '.join(f'[{body}]' for body in bodies)}]}}"


def callback(body, of="e"):
    return f"{{callback: c, of: {of}, steps: [{body}]}}"


FLAWS = [
    (
        "deadlock",
        f"{GATED}, {threads('finish: one', 'finish: one, signal: g')}",
        f"{GATED}, {threads('finish: one', 'finish: two, signal: g')}",
    ),
    (
        "deadlock",
        f"user_event: g, user_event: h, {threads('wait: g, signal: h', 'wait: h, signal: g')}",
        f"user_event: g, user_event: h, {threads('wait: g, signal: h', 'signal: g, wait: h')}",
    ),
    (  # only in some interleavings
        "deadlock",
        f"user_event: g, {threads('finish: one, signal: g', '{marker: one, after: g}')}",
        f"user_event: g, {threads('finish: one, signal: g', '{marker: two, after: g}')}",
    ),
    (
        "deadlock",
        f"{GATED}, {callback('signal: g')}, finish: one",
        f"user_event: g, {MARK}, {{marker: one, after: g}}, {callback('signal: g')}, finish: one",
    ),
    (
        "deadlock",
        f"{GATED}, {callback('')}, flush: one, called: c, signal: g",
        f"{GATED}, {callback('')}, flush: one, {{called: c, times: 0}}, signal: g, called: c",
    ),
    ("deadlock", f"{callback('', 'a')}, called: c", f"{callback('', 'a')}, release: a, called: c"),
    (
        "deadlock",
        f"{RETAINS}, {callback('', 'a')}, {{repeat: 5, steps: [release: a]}}, called: c",
        f"{RETAINS}, {callback('', 'a')}, {{repeat: 6, steps: [release: a]}}, called: c",
    ),
    (
        "deadlock",
        f"{GATED}, {callback('', 'a')}, release: a, flush: one, called: c, signal: g",
        f"{GATED}, {callback('', 'a')}, release: a, flush: one, signal: g, called: c",
    ),
    ("unflushed", f"{MARK}, {callback('')}, called: c", f"{MARK}, {callback('')}, flush: one, called: c"),
    (
        "race",
        f"{MARK}, {callback('')}, {{called: c, times: 0}}",
        f"{MARK}, {callback('')}, finish: one, {{called: c, times: 1}}",
    ),
    (
        "race",
        f"{threads(FILL + '}', '{fill_buffer: a, value: 2}')}, {READ}}}",
        f"{threads(FILL + '}', FILL + '}')}, {READ}}}",
    ),
    (
        "race",
        f"{threads(BUMP + '}', BUMP + ', queue: two}')}, finish: [one, two], {READ}}}",
        f"{{threads: 4, steps: [{{repeat: 9, steps: [{BUMP}}}, finish: one]}}]}}, {READ}}}",
    ),
    (  # one thread's wait tells another nothing
        "race",
        f"{FILL}, queue: two}}, {threads('finish: two', READ + '}')}",
        f"{FILL}, queue: two}}, {threads('finish: two', 'finish: one')}, {READ}}}",
    ),
    (  # unless a user event passes it on
        "race",
        f"user_event: g, {threads(FILL + ', queue: two}, signal: g, finish: two', 'wait: g, ' + READ + '}')}",
        f"user_event: g, {threads('wait: g, ' + READ + '}', FILL + ', queue: two}, finish: two, signal: g')}",
    ),
    (
        "race",
        threads(FILL + "}", f"finish: one, {READ}}}"),
        f"user_event: g, {threads(FILL + '}, signal: g', 'wait: g, ' + READ + '}')}",
    ),
    (
        "race",
        f"{threads(FILL + ', queue: loose}', 'marker: loose')}, {READ}, queue: loose}}",
        f"{threads('marker: loose', FILL + ', queue: loose}')}, barrier: loose, {READ}, queue: loose}}",
    ),
    (
        "race",
        threads("{store: block, data: {fill: 0}}", VERIFY),
        f"{threads('{store: block, data: {fill: 0}}', 'finish: one')}, {threads(VERIFY, VERIFY)}",
    ),
    (
        "race",
        f"{LATE_READ}, {MARK}, {callback('')}, flush: one, {VERIFY}",
        f"{LATE_READ}, {MARK}, {callback('')}, flush: one, called: c, {VERIFY}",
    ),
    (
        "race",
        f"{{marker: two, event: e}}, {LATE_READ}, {callback(VERIFY)}, finish: [one, two], called: c",
        f"{LATE_READ}, {MARK}, {callback(f'{STATUS}, {VERIFY}')}, finish: one, called: c",
    ),
    (
        "race",
        f"{MARK}, {callback(FILL + '}')}, finish: one, {READ}}}, called: c",
        f"{MARK}, {callback(FILL + '}')}, finish: one, called: c, {READ}}}",
    ),
    (
        "race",
        f"{SET}, {{threads: 2, steps: [{SET}, {LAUNCH}]}}",
        f"{SET}, {{threads: 2, steps: [{LAUNCH}]}}",
    ),
    (
        "race",
        f"{SET}, {MARK}, {callback(LAUNCH)}, finish: one, {SET}, called: c",
        f"{SET}, {MARK}, {callback(LAUNCH)}, finish: one, called: c, {SET}",
    ),
    (
        "race",
        f"{MARK}, {callback('{marker: two, event: m}')}, finish: one, wait: m",
        f"{MARK}, {callback('{marker: two, event: m}')}, finish: one, called: c, wait: m",
    ),
    (
        "released",
        threads(FILL + "}", "release: a"),
        f"{RETAIN}, {threads(FILL + '}, release: a', 'release: a')}",
    ),
    (
        "released",
        threads(f"{RETAIN}, {FILL}}}, release: a", "release: a"),
        f"{{threads: 3, steps: [{{repeat: 9, steps: [{RETAIN}, {FILL}}}, release: a]}}]}}, release: a",
    ),
    (
        "released",
        f"{MARK}, {callback(FILL + '}')}, finish: one, release: a, called: c",
        f"{MARK}, {callback(STATUS)}, release: e, finish: one, called: c",
    ),
    (
        "callback",
        f"{MARK}, {callback('finish: two')}, finish: one, called: c",
        f"{MARK}, {callback('flush: two')}, finish: one, called: c",
    ),
    (
        "callback",
        f"{callback('{read: b}', 'a')}, release: a, called: c",
        f"{callback('release: b', 'a')}, release: a, called: c",
    ),
]


@pytest.mark.parametrize(("kind", "flawed", "mended"), FLAWS)
def test_a_flaw_is_found_and_its_cure_is_accepted(checked, kind, flawed, mended):  # noqa: F811
    assert kinds(checked(flawed)) == {kind}
    valid = checked(mended)
    assert valid.findings(None, valid.plans[None]) == []


@pytest.mark.parametrize("folder", PROBES.values(), ids=PROBES)
def test_the_specs_of_real_faults_have_no_finding(folder):
    spec = check(draft_at(folder))
    assert spec.findings(None, spec.plans[None]) == []


def test_a_flaw_between_threads_explains_a_failure_in_either(checked):  # noqa: F811
    spec = checked(f"{SET}, finish: two, {threads(SET, SET)}")
    (finding,) = spec.findings(None, plan := spec.plans[None])
    calls = {at: op.function for at, (_, op) in enumerate(walk(plan.steps)) if isinstance(op, Call)}
    settings = [at for at, name in calls.items() if name == "clSetKernelArg"]
    assert [finding.explains("crash", at) for at in settings] == [False, True, True]


def test_the_copies_of_a_thread_draw_one_warning(checked):  # noqa: F811
    (warning,) = checked(f"{SET}, {{threads: 8, steps: [{SET}]}}").warnings
    assert "give each thread an object of its own" in warning
