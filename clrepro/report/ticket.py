"""Puts a report together: the fields that vendors' forms ask for, in the order in which they are read."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from clrepro.export.short.program import source_to_show
from clrepro.limits import size_text
from clrepro.machine.switches import DRIVER_SWITCHES
from clrepro.opencl.functions import LAUNCHES
from clrepro.plan import ops
from clrepro.plan.check import Spec
from clrepro.plan.programs import NoBinary
from clrepro.report import environment, outcome, programs
from clrepro.report.blocks import Block, Bullets, Command, Fields, Heading, Links, Paragraph, Verbatim, code
from clrepro.report.changes import variant_block
from clrepro.report.description import description_blocks
from clrepro.report.evidence import failure_details
from clrepro.report.headline import conclusions, headline
from clrepro.report.history import by_version
from clrepro.report.measurements import plots
from clrepro.report.observation import Observation, observation
from clrepro.report.phrases import counted, shortened
from clrepro.report.spec_words import device_words, requirement_words
from clrepro.report.steps import step_blocks
from clrepro.results import messages
from clrepro.results.result import DriverOrigin, Executor, Result, SetupAnswer, own_results
from clrepro.results.verdict import Verdict
from clrepro.spec.problems import Document, as_list

_MOST_VARIANTS, _MOST_ATTACHMENTS = 20, 50
_ANSWERS = {SetupAnswer.YES: "it held", SetupAnswer.NO: "it did NOT hold", SetupAnswer.UNKNOWN: "not known"}


@dataclass(frozen=True)
class Ticket:
    spec: Spec
    name: str  # what to give `replay`
    bundle: str
    results: list[Result] = field(default_factory=list)
    clinfos: Mapping[str, str] = field(default_factory=dict)  # the text of each customer's clinfo, by name
    provenance: Callable[[str], str | None] = lambda _: None  # what made the binary at a path
    attachments: Mapping[str, int] = field(
        default_factory=dict
    )  # the size of each, by its name in the archive


def report(ticket: Ticket) -> list[Block]:
    """Returns the blocks of a ticket."""
    # A heading with nothing under it is left out.
    blocks: list[Block] = []
    for block in reversed([block for block in _blocks(ticket) if not _is_empty(block)]):
        if not (isinstance(block, Heading) and (not blocks or isinstance(blocks[-1], Heading))):
            blocks.append(block)
    return [*blocks[::-1], Paragraph(f"Written by clrepro for bundle {ticket.bundle[:12]}.")]


def _is_empty(block: Block) -> bool:
    match block:
        case Bullets(content) | Links(content) | Paragraph(content) | Fields(content):
            return not content
    return False


def _blocks(ticket: Ticket) -> Iterator[Block]:
    spec, document, results = ticket.spec, ticket.spec.document, ticket.results
    lead = headline(spec, results)
    featured = lead.featured
    plan = _plan_that_ran(spec, featured)
    observed = observation(document, plan, featured)
    short_sources, long_sources = programs.sources(spec)

    yield Heading(spec.title, level=1)
    yield from lead.paragraphs
    yield Fields(observed.fields)
    yield Bullets([*conclusions(spec, results), *_notes(featured)])
    yield from description_blocks(document.get("description", ""))
    yield Links(as_list(document.get("links", [])))
    yield Heading("Kernel")
    yield from short_sources
    yield Heading("Evidence")
    yield from _evidence(ticket, plan, featured, observed)
    yield Heading("Results")
    if results and results != [featured]:
        yield outcome.results_table(by_version(results), spec.variants, spec.controls, featured)
        yield outcome.remarks(results, featured)
    yield Heading("Steps to reproduce")
    yield Command(_command(ticket, featured))
    yield Fields(_conditions(document, featured))
    yield from step_blocks(spec, plan, observed.marks)
    yield Heading("Controls and variants")
    for name in spec.variants[:_MOST_VARIANTS]:
        yield variant_block(spec, name, featured.variants.get(name) if featured else None)
    yield _more(len(spec.variants) - _MOST_VARIANTS, "variant")
    yield Heading("Caveats")
    yield Bullets(as_list(document.get("caveats", [])))
    yield Heading("Bounds and races")
    yield from outcome.bounds_check(own_results(results)) if _has_launch(plan) else ()
    yield Heading("Programs")
    yield programs.binaries(spec, ticket.provenance)
    yield from long_sources
    yield Heading("Attachments")
    attached = [f"{code(name)} ({size_text(size)})" for name, size in ticket.attachments.items()]
    yield Bullets(attached[:_MOST_ATTACHMENTS])
    yield _more(len(attached) - _MOST_ATTACHMENTS, "attachment")
    yield Heading("Environment")
    yield Fields(environment.machine_fields(featured) if featured else {})
    for name, text in ticket.clinfos.items():
        yield from environment.customer_devices(name, text)
    if source := source_to_show(spec):
        yield Heading("Reproducer in C")
        yield Verbatim("The same calls as one file", source, folded=True, language="c", is_file=True)


def _more(count: int, noun: str) -> Paragraph:
    return Paragraph(f"The archive holds {counted(count, f'further {noun}')}." if count > 0 else "")


def _has_launch(plan: ops.Plan) -> bool:
    return any(isinstance(op, ops.Call) and op.function in LAUNCHES for _, op in ops.walk(plan.steps))


def _plan_that_ran(spec: Spec, featured: Result | None) -> ops.Plan:
    """Returns the plan for the featured result's device, or else for the one that the spec names."""
    name = (
        featured.device.name if featured and featured.device else spec.document.get("device", {}).get("name")
    )
    try:
        return (
            spec.plan_for(None, name, bool(featured and featured.from_source)) if name else spec.plans[None]
        )
    except NoBinary:
        return spec.plans[None]


