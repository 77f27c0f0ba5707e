import pytest

from clrepro.export.narrow_selectors import selector_warnings


@pytest.mark.parametrize(
    ("selector", "target", "keys"),
    [
        (
            {"platform": "Advanced Micro Devices, Inc", "type": "gpu", "name": "gfx900", "index": 0},
            "windows",
            [],
        ),
        ({"platform": "Portable Computing Language", "name": "pthread"}, "linux", []),
        (
            {"platform": "Portable Computing Language", "name": "cpu-znver3-AMD EPYC"},
            "windows",
            ["name", "platform"],
        ),
        ({"name": "Intel(R) Core(TM) i7-8700"}, "windows", ["name"]),
        ({"name": "llvmpipe (LLVM 15.0.6, 256 bits)"}, "linux-arm64", ["name"]),
        ({"driver": "3075.13", "index": 1}, "linux", ["driver", "index"]),
    ],
)
def test_each_narrow_part_gets_a_warning(selector, target, keys):
    assert [warning.split("`")[1] for warning in selector_warnings(selector, [target])] == keys
