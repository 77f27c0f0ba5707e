"""Finds the steps inside a step: those of a repeat, of a callback or of threads."""

from collections.abc import Callable, Iterator
from typing import Any

from clrepro.spec.problems import SpecPath


def inner_lists(step: Any) -> Iterator[tuple[SpecPath, list[Any]]]:
    """Yields each list of steps inside a step, with its path from that step."""
    if not isinstance(step, dict):
        return
    if isinstance(step.get("steps"), list):
        yield ("steps",), step["steps"]
    if isinstance(step.get("threads"), list):
        yield from (
            (("threads", at), body) for at, body in enumerate(step["threads"]) if isinstance(body, list)
        )


def with_inner_lists(step: Any, change: Callable[[list[Any]], list[Any]]) -> Any:
    """Returns the step with a change made to each list of steps inside it."""
    if isinstance(step, dict) and isinstance(step.get("steps"), list):
        step = step | {"steps": change(step["steps"])}
    if isinstance(step, dict) and isinstance(step.get("threads"), list):
        step = step | {
            "threads": [change(body) if isinstance(body, list) else body for body in step["threads"]]
        }
    return step
