"""A replay as the terminal shows it."""

import json
from collections.abc import Iterator

from clrepro.cli.common import say
from clrepro.plan.check import Spec
from clrepro.report.phrases import failure_line, rate, sanitizer_lines, ulp_distance, where
from clrepro.results.failure import Failure
from clrepro.results.result import (
    Executor,
    Outcome,
    Result,
)
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run.options import Options
from clrepro.run.replay import replay
from clrepro.terminal import one_line


def replay_and_print(spec: Spec, options: Options, as_json: bool = False) -> list[Result]:
    """Replays a spec, prints each result as it comes, and returns them all."""
    results = []
    for result in replay(spec, options):
        results.append(result)
        show_result(result, as_json)
    if len(results) > 1 and not as_json:
        from clrepro.report.history import history

        say("", *table_lines(results, spec), *map(one_line, history(results, spec)))
    if (sanitizer := results[0].sanitizer) and not as_json:
        say("", *map(one_line, sanitizer_lines(sanitizer)))
    return results


def show_result(result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_json()), flush=True)
    else:
        say(*_result_lines(result))


def table_lines(results: list[Result], spec: Spec) -> list[str]:
    from clrepro.report.outcome import results_table

    table = results_table(results, spec.variants, spec.controls)
    rows = [[one_line(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]


def _result_lines(result: Result) -> Iterator[str]:
    yield one_line(f"{result.verdict} on {where(result)}" if result.device else result.verdict)
    if result.experiment:
        yield "  " + one_line(f"an experiment, and not the spec's own verdict: {result.experiment}")
    yield from _indented(_outcome_lines(result))
    for name, outcome in result.variants.items():
        elsewhere = f" on {where(outcome)}" if outcome.device not in (None, result.device) else ""
        yield "  " + one_line(
            f"{'control' if outcome.control else 'variant'} {name}: {outcome.verdict}{elsewhere}"
        )
        differs = _symptom(outcome) != _symptom(result)
        yield from _indented(_indented(_outcome_lines(outcome, in_full=differs)))


def _symptom(outcome: Outcome) -> Symptom | None:
    return outcome.failure.symptom if outcome.failure else None


def _indented(lines: Iterator[str] | list[str]) -> Iterator[str]:
    return (f"  {line}" for text in lines for line in text.rstrip("\n").split("\n"))


def _outcome_lines(outcome: Outcome, in_full: bool = True) -> Iterator[str]:
    if outcome.short_reason:
        yield one_line(outcome.short_reason)
        yield from _indented([one_line(f"{entry.device}: {entry.reason}") for entry in outcome.passed_over])
    elif outcome.reason:
        yield one_line(outcome.reason)
    if failure := outcome.failure:
        yield one_line(failure_line(failure))
        if in_full:
            yield from _failure_lines(failure)
    if (attempts := outcome.attempt_counts).total > 1:
        counts = {verdict: attempts.count(verdict) for verdict in Verdict if verdict != Verdict.REPRODUCED}
        others = [f"{count} {verdict}" for verdict, count in counts.items() if count]
        yield "; ".join([f"reproduced in {rate(outcome)}", *others])
    for measured in outcome.measurements:
        if measured.summary not in (outcome.reason or ""):
            yield one_line(f"step {measured.step}: {measured.summary}")
    if outcome.checked:
        yield outcome.checked.describe()
    if outcome.executor == Executor.NATIVE and in_full:
        yield "ran as compiled C"
    if outcome.stdout and in_full:
        yield "printed:"
        yield from _indented([outcome.stdout])
    yield from (one_line(f"note: {note}") for note in outcome.notes)


def _failure_lines(failure: Failure) -> Iterator[str]:
    yield from sorted(one_line(call.describe()) for call in failure.pending)
    if failure.thread and not failure.pending:
        yield one_line(f"in {failure.thread}")
    if failure.explanation:
        yield failure.explanation
    for difference in failure.mismatch["first"] if failure.mismatch else ():
        lane = "" if difference["lane"] is None else f" lane {difference['lane']}"
        expected = f"expected {difference['expected']} ({difference['expected_hex']})"
        actual = f"actual {difference['actual']} ({difference['actual_hex']})"
        distance = f", {ulp} ulp" if (ulp := ulp_distance(failure, difference)) else ""
        yield f"  index {difference['index']}{lane}: {expected}, {actual}{distance}"
    if failure.stack:
        from clrepro.results.stack_text import stack_text

        yield stack_text(failure)
    sections = {"build log": failure.build_log or "", "diff": failure.diff or ""}
    sections |= {"printed": failure.stdout if failure.diff is None else "", "stderr": failure.stderr}
    for caption, text in sections.items():
        if text.strip():
            yield f"{caption}:"
            yield from _indented([text])
