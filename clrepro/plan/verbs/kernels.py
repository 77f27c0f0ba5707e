"""kernel, set_arg"""

from clrepro.plan import programs
from clrepro.plan.arguments import set_argument
from clrepro.plan.ops import Array, Variable
from clrepro.plan.state import Lowering
from clrepro.plan.verbs.common import events_of, queue_of, verb
from clrepro.spec.problems import Document, LoweringError, as_list, items_under


@verb("kernel")
def launch(state: Lowering, step: Document) -> None:
    """Sets a kernel's arguments, and launches it."""
    kernel = Variable(step["kernel"])
    try:
        kernel = programs.kernel(state, step["kernel"], "kernel", sets_arguments=bool(step.get("args"))).value
    except LoweringError as mistake:
        state.complain(str(mistake), *mistake.at)
    for index, argument in enumerate(step.get("args", ())):
        try:
            set_argument(state, kernel, index, argument, "args", index)
        except LoweringError as mistake:
            state.complain(str(mistake), *mistake.at)
    queue, events = queue_of(state, step), events_of(state, step)
    dimensions = len(as_list(step["global"]))
    sizes = [_sizes(state, step, key, dimensions) for key in ("offset", "global", "local")]
    state.call("clEnqueueNDRangeKernel", queue, kernel, dimensions, *sizes, *events)


def _sizes(state: Lowering, step: Document, key: str, dimensions: int) -> Array | None:
    if key not in step:
        return None
    sizes = tuple(state.size(size, *at) for size, at in items_under(step, key))
    if len(sizes) != dimensions:
        raise LoweringError(f"'{key}' has {len(sizes)} dimension(s), and 'global' has {dimensions}", key)
    return Array("size_t", sizes)


@verb("set_arg")
def set_one_argument(state: Lowering, step: Document) -> None:
    """Sets one argument of a kernel."""
    kernel = programs.kernel(state, step["set_arg"], "set_arg")
    set_argument(state, kernel.value, step["index"], step["value"], "value")
