import html
import re
import struct
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from clrepro.plan.listing import listing
from clrepro.plan.ops import Call, walk
from clrepro.report import blocks
from clrepro.report.junit import junit
from clrepro.report.markdown import markdown
from clrepro.report.phrases import failure_line
from clrepro.results.judge import judge
from clrepro.results.record import Ending, Record
from clrepro.terminal import one_line
from tests.drivers import BUNDLES
from tests.machine.samples import HAWAII, VEGA, amd_clinfo
from tests.report.tickets import AMD, HOSTILE, bundled, hostile_report, long_spec, result, spec_of, written

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\u202e]")


def test_the_steps_of_the_hang_are_given_in_words_and_the_stuck_one_is_marked():
    failure = {
        "symptom": "hang",
        "step": "drain",
        "call": "clFinish",
        "timeout": 10.0,
        "stack": ["amdocl64.dll+0x1f"],
    }
    attempts = {"total": 8, "reproduced": 2, "passed": 6}
    ran = result("reproduced", name="gfx902", platform=AMD, failure=failure, attempts=attempts)
    text = written(bundled("amd-four-queue-hang"), ran, clinfos={"ann.txt": amd_clinfo(HAWAII, VEGA)})
    for line in (
        "- Create a context from CL_DEVICE_TYPE_GPU.",
        "- Create a program named `main` from the binary `gfx902-v2.co` and build it.",
        "- Create a buffer of 4096 bytes named `step`, holding 1,024 uint values (0, 1, 2, ...).",
        "1. Repeat 8 times:",
        "1.1. Launch `add(step, total)` with global size 1024, local size 64, on `q0`.",
        "Observed: clFinish does not return within 10 s (a hang), in step 2.",
        "Reproduction rate: 2 of 8 attempts (25%)",
        "clrepro replay bug.zip --attempts 8",
        "|   amdocl64.dll+0x1f",
    ):
        assert line in text.splitlines()
    assert re.findall(r"(?m)^(\d+)\..*IT FAILS HERE", text) == ["2"]
    assert re.search(r"gfx902\.co`: AMD.* for gfx902", text)
    assert "Hawaii [AMD Radeon R9 200 Series]" in text
    assert not re.search(r"(?m)^ |\t", text)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in BUNDLES.glob("*/spec.yaml")))
def test_every_bundle_has_a_report_before_any_run(name):
    text = written(bundled(name))
    assert "Not replayed yet" in text
    assert (
        "@" not in text.partition("Steps to reproduce")[2].partition("\n== ")[0]
    )  # no name of the plan's own


def test_a_call_without_a_phrase_is_spelled_out():
    step = {
        "call": "clEnqueueMigrateMemObjects",
        "args": {"command_queue": "queue", "mem_objects": ["a"], "flags": 0},
    }
    text = written(spec_of(buffers={"a": {"type": "int", "count": 1}}, steps=[step]))
    assert (
        "Call clEnqueueMigrateMemObjects(command_queue = `queue`, num_mem_objects = 1, mem_objects = `a`)."
        in text
    )


def test_a_failed_control_is_called_out():
    control = {"verdict": "reproduced", "control": True, "failure": {"symptom": "crash", "signal": "SIGSEGV"}}
    text = written(bundled("mirror-local"), result("passed", variants={"other-method": control}))
    assert "The control `other-method` should pass, but FAILED" in text


def test_a_long_spec_gives_a_short_report_around_its_failure():
    spec = long_spec(2000)
    launches = [
        at
        for at, (_, op) in enumerate(walk(spec.plans[None].steps))
        if isinstance(op, Call) and "NDRange" in op.function
    ]
    failure = {"symptom": "crash", "step": "#1001", "position": launches[1000], "stderr": "again\n" * 100_000}
    text = written(spec, result("reproduced", failure=failure), format="markdown")
    assert len(text) < 15_000
    assert re.search(r"(?m)^1001\. Launch .* as event `e1000`\. \*\*It fails here", text)


