"""What a report says first."""

import pytest

from tests.report.tickets import AMD, bundled, result, spec_of, written

VEGA = {"name": "gfx900", "platform": AMD, "driver": "3075.12"}
ON_VEGA = f"gfx900 ({AMD} 3075.12)"
ON_CPU = "cpu-haswell-Some CPU (Portable Computing Language 7.1)"
EARLY, LATE = {"date": "2026-01-01T00:00:00Z"}, {"date": "2026-02-01T00:00:00Z"}
CRASH = {"failure": {"symptom": "crash", "signal": "SIGSEGV", "stack": ["libpocl.so+0x1"]}}


def headline(spec, *results):
    return written(spec, *results).splitlines()[2]


@pytest.mark.parametrize(
    ("on_vega", "on_cpu", "expected"),
    [
        ("reproduced", "reproduced", f"Reproduced on {ON_VEGA}."),
        ("passed", "different", f"Not reproduced so far: it passed on {ON_VEGA}."),
        (
            "passed",
            "reproduced",
            f"Not reproduced so far: it passed on {ON_VEGA}. It is reproduced on another",
        ),
        (None, "different", "Not replayed yet on gfx900 (Advanced Micro Devices, Inc). On another device, "),
        ("skipped", "passed", f"Not judged so far: it was skipped on {ON_VEGA}. On another device, "),
    ],
)
def test_the_headline_comes_from_the_device_that_the_spec_selects(on_vega, on_cpu, expected):
    results = [result(on_vega, **VEGA, **EARLY)] if on_vega else []
    results.append(result(on_cpu, **LATE, **({} if on_cpu == "passed" else CRASH)))
    assert headline(bundled("amd-split-printf"), *results).startswith(expected)


def test_without_a_selector_the_first_driver_that_showed_the_bug_leads():
    first, later = result("reproduced", **VEGA, **EARLY), result("reproduced", **LATE, **CRASH)
    assert headline(bundled("mirror-local"), later, first) == f"Reproduced on {ON_VEGA}."


def test_a_capture_is_about_its_device_unless_only_another_reproduces_the_bug():
    capture = spec_of(captured_on=VEGA, steps=[{"finish": "queue"}])
    elsewhere = result("reproduced", **EARLY, **CRASH)
    assert headline(capture, elsewhere, result("reproduced", **VEGA, **LATE)) == f"Reproduced on {ON_VEGA}."
    assert headline(capture, elsewhere, result("passed", **VEGA)) == f"Reproduced on {ON_CPU}."
    assert headline(capture, result("different", **CRASH)).startswith("Not replayed yet on gfx900.")


def test_an_experiment_is_listed_and_never_gives_the_verdict():
    experiment = result("reproduced", experiment={"env": {"POCL_WORK_GROUP_METHOD": "loops"}}, **CRASH)
    assert headline(bundled("mirror-local"), experiment) == "Not replayed yet, except in experiments."
    text = written(bundled("mirror-local"), result("passed"), experiment)
    assert "Not reproduced so far" in text and "SIGSEGV" not in text
    assert "experiment: --env POCL_WORK_GROUP_METHOD=loops | reproduced" in text


def test_a_frozen_machine_leads():
    frozen = result("skipped", unfinished={"attempt": 3}, **VEGA, **EARLY)
    text = written(bundled("amd-split-printf"), frozen, result("passed", **VEGA, **LATE))
    assert (
        text.splitlines()[2]
        == f"The machine may have frozen: attempt 3 on {ON_VEGA} began and never finished."
    )
    assert "| never finished" in text and "skipped" not in text


def test_the_answers_about_the_set_up_are_summed_up():
    def run(verdict, answer, **more):
        answers = {"setup_answers": {"HBCC is on": answer}, "setup_confirmed": answer == "yes"}
        return result(verdict, **VEGA | answers | more)

    spec, clean = bundled("amd-hbcc-binary"), run("skipped", "no", passed_without_setup=True)
    text = written(spec, run("reproduced", "yes"), clean)
    assert "- Passes with HBCC off, fails with it on. The device and the driver are the same." in text
    assert "passed without the set-up" in text
    assert "may make the difference" in written(spec, run("reproduced", "yes", driver="1.0"), clean)
    assert "Passes with" not in written(spec, run("reproduced", "unknown"), clean)
    assert "Fails with HBCC off too" in written(spec, run("reproduced", "no"), clean)
