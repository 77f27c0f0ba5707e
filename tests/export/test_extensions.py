"""One exported program calls extension functions in each driver's own revision, as replay does."""

import json

import pytest

from clrepro.results.verdict import EXIT_STATUSES
from tests.drivers import ROOT, need_driver
from tests.export.programs import export

PROPERTIES = """
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {call: clCommandBarrierWithWaitListKHR, args: {command_buffer: batch, properties: []}}
  - call: clCommandBarrierWithWaitListKHR
    args: {command_buffer: batch, properties: [1, 1]}
    returns: CL_INVALID_VALUE
"""


@pytest.mark.parametrize(
    ("spec", "reasons"),
    [
        ("command-buffers", {"pocl-3.1": None, "pocl-7.1": None, "rusticl": "KHR of cl_khr_command_buffer"}),
        (
            "usm-advice",
            {"intel": None, "pocl-7.1": "lacks clEnqueueMemsetINTEL", "pocl-3.1": "clSharedMemAllocINTEL"},
        ),
        (None, {"pocl-3.1": "clCommandBarrierWithWaitListKHR takes no properties"}),
    ],
)
def test_both_executors_pass_or_name_what_the_driver_lacks(write_spec, replay_on, tmp_path, spec, reasons):
    path = ROOT / f"tests/specs/{spec}.yaml" if spec else write_spec(PROPERTIES)
    program = export(path, tmp_path / "c")
    for driver, reason in reasons.items():
        ran = program.run(need_driver(driver))
        assert ran.status == EXIT_STATUSES["skipped" if reason else "passed"], ran.stdout
        for result in ran.result, replay_on(driver, path, with_stacks=False, with_trivial_kernel=False):
            assert reason in json.dumps(result) if reason else result["verdict"] == "passed", result["reason"]
