"""Puts a failure's stacks into text, for the terminal and the reports alike."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from clrepro.results.failure import Failure
from clrepro.results.record import Thread, ThreadState
from clrepro.terminal import one_line

_LONGEST_FUNCTION = 100  # a C++ name with its templates can fill a screen
_INNERMOST_BRACKETS = re.compile(r"(?<=\w)(?:<[^<>]+>|\([^()]+\))")
_DEEPEST_NESTING = 8
_MOST_NAMES = 3  # of the threads that share a stack


def stack_text(failure: Failure, with_idle: bool = False) -> str:
    """Returns the stacks, with the thread at fault or at work first, and the modules' identities.

    Threads in one place are listed once. Idle ones get a single line, unless `with_idle` asks for their
    stacks. The text is empty if the failure has no stack.
    """
    threads = failure.threads or ([Thread("", failure.stack)] if failure.stack else [])
    groups: dict[object, list[Thread]] = {}
    for thread in threads:
        groups.setdefault(_place(thread), []).append(thread)
    lines: list[str] = []
    idle: Counter[str] = Counter()
    modules: dict[str, str] = {}
    for position, group in enumerate(groups.values()):
        if group[0].state == ThreadState.IDLE and position and not with_idle:
            idle[_owner(group[0])] += len(group)
        else:
            lines += [_heading(group), *(f"  {line}" for line in _frame_lines(group[0]))]
            modules |= group[0].modules
    lines += (f"{count} idle thread{'s' * (count > 1)}{owner}" for owner, count in idle.items())
    if modules:
        lines += ["build ids:", *(f"  {line}" for line in _columns(modules.items()))]
    return "\n".join(lines)


def _place(thread: Thread) -> object:
    """Returns what is equal for threads in one place. Those in one loop differ in their innermost offset."""
    if thread.state == ThreadState.RUNNING and thread.stack:
        return thread.state, thread.functions[:1], thread.stack[0].rpartition("+")[0], thread.stack[1:]
    return thread.state, thread.stack


def _heading(group: list[Thread]) -> str:
    names = ", ".join(one_line(thread.name) for thread in group[:_MOST_NAMES]) or "stack"
    more = f" and {len(group) - _MOST_NAMES} more" if len(group) > _MOST_NAMES else ""
    return f"{names}{more} ({group[0].state}):" if group[0].state else f"{names}{more}:"


def _owner(thread: Thread) -> str:
    """Says in which module's code a thread idles, which is the next after the system's own."""
    modules = list(dict.fromkeys(frame.rpartition("+")[0] for frame in thread.stack))
    return f" of {one_line(modules[:2][-1])}" if modules else ""


def _frame_lines(thread: Thread) -> Iterator[str]:
    frames = zip_longest(thread.stack, thread.functions[: len(thread.stack)], fillvalue="")
    # The frames of clrepro's own C runtime say nothing about the driver. Recursion repeats a frame.
    wanted = (frame for depth, frame in enumerate(frames) if not (depth and frame[1].startswith("repro_")))
    runs = [(frame, len(list(repeats))) for frame, repeats in groupby(wanted)]
    return _columns(
        (address, _shortened(function) + f" ({count} times)" * (count > 1))
        for (address, function), count in runs
    )


def _shortened(function: str) -> str:
    """Returns a long C++ name without its parameters and template arguments, cut short if need be."""
    for _ in range(_DEEPEST_NESTING if len(function) > _LONGEST_FUNCTION else 0):
        function = _INNERMOST_BRACKETS.sub("", function[: 100 * _LONGEST_FUNCTION])
    return function if len(function) <= _LONGEST_FUNCTION else function[: _LONGEST_FUNCTION - 3] + "..."


def _columns(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    cells = [(one_line(left), one_line(right).strip()) for left, right in rows]
    width = min(max((len(left) for left, _ in cells), default=0), 44)
    return (f"{left:{width}}  {right}".rstrip() for left, right in cells)
