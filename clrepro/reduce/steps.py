"""The passes that take steps, objects and orderings away."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from clrepro.errors import InputError
from clrepro.reduce.candidate import TAG, Candidate, is_group, without_keys, without_references
from clrepro.reduce.flow import Tag
from clrepro.reduce.measurements import comparisons, twin_steps
from clrepro.reduce.reduction import Reduction
from clrepro.reduce.values import unexpecting
from clrepro.results.verdict import Symptom
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document

Item = TypeVar("Item")


def minimise(items: Callable[[], Sequence[Item]], remove: Callable[[Sequence[Item]], bool]) -> None:
    """Removes items by delta debugging, from the back. `items` gives those that are left."""
    size = len(items())
    while size:
        untried = list(items())
        while untried:
            untried, chunk = untried[:-size], untried[-size:]
            if remove(chunk):
                left = set(items())
                untried = [item for item in untried if item in left]
        size = 0 if size == 1 else (min(size, len(items())) + 1) // 2


def _removable(candidate: Candidate, needed: Collection[Tag]) -> list[Tag]:
    """Returns the steps that may go. A repeat or `threads` is none, since it goes with its last step."""
    return [tag for tag, step in candidate.steps.items() if tag not in needed and not is_group(step)]


def _unused(candidate: Candidate, anchors: Collection[Tag]) -> list[Tag]:
    used = candidate.flow.cone([*candidate.steps, *anchors])
    return [tag for tag in candidate.declared.values() if tag not in used]


def _sliced(reduction: Reduction, seeds: Collection[Tag]) -> Candidate:
    """Returns what the seeds depend on, with the steps that keep it in order. This runs nothing."""
    current = reduction.best
    needed = current.flow.cone(seeds)

    def remove(tags: Sequence[Tag]) -> bool:
        nonlocal current
        smaller = current.without(tags)
        if is_harmless := reduction.is_harmless(smaller):
            current = smaller
        return is_harmless

    minimise(lambda: _removable(current, needed), remove)
    return current


def unlaunched_programs(reduction: Reduction) -> None:
    """Drops all the programs that no launch needs at once, since every later run would build them."""
    best = reduction.best
    needed = best.flow.cone([*best.flow.launches, *reduction.anchors, *filter(None, [best.target])])
    programs = (("programs", name) for name in best.document.get("programs", ()))
    if unlaunched := [tag for tag in programs if tag not in needed]:
        reduction.offer(best.without(unlaunched))


def slicing(reduction: Reduction) -> None:
    """Tries ever wider guesses at what matters. A hang or a crash may come from any command still running."""
    best, flow = reduction.best, reduction.best.flow
    seeds = reduction.anchors | ({best.target} if best.target else set())
    guesses = [seeds]
    if reduction.signature.symptom in ("hang", "crash"):
        awaited = [tag for tag in best.steps if tag in flow.awaited & flow.launches]
        guesses += [seeds | set(awaited[-1:]), seeds | flow.awaited, seeds | flow.running]
    order = list(best.steps)
    guesses += [seeds | set(order[: order.index(best.target)])] if best.target in order else []
    for guess in dict.fromkeys(map(frozenset, guesses)):
        sliced = _sliced(reduction, guess)
        if reduction.offer(sliced.without(_unused(sliced, seeds))):
            return
    reduction.offer(sliced)  # the bug may need objects that nothing uses


def fewer_steps(reduction: Reduction) -> None:
    """Removes each step with those that read what it wrote, so that no value changes."""
    minimise(
        lambda: _removable(reduction.best, reduction.best.flow.cone(reduction.anchors)),
        lambda tags: reduction.offer(reduction.best.without(tags)),
    )


def fewer_producers(reduction: Reduction) -> None:
    """Removes steps whose results are still read. The good driver says what is then to be expected."""
    if reduction.has_reference:
        minimise(
            lambda: _removable(
                reduction.best, reduction.best.flow.cone(reduction.anchors, with_values=False)
            ),
            lambda tags: reduction.offer(reduction.best.without(tags, with_values=False)),
        )


def fewer_objects(reduction: Reduction) -> None:
    minimise(
        lambda: _unused(reduction.best, reduction.anchors),
        lambda tags: reduction.offer(reduction.best.without(tags)),
    )


def _unrolled(steps: list[Document], measured: Collection[Tag]) -> list[Document]:
    """Returns the steps with each plain repeat of one round replaced by its body."""
    result: list[Document] = []
    for step in (with_inner_lists(step, lambda inner: _unrolled(inner, measured)) for step in steps):
        is_plain = (
            step.get("repeat") == 1 and not step.keys() & {"timeout", "time"} and step[TAG] not in measured
        )
        result += step["steps"] if is_plain else [step]
    return result


def fewer_rounds(reduction: Reduction) -> None:
    """Shortens each loop. Twin loops in a timed step and in its reference shrink together."""

    def offer(tag: Tag, rounds: int) -> bool:
        tags = {tag, dict(twin_steps(reduction.best)).get(tag)}
        candidate = reduction.best.changing(
            lambda step: step | {"repeat": rounds} if step[TAG] in tags else step
        )
        return reduction.offer(candidate)

    for tag in [tag for tag, step in reduction.best.steps.items() if step.get("repeat", 1) > 1]:
        too_few, enough = 1, int(reduction.best.steps[tag]["repeat"])
        if offer(tag, 1):
            continue
        while enough - too_few > max(1, enough // 16):  # the exact number is not worth more replays
            middle = min(too_few * 4, (too_few + enough) // 2)
            too_few, enough = (too_few, middle) if offer(tag, middle) else (middle, enough)
    best = reduction.best
    references = {reference[TAG] for _, reference in comparisons(best)}
    reduction.offer(
        best.with_document(with_inner_lists(best.document, lambda steps: _unrolled(steps, references)))
    )


def fewer_twin_steps(reduction: Reduction) -> None:
    """Removes a step from a timed step and from its reference together."""
    minimise(
        lambda: twin_steps(reduction.best),
        lambda pairs: reduction.offer(reduction.best.without([tag for pair in pairs for tag in pair])),
    )


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key in ("steps", "threads", "kernel") else _renamed(item, names)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value


def fewer_queues(reduction: Reduction) -> None:
    """Moves the work of other queues to the first."""

    def queues() -> list[str]:
        return list(reduction.best.document.get("queues") or ())

    def merge(names: Sequence[str]) -> bool:
        best, first = reduction.best, queues()[0]

        def move(step: Document) -> Document | None:
            only_tidies = best.flow.mentions.get(step[TAG], {}).keys() & {*names} and "release" in step
            return (
                without_references(step, names)
                if only_tidies
                else _renamed(step, dict.fromkeys(names, first))
            )

        moved = best.changing(move)
        with suppress(InputError):
            return reduction.offer(moved.without([("queues", name) for name in names]))
        return False

    minimise(lambda: queues()[1:], merge)


def fewer_waits(reduction: Reduction) -> None:
    """Shortens wait lists, and the lists of what a step finishes or releases."""

    def entries() -> list[tuple[Tag, str]]:
        best = reduction.best
        return [(tag, name) for tag in best.steps for name in best.flow.mentions.get(tag, ())]

    def remove(chosen: Sequence[tuple[Tag, str]]) -> bool:
        names: dict[Tag, set[str]] = {}
        for tag, name in chosen:
            names.setdefault(tag, set()).add(name)
        return reduction.offer(
            reduction.best.changing(
                lambda step: without_references(step, names[step[TAG]]) if step[TAG] in names else step
            )
        )

    minimise(entries, remove)


def plainer_steps(reduction: Reduction) -> None:
    """Drops the events that nothing waits for, and the checks and measurements that are not the bug."""

    def edits() -> Iterator[tuple[Tag, str]]:
        best = reduction.best
        named = {tag for names in best.flow.mentions.values() for makers in names.values() for tag in makers}
        for tag, step in best.steps.items():
            # A loop with `leak` cannot lose the release of an event before it loses the event.
            if "event" in step and (tag not in named or reduction.signature.symptom == Symptom.LEAK):
                yield tag, "event"
            if tag in best.flow.plain_counts and "times" in step:
                yield tag, "times"  # then it follows the loop around its callback
            if tag != best.target:
                yield from ((tag, key) for key in ("time", "leak") if key in step)
                yield from [(tag, "expect")] if unexpecting(step) != step else []

    def remove(chosen: Sequence[tuple[Tag, str]]) -> bool:
        best, wanted = reduction.best, set(chosen)

        def change(step: Document) -> Document | None:
            step = unexpecting(step) if (step[TAG], "expect") in wanted else step
            step = without_keys(
                step, *(key for key in step if key != "expect" and (step[TAG], key) in wanted)
            )
            mentions = best.flow.mentions.get(step[TAG], {}).items()
            lost = [name for name, makers in mentions if any((maker, "event") in wanted for maker in makers)]
            return without_references(step, lost) if lost else step

        return reduction.offer(best.changing(change))

    minimise(lambda: list(edits()), remove)
