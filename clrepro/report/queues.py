"""Lays out the picture of a run: a column for each queue, time downwards, arrows for events."""

from dataclasses import dataclass, field

from clrepro.plan import ops
from clrepro.report.blocks import counted, shortened
from clrepro.report.outline import Entry, Outline
from clrepro.report.words import names_in

ROW, LANE, BOX_WIDTH, BOX_HEIGHT, MARGIN = 46, 232, 196, 36, 44
_MOST_ROWS_A_STEP = 16
_MOST_ARROWS = 200
_HOST = "@host"
_HOST_CALLS = ("clWaitForEvents", "clCreateUserEvent", "clSetUserEventStatus")
_SUBJECTS = ("kernel", "buffer", "image", "memobj", "dst_buffer", "dst_image", "svm_ptr", "program")


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    number: str
    title: str
    detail: str
    failing: bool
    waits_for: list[str]
    signals: list[str]


@dataclass
class Picture:
    lanes: dict[str, int] = field(default_factory=dict)  # each name, and its left edge
    boxes: list[Box] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)  # a gap or the start of a repeat, by height
    repeats: list[tuple[int, int, int]] = field(default_factory=list)  # left, top and bottom
    arrows: list[str] = field(default_factory=list)  # as SVG paths
    height: int = ROW

    @property
    def width(self) -> int:
        return MARGIN + LANE * max(len(self.lanes), 2)


def picture(outline: Outline) -> Picture:
    drawn = Picture()
    open_repeats: list[int] = []  # the top of each
    for entry in [*outline.shown, None]:
        if isinstance(entry, int):
            _add_note(drawn, f"{counted(entry, 'step')} not shown")
            continue
        while len(open_repeats) >= (len(entry.number) if entry else 1):
            drawn.repeats.append((2 * len(open_repeats), open_repeats.pop(), drawn.height - 6))
        if entry is None:
            break
        if isinstance(loop := entry.step.ops[0], ops.Loop):
            open_repeats.append(drawn.height)
            _add_note(drawn, f"repeat {counted(loop.count, 'time')}")
        _add_calls(drawn, entry, _failing_call(entry, outline))
    drawn.arrows = [_arrow(start, end) for start, end in _dependencies(drawn.boxes)[:_MOST_ARROWS]]
    return drawn


def _add_note(drawn: Picture, text: str) -> None:
    drawn.notes.append((drawn.height, text))
    drawn.height += ROW * 2 // 3


def _failing_call(entry: Entry, outline: Outline) -> ops.Call | None:
    """A failed check is laid at the call before it, which gave the values."""
    latest = None
    for op in ops.flatten(entry.step.ops) if entry is outline.failing else ():
        latest = op if isinstance(op, ops.Call) else latest
        if op is outline.failing_op:
            break
    return latest


def _add_calls(drawn: Picture, entry: Entry, failing: ops.Call | None) -> None:
    calls = [op for op in ops.flatten(entry.step.ops) if isinstance(op, ops.Call)]
    commands = [call for call in calls if _is_command(call) or call is failing]
    for count, call in enumerate(commands):
        if count >= _MOST_ROWS_A_STEP and call is not failing:
            continue
        given = {name: names_in(value) for name, value in ops.arguments_of(call).items()}
        lane = next(iter(given.get("command_queue", [])), _HOST)
        waits_for = given.get("event_wait_list") or given.get("event_list") or []
        signals = (
            [call.result] if call.function == "clCreateUserEvent" and call.result else given.get("event", [])
        )
        subject = next((given[name][0] for name in _SUBJECTS if given.get(name)), "")
        parts = (
            subject.rpartition(".")[2],
            waits_for and f"after {', '.join(waits_for)}",
            signals and f"event {signals[0]}",
        )
        box = Box(
            x=drawn.lanes.setdefault(lane.removeprefix("@"), MARGIN + LANE * len(drawn.lanes)),
            y=drawn.height,
            number=".".join(map(str, entry.number)),
            title=call.function,
            detail=shortened(", ".join(part for part in parts if part and "@" not in part), 31),
            failing=call is failing,
            waits_for=waits_for,
            signals=signals,
        )
        drawn.boxes.append(box)
        drawn.height += ROW


def _is_command(call: ops.Call) -> bool:
    return call.function.startswith("clEnqueue") or call.function in ("clFinish", "clFlush", *_HOST_CALLS)


def _dependencies(boxes: list[Box]) -> list[tuple[Box, Box]]:
    # A user event completes where its status is set, which may be after the command that waits for it.
    completed = {name: box for box in boxes if box.title == "clSetUserEventStatus" for name in box.signals}
    latest: dict[str, Box] = {}
    pairs = []
    for box in boxes:
        pairs += [(completed.get(name) or latest[name], box) for name in box.waits_for if name in latest]
        latest |= dict.fromkeys(box.signals, box)
    return pairs


def _arrow(start: Box, end: Box) -> str:
    """Between the facing sides of two boxes; within one column, round their right sides."""
    from_right, to_right = start.x <= end.x, start.x >= end.x
    x1, x2 = start.x + BOX_WIDTH * from_right, end.x + BOX_WIDTH * to_right
    y1, y2 = start.y + BOX_HEIGHT // 2 + 5, end.y + BOX_HEIGHT // 2 - 5
    return (
        f"M{x1},{y1} C{x1 + (32 if from_right else -32)},{y1} {x2 + (32 if to_right else -32)},{y2} {x2},{y2}"
    )
