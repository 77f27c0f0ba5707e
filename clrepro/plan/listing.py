"""A plan as text, one call a line, for `--dry-run`."""

import json
from collections.abc import Iterable, Iterator

from clrepro.data.types import BYTE
from clrepro.opencl.constants import error_name
from clrepro.plan import ops
from clrepro.terminal import one_line, printable

_INDENT = "    "


def listing(steps: Iterable[ops.Step], indent: str = "") -> Iterator[str]:
    """Yields the lines that show the steps."""
    for step in steps:
        # A spelled-out call is named once, so that each mention of a function is one call.
        label = "call" if step.label.startswith("call:") else step.label
        name = f" ({step.name})" if step.names and step.name != label.rpartition(" ")[2] else ""
        yield f"{indent}# {one_line(f'{step.number}{name}: {label}' if step.number else label)}"
        yield from (indent + one_line(line) for line in _measures(step))
        yield from _lines(step.ops, indent)


def _measures(step: ops.Step) -> Iterator[str]:
    if step.leak_limit is not None:
        yield f"(host) check that a round adds at most {step.leak_limit:g} bytes to the process's memory"
    if timing := step.timing:
        subject = "a typical round" if isinstance(step.ops[0], ops.Loop) else "this step"
        other = f"step {timing.of}" if timing.of else f"in variant '{timing.variant}'"
        unit = f"times as long as {other}" if timing.of or timing.variant else "s"
        limit = f", and check that it takes at most {timing.at_most:g} {unit}" if timing.at_most else ""
        yield f"(host) time {subject}{limit}"


def _lines(operations: Iterable[ops.Op], indent: str) -> Iterator[str]:
    for op in operations:
        if line := _line(op):
            yield indent + printable(line).replace("\n", "\\n")
        match op:
            case ops.Call(on_success=inner) | ops.When(ops=inner):
                yield from _lines(inner, indent + _INDENT)
            case ops.Loop(steps=steps) | ops.Callback(steps=steps):
                yield from listing(steps, indent + _INDENT)
            case ops.Threads(bodies):
                for number, body in enumerate(bodies, 1):
                    yield f"{indent}thread {number} of {len(bodies)}:"
                    yield from listing(body, indent + _INDENT)


def _line(op: ops.Op) -> str | None:
    match op:
        case ops.Call():
            text = f"{op.result} = " if op.result else ""
            text += f"{op.function}({', '.join(map(spell, op.args))})"
            if op.accept != ops.SUCCESS:
                text += f" -> {' or '.join(map(error_name, op.accept))}{', then stop' * op.stop}"
            return text
        case ops.Loop():
            return f"repeat {op.count} times:"
        case ops.Callback() if op.steps:
            return f"whenever the driver calls {op.name}:"
        case ops.Called():
            status = "" if op.status is None else f", with status {op.status}"
            return f"(host) wait for {op.name}, and check for {op.times} call{'s' * (op.times != 1)}{status}"
        case ops.When():
            return f"if {op.name} is {'' if op.is_set else 'not yet '}made:"
        case ops.Store() if not op.is_preparation:
            return f"(host) write {op.data.count} {op.data.type.name} to {spell(op.target)}"
        case ops.CopyRows():
            ends = [spell(op.packed), f"the rows at {spell(op.rows.start)}"]
            return f"(host) copy {' to '.join(ends if op.to_image else ends[::-1])}"
        case ops.Check() if op.expect is not None:
            return (
                f"(host) check {op.count} {op.type.name} at {spell(op.source)}{', at the end' * op.deferred}"
            )
        case ops.CheckText() | ops.CheckNumber():
            return f"(host) check {op.subject}"
    return None


def spell(value: ops.Value) -> str:
    """Returns a value as the listing shows it."""
    match value:
        case None:
            return "NULL"
        case ops.Constant():
            return value.spelling
        case ops.Variable():
            return f"{value.name} + {value.offset}" if value.offset else value.name
        case ops.Text():
            return json.dumps(value.content.decode(errors="replace"), ensure_ascii=False)
        case ops.Bytes() if value.members:
            members = (
                f"{f'.{name} = ' * bool(name)}{spell(member).removeprefix('&')}"
                for name, member in value.members
            )
            return f"&{{{', '.join(members)}}}"
        case ops.Bytes() if value.type is BYTE and len(value.content) != 1:
            return f"&(hex){{{value.content.hex()}}}"
        case ops.Bytes():
            return f"&({value.type.name}){{{', '.join(map(repr, value.type.unpack(value.content)))}}}"
        case ops.Array(items=items) | ops.Struct(fields=items):
            return "{" + ", ".join(map(spell, items)) + "}"
        case ops.Out():
            return "&" + (value.names[0] if len(value.names) == 1 else "{" + ", ".join(value.names) + "}")
        case ops.Notify():
            return "callback"
        case ops.Status():
            return "&status"
    return str(value)
