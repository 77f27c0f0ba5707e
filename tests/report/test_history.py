import pytest

from clrepro.report.history import history
from tests.report.tickets import result, spec_of

AMD = {"platform": "AMD Accelerated Parallel Processing", "name": "gfx900"}
GOOD, BAD = "passed", "reproduced"


@pytest.mark.parametrize(
    ("verdicts", "story"),
    [
        ({"10.0": BAD, "9.2": GOOD, "9.10": GOOD}, "last good 9.10, first bad 10.0"),
        ({"3.0": GOOD, "3.0-rc2": BAD}, "fixed in 3.0 (last bad 3.0-rc2)"),
        (
            {"1.0": GOOD, "2.0": BAD, "3.0": GOOD},
            "last good 1.0, first bad 2.0; then fixed in 3.0 (last bad 2.0)",
        ),
        ({"1.0": BAD, "2.0": BAD}, "reproduced on every version tried, from 1.0 to 2.0"),
        ({"1.0": GOOD, "2.0": "different", "3.0": "skipped", "4.0": BAD}, "last good 1.0, first bad 4.0"),
        ({"1.0": BAD, "2.0": "different"}, None),
        ({"1.0": GOOD, "2.0": GOOD}, None),
        ({"unknown": GOOD, "2.0": BAD}, None),
    ],
)
def test_versions_are_ordered_as_numbers(verdicts, story):
    lines = history([result(verdict, version) for version, verdict in verdicts.items()])
    assert lines == ([f"Portable Computing Language on Some CPU: {story}."] if story else [])


@pytest.mark.parametrize(
    "other",
    [
        {"platform": "NVIDIA CUDA"},
        {"name": "gfx1010"},
        {"machine": {"os": {"system": "Linux"}}},
        {"from_source": ["main"]},
    ],
)
def test_other_vendors_cards_and_systems_are_never_ordered_against_each_other(other):
    on_windows = AMD | {"machine": {"os": {"system": "Windows"}}}
    bad = result(BAD, "3004.7", **on_windows)
    assert history([bad, result(GOOD, "3075.12", **on_windows)])
    assert history([bad, result(GOOD, "3075.12", **on_windows | other)]) == []


def test_labels_name_releases_and_order_those_with_one_driver_version():
    runs = [(GOOD, "3075.12", "20.5.1"), (BAD, "3075.12", "20.4.2"), (BAD, "2906.10", "19.10.1")]
    (line,) = history(
        [result(verdict, driver, label=f"Adrenalin {name}", **AMD) for verdict, driver, name in runs]
    )
    assert "fixed in Adrenalin 20.5.1 [driver 3075.12] (last bad Adrenalin 20.4.2 [driver 3075.12])" in line
    assert history([result(BAD, label="run 1"), result(GOOD, label="run 2")]) == []


def test_a_bug_that_comes_and_goes_makes_a_fix_doubtful():
    (line,) = history([result(GOOD, "1.0"), result(BAD, "1.0"), result(GOOD, "2.0")])
    assert "fixed in 2.0" in line
    assert "weak evidence" in line


def test_a_capture_that_passes_from_source_is_fixed_unless_its_binary_failed_to_load():
    capture = spec_of(captured_on=AMD | {"driver": "1.0"}, steps=[{"finish": "queue"}])
    good = result(GOOD, "2.0", from_source=["main"])
    wrong = result(BAD, "1.0", failure={"symptom": "wrong-result", "call": "clEnqueueReadBuffer"})
    (line,) = history([wrong, good], capture)
    assert line.endswith(
        "fixed in 2.0 (last bad 1.0); what passed was built from the source of the captured binary."
    )
    (line,) = history([wrong, result(BAD, "1.5", from_source=["main"]), good], capture)
    assert line.endswith("fixed in 2.0 (last bad 1.5).")
    unloaded = result(BAD, "1.0", failure={"symptom": "build-failure", "call": "clBuildProgram"})
    assert history([unloaded, good], capture) == []


def test_runs_from_source_are_compared_with_each_other():
    (line,) = history([result(BAD, "1.0", from_source=["main"]), result(GOOD, "2.0", from_source=["main"])])
    assert line.endswith("built from source: fixed in 2.0 (last bad 1.0).")


def test_neither_an_experiment_nor_a_switch_is_taken_for_a_fix():
    bad = result(BAD, "1.0")
    assert history([bad, result(GOOD, "2.0", experiment={"options": "-cl-opt-disable"})]) == []
    (line,) = history([bad, result(GOOD, "2.0", machine={"switches": {"POCL_WORK_GROUP_METHOD": "cbs"}})])
    assert line.endswith("those runs also differ in POCL_WORK_GROUP_METHOD.")
