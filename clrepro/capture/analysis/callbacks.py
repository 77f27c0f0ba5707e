"""Moves the calls that a callback made into its own steps, and finds the place for each `called`.

Another driver may call back at any time from when the callback is due. So its calls stay inside it only if
nothing that happened since then conflicts with them, and `called` comes before whatever relies on them.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from clrepro.analysis.callbacks import Callback, Callbacks, awaited_status, is_forbidden_in_callback
from clrepro.analysis.creation import is_out_of_order
from clrepro.analysis.lifetime import reference_changes
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.stream import CLObject, Mapping, Memory
from clrepro.capture.analysis.conflicts import USE, Claim, Claims, Footprints, objects_of
from clrepro.capture.analysis.objects import Called, CapturedCall, CapturedCallback, flush_of
from clrepro.capture.analysis.usm import STORE, VERIFY
from clrepro.capture.caveats import Caveats
from clrepro.opencl.functions import Action, Role
from clrepro.plan.ops import FAILED

_SUBJECTS = ("cl_event", "cl_mem", "cl_context")  # what a spec's callback can be of
# A `called` can wait until after these, so that they meet the callback as they did in the application.
_TIDYING = (Action.FLUSH, Action.FINISH, Action.WAIT, Action.QUERY, Action.RELEASE)
# These cannot rely on any command's being over.
_PREPARING = (Action.CREATE, Action.RETAIN, Action.SET_ARGUMENT, Action.SET_CALLBACK, Action.BUILD)


class Rehearsal:
    """Follows calls as a replay makes them, with each callback's own calls made as soon as it is due."""

    def __init__(self) -> None:
        self.ordering = Ordering()
        self.callbacks: dict[CapturedCallback, Callback] = {}
        self.due: list[CapturedCallback] = []  # those that the latest call has set off
        self.freed: list[Command] = []  # the commands that it has freed to run
        self.completed: list[Command] = []  # and those that it has shown to be over
        self._triggers, self._captured = Callbacks(self.ordering), dict[Callback, CapturedCallback]()
        self._holds: dict[CLObject, dict[object, CLObject]] = {}  # by a kernel or an event
        self._references = Counter[CLObject]()  # beyond the first

    def follow(self, call: CapturedCall) -> None:
        """Takes the next call."""
        self.due, self.freed = [], []
        self.completed = self._make(call)

    def _make(self, call: CapturedCall) -> list[Command]:
        if call.omitted and not call.function.enqueues:
            return []
        self.freed += self.ordering.issue(call)
        completed = self.ordering.wait(call)
        self._note_holds(call)
        self._triggers.follow(call)
        if call.callback:
            self.callbacks[call.callback] = callback = self._triggers.register(call)
            self._captured[callback] = call.callback
        for captured in map(self._captured.__getitem__, self._triggers.take_due()):
            self.due.append(captured)
            for inner in captured.body:
                self._make(inner)
        return completed

    def _note_holds(self, call: CapturedCall) -> None:
        """Lets kernels hold their arguments, and events their commands' memory, as some drivers do."""
        dropped: list[CLObject | None] = []
        held: list[tuple[CLObject, object, CLObject | None]] = [
            (argument.kernel, argument.index, argument.passed_object) for argument in call.sets
        ]
        if event := call.event:
            held += ((event, used, used) for used in objects_of(call))
        for holder, key, memory in held:
            holds = self._holds.setdefault(holder, {})
            dropped.append(holds.pop(key, None))
            if isinstance(memory, Memory):
                holds[key] = memory
                self._triggers.count(memory, 1)
        for counted, change in reference_changes(call):
            self._references[counted] += change
            dropped += self._holds.pop(counted, {}).values() if self._references[counted] < 0 else ()
        for memory in filter(None, dropped):
            self._triggers.count(memory, -1)

    def is_over(self, captured: CapturedCallback) -> bool:
        """Returns whether the host knows that all which the callback waits for has happened."""
        callback = self.callbacks.get(captured)
        return bool(
            callback and callback.is_due and not any(map(self.ordering.is_pending, callback.commands))
        )


