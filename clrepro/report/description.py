"""Splits a spec's description into prose, which is reflowed, and pasted text, which keeps its layout."""

import re
from collections.abc import Iterator
from itertools import groupby

from clrepro.report.blocks import Block, Paragraph, Verbatim

_FENCED = re.compile(r"^```[\w+-]*[ \t]*\n(.*?)(?:^```[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_LIST_ITEM = re.compile(r"\s*(?:[-*]|\d+[.)]) ")
_LAID_OUT = re.compile(
    r"""^\s | [^.!?:\s]\s\s+\S | \S\t  # indented, or in columns
    | ^\#\d+\s | \+\s?0x[0-9A-Fa-f] | ^\S+!\w | ^\S*\s*(?:0x)?[0-9A-Fa-f`]{8,}\b  # a debugger's frame
    | ^\S+\.(?:dll|exe|so)[\d.]*$ | [;{}]$  # a module, or C""",
    re.VERBOSE,
)
_WRAPPED_FROM = 60  # a line of prose this long was broken only to fit an editor


def description_blocks(description: str) -> Iterator[Block]:
    """Yields the description's paragraphs, and what was pasted between them."""
    for position, part in enumerate(_FENCED.split(description.replace("\r\n", "\n"))):
        if position % 2:
            yield Verbatim("", part)
            continue
        lines = part.split("\n")
        for is_pasted, group in groupby(zip(_pasted(lines), lines, strict=True), key=lambda pair: pair[0]):
            text = "\n".join(line for _, line in group)
            if is_pasted:
                yield Verbatim("", text)
            else:
                yield from (Paragraph(_reflowed(paragraph)) for paragraph in re.split(r"\n\s*\n", text))


def _pasted(lines: list[str]) -> list[bool]:
    """Returns for each line whether it is laid out, or lies between two such lines of one paragraph."""
    pasted = [False] * len(lines)
    last, is_in_list = None, False  # the paragraph's latest laid-out line
    for position, line in enumerate(lines):
        if not line.strip():
            last, is_in_list = None, False
        elif _LIST_ITEM.match(line) and last is None and "0x" not in line and "!" not in line:
            is_in_list = True
        elif _LAID_OUT.search(line[:300].rstrip()) and not (is_in_list and line[0].isspace()):
            first = position if last is None else last
            if position > 1 and pasted[position - 2] and not lines[position - 1].strip():
                first = position - 1  # a blank line inside pasted text belongs to it
            pasted[first : position + 1] = [True] * (position + 1 - first)
            last = position
    return pasted


def _reflowed(paragraph: str) -> str:
    lines = paragraph.strip().split("\n")
    breaks = [
        "\n" if _LIST_ITEM.match(following) or (len(line) < _WRAPPED_FROM and following[:1] != " ") else " "
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
    ]
    return "".join(line.strip() + after for line, after in zip(lines, breaks, strict=True)).strip()
