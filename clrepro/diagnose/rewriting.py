"""The changes that a spec undergoes on its way to the ticket."""

from collections.abc import Callable, Iterable

from clrepro.isolate.programs import from_source
from clrepro.plan.lowering import all_steps
from clrepro.spec.expectations import without_check
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document, as_list

CONTROL = "unoptimised"
_CAVEAT = "From `diagnose`: "
_NO_OPTIMISATION = "-cl-opt-disable"


def without_keys(document: Document, *keys: str) -> Document:
    return {key: value for key, value in document.items() if key not in keys}


def _with_steps(holder: Document, change: Callable[[Document], Document]) -> Document:
    def changed(steps: list[Document]) -> list[Document]:
        return [with_inner_lists(change(step), changed) for step in steps]

    return holder | {"steps": changed(holder["steps"])}


def without_checks(capture: Document) -> Document:
    """Returns a capture that expects no values, since its own come from the suspect driver."""
    return _with_steps(without_keys(capture, "variants"), lambda step: without_check(step)[0])


def with_errors_as_failures(capture: Document) -> Document | None:
    """Returns a capture that accepts no error which kept a kernel from running, or None if it had none."""
    steps = list(all_steps(capture["steps"]))
    launches = [step for step in steps if "kernel" in step]
    has_launched = not all(map(_has_failed, launches))
    if not any(map(_has_failed, launches if has_launched else steps)):
        return None

    def strict(step: Document) -> Document:
        is_needed = _has_failed(step) and ("kernel" in step or not has_launched)
        return without_keys(step, "returns") if is_needed else step

    return _with_steps(without_checks(capture), strict)


def _has_failed(step: Document) -> bool:
    """Returns whether a captured call failed. What it really returned comes first under `returns`."""
    return str(as_list(step.get("returns", "CL_SUCCESS"))[0]) != "CL_SUCCESS"


def unoptimised_programs(document: Document) -> Document:
    """Returns the declarations of the programs that are built from source, with the optimiser off."""
    programs = {name: from_source(program) for name, program in document.get("programs", {}).items()}
    return {
        name: program | {"options": f"{program.get('options', '')} {_NO_OPTIMISATION}".strip()}
        for name, program in programs.items()
        if program.keys() & {"source", "code", "il"} and _NO_OPTIMISATION not in program.get("options", "")
    }


def control_patch(document: Document) -> Document | None:
    """Returns the variant that switches the optimiser off, or None if no program has one to switch off."""
    patches = {
        name: {"options": program["options"]}
        for name, program in unoptimised_programs(document).items()
        if "binary" not in document["programs"][name]
    }
    return {"control": True, "programs": patches} if patches else None


def with_caveats(document: Document, sentences: Iterable[str]) -> Document:
    """Returns the document with these caveats in place of those of an earlier diagnosis."""
    earlier = [text for text in as_list(document.get("caveats", [])) if not text.startswith(_CAVEAT)]
    caveats = [*(_CAVEAT + sentence for sentence in sentences), *earlier]
    heading = {key: document[key] for key in ("clrepro", "title", "description") if key in document}
    return heading | ({"caveats": caveats} if caveats else {}) | without_keys(document, "caveats")
