"""Turns what the analysis finds in a plan into dependencies between the steps of its spec."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from clrepro.analysis.accesses import access_to, accesses_of, mapped_access
from clrepro.analysis.definedness import POSSIBLY_UNDEFINED, LastWriters
from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.ordering import Command
from clrepro.analysis.stream import Access, Call, CLObject, Kernel, Mapping, Memory, Operation
from clrepro.data.values import Data, File
from clrepro.opencl.constants import COUNT_QUERIES
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.growth_findings import Growth
from clrepro.plan.ops import Array, Out, Plan, Step, Struct, Value, Variable, VariableKind, variables_in
from clrepro.plan.simulation import Simulation, Site
from clrepro.plan.variables import HostBlock
from clrepro.reduce.flow import STDOUT, Flow, Tag
from clrepro.spec.files import Files
from clrepro.spec.problems import SpecPath

# A step can do without the objects that it names in these.
_TIDYING = (Action.RETAIN, Action.RELEASE, Action.FINISH, Action.FLUSH)

_TYPICAL_ROUNDS = 3  # from so many on, the first round of a timed step does not decide its time


@dataclass(frozen=True)
class SpecView:
    """What must be known about a spec, beside its plan."""

    tag_of: Callable[[Step], Tag]
    declared: dict[str, Tag]
    files: Files
    file_version: Callable[[str], Hashable]  # differs when a file's content does
    failing_step: Tag | None
    checks_stdout: bool


@dataclass(eq=False)
class _Provenance:
    """The steps behind one object."""

    identity: Hashable  # the same in every candidate
    needs: set[Tag]  # its maker, and the calls that have changed it
    users: set[Tag] = field(default_factory=set)
    settings: dict[Hashable, tuple[Tag, Hashable]] = field(
        default_factory=dict
    )  # a kernel's, each with its step


class _Tags(dict[Operation, Tag]):
    """Whose doing each operation is. One that another thread is still waiting in is its step's."""

    def __init__(self, default: Callable[[Operation], Tag]) -> None:
        self._default = default

    def __missing__(self, operation: Operation) -> Tag:
        return self._default(operation)


def add_dependencies(flow: Flow, plan: Plan, spec: SpecView) -> None:
    """Simulates the plan, and records in `flow` what each step needs, reads and risks."""
    finder = _DependencyFinder(flow, plan, spec)
    for site, operation in finder.simulation.operations():
        finder.note_operation(site, operation)
        finder.growth.follow(site, operation)
    finder.note_values()
    finder.note_hazards()
    if plan.is_concurrent:
        finder.note_callbacks()
    if plan.is_measured:
        finder.note_measurements()


