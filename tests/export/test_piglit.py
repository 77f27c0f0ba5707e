"""An exported test must pass and fail in piglit's own tester where the spec does."""

import pytest

from benchmarks.piglit_conformance import PIGLIT, ask_piglit
from clrepro.cli.main import status_of
from tests.drivers import BUNDLES, need, need_driver

COPY = "programs: {main: {code: 'kernel void k(global TYPE *a, global TYPE *b) { *b = *a; }'}}\n"
BUFFERS = "buffers: {a: {type: TYPE, data: [VALUE]}, b: {type: TYPE, count: 1}}\n"
LAUNCH = "{kernel: k, args: [a, b], global: 1}"


@pytest.fixture
def exported(tmp_path):
    def export(spec):
        assert status_of(["export", str(spec), "--format", "piglit", "-o", str(tmp_path / "test.cl")]) == 0
        return tmp_path / "test.cl"

    return export


def outcome(test, driver="oclgrind"):
    need(PIGLIT.exists(), "piglit")
    answer = ask_piglit(test, PIGLIT, need_driver(driver).argument)
    assert answer["device"], answer  # so it did read the test
    return answer["outcome"]


@pytest.mark.slow
def test_a_real_bug(exported):
    test = exported(BUNDLES / "mirror-local")
    assert (outcome(test, "pocl-7.1"), outcome(test, "pocl-3.1")) == ("fail", "pass")


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("float", "-0.0", "[-0.0]", "[0.0]"),
        ("float", "inf", "[inf]", "[-inf]"),
        ("float", "1.5000002e-30", "[1.5e-30], tolerance: {ulp: 3}", "[1.5e-30], tolerance: {ulp: 1}"),
        (
            "long3",
            "[-9223372036854775808, 2, 3]",
            "[[-9223372036854775808, 2, 4]], tolerance: {abs: 1}",
            "[[-9223372036854775807, 2, 3]]",
        ),
        ("ulong", "18446744073709551615", "[18446744073709551615]", "[18446744073709551614]"),
    ],
)
def test_values(exported, write_spec, kind, value, right, wrong):
    for expect, wanted in ((right, "pass"), (wrong, "fail")):
        text = COPY + BUFFERS + f"steps: [{LAUNCH}, {{read: b, expect: {expect}}}]"
        assert outcome(exported(write_spec(text.replace("TYPE", kind).replace("VALUE", value)))) == wanted


def test_every_kind_of_argument(exported, write_spec):
    spec = """
        clrepro: 1
        title: "50% of a/b # */ !*/"
        programs:
          main:
            options: -DTWO=2
            code: |
              /*! [config] !*/
              typedef struct { int a; float b; } pair;
              kernel void k(read_only image2d_t in, sampler_t how, write_only image2d_t out, local int *room,
                            global int *none, pair p, global int *lines) {
                  int x = get_global_id(0) - 5;
                  room[3] = p.a;
                  write_imagef(out, (int2)(x, 0), TWO * p.b * read_imagef(in, how, (int2)(x + 1, 0)));
                  lines[x] += __LINE__ + room[3] + !none;
              }
        buffers: {lines: {type: int, count: 300, data: {start: 0, step: 1}}}
        images:
          in: {size: [2, 1], channel: float, flags: read_only, data: [[1, 2, 3, 4], [0, 6, 7, 8]]}
          out: {size: [2, 1], channel: float, flags: write_only}
        samplers: {how: {}}
        steps:
          - kernel: k
            args: [in, how, out, {local_bytes: 16}, null, {struct: {a: {int: 1}, b: {float: 0.5}}}, lines]
            global: [2, 1]
            offset: [5, 0]
          - {read: out, expect: [[0, 6, 7, 8], [0, 6, 7, 8]]}
          - {read: lines, expect: [10, 11, REST]}
    """.replace("REST", ", ".join(map(str, range(2, 300))))
    assert outcome(exported(write_spec(spec))) == "pass"


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (f"[{LAUNCH}, {LAUNCH}]", "step 2 (kernel: k): each launch gets fresh buffers"),
        (f"[{{repeat: 2, steps: [{LAUNCH}]}}]", "step 1 (repeat: 2): it launches a kernel once"),
        (f"[{LAUNCH}, {{copy: a, to: b}}]", "step 2 (copy: a): it never calls clEnqueueCopyBuffer"),
        (f"[{LAUNCH}, {{read: b, expect: [nan]}}]", "step 2 (read: b): it lets any value pass"),
        (
            f"[{LAUNCH}, {{read: b, expect: [1], tolerance: {{rel: 0.1}}}}]",
            "step 2 (read: b): its tolerances",
        ),
        (
            "[{kernel: k, args: [a, a], global: 1}]",
            "step 1 (kernel: k): each argument has a buffer of its own",
        ),
        ("[{read: a, expect: [1]}]", "step 1 (read: a): it checks only what a launch has left"),
        (f"[{LAUNCH}]\nexpected: {{stdout: x}}", "'expected.stdout'"),
    ],
)
def test_the_step_that_piglit_cannot_express_is_named(write_spec, tmp_path, capsys, steps, words):
    spec = write_spec((COPY + BUFFERS).replace("TYPE", "float").replace("VALUE", "1") + f"steps: {steps}")
    assert status_of(["export", str(spec), "--format", "piglit", "-o", str(tmp_path / "test.cl")]) == 2
    assert f"piglit cannot express {words}" in capsys.readouterr().err
    assert not (tmp_path / "test.cl").exists()
