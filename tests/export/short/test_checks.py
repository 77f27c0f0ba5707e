"""A short file must pass and fail exactly where a replay does, whatever its data and checks."""

import struct

import pytest
import yaml

from clrepro.bundle.reader import open_bundle
from clrepro.cli.main import status_of
from clrepro.export.values import content_of

DRIVER = "oclgrind"  # which starts fastest
ADD = """programs:
  main: {code: 'kernel void add(global int *a) { a[get_global_id(0)] += N; }', options: -DN=1}
"""
ONES = "buffers: {a: {type: int, count: 4, data: {fill: 1}}}\n"
DATA = [
    ("char3", {"start": -128, "step": 77}),
    ("ulong", {"start": 2**63, "step": -3}),
    ("float", {"start": -30, "step": 0.1}),
    ("float4", {"start": 3, "step": -0.25}),
    ("double", {"start": 1e-3, "step": 1 / 3}),
    ("half", {"start": 1000, "step": 0.1}),
    ("half2", {"random": 3}),
    ("float3", {"random": 2**63 + 1, "min": -2, "max": 7}),
    ("short", {"random": 5, "min": -9, "max": 9}),
    ("long", {"random": 6}),
    ("float2", {"fill": ["nan", -0.0]}),
    ("int3", {"fill": [1, 2, 3]}),
    ("ushort", list(range(300))),
]


def test_data_has_the_bits_that_a_replay_gives_it(short, write_spec):
    host = {f"h{at}": {"type": kind, "count": 300, "data": data} for at, (kind, data) in enumerate(DATA)}
    with open_bundle(write_spec(yaml.safe_dump({"host": host, "steps": [{"finish": "queue"}]}))) as bundle:
        files = {
            f"{block.name}.bin": content_of(block.data, bundle.spec.files)
            for block in bundle.spec.plans[None].memory
        }
    steps = [{"verify": name, "type": "uchar", "expect": {"file": f"{name}.bin"}} for name in host]
    program = short(write_spec(yaml.safe_dump({"host": host, "steps": steps}), files))
    assert program.run(DRIVER) == (0, "device 0 (of 0 to 0): Oclgrind Simulator\nall is right\n")
    (program.folder / "h2.bin").unlink()
    status, said = program.run(DRIVER)
    assert (status, "h2.bin is missing" in said) == (125, True)


@pytest.mark.parametrize(
    ("kind", "actual", "right", "wrong"),
    [
        ("float", "[0.0, nan]", "expect: [0.0, nan]", "expect: [-0.0, nan]"),
        ("float", "[1.0000002]", "expect: [1], tolerance: {ulp: 2}", "expect: [1], tolerance: {ulp: 1}"),
        (
            "double",
            "[inf, 1.1]",
            "expect: [inf, 1], tolerance: {rel: 0.2}",
            "expect: [1e308, 1], tolerance: {rel: 9}",
        ),
        ("half", "[1.5]", "expect: [1], tolerance: {abs: 0.5}", "expect: [1], tolerance: {abs: 0.4, ulp: 3}"),
        ("char", "[-128]", "expect: [127], tolerance: {abs: 255}", "expect: [127], tolerance: {ulp: 254}"),
        (
            "int3",
            "[[1, 2, 3], [4, 5, 6]]",
            "expect: [[0, 0, 0], [4, 5, 6]], tolerance: {outliers: 1}",
            "expect: [[0, 2, 3], [4, 5, 0]], tolerance: {outliers: 1}",
        ),
        (
            "float",
            "[1, 5]",
            "expect: [1, 4], tolerance: {each: {file: 01.bin}}",
            "expect: [1, 4], tolerance: {each: {file: 10.bin}}",
        ),
    ],
)
def test_tolerances(short, write_spec, kind, actual, right, wrong):
    steps = f"steps: [{{verify: h, {right}}}, {{verify: h, {wrong}}}]"
    files = {"01.bin": struct.pack("2f", 0, 1), "10.bin": struct.pack("2f", 1, 0)}
    spec = write_spec(f"host: {{h: {{type: {kind}, data: {actual}}}}}\n{steps}", files)
    status, said = short(spec).run(DRIVER)
    assert (status, "(step 1)" in said, "(step 2)" in said) == (1, False, True), said


LAUNCH = "{kernel: add, args: [a], global: 4}"
LATE_READ = "{read: a, blocking: false, expect: {fill: 1}}"
COMPARED = LAUNCH + ", {id: x, read: a, expect: {variant: v}}"
OPTIONS = "programs: {main: {options: -DN=ONE_OR_TWO+0}}"
SIZE = "{query: CL_MEM_SIZE, of: a, expect: {at_most: 1DIGIT}}"
RUNS = {
    "late reads in a loop": f"steps: [{{repeat: 3, steps: [{LATE_READ}, EXTRA]}}]",
    "a late read": f"steps: [EXTRA, {LATE_READ}, finish: queue, {LAUNCH}]",
    "a variant in rounds": f"steps: [{{repeat: 2, steps: [{COMPARED}]}}]\nvariants: {{v: {{{OPTIONS}}}}}",
    "a variant's switch": f"steps: [{COMPARED}]\nvariants: {{v: {{env: {{POCL_DEBUG: '0'}}, {OPTIONS}}}}}",
    "answers in threads": f"steps: [{{threads: 3, steps: [{{repeat: 2, steps: [{SIZE}]}}]}}]",
    "a callback in rounds": """steps:
      - {repeat: 2, steps: [{marker: queue, event: e}, {callback: c, of: e}, finish: queue]}
      - {called: c, times: 2, status: STATUS}""",
}


