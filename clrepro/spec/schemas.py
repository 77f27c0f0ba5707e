"""The JSON Schemas that ship with clrepro."""

import json
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent


def schema_path(name: str) -> Path:
    """Returns a schema's file. A wheel holds it inside the package, and a checkout beside it."""
    folder = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"
    return folder / f"{name}.schema.json"


@cache
def schema(name: str) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(schema_path(name).read_bytes())
    return loaded


def first_violation(value: Any, name: str) -> str | None:
    """Returns the first way in which JSON that a program wrote breaks the named schema, if any."""
    from jsonschema import Draft7Validator
    from referencing import Registry, Resource

    parts = {f"{part}.schema.json": Resource.from_contents(schema(part)) for part in ("machine", "result")}
    registry: Registry[Any] = Registry().with_resources(parts.items())
    error = next(Draft7Validator(schema(name), registry=registry).iter_errors(value), None)
    return None if error is None else f"at {error.json_path}: {error.message[-200:]}"
