"""What a spec's writer is told about values and verbs that the schema does not have."""

import pytest

from clrepro import load
from clrepro.errors import InputError

BUFFER = "buffers: {b: {type: int, count: 4}}\n"


@pytest.fixture
def refusal(write_spec):
    def check(text, files=None):
        with pytest.raises(InputError) as raised:
            load(write_spec(text, files))
        return str(raised.value)

    return check


@pytest.mark.parametrize("number", [".inf", "-.inf", ".nan", "1e400"])
@pytest.mark.parametrize(
    "text",
    [
        "steps: X",
        "steps: [X]",
        "steps: [{repeat: X, steps: []}]",
        "steps: [{repeat: 1, steps: X}]",
        "steps: [finish: queue]\ntimeout: X",
        "steps: [finish: queue]\nqueues: X",
        "steps: [finish: queue]\nvariants: {v: {steps: X}}",
        "steps: [{read: b, count: X}]\n" + BUFFER,
        "steps: [{read: b, expect: {fill: X}}]\n" + BUFFER,
        "steps: [{call: clCreateBuffer, args: {size: X}}]",
    ],
)
def test_a_number_that_is_not_finite_is_a_plain_error(refusal, text, number):
    assert ": error: " in refusal(text.replace("X", number))


def test_infinity_is_not_the_name_of_a_file_of_steps(refusal):
    assert "'steps' must be a list or text, not '.inf'" in refusal(
        "steps: .inf", {"inf": '{"finish": "queue"}'}
    )


@pytest.mark.parametrize("step", ["{fork: 4, steps: []}", "{sleep: 1}", "{id: lost}"])
def test_a_step_without_a_known_verb_is_told_the_verbs(refusal, step):
    message = refusal(f"steps: [{step}]")
    assert "did you mean" not in message
    assert "the verbs are kernel, set_arg, read," in message and "'call' for any OpenCL function" in message


def test_a_function_in_the_place_of_a_verb_leads_to_call(refusal):
    assert "write {call: clFinish, args:" in refusal("steps: [clFinish: queue]")


@pytest.mark.parametrize(
    ("text", "points_to_call"),
    [
        ("steps: [{kernel: k, global: -1}]", True),
        ("steps: [{kernel: k, global: []}]", True),
        ("steps: [{kernel: k, global: 1, args: [{local_bytes: -4}]}]", True),
        ("steps: [{repeat: 2, steps: [{read: b, offset: -1}]}]\n" + BUFFER, True),
        ("steps: [{map: b, flags: [read, 64]}]\n" + BUFFER, True),
        ("steps: [{query: 0x4038}]", True),
        ("steps: [finish: queue]\nbuffers: {b: {type: int, count: 1, flags: persistent}}", True),
        ("steps: [{map: b, flags: raed}]\n" + BUFFER, False),
        ("steps: [{finish: queue, timeout: -1}]", False),
        ("steps: [{verify: h, count: -1, expect: [0]}]\nhost: {h: {type: int, count: 1}}", False),
    ],
)
def test_a_refused_value_for_the_driver_points_to_call(refusal, text, points_to_call):
    assert refusal(text).count("a 'call' step takes") == points_to_call
