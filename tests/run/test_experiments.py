import json
import struct
import zipfile

import pytest

import clrepro as api
from clrepro.cli.main import status_of
from clrepro.results.result import Experiment
from clrepro.run.keeper import Keeper
from tests.drivers import BUNDLES, need_driver

DEFINED = """
    programs: {main: {code: "kernel void put(global int *p) { *p = VALUE + STEP; printf(\\"put\\\\n\\"); }",
                      options: -DVALUE=1 -DSTEP=0}}
    buffers: {out: {type: int, data: [0]}}
    steps: [{kernel: put, args: [out], global: 1}, {id: look, read: out, expect: [2]}]
    variants:
      stepped: {programs: {main: {options: -DVALUE=1 -DSTEP=1}}}
      twin: {programs: {main: {options: -DVALUE=2 -DSTEP=0}}, steps: {look: {expect: {variant: stepped}}}}
"""


def test_further_options_follow_the_specs_own_under_the_same_id(write_spec, replay_on):
    folder = write_spec(DEFINED)
    own = replay_on("oclgrind", folder, with_variants=False)
    changed = replay_on("oclgrind", folder, experiment=Experiment("-UVALUE -DVALUE=2"), with_variants=False)
    assert (own["verdict"], changed["verdict"], changed["bundle"]) == ("reproduced", "passed", own["bundle"])
    assert (own.get("experiment"), changed["experiment"]) == (None, {"options": "-UVALUE -DVALUE=2"})


def test_a_variant_runs_with_only_those_whose_values_it_expects(write_spec, replay_on):
    result = replay_on("oclgrind", write_spec(DEFINED), experiment=Experiment(variant="twin"))
    assert (result["verdict"], list(result["variants"])) == ("passed", ["stepped"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--variant", "twim"], "did you mean 'twin'"),
        (["--env", "POCL_DEBUG"], "NAME=VALUE"),
        (["--env", "=1"], "cannot be set"),
        (["--env", "A=1", "--env", "A=2"], "two values"),
        (["--options", "-w", "--bless"], "--bless"),
        (["--keep", "."], "not an empty folder"),
    ],
)
def test_a_wrong_experiment_is_refused(write_spec, capsys, flags, cause):
    assert status_of(["replay", str(write_spec(DEFINED)), *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_a_saved_experiment_is_never_the_specs_verdict(clrepro, tmp_path):
    driver, archive = need_driver("pocl-7.1"), tmp_path / "bug.zip"
    bundle = api.pack(BUNDLES / "mirror-local", archive).id
    (result,) = api.replay(archive, drivers=driver.argument, env={"POCL_WORK_GROUP_METHOD": "cbs"}, save=True)
    driver.assert_ran(result)
    assert (result["verdict"], result["bundle"]) == ("passed", bundle)
    clrepro("replay", archive, "--driver", driver.argument, "--save")
    clrepro("unpack", archive, "-o", tmp_path / "unpacked")
    repacked = api.pack(tmp_path / "unpacked", tmp_path / "again.zip")
    assert [stored.get("experiment") for stored in repacked.results].count(result["experiment"]) == 1
    with zipfile.ZipFile(repacked) as members:
        assert not [name for name in members.namelist() if "passed" in name]
    assert "switch POCL_WORK_GROUP_METHOD\n" in clrepro("diff", archive).stdout


def test_keep_has_the_output_the_dumps_and_the_values_of_a_pass(write_spec, replay_on, tmp_path):
    experiment = Experiment(
        env={"POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES": "1", "POCL_DEBUG": "llvm"}, variant="stepped"
    )
    result = replay_on(
        "pocl-7.1", write_spec(DEFINED), experiment=experiment, keeper=Keeper(tmp_path / "kept")
    )
    attempt = tmp_path / "kept/device-1/variant-stepped-1"
    assert json.loads((attempt.parent / "result.json").read_text()) == result
    assert (result["verdict"], (attempt / "stdout.txt").read_text()) == ("passed", "put\n")
    assert "LLVM" in (attempt / "stderr.txt").read_text()
    assert (attempt / "values/look.int.bin").read_bytes() == struct.pack("i", 2)
    assert list(attempt.glob("files/pocl/**/parallel.bc"))


def test_a_driver_writes_nothing_into_the_specs_folder(write_spec, replay_on, tmp_path):
    folder = write_spec(DEFINED.replace("-DVALUE=1 -DSTEP=0", "-DVALUE=1 -DSTEP=1"))
    dumping = Experiment(env={"CL_CONFIG_DUMP_ASM": "True"})
    replay_on("intel", folder, experiment=dumping, with_variants=False, keeper=Keeper(tmp_path / "kept"))
    assert list((tmp_path / "kept").glob("device-1/main-1/files/*"))
    assert replay_on("intel", folder, experiment=dumping, with_variants=False)["verdict"] == "passed"
    assert [path.name for path in folder.iterdir()] == ["spec.yaml"]


def test_a_header_outside_the_specs_folder_is_still_found(write_spec, replay_on, tmp_path):
    (tmp_path / "shared.h").write_text("kernel void nothing() {}")
    folder = write_spec("""programs: {main: {code: '#include "shared.h"', options: -I ..}}""")
    assert replay_on("oclgrind", folder)["verdict"] == "passed"


@pytest.mark.slow
def test_a_kept_native_experiment_keeps_its_verdict_and_only_its_own_dumps(write_spec, replay_on, tmp_path):
    experiment = Experiment("-DVALUE=5 -w", {"POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES": "1"}, "stepped")
    folder = write_spec(DEFINED)
    result = replay_on(
        "pocl-3.1", folder, experiment=experiment, native=True, keeper=Keeper(tmp_path / "kept")
    )
    assert (result["verdict"], result["executor"]) == ("reproduced", "native")
    attempt = tmp_path / "kept/device-1/variant-stepped-1"
    assert (attempt / "values/look.int.bin").read_bytes() == struct.pack("i", 6)
    assert (attempt / "stdout.txt").read_text() == "put\n"
    assert {path.name for path in (tmp_path / "kept").glob("**/*.so")} == {"put.so"}
