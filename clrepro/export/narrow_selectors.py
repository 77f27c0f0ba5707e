"""Warns of a selector that would make an executable skip its test on nearly every other machine."""

import re
from collections.abc import Iterator, Sequence

from clrepro.machine.selector import Selector, has_words
from clrepro.native import Target

# CPU drivers name a device after the processor, and Mesa adds the versions of LLVM and of the kernel.
_PROCESSOR = re.compile(
    r"^(?:pthread|basic|cpu)-\w|\bCPU\b|\bProcessor\b|\b(?:Xeon|EPYC|Ryzen|Threadripper)\b|\bCore\(TM\)",
    re.IGNORECASE,
)
_VERSIONS = re.compile(r"\b(?:LLVM|DRM) \d", re.IGNORECASE)
_NOT_ON_WINDOWS = ("Portable Computing Language", "The pocl project", "PoCL", "rusticl", "Clover", "Mesa")


def selector_warnings(selector: Selector, targets: Sequence[Target]) -> list[str]:
    """Returns a warning for each part of the spec's `device` that other machines can hardly match."""
    return [
        f"warning: the executable will hardly find a device on anyone else's machine, since {cause}. "
        f"Unless that is meant, remove or shorten `{key}` under `device` in the spec."
        for key, cause in _narrow_parts(selector, targets)
    ]


def _narrow_parts(selector: Selector, targets: Sequence[Target]) -> Iterator[tuple[str, str]]:
    name, platform = selector.get("name", ""), selector.get("platform", "")
    if _VERSIONS.search(name):
        yield "name", f"the name '{name}' holds version numbers"
    elif _PROCESSOR.search(name):
        yield "name", f"the name '{name}' is that of one kind of processor"
    if "driver" in selector:
        yield "driver", f"it takes only driver version '{selector['driver']}'"
    if selector.get("index"):
        yield (
            "index",
            f"index {selector['index']} needs {selector['index'] + 1} matching devices in one machine",
        )
    if has_words(platform, "Oclgrind"):
        yield "platform", "Oclgrind is a simulator for developers"
    elif "windows" in targets and any(has_words(platform, rare) for rare in _NOT_ON_WINDOWS):
        yield "platform", f"the platform '{platform}' is seldom installed on Windows"
