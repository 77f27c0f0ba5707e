"""The passes that take threads and callbacks away, and keep the steps inside them."""

from itertools import count

from clrepro.plan.one_thread import one_thread_steps
from clrepro.reduce.candidate import TAG, Candidate, rewritten, without_keys
from clrepro.reduce.flow import Tag
from clrepro.reduce.reduction import Reduction
from clrepro.reduce.steps import minimise
from clrepro.spec.nesting import inner_lists
from clrepro.spec.problems import Document

_LONG = 128  # steps


def one_thread(reduction: Reduction) -> None:
    """Lets the main thread make all the calls. The spec allows that order too, so no value changes."""
    best = reduction.best
    plan = best.spec.plans[None]
    if not plan.is_concurrent or (steps := one_thread_steps(plan, best.document["steps"])) is None:
        return
    numbers = count(max(tag for tag in best.steps if isinstance(tag, int)) + 1)
    document = rewritten(best.document | {"steps": steps}, lambda step: {TAG: next(numbers)} | step)
    reduction.offer(best.with_document(document), keeps_values=True)


def _with_threads(candidate: Candidate, tag: Tag, threads: int) -> Candidate:
    return candidate.changing(lambda step: step | {"threads": threads} if step[TAG] == tag else step)


def _in_turn(step: Document) -> Document:
    """Returns a repeat that runs the steps of the threads one after another."""
    threads, rest = step["threads"], without_keys(step, "threads")
    if isinstance(threads, int):
        return {"repeat": threads} | rest
    return {"repeat": 1} | rest | {"steps": [inner for body in threads for inner in body]}


def fewer_threads(reduction: Reduction) -> None:
    """Turns `threads` steps into repeats, and gives the others fewer threads."""

    def tags() -> list[Tag]:
        return [tag for tag, step in reduction.best.steps.items() if "threads" in step]

    minimise(
        tags,
        lambda chosen: reduction.offer(
            reduction.best.changing(lambda step: _in_turn(step) if step[TAG] in chosen else step),
            keeps_values=True,
        ),
    )
    for tag in tags():
        threads = reduction.best.steps.get(tag, {}).get("threads")
        if isinstance(threads, int):
            fewer = (number for number in (2, 3, 4, 8, 16, 32) if number < threads)
            any(reduction.offer(_with_threads(reduction.best, tag, number)) for number in fewer)
            continue
        for body in reversed(threads or ()):
            reduction.offer(reduction.best.without([step[TAG] for step in body]))


def shorter_threads(reduction: Reduction) -> None:
    """Cuts all long threads short at once, since every run of a long spec has to compile it."""
    for divisor in (64, 8, 2):
        best = reduction.best
        bodies = (body for step in best.steps.values() if "threads" in step for _, body in inner_lists(step))
        ends = [step[TAG] for body in bodies if len(body) >= _LONG for step in body[len(body) // divisor :]]
        if ends and reduction.offer(best.without(ends)):
            return
