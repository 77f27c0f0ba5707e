"""What a worker and its parent share, all of it in one scratch folder.

A first line on stdin names the folder and the driver. The worker lists its devices, waits for a second line,
and runs the job. It appends its replies to a file as JSON lines, since its stdout belongs to the kernels.
Before each operation it notes where it is in a memory-mapped file, which outlives a crash and costs no
system call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from clrepro import limits
from clrepro.plan.ops import Plan

JOB, REPLIES, PROGRESS = "job.pickle", "replies.jsonl", "progress"
PROGRESS_WORDS = 1 + limits.LOOP_DEPTH  # a position in the plan or a phase below; then each loop's round

# Phases. While platform n is being asked, the phase is ASKING_PLATFORM - n.
EXIT, STARTING, PREPARING, LOADING, ASKING_PLATFORM = -1, -2, -3, -4, -5

# Ends what a driver prints on loading, which is no output of the spec's.
OUTPUT_STARTS = b"\0clrepro: the run starts here\0"


@dataclass(frozen=True)
class Job:
    plan: Plan
    device: tuple[int, int]
    folder: str  # the spec's
    record: dict[str, str] = field(default_factory=dict)  # a check's key, and the file for what it sees
    references: dict[str, str] = field(default_factory=dict)  # a check's key, and the file it must agree with
    unchecked: frozenset[str] = frozenset()  # keys that only record


def place(words: Sequence[int]) -> dict[str, Any]:
    """The progress words as fields of a record."""
    return {"position": words[0], "rounds": [number for number in words[1:] if number and words[0] >= 0]}
