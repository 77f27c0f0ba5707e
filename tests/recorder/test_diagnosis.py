"""`diagnose` on a recording, mostly without its device. benchmarks/recorder_road.py goes the whole road."""

import zipfile

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.diagnose import ticket
from clrepro.diagnose.outcome import Conclusion
from clrepro.diagnose.recorded_values import launches_behind
from clrepro.diagnose.session import diagnose
from clrepro.isolate.request import Request
from clrepro.plan.check import check
from clrepro.spec.draft import draft_at
from tests.drivers import ROOT, need_driver

MISCOMPILED = ROOT / "tests/fixtures/format-1-recording.zip"


@pytest.fixture
def diagnosed(tmp_path, monkeypatch):
    """Diagnoses on a machine whose one driver is Oclgrind, which is also the good one."""
    oclgrind = need_driver("oclgrind").argument
    monkeypatch.setenv("OCL_ICD_VENDORS", oclgrind)
    monkeypatch.setattr(ticket, "_LAST_REPLAYS", 1e9)  # so no time is left to reduce
    monkeypatch.setattr(ticket, "this_machine", lambda _: {"environment.json": ticket.Member.of(b"{}")})

    def run(recording, **request):
        return diagnose(recording, tmp_path / "bug.zip", Request(good_drivers=(oclgrind,), **request))

    return run


@pytest.mark.slow
def test_a_miscompile_comes_down_to_one_launch_and_nobody_is_blamed_yet(diagnosed, replay_on):
    diagnosis = diagnosed(MISCOMPILED)
    assert diagnosis.conclusion is Conclusion.CANNOT_TELL and "Intel(R) OpenCL" in diagnosis.suspect
    with open_bundle(diagnosis.archive) as bundle:
        assert [step["kernel"] for step in bundle.spec.document["steps"] if "kernel" in step] == [
            "main.twice"
        ]
        assert [result.device.platform for result in bundle.results] == ["Oclgrind"]
        assert (
            "Give `diagnose` the recording itself"
            in diagnose(bundle.spec, diagnosis.archive.with_name("other.zip"), Request()).doubts[0]
        )
    assert replay_on("intel", diagnosis.archive)["verdict"] == "reproduced"


def test_a_hang_is_packed_with_its_stacks_and_machine(customer, diagnosed):
    diagnosis = diagnosed(customer.record("--timeout", "1.5", "failed_event"))
    assert (
        diagnosis.conclusion is Conclusion.CANNOT_TELL
        and "has not run on the recorded" in diagnosis.doubts[-1]
    )
    with zipfile.ZipFile(diagnosis.archive) as archive:
        assert b"libpocl" in archive.read("attachments/recorded-stacks.txt")
        assert any(
            b"3.1+debian" in archive.read(name) for name in archive.namelist() if name.startswith("evidence/")
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "conclusion"),
    [
        (["application", "plain"], Conclusion.NOTHING_WRONG),
        (["application", "overrun"], Conclusion.APPLICATION_FAULT),
    ],
)
def test_a_correct_drivers_recording_gives_no_archive(customer, diagnosed, command, conclusion):
    diagnosis = diagnosed(customer.record(*command))
    assert (diagnosis.conclusion, diagnosis.archive) == (conclusion, None), diagnosis


SPEC = """
    programs: {main: {code: "kernel void k(global int *to, global const int *from) { *to += *from; }"}}
    buffers: {a: &pair {type: int, count: 2, data: [0, 0]}, b: *pair, c: *pair}
    steps: [%s, {read: c, expect: {file: wrong.bin}}]
"""
FILLS_B, FILLS_C = (f"{{kernel: k, args: [{pair}], global: 1}}" for pair in ("b, a", "c, b"))


@pytest.mark.parametrize(
    ("steps", "launches"),
    [
        ([FILLS_B], set()),
        ([FILLS_C, FILLS_B], {1}),
        ([FILLS_B, FILLS_C], None),
        ([FILLS_B, "{read: b, expect: [0, 0]}", FILLS_C], {2}),
        ([FILLS_B, "{read: b, count: 1, expect: [0]}", FILLS_C], None),
        ([FILLS_B, "{write: b, data: [1, 1]}", FILLS_C], {2}),
        ([FILLS_B, "{copy: b, to: c}"], {1}),
        ([f"{{repeat: 3, steps: [{FILLS_C}]}}"], None),
    ],
)
def test_a_launch_is_named_only_if_no_other_can_have_spoilt_the_read(write_spec, steps, launches):
    spec = check(draft_at(write_spec(SPEC % ", ".join(steps), {"wrong.bin": bytes(8)})))
    found = launches_behind(spec, "wrong.bin")
    assert len(found) > 1 if launches is None else found == launches
