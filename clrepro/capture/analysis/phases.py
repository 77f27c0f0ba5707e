"""Divides a process's calls into stretches in which its threads are independent, and so can run together.

Such a phase becomes a `threads` step. It ends, and so joins the threads, before the first call that conflicts
with another thread's. That keeps every order which the calls show the application to rely on.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from clrepro import limits
from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.ordering import Command
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.callbacks import Rehearsal
from clrepro.capture.analysis.conflicts import CHANGE, USE, Claim, Claims, Footprints, objects_of
from clrepro.capture.analysis.objects import Called, CapturedCall, Entry, Pause, Threads, finish_of
from clrepro.capture.caveats import Caveats
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role, function

_MOST_PHASES = 32  # the longest are kept. Threads that take turns under a lock make thousands of short ones.
BRIEF_WORK = 64  # calls; a thread with so few may well be over before the next one is scheduled
_Member = CapturedCall | Called


@dataclass(eq=False)
class _Phase:
    members: list[_Member] = field(default_factory=list)
    claims: Claims = field(default_factory=Claims)
    commands: set[Command] = field(default_factory=set)
    unawaited: defaultdict[CLObject, set[int]] = field(default_factory=lambda: defaultdict(set))  # by queue
    observers: defaultdict[CLObject, set[int]] = field(default_factory=lambda: defaultdict(set))
    gate_roles: dict[int, bool] = field(default_factory=dict)  # whether a thread signals, or is blocked
    closing: list[CapturedCall] = field(default_factory=list)
    concurrent: list[int] = field(default_factory=list)  # the threads that are to run together


def in_phases(members: list[_Member], footprints: Footprints, caveats: Caveats) -> list[Entry]:
    """Returns the calls, with those of threads that can safely run together made into `Threads`."""
    phases = _Division(footprints).of(members)
    for phase in phases:
        phase.concurrent = _concurrent_threads(phase.members)
    candidates = sorted(
        (phase for phase in phases if phase.concurrent), key=lambda phase: -len(phase.members)
    )
    chosen = set(candidates[:_MOST_PHASES])
    entries = [
        entry for phase in phases for entry in (_as_threads(phase) if phase in chosen else phase.members)
    ]
    serial = {entry.thread for entry in entries if isinstance(entry, CapturedCall) and entry.thread > 0}
    if not chosen or len(serial) > 1:
        caveats.add("some threads" if chosen else "threads")
    return entries


class _Division:
    def __init__(self, footprints: Footprints) -> None:
        self._footprints, self._rehearsal = footprints, Rehearsal()
        self._phases = [_Phase()]

    def of(self, members: list[_Member]) -> list[_Phase]:
        signals = {member.blocked_by for member in members if isinstance(member, CapturedCall)}
        for member in members:
            if member in signals:  # it begins a phase, so that the waits which it ends can be in it too
                self._close()
            if isinstance(member, Called):
                self._add(member, [Claim(member.callback, USE), *member.callback.claims])
            elif member.thread > 0:
                self._add_call(member)
            elif member.omitted and not (member.function.enqueues or member.sets):
                self._phases[-1].members.append(member)
            else:  # no thread of the application made it, so it is in no phase
                self._close()
                self._rehearsal.follow(member)
                self._phases[-1].members.append(member)
                self._close()
        self._close()
        return self._phases

    def _add_call(self, call: CapturedCall) -> None:
        rehearsal, thread = self._rehearsal, call.thread
        was_held = self._held_queues()
        rehearsal.follow(call)
        claims = [*self._footprints.of(call), *self._gate_claims(call)]
        claims += [Claim(call.callback, CHANGE)] if call.callback else []
        for callback in filter(None, [call.callback, *rehearsal.due]):
            claims += callback.claims
        for completed in rehearsal.completed:  # others may have relied on this wait
            if completed not in self._phases[-1].commands:
                claims += _effects(completed)
        role = True if call.action is Action.SIGNAL else False if call.blocked_by else None
        if role is not None and self._phases[-1].gate_roles.get(thread, role) != role:
            self._close(was_held)  # so that the threads can also run one after another
        phase = self._add(call, claims, was_held)
        if role is not None:
            phase.gate_roles[thread] = role
        if command := rehearsal.ordering.commands.get(call):
            phase.commands.add(command)
        if queue := call.queue:
            if command:
                phase.unawaited[queue].add(thread)
            if call.blocks or call.event:
                phase.observers[queue].add(thread)
        for awaited in rehearsal.ordering.awaited if call.action is not Action.WRITE else ():
            lane = awaited.queue
            if lane and (call.action is Action.FINISH or (awaited.call is call and not lane.is_out_of_order)):
                phase.unawaited[lane.handle].discard(thread)

    def _held_queues(self) -> list[CLObject]:
        ordering = self._rehearsal.ordering
        return list(filter(ordering.is_queue_held, ordering.queues)) if ordering.unsignalled else []

    def _gate_claims(self, call: CapturedCall) -> Iterator[Claim]:
        """Yields the claims that keep any thread from getting behind a user event which it has to signal."""
        ordering = self._rehearsal.ordering
        own = ordering.commands.get(call)
        if not call.blocked_by:
            yield from (Claim((event, "status"), USE) for event in call.waits)
            if own or call.action is Action.FINISH:
                yield Claim((call.queue, "order"), CHANGE if own and own.holds else USE)
        for signal in [call, *(inner for callback in self._rehearsal.due for inner in callback.body)]:
            if signal.action is Action.SIGNAL:
                yield Claim((signal.get(Role.SUBJECT), "status"), CHANGE)
        for command in self._rehearsal.freed:
            if command is not own:
                yield Claim((command.call.queue, "order"), CHANGE)
                yield Claim((command.call.event, "status"), CHANGE)

    def _add(self, member: _Member, claims: list[Claim], held: list[CLObject] | None = None) -> _Phase:
        if self._phases[-1].claims.rivals(member.thread, claims):
            self._close(held)
        phase = self._phases[-1]
        phase.members.append(member)
        phase.claims.add(member.thread, claims)
        return phase

    def _close(self, held: list[CLObject] | None = None) -> None:
        """Ends the phase. One thread's wait may have covered another's commands, and then a finish must."""
        phase = self._phases[-1]
        if not phase.members:
            return
        gone = [*(self._held_queues() if held is None else held)]
        gone += (
            member.get(Role.SUBJECT)
            for member in phase.members
            if isinstance(member, CapturedCall) and member.action is Action.RELEASE
        )
        for queue, threads in phase.unawaited.items():
            if any(phase.observers[queue] - {thread} for thread in threads) and queue not in gone:
                phase.closing.append(finish_of(queue))
        self._phases.append(_Phase())


def _effects(command: Command) -> Iterator[Claim]:
    for access in accesses_of(command.call):
        yield Claim((access.root, "bytes"), CHANGE if access.writes else USE, access.start, access.end)


def _concurrent_threads(members: list[_Member]) -> list[int]:
    """Returns the threads whose calls overlap in time, and those that do the same brief work as another."""
    calls = [member for member in members if isinstance(member, CapturedCall) and member.thread > 0]
    names: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for call in calls:
        names[call.thread][call.name] += 1
    if len(names) < 2:
        return []
    found, busy_until = set[int](), dict[int, float]()
    for call in sorted((call for call in calls if call.began), key=lambda call: call.began):
        busy_until = {thread: end for thread, end in busy_until.items() if end > call.began}
        busy_until[call.thread] = max(busy_until.get(call.thread, 0), call.returned or math.inf)
        found.update(busy_until if len(busy_until) > 1 else ())
    work = {thread: frozenset(counts.items()) for thread, counts in names.items()}
    # Threads that take many turns and never meet are under one lock.
    is_locked = sum(one.thread != other.thread for one, other in pairwise(calls)) > 2 * len(names)
    twins, running = Counter(work.values()), {work[thread] for thread in found}
    for thread, counts in names.items():
        is_brief = 1 < counts.total() <= BRIEF_WORK and not is_locked
        if work[thread] in running or (is_brief and twins[work[thread]] > 1):
            found.add(thread)
    return [thread for thread in names if thread in found][: limits.THREADS] if len(found) > 1 else []


def _as_threads(phase: _Phase) -> list[Entry]:
    """Returns the phase as one `Threads`, with the calls of its other threads before or after that."""
    bodies: dict[int, list[Entry]] = {thread: [] for thread in phase.concurrent}
    before, after = list[Entry](), list[Entry]()
    calls = [member for member in phase.members if isinstance(member, CapturedCall)]
    signals = {call.blocked_by for call in calls if call.thread in bodies} & set(calls)
    has_begun, waiting = False, {call.thread for call in calls if call.blocked_by}
    for member in phase.members:
        has_begun |= member.thread in bodies
        is_signaller = phase.gate_roles.get(member.thread) and member.thread not in waiting
        body = bodies.get(member.thread, after if has_begun and not is_signaller else before)
        if member in signals:
            body.append(Pause())
        body.append(member)
        if isinstance(member, CapturedCall) and (signal := member.blocked_by) in signals:
            assert signal is not None
            body += _gate_check(signal, calls)
    return [*before, Threads(list(bodies.values())), *phase.closing, *after]


def _gate_check(signal: CapturedCall, calls: list[CapturedCall]) -> list[CapturedCall]:
    """Returns the query which shows that a wait did not end before the signal, if the event lasts."""
    event = signal.get(Role.SUBJECT)
    if signal.values["execution_status"] or any(
        call.action is Action.RELEASE and event in objects_of(call) for call in calls
    ):
        return []
    asked = {"param_name": VALUES["CL_EVENT_COMMAND_EXECUTION_STATUS"], "param_value_size": 4}
    values = {"event": event, **asked, "param_value": 1, "param_value_size_ret": None}
    return [CapturedCall(function("clGetEventInfo"), values, keys={"expect": "CL_COMPLETE"})]