def with_callbacks(
    calls: list[CapturedCall], footprints: Footprints, has_failed: bool, caveats: Caveats
) -> list[CapturedCall | Called]:
    """Returns the calls with their callbacks set, without those that have moved into one, with `called`."""
    callbacks = {
        call.callback.thread: call.callback for call in calls if call.callback and _can_be_kept(call)
    }
    made: defaultdict[int, list[CapturedCall]] = defaultdict(list)
    for call in calls:
        if call.thread in callbacks and not (call.is_inferred or call.omitted):
            made[call.thread].append(call)
    if not has_failed and _are_housekeeping(calls, made):
        return [*without_callbacks(calls)]
    for callback in callbacks.values():
        callback.registration.omitted = callback.registration.has_callback = False
    bodies = _safe_bodies(calls, callbacks, made, footprints)
    for thread, callback in callbacks.items():
        if thread in bodies or not made[thread]:
            callback.body, callback.is_whole = made[thread], True
            callback.claims = _body_claims(callback, callback.body, footprints)
        else:
            caveats.add("callback calls")
    return _Placement(callbacks, footprints, has_failed, caveats).of(without_callbacks(calls))


def without_callbacks(calls: list[CapturedCall]) -> list[CapturedCall]:
    """Returns the calls with each event's last release behind the calls that stand in for its callback."""
    callbacks = {call.callback.thread: call.callback for call in calls if call.callback}
    last_uses: dict[CLObject, CapturedCall] = {}
    for call in calls:
        callback = callbacks.get(call.thread)
        if callback and not (callback.is_whole or call.omitted) and callback.subject in objects_of(call):
            last_uses[callback.subject] = call
    needed_until = {call: event for event, call in last_uses.items()}
    result: list[CapturedCall] = []
    postponed: defaultdict[CLObject, list[CapturedCall]] = defaultdict(list)
    for call in calls:
        released = call.get(Role.SUBJECT) if call.action is Action.RELEASE else None
        (postponed[released] if released in last_uses else result).append(call)
        if event := needed_until.get(call):
            del last_uses[event]
            result += postponed.pop(event, [])
    return result


def _can_be_kept(registration: CapturedCall) -> bool:
    subject = registration.get(Role.SUBJECT)
    is_known = subject and subject.ctype in _SUBJECTS and not subject.is_foreign
    return bool(is_known and registration.code == 0)


def _are_housekeeping(calls: list[CapturedCall], made: dict[int, list[CapturedCall]]) -> bool:
    """Returns whether the callbacks only tidy up after launches whose events are let go at once.

    Libraries do this for every launch. It is not worth the compiler that a replay of callbacks needs.
    """
    by_thread: defaultdict[int, list[CapturedCall]] = defaultdict(list)
    for call in calls:
        by_thread[call.thread].append(call)
    return all(
        callback.statuses in ([], [0])
        and not awaited_status(call)
        and callback.subject.origin is not None
        and callback.subject.origin.action is Action.LAUNCH
        and following is not None
        and (following.action, following.get(Role.SUBJECT)) == (Action.RELEASE, callback.subject)
        and all(inner.action is Action.RELEASE for inner in made.get(callback.thread, ()))
        for own in by_thread.values()
        for call, following in pairwise([*own, None])
        if call and (callback := call.callback) and _can_be_kept(call)
    )


def _body_claims(callback: CapturedCallback, body: list[CapturedCall], footprints: Footprints) -> list[Claim]:
    own_life = Claim((callback.subject, "life"), USE)  # an event outlives its callbacks
    claims = [claim for call in body for claim in footprints.of(call) if claim != own_life]
    return claims + [Claim((call.queue, "commands"), "callback") for call in body if call.function.enqueues]


def _claims_against_callbacks(call: CapturedCall, footprints: Footprints, with_finish: bool) -> list[Claim]:
    is_ordered = call.function.enqueues or (with_finish and call.action is Action.FINISH)
    mode = USE if call.thread > 0 else "callback"
    return footprints.of(call) + [Claim((call.queue, "commands"), mode)] * is_ordered


