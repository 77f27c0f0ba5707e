"""Results as JUnit XML, for CI dashboards: a suite for each device, and a case for each run."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from clrepro.outputs import marked_file
from clrepro.report import phrases
from clrepro.report.blocks import Bullets
from clrepro.report.evidence import failure_details
from clrepro.report.text import plain_text
from clrepro.results.result import (
    Outcome,
    Result,
)
from clrepro.results.verdict import Verdict
from clrepro.terminal import printable

JUNIT_FILE = marked_file(
    "no JUnit file of clrepro's", b'<testsuites name="clrepro"', is_written_in_place=True
)
_TAGS = {Verdict.REPRODUCED: "failure", Verdict.DIFFERENT: "error", Verdict.SKIPPED: "skipped"}


def junit(title: str, results: list[Result], expect: Verdict | None = None) -> bytes:
    """Returns the XML. With `expect`, the main run's case passes on that verdict and fails on any other."""
    root = Element("testsuites", name="clrepro")
    for result in results:
        suite = SubElement(root, "testsuite", name=phrases.where(result))
        name = f"{title} [experiment: {result.experiment}]" if result.experiment else title
        tag = _TAGS.get(result.verdict)
        if expect is not None:
            tag = None if result.verdict == expect else "failure"
        _add_case(suite, name, result, tag)
        for variant_name, variant in result.variants.items():
            # Only a control is meant to pass. Any other variant asks a question, and each answer is fine.
            counts = variant.control or variant.verdict == Verdict.SKIPPED
            _add_case(
                suite, f"{name} [{variant_name}]", variant, _TAGS.get(variant.verdict) if counts else None
            )
    for element in (root, *root):
        counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in counted.items()}
    del root.attrib["skipped"]  # Jenkins's schema allows it only on a suite
    indent(root)
    text = re.sub("[\ufffe\uffff]", "\ufffd", printable(tostring(root, "unicode")))  # XML bars these too
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def explanation(run: Outcome) -> tuple[str, str]:
    """Returns one line on the outcome of a run or a variant, and the details."""
    failure = run.failure
    why = run.reason or (failure and phrases.failure_line(failure))
    lines = [f"step {measurement.step}: {measurement.summary}" for measurement in run.measurements]
    lines += [pending.describe() for pending in failure.pending] if failure else []
    details = plain_text([Bullets(lines), *(failure_details(failure) if failure else ())]).lstrip()
    return f"{run.verdict}: {why}" if why else run.verdict.value, details


def _add_case(suite: Element, name: str, run: Outcome, tag: str | None) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    message, details = explanation(run)
    if tag:
        SubElement(case, tag, message=message).text = details
    else:
        SubElement(case, "system-out").text = f"{message}\n{details}"
