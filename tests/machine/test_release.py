import pytest

from clrepro.machine.release import installed_release, recorded_release

AMD = "Advanced Micro Devices, Inc."
VEGA = {"name": "Radeon RX Vega", "driver_release": "20.5.1", "driver_edition": "Adrenalin"}
HAWAII = {"name": "Radeon R9 200", "driver_release": "19.12.3"}


@pytest.mark.parametrize(
    ("vendor", "board", "gpus", "name"),
    [
        (AMD, "", [{"name": "GeForce"}, VEGA], "Adrenalin 20.5.1"),
        (AMD, "Radeon R9 200", [VEGA, HAWAII], "Radeon Software 19.12.3"),
        (AMD, "", [VEGA, HAWAII], ""),
        ("Intel(R) Corporation", "", [VEGA], ""),
    ],
)
def test_a_release_is_named_only_where_it_is_the_devices_own(vendor, board, gpus, name):
    assert recorded_release(vendor, board, {"gpus": gpus}) == name


def test_rocm_names_only_its_own_library(tmp_path):
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info/version").write_text("6.1.2-119\n")
    libraries = "lib/libamdocl64.so", "opencl/lib/libamdocl64.so", "lib/libpocl.so"
    assert [installed_release(str(tmp_path / path)) for path in libraries] == ["ROCm 6.1.2", "ROCm 6.1.2", ""]
