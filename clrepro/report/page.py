"""A report as one HTML page, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from clrepro.report import blocks, plots, queues
from clrepro.report.evidence import stretches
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
    environment.filters |= {"kind": lambda block: type(block).__name__, "stretches": stretches}
    environment.filters["spans"] = blocks.spans
    environment.tests["web_address"] = lambda address: bool(WEB_ADDRESS.fullmatch(address))
    return (
        printable(environment.get_template("page.html").render(report=report, queues=queues, plots=plots))
        + "\n"
    )