def _notes(featured: Result | None) -> list[str]:
    """Returns the result's notes, but for those on failed controls, which `conclusions` gives."""
    if featured is None:
        return []
    said = {messages.CONTROL_FAILED.format(variant=name) for name in featured.variants}
    return [shortened(note, 600) for note in featured.notes if note not in said]


def _evidence(
    ticket: Ticket, plan: ops.Plan, featured: Result | None, observed: Observation
) -> Iterator[Block]:
    yield Paragraph("Where each thread was:" * bool(observed.threads))
    yield Bullets(observed.threads)
    if featured and featured.failure and featured.verdict.is_failure:
        yield from failure_details(featured.failure)
    yield from plots(by_version(ticket.results), plan) if plan.is_measured else ()


def _command(ticket: Ticket, featured: Result | None) -> str:
    words = ["clrepro", "replay", f"./{ticket.name}" if ticket.name.startswith("-") else ticket.name]
    if featured is None or featured.verdict != Verdict.REPRODUCED:
        return shlex.join(words)
    if featured.from_source and "captured_on" not in ticket.spec.document:
        words.append("--allow-source")
    if featured.attempt_counts.reproduced < featured.attempt_counts.total:
        words += ["--attempts", str(featured.attempt_counts.total)]
    if featured.driver and featured.driver.loaded == DriverOrigin.EMBEDDED:
        words += ["--driver", "embedded"]
    plan = ticket.spec.plans[None]
    if featured.executor == Executor.NATIVE and not (plan.is_concurrent or plan.is_measured):
        words.append("--native")
    return shlex.join(words)


def _conditions(document: Document, featured: Result | None) -> dict[str, str]:
    env = document.get("env", {})
    fields = {
        "Set-up": "; ".join(_setup(condition, featured) for condition in as_list(document.get("setup", []))),
        "Device": device_words(document.get("device", {})) if featured else "",  # or the headline has it
        "Requires": requirement_words(document.get("requires", {})),
        "Environment variables": " ".join(code(f"{name}={value}") for name, value in env.items()),
        # The command is there to be pasted, so it never grants these: whoever runs it should decide.
        "Needs --allow-env for": ", ".join(code(name) for name in env if name not in DRIVER_SWITCHES),
    }
    return {name: value for name, value in fields.items() if value}


def _setup(condition: str, featured: Result | None) -> str:
    """Returns a condition, with what the person who made the run said of it."""
    if featured is None or featured.setup_confirmed is None:
        return condition
    answer = SetupAnswer.YES if featured.setup_confirmed else featured.setup_answers.get(condition)
    return f"{condition} (in that run: {_ANSWERS[answer] if answer else 'not confirmed'})"
