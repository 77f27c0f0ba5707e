"""Shows what a variant changes, as a diff against the main run."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from clrepro.plan.check import Spec
from clrepro.report.blocks import Block, Paragraph, Verbatim, code
from clrepro.report.phrases import shortened, what_happened
from clrepro.report.programs import source_of
from clrepro.results.result import Outcome
from clrepro.results.verdict import Verdict
from clrepro.spec.problems import Document, Problems
from clrepro.spec.variants import apply_variant
from clrepro.spec.writer import flow_text

_MOST_LINES, _LONGEST_LINE, _MOST_SOURCE_LINES, _MOST_ITEMS = 40, 200, 5000, 64
_ABSENT: Any = object()
_REMOVED_STEP = {"repeat": 0, "steps": []}  # keeps the positions of the others


def variant_block(spec: Spec, name: str, outcome: Outcome | None) -> Block:
    """Returns a variant's changes, under a caption that says how it went."""
    is_control = name in spec.controls
    caption = f"{'Control' if is_control else 'Variant'} {code(name)}{_how_it_went(outcome, is_control)}"
    main = spec.draft.raw  # as it was typed
    variant = apply_variant(main, name, main["variants"][name] or {}, Problems())
    lines = list(islice(_diff_lines(spec, name, main, variant), _MOST_LINES + 1))
    if not lines:
        return Paragraph(f"{caption}. It changes nothing.")
    lines[_MOST_LINES:] = ["  ... and more, which the spec shows"] * (len(lines) > _MOST_LINES)
    return Verbatim(caption, "\n".join(shortened(line, _LONGEST_LINE) for line in lines), language="diff")


def _how_it_went(outcome: Outcome | None, is_control: bool) -> str:
    if outcome is None:
        return " should pass" * is_control
    if outcome.passed_without_setup:
        return " passes without the set-up"
    if outcome.verdict == Verdict.SKIPPED:  # whatever failed there is not the driver's fault
        return " is skipped" + f" ({shortened(outcome.reason or '', 400)})" * bool(outcome.reason)
    if outcome.verdict == Verdict.DIFFERENT and outcome.failure:
        return f" fails in another way ({what_happened(outcome.failure)})"
    return " passes" if outcome.verdict == Verdict.PASSED else " reproduces the bug"


def _diff_lines(spec: Spec, run: str, main: Document, variant: Document) -> Iterator[str]:
    old_programs, new_programs = (spec.runs[own].get("programs", {}) for own in (None, run))
    sources = {
        name: (source_of(spec, program), source_of(spec, new_programs[name]))
        for name, program in old_programs.items()
        if program != new_programs.get(name, program)
    }
    compared = {name: (old, new) for name, (old, new) in sources.items() if old and new}
    for key in dict.fromkeys([*main, *variant]):
        old, new = main.get(key, _ABSENT), variant.get(key, _ABSENT)
        if key == "steps":
            yield from _step_changes(main.get(key, []), variant.get(key, []), "")
        elif key == "programs" and compared:
            yield from _changes(key, _without_code(old, compared), _without_code(new, compared))
        elif key not in ("variants", "control"):
            yield from _changes(key, old, new)
    for name, texts in compared.items():
        old_lines, new_lines = (text.splitlines()[:_MOST_SOURCE_LINES] for text in texts)
        for line in islice(difflib.unified_diff(old_lines, new_lines, n=1, lineterm=""), 2, None):
            yield f"{line} source of {name}" if line.startswith("@@") else line


def _without_code(programs: Document, compared: Document) -> Document:
    return {
        name: {key: value for key, value in program.items() if key != "code" or name not in compared}
        for name, program in programs.items()
    }


def _changes(path: str, old: Any, new: Any) -> Iterator[str]:
    """Yields a line for each value that differs, named by the keys that lead to it."""
    if old == new:
        return
    mappings = [value for value in (old, new) if isinstance(value, dict)]
    is_new_section = "." not in path and any(mappings) and _ABSENT in (old, new)
    if (len(mappings) == 2 and path.count(".") < 2) or is_new_section:
        old, new = (value if isinstance(value, dict) else {} for value in (old, new))
        for key in dict.fromkeys([*old, *new]):
            yield from _changes(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT))
    else:
        yield from (
            f"{sign} {path}: {_spelled(value)}"
            for sign, value in (("-", old), ("+", new))
            if value is not _ABSENT
        )


def _step_changes(old: list[Document], new: list[Document], enclosing: str) -> Iterator[str]:
    """Yields the steps that differ, by their numbers."""
    if len(old) != len(new):
        pairs = list(zip(old, new, strict=False))
        start = next((at for at, (before, after) in enumerate(pairs) if before != after), len(pairs))
        ends = enumerate(zip(reversed(old[start:]), reversed(new[start:]), strict=False))
        same_end = next((at for at, (before, after) in ends if before != after), len(pairs) - start)
        for sign, steps in (("-", old), ("+", new)):
            for at in range(start, len(steps) - same_end):
                yield f"{sign} step {enclosing}{at + 1}: {_spelled(steps[at])}"
        return
    for position, (before, after) in enumerate(zip(old, new, strict=True), 1):
        number, inner = f"{enclosing}{position}", None
        if "steps" in before and "steps" in after and after != _REMOVED_STEP:
            inner = _step_changes(before["steps"], after["steps"], f"{number}.")
            before, after = ({key: step[key] for key in step if key != "steps"} for step in (before, after))
        if before != after:
            yield f"- step {number}: {_spelled(before)}"
            yield from [f"+ step {number}: {_spelled(after)}"] * (after != _REMOVED_STEP)
        yield from inner or ()


def _spelled(value: Any) -> str:
    return " ".join(flow_text(_trimmed(value)).split())


def _trimmed(value: Any) -> Any:
    """Returns a value without the ends of its long lists and texts, which no line has room for."""
    if isinstance(value, dict):
        return {key: _trimmed(item) for key, item in islice(value.items(), _MOST_ITEMS)}
    if isinstance(value, list):
        return list(map(_trimmed, value[:_MOST_ITEMS]))
    return value[:_LONGEST_LINE] if isinstance(value, str) else value
