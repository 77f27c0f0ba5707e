"""An archive's README.txt, for someone who has never heard of clrepro."""

from collections.abc import Collection

from clrepro.plan.check import Spec
from clrepro.spec.problems import as_list
from clrepro.terminal import one_line, printable

_INSTRUCTIONS = """\
This archive reproduces a bug in an OpenCL driver. It was made with clrepro, an open-source tool.

To see whether this machine has the bug, install clrepro (it needs Python 3.11 or later) and run:

    clrepro replay THIS-ARCHIVE.zip --save

It prints one of four verdicts:

    reproduced   the bug is here
    passed       it is not
    different    something else went wrong
    skipped      it cannot be judged here, for the reason given

--save adds the result to the archive, without your name or your machine's. Please send the archive back.

Replaying runs the code in this archive on your driver, as any program would, and a driver bug can freeze
the machine. Save your work first. `clrepro show THIS-ARCHIVE.zip` looks inside and runs nothing.
"""
_EXECUTABLES = {
    "repro.exe": "On Windows, unpack this archive and double-click repro.exe.\n",
    "repro": "On Linux, unpack this archive and run: chmod +x repro && ./repro\n",
    "repro-arm64": "On ARM Linux, unpack this archive and run: chmod +x repro-arm64 && ./repro-arm64\n",
}
_AFTER_EXECUTABLES = """\
It needs nothing installed, tells you whether this machine has the driver bug, and ends by naming a
file, repro-result.json. Please send that file back. A driver bug can freeze the machine, so save your
work first. The program's source, repro.c, is here too.
"""
_CONTENTS = {
    "report.html": "the whole report, for a browser (also report.md and report.txt)",
    "spec.yaml": "the reproduction: device, programs, steps and expected outcome",
    "clinfo.txt": "the OpenCL devices of the machine that packed it",
    "environment.json": "more about that machine",
    "results/": "one file for each replay so far",
    "evidence/": "clinfo text from other machines",
    "attachments/": "further files from the reporter",
    "manifest.json": "the size and SHA-256 of every file",
}


def readme(spec: Spec, members: Collection[str]) -> str:
    title = one_line(spec.title)
    parts = [f"{title}\n{'=' * min(len(title), 100)}\n", _INSTRUCTIONS]
    if instructions := [
        instruction
        for name, instruction in _EXECUTABLES.items()
        if name in members and name not in spec.paths
    ]:
        parts.insert(
            1, f"{''.join(instructions)}{_AFTER_EXECUTABLES}\nWith Python instead\n-------------------"
        )
    if setup := as_list(spec.document.get("setup", [])):
        conditions = "".join(f"    - {one_line(condition)}\n" for condition in setup)
        parts.append(f"The bug needs these conditions. If they hold, add --confirm-setup.\n\n{conditions}")
    if description := spec.document.get("description"):
        parts.append(f"About the bug\n-------------\n{printable(description.strip())}\n")
    present = [
        name
        for name in _CONTENTS
        if name == "manifest.json" or any(member.startswith(name) for member in members)
    ]
    parts.append("Contents\n--------\n" + "".join(f"{name:18}{_CONTENTS[name]}\n" for name in present))
    return "\n".join([*parts, f"Bundle id: {spec.id}\n"])
