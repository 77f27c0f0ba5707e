"""The reconstructed AMD reports, on a simulated AMD driver. None of this has run on AMD hardware."""

import subprocess

import pytest

from tests.doubles import AMD_FAULTS, simulated_amd
from tests.drivers import BUNDLES, need_amd_compiler, need_driver, need_tools_of

# Each bundle's machine, its fault, where it fails, and what its variants then give.
CASES = {
    "amd-four-queue-hang": (
        ["gfx902"],
        "four-queue-hang",
        {"symptom": "hang", "step": "drain", "call": "clFinish"},
        {"from-source": "passed", "one-queue": "passed", "own-binary": "reproduced"},
    ),
    "amd-svm-map-two-cards": (
        ["Hawaii", "gfx900"],
        "svm-map",
        {"symptom": "error", "step": "fill", "error": "CL_OUT_OF_RESOURCES"},
        {"hawaii-hidden": "passed"},
    ),
    "amd-static-cpp": (
        ["Hawaii", "gfx900"],
        "static-cpp",
        {"symptom": "build-failure", "step": "main"},
        {"on-hawaii": "passed"},
    ),
    "amd-hbcc-binary": (
        ["gfx900"],
        "hbcc",
        {"symptom": "build-failure", "error": "CL_BUILD_PROGRAM_FAILURE"},
        {"xnack-on": "passed", "from-source": "passed"},
    ),
    "amd-split-printf": (["gfx900"], "split-printf", {"symptom": "wrong-output"}, {"one-printf": "passed"}),
}
HBCC = BUNDLES / "amd-hbcc-binary"


def verdicts(result):
    return {name: variant["verdict"] for name, variant in result["variants"].items()}


@pytest.mark.parametrize("case", CASES)
def test_a_cpu_driver_skips_and_says_why(replay_on, case):
    result = replay_on("pocl-3.1", BUNDLES / case)
    assert result["verdict"] == "skipped"
    (passed_over,) = result["passed_over"]
    assert "3.1+debian" in passed_over["device"]
    assert "its platform is not 'Advanced Micro Devices, Inc'" in passed_over["reason"]
    assert "untested on AMD hardware" in (BUNDLES / case / "spec.yaml").read_text()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_reproduced_with_the_fault(replay_on, case):
    need_tools_of(case)
    devices, fault, failure, variants = CASES[case]
    driver = simulated_amd(devices, faults=[fault])
    result = replay_on(driver, BUNDLES / case, setup_confirmed=True, timeout=3)
    assert result["verdict"] == "reproduced", result
    assert result["device"]["name"] == devices[-1]
    assert failure.items() <= result["failure"].items()
    assert verdicts(result) == variants


@pytest.mark.parametrize("case", CASES)
def test_passed_without_it(replay_on, case):
    need_tools_of(case)
    devices, fault, _, _ = CASES[case]
    driver = simulated_amd(devices, faults=set(AMD_FAULTS) - {fault})
    result = replay_on(driver, BUNDLES / case, setup_confirmed=True, with_variants=False)
    assert result["verdict"] == "passed", result


def test_hbcc_explains_itself(clrepro):
    driver = simulated_amd(["gfx900"], faults=["hbcc"])
    run = clrepro("replay", HBCC, "--driver", driver.argument, "--confirm-setup", env=driver.env)
    assert run.returncode == 1
    assert "binary needs xnack-; the device name does not say; the xnack+ variant loaded" in " ".join(
        run.stdout.split()
    )


def test_a_clean_hbcc_run_proves_nothing_until_the_setup_is_confirmed(replay_on):
    result = replay_on(simulated_amd(["gfx900"]), HBCC, with_variants=False)
    assert result["verdict"] == "skipped"
    assert "HBCC is on" in result["reason"]


def test_a_binary_is_not_offered_to_a_device_whose_name_contradicts_it(replay_on):
    result = replay_on(simulated_amd(["gfx900:xnack+"]), HBCC, setup_confirmed=True)
    assert result["verdict"] == "skipped"
    assert "xnack" in result["reason"]


@pytest.mark.parametrize(
    ("name", "version", "binary"),
    [("gfx902", "2906.10", "gfx902-v2.co"), ("gfx902:xnack+", "3590.0", "gfx902.co")],
)
def test_a_driver_gets_the_format_of_its_time(replay_on, name, version, binary):
    driver = simulated_amd([name], version=version)
    result = replay_on(driver, BUNDLES / "amd-four-queue-hang", with_variants=False)
    assert (result["verdict"], result["binaries"]) == ("passed", {"main": binary})


@pytest.mark.parametrize(
    ("behaviour", "call"), [({"faults": ["hbcc"]}, "clBuildProgram"), ({"refuses": "load"}, "clCreateKernel")]
)
def test_hbcc_is_recognised_in_a_later_runtimes_words(replay_on, behaviour, call):
    driver = simulated_amd(["gfx900"], version="3590.0", **behaviour)
    result = replay_on(driver, HBCC, with_variants=False, with_trivial_kernel=False)
    assert (result["verdict"], result["failure"]["call"]) == ("reproduced", call)
    assert "this binary needs xnack-" in result["failure"]["explanation"].lower()


def test_a_vega_alone_cannot_judge_the_two_card_case(replay_on):
    result = replay_on(simulated_amd(["gfx900"], faults=["svm-map"]), BUNDLES / "amd-svm-map-two-cards")
    assert result["verdict"] == "skipped"
    assert "Hawaii" in result["passed_over"][0]["reason"]


def test_printf_is_right_on_a_5700_xt(replay_on):
    driver = simulated_amd(["gfx900", "gfx1010"], faults=["split-printf"])
    result = replay_on(
        driver, BUNDLES / "amd-split-printf", device={"name": "RX 5700 XT"}, with_variants=False
    )
    assert (result["verdict"], result["device"]["name"]) == ("passed", "gfx1010")


@pytest.mark.slow
def test_the_device_is_found_through_the_loader_beside_another_platform(clrepro, tmp_path):
    driver = simulated_amd(["gfx902"])
    (tmp_path / "amd.icd").write_text(driver.argument)
    (tmp_path / "other.icd").write_text(need_driver("oclgrind").argument)
    env = driver.env | {"OCL_ICD_VENDORS": str(tmp_path)}
    result = clrepro("replay", BUNDLES / "amd-four-queue-hang", "--json", env=env).result
    driver.assert_ran(result)
    assert result["verdict"] == "passed"
    assert ["Oclgrind" in other["device"] for other in result["passed_over"]] == [True]


def test_the_code_objects_are_what_the_script_builds(tmp_path):
    need_amd_compiler()
    subprocess.run(["sh", BUNDLES / "build-code-objects.sh", tmp_path], check=True)
    built, committed = (
        {path.relative_to(root): path.read_bytes() for path in root.glob("*/*.co")}
        for root in (tmp_path, BUNDLES)
    )
    assert len(committed) == 6
    assert built == committed
