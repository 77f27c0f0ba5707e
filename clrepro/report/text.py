"""A report as plain text. Forum editors eat indentation, runs of spaces and blank lines, so none matters."""

from collections.abc import Iterable, Iterator

from clrepro.report import blocks
from clrepro.report.plots import as_table
from clrepro.terminal import one_line, printable

_WIDEST_COLUMN = 60  # a longer cell is not worth padding the others for


def plain_text(report: Iterable[blocks.Block]) -> str:
    return "\n\n".join(filter(None, map(_block, report))) + "\n"


def _block(block: blocks.Block) -> str:
    match block:
        case blocks.Heading():
            return _line(block.text) if block.level == 1 else f"== {_line(block.text)} =="
        case blocks.Paragraph():
            return "\n".join(map(_line, block.text.strip().splitlines()))
        case blocks.Command():
            return printable(block.text).strip().expandtabs(4)
        case blocks.Fields():
            return "\n".join(_line(f"{name}: {value}") for name, value in block.values.items())
        case blocks.Links(addresses):
            return "\n".join(f"See {_line(address)}" for address in addresses)
        case blocks.Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case blocks.Steps():
            return "\n".join(map(_step, block.steps))
        case blocks.Table():
            return "\n".join(_table_lines(block))
        case blocks.Plot():
            return "\n".join([f"{_line(block.caption)}:", *_table_lines(as_table(block))])
        case blocks.Verbatim(is_file=True):
            return f"{_line(block.caption)}:\n\n{printable(block.text).rstrip()}"
        case blocks.Verbatim():
            lines = printable(block.text).rstrip().expandtabs(4).split("\n")
            caption = [f"{_line(block.caption)}:"] if block.caption else []
            return "\n".join([*caption, *(f"| {line}".rstrip() for line in lines)])
    return ""


def _line(text: str) -> str:
    return one_line("".join(f"`{part}`" if is_code else part for part, is_code in blocks.spans(text)))


def _step(step: blocks.ListedStep) -> str:
    marker = f"{step.number}." if step.number else "" if step.is_gap else "-"
    return _line(f"{marker} {step.text} {step.mark.upper()}")


def _table_lines(table: blocks.Table) -> Iterator[str]:
    """Yields aligned rows, which their bars keep readable where the spaces are lost."""
    rows = [[_line(cell) or "-" for cell in row] for row in (table.columns, *table.rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
