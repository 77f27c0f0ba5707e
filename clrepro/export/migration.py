"""Numbers the records of executables that were exported by an earlier release.

The first release wrote a step and a function in place of an operation's number, and a stack in place of
threads. A step and a function also find the operation where a later release numbers it differently.
"""

from dataclasses import replace

from clrepro.export.records import ExportedRecord
from clrepro.export.statements import place
from clrepro.opencl.constants import error_name
from clrepro.plan.ops import Call, Check, CheckNumber, CheckText, Loop, Op, Plan, walk
from clrepro.results.failure import EXIT_STEP
from clrepro.results.record import EXIT, Ending, Thread


def migrated(plan: Plan, record: ExportedRecord) -> ExportedRecord:
    """Returns the record as this release's executable would write it. Raises LookupError if none could."""
    threads = record.threads if record.threads or record.stack is None else (Thread("worker", record.stack),)
    return replace(record, position=_position(plan, record), threads=threads)


def _position(plan: Plan, record: ExportedRecord) -> int | None:
    ending = record.ending
    if ending in (Ending.COMPLETED, Ending.STOPPED):
        return None
    if record.place == EXIT_STEP and ending in (Ending.HANG, Ending.CRASH):
        return EXIT
    step_ops = {at: op for at, (step, op) in enumerate(walk(plan.steps)) if place(step) == record.place}
    calls = [at for at, op in step_ops.items() if isinstance(op, Call) and op.function == record.call]
    call = calls[min(record.nth, len(calls) - 1)] if calls else -1
    if ending == Ending.MISMATCH:
        host_work = [at for at, op in step_ops.items() if at > call and not isinstance(op, Call | Loop)]
        candidates = [at for at in host_work if _could_differ(step_ops[at], record)] or host_work
    elif record.call is not None:
        candidates = [call] if calls and (ending != Ending.ERROR or record.code is not None) else []
    else:
        candidates = [
            at for at, op in step_ops.items() if not isinstance(op, Call) and ending != Ending.ERROR
        ]
    if not candidates:
        failure = ending if record.code is None else error_name(record.code)
        raise LookupError(f"no step at {record.place} could give {failure}")
    return candidates[0]


def _could_differ(op: Op, record: ExportedRecord) -> bool:
    if isinstance(op, CheckText | CheckNumber):
        return record.answer is not None and op.subject == record.answer.subject
    return isinstance(op, Check) and record.mismatch is not None
