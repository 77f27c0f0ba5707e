"""create, build, release"""

from clrepro.errors import suggestion
from clrepro.opencl.extensions import function_for
from clrepro.opencl.types import HANDLES
from clrepro.plan import objects, programs
from clrepro.plan.state import ADDRESS, Lowering, Object
from clrepro.plan.verbs.common import verb
from clrepro.spec.problems import Document, LoweringError, SpecPath, describe_value, items_under

_RELEASABLE = (*(ctype for ctype in HANDLES if ctype != "cl_platform_id"), ADDRESS)


@verb("create")
def create(state: Lowering, step: Document) -> None:
    """Makes a declared object, or a kernel, at this point."""
    name = step["create"]
    if "." in name and name not in state.declared:
        programs.kernel(state, name, "create")
        return
    known = [key for key, (section, _) in state.declared.items() if section.key != "host"]
    if name not in known:
        raise LoweringError(
            f"no object is declared as {describe_value(name)}{suggestion(name, known)}", "create"
        )
    objects.make(state, name)


@verb("build")
def build(state: Lowering, step: Document) -> None:
    """Builds a declared program at this point."""
    name, declared = step["build"], state.document.get("programs", {})
    if name not in declared:
        raise LoweringError(
            f"no program is declared as {describe_value(name)}{suggestion(name, declared)}", "build"
        )
    program = state.objects[name]
    if program.broken:
        state.tainted = True
        return
    if program.on_demand:
        state.on_first_use(program, lambda: programs.create(state, name))
    state.find(name, ("cl_program",), "build")
    here, state.where = state.where, ("programs", name)
    programs.build(state, name)
    state.where = here


@verb("release")
def release(state: Lowering, step: Document) -> None:
    for name, at in items_under(step, "release"):
        held = _kernel_in_use(state, name, at) or state.find(name, _RELEASABLE, *at)
        if held.svm:
            state.call(function_for(held.usm, "clSVMFree"), state.context(), held.value)
        elif held.ctype == ADDRESS:
            raise LoweringError(f"'{name}' is host memory or a mapping, which is not released", *at)
        elif held.ctype in HANDLES:
            state.call(f"clRelease{HANDLES[held.ctype]}", held.value)
        state.count_reference(held, -1)


def _kernel_in_use(state: Lowering, name: str, at: SpecPath) -> Object | None:
    if name in state.objects:
        return None
    kernels = [state.objects.get(f"{program}.{name}") for program in state.programs]
    found = [kernel for kernel in kernels if kernel and kernel.ctype == "cl_kernel"]
    if len(found) > 1:
        raise LoweringError(f"say whose kernel this is, as in '{found[0].name}'", *at)
    return state.find(found[0].name, ("cl_kernel",), *at) if found else None
