"""Real faults of USM and command buffers: each probe on a driver that has its fault, and on one that has not.

The two that are also in bundles/ are replayed on every driver by test_real_bugs.py.
"""

import pytest

from tests.drivers import DRIVERS, ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("probe", "faulty", "correct"),
    [
        ("usm-blocking-free-ooo", "pocl-7.1", "intel"),
        ("usm-leak", "pocl-6.0", "pocl-7.1"),
        ("cmd-event-type", "pocl-7.1", "pocl-3.1"),
        ("cmd-finalize-twice", "pocl-3.1", "pocl-7.1"),
        ("cmd-leak", "intel", "pocl-7.1"),
    ],
)
def test_verdicts(replay_on, probe, faulty, correct):
    for driver, verdict in (faulty, "reproduced"), (correct, "passed"):
        result = replay_on(driver, ROOT / "tests/specs/probes" / probe, with_stacks=False)
        DRIVERS[driver].assert_ran(result)
        assert result["verdict"] == verdict, result["reason"] or result["failure"]
