"""The printed C: that it reads well, and that no text in a spec can break or change it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.export.header import header
from clrepro.export.program import translate
from clrepro.opencl.functions import core_function_names
from tests.drivers import need, need_program
from tests.export.programs import assert_agrees, export

HOSTILE = "\"'*/ /* %s%n ??/ \\ \\x41 é 日本 \x1b[2J\u202e \n#error x\\"
NAMES = "main int status round round2 errno NULL CALL size_t cl_mem clFinish repro_stop 1 _ é ü a-b a_b linux"


def source_of(spec):
    with open_bundle(spec) as bundle:
        return translate(bundle.spec).source


def test_names_comments_and_loops_survive(write_spec):
    spec = write_spec(
        """
        programs: {main: {code: "kernel void add(global uint *sum, uint term) {}"}}
        buffers: {sum: {type: uint, count: 8}}
        steps:
          # Only after many launches.
          - id: rounds
            repeat: 300000
            steps:
              - {kernel: add, args: [sum, {uint: 1}], global: 8}  # any size will do
        """
    )
    source = source_of(spec)
    for line in (
        "/* Only after many launches. */",
        "for (uint64_t round = 0; round < 300000; round++) {",
        "/* any size will do */",
        'STEP(6, "#1.1", "rounds");',
        "CALL(clSetKernelArg(main_add, 0, sizeof(cl_mem), &sum));",
        "CALL(clSetKernelArg(main_add, 1, 4, &(cl_uint){1}));",
    ):
        assert line in source
    assert "kernel void" not in source and len(source.splitlines()) < 100


def test_the_header_takes_its_messages_and_limits_from_python(monkeypatch):
    monkeypatch.setattr("clrepro.results.messages.TRIVIAL_KERNEL_FAILS", "{symptom} at 100%: {cure}")
    monkeypatch.setattr("clrepro.limits.OUTPUT_BYTES", 1234)
    assert (
        'REPRO_TRIVIAL_KERNEL_FAILS(cure, symptom) repro_format("%s at 100%%: %s", symptom, cure)' in header()
    )
    assert "#define REPRO_OUTPUT_BYTES 1234\n" in header()


@pytest.mark.slow
def test_hostile_text_stays_text(write_spec, replay_on, tmp_path):
    document = {
        "clrepro": 1,
        "title": HOSTILE,
        "description": f"{HOSTILE}\n??/\n*\\\n/",
        "env": {"POCL_VECTORIZER_REMARKS": HOSTILE},
        "programs": {HOSTILE: {"source": "k é %s.cl", "options": '-DA="*/%s??/é"'}},
        "buffers": {name: {"type": "uchar", "data": {"hex": "222a2f25"}} for name in NAMES.split()},
        "host": {"unused": {"type": "int", "count": 1}},
        "steps": [
            {
                "repeat": 1,
                "steps": [{"repeat": 1, "steps": [{"read": "round2", "expect": [34, 42, 47, 37]}]}],
            },
            *({"read": name, "expect": {"hex": "222a2f25"}} for name in NAMES.split()),
            {"call": "clCreateProgramWithSource", "args": {"strings": [HOSTILE * 200]}},
            {"id": f"{HOSTILE}!", "query": "CL_DEVICE_NAME", "expect": HOSTILE},
        ],
        "observed": {"step": f"{HOSTILE}!"},
        "variants": {HOSTILE: {"setup": [HOSTILE]}},
    }
    text = "clrepro: 1\n" + "".join(
        f"{key}: {json.dumps(value)}\n" for key, value in list(document.items())[1:]
    )
    program = export(write_spec(text, {"k é %s.cl": "kernel void k() {}"}), tmp_path / "out é")
    result = assert_agrees(program, replay_on, "pocl-7.1")
    assert (result["verdict"], list(result["variants"])) == ("reproduced", [HOSTILE])
    assert result["failure"]["answer"]["expected"] == HOSTILE
    usage = subprocess.check_output([program.folder / "a.out", "--help"], text=True)
    assert "%s%n ??/ \\ \\x41 é 日本 \\x1b[2J\\u202e" in usage


def test_the_declarations_agree_with_the_real_headers(tmp_path):
    """Declared after CL/cl.h, a function with another type is an error."""
    need(Path("/usr/include/CL/cl.h").exists(), "the opencl-headers package")
    prototypes = re.findall(r"(?ms)^REPRO_API\(.*?;", header())
    assert len(prototypes) == len(core_function_names())
    comparable = [
        line for line in prototypes if not re.search("pfn_|user_func|clSetCommandQueueProperty", line)
    ]
    (tmp_path / "a.c").write_text("#include <CL/cl.h>\n#define REPRO_API(r, n) r n\n" + "\n".join(comparable))
    subprocess.run(
        [need_program("cc"), "-fsyntax-only", "-DCL_TARGET_OPENCL_VERSION=300", tmp_path / "a.c"], check=True
    )


@pytest.mark.parametrize("own", ["repro.c", "repro/data.bin"])
def test_a_file_of_the_spec_may_have_a_name_that_export_uses(write_spec, replay_on, tmp_path, own):
    spec = write_spec(f"programs: {{main: {{source: {own}}}}}", {own: "kernel void k() {}"})
    assert assert_agrees(export(spec, tmp_path / "out"), replay_on, "pocl-3.1")["verdict"] == "passed"


def test_export_replaces_only_an_earlier_export(clrepro, write_spec, tmp_path):
    spec = write_spec("programs: {main: {source: k.cl}}", {"k.cl": "kernel void k() {}"})
    for _ in range(2):
        assert clrepro("export", spec, "-o", spec).returncode == 0
    (tmp_path / "repro.c").write_text("/* mine */")
    refused = clrepro("export", spec, "-o", tmp_path)
    assert (refused.returncode, (tmp_path / "repro.c").read_text()) == (2, "/* mine */")
    assert "repro.c exists and is not from an export" in refused.stderr
    assert "did you mean 'windows'" in clrepro("export", spec, "-o", tmp_path, "--exe", "window").stderr
