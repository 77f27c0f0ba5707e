"""Puts results into words, for the terminal and for the reports alike."""

from collections.abc import Sequence

from clrepro.data.compare import Difference
from clrepro.data.types import TYPES
from clrepro.results.failure import EXIT_STEP, Failure
from clrepro.results.measurement import Measurement, Quantity
from clrepro.results.result import Outcome, Result
from clrepro.results.sanitizer import SanitizerCheck, SanitizerFinding, SanitizerReport, SanitizerStatus
from clrepro.results.verdict import Symptom

_LARGEST = 1e15  # no measurement is this large, but a stranger's result may say so
_UNITS = {
    Quantity.TIME: ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    Quantity.MEMORY: ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
}


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], last_word: str = "and") -> str:
    """Joins items as a sentence does: `a, b and c`."""
    return f"{', '.join(items[:-1])} {last_word} {items[-1]}" if len(items) > 1 else "".join(items)


def amount(quantity: Quantity, value: float) -> str:
    """Returns seconds or bytes with three digits, in the unit that suits them."""
    value = bounded(value)
    size, unit = next(
        (unit for unit in _UNITS[quantity] if abs(value) >= 0.9995 * unit[0]), _UNITS[quantity][-1]
    )
    return f"{float(f'{value / size:.3g}'):g} {unit}" if abs(value) >= 0.05 * size else "0"


def bounded(value: float) -> float:
    """Returns a number from a result within the range that arithmetic and formatting can take."""
    return max(-_LARGEST, min(value, _LARGEST))


def device_name(outcome: Outcome) -> str:
    if not (device := outcome.device):
        return "no device"
    return device.name if device.board in ("", device.name) else f"{device.name} [{device.board}]"


def driver_name(outcome: Outcome) -> str:
    if not (device := outcome.device):
        return ""
    return f"{device.platform} {device.driver.removeprefix(device.platform).strip()}"


def where(outcome: Outcome) -> str:
    """Names the device and the driver of a run."""
    label = outcome.label if isinstance(outcome, Result) else ""
    driver = ", ".join(filter(None, (driver_name(outcome), label)))
    return f"{device_name(outcome)} ({driver})" if driver else device_name(outcome)


def what_happened(failure: Failure) -> str:
    """Describes a failure in half a sentence."""
    error = failure.error or "an error"
    subject = failure.call or ("the process's exit" if failure.step == EXIT_STEP else "the process")
    match failure.symptom:
        case Symptom.HANG:
            waited = "" if failure.timeout is None else f" within {str(failure.timeout).removesuffix('.0')} s"
            return f"{subject} does not {'return' if failure.call else 'finish'}{waited} (a hang)"
        case Symptom.CRASH:
            status = "unknown" if failure.exit_status is None else failure.exit_status
            return f"a crash ({failure.signal or f'exit status {status}'}) in {subject}"
        case Symptom.BUILD_FAILURE:
            return f"the build fails: {subject} returns {error}"
        case Symptom.ERROR:
            return f"{subject} returns {error} instead of {' or '.join(failure.accepted) or 'CL_SUCCESS'}"
        case Symptom.LEAK | Symptom.SLOWDOWN:
            kind = f"a {failure.symptom}"
            return f"{_figures(failure.measurement)} ({kind})" if failure.measurement else kind
    if mismatch := failure.mismatch:
        values = counted(mismatch["total"], f"{mismatch['type']} value")
        return f"{mismatch['differing']:,} of {values} {'is' if mismatch['differing'] == 1 else 'are'} wrong"
    if answer := failure.answer:
        actual, expected = shortened(answer.actual, 200), shortened(answer.expected, 200)
        return f"{answer.subject} is {actual} instead of {expected}"
    return (
        "the kernels print the wrong text" if failure.symptom == Symptom.WRONG_OUTPUT else "a result is wrong"
    )


def _figures(measured: Measurement) -> str:
    value = amount(measured.quantity, measured.value)
    if measured.quantity == Quantity.MEMORY:
        return f"the process's memory grows by {value} a round, over {counted(measured.rounds, 'round')}"
    text = f"{'a typical round' if measured.rounds > 1 else 'it'} takes {value}"
    text += " of processor time" * (measured.clock == "processor")
    if measured.ratio is not None and measured.reference:
        text += f", {bounded(measured.ratio):,.2f} times as long as {shortened(measured.reference, 100)}"
    return text


def failure_line(failure: Failure) -> str:
    """Returns a failure's symptom, place and description, as the terminal and JUnit give them."""
    number = failure.step_number and f"#{failure.step_number}"
    details = ", ".join(part for part in (number, failure.label) if part and part != failure.step)
    rounds = f", round {'.'.join(map(str, failure.rounds))}" if failure.rounds else ""
    place = f" at step {failure.step}{f' ({details})' * bool(details)}{rounds}" if failure.step else ""
    return f"{failure.symptom}{place}: {what_happened(failure).removesuffix(f' (a {failure.symptom})')}"


def ulp_distance(failure: Failure, difference: Difference) -> str:
    """Returns how many ulp a wrong value is off, or nothing for an integer or a NaN."""
    element = TYPES.get(failure.mismatch["type"]) if failure.mismatch else None
    return str(difference["ulp"]) if element and element.is_float and difference["ulp"] is not None else ""


def rate(outcome: Outcome) -> str:
    """Says in how many of the attempts the bug was reproduced."""
    total, reproduced = outcome.attempt_counts.total, outcome.attempt_counts.reproduced
    share = f" ({100 * min(reproduced, total) / total:.3g}%)" if total > 1 else ""
    return f"{reproduced} of {counted(total, 'attempt')}{share}"


def sanitizer_lines(report: SanitizerReport) -> list[str]:
    """Returns a summary, and then a line for each finding and for the checks that ran."""
    tool = report.tool or "Oclgrind"
    if report.status == SanitizerStatus.CLEAN:
        faults = "no out-of-bounds access and no data race"
        if SanitizerCheck.UNINITIALISED in report.checks:
            faults = "no out-of-bounds access, no data race and no use of an uninitialised value"
        return [f"{tool} reports the kernels clean: {faults}.", *_sanitizer_checks(report)]
    if report.status == SanitizerStatus.NOT_RUN:
        return [f"{tool} could not run this spec, so bounds and races are unchecked: {report.reason or ''}"]
    lines = [
        f"{tool} found {counted(len(report.findings), 'problem')}, so the fault may be the kernel's own:"
    ]
    return [*lines, *map(finding_line, report.findings), *_sanitizer_checks(report)]


def finding_line(finding: SanitizerFinding) -> str:
    kernel = f" in kernel {finding.kernel}" if finding.kernel else ""
    places = "; against ".join(f"line {place.line}: {place.source}" for place in finding.places)
    return shortened(f"{finding.message}{kernel}{', ' * bool(places)}{places}", 600)


def _sanitizer_checks(report: SanitizerReport) -> list[str]:
    """Returns lines that say which checks ran, and why any other did not."""
    lines = [f"Checks that ran: {', '.join(report.checks)}."] if report.checks else []
    lines += [f"It did not get through the spec: {report.reason}"] if report.reason else []
    return lines + [f"The {check} check could not run: {why}" for check, why in report.unchecked.items()]
