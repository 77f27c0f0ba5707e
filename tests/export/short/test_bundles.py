"""The short files of the real bugs and of the specs that make every call, on real drivers."""

import re

import pytest

from clrepro.bundle.reader import open_bundle
from tests.doubles import simulated_amd, tracing
from tests.drivers import BUNDLES, DRIVERS, POCL_FOR_AVX2, need_driver
from tests.specs import SPECS, drivers_of
from tests.specs.probes import PROBES

# A faulty driver, what the program says there (None for a hang), and a healthy driver.
BUGS = {
    "uneven-loop": ("pocl-3.1", r"\[1\]: expected 20, got \d+", "rusticl"),
    "mirror-local": ("pocl-7.1", r"expected \d, got \d", "pocl-3.1"),
    "fma-across-barrier": ("intel", r"expected [-\d.e]+, got", "pocl-3.1"),
    "printf-long8": ("pocl-3.1", r"expected this text:\n10 20 1,2,3,4,5,6,7,8\n\ngot:\n10 20", "pocl-7.1"),
    "long-kernel-name": ("pocl-3.1", r"Final linking of kernel", "pocl-7.1"),
    "struct-arg-size": ("pocl-3.1", r"expected CL_INVALID_ARG_SIZE \(-51\), got 0", "intel"),
    "untaken-return": ("pocl-3.1", None, "pocl-7.1"),
    "failed-event-wait": ("pocl-3.1", None, "intel"),
}
QUICK = ("mirror-local", "printf-long8", "struct-arg-size", "cb-failed-user", "cmd-args-at-record")


def cases(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("case", BUGS)
def test_a_real_bug_is_one_file_of_at_most_80_lines(short, case):
    program = short(BUNDLES / case)
    kernel_lines = len((BUNDLES / case / "kernel.cl").read_text().splitlines())
    assert len(program.text.splitlines()) - kernel_lines <= 80
    assert {path.name for path in program.folder.iterdir()} == {"bug.c", "bug"}


@pytest.mark.parametrize("case", cases(BUGS))
def test_it_fails_on_the_faulty_driver_only(short, case):
    faulty, complaint, healthy = BUGS[case]
    program = short(BUNDLES / case)
    env = POCL_FOR_AVX2 if case == "printf-long8" else {}
    status, said = program.run(faulty, env=env, timeout=120 if complaint else 3)
    assert status not in (0, 125)
    assert re.search(complaint, said) if complaint else status is None, said
    assert program.run(healthy)[0] == 0


PROBE_BUGS = {
    "cb-failed-user": ("pocl-7.1", "expected", "oclgrind"),
    "dtor-context-image1d": ("pocl-3.1", r"expected 1 call\(s\), got 0", "pocl-7.1"),
    "cmd-args-at-record": ("pocl-3.1", "values are wrong", "pocl-7.1"),
    "usm-leak": ("pocl-6.0", "memory leaks", "pocl-7.1"),
}


@pytest.mark.parametrize("case", cases(PROBE_BUGS))
def test_callbacks_extensions_and_leaks(short, case):
    faulty, complaint, healthy = PROBE_BUGS[case]
    program = short(PROBES[case])
    status, said = program.run(faulty)
    assert (status, bool(re.search(complaint, said))) == (1, True), said
    assert program.run(healthy)[0] == 0


@pytest.mark.slow
def test_a_binary_is_chosen_by_the_devices_name(short):
    program = short(BUNDLES / "amd-hbcc-binary")
    status, said = program.run(simulated_amd(["Hawaii", "gfx900"], faults=["hbcc"]))
    assert (status, "device 1 " in said, "Code Object loading failed" in said) == (1, True, True), said
    status, said = program.run(simulated_amd(["gfx900"]))
    assert (status, "not checked: that this holds: HBCC is on" in said) == (0, True), said
    status, said = program.run(simulated_amd(["gfx900:xnack+"]))
    assert (status, "the device is gfx900:xnack+" in said) == (125, True), said


@pytest.mark.slow
def test_every_other_spec_builds_without_a_warning(short):
    for spec in (*PROBES.values(), *BUNDLES.glob("amd-*/spec.yaml")):
        with open_bundle(spec) as bundle:
            assert bundle.spec.title[:20] in short(spec).text


@pytest.mark.parametrize(
    "spec",
    [spec for spec in SPECS if spec.stem in ("mapped-images", "shorthand")],
    ids=lambda spec: spec.stem,
)
def test_the_driver_gets_the_calls_of_a_replay(short, replay_on, tmp_path, spec):
    driver = need_driver(next(name for name in drivers_of(spec) if name in DRIVERS and name != "embedded"))
    own, replayed = (tracing(tmp_path, driver) for _ in range(2))
    assert short(spec).run(own)[0] == 0
    assert replay_on(replayed, spec, with_trivial_kernel=False)["verdict"] == "passed"
    (calls,), (wanted, *_) = ([list(map(str, run)) for run in tracer.runs()] for tracer in (own, replayed))
    assert calls == wanted
