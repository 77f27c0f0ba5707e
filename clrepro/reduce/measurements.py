"""What keeps the `time` or the `leak` of a spec meaningful while the spec shrinks."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from clrepro.plan.ops import walk
from clrepro.reduce.candidate import TAG, Candidate, nested_steps, without_keys
from clrepro.reduce.flow import Tag
from clrepro.results.measurement import Measurement, Quantity
from clrepro.spec.problems import Document

_LEAST_ROUNDS = 9  # so that one slow round does not decide a time
_LEAST_SECONDS = 0.001  # of a round
_LEAST_GROWTH = 4 * 2**20  # bytes over a whole loop; correct drivers grow in jumps of tens of kilobytes


@dataclass(frozen=True)
class Margin:
    """How far past its limit the input's measurement lay."""

    first: Measurement

    def is_kept_by(self, measured: Measurement | None) -> bool:
        """Returns whether a candidate's measurement lies well past the limit, and well above the noise."""
        first = self.first
        if measured is None or first.at_most is None:
            return False
        halfway = math.sqrt(_judged(first) * first.at_most) if first.at_most else _judged(first) / 4
        if first.quantity is Quantity.MEMORY:
            is_loud = measured.value * measured.rounds >= min(first.value * first.rounds / 2, _LEAST_GROWTH)
        else:
            is_loud = measured.value >= min(first.value / 2, _LEAST_SECONDS)
        return is_loud and _judged(measured) >= halfway


def _judged(measurement: Measurement) -> float:
    return measurement.value if measurement.ratio is None else measurement.ratio


def comparisons(candidate: Candidate) -> Iterator[tuple[Document, Document]]:
    """Yields each step whose time is compared with an earlier one's, and that step."""
    by_id = {step["id"]: step for step in candidate.steps.values() if "id" in step}
    for step in candidate.steps.values():
        if (reference := by_id.get(step.get("time", {}).get("of"))) is not None:
            yield step, reference


def work_of(step: Document) -> str:
    """Returns a text that is equal for two steps which do the same."""
    return repr(without_keys(step, TAG, "id", "event", "steps"))


def spoils_timing(candidate: Candidate, base: Candidate) -> bool:
    """Returns whether too few rounds are timed, or a step's reference has lost work that the step has not.

    A reference that is made quicker makes a correct driver look slow.
    """
    for step, op in walk(candidate.spec.plans[None].steps):
        earlier = base.steps.get(candidate.tag_of(step), {}) if step.timing and op is step.ops[0] else {}
        if step.timing and step.timing.rounds < min(earlier.get("repeat", 1), _LEAST_ROUNDS):
            return True
    for timed, reference in comparisons(base):
        is_compared = "time" in candidate.steps.get(timed[TAG], {})
        if is_compared and _lost_work(candidate, reference) - _lost_work(candidate, timed):
            return True
    return False


def _lost_work(candidate: Candidate, container: Document) -> Counter[tuple[str, object]]:
    """Returns the steps inside that have gone, and the loops that have another count, with that count."""
    lost: Counter[tuple[str, object]] = Counter()
    for step in nested_steps(container):
        now = candidate.steps.get(step[TAG])
        if now is None or any(now.get(key) != step.get(key) for key in ("repeat", "blocking", "after")):
            lost[work_of(step), now and work_of(now)] += 1
    return lost


def twin_steps(candidate: Candidate) -> list[tuple[Tag, Tag]]:
    """Returns the equal steps of each timed step and its reference, in pairs."""
    pairs = []
    for timed, reference in comparisons(candidate):
        unpaired = list(nested_steps(reference))
        for step in nested_steps(timed):
            if twin := next((other for other in unpaired if work_of(other) == work_of(step)), None):
                unpaired.remove(twin)
                pairs.append((step[TAG], twin[TAG]))
    return pairs
