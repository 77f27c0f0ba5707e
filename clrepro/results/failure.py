"""How and where a run failed."""

from dataclasses import field

from clrepro.data.compare import Mismatch
from clrepro.results.json_object import NOT_IN_JSON, JsonObject, json_dataclass
from clrepro.results.measurement import Measurement
from clrepro.results.record import PendingCall, Thread, WrongAnswer
from clrepro.results.verdict import Symptom

EXIT_STEP = "exit"  # the name of the step that is the process's exit


@json_dataclass
class Failure(JsonObject):
    """The first thing that went wrong in an attempt."""

    ALWAYS_WRITTEN = ("symptom", "step", "call")

    symptom: Symptom
    step: str | None = None
    call: str | None = None
    error: str | None = None
    accepted: tuple[str, ...] = ()
    build_log: str | None = None
    mismatch: Mismatch | None = None
    answer: WrongAnswer | None = None
    diff: str | None = None
    signal: str | None = None
    exit_status: int | None = None
    timeout: float | None = None
    stack: tuple[str, ...] = ()  # that of the first thread
    threads: tuple[Thread, ...] = ()
    step_number: str = field(default="", compare=False, metadata=NOT_IN_JSON)  # as `Step.number` gives it
    thread: str | None = None  # the spec's thread or callback that failed, if it has any
    pending: tuple[PendingCall, ...] = ()  # where each of those was, at a hang or a crash
    measurement: Measurement | None = None  # of a leak or a slowdown
    label: str | None = None  # of the step, for display only
    position: int | None = None  # as in a record
    rounds: tuple[int, ...] = ()
    stdout: str = ""
    stderr: str = ""
    explanation: str | None = None  # why a binary did not load
