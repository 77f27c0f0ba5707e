from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.machines import described_by, outcome_facts
from clrepro.machine.differences import Section, between_facts, differences
from clrepro.terminal import one_line

_HELP = "clinfo text, the output of `devices --json`, a result or an archive."


def command(
    a: Annotated[Path, typer.Argument(metavar="A", help=_HELP)],
    b: Annotated[Path, typer.Argument(metavar="B", help=_HELP)],
) -> None:
    """Show what differs between two machines, results or clinfo texts, the important things first."""
    ours, theirs = described_by(a), described_by(b)
    print(one_line(f"A: {a} ({ours.kind})"), one_line(f"B: {b} ({theirs.kind})"), sep="\n")
    machines, outcomes = differences(ours.listing, theirs.listing), []
    if ours.results and theirs.results:
        one_by_one = len(ours.results) == len(theirs.results) == 1
        facts = (outcome_facts(side.results, one_by_one) for side in (ours, theirs))
        outcomes = list(between_facts(*facts, absence_counts=True))
    for section in [Section("Outcome", outcomes)] * bool(outcomes) + machines:
        print(f"\n{one_line(section.heading)}")
        for each in section.differences:
            print(f"  {one_line(each.subject)}\n    A: {one_line(each.a)}\n    B: {one_line(each.b)}")
    if not machines:
        print(f"\nNothing differs{' between the machines' * bool(outcomes)}.")
        print("If they behave differently, the cause is one that no query shows, such as a driver setting.")
    if ours.listing.style != theirs.listing.style:
        print("\nA and B are of different kinds, so only what both give was compared.")
