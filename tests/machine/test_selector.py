from dataclasses import replace

import pytest

from clrepro.errors import InputError
from clrepro.machine.device import Device
from clrepro.machine.selector import has_words, select
from clrepro.spec.selector_text import parse_selector

AMD = "Advanced Micro Devices, Inc."
CPU = Device(
    (0, 0),
    "PoCL",
    "pocl",
    "OpenCL 3.0",
    "cpu",
    "",
    "",
    "cpu",
    "OpenCL 1.2",
    "",
    "3.1",
    frozenset(),
    frozenset(),
    "",
)
HAWAII = replace(CPU, position=(1, 0), platform="AMD APP", platform_vendor=AMD, name="Hawaii", type="gpu")
VEGA = replace(HAWAII, position=(1, 1), name="gfx900", board="Radeon RX Vega", version="OpenCL 2.0 AMD")
MACHINE = [CPU, HAWAII, VEGA]


@pytest.mark.parametrize(
    ("text", "wanted", "found"),
    [
        (AMD, "advanced micro devices, inc", True),
        (AMD, "Advanced Micro Devices Inc", True),
        (AMD, "Advanced Devices", False),
        ("3.1+debian", "3.1", True),
        ("580.178.04", "580", True),
        ("531.41", "3.1", False),
        ("3.10", "3.1", False),
        ("22.3.1", "3.1", False),
        ("Radeon RX 5500", "RX 550", False),
        ("gfx90c", "gfx90", False),
        ("gfx900:xnack-", "gfx900", True),
        ("gfx900:xnack-", "xnack+", False),
        ("gfx900:sramecc+:xnack-", "sramecc+:xnack-", True),
        ("pthread-skylake", "pthread", True),
        ("anything", "--", False),
    ],
)
def test_text_matches_as_whole_words(text, wanted, found):
    assert has_words(text, wanted) == found


@pytest.mark.parametrize(
    ("selector", "requires", "accepted"),
    [
        ({}, {}, [HAWAII, VEGA, CPU]),
        ({"platform": "Advanced Micro Devices, Inc", "index": 1}, {}, [VEGA]),
        ({"name": "RX Vega"}, {}, [VEGA]),
        ({"type": "gpu", "index": 2}, {}, []),
        ({}, {"opencl": "2.0"}, [VEGA]),
        ({"type": "gpu", "index": 0}, {"opencl": "2.0"}, []),
        ({"type": "gpu"}, {"devices": [{"name": "Hawaii"}]}, [VEGA]),
        ({"type": "cpu"}, {"devices": [{"type": "gpu"}, {"name": "Hawaii"}]}, [CPU]),
        ({"type": "cpu"}, {"devices": [{"name": "Hawaii"}, {"name": "Hawaii"}]}, []),
        ({}, {"extensions": ["cl_khr_fp64"]}, []),
    ],
)
def test_selection(selector, requires, accepted):
    selection = select(selector, requires, MACHINE)
    assert selection.accepted == accepted
    assert len(selection.passed_over) == 3 - len(accepted)


def test_a_selector_on_the_command_line_may_hold_commas():
    assert parse_selector("platform=Advanced Micro Devices, Inc,type=GPU, index=1,driver=3.10") == {
        "platform": "Advanced Micro Devices, Inc",
        "type": "gpu",
        "index": 1,
        "driver": "3.10",
    }
    assert parse_selector("any") == {}


@pytest.mark.parametrize(
    ("text", "message"), [("gfx900", "name=gfx900"), ("nam=x", "did you mean 'name'"), ("index=-1", "whole")]
)
def test_a_faulty_selector_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_selector(text)