def _safe_bodies(
    calls: list[CapturedCall],
    callbacks: dict[int, CapturedCallback],
    made: dict[int, list[CapturedCall]],
    footprints: Footprints,
) -> set[int]:
    """Returns the callbacks whose calls do the same at any time from when they are due."""
    places: dict[object, int] = {call: at for at, call in enumerate(calls)}
    safe = {thread for thread, body in made.items() if _can_hold(callbacks[thread], body, places)}
    claims = {thread: _body_claims(callbacks[thread], made[thread], footprints) for thread in safe}
    rehearsal, running = Rehearsal(), Claims()
    for call in calls if safe else ():
        if not call.omitted:
            safe.difference_update(
                running.rivals(call.thread, _claims_against_callbacks(call, footprints, False))
            )
        if call.thread in claims and call is made[call.thread][-1]:
            callback = callbacks[call.thread]
            running.remove(call.thread, claims[call.thread])
            if callback.subject.ctype != "cl_event" and not rehearsal.is_over(callback):
                safe.discard(call.thread)  # no `called` could wait for it
        rehearsal.follow(call)
        for callback in rehearsal.due:
            is_early = awaited_status(callback.registration)
            if callback.thread in claims and not is_early:
                running.add(callback.thread, claims[callback.thread])
        if call.callback and call.callback.thread in claims and awaited_status(call):
            running.add(call.callback.thread, claims[call.callback.thread])  # it may run while it is held
    return safe


def _can_hold(callback: CapturedCallback, body: list[CapturedCall], places: dict[object, int]) -> bool:
    """Returns whether a callback's steps can make the calls, given the objects that exist when it is set."""
    origins = (used.origin for call in body for used in objects_of(call))
    is_in_reach = all(
        origin is None
        or origin.thread == callback.thread
        or places.get(origin, 0) < places[callback.registration]
        for origin in origins
    )
    return (
        is_in_reach
        and len(callback.statuses) == 1
        and not any(
            call.callback
            or call.function in (STORE, VERIFY)
            or isinstance(call.unmapped or call.result, Mapping)
            or (is_forbidden_in_callback(call) and call.returned)  # one that never did is the point
            for call in body
        )
    )