def test_foreign_text_stays_text_in_markdown():
    source = hostile_report("markdown")
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {
        "text",
        "hardbreak",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    for token in tokens:
        if token.type == "html_block":
            assert re.fullmatch(r"<details><summary>[\w (),]+</summary>\n|</details>\n", token.content)
    assert "".join(child.content for child in tokens[1].children) == one_line(HOSTILE)
    assert [token.tag for token in tokens].count("h1") == 2  # one opens and one closes
    assert one_line(HOSTILE) in [
        "".join(c.content for c in tokens[at + 1].children)
        for at, token in enumerate(tokens)
        if token.type == "td_open"
    ]
    assert one_line(HOSTILE) in [child.content for child in inline if child.type == "code_inline"]
    assert not CONTROLS.search(source)


def test_foreign_text_stays_text_in_plain_text():
    text = hostile_report("text")
    assert text.startswith(one_line(HOSTILE))
    assert not CONTROLS.search(text)


def test_junit_counts_verdicts_and_keeps_foreign_text():
    failure = {"symptom": "build-failure", "step": "main", "build_log": f"{HOSTILE}\0\uffff]]>"}
    asked = {"verdict": "reproduced", "failure": failure}
    results = [
        result("reproduced", failure=failure, variants={"asks": asked, "control": asked | {"control": True}}),
        result("passed"),
        result("different", failure=failure),
        result("skipped", reason=HOSTILE, device=None),
    ]
    root = ElementTree.fromstring(junit(HOSTILE, results))
    assert root.attrib == {"name": "clrepro", "tests": "6", "failures": "2", "errors": "1"}
    assert sum(int(suite.get("skipped")) for suite in root) == 1
    assert root.find(".//testcase").get("name") == one_line(HOSTILE)
    assert "<script>" in root.find(".//failure").text
    expecting = ElementTree.fromstring(junit("t", results[:2], expect="reproduced"))
    assert [suite[0].find("failure") is not None for suite in expecting] == [False, True]


@pytest.mark.parametrize(
    "word",
    [
        *("@ann", "@org/team", "#123", "GH-123", "gh-1", "owner/repo#1", "!123", "group/repo!1", "%1"),
        *("%next", "~label", "&12", "$12", ":smile:", ":+1:", ":e-mail:", "@a@b#1"),
    ],
)
def test_a_reference_is_set_as_code_in_markdown(word):
    text = f"{word} `{word}` (*{word}*) | {word}."
    report = [blocks.Heading(text), blocks.Paragraph(text), blocks.Table((text,), ((text,),))]
    parsed = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown(report))
    lines = [token.children for token in parsed if token.children]
    assert ["".join(part.content for part in line) for line in lines] == [text] * 4
    assert [part.content for line in lines for part in line if part.type != "text"] == [word] * 16
    assert f"<code>{html.escape(word)}</code>" in markdown([blocks.Verbatim(word, "", folded=True)])


def test_ordinary_text_is_not_set_as_code_in_markdown():
    text = "ann@example.org saw 25% fail at 12:30:45 on gfx90a:sramecc+:xnack-, in C#! See high-5."
    assert "`" not in markdown([blocks.Paragraph(text)])


def test_a_step_has_the_number_that_the_listing_and_the_terminal_give_it():
    inner = [{"repeat": 0, "steps": []}, {"id": "drain", "finish": "queue"}]
    spec = spec_of(steps=[{"flush": "queue"}, inner[0], {"id": "rounds", "repeat": 2, "steps": inner}])
    position = next(at for at, (step, _) in enumerate(walk(spec.plans[None].steps)) if step.name == "drain")
    failure = judge(spec.document, spec.plans[None], Record(Ending.HANG, position, (2,))).failure
    assert failure_line(failure).startswith("hang at step drain (#3.2, finish: queue), round 2")
    assert "    # 3.2 (drain): finish: queue" in listing(spec.plans[None].steps)
    ran = result("reproduced", failure=failure.to_json())
    assert {"3.2. Call clFinish. IT FAILS HERE.", "1. Call clFlush."} <= set(written(spec, ran).splitlines())
    assert "(a hang), in step 3.2, round 2." in written(spec, ran)
    rendered = MarkdownIt("commonmark").render(written(spec, ran, format="markdown"))
    assert re.search(r'<ol start="3">\s*<li>Repeat 2 times:\s*<ul>\s*<li>3\.2: ', rendered)


