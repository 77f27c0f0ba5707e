"""Lays out the picture of a run: a column for each queue, time downwards, arrows for events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from clrepro.analysis.ordering import Ordering
from clrepro.analysis.stream import Call, CLObject, Kernel
from clrepro.opencl.functions import Action, Role, function
from clrepro.plan import ops
from clrepro.report.outline import Entry, FailureSite
from clrepro.report.phrases import counted, shortened
from clrepro.report.value_words import plain_name

ROW, LANE, BOX_WIDTH, BOX_HEIGHT, MARGIN = 46, 232, 196, 36, 44
_MOST_ROWS_A_STEP = 16
_MOST_ARROWS = 200
_FRAME_ROOM = 70  # for a caption that is wider than a column
_DRAWN = ops.Call | ops.Called
_HOST_LANE = "host"
_ORDERING_ACTIONS = (Action.FINISH, Action.FLUSH, Action.WAIT, Action.SIGNAL)
_SUBJECT_ROLES = (Role.SUBJECT, Role.TARGET, Role.SOURCE, Role.MAPPED, Role.MAPPING)


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    number: str
    title: str
    detail: str
    failing: bool
    op: ops.Call | ops.Called


@dataclass(frozen=True)
class Frame:
    """Encloses the steps of a repeat, a thread or a callback."""

    depth: int
    top: int
    bottom: int
    failing: bool


@dataclass
class Picture:
    lanes: dict[str, int] = field(default_factory=dict)  # each queue's variable, and its left edge
    boxes: list[Box] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)  # a gap or the start of a frame, by height
    frames: list[Frame] = field(default_factory=list)
    arrows: list[str] = field(default_factory=list)  # as SVG paths
    height: int = ROW

    @property
    def width(self) -> int:
        return (
            MARGIN + LANE * max(len(self.lanes), 1) + _FRAME_ROOM * bool(self.frames and len(self.lanes) < 2)
        )

    @property
    def left(self) -> int:
        """The left edge, which lies below zero where the steps' numbers need more room."""
        depth = max((frame.depth + 1 for frame in self.frames), default=0)
        longest = max((len(box.number) for box in self.boxes), default=0)
        return min(MARGIN - 14 - 3 * depth - 6 * longest, 0)

    @property
    def lane_names(self) -> list[tuple[str, int]]:
        return [(shortened(plain_name(lane), 24), x) for lane, x in self.lanes.items()]


def picture(
    rows: list[Entry | int],
    sites: list[FailureSite],
    plan: ops.Plan,
    calls: Mapping[int, Call],
    ordering: Ordering,
) -> Picture:
    """Lays out the rows of an outline, with the calls at `sites` in red."""
    drawn = Picture()
    open_frames: list[Frame] = []
    for entry in [*rows, None]:
        if isinstance(entry, int):
            _add_note(drawn, f"{counted(entry, 'step')} not shown")
            continue
        while len(open_frames) > (entry.depth if entry else 0):
            drawn.frames.append(replace(open_frames.pop(), bottom=drawn.height - 4))
            drawn.height += 6
        if entry is None:
            break
        own_sites = [site for site in sites if site.step.where == entry.step.where and not entry.thread]
        _add_calls(drawn, entry, own_sites, calls, plan)
        if caption := _frame_caption(entry):
            is_failing = any(isinstance(site.op, ops.Loop | ops.Threads) for site in own_sites)
            open_frames.append(Frame(entry.depth, drawn.height, 0, is_failing))
            _add_note(drawn, caption)
    pairs = _dependencies(drawn.boxes, calls, ordering)
    drawn.arrows = [_arrow(start, end) for start, end in islice(pairs, _MOST_ARROWS)]
    return drawn


def _frame_caption(entry: Entry) -> str:
    """Returns what the steps inside an entry are, or nothing if it has none."""
    match entry.step.ops[0]:
        case ops.Threads() if entry.thread:
            return f"thread {entry.thread}"
        case ops.Threads(bodies, are_copies):
            return f"{'each of ' * are_copies}{counted(len(bodies), 'thread')} at once"
        case ops.Callback(name, steps) if steps:
            return f"inside callback {shortened(plain_name(name), 20)}"
        case ops.Loop(count):
            measured = ["memory"] * (entry.step.leak_limit is not None) + ["time"] * bool(entry.step.timing)
            return f"repeat {counted(count, 'time')}" + f", {' and '.join(measured)} measured" * bool(
                measured
            )
    return ""


def _add_note(drawn: Picture, text: str) -> None:
    drawn.notes.append((drawn.height, text))
    drawn.height += ROW * 2 // 3


def _marked_op(step: ops.Step, site: FailureSite) -> ops.Op | None:
    """Returns the step's call at a site, which may be in another thread's copy of the step.

    A failed check is laid at the call that gave its values, and a slow step at its last call.
    """
    own = [op for op in ops.flatten(site.step.ops) if isinstance(op, _DRAWN) or op is site.op]
    before = own[: 1 + next(position for position, op in enumerate(own) if op is site.op)]
    if not (drawable := [op for op in before if isinstance(op, _DRAWN)]):
        return None
    following = sum(isinstance(op, _DRAWN) for op in own) - len(drawable)  # copies differ at their start
    candidates = [op for op in ops.flatten(step.ops) if isinstance(op, _DRAWN)]
    return candidates[max(-1 - following, -len(candidates))] if candidates else None


