"""Real faults beyond plain calls, each on a driver that has it and on one that has not.

benchmarks/probes.py runs every probe on every driver, and the three slowdowns that are left out here.
"""

import pytest

from tests.specs.probes import PROBES, VERDICTS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("probe", "faulty", "correct"),
    [
        ("cb-failed-user", "pocl-7.1", "intel"),
        ("cb-failed-command", "pocl-7.1", "oclgrind"),
        ("cb-queries-own", "rusticl", "pocl-3.1"),
        ("dtor-context-image1d", "pocl-3.1", "pocl-7.1"),
        ("thr-first-call", "pocl-7.1", "oclgrind"),
        ("thr-shared-finish", "oclgrind", "pocl-3.1"),
        ("usm-blocking-free-ooo", "pocl-7.1", "intel"),
        ("usm-indirect-list", "pocl-7.1", "intel"),
        ("usm-leak", "pocl-6.0", "pocl-7.1"),
        ("cmd-args-at-record", "pocl-3.1", "pocl-7.1"),
        ("cmd-event-type", "pocl-7.1", "pocl-3.1"),
        ("cmd-finalize-twice", "pocl-3.1", "pocl-7.1"),
        ("cmd-leak", "intel", "pocl-7.1"),
        ("slow-mad", "embedded", "intel"),
    ],
)
def test_verdicts(replay_on, probe, faulty, correct):
    for driver, verdict in (faulty, "reproduced"), (correct, "passed"):
        assert driver in VERDICTS[probe][verdict]
        result = replay_on(driver, PROBES[probe], with_stacks=False, with_trivial_kernel=False)
        assert result["verdict"] == verdict, result.get("reason") or result["failure"]
