"""What a report is made of. Every string is plain text, apart from what `code` marks in it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from clrepro.results.verdict import Verdict
from clrepro.terminal import one_line

# Unicode sets these aside for a program's own use, so no spec or driver has a reason to hold them.
_CODE_START, _CODE_END = "\ufdd0", "\ufdd1"
_CODE = re.compile(f"{_CODE_START}([^{_CODE_START}{_CODE_END}]*){_CODE_END}?|{_CODE_END}")


def code(text: str) -> str:
    """Marks a name or a piece of code inside a sentence, so that each format sets it apart."""
    return f"{_CODE_START}{unmarked(one_line(text))}{_CODE_END}"


def unmarked(text: str) -> str:
    return text.replace(_CODE_START, "").replace(_CODE_END, "")


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """Yields the parts of a text, each with whether `code` marked it."""
    return ((part, position % 2 == 1) for position, part in enumerate(_CODE.split(text)) if part)


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    verdict: Verdict | None = None  # colours it, where a format has colours


@dataclass(frozen=True)
class Fields:
    values: dict[str, str]


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Links:
    addresses: list[str]


@dataclass(frozen=True)
class ListedStep:
    text: str
    number: str = ""  # as `ops.Step.number` gives it, so the making of a declared object has none
    depth: int = 0
    mark: str = ""  # a sentence that says that the failure is here
    is_gap: bool = False  # stands for the steps that are left out


@dataclass(frozen=True)
class Steps:
    steps: list[ListedStep]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    verdicts: dict[tuple[int, int], Verdict] = field(default_factory=dict)  # colour cells, by row and column


@dataclass(frozen=True)
class Verbatim:
    caption: str  # may be empty
    text: str
    folded: bool = False  # starts closed, where a format can fold
    language: str = "text"  # or `c` or `diff`, for colours
    is_file: bool = False  # it is there to be saved, so no format may add to its lines


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Drawing:
    """Only HTML shows these; the text beside them says the same."""

    template: str
    subject: Any
    folded_caption: str = ""  # if there is one, the drawing starts closed under it


@dataclass(frozen=True)
class Series:
    name: str
    points: list[tuple[float, float]]  # each a round and a value
    is_failing: bool = False


@dataclass(frozen=True)
class Plot:
    """Values by round, on one scale. HTML draws it, and the other formats make a table of it."""

    caption: str
    series: list[Series]
    spell: Callable[[float], str]  # gives a value with its unit


Block = Plot | Heading | Paragraph | Fields | Bullets | Links | Steps | Table | Verbatim | Command | Drawing