@pytest.mark.parametrize(
    ("name", "reported", "marked"),
    [
        ("amd-four-queue-hang", "clFinish does not return (a hang), in step 2.", ["2."]),
        ("amd-static-cpp", "for program `main`, with the message `unknown type name 'class'`.", ["-"]),
        (
            "amd-svm-map-two-cards",
            "clEnqueueSVMMap returns CL_OUT_OF_RESOURCES, in step 1 or 4.",
            ["1.", "4."],
        ),
        ("amd-split-printf", "The kernels print the wrong text, with the message `a = 1024`.", []),
        ("mirror-local", "The values are wrong, in step 2.", ["2."]),
        ("long-kernel-name", "A crash (SIGABRT), with the message `Final linking of kernel`.", []),
    ],
)
def test_a_spec_that_never_ran_tells_the_reported_failure_and_marks_its_step(name, reported, marked):
    lines = written(bundled(name)).splitlines()
    assert next(line for line in lines if line.startswith("Reported: ")).endswith(reported)
    assert [line.split()[0] for line in lines if line.endswith(" HERE.")] == marked


@pytest.mark.parametrize(
    "stack",
    [
        "ntdll.dll\nKERNELBASE.dll\namdocl64.dll",
        "#0  0x00007f in wait () from libc.so.6\n#1  0x00008f in clFinish ()",
        "  amdocl64!clFinish+0x12\n      at <file>\n\n  app!main+0x1",
        "00 ntdll!NtWaitForSingleObject+0x14\n(inlined)\n01 KERNELBASE!WaitForSingleObjectEx+0x8e",
    ],
)
def test_a_stack_in_the_description_keeps_its_layout(stack):
    prose = "This line is so long that only an editor's margin can have broken\nit in two. The stack is:"
    for description in (f"{prose}\n{stack}\nThat is all.", f"{prose}\n```\n{stack}\n```\nThat is all."):
        spec = spec_of(description=description, steps=[{"finish": "queue"}])
        text = written(spec, format="markdown")
        assert f"broken it in two. The stack is:\n\n```text\n{stack}\n```\n\nThat is all." in text
        assert f"<pre>\n{html.escape(stack)}</pre>" in written(spec, format="html")


def test_arguments_are_written_as_in_the_kernel_s_language():
    source = """
        typedef struct { float2 at; struct { char kind; } tag; int counts[2]; } shape;
        kernel void k(shape s, uint n, float f, short2 v, local int *room) {}"""
    by_member = {
        "at": {"float2": [1, 2]},
        "tag": {"struct": {"kind": {"char": 3}}},
        "counts": {"int": [4, 5]},
    }
    others = [{"hex": "07000000"}, {"float": 2}, {"short2": [1, -1]}, {"local_bytes": 16}]
    as_bytes = struct.pack("<2fb3x2i4x", 1, 2, 3, 4, 5).hex()
    steps = [
        {"kernel": "k", "args": [first, *others], "global": 1}
        for first in ({"struct": by_member}, {"hex": as_bytes})
    ]
    text = written(spec_of(programs={"main": {"code": source}}, steps=steps))
    assert text.index("kernel void k(") < text.index("Steps to reproduce")
    rest = ".counts = {4, 5}}, 7u, 2.0f, (short2)(1, -1), <16 bytes of local memory>)`"
    assert f"1. Launch `k({{.at = (float2)(1, 2), .tag = {{.kind = (char)3}}, {rest}" in text
    assert f"2. Launch `k({{.at = (float2)(1, 2), .tag.kind = (char)3, {rest}" in text


@pytest.mark.parametrize(("type_name", "has_ulp"), [("int", False), ("float4", True)])
def test_only_floating_point_values_have_a_distance_in_ulp(type_name, has_ulp):
    first = {"index": 0, "lane": None, "expected": "1", "actual": "2", "ulp": 1}
    first |= {"expected_hex": "0x1", "actual_hex": "0x2"}
    mismatch = {"type": type_name, "total": 8, "differing": 1, "first": [first], "map": []}
    ran = result("reproduced", failure={"symptom": "wrong-result", "step": "#2", "mismatch": mismatch})
    assert ("ulp" in written(bundled("mirror-local"), ran)) == has_ulp


def test_the_kernel_stands_near_the_top_and_a_control_is_a_diff():
    text = written(
        bundled("amd-split-printf"), format="markdown", attachments={"attachments/dmesg.txt": 2048}
    )
    assert text.index("kernel void") < text.index("## Steps to reproduce")
    diff = re.search("```diff\n(.*?)```", text, re.DOTALL)[1]
    assert "- programs.main.source: kernel.cl\n+ programs.main.source: one-printf.cl\n" in diff
    assert (len(re.findall(r"(?m)^- .*printf\(", diff)), len(re.findall(r"(?m)^\+ .*printf\(", diff))) == (
        2,
        1,
    )
    assert "- `attachments/dmesg.txt` (2 KiB)" in text
