"""Runs a plan without a driver, as a stream of calls that `analysis` can answer questions about."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.callbacks import Callback, Callbacks, awaited_status, is_forbidden_in_callback
from clrepro.analysis.definedness import SURELY_UNDEFINED, Contents, Uncertainty
from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.lifetime import count_references, note_use
from clrepro.analysis.ordering import Command
from clrepro.analysis.sharing import SharedObjects
from clrepro.analysis.stream import (
    Access,
    Call,
    CLObject,
    Operation,
)
from clrepro.analysis.threads import HostThread, VectorClock
from clrepro.analysis.timeline import Timeline
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.variables import Variables
from clrepro.spec.files import Files


class LoopRun(NamedTuple):
    """One run of a loop, with all its rounds."""

    number: int
    position: int
    rounds: int


class Site(NamedTuple):
    """Where in the plan an operation comes from."""

    step: ops.Step
    position: int  # in the order of `ops.walk`
    op: ops.Op
    loops: tuple[LoopRun, ...]  # those around it, the outermost first
    stands_for_more: bool  # its round also stands for the rounds that are not simulated
    fork: int | None = None  # the position of the outermost `threads` or callback around it
    copies: int = 1  # how many threads run its step

    @property
    def earliest_after(self) -> int:
        """The first position that can run after this one: the start of any loop or threads around it."""
        first = self.loops[0].position if self.loops else self.position
        return first if self.fork is None else min(first, self.fork)


class Trigger(NamedTuple):
    """The point at which a callback becomes due."""

    registration: Site
    cause: Site
    follows_command: bool  # it is told that an enqueued command has succeeded
    is_released: bool  # its event is, by then


# What running a part of a plan yields. None says that its thread has to wait for another.
_Progress = Iterator[tuple[Site, Operation] | None]


@dataclass(slots=True)
class _Cursor:
    """Where in the plan one thread or callback is."""

    thread: HostThread
    position: int = 0
    loops: tuple[LoopRun, ...] = ()
    is_later_round: bool = False
    stands_for_more: bool = False
    fork: int | None = None
    copies: int = 1
    callback: Callback | None = None
    reference_changes: list[tuple[CLObject, int, Call]] = field(default_factory=list)


class _Registration(NamedTuple):
    """What a callback needs in order to run."""

    op: ops.Callback
    cursor: _Cursor  # at its first step
    captured: dict[str, CLObject | None]


class Simulation:
    """Two rounds of a loop show all that one round leaves to the next, so the others are extrapolated.

    A thread runs until it has to wait, and a callback as soon as it is due. The analysis draws no conclusion
    from that order.
    """

    def __init__(
        self,
        plan: ops.Plan,
        files: Files | None,
        hidden_state: Callable[[Call], Iterable[Access]] | None = None,
    ) -> None:
        """Without `files`, no source is read. `hidden_state` gives further accesses of each launch."""
        self.plan, self.timeline = plan, Timeline()
        self._variables = Variables(files, hidden_state, self.hazards)
        self.objects, self.recordings = self._variables.objects, self._variables.recordings
        self.sites: dict[Operation, Site] = {}  # in the order of the plan
        self.completed: list[Command] = []  # what the latest operation showed to be complete
        self.triggers: list[Trigger] = []
        self.awaited_callbacks: dict[Operation, list[Callback]] = {}  # by each `called`
        self._deferred: list[Operation] = []
        self._reference_changes: list[tuple[CLObject, int, Call]] = []
        self._ordering, self._loop_numbers = self.timeline.ordering, count()
        self._cursor = _Cursor(self._ordering.main)
        self._callbacks = Callbacks(self._ordering)
        self._shared = SharedObjects(self._ordering, self.hazards)
        self._prepared: _Registration | None = None  # for the next call
        self._registrations: dict[Callback, _Registration] = {}
        self._callbacks_by_name: dict[str, list[Callback]] = {}
        self._endings: dict[Callback, VectorClock] = {}  # of those that have run
        self._causes: dict[Command | None, Callback] = {}  # of the user events that a callback has signalled
        self._is_stuck = False  # no thread can go on, so the next that waits has to give up
        for block in plan.memory:
            self._variables.allocate(block)

    @property
    def hazards(self) -> list[Hazard]:
        return self.timeline.hazards

    def operations(self) -> Iterator[tuple[Site, Operation]]:
        """Runs the plan, and yields each operation once its effects have been applied."""
        for progress in self._run_all():
            self._is_stuck = progress is None
            if progress:
                yield progress
        self.timeline.close()
        if self._ordering.is_concurrent:
            self._shared.close(self._reference_changes)

    def _run_all(self) -> _Progress:
        yield from self._run_steps(self.plan.steps)
        for check in self._deferred:
            self._variables.used = []
            yield from self._follow(self.sites[check], check)

    def run(self) -> "Simulation":
        """Runs the whole plan."""
        for _ in self.operations():
            pass
        return self

    def scheduled(self) -> Iterator[tuple[Operation, Contents]]:
        """Yields the operations of a finished run in the order of running, each with the memory it meets."""
        contents = Contents()
        for block in self._variables.blocks:
            contents.allocate(block, Uncertainty.NONE if block.data else Uncertainty.UNWRITTEN)
        written_in_loops = {
            (site.loops[0], access.root)
            for operation, site in self.sites.items()
            for access in (accesses_of(operation) if site.loops else ())
            if access.writes
        }
        for operation in self.timeline.schedule:
            yield operation, contents
            if isinstance(operation, Call) and operation.code:
                continue
            contents.follow(operation)
            site, accesses = self.sites[operation], accesses_of(operation)
            # A round that is not simulated may copy what this one has only just defined.
            if (
                site.stands_for_more
                and len(accesses) == 2
                and (site.loops[0], accesses[0].root) in written_in_loops
            ):
                target = accesses[1]
                if target.writes and target.is_exact and contents.of(target) & SURELY_UNDEFINED:
                    contents.write(target, Uncertainty.PERHAPS_UNWRITTEN)

    def _run_steps(self, steps: Iterable[ops.Step]) -> _Progress:
        for step in steps:
            yield from self._run(step, step.ops)

    def _run(self, step: ops.Step, operations: Iterable[ops.Op]) -> _Progress:
        cursor = self._cursor
        for op in operations:
            site = Site(
                step, cursor.position, op, cursor.loops, cursor.stands_for_more, cursor.fork, cursor.copies
            )
            cursor.position += 1
            self._variables.used = []
            match op:
                case ops.Call():
                    call = self._variables.call(op)
                    yield from self._follow(site, call)
                    if op.on_success:
                        yield from self._run_if(not call.code, step, op.on_success)
                case ops.Loop():
                    yield from self._loop(op, site.position)
                    yield from self._run_due_callbacks(site)
                case ops.Threads():
                    yield from self._threads(op, site.position)
                case ops.Callback():
                    captured = {name: self.objects.get(name) for name in op.captured}
                    self._prepared = _Registration(op, self._fork(op.steps, site.position), captured)
                case ops.Called():
                    yield from self._called(site, op)
                case ops.When():
                    yield from self._run_if((op.name in self.objects) == op.is_set, step, op.ops)
                case ops.Unset():
                    self.objects.pop(op.name, None)
                case ops.Allocate():
                    self._variables.allocate(op)
                case ops.Check() if op.expect is None:
                    pass
                case ops.Check() if op.deferred:
                    check = Operation(accesses=self._variables.host_accesses(op))
                    self.sites[check] = site
                    self._deferred.append(check)
                case _:
                    yield from self._follow(site, Operation(accesses=self._variables.host_accesses(op)))

    def _run_if(self, holds: bool, step: ops.Step, body: Iterable[ops.Op]) -> _Progress:
        if holds:
            yield from self._run(step, body)
        else:
            self._cursor.position += sum(1 for _ in ops.flatten(body))

    def _loop(self, loop: ops.Loop, position: int) -> _Progress:
        cursor = self._cursor
        outer = cursor.loops, cursor.is_later_round, cursor.stands_for_more
        cursor.loops = (*cursor.loops, LoopRun(next(self._loop_numbers), position, loop.count))
        # One round will do in an outer loop's second round, or nested loops would take exponential time.
        rounds = min(loop.count, 1 if cursor.is_later_round else 2)
        for number in range(1, rounds + 1):
            cursor.position, first_change = position + 1, len(cursor.reference_changes)
            cursor.is_later_round |= number > 1
            cursor.stands_for_more |= number == rounds < loop.count
            yield from self._run_steps(loop.steps)
        self._extrapolate(cursor.reference_changes[first_change:], loop.count - rounds)
        cursor.loops, cursor.is_later_round, cursor.stands_for_more = outer

    def _extrapolate(self, changes: list[tuple[CLObject, int, Call]], rounds: int) -> None:
        """Applies one round's retains and releases again, to the objects that every round uses."""
        totals: dict[CLObject, tuple[int, Call]] = {}
        for counted, change, call in changes if rounds else ():
            site = self.sites.get(counted.origin) if counted.origin else None
            is_own = site and self._cursor.loops[-1] in site.loops
            if self.objects.get(counted.name) is counted and not is_own:
                totals[counted] = totals.get(counted, (0,))[0] + change * rounds, call
        for counted, (change, call) in totals.items():
            counted.references += change
            self._note_change(counted, change, call)
            self._callbacks.count(counted, change)
            if counted.references < 0:
                self.hazards.append(Hazard(HazardKind.RELEASED, call, None, counted))

    def _note_change(self, counted: CLObject, change: int, call: Call) -> None:
        self._cursor.reference_changes.append((counted, change, call))
        self._reference_changes.append((counted, change, call))

    def _follow(self, site: Site, operation: Operation) -> _Progress:
        self.sites[operation], used, callback = site, self._variables.used, self._cursor.callback
        call = operation if isinstance(operation, Call) else None
        if callback and call:
            if is_forbidden_in_callback(call):
                self.hazards.append(Hazard(HazardKind.IN_CALLBACK, call))
            if callback.subject.ctype == "cl_event" and call.action is not Action.RELEASE:
                used = [held for held in used if held is not callback.subject]  # it outlives its callbacks
        for held in used:
            if note_use(held):
                self.hazards.append(Hazard(HazardKind.RELEASED, operation, None, held))
        for counted, change in count_references(call) if call else ():
            assert call is not None
            self._note_change(counted, change, call)
        self.timeline.begin(operation)
        if self.plan.is_concurrent:
            yield from self._follow_with_others(operation, used)
        else:
            self.completed = self.timeline.end(operation)
            yield site, operation

    def _follow_with_others(self, operation: Operation, used: list[CLObject]) -> _Progress:
        """Ends an operation that has begun, and lets other threads and callbacks run where it has to wait."""
        ordering, callback = self._ordering, self._cursor.callback
        if ordering.is_concurrent:
            self._shared.note(operation, used)
        if isinstance(operation, Call):
            self._callbacks.follow(operation)
            self._register(operation)
            if callback and operation.action is Action.SIGNAL:
                self._causes[ordering.events.get(operation.get(Role.SUBJECT))] = callback
        yield from self._wait_while(lambda: self.timeline.is_blocked(operation))
        self.completed = self.timeline.end(operation)
        for cause in filter(None, map(self._causes.get, self.completed)):
            self._note_unflushed(cause, operation)
        yield self.sites[operation], operation
        yield from self._run_due_callbacks(self.sites[operation])

    def _wait_while(self, is_blocked: Callable[[], bool]) -> _Progress:
        """Lets the other threads run. It gives up once none can, and at once in a callback."""
        while is_blocked() and not (self._is_stuck or self._cursor.callback):
            yield None

    def _fork(self, steps: Iterable[ops.Step], position: int) -> _Cursor:
        """Returns a cursor at the steps that come next in the plan, and moves the current one past them."""
        cursor = self._cursor
        forked = replace(cursor, fork=position if cursor.fork is None else cursor.fork, reference_changes=[])
        cursor.position += sum(1 for _ in ops.walk(steps))
        return forked

    def _switch_to(self, cursor: _Cursor) -> None:
        self._cursor, self._ordering.host = cursor, cursor.thread

    def _threads(self, op: ops.Threads, position: int) -> _Progress:
        main, ordering = self._cursor, self._ordering
        cursors = [self._fork(body, position) for body in op.bodies]
        for cursor in cursors:
            cursor.thread = ordering.start_thread([main.thread.clock])
            cursor.copies = len(cursors) if op.are_copies else 1
        running = [(cursor, self._run_steps(body)) for cursor, body in zip(cursors, op.bodies, strict=True)]
        while running:
            waiting, has_gone_on = [], False
            for cursor, rest in running:
                self._switch_to(cursor)
                for progress in rest:
                    if progress is None:
                        waiting.append((cursor, rest))
                        break
                    has_gone_on = True
                    yield progress
            if (running := waiting) and not has_gone_on:
                yield None
        self._switch_to(main)
        main.thread.acquire(cursor.thread.clock for cursor in cursors)
        for cursor in cursors:
            cursor.thread.has_ended = True
            main.reference_changes += cursor.reference_changes

    def _register(self, call: Call) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared and not call.code:
            callback = self._callbacks.register(call)
            self._registrations[callback] = prepared
            self._callbacks_by_name.setdefault(prepared.op.name, []).append(callback)

    def _run_due_callbacks(self, cause: Site) -> _Progress:
        interrupted = self._cursor
        for callback in self._callbacks.take_due():
            op, cursor, captured = self._registrations[callback]
            is_event = callback.subject.ctype == "cl_event"
            succeeds = any(command.queue and not command.failures for command in callback.commands)
            follows_command = is_event and succeeds and not awaited_status(callback.registration)
            is_released = is_event and callback.subject.references <= 0
            self.triggers.append(
                Trigger(self.sites[callback.registration], cause, follows_command, is_released)
            )
            if not op.steps:
                continue
            cursor.thread = self._ordering.start_thread(callback.clocks, callback.complete)
            cursor.callback, cursor.reference_changes = callback, interrupted.reference_changes
            outer = self._swap_variables(dict.fromkeys(op.own) | captured)
            self._switch_to(cursor)
            yield from self._run_steps(op.steps)
            self._switch_to(interrupted)
            self._swap_variables(outer)
            self._endings[callback], cursor.thread.has_ended = cursor.thread.clock, True

    def _swap_variables(self, values: dict[str, CLObject | None]) -> dict[str, CLObject | None]:
        """Gives variables new values, and returns the old ones."""
        earlier = {name: self.objects.pop(name, None) for name in values}
        self.objects.update((name, held) for name, held in values.items() if held)
        return earlier

    def _called(self, site: Site, op: ops.Called) -> _Progress:
        wait, ordering = Operation(accesses=()), self._ordering
        callbacks = self._callbacks_by_name.get(op.name, [])[-op.registrations :]
        self.sites[wait], self.awaited_callbacks[wait] = site, callbacks
        self.timeline.begin(wait)
        if op.times < op.registrations:
            if callbacks and all(callback.is_due for callback in callbacks):
                self.hazards.append(Hazard(HazardKind.MAY_BE_CALLED, wait, callbacks[0].registration))
            callbacks = [callback for callback in callbacks if callback.is_due and op.times]
        elif op.times > op.registrations:
            self.hazards.append(Hazard(HazardKind.UNCALLED, wait))
        yield from self._wait_while(
            lambda: not all(callback.is_due and not self._unflushed(callback) for callback in callbacks)
        )
        for callback in callbacks:
            self.timeline.assume_free(callback.commands, wait)
            self._callbacks.reconsider()
            yield from self._run_due_callbacks(site)
            self._note_unflushed(callback, wait)
            if not callback.is_due:
                self.hazards.append(Hazard(HazardKind.UNCALLED, wait, None, callback.subject))
        self.completed = ordering.learn([done for callback in callbacks for done in callback.complete], wait)
        ordering.host.acquire(self._endings.get(callback, {}) for callback in callbacks)
        yield site, wait

    def _unflushed(self, callback: Callback) -> list[Command]:
        """Returns the commands that have to run before the callback, and that need never start."""
        commands = (command for command in callback.commands if not command.failures)
        return [command for command in commands if not self._ordering.is_flushed(command)]

    def _note_unflushed(self, callback: Callback, wait: Operation) -> None:
        for command in self._unflushed(callback):
            self.hazards.append(Hazard(HazardKind.UNFLUSHED, wait, command.call, command.call.queue))
