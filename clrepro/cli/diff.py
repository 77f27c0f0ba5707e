from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.comparison import between_results
from clrepro.bundle.machines import read_description
from clrepro.cli.common import say
from clrepro.errors import InputError
from clrepro.machine.differences import Section, differences
from clrepro.report.phrases import where
from clrepro.results.conditions import differing_conditions
from clrepro.results.result import Result
from clrepro.terminal import one_line

_HELP = "clinfo text, the output of `devices --json`, a result or an archive."
_UNSEEN_CAUSE = "If they behave differently, the cause is one that no query shows, such as a driver setting."


def command(
    a: Annotated[Path, typer.Argument(metavar="A", help=_HELP)],
    b: Annotated[
        Path | None,
        typer.Argument(
            metavar="[B]", help="The same. Without it, A's results are compared with one another."
        ),
    ] = None,
) -> None:
    """Show what differs between two machines, results or clinfo texts, the important things first."""
    first = read_description(a)
    if b is None:
        _compare_within(a, first.results)
        return
    second = read_description(b)
    say(one_line(f"A: {a} ({first.kind})"), one_line(f"B: {b} ({second.kind})"))
    outcomes, conditions = between_results(first.results, second.results)
    named = {difference for section in conditions for difference in section.differences}
    machines = differences(first.listing, second.listing)
    for section in outcomes + conditions:
        _print_section(section)
    for section in machines:
        _print_section(
            Section(section.heading, [found for found in section.differences if found not in named])
        )
    if not (machines or conditions):
        say("", f"Nothing differs{' between the machines' * bool(outcomes)}.", _UNSEEN_CAUSE)
    if first.listing.style != second.listing.style:
        say("", "A and B are of different kinds, so only what both give was compared.")


def _print_section(section: Section) -> None:
    if section.differences:
        say("", one_line(section.heading))
    for found in section.differences:
        say(f"  {one_line(found.subject)}", f"    A: {one_line(found.a)}", f"    B: {one_line(found.b)}")


def _compare_within(path: Path, results: list[Result]) -> None:
    if len(results) < 2:
        raise InputError(f"{path} holds fewer than two results, so give a second file to compare it with")
    for number, result in enumerate(results, 1):
        kind = "an experiment, " * bool(result.experiment)
        say(one_line(f"{number}: {kind}{result.verdict} on {where(result)}, {result.date or 'undated'}"))
    conditions = differing_conditions(results)
    say("", "Conditions" if conditions else f"Nothing differs between their conditions.\n{_UNSEEN_CAUSE}")
    for subject, values in conditions.items():
        say(
            f"  {one_line(subject)}",
            *(f"    {number}: {one_line(value)}" for number, value in enumerate(values, 1)),
        )
