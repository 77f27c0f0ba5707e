"""Gets results out of the text of a mail or a forum post, and undoes its encoding, quoting and wrapping."""

import html
import json
import quopri
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

# Every result that clrepro writes starts with this key. Forums curl its quotes.
_START = re.compile(r'\{[\s>|\u200b]{0,80}["“”„]clrepro["“”]')
_TAG = re.compile(r"<(?:html|body|div|p|br|pre|span|blockquote|w:document)\b[^<>]*>|\{&quot;", re.IGNORECASE)
_LINE_BREAK_TAG = re.compile(r"<(?:br|/div|/p|/w:p|/tr|/li)\b[^<>]*>\n?", re.IGNORECASE)
_MARGIN = re.compile(r"[ \t>|]*")
_QUOTE_MARKS = re.compile(r"(?: ?>)+ ?")
_STRUCTURE = re.compile(r'\\.|["{}]|\\$')
_INVISIBLE = {0xA0: " ", 0x200B: None, 0xAD: None, 0xFEFF: None}
_CURLED_QUOTES = dict.fromkeys(map(ord, "“”„″"), '"')
# Python knows further codecs, such as punycode, which no mail uses and which can take hours.
_MAIL_CHARSET = re.compile(r"utf|iso|latin|windows|cp|koi|gb|big5|euc|shift|ks_c|tis|mac")
_QUOTED_PRINTABLE_WIDTHS = range(70, 77)


@dataclass(frozen=True)
class Paste:
    """What looks like a result in a text. It may be cut short, or be other JSON of clrepro's."""

    text: str
    has_guesses: bool  # a line break lay inside a string, or HTML may have run its spaces together
    length: int  # of the text that it was read from


def decoded(content: bytes, charset: str | None = None) -> str:
    """Returns the text of a file. What is in no Unicode encoding is taken to be in Windows's Western one."""
    charset = charset if charset and _MAIL_CHARSET.match(charset) else None
    for encoding in filter(None, (charset, json.detect_encoding(content))):
        try:
            return content.decode(encoding)
        except (ValueError, LookupError):
            continue
    is_wide = json.detect_encoding(content).startswith(("utf-16", "utf-32"))
    return content.decode(json.detect_encoding(content) if is_wide else "cp1252", errors="replace")


def pastes(text: str, most_characters: int) -> Iterator[Paste]:
    """Yields each result that a text holds, on one line again. One that is too long is cut short."""
    text = _without_transfer_encoding(re.sub(r"\r+\n?", "\n", text))
    first = _START.search(text)
    if is_html := bool(_TAG.search(text, 0, first.start() if first else len(text))):
        text = html.unescape(re.sub(r"<[^<>]*>", "", _LINE_BREAK_TAG.sub("\n", text)))
    text = text.translate(_INVISIBLE)
    previous = 0
    for start, end in pairwise(chain((found.start() for found in _START.finditer(text)), [len(text)])):
        line_start = max(text.rfind("\n", previous, start) + 1, previous)
        piece, previous = text[start : min(end, start + most_characters + 1)], start
        if '"clrepro"' not in piece[:100]:
            piece = piece.translate(_CURLED_QUOTES)
        lines, ends_in_string, length = _object_lines(text[line_start:start], piece)
        joined, has_guesses = _joined(lines, ends_in_string)
        yield Paste(joined, has_guesses or is_html, length)


def _without_transfer_encoding(text: str) -> str:
    """Decodes quoted-printable text that was copied from a mail's source without its headers."""
    full_lines = [line for line in text.split("\n") if len(line) in _QUOTED_PRINTABLE_WIDTHS]
    if 2 * sum(line.endswith("=") for line in full_lines) <= len(full_lines):
        return text
    return decoded(quopri.decodestring(text.encode(errors="replace")))


def _object_lines(before: str, piece: str) -> tuple[list[str], list[bool], int]:
    """Returns the lines of the object that starts a piece, without margins, and which end in a string.

    The third item is how much of the piece it read. `before` precedes the object on its first line.
    """
    margin = before[: found.end()] if (found := _MARGIN.match(before)) else ""
    lines: list[str] = []
    ends_in_string: list[bool] = []
    depth, is_in_string, is_escaped = 0, False, False
    for found in re.finditer(r"[^\n]+", piece):
        line = found[0]
        if lines and line.startswith(margin):
            line = line.removeprefix(margin)
        elif lines and ">" in margin and (marks := _QUOTE_MARKS.match(line)):  # wrapped, and quoted again
            line = line[marks.end() :]
        if not line:
            continue
        tokens, is_escaped = _STRUCTURE.finditer(line, is_escaped), False
        for token in tokens:
            is_escaped = token[0] == "\\"
            is_in_string ^= token[0] == '"'
            depth += 0 if is_in_string else (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                return [*lines, line[: token.end()]], ends_in_string, found.end()
        lines.append(line)
        ends_in_string.append(is_in_string)
    return lines, ends_in_string[:-1], len(piece)


def _joined(lines: list[str], ends_in_string: list[bool]) -> tuple[str, bool]:
    """Joins the lines, and returns whether it had to guess at a space that a line break took the place of."""
    widths = [len(line) for line in lines[1:-1]] or [len(lines[0])]
    width = max(widths)
    # A console fills each line, and drops only the spaces at its end. A mail program breaks between words.
    is_filled = 4 * sum(line_width >= width - 1 for line_width in widths) > 3 * len(widths)
    is_flowed = 4 * sum(line.endswith(" ") for line in lines) > 3 * len(widths)
    parts = [lines[0]]
    for number, (line, following) in enumerate(pairwise(lines)):
        if not ends_in_string[number] or is_flowed or line.endswith((" ", "\\")):
            gap = ""
        elif is_filled:
            gap = (
                " " * min(width - len(line), 8)
                if number and len(line.encode(errors="replace")) != width
                else ""
            )
        else:
            word = line.rpartition(" ")[2] + following.partition(" ")[0]
            is_cut_word = len(line) >= width and len(word) > width
            is_hyphenated = line.endswith("-") and line[-2:-1].isalnum() and following[0].isalnum()
            gap = "" if is_cut_word or is_hyphenated or following.startswith(" ") else " "
        parts += [gap, following]
    return "".join(parts), any(ends_in_string)
