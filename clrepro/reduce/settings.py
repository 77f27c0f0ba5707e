"""The passes that leave the steps in place: fewer options, smaller sizes and simpler data."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from clrepro.data.generate import content
from clrepro.data.types import TYPES
from clrepro.data.values import Data
from clrepro.plan.data import implies_count, read_data
from clrepro.plan.state import Lowering, Target
from clrepro.reduce import values
from clrepro.reduce.candidate import TAG, Candidate, without_keys
from clrepro.reduce.reduction import Reduction
from clrepro.reduce.steps import minimise
from clrepro.spec.expectations import with_holder
from clrepro.spec.problems import Document, Problems, as_list

_OPTION = re.compile(r"""(?:-[DIx]\s+)?(?:"[^"]*"|'[^']*'|\S)+""")
# Without these a driver may rightly give other values, or read another language.
_BINDING = ("-cl-std", "-cl-fp32-correctly", "-cl-opt-disable", "-x")
_OPTIONAL = {"queues": ("profiling", "out_of_order", "with_properties"), "buffers": ("flags",)}
_SIZES = ("global", "count", "int", "uint", "long", "ulong")
_Place = tuple[str, ...]


def _at(document: Document, place: _Place, change: Callable[[Document], Document]) -> Document:
    if not place:
        return change(document)
    return document | {place[0]: _at(document[place[0]], place[1:], change)}


def _options(document: Document) -> Iterator[tuple[_Place, str]]:
    yield from ((("env",), name) for name in document.get("env", ()))
    yield from ((("files",), path) for path in as_list(document.get("files", [])))
    yield from [((), "context")] if isinstance(document.get("context"), dict) else []
    for section, keys in _OPTIONAL.items():
        for name, declared in (document.get(section) or {}).items():
            yield from (((section, name), key) for key in keys if key in (declared or {}))
    for name, program in document.get("programs", {}).items():
        words = _OPTION.findall(program.get("options", ""))
        yield from ((("programs", name), word) for word in words if not word.startswith(_BINDING))


def _without_option(document: Document, place: _Place, option: str) -> Document:
    def without_word(program: Document) -> Document:
        left = " ".join(word for word in _OPTION.findall(program.get("options", "")) if word != option)
        return program | {"options": left} if left else without_keys(program, "options")

    if place == ("files",):
        document = document | {"files": [path for path in as_list(document["files"]) if path != option]}
    else:
        is_word = place[:1] == ("programs",)
        document = _at(
            document, place, without_word if is_word else lambda holder: without_keys(holder, option)
        )
    return without_keys(document, *(key for key in ("env", "files") if not document.get(key)))


def fewer_options(reduction: Reduction) -> None:
    def remove(chosen: Sequence[tuple[_Place, str]]) -> bool:
        document = reduction.best.document
        for place, option in chosen:
            document = _without_option(document, place, option)
        return reduction.offer(reduction.best.with_document(document))

    minimise(lambda: list(dict.fromkeys(_options(reduction.best.document))), remove)


def _buffers(candidate: Candidate) -> dict[str, Document]:
    """Returns the buffers with memory of their own, each with its count spelled out."""
    return {
        name: buffer if "count" in buffer else buffer | {"count": _data_of(candidate, buffer).count}
        for name, buffer in candidate.document.get("buffers", {}).items()
        if "of" not in buffer
    }


def _data_of(candidate: Candidate, buffer: Document) -> Data:
    state = Lowering(candidate.document, candidate.files, Target(), Problems())
    return read_data(state, buffer["data"], TYPES[buffer["type"]], buffer.get("count"))


def _with_buffers(candidate: Candidate, buffers: dict[str, Document]) -> Candidate:
    return (
        candidate.with_document(_at(candidate.document, ("buffers",), lambda all_: all_ | buffers))
        if buffers
        else candidate
    )


def _set_data(reduction: Reduction, is_wanted: Callable[[Any], bool], data: Document) -> None:
    def change(names: Sequence[str]) -> bool:
        buffers = _buffers(reduction.best)
        return reduction.offer(
            _with_buffers(reduction.best, {name: buffers[name] | {"data": data} for name in names})
        )

    minimise(
        lambda: [name for name, buffer in _buffers(reduction.best).items() if is_wanted(buffer.get("data"))],
        change,
    )


def with_defined_contents(candidate: Candidate) -> Candidate:
    undefined = {name: buffer for name, buffer in _buffers(candidate).items() if "data" not in buffer}
    return _with_buffers(
        candidate, {name: buffer | {"data": {"fill": 0}} for name, buffer in undefined.items()}
    )


def defined_contents(reduction: Reduction) -> None:
    """Zeroes the buffers that start undefined, so that writing less to them exposes no garbage."""
    if reduction.has_reference:
        _set_data(reduction, lambda data: data is None, {"fill": 0})


