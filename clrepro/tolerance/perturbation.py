"""Moves a run's floating-point inputs by a few ulp, to show how far rounding can move its results.

Equal values stay equal, so that ties and symmetries survive. Numbers that look deliberate, such as 1, 0.5 or
a count, are left alone, because programs test them for equality and use them as indices.
"""

import re
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clrepro.data import generate
from clrepro.data.recognition import is_moderate, likely_element
from clrepro.data.types import BYTE, ElementType
from clrepro.data.values import Data, File, Fill, Raw
from clrepro.opencl.functions import Action, function
from clrepro.plan import ops

_ULPS = {"e": 1, "f": 32, "d": 32}  # the most by which a value moves
_LITERAL_SHIFT = 2.0**-19  # about as much, as a fraction of a float
_ROUND_BITS = 8  # a number with no more significant bits than this is round
_DATA_COUNT = 64  # this many different round numbers are data, and no table of settings
_FLOAT_LITERAL = re.compile(
    rb"(?<![\w./])((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?=[fF]?(?![\w./]))"
)


def is_round(values: Any) -> Any:
    """Returns which values are small whole numbers, or have only a few significant bits."""
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        leading = np.ldexp(np.frexp(wide)[0], _ROUND_BITS)
        return (leading == np.rint(leading)) | ((wide == np.rint(wide)) & (np.abs(wide) < 2**20))