class _DependencyFinder:
    def __init__(self, flow: Flow, plan: Plan, spec: SpecView) -> None:
        self.flow, self.plan, self.spec = flow, plan, spec
        self.simulation = Simulation(plan, spec.files, self._hidden_state)
        self.growth = Growth(self.simulation)
        self._ordering = self.simulation.timeline.ordering
        self._provenances: dict[CLObject, _Provenance] = {}
        self._variable_makers: dict[str, set[Tag]] = {}  # also of numbers, and of objects that a query gave
        self._tags = _Tags(lambda operation: spec.tag_of(self.simulation.sites[operation].step))
        self._descriptions: dict[Operation, Hashable] = {}  # all but the data that decides what each does
        self._open_maps: dict[Mapping, Tag] = {}
        self._recorders: dict[Call, Call] = {}  # each recorded command, and the call that recorded it
        self._runs: dict[Operation, Tag] = {}  # for each run of a recorded command, the step that enqueued it
        self._stdout = Memory("stdout", size=1)
        self._program_variables: dict[CLObject | None, Memory] = {}

    def _hidden_state(self, launch: Call) -> Iterator[Access]:
        """Yields what a kernel may change beside its arguments: its program's variables, and the output."""
        kernel: Kernel = launch.get(Role.SUBJECT)
        if not kernel.program or kernel.program.facts.has_program_variables:
            variables = self._program_variables.setdefault(
                kernel.program, Memory("program variables", size=1)
            )
            yield access_to(variables, writes=True, is_exact=False)
        if self.spec.checks_stdout and kernel.facts.may_print:
            yield access_to(self._stdout, writes=True, is_exact=False)

    def note_operation(self, site: Site, operation: Operation) -> None:
        """Records the objects that an operation needs."""
        step = self._tags[operation] = self.spec.tag_of(site.step)
        if isinstance(site.op, ops.Call) and isinstance(operation, Call):
            self._note_call(site.op, operation, step)
        else:
            self._note_host_work(site.op, operation, step)

    def note_values(self) -> None:
        """Records whose data each step reads."""
        writers, sites = LastWriters(), dict(self.simulation.sites)

        def note(tag: Tag, description: Hashable, reads: list[Access], site: Site | None) -> None:
            inputs = []
            for access in reads:
                found = writers.of(access)
                self.flow.feeds[tag].update(self._tags[writer] for writer in found)
                origins = frozenset(
                    (self._tags[writer], self._runs.get(writer), _finished_loops(sites[writer], site))
                    for writer in found
                )
                first = self._describe_data(access.root.data) if isinstance(access.root, HostBlock) else None
                inputs.append((first, origins))
            self.flow.input_fingerprints[tag].add((description, tuple(inputs)))

        for scheduled, contents in self.simulation.scheduled():
            for operation in self._parts(scheduled, sites):
                tag, reads = self._tags[operation], [each for each in accesses_of(operation) if each.reads]
                note(tag, self._descriptions[operation], reads, sites[operation])
                on_device = (access for access in reads if not isinstance(access.root, HostBlock))
                if any(contents.of(access) & POSSIBLY_UNDEFINED for access in on_device):
                    self.flow.reads_unwritten.add(tag)
                writers.follow(operation)
        if self.spec.checks_stdout:
            note(STDOUT, "printed", [access_to(self._stdout, writes=False)], None)

    def _parts(self, operation: Operation, sites: dict[Operation, Site]) -> Iterator[Operation]:
        """Yields the operation, or each command that it runs, as the doing of the step that recorded it."""
        commands = operation.commands if isinstance(operation, Call) else ()
        if operation in self._descriptions and not commands:
            yield operation
        for command in commands:
            part, recorder = Operation(accesses=accesses_of(command)), self._recorders[command]
            self._tags[part], self._runs[part] = self._tags[recorder], self._tags[operation]
            self._descriptions[part] = self._descriptions[recorder], self._descriptions[operation]
            self.flow.feeds[self._tags[part]].add(self._runs[part])
            sites[part] = sites[operation]
            yield part

    def note_hazards(self) -> None:
        """Records what would be the spec's fault, and ties each user event to its signal."""
        self.flow.hazards.update(map(self._describe_hazard, self.simulation.hazards))
        for event, signal in self._ordering.signals.items():
            self.flow.needs[self._tags[event.call]].add(self._tags[signal])

    def note_callbacks(self) -> None:
        """Ties a callback's steps to it, and records the callbacks that may still run at the exit."""
        simulation = self.simulation
        awaited = {
            callback.registration for group in simulation.awaited_callbacks.values() for callback in group
        }
        for operation, site in simulation.sites.items():
            if isinstance(operation, Call) and isinstance(prepared := site.step.ops[0], ops.Callback):
                tag = self._tags[operation]
                for step, _ in ops.walk(prepared.steps):
                    self.flow.needs[self.spec.tag_of(step)].add(tag)
                if prepared.steps and operation not in awaited:
                    self.flow.hazards.add(("unawaited callback", tag))

    def note_measurements(self) -> None:
        """Records what would make a correct driver's memory grow, or charge a step with others' work."""
        sites, ordering = self.simulation.sites, self._ordering
        steps = {step.where: step for step, _ in ops.walk(self.plan.steps)}
        self.flow.hazards.update(
            ("growth", self.spec.tag_of(steps[cause.where])) for cause in self.growth.findings()
        )
        timed = [
            where for where, step in steps.items() if step.timing and step.timing.rounds < _TYPICAL_ROUNDS
        ]

        def enclosing(operation: Operation | None) -> SpecPath | None:
            where = sites[operation].step.where if operation else ()
            return next((place for place in timed if where[: len(place)] == place), None)

        launched: set[object] = set()
        for call in (operation for operation in sites if isinstance(operation, Call) and not operation.code):
            tag, command = self._tags[call], ordering.commands.get(call)
            wait = ordering.main.completed.get(command) if command else None
            if (place := enclosing(wait)) and enclosing(call) != place:
                self.flow.hazards.add(("timed with earlier work", tag))
            if call.action is Action.LAUNCH and (kernel := call.get(Role.SUBJECT)) not in launched:
                launched.add(kernel)
                self.flow.hazards.update([("timed with compiling", tag)] if enclosing(call) else [])

    def _describe_hazard(self, hazard: Hazard) -> tuple[Hashable, ...]:
        """Returns the hazard in terms that stay the same while other steps go."""
        kind, tag = hazard.kind.name.lower(), self._tags[hazard.operation]
        cause = self._tags[hazard.cause] if hazard.cause else None
        match hazard.kind:
            case HazardKind.UNFLUSHED:
                return kind, cause
            case HazardKind.UNSIGNALLED:
                return kind, tag
            case HazardKind.RELEASED if hazard.subject:
                return kind, tag, self._provenance(hazard.subject).identity
        return kind, tag, cause

    def _provenance(self, held: CLObject) -> _Provenance:
        if held not in self._provenances:  # host memory, which no call makes
            tag = self.spec.declared.get(held.name)
            self._provenances[held] = _Provenance(tag or "host memory", {tag} if tag else set())
        return self._provenances[held]

    def _held(self, value: Value) -> list[CLObject]:
        objects = self.simulation.objects
        return [objects[variable.name] for variable in variables_in(value) if variable.name in objects]

    def _use(self, value: Value, tag: Tag) -> None:
        for variable in variables_in(value):
            self.flow.needs[tag] |= self._variable_makers.get(variable.name, set())
        for held in self._held(value):
            self._use_object(held, tag)

    def _use_object(self, held: CLObject, tag: Tag) -> None:
        provenance = self._provenance(held)
        self.flow.needs[tag] |= provenance.needs
        provenance.users.add(tag)

    def _mention(self, value: Value, tag: Tag) -> None:
        for name in (each.name for each in variables_in(value) if each.name in self.simulation.objects):
            provenance = self._provenance(self.simulation.objects[name])
            # A kernel that is made at its first use lasts as long as any step uses it.
            makers = provenance.users if name in self.flow.implied_kernels else provenance.needs
            self.flow.mentions[tag].setdefault(name, set()).update(makers)

    def _describe_data(self, data: Data | None) -> Hashable:
        return (
            (data, self.spec.file_version(data.source.path)) if data and type(data.source) is File else data
        )

    def _describe(self, value: Value) -> Hashable:
        match value:
            case Variable():
                held = self.simulation.objects.get(value.name)
                return self._provenance(held).identity if held else value.name, value.offset
            case Array(items=items) | Struct(fields=items):
                return tuple(map(self._describe, items))
            case Out():
                return len(value.names)
        return value

    def _describe_failures(self, events: Iterable[Command]) -> Hashable:
        signals = self._ordering.signals
        return frozenset(
            (self._tags[event.call], signals[event].values["execution_status"]) for event in events
        )

    def _note_host_work(self, op: ops.Op, operation: Operation, tag: Tag) -> None:
        match op:
            case ops.Store():
                self._use(op.target, tag)
                self._descriptions[operation] = self._describe_data(op.data)
            case ops.CopyRows():
                self._use(op.rows.start, tag)
                self._descriptions[operation] = op.rows.size
            case ops.Check():
                self._use(None if op.deferred else op.source, tag)
                for number in op.expect.numbers if isinstance(op.expect, ops.FromAnswers) else ():
                    self._use(number if isinstance(number, Variable) else None, tag)
                self._descriptions[operation] = op.type
            case ops.CheckNumber():
                self._use(op.expected, tag)
            case ops.Called():
                callbacks = self.simulation.awaited_callbacks[operation]
                self.flow.needs[tag].update(self._tags[callback.registration] for callback in callbacks)
                self.flow.plain_counts.update([tag] if op.times == op.registrations else [])
                commands = [command for callback in callbacks for command in callback.commands]
                if not all(map(self._ordering.is_flushed, commands)):  # even a failed one may need that
                    self.flow.hazards.add(("unflushed", tag))
                self._descriptions[operation] = self._describe_failures(
                    event for command in commands for event in command.failures
                )
        for access in accesses_of(operation):
            for mapping, mapper in self._open_maps.items():
                if any(
                    each.root is access.root and each.overlaps(access)
                    for each in mapped_access(mapping, False)
                ):
                    self.flow.needs[tag].add(mapper)

    def _note_call(self, op: ops.Call, call: Call, step: Tag) -> None:
        tag = self._tags[call] = self._owner(op, call, step)
        arguments, ordering = ops.arguments_of(op), self._ordering
        failures = self._describe_failures(ordering.failures_before(call))
        if call.action in _TIDYING:
            self._note_tidying(op.args[-1], tag)
            self._descriptions[call] = op.function, failures
        else:
            if waits := call.function.by_role.get(Role.WAITS) or call.function.by_role.get(Role.SYNC_WAITS):
                self._mention(arguments.pop(waits.name), tag)
                del arguments[waits.length or ""]
            arguments.pop(call.function.name_of(Role.EVENT), None)
            self._note_work(op, call, arguments, tag, failures)
        if step == self.spec.failing_step:
            awaited = {self._tags[command.call] for command in self.simulation.completed if command.queue}
            self.flow.awaited |= awaited
            self.flow.running |= awaited | {self._tags[command.call] for command in ordering.pending}

    def _owner(self, op: ops.Call, call: Call, step: Tag) -> Tag:
        """Returns whose doing the call is. A declared object's making is its own, at whichever step."""
        built = call.get(Role.SUBJECT) if call.action is Action.BUILD else None
        owner = self.spec.declared.get(built.name if built else op.result or "")
        if owner and owner != step:
            self.flow.needs[step].add(owner)
            self.flow.creates[step].add(owner)
        return owner or step

    def _note_tidying(self, subject: Value, tag: Tag) -> None:
        self._mention(subject, tag)
        for held in self._held(subject):
            if not isinstance(held, Kernel):
                self._provenance(held).users.add(tag)

    def _note_work(
        self, op: ops.Call, call: Call, arguments: dict[str, Value], tag: Tag, failures: Hashable
    ) -> None:
        for value in arguments.values():
            self._use(value, tag)
        description: Hashable = op.function, tuple(map(self._describe, arguments.values())), failures
        subject, is_implied = (
            call.get(Role.SUBJECT),
            self.plan.kinds.get(op.result or "") is VariableKind.IMPLIED_KERNEL,
        )
        if call.action in (Action.SET_ARGUMENT, Action.SET_EXEC_INFO) and isinstance(subject, Kernel):
            setting = call.get(Role.INDEX), call.values.get("param_name")
            self._provenance(subject).settings[setting] = tag, description
        elif call.recorded:  # a command buffer can do without any one of its commands
            kernel = call.recorded.get(Role.SUBJECT)
            settings = self._note_launch(call, kernel, tag) if isinstance(kernel, Kernel) else None
            description = description, settings
            self._recorders[call.recorded] = call
        elif call.action is Action.LAUNCH and isinstance(subject, Kernel):
            description = description, self._note_launch(call, subject, tag)
        elif isinstance(call.result, Mapping):
            self._open_maps[call.result] = tag
        elif call.unmapped in self._open_maps:
            mapper = self._open_maps.pop(call.unmapped)
            self.flow.needs[tag].add(mapper)
            self.flow.needs[mapper].add(tag)
        elif isinstance(subject, CLObject) and call.action is Action.QUERY:
            description = description, self._answer_inputs(call, subject, tag)
        elif isinstance(subject, CLObject) and not (call.function.enqueues or call.function.needs_callback):
            provenance = self._provenance(subject)
            provenance.needs = provenance.needs | {tag}
        # These may move between steps: what counts is the launch that they lead to.
        if not (is_implied or (call.action is Action.SET_ARGUMENT and op.accept == ops.SUCCESS)):
            self._descriptions[call] = description
        self._note_outputs(op, call, arguments, tag, is_implied)

    def _note_outputs(
        self, op: ops.Call, call: Call, arguments: dict[str, Value], tag: Tag, is_implied: bool
    ) -> None:
        for name in (name for value in op.args if isinstance(value, Out) for name in value.names):
            self._variable_makers[name] = {tag}
            if (made := self.simulation.objects.get(name)) and made not in self._provenances:
                self._provenances[made] = _Provenance((tag, op.function), {tag})
        if op.result and not is_implied:
            self._variable_makers[op.result] = {tag}
        if not (made := call.result):
            return
        provenance = self._provenances[made] = _Provenance((tag, op.function), {tag})
        if made.ctype == "cl_command_queue":  # queues that are alike can stand in for each other
            provenance.identity = tuple(map(self._describe, arguments.values()))
        elif isinstance(made, Kernel) and is_implied:
            self.flow.implied_kernels[made.name] = made.function
            provenance.identity, provenance.users = made.name, {tag}
            provenance.needs = self._provenance(made.program).needs if made.program else set()
        elif model := call.values.get("source_kernel"):
            provenance.settings = dict(self._provenance(model).settings)

    def _note_launch(self, call: Call, kernel: Kernel, tag: Tag) -> Hashable:
        """Makes the launch need what set its arguments, and returns their description."""
        settings = self._provenance(kernel).settings
        self.flow.launches.add(tag)
        self.flow.needs[tag].update(setter for setter, _ in settings.values())
        for passed in filter(None, (argument.passed_object for argument in call.bound)):
            self._use_object(passed, tag)
        return frozenset((index, description) for index, (_, description) in settings.items())

    def _answer_inputs(self, query: Call, subject: CLObject, tag: Tag) -> Hashable:
        """Returns the state that the answer to a query depends on."""
        ordering = self._ordering
        if query.get(Role.QUERY) in COUNT_QUERIES:
            self.flow.needs[tag] |= self._provenance(subject).users
            return subject.references, len(ordering.pending)
        if command := ordering.events.get(subject):
            behind = (*command.failures, *filter(None, [ordering.holding_event([command])]))
            return ordering.is_complete(command), frozenset(self._tags[event.call] for event in behind)
        return None


def _finished_loops(writer: Site, reader: Site | None) -> tuple[int, ...]:
    """Returns the counts of the loops that lie around the writer, and have ended before the reader.

    The number of threads that run the writer's step counts as such a loop.
    """
    around_reader = reader.loops if reader else ()
    counts = [loop.rounds for loop in writer.loops if loop not in around_reader]
    counts += [writer.copies] if reader is None or reader.fork != writer.fork else []
    return tuple(count for count in counts if count > 1)
