"""Specs and made-up results for reports that need no driver."""

from clrepro.plan.check import check, check_document
from clrepro.report.formats import Format, rendered
from clrepro.report.ticket import Ticket, report
from clrepro.results.result import Result
from clrepro.spec.draft import draft_at
from clrepro.spec.files import Folder
from clrepro.spec.schemas import first_violation
from tests.drivers import BUNDLES, POCL

AMD = "Advanced Micro Devices, Inc."
BUNDLE = "0" * 64
HOSTILE = "<script>alert(1)</script> <img src=x> `a` ``` | *b* [c](http://d) _e_ &amp; \x1b[31m\u202e </pre>"


def bundled(name):
    return check(draft_at(BUNDLES / name))


def spec_of(**document):
    return check_document({"clrepro": 1, "title": "A title"} | document, Folder(BUNDLES / "mirror-local"))


def result(verdict, driver="7.1", name="cpu-haswell-Some CPU", platform=POCL, **more):
    made = {
        "clrepro": 1,
        "bundle": BUNDLE,
        "verdict": verdict,
        "device": {"platform": platform, "name": name, "driver": driver},
    }
    assert first_violation(made | more, "result") is None
    return Result.from_json(made | more)


def written(spec, *results, format="text", **more):
    return rendered(report(Ticket(spec, "bug.zip", BUNDLE, list(results), **more)), Format(format))


def hostile_report(format):
    lines = f"{HOSTILE}\n```\n# heading\n</details>\n    indented\n/close"
    spec = spec_of(
        title=HOSTILE,
        description=lines,
        links=["javascript:alert(1)", 'https://example.org/"><b>'],
        setup=[HOSTILE],
        caveats=[HOSTILE, "1. one", "- two"],
        programs={"main": {"code": f"kernel void k() {{}} /* {lines} */", "options": HOSTILE}},
        steps=[{"kernel": "k", "global": 1}],
        variants={"other": {"programs": {"main": {"options": lines}}}},
    )
    threads = [{"name": HOSTILE, "stack": [HOSTILE]}] * 2
    failure = {
        "symptom": "wrong-output",
        "build_log": lines,
        "stdout": lines,
        "diff": lines,
        "threads": threads,
    }
    ran = result("reproduced", HOSTILE, HOSTILE, HOSTILE, label=HOSTILE, failure=failure, notes=[HOSTILE])
    return written(spec, ran, result("skipped", reason=lines), format=format, attachments={HOSTILE: 1})


def long_spec(steps=10_000, **more):
    launches = [
        {
            "kernel": "mirror",
            "args": ["out"],
            "global": 8,
            "local": 8,
            "queue": f"q{at % 4}",
            "event": f"e{at}",
        }
        | ({"after": [f"e{at - 1}"]} if at else {})
        for at in range(steps)
    ]
    return spec_of(
        programs={"main": {"source": "kernel.cl"}},
        queues={f"q{number}": {} for number in range(4)},
        buffers={"out": {"type": "int", "count": 8}},
        steps=launches,
        **more,
    )
