"""Every real bug of plain calls in bundles/, packed and then replayed on every CPU driver."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import yaml

from clrepro.bundle.reader import open_bundle
from clrepro.bundle.writer import pack
from tests.drivers import BUNDLES, DRIVERS, POCL_FOR_AVX2, need_driver
from tests.specs.probes import OTHER_BUNDLES

VERDICTS = yaml.safe_load(Path(__file__).with_name("verdicts.yaml").read_text())

HANGS = "untaken-return", "failed-event-wait"


def generates_avx512(device):
    """The embedded PoCL's compiler takes a Zen 4 for a Zen 3, which has none."""
    return " avx512f" in Path("/proc/cpuinfo").read_text() and not device["version"].endswith("znver3")


def expected_verdict(case, driver, device):
    if case == "printf-long8" and generates_avx512(device):
        return "passed"  # as plain C confirms: the bug is in the code that PoCL generates for AVX2
    return next((verdict for verdict, drivers in VERDICTS[case].items() if driver in drivers), "passed")


@pytest.fixture(scope="module")
def archive_of(tmp_path_factory):
    @cache
    def packed(case):
        archive = tmp_path_factory.mktemp("archive") / f"{case}.zip"
        with open_bundle(BUNDLES / case) as bundle:
            pack(bundle, archive, {})
        return archive

    return packed


def test_the_table_covers_every_real_bug():
    assert set(VERDICTS) == {name for name in OTHER_BUNDLES if "amd-" not in name}


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.slow if case in HANGS else ()) for case in VERDICTS]
)
def test_verdict(replay_on, archive_of, case, driver):
    result = replay_on(driver, archive_of(case))
    DRIVERS[driver].assert_ran(result)
    assert result["verdict"] == expected_verdict(case, driver, result["device"]), result
    assert all(variant["verdict"] == "passed" for variant in result["variants"].values()), result


@pytest.mark.parametrize("driver", ["pocl-3.1", "pocl-5.0", "pocl-6.0"])
def test_printf_long8_shows_wherever_pocl_generates_avx2(replay_on, archive_of, driver):
    for_avx2 = replace(need_driver(driver), env=POCL_FOR_AVX2)
    result = replay_on(for_avx2, archive_of("printf-long8"))
    assert "haswell" in result["device"]["name"]
    assert result["verdict"] == "reproduced", result
