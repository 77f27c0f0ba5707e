"""The exported program gives replay's verdicts, and a tracing driver sees the same calls from both."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from tests.doubles import AMD_FAULTS, simulated_amd
from tests.drivers import BUNDLES, POCL_FOR_AVX2, ROOT, need, need_driver, need_tools_of
from tests.export.programs import assert_agrees, export
from tests.specs.probes import OTHER_BUNDLES

EXAMPLES = {
    f"{page}-{number}": text
    for page in ("spec", "steps", "calls", "data")
    for number, text in enumerate(
        re.findall(r"(?s)```yaml\n(clrepro: 1.*?)```", (ROOT / f"docs/{page}.md").read_text())
    )
}
PIGLIT = Path("/usr/lib/x86_64-linux-gnu/piglit")
PIGLIT_SAMPLE = (
    "tests/cl/program/execute/scalar-arithmetic-float.cl",
    "tests/cl/program/execute/vector-load-int4.cl",
    "tests/cl/program/execute/image-read-2d.cl",
    "tests/cl/program/execute/local-memory.cl",
    "tests/cl/program/build/fail/increment-float.cl",
)
MACHINES = {"amd-four-queue-hang": ["gfx902"], "amd-hbcc-binary": ["gfx900"], "amd-split-printf": ["gfx900"]}
# In place of the vector, the driver prints what lies on its stack: addresses and a canary.
GARBAGE = {"printf-long8": r"(?<=\+10 20 )-?\d+(,-?\d+){7}"}


@pytest.fixture(scope="module")
def program_of(tmp_path_factory):
    return cache(lambda case: export(BUNDLES / case, tmp_path_factory.mktemp(case)))


@pytest.mark.parametrize("driver", ["pocl-3.1", "pocl-7.1", "intel"])
@pytest.mark.parametrize("case", OTHER_BUNDLES)
@pytest.mark.slow
def test_a_bundle(program_of, replay_on, case, driver):
    result = assert_agrees(program_of(case), replay_on, driver, garbage=GARBAGE.get(case))
    lacks_usm = case.startswith("usm-") and driver == "pocl-3.1"
    assert (result["verdict"] == "skipped") == (case.startswith("amd-") or lacks_usm)


def test_printf_long8_where_pocl_generates_avx2(program_of, replay_on):
    """Forced, since a processor with AVX-512 does not show the bug."""
    for_avx2 = replace(need_driver("pocl-3.1"), env=POCL_FOR_AVX2)
    result = assert_agrees(program_of("printf-long8"), replay_on, for_avx2, garbage=GARBAGE["printf-long8"])
    assert "haswell" in result["device"]["name"]
    assert result["verdict"] == "reproduced"
    assert "\n-10 20 1,2,3,4,5,6,7,8\n+10 20 " in result["failure"]["diff"]


@pytest.mark.parametrize("case", [case for case in OTHER_BUNDLES if case.startswith("amd-")])
@pytest.mark.slow
def test_an_amd_bundle_on_the_simulated_driver(program_of, replay_on, case):
    need_tools_of(case)
    (fault,) = (fault for fault in AMD_FAULTS if fault in case)
    driver = simulated_amd(MACHINES.get(case, ["Hawaii", "gfx900"]), faults=[fault])
    arguments = "--confirm-setup", "--timeout=3"  # each of a hang's variants waits that long
    result = assert_agrees(program_of(case), replay_on, driver, *arguments, setup_confirmed=True, timeout=3)
    assert result["verdict"] == "reproduced"
    assert ("xnack" in result["failure"].get("explanation", "")) == (case == "amd-hbcc-binary")


@pytest.mark.parametrize(
    ("name", "allow_source", "used"),
    [
        ("gfx900:xnack-", False, "gfx900-xnack-off.co"),
        ("gfx900:xnack+", False, None),
        ("gfx900:xnack+", True, "source"),
        ("gfx902", False, None),
    ],
)
@pytest.mark.slow
def test_the_choice_of_a_binary(program_of, replay_on, name, allow_source, used):
    arguments = ["--device", "any", *["--allow-source"] * allow_source]
    program, driver = program_of("amd-hbcc-binary"), simulated_amd([name])
    result = assert_agrees(program, replay_on, driver, *arguments, device={}, allow_source=allow_source)
    assert ("source" if result.get("from_source") else result.get("binaries", {}).get("main")) == used
    assert "set-up" in result["reason"] if used else name in result["reason"]


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.slow
def test_an_example_from_the_docs(write_spec, replay_on, tmp_path, example):
    program = export(write_spec(EXAMPLES[example]), tmp_path / "out")
    assert assert_agrees(program, replay_on, "pocl-7.1")["verdict"] == "passed"


@pytest.mark.parametrize("test", PIGLIT_SAMPLE)
def test_an_imported_piglit_test(clrepro, replay_on, tmp_path, test):
    need((PIGLIT / test).exists(), "piglit")
    assert clrepro("import", PIGLIT / test, "-o", tmp_path / "spec").returncode == 0
    program = export(tmp_path / "spec", tmp_path / "out")
    assert assert_agrees(program, replay_on, "pocl-3.1")["verdict"] != "skipped"


@pytest.mark.parametrize(("last", "verdict"), [(10, "passed"), (11, "reproduced")])
def test_mapped_images(write_spec, replay_on, tmp_path, last, verdict):
    text = (ROOT / "tests/specs/mapped-images.yaml").read_text().partition("\n")[2]
    program = export(write_spec(text.replace("6, 9, 10]", f"6, 9, {last}]")), tmp_path / "out")
    assert assert_agrees(program, replay_on, "pocl-3.1")["verdict"] == verdict


def test_the_other_verbs_and_loops(write_spec, replay_on, tmp_path):
    spec = write_spec(
        """
        programs:
          main: {source: k.cl, options: -I inc}
        queues: {a: {with_properties: true, profiling: true}, b: {out_of_order: true}}
        buffers:
          one: {type: int, count: 4, data: {start: -2}}
          two: {type: int, count: 4, flags: use_host_ptr, data: {fill: 0}}
          coarse: {type: int, count: 4, svm: coarse, data: {fill: 3}}
          fine: {type: half2, count: 1, svm: fine, data: [0.5, nan]}
          late: {type: uchar, count: 300, data: {file: raw.bin}}
        steps:
          - repeat: 2
            steps:
              - {kernel: bump, args: [one], global: 4, offset: 0, event: bumped}
              - {marker: b, after: [bumped], event: marked}
              - {wait: [marked]}
              - {release: [bumped, marked, bump]}
              - repeat: 3
                steps:
                  - {write: two, data: [1, 2, 3, 4], blocking: false}
                  - {read: two, expect: [1, 2, 3, 4], blocking: false}
          - {copy: one, to: two}
          - {barrier: a}
          - {flush: [a, b]}
          - {read: two, expect: {start: 12}}
          - {kernel: bump, args: [coarse], global: 4}
          - {map: coarse, flags: [read, write], expect: {fill: 10}, data: {fill: 1}}
          - {unmap: coarse}
          - {fill_buffer: coarse, value: 9}
          - {read: coarse, expect: {fill: 9}}
          - {verify: fine, expect: [0.5, nan]}
          - {create: late}
          - {read: late, expect: {file: raw.bin}}
          - {query: CL_CONTEXT_DEVICES, expect: [device]}
          - {query: CL_QUEUE_CONTEXT, of: a, expect: context}
          - {release: [coarse, late]}
          - {map: one, offset: 9, count: 1, flags: read, expect: [0], returns: CL_INVALID_VALUE}
          - {read: one, offset: 9, expect: [0], returns: CL_INVALID_VALUE, then: stop}
          - {read: one, expect: {fill: 99}}
        """,
        {
            "k.cl": '#include "step.h"\nkernel void bump(global int *x) { x[get_global_id(0)] += STEP; }',
            "inc/step.h": "#define STEP 7\n",
            "raw.bin": bytes(range(100)) * 3,
        },
    )
    assert assert_agrees(export(spec, tmp_path / "out"), replay_on, "pocl-7.1")["verdict"] == "passed"


def test_a_long_run_is_split_into_functions(write_spec, replay_on, tmp_path):
    steps = "".join(f"  - {{write: index, data: [{number}]}}\n" for number in range(520))
    text = f"buffers: {{index: {{type: int, count: 1}}}}\nsteps:\n{steps}  - {{read: index, expect: [0]}}\n"
    program = export(write_spec(text), tmp_path / "out")
    assert "part2_of_main_run();" in (program.folder / "repro.c").read_text()
    assert assert_agrees(program, replay_on, "pocl-3.1")["failure"]["mismatch"]["first"][0]["actual"] == "519"


def test_a_binarys_name_may_leave_a_feature_out(write_spec, replay_on, tmp_path):
    files = {"off.co": (BUNDLES / "amd-hbcc-binary/gfx900-xnack-off.co").read_bytes(), "other": "?"}
    spec = write_spec("programs: {main: {binary: {gfx900: other, 'gfx900:xnack-': off.co}}}", files)
    driver = simulated_amd(["gfx900:sramecc+:xnack-"])
    result = assert_agrees(export(spec, tmp_path / "out"), replay_on, driver)
    assert (result["verdict"], result["binaries"]) == ("passed", {"main": "off.co"})
