"""A finding is a flaw in a valid spec that makes some verdicts say nothing about the driver."""

import math
from enum import StrEnum
from typing import NamedTuple

from clrepro.spec.problems import SpecPath


class FindingKind(StrEnum):
    """The names that `intended` takes."""

    DEADLOCK = "deadlock"
    UNFLUSHED = "unflushed"
    RACE = "race"
    UNDEFINED = "undefined"
    RELEASED = "released"
    CALLBACK = "callback"
    ARGUMENTS = "arguments"
    TYPES = "types"
    HEADER = "header"
    DATA = "data"
    GROWTH = "growth"
    UNFILLED = "unfilled"
    VACUOUS = "vacuous"


WRONG_VALUES = frozenset({"wrong-result", "wrong-output"})
ANY_SYMPTOM = WRONG_VALUES | {"hang", "crash", "error"}


class Finding(NamedTuple):
    kind: FindingKind
    where: SpecPath
    message: str
    symptoms: frozenset[str] = frozenset()  # of the failures that it can cause on a correct driver
    first: float = 0  # the operations at which they can show, by their positions in `ops.walk`
    last: float = math.inf  # the process's exit, and the check of its output, come after all positions
    is_quiet: bool = False  # so seldom harmful that it is only mentioned where it explains a failure
    log_texts: tuple[str, ...] = ()  # if there are any, the build log must hold one of them
    is_certain: bool = True  # if not, it depends on which bytes a kernel touches
    rivals: tuple[SpecPath, ...] = ()  # for a race between commands: the earlier step and the later one

    def explains(self, symptom: str, position: int | None, build_log: str = "") -> bool:
        """Returns whether the finding can cause that failure. No position, or a negative one, is the exit."""
        place = math.inf if position is None or position < 0 else position
        fits_log = not self.log_texts or any(text in build_log for text in self.log_texts)
        return symptom in self.symptoms and self.first <= place <= self.last and fits_log

    @property
    def advice(self) -> str:
        """The message, with the way to overrule it."""
        return f"{self.message} (if that is the point of the spec, add 'intended: [{self.kind}]')"
