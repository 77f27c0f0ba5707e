"""Extension functions under Wine, on Intel's Windows driver: replayed and exported."""

import json
from importlib.util import find_spec

from tests.drivers import need
from tests.wine import INTEL

SPEC = """
    buffers:
      shared: {svm: usm_shared, type: int, data: [1, 2]}
      a: {type: int, count: 2}
    programs: {main: {code: "kernel void add(global int *to, global int *from) { to[0] += from[0]; }"}}
    steps:
      - {call: clCreateCommandBufferKHR, result: batch}
      - {call: clCommandFillBufferKHR, args: {command_buffer: batch, buffer: a, pattern: {int: 7}, size: 8}}
      - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
      - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch}}
      - call: clSetKernelExecInfo  # without which Intel's driver refuses to launch a kernel that has a list
        args:
          {kernel: add, param_name: CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL, param_value: {uint: 1}}
      - call: clSetKernelExecInfo
        args: {kernel: add, param_name: CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, param_value: [shared]}
      - {kernel: add, args: [{of: shared, offset: 4}, a], global: 1}
      - finish: queue
      - {verify: shared, expect: [1, 9]}
"""


def test_usm_and_a_command_buffer_pass_in_both_executors(wine, clrepro, write_spec, tmp_path):
    need(find_spec("ziglang"), "ziglang")
    spec, folder = write_spec(SPEC), tmp_path / "exported"
    assert clrepro("export", spec, "-o", folder, "--exe", "windows").returncode == 0
    wine.run(folder / "repro.exe", cwd=folder)
    exported = json.loads((folder / "repro-result.json").read_bytes())
    for result in exported, wine.clrepro("replay", spec, "--json").result:
        INTEL.assert_ran(result)
        assert result["verdict"] == "passed", result
