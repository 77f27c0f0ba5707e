"""A report as one HTML page, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from clrepro.data.compare import Mismatch
from clrepro.report import blocks, plots, queues
from clrepro.report.markdown import WEB_ADDRESS
from clrepro.terminal import printable


def page(report: list[blocks.Block]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "stretches": _stretches}
    environment.filters["spans"] = blocks.spans
    environment.tests["web_address"] = lambda address: bool(WEB_ADDRESS.fullmatch(address))
    return (
        printable(environment.get_template("page.html").render(report=report, queues=queues, plots=plots))
        + "\n"
    )


def _stretches(mismatch: Mismatch) -> list[dict[str, float]]:
    """Returns the elements behind each cell of a mismatch's map, and the share of them that is wrong."""
    cells, total = len(mismatch["map"]), int(mismatch["total"])
    starts = [-(-cell * total // cells) for cell in range(cells + 1)] if cells else []
    return [
        {"first": first, "last": end - 1, "wrong": wrong, "share": min(wrong, size) / size}
        for first, end, wrong in zip(starts, starts[1:], mismatch["map"], strict=False)
        for size in [max(end - first, 1)]
    ]
