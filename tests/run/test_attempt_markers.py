import time

import psutil

from clrepro.results.result import UnfinishedAttempt
from clrepro.run import attempt_markers
from tests.machine.test_selector import CPU


def test_an_attempt_from_before_a_restart_becomes_a_result(monkeypatch):
    bundle = "f" * 64
    with attempt_markers.marked_attempt(bundle, CPU, "wild"):
        assert attempt_markers.frozen_results(bundle) == []
        monkeypatch.setattr(psutil, "boot_time", lambda: time.time() + 1)
        (result,) = attempt_markers.frozen_results(bundle)
    assert (result.frozen_attempt, result.device.name) == (UnfinishedAttempt(variant="wild"), CPU.name)
