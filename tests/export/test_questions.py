"""What the exported program asks and records: set-up answers, the release name, and a frozen machine."""

import json
import os
import pty
import subprocess
import time

import pytest

from clrepro.results.result import Result, UnfinishedAttempt
from tests.doubles import Fault, tracing
from tests.drivers import need_driver
from tests.export.programs import export

CONDITIONS = ("HBCC is on", "two cards are installed")
SETUP_KEYS = ("verdict", "reason", "setup_confirmed", "setup_answers", "passed_without_setup")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    spec = {"clrepro": 1, "title": "Questions", "setup": CONDITIONS, "steps": [{"flush": "queue"}]}
    (folder / "repro.yaml").write_text(json.dumps(spec))
    return export(folder / "repro.yaml", folder / "out")


@pytest.mark.parametrize(
    ("typed", "answers", "verdict", "words"),
    [
        ("yes", ("yes", "yes"), "passed", ""),
        ("No, y", ("no", "yes"), "skipped", "does not hold: HBCC is on"),
        ("yes,?", ("yes", "unknown"), "skipped", "does not know about the set-up: two cards are installed"),
    ],
)
def test_both_executors_record_each_answer(program, clrepro, typed, answers, verdict, words):
    driver = need_driver("pocl-3.1")
    exported = program.merged(program.run(driver, "--setup", typed).result)
    ran = clrepro("replay", program.spec, "--driver", driver.argument, "--setup", typed, "--json")
    replayed = json.loads(ran.stdout)
    assert [exported.get(key) for key in SETUP_KEYS] == [replayed.get(key) for key in SETUP_KEYS]
    assert exported["setup_answers"] == dict(zip(CONDITIONS, answers, strict=True))
    assert exported["verdict"] == verdict and exported.get("reason", "").endswith(words)
    assert exported.get("passed_without_setup", False) == ("no" in answers)


@pytest.mark.parametrize("typed", ["perhaps", "yes,no,no", "yes,", ""])
def test_an_answer_that_is_none_is_refused(program, typed):
    ran = program.run(need_driver("pocl-3.1"), "--setup", typed)
    assert ran.status == 2 and "--setup takes yes, no or unknown" in ran.stderr


def test_a_terminal_is_asked_about_the_setup_and_the_release(program, tmp_path):
    terminal, program_end = pty.openpty()
    os.write(terminal, b"what\nNo\nI don't know\n Adrenalin 20.5.1 \n")
    env = os.environ | {"OCL_ICD_VENDORS": need_driver("pocl-3.1").argument}
    subprocess.run(program.folder / "a.out", cwd=tmp_path, env=env, stdin=program_end, stderr=program_end)
    assert b"Please type y, n or ?" in os.read(terminal, 4096)
    os.close(terminal)
    os.close(program_end)
    result = json.loads((tmp_path / "repro-result.json").read_text())
    assert result["setup_answers"] == dict(zip(CONDITIONS, ("no", "unknown"), strict=True))
    assert result["label"] == "Adrenalin 20.5.1"


def test_a_machine_that_stops_leaves_the_attempt_in_the_result(program, tmp_path):
    tracer = tracing(tmp_path, faults=[Fault("clFlush", "hang")])
    env = os.environ | tracer.loader_env | {"TMPDIR": str(tmp_path)}
    command = [program.folder / "a.out", "--timeout", "300", "--setup", "yes"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL) as supervisor:
        while supervisor.poll() is None and not tracer.runs():
            time.sleep(0.02)
        supervisor.kill()
    written = program.merged(json.loads((tmp_path / "repro-result.json").read_text()))
    assert (written["verdict"], written["setup_confirmed"]) == ("skipped", True)
    assert Result.from_json(written).frozen_attempt == UnfinishedAttempt(1)
    del written["unfinished"]  # as earlier releases wrote it
    assert Result.from_json(written).frozen_attempt == UnfinishedAttempt(1)

    env = os.environ | {"OCL_ICD_VENDORS": need_driver("pocl-3.1").argument}
    lines = subprocess.check_output(
        command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, text=True
    ).splitlines()
    assert lines[-1] == f"And this one, from the run that never finished: {tmp_path}/repro-result.json"
    assert lines.index("The problem did not happen on this computer.") < lines.index("Verdict: passed")
