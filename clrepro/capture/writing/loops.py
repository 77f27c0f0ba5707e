"""Folds runs of equal steps into `repeat`, and names the callbacks and the events that are never released."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from clrepro.capture.writing.names import LEAKED, Names
from clrepro.opencl.functions import function
from clrepro.plan.lowering import all_steps
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document

_CANDIDATES = 12  # later occurrences of a step that are tried as the start of the next round
_LONGEST_ROUNDS = (8, 64, 5000, 5000)  # of each pass: inner loops first


class _LoopFinder:
    """Finds loops in a list of numbers, which are equal where steps are."""

    def __init__(self) -> None:
        self.steps: list[Document] = []
        self.leaked_events: list[
            tuple[frozenset[str], frozenset[str]]
        ] = []  # leaked events: used first, and made
        self._numbers: dict[str, int] = {}

    def number(self, step: Document, key: str, used: frozenset[str], made: frozenset[str]) -> int:
        """Returns the number of a step, which is new unless its key has been seen."""
        number = self._numbers.setdefault(key, len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
            self.leaked_events.append((used, made))
        return number

    def events_of(self, numbers: list[int]) -> tuple[frozenset[str], frozenset[str]]:
        """Returns the leaked events that the steps use before making them, and those that they make."""
        used, made = set[str](), set[str]()
        for number in numbers:
            used |= self.leaked_events[number][0] - made
            made |= self.leaked_events[number][1]
        return frozenset(used), frozenset(made)

    def folded(self, numbers: list[int], longest: int, depth: int = 2) -> list[int]:
        """Returns the numbers with each run of rounds up to that length replaced by a loop."""
        following, latest = [0] * len(numbers), dict[int, int]()
        for at in range(len(numbers) - 1, -1, -1):
            following[at] = latest.get(numbers[at], 0)
            latest[numbers[at]] = at
        result, at = [], 0
        while at < len(numbers):
            length, count = self._best_run(numbers, following, at, longest) if following[at] else (1, 1)
            body = numbers[at : at + length]
            if count > 1:
                inner = self.folded(body, longest, depth - 1) if depth else body
                step = {"repeat": count, "steps": [self.steps[number] for number in inner]}
                body = [self.number(step, repr((count, inner)), *self.events_of(body))]
            result += body
            at += length * count
        return result

    def _best_run(self, numbers: list[int], following: list[int], at: int, longest: int) -> tuple[int, int]:
        best, saved, next_start = (1, 1), 1, at
        for _ in range(_CANDIDATES):
            next_start = following[next_start]
            length = next_start - at
            if not 0 < length <= longest or next_start + length > len(numbers):
                break
            if numbers[next_start - 1] != numbers[next_start + length - 1] or (
                best[1] > 1 and length <= saved
            ):
                continue
            body, count = numbers[at:next_start], 1
            while numbers[at + count * length : next_start + count * length] == body:
                count += 1
            if (count - 1) * length > saved and self._is_self_contained(body):
                best, saved = (length, count), (count - 1) * length
        return best

    def _is_self_contained(self, body: list[int]) -> bool:
        """Returns whether a round uses no leaked event or mapping that the round before it left."""
        mapped = Counter[str]()
        for step in map(self.steps.__getitem__, body):
            if "map" in step or "unmap" in step:
                mapped[step.get("map") or step["unmap"]] += 1 if "map" in step else -1
                if -mapped:
                    return False
        return not (+mapped or frozenset.intersection(*self.events_of(body)))


def fold(steps: list[Document], names: Names, has_leaks: bool) -> list[Document]:
    """Returns the steps with each run of equal rounds made into a `repeat`."""
    if has_leaks:
        _share_names(list(all_steps(steps)))
    folded = _folded(steps, has_leaks)
    return _with_own_names(folded, names, {}) if has_leaks else folded


def _folded(steps: list[Document], has_leaks: bool) -> list[Document]:
    finder, none, numbers = _LoopFinder(), (frozenset[str](), frozenset[str]()), []
    for step in steps:
        if "threads" in step or "callback" in step:
            step = with_inner_lists(step, lambda inner: _folded(inner, has_leaks))
        numbers.append(finder.number(step, repr(step), *(_leaked_events(step) if has_leaks else none)))
    for longest in _LONGEST_ROUNDS if len(finder.steps) < len(numbers) else ():
        numbers = finder.folded(numbers, longest)
    return [finder.steps[number] for number in numbers]


def _leaked_events(step: Document) -> tuple[frozenset[str], frozenset[str]]:
    """Returns the leaked events that a step, with those inside it, uses before making them, and makes."""
    used, made = set[str](), set[str]()
    for inner in all_steps([step]):
        places = [(holder[key], makes) for holder, key, makes in _event_places(inner)]
        used.update(name for name, makes in places if not (makes or name in made))
        made.update(name for name, makes in places if makes)
    return frozenset(used), frozenset(made)


def _event_places(step: Document) -> Iterator[tuple[Any, Any, bool]]:
    """Yields for each leaked event of a step its holder, its key there, and whether the step makes it."""
    holder = step["args"] if "call" in step and "args" in step else step
    for key in ("after", "wait", "event_wait_list", "event_list"):
        for at, name in enumerate(holder.get(key) or ()):
            if name and name.startswith(LEAKED):
                yield holder[key], at, False
    for key in ("of", "signal", "release", "called", "event"):
        if isinstance(holder.get(key), str) and holder[key].startswith(LEAKED):
            yield holder, key, key == "event" and ("call" not in step or function(step["call"]).enqueues)
    for key in ("user_event", "callback", "result"):
        if step.get(key, "").startswith(LEAKED):
            yield step, key, True


def _share_names(steps: list[Document]) -> None:
    """Renames the leaked events, so that each passes its name on after its last use."""
    last_use = {holder[key]: at for at, step in enumerate(steps) for holder, key, _ in _event_places(step)}
    shared: dict[str, str] = {}
    free: dict[str, list[str]] = {}
    for at, step in enumerate(steps):
        finished: dict[str, str] = {}
        for holder, key, _ in _event_places(step):
            own, noun = holder[key], holder[key].split()[0]
            if own not in shared:
                shared[own] = free[noun].pop() if free.get(noun) else f"{noun} {len(shared)}"
            holder[key] = shared[own]
            if last_use[own] == at:
                finished[shared[own]] = noun
        for name, noun in finished.items():
            free.setdefault(noun, []).append(name)


def _with_own_names(steps: list[Document], names: Names, current: dict[str, str]) -> list[Document]:
    """Returns the steps with a name of its own for each leaked event, as a spec demands."""
    result = []
    for step in steps:
        if any(_event_places(step)):
            step = _copy(step)
            for holder, key, makes in _event_places(step):
                if makes:
                    current[holder[key]] = names.new(holder[key].split()[0].removeprefix(LEAKED))
                holder[key] = current[holder[key]]
        result.append(with_inner_lists(step, lambda inner: _with_own_names(inner, names, current)))
    return result


def _copy(holder: Document) -> Document:
    return {
        key: value.copy() if isinstance(value, list) else _copy(value) if key == "args" else value
        for key, value in holder.items()
    }