def _add_calls(
    drawn: Picture, entry: Entry, sites: list[FailureSite], calls: Mapping[int, Call], plan: ops.Plan
) -> None:
    """Adds a box for each of the step's commands, waits and callbacks, and for a call that failed."""
    failing = {id(_marked_op(entry.step, site)) for site in sites}
    own = [op for op in ops.flatten(entry.step.ops) if isinstance(op, _DRAWN)]
    timed = own[-1] if own and entry.step.timing else None
    wanted = failing | {id(op) for op in own[-1:] if timed or _is_watched(entry.parent)}
    own = [op for op in own if isinstance(op, ops.Called) or _orders_commands(op) or id(op) in wanted]
    for count, op in enumerate(own):
        if count >= _MOST_ROWS_A_STEP and id(op) not in failing:
            continue
        if isinstance(op, ops.Called):
            lane, title, detail = _HOST_LANE, "wait for callback", plain_name(op.name)
        else:
            lane = next(iter(_names(op, Role.QUEUE)), _HOST_LANE)
            title, detail = op.function, _detail(op, calls.get(id(op)), plan.kinds)
        detail = ", ".join(filter(None, ("timed" * (op is timed), detail)))
        x = drawn.lanes.setdefault(lane, MARGIN + LANE * len(drawn.lanes))
        box = Box(
            x, drawn.height, entry.number, shortened(title, 28), shortened(detail, 31), id(op) in failing, op
        )
        drawn.boxes.append(box)
        drawn.height += ROW


def _is_watched(entry: Entry | None) -> bool:
    """Returns whether each step inside an entry is drawn, as in a thread, a callback or a measured loop."""
    if entry is None:
        return False
    is_measured = entry.step.timing or entry.step.leak_limit is not None
    return bool(is_measured) or not isinstance(entry.step.ops[0], ops.Loop) or _is_watched(entry.parent)


def _orders_commands(op: ops.Call) -> bool:
    called = function(op.function)
    is_ordering = called.enqueues or called.action in _ORDERING_ACTIONS or called.returns == "cl_event"
    return is_ordering or bool(_callback_of(op))


def _callback_of(op: ops.Call) -> str | None:
    """Returns the variable of the callback that a call registers, which is its user data."""
    is_registration = any(isinstance(value, ops.Notify) for value in op.args)
    return op.args[-1].name if is_registration and isinstance(op.args[-1], ops.Variable) else None


def _names(op: ops.Call, role: Role) -> list[str]:
    value = ops.arguments_of(op).get(function(op.function).name_of(role))
    return (
        list(value.names)
        if isinstance(value, ops.Out)
        else [variable.name for variable in ops.variables_in(value)]
    )


def _detail(op: ops.Call, call: Call | None, kinds: Mapping[str, ops.VariableKind]) -> str:
    """Returns what the call works on, what it waits for, and its event."""
    called, waits = function(op.function), _names(op, Role.WAITS)
    events = _names(op, Role.SUBJECT if called.action is Action.SIGNAL else Role.EVENT)
    events += [op.result] if op.result and called.returns == "cl_event" else []
    roles = () if called.action is Action.SIGNAL else _SUBJECT_ROLES
    subjects = [name for role in roles for name in _names(op, role) if kinds[name].is_named]
    if call and isinstance(kernel := call.get(Role.SUBJECT), Kernel):
        subjects = [kernel.function or kernel.name]
    subjects, waits, events = (list(map(plain_name, names)) for names in (subjects, waits, events))
    if callback := _callback_of(op):
        return " on ".join([plain_name(callback), *subjects[:1]])
    parts = *subjects[:1], waits and f"after {', '.join(waits)}", events and f"event {events[0]}"
    return ", ".join(part for part in parts if part)


def _dependencies(
    boxes: list[Box], calls: Mapping[int, Call], ordering: Ordering
) -> Iterator[tuple[Box, Box]]:
    """Yields each box that another waits for, by its event or its callback, with that other."""
    by_call = {calls[id(box.op)]: box for box in boxes if id(box.op) in calls}
    registrations = {_callback_of(box.op): box for box in boxes if isinstance(box.op, ops.Call)}
    for box in boxes:
        if isinstance(box.op, ops.Called):
            yield from [(registrations[box.op.name], box)] if box.op.name in registrations else ()
        elif call := calls.get(id(box.op)):
            subject = call.get(Role.SUBJECT) if _callback_of(box.op) else None
            for event in [subject] if isinstance(subject, CLObject) else call.waits:
                if command := ordering.events.get(event):
                    # A user event completes where its status is set, which may be after the wait for it.
                    start = by_call.get(ordering.signals.get(command, command.call))
                    yield from [(start, box)] if start else ()


def _arrow(start: Box, end: Box) -> str:
    """Returns a path between the facing sides of two boxes, or round their right sides in one column."""
    from_right, to_right = start.x <= end.x, start.x >= end.x
    x1, x2 = start.x + BOX_WIDTH * from_right, end.x + BOX_WIDTH * to_right
    y1, y2 = start.y + BOX_HEIGHT // 2 + 5, end.y + BOX_HEIGHT // 2 - 5
    return (
        f"M{x1},{y1} C{x1 + (32 if from_right else -32)},{y1} {x2 + (32 if to_right else -32)},{y2} {x2},{y2}"
    )
