"""The parts of a report that set results side by side: their table, remarks on them, and the sanitizer's."""

from collections.abc import Iterator

from clrepro.report.blocks import Block, Bullets, Paragraph, Table, code
from clrepro.report.measurements import measurement_columns
from clrepro.report.phrases import device_name, driver_name, sanitizer_lines, shortened, what_happened, where
from clrepro.results.conditions import distinctions
from clrepro.results.result import Outcome, Result
from clrepro.results.sanitizer import SanitizerStatus
from clrepro.results.verdict import Verdict


def results_table(
    results: list[Result],
    variants: tuple[str, ...],
    controls: frozenset[str],
    known: Result | None = None,
) -> Table:
    """Returns a row for each result and a column for each run, without the columns that would be empty.

    `known` is a result that is described elsewhere, so that what all rows share with it is left out.
    """
    facts = {
        "Device": [device_name(result) for result in results],
        "Driver": [driver_name(result) for result in results],
        "Label": [result.label for result in results],
        "OS": [result.operating_system for result in results],
        "Date": [result.date[:10] for result in results],
        "Differs in": distinctions(results),
    }
    facts |= measurement_columns(results)
    omitted = ("Device", "OS", "Date") if known and known.device else ()
    facts = {
        heading: cells
        for heading, cells in facts.items()
        if any(cells) and not (heading in omitted and len(set(cells)) == 1)
    }
    variants = tuple(name for name in variants if any(name in result.variants for result in results))
    table = Table([*facts, "Verdict"], [])
    table.columns.extend(f"{'Control' if name in controls else 'Variant'} {name}" for name in variants)
    for row, result in enumerate(results):
        cells = [column[row] for column in facts.values()]
        frozen = result.frozen_attempt
        for run, outcome in ((None, result), *((name, result.variants.get(name)) for name in variants)):
            if frozen and frozen.variant == run and not (outcome and outcome.verdict.is_failure):
                table.verdicts[row, len(cells)] = Verdict.REPRODUCED
                cells.append("never finished")
            elif outcome:
                is_clean = outcome.passed_without_setup
                table.verdicts[row, len(cells)] = Verdict.PASSED if is_clean else outcome.verdict
                cells.append("passed without the set-up" if is_clean else _verdict_cell(outcome))
            else:
                cells.append("not run")
        table.rows.append([shortened(cell, 200) for cell in cells])
    return table


def _verdict_cell(outcome: Outcome) -> str:
    attempts = outcome.attempt_counts
    details: list[str] = []
    if outcome.failure and outcome.verdict == Verdict.DIFFERENT:
        details.append(outcome.failure.symptom)
    if attempts.total > 1:
        details.append(f"{attempts.count(outcome.verdict)} of {attempts.total} attempts")
    if outcome.from_source:
        details.append("from source")
    return f"{outcome.verdict} ({', '.join(details)})" if details else outcome.verdict.value


def remarks(results: list[Result], described: Result | None) -> Bullets:
    """Lists what the table has no room for: why a run was skipped, and how one failed in another way."""
    lines = []
    for result in results:
        if result is described or result.frozen_attempt or result.passed_without_setup:
            continue
        place = f" on {where(result)}" * bool(result.device)
        place += f" with {code(str(result.experiment))}" if result.experiment else ""
        if result.verdict == Verdict.SKIPPED:
            lines.append(f"Skipped{place}: {shortened(result.reason or 'no reason given', 400).rstrip('.')}.")
        elif result.verdict == Verdict.DIFFERENT and result.failure:
            lines.append(f"Another failure{place}: {what_happened(result.failure)}.")
    return Bullets(list(dict.fromkeys(lines)))


def bounds_check(results: list[Result]) -> Iterator[Block]:
    """Yields what Oclgrind said most recently, preferring a run that it completed."""
    reports = [
        result.sanitizer for result in sorted(results, key=lambda result: result.date) if result.sanitizer
    ]
    if not reports:
        command = code("clrepro replay --sanitize --save")
        yield Paragraph(f"Not checked. {command} runs the kernels under Oclgrind.")
        return
    report = ([report for report in reports if report.status != SanitizerStatus.NOT_RUN] or reports)[-1]
    summary, *details = sanitizer_lines(report)
    yield Paragraph(summary)
    # The summary of a clean run names its checks already.
    yield Bullets(details[1:] if report.status == SanitizerStatus.CLEAN and report.checks else details)
