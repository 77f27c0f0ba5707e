"""query"""

from functools import cache

from clrepro.opencl.constants import ANSWERS, GROUPS
from clrepro.opencl.functions import Action, Function, Role, function, function_names, names_with
from clrepro.plan.answers import answer, find_handle
from clrepro.plan.constants import constant
from clrepro.plan.ops import Value, Variable
from clrepro.plan.state import ADDRESS, Lowering, noun
from clrepro.plan.verbs.common import verb
from clrepro.spec.problems import Document, LoweringError

_QUERIES = names_with(Action.QUERY)
_IMPLIED = {"cl_platform_id": "platform", "cl_device_id": "device", "cl_context": "context"}


@cache
def _asked_by(query: str) -> Function:
    """Returns the function that answers the query."""
    getters = (function(name) for name in function_names() if name in _QUERIES)
    return next(
        getter
        for getter in getters
        if Role.QUERY in getter.by_role and query in GROUPS[getter.by_role[Role.QUERY].ctype]
    )


@verb("query")
def query(state: Lowering, step: Document) -> None:
    """Asks the driver one question, and checks or names the answer."""
    name = step["query"]
    getter = _asked_by(name)
    is_about_address = Role.ADDRESS in getter.by_role
    ctype = ADDRESS if is_about_address else getter.parameters[0].ctype
    if "of" not in step and ctype not in _IMPLIED:
        raise LoweringError(f"{name} needs 'of', with the {noun(ctype)} to ask about")
    takes_index = Role.INDEX in getter.by_role
    if takes_index != ("index" in step):
        raise LoweringError(f"{name} {'needs the argument as' if takes_index else 'takes no'} 'index'")
    if getter.position("input_value") is not None:
        raise LoweringError(f"{name} takes an input; use 'call: {getter.name}'", "query")
    leading: list[Value] = [find_handle(state, step.get("of") or _IMPLIED[ctype], ctype, "of").value]
    if is_about_address:
        leading.insert(0, state.context())
    elif getter.parameters[1].role is not Role.QUERY:
        leading.append(step["index"] if takes_index else Variable("device"))
    room = answer(state, name, ANSWERS[name], step)
    state.call(getter.name, *leading, constant(name), room.size, room.pointer, room.length)
    state.ops += room.checks
