"""A report as Markdown, for GitHub and GitLab."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from clrepro.report import blocks
from clrepro.report.plots import as_table
from clrepro.terminal import one_line, printable

# An underscore inside a word is never emphasis, and CL_OUT_OF_RESOURCES should stay searchable.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|%(?=\x22)")
# Trackers look for references in the rendered text, where escapes are gone. They pass over code alone.
_WORD = re.compile(r"[\w./:@#!%~$&+-]+")
_REFERENCE = re.compile(
    r"""(?<![A-Za-z0-9])@\w  # a mention
    | [\#!$&]\d | (?<![A-Za-z0-9])[Gg][Hh]-\d  # an issue, a merge request, a snippet or an epic
    | [%~]\w  # a milestone or a label
    | :(?:(?=[0-9_-]*+[a-z])[a-z0-9_-]++|[+-]1|100|1234):  # an emoji""",
    re.VERBOSE,
)
WEB_ADDRESS = re.compile(r"https?://[\w.~:/?#@!$&'()*+,;=%-]+", re.ASCII)


def markdown(report: Iterable[blocks.Block]) -> str:
    return "\n\n".join(filter(None, map(_block, report))) + "\n"


def _block(block: blocks.Block) -> str:
    match block:
        case blocks.Heading():
            return f"{'#' * block.level} {_text(block.text)}"
        case blocks.Paragraph():
            lines = "  \n".join(map(_text, block.text.strip().splitlines()))
            return re.sub("(?m)^/", "&#47;", lines)  # GitLab obeys a line such as /close
        case blocks.Fields():
            return "  \n".join(f"**{_text(name)}:** {_text(value)}" for name, value in block.values.items())
        case blocks.Bullets():
            return "\n".join(f"- {_text(item)}" for item in block.items)
        case blocks.Links():
            links = (f"<{link}>" if WEB_ADDRESS.fullmatch(link) else _text(link) for link in block.addresses)
            return "  \n".join(f"See {link}" for link in links)
        case blocks.Steps():
            return "\n".join(_step_lines(block.steps)).strip()
        case blocks.Table():
            head, *rows = (f"| {' | '.join(map(_cell, row))} |" for row in (block.columns, *block.rows))
            return "\n".join([head, "|" + "---|" * len(block.columns), *rows])
        case blocks.Plot():
            return f"{_text(block.caption)}:\n\n{_block(as_table(block))}"
        case blocks.Verbatim(folded=True):
            summary = "".join(
                f"<code>{html.escape(part)}</code>" if is_code else html.escape(part)
                for part, is_code in _parts(one_line(block.caption))
            )
            fenced = _fenced(block.text, block.language)
            return f"<details><summary>{summary}</summary>\n\n{fenced}\n\n</details>"
        case blocks.Verbatim():
            caption = f"{_block(blocks.Paragraph(one_line(block.caption)))}:\n\n" * bool(block.caption)
            return caption + _fenced(block.text, block.language)
        case blocks.Command():
            return _fenced(block.text)
    return ""


def _step_lines(steps: list[blocks.ListedStep]) -> Iterator[str]:
    """Yields the steps as lists. Markdown counts for itself, so a new list starts where a number jumps."""
    previous, indent = None, ""  # the number of the last outermost step, and the width of its marker
    for step in steps:
        text = _text(step.text) + f" **{step.mark}**" * bool(step.mark)
        if step.depth and indent:
            yield f"{indent}{'  ' * (step.depth - 1)}- {f'{step.number}: ' * bool(step.number)}{text}"
            continue
        if step.is_gap:
            yield f"\n*{text}*"
            previous, indent = None, ""
            continue
        if step.number != (previous and str(int(previous) + 1)):
            yield "\n<!-- -->\n" if previous and step.number else ""
        marker = f"{step.number}. " if step.number else "- "
        yield marker + text
        previous, indent = step.number, " " * len(marker)


def _cell(text: str) -> str:
    """Returns a table's cell, in which a bar ends even a code span unless it is escaped."""
    return _text(text, bar_in_code=r"\|")


def _text(text: str, bar_in_code: str = "|") -> str:
    escaped = "".join(
        _code_span(part.replace("|", bar_in_code))
        if is_code
        else _SPECIAL.sub(r"\\\g<0>", html.escape(part, quote=False))
        for part, is_code in _parts(one_line(text))
    )
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def _parts(text: str) -> Iterator[tuple[str, bool]]:
    """Yields the text in parts, each with whether it is code. Two pieces of code never touch."""
    parts = (
        part
        for span, is_code in blocks.spans(text)
        for part in ([(span, True)] if is_code else _around_references(span))
        if part[0]
    )
    for is_code, run in groupby(parts, key=itemgetter(1)):
        yield "".join(part for part, _ in run), is_code


def _around_references(text: str) -> Iterator[tuple[str, bool]]:
    """Yields the text in parts, each with whether a tracker would make a link or an emoji of it."""
    start = 0
    for word in _WORD.finditer(text):
        if _REFERENCE.search(word[0]):
            yield text[start : word.start()], False
            reference = word[0].rstrip(".")
            yield reference, True
            start = word.start() + len(reference)
    yield text[start:], False


def _code_span(text: str) -> str:
    fence, padding = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _fenced(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
