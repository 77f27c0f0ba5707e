"""Lists a plan's launches, and what must be known of the moment of each to take a snapshot of it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from clrepro.analysis.accesses import access_to, accesses_of
from clrepro.analysis.creation import is_out_of_order
from clrepro.analysis.source.facts import KernelFacts
from clrepro.analysis.stream import Argument, Call, CLObject, Kernel, Memory, Place, Program
from clrepro.data.generate import content
from clrepro.isolate.launches import CannotIsolate, Launch, describe_arguments
from clrepro.isolate.pool import Pool
from clrepro.isolate.programs import Programs
from clrepro.isolate.sampling import unrolled
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.simulation import Simulation, Site
from clrepro.plan.variables import HostBlock
from clrepro.tolerance.flow import launch_room
from clrepro.tolerance.room import Room

Version = tuple[Memory, int]  # a memory object, and how often its allocation has been written


class Moment(NamedTuple):
    """The state of the run when a launch is enqueued."""

    position: int  # in the order of `ops.walk`
    other_queues: tuple[str, ...]
    is_out_of_order: bool
    may_be_held: bool  # some user event is not signalled, so waiting for the launch could be a deadlock
    before: tuple[Version, ...]  # of each view
    after: tuple[Version, ...]  # of each output


class Creation(NamedTuple):
    memory: Memory
    queue: str | None  # one that can be waited for at that moment


@dataclass
class Survey:
    plan: ops.Plan  # with its loops unrolled
    launches: dict[Launch, Moment] = field(default_factory=dict)  # those that can be made alone
    obstacles: dict[Launch, str] = field(default_factory=dict)  # why the others cannot
    counts: Counter[str] = field(default_factory=Counter)  # of each kernel's launches, in all rounds
    creations: dict[int, Creation] = field(default_factory=dict)  # by position
    has_hazards: bool = False


def survey(plan: ops.Plan, pool: Pool, programs: Programs) -> Survey:
    """Follows a plan without a driver, and returns its launches."""
    return _Surveyor(unrolled(plan), pool, programs).run()


class _Surveyor:
    def __init__(self, plan: ops.Plan, pool: Pool, programs: Programs) -> None:
        self.simulation, self.found = Simulation(plan, pool), Survey(plan)
        self.pool, self.programs = pool, programs
        self.writes: Counter[Memory] = Counter()
        self.queues: list[CLObject] = []
        self.rooms: dict[tuple[object, ...], Room] = {}
        self.counted_positions: set[int] = set()

    def run(self) -> Survey:
        for site, operation in self.simulation.operations():
            call = operation if isinstance(operation, Call) else None
            if call and call.code:
                continue
            if call and call.action is Action.LAUNCH:
                self._launch(site, call)
            elif call and call.commands:
                for command in (command for command in call.commands if command.action is Action.LAUNCH):
                    self._launch(site, command, is_recorded=True)
            elif call:
                self._follow(site, call)
            for access in accesses_of(operation):
                self.writes[access.root] += access.writes
        self.found.has_hazards = bool(self.simulation.hazards)
        return self.found

    def _is_alive(self, held: CLObject) -> bool:
        return held.references > 0 and self.simulation.objects.get(held.name) is held

    def _live_queues(self) -> list[CLObject]:
        self.queues = list(filter(self._is_alive, self.queues))
        return self.queues

    def _follow(self, site: Site, call: Call) -> None:
        made, subject = call.result, call.get(Role.SUBJECT)
        assert isinstance(site.op, ops.Call)
        if isinstance(made, Memory) and call.action is Action.CREATE:
            can_wait = made.is_svm and not self.simulation.timeline.ordering.unsignalled
            context = call.values.get("context")
            queues = (queue.name for queue in self._live_queues() if queue.made_with("context") is context)
            self.found.creations[site.position] = Creation(made, next(queues, None) if can_wait else None)
        elif made and made.ctype == "cl_command_queue" and site.op.accept == ops.SUCCESS:
            self.queues.append(made)
        elif call.action is Action.SET_ARGUMENT and call.bound and call.bound[0].is_lost:
            self._recover(call.bound[0], call.get(Role.VALUE))
        elif isinstance(subject, Program) and "spec_value" in call.values:
            self.programs.specialised.add(subject)
        elif isinstance(subject, Program) and call.get(Role.QUERY) == VALUES["CL_PROGRAM_BINARIES"]:
            places = call.get(Role.ANSWER)
            for place in places if isinstance(places, list) else ():
                if isinstance(place, Place) and isinstance(place.memory, HostBlock):
                    self.programs.binary_origins[place.memory] = subject

    def _recover(self, argument: Argument, place: Place) -> None:
        """Gives an argument its value, if that is copied from host memory which still has its first data."""
        block = place.memory
        if isinstance(block, HostBlock) and block.data and not self.writes[block]:
            argument.value, argument.is_lost = content(block.data, self.pool.folder)[place.offset :], False

    def _launch(self, site: Site, call: Call, is_recorded: bool = False) -> None:
        kernel, counts = call.get(Role.SUBJECT), self.found.counts
        facts = kernel.facts if isinstance(kernel, Kernel) else KernelFacts("")
        name = facts.name or "(unnamed)"
        if site.loops:
            if site.position not in self.counted_positions:
                self.counted_positions.add(site.position)
                counts[name] += math.prod(loop.rounds for loop in site.loops)
            return
        counts[name] += 1
        launch = Launch(counts.total(), site.step.name, name, facts)
        try:
            if is_recorded:
                raise CannotIsolate("it is part of a command buffer")
            if not facts.name:
                raise CannotIsolate("only the driver knows which kernel it is")
            launch.program = self.programs.declare(kernel.program)
            describe_arguments(launch, call, kernel)
            launch.extensions = kernel.program.facts.features.extensions | facts.shaping_extensions
            launch.room = self._room(call, kernel, launch)
            self.found.launches[launch] = self._moment(site, call, launch)
        except CannotIsolate as obstacle:
            self.found.obstacles[launch] = str(obstacle)

    def _room(self, call: Call, kernel: Kernel, launch: Launch) -> Room:
        key = kernel, launch.program, *(argument.passed_object for argument in call.bound)
        if key not in self.rooms:
            self.rooms[key] = launch_room(call)
        return self.rooms[key]

    def _moment(self, site: Site, call: Call, launch: Launch) -> Moment:
        if call.queue is None or not all(self._is_alive(view.memory) for view in launch.views):
            raise CannotIsolate("it uses an object that has been released")
        may_be_held = bool(self.simulation.timeline.ordering.unsignalled)
        if may_be_held and is_out_of_order(call.queue):
            raise CannotIsolate("it is on an out-of-order queue while a user event is not signalled")
        roots = {view: access_to(view.memory, writes=False).root for view in launch.views}
        if may_be_held:  # commands may run in another order than this one, so no snapshot serves twice
            self.writes.update(root for root in roots.values() if self.writes[root])
        before = tuple((view.memory, self.writes[roots[view]]) for view in launch.views)
        written = Counter(access.root for access in accesses_of(call) if access.writes)
        after = tuple(
            (view.memory, self.writes[roots[view]] + written[roots[view]]) for view in launch.outputs
        )
        others = tuple(queue.name for queue in self._live_queues() if queue is not call.queue)
        return Moment(site.position, others, is_out_of_order(call.queue), may_be_held, before, after)
