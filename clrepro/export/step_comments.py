"""Finds the comments that a spec's writer put beside its steps, for exported C to repeat."""

import re

from clrepro.export.run_functions import StepComments
from clrepro.plan.check import Run, Spec
from clrepro.plan.ops import walk
from clrepro.spec import yaml_text


def step_comments(spec: Spec, run: Run) -> StepComments:
    """Returns the spec's comments above or after each step of the main run. A variant's may lie anywhere."""
    if run is not None or b"#" not in spec.draft.content:
        return {}
    text = yaml_text.decode(spec.draft.content)
    lines, comments, used_lines = text.splitlines(), {}, set()
    places = list(dict.fromkeys(step.where for step, _ in walk(spec.plans[run].steps)))
    found = yaml_text.positions(text, places)
    for where in places:
        line, column = found.get((where, True)) or found.get((where, False)) or (0, 0)
        if 0 < line <= len(lines) and line not in used_lines:
            used_lines.add(line)
            comment_lines = re.findall(r"""^[^"'#]*\s#\s+(.*)""", lines[line - 1])
            # One that is indented further belongs to something else, such as inline code.
            while line > 1 and (above := re.fullmatch(rf" {{0,{column - 1}}}#(?: (.*))?", lines[line - 2])):
                comment_lines.insert(0, above[1] or "")
                line -= 1
            comments[where] = "\n".join(comment_lines)
    return comments
