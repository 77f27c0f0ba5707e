"""Applies a variant: a JSON merge patch with a few exceptions."""

from typing import Any

from clrepro.errors import suggestion
from clrepro.spec.nesting import inner_lists, with_inner_lists
from clrepro.spec.problems import Document, Problem, Problems, SpecPath

_REPLACED_WHOLE = {"data", "expect", "binary", "device", "time"}
NAMED_SECTIONS = ("programs", "queues", "buffers", "images", "samplers", "host")


def apply_variant(base: Document, name: str, patch: Document, problems: Problems) -> Document:
    """Returns the document with the variant's patch applied."""
    changes = {key: value for key, value in patch.items() if key != "control"}
    by_id = changes.pop("steps") if isinstance(changes.get("steps"), dict) else {}
    document: Document = _merge({key: value for key, value in base.items() if key != "variants"}, changes, ())
    if by_id:
        ids = step_places(document.get("steps"))
        for unknown in (key for key in by_id if key not in ids):
            message = f"no step has the id '{unknown}'{suggestion(unknown, ids)}"
            problems.add(Problem(("variants", name, "steps", unknown), message, on_key=True))
        if ids:
            document["steps"] = _patch_steps(document["steps"], by_id)
    return document


def _merge(target: Any, patch: Any, where: SpecPath) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    holds_names = len(where) == 1 and where[0] in NAMED_SECTIONS  # a buffer may well be called `data`
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif key in _REPLACED_WHOLE and not holds_names:
            merged[key] = value
        else:
            merged[key] = _merge(merged.get(key), value, (*where, key))
    return merged


def _id(step: Any) -> str | None:
    found = step.get("id") if isinstance(step, dict) else None
    return None if found is None else getattr(found, "text", str(found))


def _patch_steps(steps: list[Any], by_id: Document) -> list[Any]:
    result = []
    for step in steps:
        name = _id(step)
        if name is not None and name in by_id:
            # A removed step leaves an empty one, so that the others keep their positions.
            removed = {"repeat": 0, "steps": []}
            step = removed if by_id[name] is None else _merge(step, by_id[name], ("steps", name))
        result.append(with_inner_lists(step, lambda inner: _patch_steps(inner, by_id)))
    return result


def step_places(steps: Any, where: SpecPath = ("steps",)) -> dict[str, SpecPath]:
    """Returns the path of each step that has an id, by that id."""
    places = {}
    for at, step in enumerate(steps if isinstance(steps, list) else ()):
        if (name := _id(step)) is not None:
            places[name] = (*where, at)
        for path, inner in inner_lists(step):
            places |= step_places(inner, (*where, at, *path))
    return places


def place_in_patch(base: Document, name: str, where: SpecPath, ids: dict[str, SpecPath]) -> SpecPath | None:
    """Returns the path in a variant's own text that sets this place of its patched document, if any."""
    patch = base["variants"][name] or {}
    if where[:1] == ("steps",) and isinstance(patch.get("steps"), dict):
        within = [key for key in patch["steps"] if key in ids and where[: len(ids[key])] == ids[key]]
        if not within:
            return None
        step = max(within, key=lambda key: len(ids[key]))
        where = ("steps", step, *where[len(ids[step]) :])
    for part in where:
        if isinstance(patch, dict) and part not in patch:
            return None
        patch = patch[part] if isinstance(patch, dict) else None
    return ("variants", name, *where) if where else None
