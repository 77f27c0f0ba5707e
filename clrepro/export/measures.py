"""Prints the statements that time a step or watch a loop's memory."""

from collections.abc import Iterator

from clrepro.export.c_text import fields, integer, real, string
from clrepro.export.statements import Printer
from clrepro.plan.ops import Step
from clrepro.plan.variant_values import time_key


class Slots:
    """Gives each measurement of one run its slot in the runtime."""

    def __init__(self) -> None:
        self._slots: dict[object, int] = {}

    def _of(self, measurement: object) -> int:
        return self._slots.setdefault(measurement, len(self._slots))

    def timed(self, step: Step, statements: list[str]) -> list[str]:
        """Returns the statements of a step, or of one round, under the step's timer if it has one."""
        if not step.timing:
            return statements
        slot, rounds = self._of(step.timing.key), integer(step.timing.rounds)
        return [f"repro_start_timer({slot});", *statements, f"repro_stop_timer({slot}, {rounds});"]

    def memory_sample(self, step: Step, rounds_done: str, count: int) -> list[str]:
        """Returns what samples the memory after some of a loop's rounds, if it is checked for a leak."""
        if step.leak_limit is None:
            return []
        return [f"repro_sample_memory({self._of(step.where)}, {rounds_done}, {integer(count)});"]

    def checks(self, step: Step, printer: Printer) -> Iterator[str]:
        """Yields the statements that judge a step's measurements."""
        if step.leak_limit is not None:
            yield f"repro_expect_no_leak({self._of(step.where)}, {real(step.leak_limit)});"
        if timing := step.timing:
            is_reference = timing.variant is not None and timing.variant == printer.variant
            is_recorded = time_key(timing) in printer.recorded
            limit = fields(
                at_most=real(timing.at_most) if timing.at_most and not is_reference else None,
                of=timing.of and string(timing.of),
                of_slot=timing.of and self._of(timing.of),
                variant=timing.variant and not is_reference and string(timing.variant),
                key=(is_recorded or timing.variant) and string(time_key(timing)),
                is_recorded=is_recorded,
            )
            yield f"repro_expect_time({self._of(timing.key)}, (repro_time_limit){limit});"
