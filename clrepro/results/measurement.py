"""What `time` and `leak` measured. The C runtime measures, decides and words it; results only keep it."""

from enum import StrEnum

from clrepro.results.json_object import JsonObject, json_dataclass


class Quantity(StrEnum):
    TIME = "time"
    MEMORY = "memory"


@json_dataclass
class Measurement(JsonObject):
    """The time of a step, or the growth of the process's memory in a loop."""

    quantity: Quantity
    step: str
    rounds: int
    value: float  # the seconds of a typical round; or the bytes of a round, in the half that grew less
    summary: str  # the figures and the limit, in a sentence
    # Pairs of a round and the seconds of the rounds around it, or the bytes gained since the loop began.
    samples: tuple[tuple[float, ...], ...] = ()
    low: float | None = None  # with `high`, what the noise leaves open of `value`
    high: float | None = None
    at_most: float | None = None  # for the ratio if there is one, and otherwise for the value
    clock: str | None = None  # `processor` or `wall`
    reference: str | None = None  # such as `step plain` or `variant 'old'`
    ratio: float | None = None
