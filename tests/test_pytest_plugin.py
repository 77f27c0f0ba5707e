import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest
import yaml

from clrepro.bundle.reader import open_bundle
from clrepro.bundle.writer import pack
from tests.drivers import BUNDLES, ROOT, need_driver
from tests.specs.probes import OTHER_BUNDLES, PROBES


def run_pytest(folder, *arguments):
    """Each case's outcome, by its file and its name."""
    (folder / "pytest.ini").touch()
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--junitxml=cases.xml",
        "-p",
        "no:hypothesispytest",
        *arguments,
    ]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    cases = ElementTree.parse(folder / "cases.xml").iter("testcase")
    return ran, {
        (case.get("classname"), case.get("name")): [(c.tag, c.get("message")) for c in case] for case in cases
    }


@pytest.mark.slow
def test_the_bundles_run_on_two_xdist_workers(tmp_path):
    driver = need_driver("intel")
    shutil.copytree(BUNDLES, tmp_path / "bundles", ignore=lambda _folder, _names: PROBES)
    ran, cases = run_pytest(
        tmp_path, "-v", "-n2", "-p", "clrepro.pytest_plugin", f"--clrepro-driver={driver.argument}"
    )
    assert "[gw0]" in ran.stdout
    assert "[gw1]" in ran.stdout
    assert all(driver.platform in name for _, name in cases)

    outcomes = {file.split(".")[1]: found for (file, _), found in cases.items()}
    assert outcomes.keys() == set(OTHER_BUNDLES)
    for name, verdicts in yaml.safe_load((ROOT / "tests/system/verdicts.yaml").read_text()).items():
        failing = [
            ("failure", f"Failed: {verdict}")
            for verdict, drivers in verdicts.items()
            if driver.name in drivers
        ]
        assert [(tag, message.rsplit(": ")[:2]) for tag, message in outcomes[name]] == [
            (t, m.split(": ")) for t, m in failing
        ]
    ((tag, reason),) = outcomes["amd-hbcc-binary"]
    assert (tag, "its name is not 'gfx900'" in reason) == ("skipped", True)


def test_archives_are_collected_for_each_driver_and_only_on_request(tmp_path):
    with open_bundle(BUNDLES / "struct-arg-size") as bundle:
        pack(bundle, tmp_path / "bug.zip", {})
    (tmp_path / "cut.zip").write_bytes((tmp_path / "bug.zip").read_bytes()[:500])
    zipfile.ZipFile(tmp_path / "other.zip", "w").close()
    assert run_pytest(tmp_path)[1] == {}

    drivers = [f"--clrepro-driver={need_driver(name).argument}" for name in ("pocl-3.1", "oclgrind")]
    _, cases = run_pytest(tmp_path, "-p", "clrepro.pytest_plugin", *drivers)
    outcomes = {
        (file, name.rpartition(" ")[2]): [tag for tag, _ in found] for (file, name), found in cases.items()
    }
    assert outcomes == {
        ("bug.zip", "3.1+debian)"): ["failure"],
        ("bug.zip", "21.10)"): [],
        ("cut.zip", "check"): ["failure"],
    }
