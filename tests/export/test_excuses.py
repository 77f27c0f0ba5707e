"""The exported program makes the checks that are due and excuses the failures that replay excuses."""

import resource

import pytest

from clrepro.limits import MIB
from clrepro.results import messages
from tests.doubles import Fault, tracing
from tests.drivers import need_driver
from tests.export.programs import export
from tests.run.test_call_clock import LAUNCH
from tests.run.test_due_checks import CASES, FINISH, FLUSH, WRONG, spec_text
from tests.run.test_machine_trouble import QUICK, UNFILLED, under_limit


def assert_same_judgement(program, replay_on, tmp_path, faults):
    driver = tracing(tmp_path, faults=faults)
    replayed, written = replay_on(driver, program.spec, **QUICK), program.run(driver).result
    for result in (written, program.merged(written)):
        assert (result["verdict"], result.get("reason")) == (replayed["verdict"], replayed.get("reason"))
        for key in ("symptom", "step"):
            assert (result["failure"] or {}).get(key) == (replayed["failure"] or {}).get(key)
    return replayed


def test_a_due_check_decides_however_the_run_ends(write_spec, replay_on, tmp_path):
    text = spec_text(
        [f"{{repeat: 3, steps: [{WRONG}, {FINISH}]}}", FLUSH], "observed: {symptom: wrong-result}"
    )
    program = export(write_spec(text), tmp_path / "out")
    for faults in ([], [Fault("clFlush", "crash")], [Fault("clFinish", "CL_OUT_OF_RESOURCES")]):
        replayed = assert_same_judgement(program, replay_on, tmp_path, faults)
        assert replayed["verdict"] == (
            "different" if faults and faults[0].function == "clFinish" else "reproduced"
        )


def test_a_stop_makes_the_due_checks(write_spec, tmp_path):
    steps, rest, effect, verdict, symptom = CASES["wrong text"]
    program = export(write_spec(spec_text(steps, rest)), tmp_path / "out")
    merged = program.merged(program.run(tracing(tmp_path, faults=[Fault("clFlush", effect)])).result)
    assert (merged["verdict"], merged["failure"]["symptom"]) == (verdict, symptom)


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        (UNFILLED["a crash in the call"][0], [("clCreateContext", "crash")]),
        UNFILLED["an accepted error"][:2],
        ("timeout: 0.3\nsteps: [user_event: gate, wait: gate]", []),
        ("buffers: {b: {type: int, data: [1]}}\nsteps: [{read: b, expect: [1]}]\nobserved: {got: [1]}", []),
    ],
)
def test_findings_give_replays_reasons(write_spec, replay_on, tmp_path, text, faults):
    program = export(write_spec(text), tmp_path / "out")
    replayed = assert_same_judgement(program, replay_on, tmp_path, [Fault(*fault) for fault in faults])
    assert replayed["verdict"] == "skipped"


@pytest.mark.slow
def test_compiling_is_no_hang_and_a_limit_under_the_compiler_no_crash(write_spec, tmp_path):
    program, driver = export(write_spec(LAUNCH), tmp_path / "out"), need_driver("pocl-3.1")
    assert program.run(driver).status == 0
    text = "programs: {main: {source: k.cl}}\nobserved: {symptom: crash}"
    source = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(10)) + f"#define M0 {'x' * 4000}\nM10"
    program = export(write_spec(text, {"k.cl": source}, "large"), tmp_path / "large-out")
    command = [program.folder / "a.out", "--result", tmp_path / "result.json"]
    done = under_limit(resource.RLIMIT_FSIZE, 2 * MIB, command, {"OCL_ICD_VENDORS": driver.argument})
    assert (done.returncode, messages.FILE_SIZE_LIMIT in done.stdout) == (125, True), done
