"""Adds an experiment's build options to a plan."""

from clrepro.opencl.functions import function
from clrepro.plan.ops import Call, Plan, Text, walk

# clLinkProgram refuses a compiler's options.
_COMPILING_FUNCTIONS = ("clBuildProgram", "clCompileProgram")


def compiling_calls(plan: Plan) -> list[Call]:
    """Returns the calls that take a compiler's options."""
    return [op for _, op in walk(plan.steps) if isinstance(op, Call) and op.function in _COMPILING_FUNCTIONS]


def add_options(plan: Plan, options: str) -> None:
    """Appends options to those of each compiling call, in a plan that nothing else holds yet."""
    for call in compiling_calls(plan):
        position = function(call.function).parameter_names.index("options")
        own = call.args[position]
        start = own.content + b" " if isinstance(own, Text) and own.content else b""
        joined = Text(start + options.encode(errors="surrogateescape"))
        call.args = (*call.args[:position], joined, *call.args[position + 1 :])