def simpler_data(reduction: Reduction) -> None:
    def is_opaque(data: Any) -> bool:
        return (
            len(data) > 8
            if isinstance(data, list)
            else bool(data and data.keys() & {"file", "hex", "random"})
        )

    for data in ({"fill": 0}, {"start": 0, "step": 1}) if reduction.has_reference else ():
        _set_data(reduction, is_opaque, data)


def _resized(value: Any, old: int, new: int, key: str = "") -> Any:
    """Changes the number where it counts work-items or elements, and where a kernel is given it."""
    if isinstance(value, dict):
        return {
            inner: item if inner in ("steps", "threads") else _resized(item, old, new, inner)
            for inner, item in value.items()
        }
    if isinstance(value, list) and key in ("global", "args"):
        return [_resized(item, old, new, key) for item in value]
    return new if key in _SIZES and value == old else value


def shrunk(candidate: Candidate, old: int, new: int) -> Candidate:
    """Shrinks the launches, buffers and arguments that share a number, since they mostly go together."""

    def change(step: Document) -> Document:
        step = dict(_resized(step, old, new))
        if "local" in step and len(as_list(step["local"])) == len(as_list(step["global"])):
            pairs = zip(as_list(step["local"]), as_list(step["global"]), strict=True)
            # A size may be the name of a query's answer.
            local = [min(pair) if all(isinstance(size, int) for size in pair) else pair[0] for pair in pairs]
            step |= {"local": local if isinstance(step["local"], list) else local[0]}
        return step

    buffers, files = {}, candidate.files
    for name, buffer in _buffers(candidate).items():
        if buffer["count"] == old:
            buffers[name] = buffer | {"count": new}
            if "data" in buffer and implies_count(buffer["data"]):
                with candidate.files.on_disk() as folder:
                    head = content(replace(data := _data_of(candidate, buffer), count=new), folder)
                buffers[name]["data"], files = values.as_data(head[: new * data.type.size], data.type, files)
    checks = values.fixed_checks(candidate, candidate.steps)
    stale = {tag: values.PLACEHOLDER for tag, check in checks.items() if check.count == old}
    resized = _with_buffers(values.with_expected(candidate, stale).changing(change), buffers)
    return replace(resized, files=files)


def with_argument(candidate: Candidate, old: int, new: int) -> Candidate:
    """Changes a number only where a kernel is given it, for buffers that cannot shrink with it."""
    return candidate.changing(
        lambda step: (
            step | {"args": _resized(step["args"], old, new, "args")}
            if {"kernel", "args"} <= step.keys()
            else step
        )
    )


def shared_numbers(candidate: Candidate, with_buffers: bool = True) -> list[int]:
    """Returns the launches' sizes and whole-number arguments, and the buffers' counts, the largest first."""
    launches = [step for step in candidate.steps.values() if "kernel" in step]
    arguments = (value for step in launches for value in step.get("args", ()) if isinstance(value, dict))
    numbers = [
        *(size for step in launches for size in as_list(step.get("global", []))),
        *(argument.get(key) for argument in arguments for key in _SIZES),
        *(buffer["count"] for buffer in _buffers(candidate).values() if with_buffers),
    ]
    return sorted({number for number in numbers if isinstance(number, int)}, reverse=True)


def with_one_work_group(candidate: Candidate) -> Candidate:
    return candidate.changing(
        lambda step: step | {"global": step["local"]} if {"kernel", "local"} <= step.keys() else step
    )


def smaller_sizes(reduction: Reduction) -> None:
    if not reduction.has_reference:
        return
    reduction.offer(with_one_work_group(reduction.best))
    for size in shared_numbers(reduction.best):
        for divisor in (64, 8, 2):
            while (
                size >= divisor
                and size in shared_numbers(reduction.best)
                and reduction.offer(shrunk(reduction.best, size, size // divisor))
            ):
                size //= divisor


def plain_tolerances(reduction: Reduction) -> None:
    """Replaces a bound for each value by the largest of them, which still fits once the values change."""
    largest = {}
    for tag, check in values.fixed_checks(reduction.best, reduction.best.steps).items():
        if check.tolerance and check.tolerance.each:
            bounds = filter(math.isfinite, check.type.unpack(check.tolerance.each))
            largest[tag] = max([check.tolerance.abs or 0, *bounds])

    def change(step: Document) -> Document:
        def with_one_bound(holder: Document) -> Document:
            return holder | {
                "tolerance": without_keys(holder["tolerance"], "each") | {"abs": largest[step[TAG]]}
            }

        return with_holder(step, with_one_bound) if step[TAG] in largest else step

    if largest and reduction.offer(reduction.best.changing(change)):
        reduction.measure_margin()
