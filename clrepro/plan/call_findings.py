"""Finds where a plan's calls break OpenCL's rules of order, definedness and lifetime."""

import math
from collections.abc import Iterator
from itertools import product

from clrepro.analysis.accesses import accesses_of, may_print
from clrepro.analysis.definedness import SURELY_UNDEFINED, Contents, Uncertainty
from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.lifetime import is_kept_alive
from clrepro.analysis.ordering import Command
from clrepro.analysis.stream import Call, Mapping, Operation, Program
from clrepro.opencl.constants import ERRORS, VALUES
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.argument_findings import argument_findings
from clrepro.plan.command_buffer_findings import command_buffer_findings
from clrepro.plan.constants import known_value
from clrepro.plan.findings import ANY_SYMPTOM, Finding, FindingKind
from clrepro.plan.growth_findings import Growth
from clrepro.plan.simulation import Simulation, Site
from clrepro.spec.files import Files
from clrepro.spec.problems import SpecPath, describe_value

_HANG, _WRONG_RESULT = frozenset({"hang"}), frozenset({"wrong-result"})
_NO_CALL = _HANG | _WRONG_RESULT
_ORDERING_HAZARDS = (HazardKind.RACE, HazardKind.MAPPED, HazardKind.UNMAPPED)
_FREEING = (Action.RELEASE, Action.FREE)


def call_findings(plan: ops.Plan, files: Files, checks_stdout: bool) -> list[Finding]:
    """Simulates the plan, and returns what a correct driver could fail it for."""
    simulation, findings = Simulation(plan, files), list[Finding]()
    early_query: Call | None = None  # a thread goes on to the check of an answer before another runs
    growth = Growth(simulation)
    for site, operation in simulation.operations():
        if plan.is_measured:
            growth.follow(site, operation)
        if isinstance(operation, Call):
            early_query = operation if _asks_about_running_command(simulation, operation) else None
            findings += _missing_headers(site, operation)
            findings += command_buffer_findings(simulation, site, operation)
        if early_query:
            findings += _early_answers(simulation, site, early_query)
    for hazard in simulation.hazards:
        findings += _hazard_findings(simulation, hazard)
    races = _Races(simulation)
    for operation, contents in simulation.scheduled():
        findings += _value_findings(simulation, operation, contents, races, checks_stdout)
    return list(dict.fromkeys([*findings, *growth.findings(), *argument_findings(simulation)]))


def unawaited_reads(plan: ops.Plan) -> list[ops.Step]:
    """Returns the steps whose read does not block, and is checked though nothing could have ended it."""
    if plan.is_concurrent:  # there it is a finding, since who waits for what is less plain
        return []
    simulation = Simulation(plan, None).run()
    ordering, command = simulation.timeline.ordering, None
    reads: dict[int, tuple[ops.Step, Command | None]] = {}  # of each check's last round
    blocking_writes: list[Command] = []
    for operation, site in simulation.sites.items():
        if isinstance(site.op, ops.Check) and site.op.deferred:
            reads[site.position] = site.step, command
        elif not isinstance(operation, Call):
            continue
        elif operation.function.returns == "cl_command_queue" or (operation.blocks and operation.code):
            reads.clear()  # whether these calls lead to a wait is too unsure for a refusal
        elif operation.function.enqueues:
            command = ordering.commands.get(operation)
            blocking_writes += (
                [command] if command and operation.blocks and operation.action is Action.WRITE else []
            )
    # On most drivers a blocking write does end earlier reads, so relying on that only draws a warning.
    return [
        step
        for step, read in reads.values()
        if read and ordering.is_pending(read)
        if not any(
            ordering.follows(write, read) for write in reversed(blocking_writes) if write.index > read.index
        )
    ]


def _step_of(simulation: Simulation, operation: Operation | None) -> str:
    return f"step {simulation.sites[operation].step.mention}" if operation else "a step"


def _at(site: Site, kind: FindingKind, message: str, symptoms: frozenset[str]) -> Finding:
    return Finding(kind, site.step.where, message, symptoms, site.position, site.position)


