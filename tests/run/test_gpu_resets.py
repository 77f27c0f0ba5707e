"""Resets of a simulated GPU, whose clFinish waits and then fails."""

import json

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.export.build import write_folder
from clrepro.export.program import translate
from clrepro.machine.tdr import TDR_DEFAULTS, TDR_KEY
from clrepro.results import messages
from clrepro.run import gpu_resets
from tests.doubles import Fault, simulated_amd, tracing

SETTINGS = {"TdrDelay": 1, "TdrLimitTime": 1}
PAUSE = "pausing for 0.25 s"
SPEC = """
    programs: {main: {code: "kernel void k() {}"}}
    steps: [{kernel: k, global: 1}, {id: drain, finish: queue}]
    observed: OBSERVED
"""
HANG = SPEC.replace("OBSERVED", "{symptom: hang, step: drain}")


@pytest.fixture
def replay_with_resets(replay_on, write_spec, monkeypatch):
    monkeypatch.setattr(gpu_resets, "tdr_settings", lambda: TDR_DEFAULTS | SETTINGS)

    def run(driver, spec, **options):
        waits = []
        result = replay_on(driver, write_spec(spec), on_wait=waits.append, with_stacks=False, **options)
        return result, sum(PAUSE in str(text) for text in waits)

    return run


@pytest.mark.slow
def test_each_reset_is_followed_by_a_pause_and_counts_as_the_hang(replay_with_resets):
    driver = simulated_amd(reset_milliseconds=1200)
    result, pauses = replay_with_resets(driver, HANG, attempts=2, with_trivial_kernel=False)
    assert (result["verdict"], result["failure"]["symptom"], pauses) == ("reproduced", "hang", 2)
    assert messages.GPU_MAY_HAVE_RESET in result["notes"]


def test_a_driver_that_is_still_recovering_is_not_called_broken(replay_with_resets, tmp_path):
    faults = [Fault("clEnqueueReadBuffer", "CL_OUT_OF_RESOURCES")]  # only the trivial kernel reads
    driver = tracing(tmp_path, simulated_amd(reset_milliseconds=1200), faults=faults)
    result, _ = replay_with_resets(driver, SPEC.replace("OBSERVED", "{error: CL_OUT_OF_RESOURCES}"))
    assert (result["verdict"], result["failure"]["symptom"]) == ("reproduced", "error")
    assert "may be wedged" in str(result["notes"])


def test_an_error_on_a_processor_is_no_reset(replay_with_resets, tmp_path):
    driver = tracing(tmp_path, faults=[Fault("clFinish", "CL_OUT_OF_RESOURCES")])
    result, pauses = replay_with_resets(driver, HANG, with_trivial_kernel=False)
    assert (result["verdict"], pauses) == ("different", 0)


def test_the_executable_does_the_same(wine, write_spec, tmp_path):
    with open_bundle(write_spec(HANG)) as bundle:
        write_folder(translate(bundle.spec), tmp_path / "out", ["windows"])
    env, key = simulated_amd(reset_milliseconds=1500).loader_env, rf"HKLM\{TDR_KEY}"
    for name, value in SETTINGS.items():
        assert wine.run("reg", "add", key, "/v", name, "/t", "REG_DWORD", "/d", value, "/f").returncode == 0
    try:
        done = wine.run(tmp_path / "out/repro.exe", driver="pocl-3.1", env=env, cwd=tmp_path / "out")
    finally:
        wine.run("reg", "delete", key, "/f")
    assert done.returncode == 1 and PAUSE in done.stderr, done
    result = json.loads((tmp_path / "out/repro-result.json").read_bytes())
    assert (result["failure"]["symptom"], result["failure"]["step"]) == ("hang", "drain")
    assert messages.GPU_MAY_HAVE_RESET in result["notes"]
    assert result["machine"]["os"]["tdr"] == TDR_DEFAULTS | SETTINGS
