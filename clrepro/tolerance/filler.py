"""Fills the memory that a spec leaves uninitialised, to show which checked values depend on it."""

import json
from typing import Any

import numpy as np

from clrepro.data.types import TYPES, ElementType
from clrepro.limits import GIB
from clrepro.opencl.extensions import USM_ALLOCATORS
from clrepro.plan.lowering import all_steps
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document, as_list

FILLER = 90  # small, in case a kernel takes it for an index
_HARMLESS_VERBS = (
    "create",
    "release",
    "retain",
    "query",
    "write",
    "fill_buffer",
    "read",
    "repeat",
    "threads",
)


def with_filler(document: Document) -> Document:
    """Returns the document with FILLER in the uninitialised buffers and images whose contents matter."""
    steps = _with_filled_calls(document["steps"])
    made = [step["create"] for step in all_steps(steps) if "create" in step]
    queues = document.get("queues", {"queue": None}) or {}
    first_queue = next(iter(queues), None)
    before_queue = set(made[: made.index(first_queue)]) if first_queue in made else set()

    consulted = _consulting_text(document)

    def filled(name: str, declared: Document) -> Document:
        has_no_way_in = "svm" in declared and (name in before_queue or first_queue is None)
        is_huge = "count" in declared and declared["count"] * TYPES[declared.get("type", "uchar")].size > GIB
        if declared.keys() & {"data", "of"} or has_no_way_in or is_huge or name not in consulted:
            return declared
        return declared | {"data": {"fill": FILLER}}

    sections = {
        section: {name: filled(name, declared) for name, declared in document[section].items()}
        for section in ("buffers", "images")
        if document.get(section)
    }
    return document | sections | {"steps": steps}


def _consulting_text(document: Document) -> str:
    """Returns the text of all that may pass a buffer's contents on to a check.

    An application may measure the device's memory by allocating all of it, and filling that takes minutes.
    """
    uses = [
        step
        for step in all_steps(document["steps"])
        if "expect" in step or not any(verb in step for verb in _HARMLESS_VERBS)
    ]
    declarations = [list((document.get(section) or {}).values()) for section in ("buffers", "images")]
    return json.dumps([uses, declarations], ensure_ascii=False)


def _with_filled_calls(steps: list[Document]) -> list[Document]:
    filled = []
    for step in steps:
        makes_buffer = "result" in step and step.get("call") in (
            "clCreateBuffer",
            "clCreateBufferWithProperties",
            *([] if "returns" in step else USM_ALLOCATORS.values()),
        )
        arguments = step.get("args", {}) if makes_buffer else {}
        size = arguments.get("size")
        if "steps" in step or "threads" in step:
            step = with_inner_lists(step, _with_filled_calls)
        elif isinstance(size, int) and size <= GIB and step["call"] in USM_ALLOCATORS.values():
            # There may be no queue yet to fill device memory with, and shared memory can stand in for it.
            is_on_device = step["call"] == USM_ALLOCATORS["usm_device"]
            filled.append(step | {"call": USM_ALLOCATORS["usm_shared"]} if is_on_device else step)
            step = {"store": step["result"], "data": {"fill": FILLER}}
        elif isinstance(size, int) and size <= GIB and "host_ptr" not in arguments:
            flags = [*as_list(arguments.get("flags", [])), "CL_MEM_COPY_HOST_PTR"]
            memory = {"count": size, "data": {"fill": FILLER}}
            step = step | {"args": arguments | {"flags": flags, "host_ptr": memory}}
        filled.append(step)
    return filled


def written_part(reference: bytes, filled: bytes, element: ElementType) -> range:
    """Returns the longest run of elements that were written, judged by a run with filler and one without."""

    def holds_filler(content: bytes) -> Any:
        values = np.frombuffer(content, f"<{element.code}")
        in_bytes = np.frombuffer(bytes([FILLER]) * element.scalar_size, values.dtype)
        is_filler = (values == FILLER) | (values == in_bytes)
        return is_filler.reshape(-1, element.stored_lanes)[:, : element.lanes]

    unwritten = (holds_filler(filled) & ~holds_filler(reference)).any(axis=1)
    edges = np.concatenate(([-1], np.flatnonzero(unwritten), [len(unwritten)]))
    longest = int(np.argmax(np.diff(edges)))
    return range(int(edges[longest]) + 1, int(edges[longest + 1]))
