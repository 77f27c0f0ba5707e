"""The formats of a report, and the copies of it that an archive keeps."""

from enum import StrEnum

from clrepro.report.blocks import Block
from clrepro.report.markdown import markdown
from clrepro.report.text import plain_text
from clrepro.report.ticket import Ticket, report


class Format(StrEnum):
    MARKDOWN = "markdown"
    TEXT = "text"
    HTML = "html"


MEMBERS = {"report.md": Format.MARKDOWN, "report.txt": Format.TEXT, "report.html": Format.HTML}


def rendered(blocks: list[Block], wanted: Format) -> str:
    if wanted is Format.HTML:
        from clrepro.report.page import page

        return page(blocks)
    return markdown(blocks) if wanted is Format.MARKDOWN else plain_text(blocks)


def report_members(ticket: Ticket) -> dict[str, bytes]:
    blocks = report(ticket)
    return {name: rendered(blocks, wanted).encode() for name, wanted in MEMBERS.items()}
