"""Extension functions, threads, callbacks and measurements under Wine, on the Windows driver of Intel."""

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


BEYOND_ONE_THREAD = """
    programs: {main: {code: "kernel void bump(global int *p) { p[0] += 1; }"}}
    buffers: {sum: {type: int, data: [0]}, block: {type: uchar, count: 20000, data: {fill: 1}}}
    intended: [growth]
    steps:
      - user_event: gate
      - {kernel: bump, args: [sum], global: 1, event: launched}
      - {kernel: bump, args: [sum], global: 1, after: gate}
      - {callback: noted, of: launched, steps: [{signal: gate}]}
      - flush: queue
      - {called: noted, status: complete}
      - {threads: 4, time: {seconds: 60}, steps: [{kernel: bump, args: [sum], global: 1}, {finish: queue}]}
      - {read: sum, expect: [6]}
      - {id: hoarding, repeat: 900, leak: {at_most: 1000}, steps: [{create: block}]}
    observed: {symptom: leak, step: hoarding}
"""


def test_threads_callbacks_and_measurements_work_in_the_executable(wine, clrepro, write_spec, tmp_path):
    need(find_spec("ziglang"), "ziglang")
    folder = tmp_path / "exported"
    assert clrepro("export", write_spec(BEYOND_ONE_THREAD), "-o", folder, "--exe", "windows").returncode == 0
    wine.run(folder / "repro.exe", cwd=folder)
    result = json.loads((folder / "repro-result.json").read_bytes())
    INTEL.assert_ran(result)
    assert result["verdict"] == "reproduced", result.get("reason") or result["failure"]
    assert [measured["quantity"] for measured in result["measurements"]] == ["time", "memory"]
