"""The evidence of a failure: wrong values, stacks, logs and output."""

from collections.abc import Iterator

from clrepro.data.compare import Mismatch
from clrepro.report.blocks import Block, Drawing, Paragraph, Table, Verbatim
from clrepro.report.phrases import shortened, ulp_distance
from clrepro.results.failure import Failure
from clrepro.results.stack_text import stack_text

# GitHub refuses a ticket of more than 65,536 characters.
_MOST_LINES, _MOST_CHARACTERS = 150, 8000


def failure_details(failure: Failure) -> Iterator[Block]:
    """Yields what a failure left behind. Printed text that a diff shows already is left out."""
    if failure.explanation:
        yield Paragraph(shortened(failure.explanation, 2000))
    if mismatch := failure.mismatch:
        if mismatch["first"]:
            yield from _first_differences(failure)
        if mismatch["map"] and mismatch["differing"] < mismatch["total"]:
            yield Drawing("wrong_values.html", mismatch)
    for caption, text, language in (
        ("Build log", failure.build_log, "text"),
        ("Expected output (-) and actual output (+)", failure.diff, "diff"),
        ("Printed output", failure.stdout if failure.diff is None else "", "text"),
        ("Error output", failure.stderr, "text"),
        ("Stacks, innermost call first", stack_text(failure), "text"),
    ):
        if text and text.strip():
            yield excerpt(caption, text, language=language)


def _first_differences(failure: Failure) -> Iterator[Block]:
    assert failure.mismatch
    differences = failure.mismatch["first"]
    distances = [ulp_distance(failure, difference) for difference in differences]
    # The bits of a small whole number say nothing that the number does not.
    numbers = [text for difference in differences for text in (difference["expected"], difference["actual"])]
    with_bits = any(distances) or not all(len(text) < 5 and text.lstrip("-").isdigit() for text in numbers)
    rows = [
        [
            str(difference["index"]) + ("" if difference["lane"] is None else f", lane {difference['lane']}"),
            difference["expected"] + f" ({difference['expected_hex']})" * with_bits,
            difference["actual"] + f" ({difference['actual_hex']})" * with_bits,
            *[distance] * any(distances),
        ]
        for difference, distance in zip(differences, distances, strict=True)
    ]
    if len(rows) < failure.mismatch["differing"]:
        wrong = [stretch for stretch in stretches(failure.mismatch) if stretch["wrong"]]
        is_part = wrong and wrong[-1]["last"] + 1 < failure.mismatch["total"]
        extent = f" (none lies past index {wrong[-1]['last']})" if is_part else ""
        yield Paragraph(f"The first wrong values{extent}:")
    yield Table(["Index", "Expected", "Actual", *["Distance in ulp"] * any(distances)], rows)


def excerpt(caption: str, text: str, folded: bool = False, language: str = "text") -> Verbatim:
    """Returns the start of a text, as much as a ticket has room for."""
    start = "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    if len(start) < len(text.rstrip()):
        caption += " (the start; the archive has the rest)"
    return Verbatim(caption, start, folded, language)


def stretches(mismatch: Mismatch) -> list[dict[str, float]]:
    """Returns the elements behind each cell of a mismatch's map, and the share of them that is wrong."""
    cells, total = len(mismatch["map"]), int(mismatch["total"])
    starts = [-(-cell * total // cells) for cell in range(cells + 1)] if cells else []
    return [
        {"first": first, "last": end - 1, "wrong": wrong, "share": min(wrong, size) / size}
        for first, end, wrong in zip(starts, starts[1:], mismatch["map"], strict=False)
        for size in [max(end - first, 1)]
    ]
