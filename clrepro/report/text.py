"""A report as plain text. Forum editors eat indentation, runs of spaces and blank lines, so none matters."""

from collections.abc import Iterable

from clrepro.report import blocks
from clrepro.terminal import one_line, printable


def plain_text(report: Iterable[blocks.Block]) -> str:
    return "\n\n".join(filter(None, map(_block, report))) + "\n"


def _block(block: blocks.Block) -> str:
    match block:
        case blocks.Heading():
            return one_line(block.text) if block.level == 1 else f"== {one_line(block.text)} =="
        case blocks.Paragraph() | blocks.Command():
            return printable(block.text).strip().expandtabs(4)
        case blocks.Fields():
            return "\n".join(one_line(f"{name}: {value}") for name, value in block.values.items())
        case blocks.Bullets(items) | blocks.Links(items):
            return "\n".join(f"- {one_line(item)}" for item in items)
        case blocks.Steps():
            return "\n".join(map(_step, block.steps))
        case blocks.Table():
            named = (zip(block.columns, row, strict=True) for row in block.rows)
            return "\n".join(one_line("- " + "; ".join(f"{n}: {v}" for n, v in row if v)) for row in named)
        case blocks.Verbatim():
            lines = printable(block.text).rstrip().expandtabs(4).split("\n")
            return "\n".join([f"{one_line(block.caption)}:", *(f"| {line}".rstrip() for line in lines)])
    return ""


def _step(step: blocks.NumberedStep) -> str:
    return one_line(f"{step.label}{'.' * bool(step.number)} {step.text}{' IT FAILS HERE.' * step.failing}")