def perturbed(content: bytes, element: ElementType, seed: int = 0) -> bytes:
    """Returns the values with each float moved by a few ulp. Plain bytes are moved if they look like floats.

    Integers, zeros, denormals, infinities and NaNs stay. Seeds 2n and 2n + 1 move in opposite directions.
    """
    is_guessed = element.scalar in ("uchar", "char")
    element = likely_element(content) if is_guessed else element
    if not element.is_float:
        return content
    values = np.frombuffer(content, f"<{element.code}").copy()
    moves_round = len(np.unique(values[:: len(values) // generate.PIECE | 1])) >= _DATA_COUNT
    limits, most = np.finfo(values.dtype), _ULPS[element.code]
    for at in range(0, len(values), generate.PIECE):
        piece = values[at : at + generate.PIECE]
        bits = piece.view(f"<i{element.scalar_size}")
        with np.errstate(invalid="ignore"):
            is_normal = (np.abs(piece) > 2 * limits.tiny) & (np.abs(piece) < limits.max / 2)
        mixed = generate.splitmix64(seed // 2, np.abs(piece).view(f"<u{element.scalar_size}"))
        steps = ((mixed >> np.uint64(1)) % np.uint64(most // 2 + 1)).astype(int) + (most + 1) // 2
        signs = np.where(mixed & np.uint64(1) == seed % 2, 1, -1)
        # A round number only grows, so that it is still truncated to the same index.
        signs = np.where(is_round(piece), moves_round and element.code != "e", signs)
        is_chosen = is_moderate(piece) if is_guessed else is_normal
        is_chosen &= ~is_round(piece) | (np.abs(piece) < 2.0**15)
        bits += (steps * signs * is_chosen).astype(bits.dtype)
    return values.tobytes()


def with_perturbed_literals(text: bytes, seed: int = 0) -> bytes:
    """Returns source or build options with each decimal floating-point literal moved, unless it is round."""

    def moved(found: re.Match[bytes]) -> bytes:
        value = float(found[0])
        if not 1e-30 < value < 1e30 or is_round(np.float64(value)):
            return found[0]
        sign = 1 if (zlib.crc32(repr(value).encode(), seed // 2) + seed) % 2 else -1
        is_single = text[found.end() : found.end() + 1] in (b"f", b"F") or b"double" not in text
        return repr(value * (1 + sign * _LITERAL_SHIFT * (1 if is_single else 2.0**-29))).encode()

    return _FLOAT_LITERAL.sub(moved, text)


def perturbed_plan(
    plan: ops.Plan, folder: Path, scratch: Path, seed: int = 0, programs: Collection[str] = ()
) -> ops.Plan:
    """Returns the plan with its data and its kernels' arguments perturbed.

    The literals in the sources and options of `programs` are perturbed too, and then the data stays as it is.
    `folder` holds the spec's files, and the changed data goes into `scratch`.
    """
    sources, changed = _source_blocks(plan, programs), dict[tuple[Data, bool], Data]()
    lengths: dict[str, int] = {}

    def changed_data(data: Data, is_source: bool) -> Data:
        if isinstance(data.source, Fill):
            return replace(data, source=Fill(perturbed(data.source.element, data.type, seed)))
        if (data, is_source) not in changed:
            is_numeric = data.type.is_float or data.type.scalar in ("uchar", "char")
            old = new = generate.content(data, folder) if is_numeric else b""
            if old:
                new = with_perturbed_literals(old, seed) if is_source else perturbed(old, data.type, seed)
            changed[data, is_source] = data if new == old else _stored(new, data.type, scratch, len(changed))
        return changed[data, is_source]

    def change(op: ops.Op) -> ops.Op:
        match op:
            case ops.Allocate(data=Data() as data) if op.name in sources:
                data = changed_data(data, True)
                lengths.update({op.name: data.size} if data.size != op.size else {})
                return replace(op, data=data, size=data.size) if data != op.data else op
            case ops.Call() if programs:
                return _with_perturbed_build(op, seed, programs, lengths)
            case _ if programs:
                return op
            case ops.Allocate() if plan.kinds.get(op.name) is ops.VariableKind.PROGRAM_TEXT:
                return op
            case ops.Allocate(data=Data() as data) | ops.Store(data=data):
                return replace(op, data=changed_data(data, False))
            case ops.Call():
                return _with_perturbed_arguments(op, seed)
        return op

    memory = tuple(block for block in map(change, plan.memory) if isinstance(block, ops.Allocate))
    return replace(plan, memory=memory, steps=ops.mapped_steps(plan.steps, change))


def _stored(content: bytes, element: ElementType, scratch: Path, number: int) -> Data:
    count = len(content) // element.size
    if len(content) <= generate.PIECE:
        return Data(element, count, Raw(content))
    (path := scratch.absolute() / f"perturbed-{number}").write_bytes(content)
    return Data(element, count, File(str(path)))


def _source_blocks(plan: ops.Plan, programs: Collection[str]) -> set[str]:
    calls = (op for _, op in ops.walk(plan.steps) if isinstance(op, ops.Call) and op.result in programs)
    strings = (ops.arguments_of(call).get("strings") for call in calls)
    return {variable.name for value in strings for variable in ops.variables_in(value)}


def _with_perturbed_arguments(call: ops.Call, seed: int) -> ops.Call:
    def moved(value: ops.Value) -> ops.Value:
        if not isinstance(value, ops.Bytes):
            return value
        element = likely_element(value.content, 1) if value.type is BYTE else value.type
        return replace(value, content=perturbed(value.content, element, seed))

    takes_values = function(call.function).action in (Action.SET_ARGUMENT, Action.FILL)
    return replace(call, args=tuple(map(moved, call.args))) if takes_values else call


def _with_perturbed_build(
    call: ops.Call, seed: int, programs: Collection[str], lengths: dict[str, int]
) -> ops.Call:
    """Returns the call with the new lengths of its sources, or with perturbed options."""
    arguments = ops.arguments_of(call)
    strings, sizes, options = (arguments.get(name) for name in ("strings", "lengths", "options"))
    if isinstance(strings, ops.Array) and isinstance(sizes, ops.Array):
        items = (
            lengths.get(text.name, size) if isinstance(text, ops.Variable) else size
            for text, size in zip(strings.items, sizes.items, strict=False)
        )
        arguments["lengths"] = replace(sizes, items=tuple(items))
    is_chosen = any(built.name in programs for built in ops.variables_in(arguments.get("program")))
    if isinstance(options, ops.Text) and is_chosen:
        arguments["options"] = ops.Text(with_perturbed_literals(options.content, seed))
    return replace(call, args=tuple(arguments.values()))
