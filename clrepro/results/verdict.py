"""The verdicts that a run can get, and the symptoms that a failure can have."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    """The members are in the order in which they decide over several attempts or devices."""

    REPRODUCED = "reproduced"
    DIFFERENT = "different"
    PASSED = "passed"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.REPRODUCED, Verdict.DIFFERENT)


EXIT_STATUSES = {Verdict.REPRODUCED: 1, Verdict.DIFFERENT: 3, Verdict.PASSED: 0, Verdict.SKIPPED: 125}


class Symptom(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    ERROR = "error"
    BUILD_FAILURE = "build-failure"
    WRONG_RESULT = "wrong-result"
    WRONG_OUTPUT = "wrong-output"
    LEAK = "leak"
    SLOWDOWN = "slowdown"


def decisive_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the verdict that stands for several attempts or devices."""
    present = set(verdicts)
    return next((verdict for verdict in Verdict if verdict in present), Verdict.SKIPPED)
