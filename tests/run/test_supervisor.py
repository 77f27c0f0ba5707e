import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from clrepro import limits
from tests.doubles import Fault, tracing
from tests.drivers import ROOT, need_driver

FINISH = "timeout: 20\nsteps: [{id: drain, finish: queue, timeout: 1}]"
STUCK = "intended: deadlock\ntimeout: 600\nsteps: [user_event: gate, {id: forever, wait: gate}]"
FRAME = re.compile(r"\S+\+0x[0-9a-f]+")


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = psutil.Process().children(recursive=True)
    yield
    assert [child for child in psutil.Process().children(recursive=True) if child not in before] == []


def test_a_hang_names_its_call_and_has_the_stacks_of_all_threads(write_spec, replay_on):
    failure = replay_on("embedded", write_spec(STUCK.replace("gate}", "gate, timeout: 1}")))["failure"]
    assert (failure["symptom"], failure["step"], failure["call"]) == ("hang", "forever", "clWaitForEvents")
    assert any(frame.startswith("libpocl") for frame in failure["stack"])
    assert len(failure["threads"]) > 1
    assert all(FRAME.fullmatch(frame) for thread in failure["threads"] for frame in thread["stack"])


def test_a_crash_on_a_driver_thread_shows_that_thread_first(write_spec, replay_on):
    folder = write_spec("""
        programs: {main: {code: "kernel void wild(global int *p) { p[1] = 1; }"}}
        steps: [{kernel: wild, args: [null], global: 1}]
    """)
    failure = replay_on("pocl-3.1", folder)["failure"]
    assert (failure["symptom"], failure["signal"]) == ("crash", "SIGSEGV")
    assert failure["stack"][0].startswith("wild.so+0x")
    assert "main" in [thread["name"] for thread in failure["threads"][1:]]


@pytest.mark.parametrize(
    ("fault", "symptom", "step", "more"),
    [
        (Fault("clFinish", "abort"), "crash", "drain", {"signal": "SIGABRT", "call": "clFinish"}),
        (Fault("clFinish", "exit"), "crash", "drain", {"exit_status": 0}),
        (Fault("clFinish", "crash", nth=2), "crash", "end", {"signal": "SIGSEGV"}),
        (Fault("clFinish", "CL_OUT_OF_RESOURCES"), "error", "drain", {"error": "CL_OUT_OF_RESOURCES"}),
        (Fault("clCreateCommandQueue", "CL_OUT_OF_HOST_MEMORY"), "error", "queue", {}),
        (Fault("exit", "crash"), "crash", "exit", {"signal": "SIGSEGV", "call": None}),
    ],
)
def test_each_way_of_failing_is_placed(write_spec, replay_on, tmp_path, fault, symptom, step, more):
    failure = replay_on(tracing(tmp_path, faults=[fault]), write_spec(FINISH))["failure"]
    assert failure.items() >= {"symptom": symptom, "step": step, **more}.items()


def test_a_stuck_exit_is_a_hang_at_step_exit(write_spec, replay_on, tmp_path):
    result = replay_on(tracing(tmp_path, faults=[Fault("exit", "hang")]), write_spec(FINISH), timeout=2)
    assert (result["failure"]["symptom"], result["failure"]["step"]) == ("hang", "exit")
    assert result["failure"]["stack"]


def test_a_driver_that_crashes_when_asked_for_devices_gives_no_verdict(write_spec, replay_on, tmp_path):
    result = replay_on(tracing(tmp_path, faults=[Fault("clGetDeviceInfo", "crash")]), write_spec(FINISH))
    assert result["verdict"] == "skipped"
    assert "crashed (SIGSEGV)" in result["notes"][0]


def test_the_timeout_is_for_each_call_and_not_for_a_loop(write_spec, replay_on):
    folder = write_spec("steps: [{repeat: 1500000, timeout: 0.9, steps: [flush: queue]}]")
    assert replay_on("pocl-3.1", folder)["verdict"] == "passed"


def test_endless_output_is_not_kept(write_spec, replay_on, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 100_000)
    folder = write_spec("""
        programs: {main: {code: 'kernel void say() { printf("again and again and again\\n"); }'}}
        steps: [{repeat: 300, steps: [{kernel: say, global: 100, local: 1}]}]
        expected: {stdout: "again and again and again\\n"}
    """)
    failure = replay_on("pocl-3.1", folder)["failure"]
    assert failure["symptom"] == "wrong-output"
    assert len(failure["stdout"]) + len(failure["diff"]) < 50_000


def stuck_replay(folder):
    command = [
        sys.executable,
        "-m",
        "clrepro",
        "replay",
        folder,
        "--driver",
        need_driver("embedded").argument,
    ]
    cli = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    next(line for line in cli.stderr if line.startswith("waiting in clWaitForEvents, at step forever"))
    (worker,) = psutil.Process(cli.pid).children()
    return cli, worker


def is_gone(process):
    for _ in range(500):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_names_the_step_and_call(write_spec, sent):
    cli, worker = stuck_replay(write_spec(STUCK))
    cli.send_signal(sent)
    _, stderr = cli.communicate()
    assert (cli.returncode, stderr.splitlines()[-1]) == (
        130,
        "clrepro: interrupted in clWaitForEvents, at step forever (#2)",
    )
    assert is_gone(worker)


def test_a_killed_replay_takes_its_worker_along_and_is_reported_next_time(write_spec, replay_on):
    folder = write_spec(STUCK)
    cli, worker = stuck_replay(folder)
    cli.kill()
    cli.communicate()
    assert is_gone(worker)
    assert "never finished" in replay_on("embedded", folder, timeout=1, with_stacks=False)["notes"][0]


def test_a_worker_killed_from_outside_is_no_crash_of_the_driver(write_spec):
    cli, worker = stuck_replay(write_spec(STUCK))
    os.kill(worker.pid, signal.SIGKILL)
    printed, _ = cli.communicate()
    assert cli.returncode == 125
    assert "ended by SIGKILL" in printed
