"""Whose fault it is, for applications and specs on real drivers."""

import zipfile

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.diagnose import ticket
from clrepro.diagnose.outcome import Conclusion
from clrepro.plan.check import check
from clrepro.run import sanitizer
from clrepro.spec.draft import draft_at
from tests.doubles import Fault, corrupting, tracing
from tests.drivers import BUNDLES

INTEL = "Intel(R) OpenCL"
ONE_LAUNCH = """
programs:
  main: {source: kernel.cl}
buffers:
  out: {type: int, count: 8, data: {fill: 0}}
  in: {type: int, data: [1, 2, 3, 4, 5, 6, 7, 8]}
steps:
  - {kernel: work, args: [out, in], global: 8, local: 8}
  - {read: out}
"""


def kernel(body="out[i] = in[i] + 10;"):
    return (
        f"kernel void work(global int *out, global const int *in) {{\nint i = get_global_id(0);\n{body}\n}}"
    )


def bundle(name):
    return check(draft_at(BUNDLES / name))


@pytest.fixture
def one_launch(write_spec):
    return lambda *body: check(draft_at(write_spec(ONE_LAUNCH, {"kernel.cl": kernel(*body)})))


def test_a_correct_application_has_nothing_wrong(diagnosed, application):
    diagnosis = diagnosed([application, kernel()])
    assert (diagnosis.conclusion, diagnosis.archive) == (Conclusion.NOTHING_WRONG, None)
    assert "reports the kernels clean" in " ".join(diagnosis.checked) and diagnosis.unchecked == []


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        ("race", "race"),
        ("racing kernels", "race"),
        ("ignored argument", "arguments"),
        ("deadlock", "deadlock"),
    ],
)
def test_a_fault_of_the_host_code_is_the_applications(diagnosed, application, mistake, kind):
    diagnosis = diagnosed([application, kernel(), mistake], timeout=1 if mistake == "deadlock" else None)
    assert (diagnosis.conclusion, diagnosis.archive) == (Conclusion.APPLICATION_FAULT, None)
    assert [fault.kind for fault in diagnosis.faults] == [kind]


def test_a_crash_outside_opencl_is_the_applications(diagnosed, application):
    diagnosis = diagnosed([application, kernel(), "crash"], suspect="oclgrind", good=["pocl-3.1"])
    assert [fault.kind for fault in diagnosis.faults] == ["crash"] and diagnosis.archive is None


def test_a_kernel_that_builds_nowhere_is_the_applications(diagnosed, application):
    diagnosis = diagnosed([application, kernel("out[i] = nothing;")])
    (fault,) = diagnosis.faults
    assert "undeclared identifier 'nothing'" in fault.message and diagnosis.archive is None


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("out[i] = in[i + 1];", "out-of-bounds"),
        ("out[0] = in[i];", "race"),
        ("int sum; sum += in[i]; out[i] = sum;", "uninitialised-store"),
    ],
)
def test_a_fault_in_a_kernel_is_named_with_its_line(diagnosed, one_launch, body, kind):
    diagnosis = diagnosed(one_launch(body))
    assert (diagnosis.conclusion, diagnosis.archive) == (Conclusion.APPLICATION_FAULT, None)
    assert [(fault.kind, fault.kernel, fault.line) for fault in diagnosis.faults] == [(kind, "work", 3)]


@pytest.mark.slow
def test_a_miscompiled_kernel_gets_its_control_and_all_the_evidence(diagnosed, archive):
    diagnosis = diagnosed(bundle("fma-across-barrier"), suspect="intel")
    assert diagnosis.conclusion is Conclusion.DRIVER_BUG
    with open_bundle(archive) as packed:
        results = {result.device.platform: result for result in packed.results}
        has_control = "unoptimised" in packed.spec.controls
    assert [results[name].verdict for name in (INTEL, "Oclgrind")] == ["reproduced", "passed"]
    assert results[INTEL].sanitizer.status == "clean"
    assert has_control and results[INTEL].variants["unoptimised"].verdict == "passed"
    assert list(archive.parent.glob("*.zip")) == [archive]


@pytest.mark.slow
def test_a_bug_that_the_good_driver_shares_is_no_ticket(diagnosed, archive):
    archive.touch()
    diagnosis = diagnosed(bundle("long-kernel-name"), good=["embedded"])
    assert (diagnosis.conclusion, diagnosis.archive) == (Conclusion.CANNOT_TELL, None)
    assert "share bugs" in diagnosis.doubts[0] and archive.read_bytes() == b""


@pytest.mark.slow
def test_without_oclgrind_a_wrong_kernel_is_packed_with_the_doubt(
    diagnosed, one_launch, archive, tmp_path, monkeypatch
):
    monkeypatch.setattr(sanitizer, "oclgrind_library", lambda: None)
    diagnosis = diagnosed(one_launch(), suspect=corrupting(tmp_path, kernel="work"))
    assert (diagnosis.conclusion, diagnosis.archive) == (Conclusion.CANNOT_TELL, archive)
    with open_bundle(archive) as packed:
        assert "Oclgrind is not installed" in packed.spec.document["caveats"][0]


def test_an_error_that_only_the_suspect_gives_is_its_bug(diagnosed, application, tmp_path):
    driver = tracing(tmp_path, faults=[Fault("clSetKernelArg", "CL_INVALID_VALUE", nth=2)])
    diagnosis = diagnosed([application, kernel()], suspect=driver)
    assert diagnosis.bug == "it ends in error in clSetKernelArg (CL_INVALID_VALUE)"


@pytest.mark.slow
def test_a_wrong_transfer_is_followed_though_no_launch_differs(diagnosed, application, tmp_path):
    driver = tracing(tmp_path, faults=[Fault("clEnqueueCopyBuffer", "drop")])
    diagnosis = diagnosed([application, kernel(), "copy"], suspect=driver)
    assert diagnosis.bug == "it ends in wrong-result"
    assert diagnosis.checked[1].startswith("1 of 1 launches give the results of Oclgrind")


def test_an_interruption_leaves_the_one_launch_archive(diagnosed, one_launch, archive, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ticket, "gather", interrupt)
    diagnosis = diagnosed(one_launch(), suspect=corrupting(tmp_path, kernel="work"))
    assert diagnosis.was_interrupted and diagnosis.conclusion is Conclusion.CANNOT_TELL
    assert b"This is unfinished" in zipfile.ZipFile(archive).read("spec.yaml")


def test_too_little_time_is_no_verdict(diagnosed, one_launch):
    diagnosis = diagnosed(one_launch(), seconds=0)
    assert diagnosis.conclusion is Conclusion.CANNOT_TELL and "time ran out" in diagnosis.doubts[0]
