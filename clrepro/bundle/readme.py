"""What an archive says to someone who has never heard of clrepro: its README, and which file to start."""

import re
from collections.abc import Collection

from clrepro.bundle import names
from clrepro.export.short.program import data_folder, name_in_archive
from clrepro.plan.check import Spec
from clrepro.spec.problems import as_list
from clrepro.terminal import one_line, printable

_INSTRUCTIONS = """\
This archive reproduces a bug in an OpenCL driver. It was made with clrepro, an open-source tool.

To see whether this machine has the bug, install clrepro as described below, and run:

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
_INSTALLATION = """\
Installing clrepro
------------------
It needs Python 3.11 or later, and no administrator. Get its source folder or its wheel (a .whl file), for
example from whoever sent you this archive, and give that path to pip:

    python3 -m venv clrepro-env
    . clrepro-env/bin/activate        (on Windows: clrepro-env\\Scripts\\activate)
    pip install PATH-TO-CLREPRO
"""
_PLAIN_C = """\
In plain C, without clrepro
---------------------------
{name} makes the same calls, and has the kernels in it. It needs a C compiler and OpenCL's headers and
loader (on Debian and Ubuntu: apt install gcc ocl-icd-opencl-dev). In the unpacked folder, run:

    cc {name} -o {stem} -lOpenCL -lm -pthread && ./{stem}

It exits with 0 only if all is right, and otherwise prints what it expected and what it got. It has no
watchdog, so if the driver hangs, it does too. It names its device; add a number to choose another.
"""
_EXECUTABLES = {
    "repro.exe": "On Windows, unpack this archive and double-click repro.exe.\n",
    "repro": "On Linux, unpack this archive and run: chmod +x repro && ./repro\n",
    "repro-arm64": "On ARM Linux, unpack this archive and run: chmod +x repro-arm64 && ./repro-arm64\n",
}
_AFTER_EXECUTABLES = """\
It needs nothing installed, tells you whether this machine has the driver bug, and ends by naming a
file, repro-result.json. Please send that file back. A driver bug can freeze the machine, so save your
work first.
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


def _how_to_start(spec: Spec, members: Collection[str]) -> str:
    """Returns the instructions for the archive's executables, or nothing if it has none."""
    lines = [line for name, line in _EXECUTABLES.items() if name in members and name not in spec.paths]
    return "".join(lines) + _AFTER_EXECUTABLES if lines else ""


def signpost(spec: Spec, members: Collection[str]) -> dict[str, bytes]:
    """Returns the member that comes first in a folder and names the file to start, if there is one."""
    instructions, taken = (
        _how_to_start(spec, members),
        {names.folded(path.partition("/")[0]) for path in spec.paths},
    )
    if not instructions or names.folded(names.SIGNPOST) in taken:
        return {}
    text = f"{instructions}\nYou need none of the other files. They are for the driver's makers.\n"
    return {names.SIGNPOST: text.encode()}


def readme(spec: Spec, members: Collection[str]) -> str:
    """Returns the README of an archive with these members."""
    title, short_name = one_line(spec.title), name_in_archive(spec)
    parts = [f"{title}\n{'=' * min(len(title), 100)}\n", _INSTRUCTIONS]
    if instructions := _how_to_start(spec, members):
        parts.insert(1, f"{instructions}\nWith Python instead\n-------------------")
    if setup := as_list(spec.document.get("setup", [])):
        conditions = "".join(f"    - {one_line(condition)}\n" for condition in setup)
        parts.append(f"The bug needs these conditions. If they hold, add --confirm-setup.\n\n{conditions}")
    parts += [_PLAIN_C.format(name=short_name, stem=short_name.removesuffix(".c")), _INSTALLATION]
    if description := spec.document.get("description"):
        parts.append(f"About the bug\n-------------\n{printable(description.strip())}\n")
    contents = {
        short_name: "the reproduction as one C file",
        f"{data_folder(short_name)}/": "data that it reads",
    }
    for name in members:
        if re.fullmatch(r"((repro-)?source/)?repro\.c", name) and name not in spec.paths:
            contents[name] = "the source of the executable"
    present = {
        name: purpose
        for name, purpose in (contents | _CONTENTS).items()
        if name == names.MANIFEST or any(member.startswith(name) for member in members)
    }
    parts.append("Contents\n--------\n" + "".join(f"{name:17} {text}\n" for name, text in present.items()))
    return "\n".join([*parts, f"Bundle id: {spec.id}\n"])