def _onwards(site: Site, kind: FindingKind, message: str, symptoms: frozenset[str]) -> Finding:
    return Finding(kind, site.step.where, message, symptoms, site.earliest_after)


def _between(
    simulation: Simulation, hazard: Hazard, kind: FindingKind, message: str, symptoms: frozenset[str]
) -> Finding:
    """Returns a finding about two operations. Where they run at the same time, either can fail."""
    site, other = simulation.sites[hazard.operation], simulation.sites[hazard.cause or hazard.operation]
    first = min(site.earliest_after, other.earliest_after if simulation.plan.is_concurrent else math.inf)
    return Finding(kind, site.step.where, message, symptoms, first)


def _hazard_findings(simulation: Simulation, hazard: Hazard) -> Iterator[Finding]:
    site, subject = simulation.sites[hazard.operation], hazard.subject
    name = describe_value(subject.name if subject else "")
    cause = _step_of(simulation, hazard.cause)
    is_called = isinstance(site.op, ops.Called)  # which fails with a wrong result once its time is up
    match hazard.kind:
        case HazardKind.DEADLOCK if is_called:
            message = f"the callback cannot run before the user event {name} is signalled, and nothing has"
            yield _onwards(site, FindingKind.DEADLOCK, f"{message} by then", _NO_CALL)
        case HazardKind.UNCALLED if subject:
            message = (
                f"the callback cannot run while {name}, or an object that was made from it, is not released"
            )
            yield _at(site, FindingKind.DEADLOCK, message, _NO_CALL)
        case HazardKind.UNCALLED:
            message = "this waits for more calls than a correct driver makes"
            yield _at(site, FindingKind.DEADLOCK, message, _NO_CALL)._replace(is_quiet=True)
        case HazardKind.MAY_BE_CALLED:
            message = "nothing holds the callback back, so a correct driver may have called it more often"
            yield _at(site, FindingKind.RACE, message, _WRONG_RESULT)
        case HazardKind.IN_CALLBACK:
            assert isinstance(hazard.operation, Call)
            what = "a blocking " * bool(hazard.operation.get(Role.BLOCKING)) + hazard.operation.name
            message = f"OpenCL leaves {what} inside a callback undefined, so a correct driver may hang in it"
            yield _onwards(site, FindingKind.CALLBACK, message, ANY_SYMPTOM)
        case HazardKind.SHARED if subject and hazard.cause is subject.origin:
            message = f"{cause} may not have made {name} yet; wait for it with 'called'"
            yield _between(simulation, hazard, FindingKind.RACE, message, ANY_SYMPTOM)
        case HazardKind.SHARED:
            message = (
                f"this and {cause} may use {name} at the same time while one of them changes it, which "
                "OpenCL leaves undefined; give each thread an object of its own"
            )
            yield _between(simulation, hazard, FindingKind.RACE, message, ANY_SYMPTOM)
        case HazardKind.MAY_BE_RELEASED:
            message = f"{cause} may have released {name} before this, since nothing orders the two"
            yield _between(simulation, hazard, FindingKind.RELEASED, message, ANY_SYMPTOM)
        case HazardKind.MAY_DEADLOCK:
            message = (
                f"the command of {cause} may get into the queue first, and then this waits for the user "
                f"event {name}, which is only signalled afterwards"
            )
            yield _between(simulation, hazard, FindingKind.DEADLOCK, message, _HANG)
        case HazardKind.DEADLOCK:
            waiter = "the closing clFinish" if site.step.where == ("end",) else "this"
            where = simulation.sites[hazard.cause].step.where if hazard.cause and waiter != "this" else None
            message = (
                f"{waiter} waits for the user event {name}, which nothing has signalled by then, "
                "so it hangs on every correct driver"
            )
            yield _onwards(site, FindingKind.DEADLOCK, message, _HANG)._replace(
                where=where or site.step.where
            )
        case HazardKind.UNSIGNALLED if hazard.cause:
            message = f"nothing signals the user event {name}, which {cause} waits for"
            yield Finding(
                FindingKind.DEADLOCK, site.step.where, message, _HANG | {"crash"}, math.inf, is_quiet=True
            )
        case HazardKind.UNFLUSHED:
            way = "a callback" if is_called else "another queue"
            message = (
                f"this waits, through {way}, for {cause}, "
                f"which need never start because nothing flushes {name}; add a 'flush'"
            )
            symptoms = _NO_CALL if is_called else _HANG
            yield _at(site, FindingKind.UNFLUSHED, message, symptoms)._replace(is_quiet=not is_called)
        case HazardKind.RELEASED if subject:
            message = f"{name} has been released before this"
            if isinstance(subject, Mapping):
                message = "the memory has been unmapped before this"
            scope = _at if is_kept_alive(subject) else _onwards
            yield scope(site, FindingKind.RELEASED, message, ANY_SYMPTOM)
        case HazardKind.RACE if isinstance(hazard.operation, Call) and hazard.operation.action in _FREEING:
            message = f"this frees {name} while {cause} may still use it"
            yield _between(simulation, hazard, FindingKind.RELEASED, message, ANY_SYMPTOM)


