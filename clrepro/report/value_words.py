"""Spells the values in a plan as a person would: data, kernel arguments, expectations and limits."""

import math

from clrepro.analysis.source.facts import KernelParameter
from clrepro.data.types import BYTE, ElementType
from clrepro.data.values import Data, File, Fill, Ramp, Random, Raw
from clrepro.opencl.constants import error_name
from clrepro.plan import ops
from clrepro.plan.listing import spell
from clrepro.report.blocks import code
from clrepro.report.phrases import counted, listed, shortened

_SHOWN_VALUES, _SHOWN_BYTES, _LONGEST_NAME = 8, 16, 60
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL", "float": "f", "double": ""}
_STATUSES = {0: "CL_COMPLETE", 1: "CL_RUNNING", 2: "CL_SUBMITTED"}


def plain_name(variable: str) -> str:
    """Returns a variable's name as the spec has it, which each thread's copy of an object shares."""
    return shortened(variable.partition("@")[0], _LONGEST_NAME)


def literal(value: ops.Bytes, parameter: KernelParameter | None = None) -> str | None:
    """Returns a value as OpenCL C would write it, or None for bytes of an unknown type.

    `parameter` gives such bytes their type, if they are a kernel's argument.
    """
    if value.members:
        return _struct(
            [(name, literal(member) or f"0x{member.content.hex()}") for name, member in value.members]
        )
    if value.type is not BYTE or len(value.content) == 1:
        return _elements(value.type, value.content)
    if parameter is None or parameter.size != len(value.content):
        return None
    if parameter.element:
        return _elements(parameter.element, value.content)
    members = [
        (member.name, _elements(member.element or BYTE, value.content[member.offset :][: member.size]))
        for member in parameter.members
    ]
    return _struct(members) if members else None


def _struct(members: list[tuple[str, str]]) -> str:
    fields = ", ".join(f".{name} = {text}" if name else text for name, text in members)
    return f"{{{shortened(fields, 300)}}}"


def _elements(element: ElementType, content: bytes) -> str:
    """Returns one scalar or vector, or an array of them."""
    if len(content) > element.size:
        starts = range(0, min(len(content), _SHOWN_VALUES * element.size), element.size)
        items = [_elements(element, content[start : start + element.size]) for start in starts]
        return f"{{{', '.join(items)}{', ...' * (len(content) > len(items) * element.size)}}}"
    numbers = element.unpack(content)
    text = _numbers(numbers, element)
    if element.name not in _SUFFIXES or not math.isfinite(numbers[0]):
        return f"({element.name})({text})" if element.lanes > 1 else f"({element.name}){text}"
    return text + ".0" * (element.is_float and text.lstrip("-").isdigit()) + _SUFFIXES[element.name]


def describe_bytes(content: bytes) -> str:
    if not any(content):
        return counted(len(content), "zero byte")
    more = " ..." * (len(content) > _SHOWN_BYTES)
    return f"{counted(len(content), 'byte')}: {content[:_SHOWN_BYTES].hex(' ')}{more}"


def describe_data(data: Data) -> str:
    """Returns a short description of data, with its first values."""
    values = counted(data.count, f"{data.type.name} value")
    match data.source:
        case Raw(content=content) | Fill(element=content) if data.count == 1:
            return f"the {data.type.name} {_numbers(data.type.unpack(content), data.type)}"
        case Raw(content=content):
            first = data.type.unpack(content[: _SHOWN_VALUES * data.type.size])[:_SHOWN_VALUES]
            more = ", ..." if data.count * data.type.lanes > len(first) else ""
            return f"{values} ({_numbers(first, data.type)}{more})"
        case Fill(element=element):
            return f"{values} (all {_numbers(data.type.unpack(element), data.type)})"
        case Ramp(start=start, step=step):
            first = [start + position * step for position in range(min(data.count * data.type.lanes, 3))]
            return f"{values} ({_numbers(first, data.type)}{', ...' * (data.count * data.type.lanes > 3)})"
        case Random(seed=seed, low=low, high=high):
            return f"{values} (random from {low} to {high}, seed {seed})"
        case File(path=path):
            return f"{values} from {code(path)}"


def _numbers(numbers: list[float], element: ElementType) -> str:
    digits = {"e": 4, "f": 7, "d": 15}.get(element.code)  # more would show 0.1 as 0.10000000149
    return ", ".join(f"{number:.{digits}g}" if digits else str(number) for number in numbers)


def expectation(op: ops.Op, known_subject: str = "") -> str:
    """Returns what an operation expects, as words that follow `expect`, or nothing if it is no check.

    `known_subject` has just been named, and so is called "it".
    """
    subject = op.subject if isinstance(op, ops.CheckText | ops.CheckNumber) else ""
    subject = "it" if subject == known_subject else subject
    match op:
        case ops.CheckText():
            text = code(shortened(spell(ops.Text(op.expected)), 200))
            return f"{subject} to {'be' if op.whole else 'contain'} {text}"
        case ops.CheckNumber():
            relation = {"equals": "be", "contains": "contain"}.get(op.relation, f"be {op.relation}")
            is_name = isinstance(op.expected, ops.Variable)
            expected = code(plain_name(spell(op.expected))) if is_name else spell(op.expected)
            return f"{subject} to {relation.replace('_', ' ')} {expected}"
        case ops.Called():
            times = {0: "no call", 1: "one call"}.get(op.times, f"{op.times:,} calls")
            return f"{times} of callback {code(plain_name(op.name))}{_status_words(op)}"
        case ops.Check(expect=ops.FromVariant(name=name)):
            text = f"the values that variant {code(name)} reads"
        case ops.Check(expect=ops.FromAnswers(numbers=numbers)):
            text = code(shortened(", ".join(map(spell, numbers)), 200))
        case ops.Check(expect=Data() as data):
            text = describe_data(data)
        case _:
            return ""
    if not (tolerance := op.tolerance):
        return text
    bounds = [
        (tolerance.abs, "{:g}"),
        (tolerance.rel, "a relative error of {:g}"),
        (tolerance.ulp, "{:g} ulp"),
    ]
    within = [phrase.format(bound) for bound, phrase in bounds if bound]
    within += ["a bound for each value"] * bool(tolerance.each)
    text += f", within {listed(within, 'or')}" * bool(within)
    return text + f", in all but {tolerance.outliers:,} of them" * bool(tolerance.outliers)


def _status_words(called: ops.Called) -> str:
    if called.status is None:
        return ""
    if isinstance(called.status, str):
        return " with a negative status"
    return f" with the status {_STATUSES.get(called.status) or error_name(called.status)}"


def leak_expectation(step: ops.Step) -> str:
    """Returns how much memory a step may take, as words that follow `expect`, or nothing."""
    if step.leak_limit is None:
        return ""
    return f"the process's memory to grow by at most {step.leak_limit:,.10g} bytes a round"


def timed_part(step: ops.Step) -> str:
    loop = step.ops[0]
    return "a typical round" if isinstance(loop, ops.Loop) and loop.count > 1 else f"step {step.number}"


def time_expectation(step: ops.Step) -> str:
    """Returns how long a step may take, as words that follow `expect`, or nothing."""
    if not (timing := step.timing) or timing.at_most is None:
        return ""
    subject = timed_part(step)
    if timing.of or timing.variant:
        other = code(timing.of) if timing.of else f"in variant {code(timing.variant or '')}"
        return f"{subject} to take at most {timing.at_most:g} times as long as {other}"
    return f"{subject} to take at most {timing.at_most:g} s"