class _Placement:
    """Puts each `called` right after the wait that shows it to be due, or before what relies on it."""

    def __init__(
        self,
        callbacks: dict[int, CapturedCallback],
        footprints: Footprints,
        has_failed: bool,
        caveats: Caveats,
    ) -> None:
        self._callbacks, self._footprints = callbacks, footprints
        self._has_failed, self._caveats = has_failed, caveats
        self._result: list[CapturedCall | Called] = []
        self._rehearsal = Rehearsal()
        self._open: dict[CapturedCallback, None] = {}  # set, and not yet waited for
        self._by_command: defaultdict[Command, list[CapturedCallback]] = defaultdict(list)
        self._ready: list[CapturedCallback] = []
        self._claims = Claims()  # of the open ones that had run by now in the application
        self._informants: defaultdict[CLObject | None, list[CapturedCallback]] = defaultdict(list)
        self._is_stuck = self._has_failed_event = False

    def of(self, calls: list[CapturedCall]) -> list[CapturedCall | Called]:
        """Returns the calls with `called` in place of those that are inside callbacks."""
        for call in calls:
            callback = self._callbacks.get(call.thread)
            if callback and callback.is_whole:
                self._note_inside(callback, call)
                continue
            for awaited in self._needed_by(call):
                self._wait_for(awaited)
            self._add(call)
        for awaited in list(self._open):
            self._wait_for(awaited)
        return self._result

    def _note_inside(self, callback: CapturedCallback, call: CapturedCall) -> None:
        self._is_stuck |= not (call.returned or call.omitted)
        if callback not in self._open or call.omitted:
            return
        if call.is_inferred:  # it told the application that a command was over
            queue = callback.subject.origin.queue if callback.subject.origin else None
            self._informants[None if queue and is_out_of_order(queue) else queue].append(callback)
        else:
            self._claims.add(callback.thread, callback.claims)

    def _needed_by(self, call: CapturedCall) -> list[CapturedCallback]:
        if call.omitted:
            return []
        if call.thread == 0 and call.action is Action.FINISH:  # the application had ended without it
            return [
                callback
                for callback in self._open
                if callback.statuses and callback.subject.ctype == "cl_event"
            ]
        claims = _claims_against_callbacks(call, self._footprints, with_finish=True)
        needed = [self._callbacks[thread] for thread in self._claims.rivals(call.thread, claims)]
        frees_memory = any(isinstance(used, Memory) and used.is_svm for used in objects_of(call))
        if call.action in _TIDYING and not (frees_memory or call.action is Action.QUERY):
            return needed
        needed, self._ready = [*self._ready, *needed], []
        for queue in [] if call.action in _PREPARING else list(self._informants):
            if not (queue and queue is call.queue) or call.unmapped:  # or else the queue keeps the order
                needed += self._informants.pop(queue)
        return needed

    def _add(self, call: CapturedCall) -> None:
        rehearsal = self._rehearsal
        self._is_stuck |= not (call.returned or call.omitted)
        self._has_failed_event |= call.action is Action.SIGNAL and bool(call.values["execution_status"])
        self._result.append(call)
        rehearsal.follow(call)
        if call.callback and not call.omitted:
            self._open[call.callback] = None
        for callback in rehearsal.due:
            for command in rehearsal.callbacks[callback].commands:
                self._by_command[command].append(callback)
        awaiting = (callback for done in rehearsal.completed for callback in self._by_command.pop(done, ()))
        self._ready += filter(rehearsal.is_over, [*rehearsal.due, *awaiting])

    def _wait_for(self, callback: CapturedCallback) -> None:
        if self._open.pop(callback, True):
            return
        if self._has_failed and self._rehearsal.callbacks[callback].is_due and not callback.statuses:
            self._caveats.add("silent")
        if self._is_stuck:
            return
        self._claims.remove(callback.thread, callback.claims)
        ordering, thread = self._rehearsal.ordering, callback.registration.thread
        known, is_over = self._rehearsal.callbacks[callback], self._rehearsal.is_over(callback)
        if not self._is_certain(callback, known, is_over):
            self._caveats.add("uncalled")
            return
        if not callback.statuses:
            self._caveats.add("missed")
        for command in known.commands:
            if command.queue and not ordering.is_flushed(command):
                self._add(flush_of(command.queue.handle, thread))
        is_prompt = is_over or any(command.failures for command in known.commands)
        self._result.append(Called(callback, thread, self._status(callback, known), is_prompt))
        ordering.learn(known.complete, callback.registration)

    def _is_certain(self, callback: CapturedCallback, known: Callback, is_over: bool) -> bool:
        """Returns whether every correct driver must call back by now."""
        if callback.subject.ctype != "cl_event":
            return is_over and bool(callback.statuses)
        if not (known.is_due and known.commands):
            return False
        (command,) = known.commands
        if command.failures and (awaited_status(callback.registration) or not _must_fail(command)):
            return False  # what becomes of the commands further behind a failed one is up to the driver
        return bool(callback.statuses) or ((is_over or bool(command.failures)) and not self._has_failed)

    def _status(self, callback: CapturedCallback, known: Callback) -> int | str | None:
        if callback.subject.ctype != "cl_event":
            return None
        (command,), signals = known.commands, self._rehearsal.ordering.signals
        if command.failures:
            return signals[command].values["execution_status"] - 2**32 if command in signals else FAILED
        if self._has_failed_event:
            return None  # a driver may give up its other commands too
        return None if awaited_status(callback.registration) else "complete"


def _must_fail(command: Command) -> bool:
    """Returns whether it is a user event that was set to an error, or has one in its own wait list."""
    return any(event in command.failures for event in (command, *command.predecessors))
