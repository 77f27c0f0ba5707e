"""The first pass. It removes no step, but unties steps from each other so that the later passes can."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from clrepro.reduce.candidate import nested_steps, without_keys
from clrepro.reduce.reduction import Reduction
from clrepro.spec.problems import Document, as_list

_Arguments = dict[str, dict[int, Any]]  # those that are known to be set, by kernel and index


def self_contained_steps(reduction: Reduction) -> None:
    best = reduction.best
    steps = {"steps": _self_contained(best.document["steps"], {})} if "steps" in best.document else {}
    untied = best.document | steps
    # With the closing finish, a crash in a running command needs no other step to wait for it.
    finishing = untied if untied.get("end", True) else without_keys(untied, "end")
    if not reduction.offer(best.with_document(finishing)):
        reduction.offer(best.with_document(untied))


def _set_by(step: Document) -> Iterator[tuple[str, int, Any]]:
    if "set_arg" in step and "returns" not in step:
        yield step["set_arg"], step["index"], step["value"]
    elif "kernel" in step:
        yield from ((step["kernel"], index, value) for index, value in enumerate(step.get("args", ())))


def _self_contained(steps: list[Document], known: _Arguments) -> list[Document]:
    """Gives each launch all its arguments, so that it needs neither `set_arg` nor an earlier launch."""
    result = []
    for step in steps:
        for kernel, index, _ in chain.from_iterable(map(_set_by, nested_steps(step))):
            known.get(kernel, {}).pop(index, None)  # it may differ by round, or by thread
        if "repeat" in step:  # in a thread or a callback, `args` would give the launch another kernel object
            step = step | {"steps": _self_contained(step["steps"], known)}
        for kernel in as_list(step.get("release", [])):
            known.pop(kernel, None)
        for kernel, index, value in _set_by(step):
            known.setdefault(kernel, {})[index] = value
        given = known.get(step.get("kernel", ""))
        if given and len(given) > max(given):
            arguments = {"args": [given[index] for index in range(len(given))]}
            step = {key: step[key] for key in ("id", "kernel") if key in step} | arguments | step | arguments
        result.append(step)
    return result
