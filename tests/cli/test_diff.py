import json

import pytest

from clrepro.bundle.machines import read_description
from clrepro.cli.main import status_of
from clrepro.errors import InputError
from tests.doubles import simulated_amd
from tests.drivers import BUNDLES
from tests.machine.samples import VEGA, amd_clinfo


@pytest.mark.slow
def test_simulated_hbcc_changes_the_outcome_and_nothing_that_a_query_shows(clrepro, tmp_path):
    for name, faults in (("off", []), ("on", ["hbcc"])):
        amd = simulated_amd(faults=faults)
        env = amd.loader_env | {"POCL_MEMORY_LIMIT": "1"}  # or PoCL's memory size follows what is free
        ran = clrepro("replay", BUNDLES / "amd-hbcc-binary", "--json", "--confirm-setup", env=env)
        amd.assert_ran(ran.result)
        (tmp_path / f"{name}.json").write_text(ran.stdout, "utf-16")
    printed = clrepro("diff", tmp_path / "off.json", tmp_path / "on.json").stdout
    assert "  verdict\n    A: passed\n    B: reproduced\n" in printed
    assert "Nothing differs between the machines." in printed

    (tmp_path / "machine.json").write_text(clrepro("devices", "--json", env=env).stdout)
    clrepro("pack", BUNDLES / "amd-hbcc-binary", "-o", tmp_path / "bug.zip", env=env)
    assert "Nothing differs." in clrepro("diff", tmp_path / "bug.zip", tmp_path / "machine.json").stdout

    (tmp_path / "sent.txt").write_text(amd_clinfo(VEGA))
    across = clrepro("diff", tmp_path / "sent.txt", tmp_path / "bug.zip").stdout
    assert "\n  CL_DRIVER_VERSION\n    A: 2906.10 (PAL,HSAIL)\n    B: 3004.7 (simulated)" in across
    assert "board:   Radeon RX Vega" in clrepro("devices", env=env).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Dear support,", "no clinfo output"),
        ('{"platforms": [', "not valid JSON"),
        (json.dumps({"platforms": [{"info": {"CL_PLATFORM_NAME": {}}}]}), "CL_PLATFORM_NAME"),
        (json.dumps({"platforms": [{"CL_PLATFORM_NAME": "x"}], "devices": []}), "use its plain output"),
        (json.dumps({"clrepro": 1}), "no clrepro result"),
    ],
)
def test_a_file_that_describes_no_machine_is_refused(tmp_path, content, cause):
    (tmp_path / "a").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_description(tmp_path / "a")


@pytest.mark.parametrize(
    "recorded", [{"machine": {"switches": {"POCL_DEBUG": "1"}}}, {"experiment": {"env": {"POCL_DEBUG": "1"}}}]
)
@pytest.mark.parametrize("files", [["plain", "switched"], ["plain", "both"], ["both"], ["twice", "both"]])
def test_a_switch_between_two_results_is_named_once(tmp_path, capsys, recorded, files):
    device = {"platform": "PoCL", "name": "cpu", "driver": "7.1"}
    plain = {"clrepro": 1, "bundle": "0" * 64, "verdict": "reproduced", "device": device}
    lines = {"plain": json.dumps(plain), "switched": json.dumps(plain | recorded | {"verdict": "passed"})}
    for name, text in (lines | {"both": "\n".join(lines.values()), "twice": lines["plain"] * 2}).items():
        (tmp_path / name).write_text(text)
    assert status_of(["diff", *(str(tmp_path / name) for name in files)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("  switch POCL_DEBUG\n") == 1 and "Nothing differs" not in printed
