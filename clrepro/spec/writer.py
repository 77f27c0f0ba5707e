"""Writes documents that programs made as specs that people can read and edit."""

import json
import math
import pickle
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from clrepro.spec.draft import SPEC_NAME
from clrepro.spec.problems import Document
from clrepro.spec.variants import NAMED_SECTIONS
from clrepro.spec.yaml_text import resolve

STEPS_NAME = "steps.jsonl"
MOST_YAML_STEPS = 5_000
_WIDTH = 110
_UNICODE_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # only an escape keeps these as they are
_TAG = "tag:yaml.org,2002:"


def write_spec(document: Document, folder: Path, comment: str = "") -> Path:
    """Writes `spec.yaml`, and beside it the steps as JSON Lines if they are very many."""
    steps = document.get("steps")
    if isinstance(steps, list) and len(steps) > MOST_YAML_STEPS:
        with (folder / STEPS_NAME).open("w", encoding="utf-8", newline="\n") as stream:
            stream.writelines(json.dumps(step) + "\n" for step in steps)
        document = {**document, "steps": STEPS_NAME}
    (folder / SPEC_NAME).write_bytes(spec_text(document, comment).encode())
    return folder / SPEC_NAME


def spec_text(document: Document, comment: str = "") -> str:
    """Returns the document as YAML that reads back as an equal document."""
    heading = "".join(f"# {line}".rstrip() + "\n" for line in comment.splitlines())
    return heading + "".join(_section_text(key, value) for key, value in document.items())


def _section_text(key: str, value: Any) -> str:
    if key == "steps" and isinstance(value, list) and value:
        return "steps:\n" + "".join(_step_text(pickle.dumps(step)) for step in value)
    return _block_text({key: value})


@lru_cache(maxsize=MOST_YAML_STEPS)
def _step_text(pickled_step: bytes) -> str:
    """Returns one step's lines. PyYAML is slow, and steps recur within a spec and between its versions."""
    return _block_text({"steps": [pickle.loads(pickled_step)]}).removeprefix("steps:\n")


def _block_text(mapping: Document) -> str:
    text: str = yaml.serialize(
        _node(mapping, 0, block=True), Dumper=_Dumper, width=_WIDTH, allow_unicode=True
    )
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text  # more of the document follows


def flow_text(value: Any) -> str:
    """Returns a value as YAML on one line."""
    node = yaml.SequenceNode(_TAG + "seq", [_node(value, 0)], flow_style=True)
    text: str = yaml.serialize(node, Dumper=_Dumper, width=2**30, allow_unicode=True)
    return text.strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    """Quotes what our YAML 1.2 reader, not PyYAML's, would take for something other than text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode:
            return _TAG + ("map" if kind is yaml.MappingNode else "seq")
        return _TAG + ("str" if not implicit[0] or type(resolve(value)) is str else "plain")

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _node(value: Any, depth: int, block: bool = False) -> yaml.Node:
    if isinstance(value, str):
        style = '"' if _UNICODE_LINE_BREAKS.search(value) else "|" if "\n" in value else None
        return yaml.ScalarNode(_TAG + "str", value, style=style)
    if isinstance(value, float) and not math.isfinite(value):
        return _node(str(float(value)), depth)
    if not isinstance(value, dict | list | tuple):
        return yaml.ScalarNode(_TAG + "plain", getattr(value, "text", None) or json.dumps(value))
    items = value.values() if isinstance(value, dict) else value
    numbers = not isinstance(value, dict) and all(isinstance(item, int | float) for item in items)
    text = repr(value)
    has_steps = isinstance(value, dict) and ("steps" in value or "threads" in value)
    flow = numbers or not (block or has_steps or "\\n" in text or len(text) + 2 * depth > _WIDTH + 10)
    if not isinstance(value, dict):
        return yaml.SequenceNode(_TAG + "seq", [_node(item, depth + 1) for item in value], flow_style=flow)
    sections = ("steps", "threads", "variants", *(NAMED_SECTIONS if depth == 0 else ()))
    pairs = [(_node(str(key), depth), _node(item, depth + 1, key in sections)) for key, item in value.items()]
    return yaml.MappingNode(_TAG + "map", pairs, flow_style=flow)
