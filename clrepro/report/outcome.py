"""The parts of a report that come from results: what happened, where, and how often."""

from collections.abc import Iterator
from typing import Any

from clrepro.report.blocks import Block, Bullets, Drawing, Paragraph, Table, Verbatim, counted, shortened

Result = dict[str, Any]
_BY_WEIGHT = ("reproduced", "different", "passed", "skipped")
# GitHub refuses a ticket of more than 65,536 characters.
_MOST_LINES, _MOST_CHARACTERS = 150, 8000


def leading(results: list[Result]) -> Result | None:
    """The result that the report tells in full: the latest of those with the weightiest verdict."""

    def weight(result: Result) -> tuple[int, bool, str]:
        has_stack = bool((result.get("failure") or {}).get("stack"))
        return -_BY_WEIGHT.index(result["verdict"]), has_stack, result.get("date", "")

    return max(results, key=weight, default=None)


def device_name(result: Result) -> str:
    if not (device := result.get("device")):
        return "no device"
    board = f" [{device['board']}]" if device.get("board") not in (None, "", device["name"]) else ""
    return f"{device['name']}{board}"


def driver_name(result: Result) -> str:
    if not (device := result.get("device")):
        return ""
    return f"{device['platform']} {device['driver'].removeprefix(device['platform']).strip()}"


def where(result: Result) -> str:
    driver = ", ".join(filter(None, (driver_name(result), result.get("label"))))
    return f"{device_name(result)} ({driver})" if driver else device_name(result)


def what_happened(failure: dict[str, Any]) -> str:
    call, error = failure.get("call"), failure.get("error", "an error")
    stuck = call or ("the process's exit" if failure.get("step") == "exit" else "the process")
    match failure:
        case {"symptom": "hang"}:
            waited = f" within {failure['timeout']} s".replace(".0 s", " s") if "timeout" in failure else ""
            return f"{stuck} does not {'return' if call else 'finish'}{waited} (a hang)"
        case {"symptom": "crash"}:
            how = failure.get("signal") or f"exit status {failure.get('exit_status', 'unknown')}"
            return f"a crash ({how}) in {stuck}"
        case {"symptom": "build-failure"}:
            return f"the build fails: {stuck} returns {error}"
        case {"symptom": "error"}:
            return (
                f"{stuck} returns {error} instead of {' or '.join(failure.get('accepted', ['CL_SUCCESS']))}"
            )
        case {"mismatch": {"differing": differing, "total": total, "type": element}}:
            verb = "is" if differing == 1 else "are"
            return f"{differing:,} of {counted(total, f'{element} value')} {verb} wrong"
        case {"answer": {"subject": subject, "expected": expected, "actual": actual}}:
            return f"{subject} is {shortened(actual, 200)} instead of {shortened(expected, 200)}"
    return "the kernels print the wrong text" if failure["symptom"] == "wrong-output" else "a result is wrong"


def rate(outcome: Result) -> str:
    attempts = outcome.get("attempts") or {"total": 1, "reproduced": int(outcome["verdict"] == "reproduced")}
    total, reproduced = attempts["total"], attempts["reproduced"]
    share = f" ({100 * min(reproduced, total) / total:.3g}%)" if total > 1 else ""
    return f"{reproduced} of {counted(total, 'attempt')}{share}"


def failure_details(failure: dict[str, Any]) -> Iterator[Block]:
    if "explanation" in failure:
        yield Paragraph(shortened(failure["explanation"], 2000))
    if mismatch := failure.get("mismatch"):
        yield _first_differences(mismatch["first"])
        if mismatch["map"]:
            yield Drawing("wrong_values.html", mismatch)
    if failure.get("stack"):
        yield excerpt("Stack, innermost call first", "\n".join(failure["stack"]))
    if len(threads := failure.get("threads", [])) > 1:
        alike: dict[str, list[str]] = {}  # a thread pool is many threads with one stack
        for thread in threads:
            alike.setdefault("\n".join(thread["stack"]), []).append(thread["name"])
        stacks = (f"{shortened(', '.join(names), 200)}:\n{stack}" for stack, names in alike.items())
        yield excerpt(f"Stacks of all {len(threads)} threads", "\n\n".join(stacks), folded=True)
    captions = {
        "build_log": "Build log",
        "diff": "Expected output (-) against actual output (+)",
        "stdout": "Printed output",
        "stderr": "Error output",
    }
    for key, caption in captions.items():
        if failure.get(key, "").strip():
            yield excerpt(caption, failure[key], folded=key == "stdout" and "diff" in failure)