class _Races:
    """Finds the words for why some data depends on timing."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._by_party: dict[Operation | None, Hazard] = {}
        for hazard in simulation.hazards:
            if hazard.kind in _ORDERING_HAZARDS:
                self._by_party.setdefault(hazard.operation, hazard)
                self._by_party.setdefault(hazard.cause, hazard)
        self._latest: Hazard | None = None

    def follow(self, operation: Operation) -> None:
        """Notes an operation that is about to run."""
        if operation.is_racy:
            self._latest = self._by_party[operation]

    def is_latest_certain(self) -> bool:
        """Returns whether the latest race holds whichever bytes of its buffers a kernel touches."""
        hazard = self._latest
        assert hazard is not None
        if hazard.kind is not HazardKind.RACE or hazard.cause is None:
            return True
        one, other = (
            [access for access in accesses_of(party) if access.root is hazard.subject]
            for party in map(_as_command, (hazard.operation, hazard.cause))
        )
        return any(
            known.is_exact and (rival.is_exact or known.start <= rival.start < rival.end <= known.end)
            for pair in product(one, other)
            for known, rival in (pair, pair[::-1])
        )

    def latest_rivals(self) -> tuple[SpecPath, ...]:
        """Returns the places of the two steps of the latest race."""
        assert self._latest is not None
        parties = filter(None, (self._latest.cause, self._latest.operation))
        return tuple(self._simulation.sites[party].step.where for party in parties)

    def describe_latest(self) -> str:
        """Returns a clause about the latest race, which is the likeliest cause of racy data."""
        hazard, simulation = self._latest, self._simulation
        assert hazard is not None
        one, other = _step_of(simulation, hazard.operation), _step_of(simulation, hazard.cause)
        if hazard.kind is HazardKind.MAPPED:
            return f"{one} uses memory that {other} has left mapped; unmap it first"
        if hazard.kind is HazardKind.UNMAPPED:
            return f"{one} touches coarse-grained SVM that is not mapped; map it first"
        parties = [simulation.sites[party] for party in (hazard.operation, hazard.cause) if party]
        if any(site.fork is not None for site in parties) and (
            isinstance(hazard.operation, Call) or not isinstance(hazard.cause, Call)
        ):
            cure = "wait for the first with 'finish' or 'called' before the second begins"
            return f"{other} and {one} use the same memory in no fixed order; {cure}"
        if not isinstance(hazard.operation, Call):
            return f"the command of {other} may still be running; wait for it first"
        if hazard.operation.recorded:
            return f"{other} and {one} use the same memory in no fixed order; add a sync point or a barrier"
        return (
            f"{other} and {one} use the same memory in no fixed order; add 'after', a 'barrier' or a 'finish'"
        )


def _as_command(operation: Operation) -> Operation:
    return operation.recorded or operation if isinstance(operation, Call) else operation


def _value_findings(
    simulation: Simulation, operation: Operation, contents: Contents, races: _Races, checks_stdout: bool
) -> Iterator[Finding]:
    """Yields why the values that the operation checks, or may print, need not be the expected ones."""
    races.follow(operation)
    site, ordering = simulation.sites[operation], simulation.timeline.ordering
    is_command = isinstance(operation, Call) and operation in ordering.commands
    if isinstance(site.op, ops.Check):
        subject, template = "the checked values", _at(site, FindingKind.RACE, "", _WRONG_RESULT)
    elif checks_stdout and is_command and may_print(operation):
        subject, template = (
            "the printed values",
            Finding(FindingKind.RACE, site.step.where, "", frozenset({"wrong-output"})),
        )
        assert isinstance(operation, Call)
        if ordering.is_pending(ordering.commands[operation]):
            yield template._replace(
                message="nothing waits for this launch, so its output may never be printed"
            )
    else:
        return
    uncertainty = Uncertainty.RACY if operation.is_racy else Uncertainty.NONE
    for access in accesses_of(operation):
        if not access.writes:
            uncertainty |= contents.of(access)
    if uncertainty & Uncertainty.RACY:
        message = f"{subject} depend on timing: {races.describe_latest()}"
        yield template._replace(
            message=message, is_certain=races.is_latest_certain(), rivals=races.latest_rivals()
        )
    elif uncertainty & SURELY_UNDEFINED:
        how = "may come from an input" if uncertainty & Uncertainty.FROM_UNWRITTEN else "come from memory"
        message = f"{subject} {how} that nothing has written; give it 'data', or write to it first"
        yield template._replace(kind=FindingKind.UNDEFINED, message=message)


def _asks_about_running_command(simulation: Simulation, call: Call) -> bool:
    ordering = simulation.timeline.ordering
    if call.action is not Action.QUERY or call.code:
        return False
    return ordering.is_pending(ordering.events.get(call.get(Role.SUBJECT)))


def _early_answers(simulation: Simulation, site: Site, query: Call) -> Iterator[Finding]:
    """Yields a finding where the spec relies on an answer that only a complete command gives."""
    op, asked = site.op, query.function.by_role[Role.QUERY].ctype
    command = simulation.timeline.ordering.events[query.get(Role.SUBJECT)]
    message = f"the command of {_step_of(simulation, command.call)} may still be running; wait for it first"
    if isinstance(op, ops.Call) and asked == "cl_profiling_info":
        if ERRORS["CL_PROFILING_INFO_NOT_AVAILABLE"] not in op.accept:
            yield _at(site, FindingKind.RACE, message, frozenset({"error"}))
    elif isinstance(op, ops.CheckNumber) and op.relation in ("equals", "at_most"):
        asks_status = query.get(Role.QUERY) == VALUES["CL_EVENT_COMMAND_EXECUTION_STATUS"]
        if asks_status and known_value(op.expected) == VALUES["CL_COMPLETE"]:
            yield _at(site, FindingKind.RACE, message, _WRONG_RESULT)


def _missing_headers(site: Site, call: Call) -> Iterator[Finding]:
    program = call.get(Role.SUBJECT) if call.action is Action.BUILD and not call.code else None
    if not isinstance(program, Program):
        return
    template = _at(site, FindingKind.HEADER, "", frozenset({"build-failure"}))
    for header in program.facts.missing_headers:
        message = f"the source includes {describe_value(header)}, which is nowhere in the spec's folder"
        yield template._replace(message=message)
    in_working_folder = {header.name for header in program.facts.headers}
    for header in program.facts.unportable_headers:
        is_here = header in in_working_folder
        cure = "AMD's does not search the spec's folder, so add '-I .' to the options"
        cure = cure if is_here else "pack it, and give -I its folder"
        message = f"a driver need not find the header {describe_value(header)}; {cure}"
        complaints = f"'{header}' file not found", f'cannot open source file "{header}"'
        yield template._replace(message=message, log_texts=complaints, is_quiet=not is_here)
