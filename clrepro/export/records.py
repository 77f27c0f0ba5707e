"""Reads the entries of `records` in an exported program's result."""

from dataclasses import replace
from itertools import islice

from clrepro.export.statements import place
from clrepro.plan.ops import Call, Loop, Plan, walk
from clrepro.results.failure import EXIT_STEP
from clrepro.results.json_object import json_dataclass
from clrepro.results.record import EXIT, MEASURED_ENDINGS, Ending, Record
from clrepro.spec.problems import Document, as_list


@json_dataclass
class ExportedRecord(Record):
    """A record, with what an exported program writes beside it."""

    attempts: int = 1  # that it stands for
    place: str | None = None  # of the step, as `statements.place` spells it
    call: str | None = None  # the step's latest function
    nth: int = 0  # how many calls to that function came just before
    stack: tuple[str, ...] | None = None  # that of the first thread
    # The texts have been cut and scrubbed. These say what the judge would have found in them before that.
    stdout_was_as_expected: bool | None = None
    lost_messages: tuple[int, ...] = ()  # signatures, by their position under `observed`


def fits(plan: Plan, record: ExportedRecord) -> bool:
    """Returns whether the operation that the record numbers is in its step, and could end that way."""
    if record.ending in (Ending.COMPLETED, Ending.STOPPED):
        return record.position is None
    if record.position is None:
        return False
    if record.position == EXIT:
        return record.place == EXIT_STEP and record.ending in (Ending.HANG, Ending.CRASH)
    step, op = next(islice(walk(plan.steps), record.position, None), (None, None))
    if step is None or place(step) != record.place:
        return False
    if record.ending in MEASURED_ENDINGS:
        limit = step.leak_limit if record.ending == Ending.LEAK else step.timing and step.timing.at_most
        return op is step.ops[0] and limit is not None and bool(record.measurements)
    if isinstance(op, Call):
        has_code = record.ending != Ending.ERROR or record.code is not None
        return op.function == record.call and record.ending != Ending.MISMATCH and has_code
    is_host_failure = record.ending != Ending.ERROR and record.call is None
    return not isinstance(op, Loop) and (record.ending == Ending.MISMATCH or is_host_failure)


def with_spec_texts(document: Document, record: ExportedRecord) -> ExportedRecord:
    """Returns the record with the spec's own words put back where cutting or scrubbing took them out."""
    if record.stdout_was_as_expected:
        record = replace(record, stdout=document["expected"]["stdout"])
    elif record.stdout_was_as_expected is not None:
        record = replace(record, output_cut=True)  # which no expected output equals
    signatures = as_list(document.get("observed", []))
    lost = (" or ".join(as_list(signatures[index]["message"])) for index in record.lost_messages)
    return replace(record, stderr=record.stderr + "".join(f"\n[...] {message}" for message in lost))
