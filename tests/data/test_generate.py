import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from clrepro.data.generate import PIECE, content
from clrepro.data.types import TYPES
from clrepro.data.values import Data, File, Ramp, Random


def values(type_name, count, source, folder=Path()):
    return TYPES[type_name].unpack(content(Data(TYPES[type_name], count, source), folder))


def splitmix(seed):
    while True:
        seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_splitmix_gives_its_published_outputs():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert values("ulong", 3, Random(1234567, 0, 2**64 - 1)) == published


@pytest.mark.parametrize(
    ("name", "low", "high"), [("char", -128, 127), ("int", -5, 5), ("long", -(2**63), 2**63 - 1)]
)
def test_random_integers_follow_the_documented_mapping_across_pieces(name, low, high):
    outputs = splitmix(9)
    expected = [low + next(outputs) % (high - low + 1) for _ in range(PIECE + 5)]
    assert values(name, PIECE + 5, Random(9, low, high)) == expected


def test_random_vectors_count_lanes_without_padding():
    outputs = splitmix(3)
    expected = [float(np.float32(-1 + (next(outputs) >> 11) * 2.0**-53 * 3)) for _ in range(6)]
    assert values("float3", 2, Random(3, -1.0, 2.0)) == expected


@pytest.mark.parametrize("count", [10, 30_000])
@pytest.mark.parametrize(("start", "step"), [(-0.3, 0.1), (0.5, 0.25), (1e300, -1e284)])
def test_a_double_ramp_is_rounded_once(count, start, step):
    expected = [float(Fraction(start) + at * Fraction(step)) for at in range(count)]
    assert values("double", count, Ramp(start, step)) == expected


def test_a_float_ramp_is_not_rounded_through_double():
    halfway = 1 + 2.0**-24
    assert values("float", 2, Ramp(halfway, 2.0**-80)) == [1.0, 1 + 2.0**-23]


@pytest.mark.parametrize("count", [3, 30_000])
def test_integer_ramps_wrap_and_keep_all_64_bits(count):
    assert values("char", count, Ramp(126, 1))[:3] == [126, 127, -128]
    assert values("ulong", count, Ramp(2**64 - 1, -1))[:3] == [2**64 - 1, 2**64 - 2, 2**64 - 3]


def test_a_half_ramp_overflows_to_infinity():
    assert values("half", 3, Ramp(0.0, 40000.0)) == [0, 40000, float("inf")]


def test_unpadded_vectors_in_a_file_get_their_padding(tmp_path):
    (tmp_path / "a").write_bytes(b"head" + struct.pack("<6h", *range(6)))
    data = Data(TYPES["short3"], 2, File("a", 4, unpadded=True))
    assert content(data, tmp_path) == struct.pack("<8h", 0, 1, 2, 0, 3, 4, 5, 0)
