"""The stacks of all threads that the exported program takes, or its note of why there are none."""

import pytest

from tests.drivers import need_driver
from tests.export.programs import export

SPEC = """
clrepro: 1
title: A kernel that spins or crashes
timeout: 1
programs:
  main:
    code: |
      kernel void spin(volatile global int *x) { while (!*x) {} }
      kernel void wild(global int *x) { *(global int *)(8 + (size_t)*x) = 1; }
buffers: {x: {type: int, data: [0]}}
steps: [{id: launch, kernel: spin, args: [x], global: 1}, {finish: queue}]
variants:
  wild: {steps: [{kernel: wild, args: [x], global: 1}, {finish: queue}]}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    (folder / "spec.yaml").write_text(SPEC)
    return export(folder, folder / "out")


def test_a_hang_or_a_crash_in_a_kernel_leads_with_that_thread(program):
    result = program.merged(program.run(need_driver("pocl-3.1")).result)
    for outcome, state, kernel in (
        (result, "running", "spin"),
        (result["variants"]["wild"], "crashed", "wild"),
    ):
        first, *others = outcome["failure"]["threads"]
        assert (first["state"], first["stack"]) == (state, outcome["failure"]["stack"])
        assert kernel in first["functions"][0] and len(first["functions"]) == len(first["stack"])
        assert others[0]["name"] == "main" and len(others[0]["modules"]["libc.so.6"]) == 40
        assert not any("stack" in note for note in outcome["notes"])