def _first_differences(differences: list[dict[str, Any]]) -> Table:
    with_ulp = any(each["ulp"] is not None for each in differences)
    rows = [
        [
            str(each["index"]) + ("" if each["lane"] is None else f", lane {each['lane']}"),
            f"{each['expected']} ({each['expected_hex']})",
            f"{each['actual']} ({each['actual_hex']})",
            *["" if each["ulp"] is None else str(each["ulp"])] * with_ulp,
        ]
        for each in differences
    ]
    return Table(["Index", "Expected", "Actual", *["Distance in ulp"] * with_ulp], rows)


def excerpt(caption: str, text: str, folded: bool = False) -> Verbatim:
    kept = "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    if len(kept) < len(text.rstrip()):
        caption += " (the start; the archive has the rest)"
    return Verbatim(caption, kept, folded)


def results_table(results: list[Result], variants: tuple[str, ...], controls: frozenset[str]) -> Table:
    columns = ["Device", "Driver", "Label", "OS", "Date", "Verdict"]
    columns += [f"{'Control' if name in controls else 'Variant'} {name}" for name in variants]
    rows = [
        [
            device_name(result),
            driver_name(result),
            result.get("label", ""),
            result.get("machine", {}).get("os", {}).get("system", ""),
            result.get("date", "")[:10],
            *(_cell(outcome) for outcome in (result, *map(result.get("variants", {}).get, variants))),
        ]
        for result in results
    ]
    used = [at for at in range(len(columns)) if any(row[at] for row in rows)]
    return Table([columns[at] for at in used], [[shortened(row[at], 200) for at in used] for row in rows])


def _cell(outcome: Result | None) -> str:
    if outcome is None:
        return "not run"
    attempts, failure = outcome.get("attempts", {}), outcome.get("failure")
    remarks = [
        failure and outcome["verdict"] == "different" and failure["symptom"],
        attempts.get("total", 1) > 1
        and f"{attempts['reproduced']} of {attempts['total']} attempts reproduced",
        outcome.get("from_source") and "from source",
    ]
    said = ", ".join(filter(None, remarks))
    return f"{outcome['verdict']} ({said})" if said else str(outcome["verdict"])


def remarks(results: list[Result], controls: frozenset[str]) -> Bullets:
    """What the table has no room for: why a run was skipped or differed, and each control that failed."""
    lines = []
    for result in results:
        if result["verdict"] == "skipped":
            lines.append(
                f"Skipped on {where(result)}: {shortened(result.get('reason', 'no reason given'), 400)}"
            )
        elif result["verdict"] == "different" and result.get("failure"):
            lines.append(f"Another failure on {where(result)}: {what_happened(result['failure'])}.")
        for name, outcome in result.get("variants", {}).items():
            if name in controls and outcome["verdict"] in ("reproduced", "different"):
                how = f": {what_happened(outcome['failure'])}" if outcome.get("failure") else ""
                lines.append(f"Control {name} should pass, but FAILED on {where(result)}{how}.")
    return Bullets(list(dict.fromkeys(lines)))


def bounds_check(results: list[Result]) -> Iterator[Block]:
    """What Oclgrind said most recently, preferring a run that it completed."""
    checks = [
        result["sanitizer"]
        for result in sorted(results, key=lambda r: r.get("date", ""))
        if "sanitizer" in result
    ]
    if not checks:
        yield Paragraph('Not checked. "clrepro replay --sanitize --save" runs the kernels under Oclgrind.')
        return
    check = next((each for each in reversed(checks) if each["status"] != "not-run"), checks[-1])
    summary, *findings = sanitizer_lines(check)
    yield Paragraph(summary)
    yield Bullets(findings)


def sanitizer_lines(check: dict[str, Any]) -> list[str]:
    """A summary, then each finding."""
    tool, findings = check.get("tool", "Oclgrind"), check.get("findings", [])
    if check["status"] == "clean":
        return [f"{tool} reports the kernels clean: no out-of-bounds access and no data race."]
    if check["status"] == "not-run":
        return [
            f"{tool} could not run this spec, so bounds and races are unchecked: {check.get('reason', '')}"
        ]
    lines = [f"{tool} found {counted(len(findings), 'problem')}, so the fault may be the kernel's own:"]
    for finding in findings:
        kernel = f" in kernel {finding['kernel']}" if "kernel" in finding else ""
        places = "; against ".join(f"line {at['line']}: {at['source']}" for at in finding.get("places", []))
        lines.append(shortened(f"{finding['message']}{kernel}{', ' * bool(places)}{places}", 600))
    return lines
