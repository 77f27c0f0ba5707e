"""Says in plain words what a step of a plan does. It reads calls, never verbs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from clrepro.analysis.source.facts import KernelParameter
from clrepro.data.values import File, Fill
from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import LAUNCHES, Action, Role, function
from clrepro.opencl.types import STRUCTS
from clrepro.plan import ops
from clrepro.plan.listing import spell
from clrepro.report.blocks import code, unmarked
from clrepro.report.call_phrases import PHRASES, filled
from clrepro.report.phrases import counted, listed, shortened
from clrepro.report.value_words import (
    describe_bytes,
    describe_data,
    expectation,
    leak_expectation,
    literal,
    plain_name,
    time_expectation,
    timed_part,
)

_ZERO_MATTERS = ("arg_index", "size", "execution_status", "command_exec_callback_type", "value")
_EXTENTS = ("global_work_size", "local_work_size", "region")
_DEFAULT_QUEUE = "queue"


class Narrator:
    def __init__(self, plan: ops.Plan, parameters: Mapping[str, Sequence[KernelParameter]]) -> None:
        """`parameters` are those of some of the plan's kernel objects, by their variables."""
        self._contents = {block.name: block.data for block in plan.memory}
        self._kinds, self._parameters = plan.kinds, parameters
        self._several_queues = list(plan.variables.values()).count("cl_command_queue") > 1
        functions = {
            op.result: _text_of(ops.arguments_of(op).get("kernel_name"))
            for _, op in ops.walk(plan.steps)
            if isinstance(op, ops.Call) and op.result and self._is_implied(op.result)
        }
        # A kernel without a name of its own goes by its function's, unless two programs have that function.
        namesakes = Counter(dict(zip(map(plain_name, functions), functions.values(), strict=True)).values())
        self._functions = {variable: name for variable, name in functions.items() if namesakes[name] == 1}

    def sentence(self, step: ops.Step) -> str:
        """Returns a sentence that says what the step does. It ends in a colon if steps inside it follow."""
        clauses = [*self._clauses(step), *_measures(step)]
        has_commas = any("," in re.sub(r"\([^)]*\)|\d,\d", "", clause) for clause in clauses[:-1])
        text = listed(clauses, "and")
        if has_commas:
            text = "; ".join(clauses) if len(clauses) > 2 else ", and ".join(clauses)
        text = shortened(text, 700) or step.label
        first = step.ops[0]
        ending = ":" if ops.inner_steps(first) else "."
        if isinstance(first, ops.Callback) and first.steps:
            ending = ". Inside it, on the driver's thread:"
        return f"{text[:1].upper()}{text[1:]}{ending}"

    def _clauses(self, step: ops.Step) -> Iterator[str]:
        operations = list(ops.flatten(step.ops))
        calls = [op for op in operations if isinstance(op, ops.Call)]
        if len(calls) > 1 and (verb := _shared_verb(calls)):
            yield f"{verb} {listed([self._value(call.args[0]) for call in calls[:64]])}"
            return
        launches = any(call.function in LAUNCHES for call in calls)
        arguments: list[str] = []
        made = None  # by the call before, so that the next can call it "it"
        for op in operations:
            match op:
                case ops.Call() if launches and op.accept == ops.SUCCESS and op.function not in LAUNCHES:
                    if function(op.function).action is Action.SET_ARGUMENT:
                        arguments.append(unmarked(self._argument(op, in_list=True)))
                case ops.Call() if (
                    len(calls) > 1 and self._is_implied(op.result) and op.accept == ops.SUCCESS
                ):
                    pass
                case ops.Call():
                    yield self._call(op, arguments, made)
                    made = op.result
                case ops.Loop() if op.count > 1 or not step.timing:
                    yield f"repeat {counted(op.count, 'time')}"
                case ops.Threads():
                    threads = counted(len(op.bodies), "thread")
                    yield f"on each of {threads} at once" if op.are_copies else f"run {threads} at once"
                case ops.Allocate():
                    self._contents[op.name] = op.data
                case ops.Store() if op.data.source != Fill(bytes([ops.POISON])):
                    yield f"store {describe_data(op.data)} in {self._value(op.target)}"
                case ops.CopyRows():
                    way = "that into" if op.to_image else "out"
                    yield f"copy {way} the rows of pixels at {self._value(op.rows.start)}"
                case ops.Check() if len(operations) == 1 and (expected := expectation(op)):
                    yield f"expect {self._value(op.source)} to hold {expected}"
                case _ if expected := expectation(op, self._query_of(calls)):
                    yield f"expect {expected}"

    @staticmethod
    def _query_of(calls: list[ops.Call]) -> str:
        """Returns what the step's last call asks for, or nothing if it is no query."""
        called = function(calls[-1].function) if calls else None
        query = ops.arguments_of(calls[-1]).get(called.name_of(Role.QUERY)) if called else None
        return "" if query is None else spell(query)

    def _is_implied(self, variable: str | None) -> bool:
        return self._kinds.get(variable or "") is ops.VariableKind.IMPLIED_KERNEL

    def _call(self, call: ops.Call, arguments: list[str], made: str | None) -> str:
        fields, given = self._fields(call, arguments), ops.arguments_of(call)
        called = function(call.function)
        if made and given.get("program") == ops.Variable(made):
            fields["program"] = "it"
        if phrase := PHRASES.get(called.records or call.function):
            text = filled(phrase, fields)
            if called.records:
                text = f"record a command in {fields['command_buffer']} to {text}"
                text += filled("[, after {sync_point_wait_list}][, as sync point {sync_point}]", fields)
            elif called.enqueues:
                text += filled(f"[{',' * (call.function in LAUNCHES)} on {{which_queue}}]", fields)
                text += filled("[, after {event_wait_list}][, as event {event}]", fields)
                if Role.BLOCKING in called.by_role and not fields[called.name_of(Role.BLOCKING)]:
                    text += ", without blocking"
        elif called.action in (Action.RETAIN, Action.RELEASE) and len(call.args) == 1:
            text = f"{called.action} {self._value(call.args[0])}"
        elif called.action is Action.QUERY and (query := fields.get(called.name_of(Role.QUERY))):
            asked = [called.name_of(role) for role in (Role.QUERY, Role.ANSWER, Role.ANSWER_SIZE)]
            subject, *others = (name for name in given if name not in (*asked, "param_value_size"))
            inputs = ", ".join(
                f"{name} = {fields[name]}" for name in others if fields[name] and name != "device"
            )
            text = f"ask {call.function} for {query} of {fields[subject] or 'NULL'}"
            text += f" ({inputs})" * bool(inputs)
            if isinstance(given.get(asked[1]), ops.Out) and fields[asked[1]]:
                text += f", as {fields[asked[1]]}"
        else:
            fields |= {name: f"{{{fields[name]}}}" for name in given if isinstance(given[name], ops.Struct)}
            named = [f"{name} = {fields[name]}" for name in given if fields[name] and name != "errcode_ret"]
            text = f"call {call.function}({', '.join(named)}){filled('[ to make {result}]', fields)}"
        if call.accept != ops.SUCCESS:
            text += f", which should return {' or '.join(map(error_name, call.accept))}"
        return text

    def _fields(self, call: ops.Call, arguments: list[str]) -> dict[str, str]:
        given = ops.arguments_of(call)
        fields = {
            name: "" if _is_nothing(value) and name not in _ZERO_MATTERS else self._value(value)
            for name, value in given.items()
        }
        for name, value in given.items():
            if name in _EXTENTS and isinstance(value, ops.Array):
                fields[name] = " x ".join(map(self._value, value.items))
        usual = ("", "CL_MEM_READ_WRITE", "CL_MEM_COPY_HOST_PTR")
        flags = [flag for flag in fields.get("flags", "").split(" | ") if flag not in usual]
        result = self._name(call.result) if call.result and self._kinds[call.result].is_named else ""
        kernel = unmarked(fields.get("kernel", ""))
        if "kernel_name" in given:
            fields["kernel_name"] = code(plain_name(_text_of(given["kernel_name"])))
        return fields | {
            "result": result,
            "own_name": "" if self._is_implied(call.result) else result,
            "queue_name": result * (self._several_queues or call.result != _DEFAULT_QUEUE),
            "which_queue": (fields.get("command_queue") or fields.get("queues", "")) * self._several_queues,
            "launch": code(f"{kernel}({', '.join(arguments)})" if arguments else kernel),
            "argument": self._argument(call) if "arg_value" in given else "",
            "unusual_flags": " | ".join(flags),
        }

    def _argument(self, call: ops.Call, in_list: bool = False) -> str:
        """Returns the value that a call gives a kernel's argument. Inside a launch, words stand in <>."""
        given = ops.arguments_of(call)
        kernel, index, value = given["kernel"], given["arg_index"], given["arg_value"]
        if isinstance(value, ops.Bytes):
            parameters = self._parameters.get(kernel.name, ()) if isinstance(kernel, ops.Variable) else ()
            parameter = next((declared for at, declared in enumerate(parameters) if at == index), None)
            if text := literal(value, parameter):
                return code(text)
            words = describe_bytes(value.content)
        elif value is None and given.get("arg_size"):
            words = f"{unmarked(self._value(given['arg_size']))} bytes of local memory"
        else:
            return self._value(value)
        return f"<{words}>" if in_list else words

    def _name(self, variable: str) -> str:
        return code(plain_name(self._functions.get(variable) or variable))

    def _value(self, value: ops.Value) -> str:
        match value:
            case ops.Variable() if self._kinds[value.name].is_named:
                return self._name(value.name) + f" + {value.offset}" * bool(value.offset)
            case ops.Variable():
                kind, data = self._kinds[value.name], self._contents.get(value.name)
                if data and kind is ops.VariableKind.PROGRAM_TEXT:
                    return code(data.source.path) if isinstance(data.source, File) else "source"
                if kind is ops.VariableKind.MAPPING:
                    return "the mapped memory"
                return describe_data(data) if data else "host memory"
            case ops.Array():
                items = ", ".join(map(self._value, value.items[:64]))
                return f"({items})" if value.ctype == "size_t" and len(value.items) > 1 else items
            case ops.Bytes():
                return code(text) if (text := literal(value)) else describe_bytes(value.content)
            case ops.Out():
                return ", ".join(self._name(name) for name in value.names if self._kinds[name].is_named)
            case ops.Text():
                return code(shortened(_text_of(value), 300)) if value.content.strip() else ""
            case ops.Struct():
                members = zip(STRUCTS[value.ctype], value.fields, strict=True)
                return ", ".join(
                    self._value(member)
                    if isinstance(member, ops.Constant)
                    else f"{name.removeprefix('image_').replace('_', ' ')} {self._value(member)}"
                    for name, member in members
                    if not _is_nothing(member)
                )
        return shortened(spell(value), 300)


def _shared_verb(calls: list[ops.Call]) -> str:
    """Returns the words for a step that finishes, flushes or releases several objects, or else nothing."""
    actions = {function(call.function).action for call in calls}
    if len(actions) > 1 or any(len(call.args) > 1 or call.accept != ops.SUCCESS for call in calls):
        return ""
    if actions <= {Action.FINISH, Action.FLUSH}:
        return f"call {calls[0].function} on"
    return str(actions.pop()) if actions <= {Action.RETAIN, Action.RELEASE} else ""


def _measures(step: ops.Step) -> Iterator[str]:
    yield from (f"expect {limit}" for limit in (leak_expectation(step), time_expectation(step)) if limit)
    if step.timing and step.timing.at_most is None:
        yield f"time {timed_part(step)} as {code(step.timing.key)}"


def _text_of(value: ops.Value) -> str:
    return value.content.decode(errors="replace") if isinstance(value, ops.Text) else spell(value)


def _is_nothing(value: ops.Value) -> bool:
    if isinstance(value, ops.Array) and value.ctype == "size_t" and len(value.items) > 1:
        return all(item == 0 for item in value.items)
    return value is None or value == 0 or (isinstance(value, ops.Constant) and value.value == 0)
