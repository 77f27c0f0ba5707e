"""Prints the part of a run's table that it takes to make an attempt. `tables` adds what judging takes."""

from collections.abc import Mapping, Sequence

from clrepro.export.c_text import fields, indented, real, string, strings
from clrepro.export.statements import starts_in_threads
from clrepro.opencl.constants import error_name
from clrepro.plan.check import Run
from clrepro.plan.due_checks import due_checks
from clrepro.plan.ops import Plan
from clrepro.plan.returns import error_codes
from clrepro.spec.problems import Document, as_list

# A call's position, a handle that may be NULL there, and what to say if it is.
HandleUses = Sequence[tuple[int, str, str]]


def attempt_entry(document: Document, run: Run, function: str, plan: Plan, uses: HandleUses) -> list[str]:
    """Returns a run's entry with only what it takes to make an attempt, which replay itself will judge."""
    choice = array("repro_choice", [fields(**worker_tables(plan, uses))], closed=False)
    return entry_lines(worker_members(document, run, function, plan) | {"choices": choice})


def worker_members(document: Document, run: Run, function: str, plan: Plan) -> dict[str, object]:
    """Returns the members of a run that the worker and its supervisor read."""
    signatures = [signature_entry(signature) for signature in as_list(document.get("observed", []))]
    return {
        "variant": run is not None and string(run),
        "steps": function,
        "is_concurrent": int(plan.is_concurrent),
        "starts_in_threads": int(starts_in_threads(plan)),
        "timeout": real(plan.timeout),
        "observed": array("repro_signature", signatures, closed=False),
        "signature_count": len(signatures),
    }


def worker_tables(plan: Plan, uses: HandleUses) -> dict[str, str | int | None]:
    """Returns the members of a choice that the worker reads."""
    due = [
        f"{{{wait}, {check}, {lag}}}"
        for wait, checks in sorted(due_checks(plan).items())
        for check, lag in checks
    ]
    use_rows = [f"{{{position}, {string(name)}, {string(text)}}}" for position, name, text in uses]
    return {
        "due_checks": array("repro_due_check", due, closed=False),
        "due_check_count": len(due),
        "handle_uses": array("repro_handle_use", use_rows, closed=False),
        "handle_use_count": len(uses),
    }


def signature_entry(signature: Document) -> str:
    alternatives = {key: as_list(signature[key]) for key in signature if key != "got"}
    if "error" in signature:
        alternatives["error"] = [error_name(code) for code in error_codes(signature["error"])]
    return fields(**{key: strings(texts) for key, texts in alternatives.items()}, has_got="got" in signature)


def entry_lines(members: Mapping[str, object]) -> list[str]:
    lines = (f".{name} = {value}," for name, value in members.items() if value)
    return ["{", *indented(part for line in lines for part in line.split("\n")), "},"]


def array(ctype: str, items: list[str], closed: bool = True) -> str | None:
    """Returns an array with a line for each item, or None for no items. A `closed` one ends with zeros."""
    if not items:
        return None
    if len(items) == 1:
        return f"(const {ctype}[]){{{items[0]}{', {0}' * closed}}}"
    return "\n".join(
        [f"(const {ctype}[]){{", *indented(f"{item}," for item in items + ["{0}"] * closed), "}"]
    )
