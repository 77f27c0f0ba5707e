"""Says what was expected and what was observed, from a result or else from the spec's `observed`."""

from dataclasses import dataclass, field

from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import BUILDS
from clrepro.plan import ops
from clrepro.report.blocks import code
from clrepro.report.outline import FailureSite, failing_site, reported_sites, site_at
from clrepro.report.phrases import listed, rate, shortened, what_happened
from clrepro.report.spec_words import signature_words
from clrepro.report.value_words import expectation, leak_expectation, time_expectation
from clrepro.results.failure import EXIT_STEP, Failure
from clrepro.results.result import Result
from clrepro.results.verdict import Symptom, Verdict
from clrepro.spec.problems import Document, as_list

_MOST_SIGNATURES, _MOST_PENDING_CALLS = 4, 64


@dataclass
class Observation:
    fields: dict[str, str] = field(default_factory=dict)
    marks: list[tuple[FailureSite, str]] = field(
        default_factory=list
    )  # for the list of steps, the chief one first
    threads: list[str] = field(default_factory=list)  # where each of the spec's was, at a hang or a crash


def observation(document: Document, plan: ops.Plan, featured: Result | None) -> Observation:
    """Returns the fields that follow the headline, and the steps to mark."""
    failure = featured.failure if featured and featured.verdict.is_failure else None
    is_reproduced = bool(featured and featured.verdict == Verdict.REPRODUCED)
    signatures = [] if is_reproduced else as_list(document.get("observed", []))[:_MOST_SIGNATURES]
    reported = [(signature, reported_sites(plan, signature)) for signature in signatures]
    reported_at = reported[0][1] if reported else []
    site = failing_site(plan, failure) if failure else None
    if failure:
        found = Observation({"Expected": _expected(document, site, [failure.symptom])})
        found.fields["Observed"] = _sentence(what_happened(failure) + _failure_place(failure, site))
        found.marks += [(site, "It fails here.")] if site else []
        _add_pending_calls(found, plan, failure)
    else:
        symptoms = as_list(signatures[0].get("symptom", [])) if signatures else []
        found = Observation({"Expected": _expected(document, next(iter(reported_at), None), symptoms)})
    if reported:
        accounts = (_account(signature, sites) for signature, sites in reported)
        found.fields["Reported"] = _sentence("; or else ".join(accounts))
        mark = (
            "It is reported to fail here." if len(reported_at) == 1 else "The reported failure may be here."
        )
        found.marks += [(reported_site, mark) for reported_site in reported_at]
    if (
        featured
        and featured.verdict != Verdict.SKIPPED
        and (is_reproduced or featured.attempt_counts.total > 1)
    ):
        found.fields["Reproduction rate"] = rate(featured)
    return found


def _sentence(text: str) -> str:
    """Returns the text as a sentence. A name at its start keeps its case."""
    first_word = text.partition(" ")[0]
    return (text[0].upper() + text[1:] if first_word.isalpha() and first_word.islower() else text) + "."


def _expected(document: Document, site: FailureSite | None, symptoms: list[str]) -> str:
    if Symptom.WRONG_OUTPUT in symptoms:
        text = document.get("expected", {}).get("stdout", "")
        lines = [
            code(shortened(line, 200)) if line.strip() else "an empty line" for line in text.splitlines()[:6]
        ]
        lines += ["more"] * (len(text.splitlines()) > 6)
        return f"The kernels print {listed(lines) or 'nothing'}."
    if site:
        limits = {Symptom.LEAK: leak_expectation(site.step), Symptom.SLOWDOWN: time_expectation(site.step)}
        wanted = next((limits[symptom] for symptom in limits if symptom in symptoms), "") or expectation(
            site.op
        )
        if wanted:
            return _sentence(wanted)
        if isinstance(site.op, ops.Call) and Symptom.CRASH not in symptoms:
            return f"{site.op.function} returns {' or '.join(map(error_name, site.op.accept))}."
    return "Every call returns as it should, and every check holds."


def _place(site: FailureSite) -> str:
    step, is_build = site.step, isinstance(site.op, ops.Call) and site.op.function in BUILDS
    if step.number:
        return f"in step {step.number}"
    if step.where == ("end",):
        return "after the last step"
    return f"for program {code(step.name)}" if is_build else f"while {code(step.name)} is created"


def _failure_place(failure: Failure, site: FailureSite | None) -> str:
    if site is None:
        return f", in step {code(failure.step)}" if failure.step and failure.step != EXIT_STEP else ""
    return f", {_place(site)}{_rounds(failure.rounds)}{_thread_place(failure.thread)}"


def _rounds(rounds: tuple[int, ...]) -> str:
    return f", round {' and then '.join(f'{number:,}' for number in rounds)}" * bool(rounds)


def _thread_place(thread: str | None) -> str:
    return f" ({shortened(thread, 100)})" if thread else ""


def _account(signature: Document, sites: list[FailureSite]) -> str:
    """Tells a reported failure, with its step if the signature settles that."""
    numbers = [site.step.number for site in sites]
    if len(sites) > 1 and all(numbers):
        place = f", in step {listed(numbers, 'or')}"
    elif sites:
        place = f", {listed([_place(site) for site in sites], 'or')}"
    else:
        place = ", as the process exits" * (as_list(signature.get("step")) == [EXIT_STEP])
    return signature_words(signature, place, sites[0].op if len(sites) == 1 else None)


def _add_pending_calls(found: Observation, plan: ops.Plan, failure: Failure) -> None:
    """Says where each thread and callback was. Those in one place share a line."""
    threads: dict[str, list[str]] = {}
    for pending in failure.pending[:_MOST_PENDING_CALLS]:
        site = site_at(plan, pending.step, pending.position, pending.call)
        doing = f"in {pending.call}" if pending.call else "in no OpenCL call"
        if site and not pending.call and isinstance(site.op, ops.Threads | ops.Called):
            doing = f"waiting for the {'threads' if isinstance(site.op, ops.Threads) else 'callback'}"
        place = _place(site) if site else f"in step {code(pending.step)}"
        threads.setdefault(f"{doing}, {place}{_rounds(pending.rounds)}", []).append(pending.thread)
        if site and pending.call and failure.symptom == Symptom.HANG:
            found.marks.append((site, "Another thread is here at that time."))
    if len(failure.pending) > 1:
        lines = (shortened(f"{', '.join(names)}: {place}", 400) for place, names in threads.items())
        found.threads = [f"{line[0].upper()}{line[1:]}." for line in lines]