@pytest.mark.parametrize("case", RUNS)
def test_a_check_passes_and_can_fail(short, write_spec, case):
    fillings = {
        "EXTRA": ("flush: queue", LAUNCH),
        "ONE_OR_TWO": "12",
        "STATUS": ("complete", "failed"),
        "DIGIT": "65",
    }
    for wanted in (0, 1):
        text = RUNS[case]
        for mark, values in fillings.items():
            text = text.replace(mark, values[wanted])
        status, said = short(write_spec(ADD + ONES + text)).run(DRIVER)
        assert (status, "expected" in said) == (wanted, bool(wanted)), said


def test_a_callback_that_never_comes_is_said(short, write_spec):
    spec = write_spec("steps: [user_event: e, {callback: c, of: e, steps: [flush: queue]}]")
    status, said = short(spec).run(DRIVER)
    assert (status, "not checked: 1 callback(s)" in said) == (0, True), said


def test_times_are_compared(short, write_spec):
    program = short(
        write_spec(
            ADD + ONES + f"steps: [{{repeat: 5, time: {{seconds: 1e-9}}, steps: [{LAUNCH}, finish: queue]}}]"
        )
    )
    status, said = program.run(DRIVER)
    assert (status, "expected at most 1e-09 s" in said) == (1, True), said


def test_printed_text_is_the_main_runs_alone(short, write_spec):
    code = 'kernel void add(global int *a) { printf("%d", N); }'
    text = f"programs: {{main: {{code: '{code}', options: -DN=1}}}}\n{ONES}expected: {{stdout: '1111'}}\n"
    text += f"steps: [{COMPARED}]\nvariants: {{v: {{programs: {{main: {{options: -DN=2}}}}}}}}"
    assert short(write_spec(text)).run(DRIVER)[0] == 0


def test_printed_lines_may_come_in_any_order(short, write_spec):
    spec = """
        programs: {main: {code: 'kernel void k() { printf("%d%%\\n", (int)get_global_id(0)); }'}}
        steps: [{kernel: k, global: 2}]
        expected: {stdout: "1%\\r\\n0%", stdout_order: ORDER}
    """
    assert short(write_spec(spec.replace("ORDER", "any"))).run(DRIVER)[0] == 0
    assert short(write_spec(spec.replace("ORDER", "exact"))).run(DRIVER)[0] == 1


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ("device: {platform: OCLGRIND, name: 'oclgrind, simulator'}", 0, "all is right"),
        ("device: {name: Oclgrind Sim}", 125, "no such device (name=Oclgrind Sim)"),
        ("requires: {extensions: [cl_khr_fp6]}", 125, "this needs cl_khr_fp6"),
        ("requires: {opencl: '9.0'}", 125, "this needs OpenCL 9.0"),
        ("env: {LD_PRELOAD: x.so}", 125, "set it yourself"),
        ("setup: [100% of HBCC is on]", 0, "not checked: that this holds: 100% of HBCC is on"),
    ],
)
def test_what_it_needs_or_cannot_check_is_said(short, write_spec, keys, status, words):
    ending, said = short(write_spec(f"{keys}\nsteps: [finish: queue]")).run(DRIVER)
    assert (ending, words in said) == (status, True), said


def test_names_and_texts_cannot_break_the_program(short, write_spec):
    names = [
        "stderr",
        "fputs",
        "i",
        "got",
        "source",
        "allocate",
        "CHECK",
        "memset",
        "devices",
        "größe",
        "expect_int",
    ]
    spec = {
        "clrepro": 1,
        "title": 'a */ b ??/ "%s" \\',
        "programs": {"main": {"source": "k.cl", "options": "-I inc"}},
        "buffers": {name: {"type": "int", "data": [1]} for name in names},
        "steps": [{"kernel": "k", "args": ["i"], "global": 1}, {"read": "i", "expect": [8]}]
        + [{"read": name, "expect": [1]} for name in names if name != "i"],
    }
    source = '#include "h.h" /* load(FAIL, "é") */\r\nkernel void k(global int *a) { *a += SEVEN; }'
    files = {"k.cl": source, "inc/h.h": "#define SEVEN 7"}
    program = short(write_spec(yaml.safe_dump(spec, sort_keys=False), files))
    assert program.run(DRIVER)[0] == 0
    assert not (program.folder / "k.cl").exists()


def test_it_replaces_only_its_own_files(write_spec, tmp_path, capsys):
    text = "buffers: {a: {type: int, data: {file: a.bin}}}\nsteps: [finish: queue]"
    spec, target = write_spec(text, {"a.bin": struct.pack("300i", *range(300))}), tmp_path / "bug.c"

    def export(path, *more):
        return status_of(
            ["export", str(spec), "--format", "short", "-o", str(path), *more]
        ), capsys.readouterr().err

    assert (export(target), export(target), export(spec / "bug.c")) == ((0, ""),) * 3
    (tmp_path / "a.bin").write_text("mine")
    assert "a.bin exists" in export(target)[1]
    target.write_text("mine")
    assert "bug.c exists" in export(target)[1]
    assert (target.read_text(), (tmp_path / "a.bin").read_text()) == ("mine", "mine")
    assert "must end in .c" in export(tmp_path / "folder")[1]
    assert "--exe goes with the full export" in export(tmp_path / "other.c", "--exe", "linux")[1]
