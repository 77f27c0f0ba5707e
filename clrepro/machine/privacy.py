"""Takes out of text whatever names a person or a particular machine. Archives go to public trackers."""

import getpass
import os
import platform
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_Rule = tuple[re.Pattern[str], str]

_SLASH = r"(?:\\+|/)"
_PATH_START = r"(?:(?<![\w.~/\\-])|(?<=-[IL])|(?<=file://))"
_FOLDER = r"""[^\s/\\:;,'"`<>|()\[\]]+"""
# Anybody's home, because text also arrives from other people's machines. A Windows one may hold spaces.
_HOMES: list[_Rule] = [
    (
        re.compile(
            rf"(?i)(?:[a-z]:|/mnt/[a-z]){_SLASH}(?:Users|home|Documents and Settings){_SLASH}"
            rf"(?:{_FOLDER}(?:[ ']{_FOLDER}){{0,3}}(?={_SLASH}|>)|{_FOLDER})"
        ),
        "~",
    ),
    (re.compile(rf"{_PATH_START}(?:/var|/usr|/export)?/(?:home|Users)/{_FOLDER}"), "~"),
]
_IDENTIFIERS: list[_Rule] = [
    # A shell's prompt, which gets pasted along with clinfo's output.
    (re.compile(r"(?<![\w.-])[\w.-]{1,64}@[\w.-]{1,64}(?=:[~/]| [^\s\]]{1,64}\][$#]| ~)"), "<user>@<host>"),
    (
        re.compile(r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\bGPU-[0-9a-f]{8,}[0-9a-f-]*"),
        "<removed>",
    ),
    (
        re.compile(
            r"(?i)((?:(?<![a-z])[ul]uid(?:_khr)?|\bserial[ _]?(?:number|no\b\.?)|\bunique id)"
            r"(?: \(\w+\))?(?:[:=\"']|[^\S\n]){1,200})(?=[a-z-]{0,40}\d|[a-f-]{12})[a-z0-9-]{6,}"
        ),
        r"\1<removed>",
    ),
]
_PRIVATE_KEY = re.compile(r"(?i)CL_\w+_[UL]UID(?:_KHR)?|serial_?number")

# People do call accounts and machines these. As bare words they identify nobody, and logs are full of them.
_ORDINARY_WORDS = """
    admin administrator alpine amdgpu apple archlinux arrow barrier binary buffer build builder centos check
    clang client clinfo clover clrepro compiler compute computer constant context count crash cuda debian
    debug default desktop developer device different docker double driver embedded error event failed false
    fedora finish float geforce global graphics group guest hello image index input install intel kernel
    laptop library linux local localhost machine master memory nvidia oclgrind opencl output owner passed
    platform portable printf private program python quadro queue radeon reproduced result runner rusticl
    ryzen server short skipped source system tesla tester testing tests thread total ubuntu unknown value
    vector version warning windows worker workstation world write wrong
"""
_ORDINARY = frozenset(_ORDINARY_WORDS.split())
_HARDWARE = re.compile(r"(?:gfx|[gr]tx|rx|vega|navi|mi|sm|amd|arm|x86|avx|win|[a-z])?[-_]?\d+[a-z]{0,3}")


def scrub(value: _Value) -> _Value:
    """A copy of text, or of JSON-like data, without user and host names, home paths and hardware ids."""
    scrubbed: _Value = _scrub(value, _rules(_user(), platform.node(), os.path.expanduser("~")))  # noqa: PTH111
    return scrubbed


def _scrub(value: Any, rules: list[_Rule]) -> Any:
    match value:
        case str():
            for pattern, replacement in rules:
                value = pattern.sub(replacement, value)
            return value
        case dict():
            return {k: _scrub(v, rules) for k, v in value.items() if not _PRIVATE_KEY.fullmatch(str(k))}
        case list() | tuple():
            return type(value)(_scrub(item, rules) for item in value)
    return value


def _user() -> str:
    with suppress(KeyError, OSError, ImportError):  # a container's user may have no name
        return getpass.getuser()
    return ""


@lru_cache
def _rules(user: str, host: str, home: str) -> list[_Rule]:
    rules = []
    if len(folders := re.split(r"[/\\]", home.rstrip("/\\"))) > 1:
        spelled = _SLASH.join(map(re.escape, folders))
        rules.append((re.compile(rf"{_PATH_START}{spelled}(?![\w-]|\.\w)"), "~"))
    rules += _HOMES + _IDENTIFIERS
    if user and host:
        login = rf"\b{re.escape(user)}@{re.escape(host.partition('.')[0])}\b(?:\.[\w-]+)*"
        rules.append((re.compile(login), "<user>@<host>"))
    for kind, name in (("host", host), ("host", host.partition(".")[0]), ("user", user)):
        if name:
            rules += _name_rules(kind, name)
    return rules


def _name_rules(kind: str, name: str) -> list[_Rule]:
    word, mark = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", f"<{kind}>"
    if len(name) > 4 and name.lower() not in _ORDINARY and not _HARDWARE.fullmatch(name.lower()):
        return [(re.compile(word, re.IGNORECASE), mark)]
    # An ordinary word goes only where it stands as a name: after a label, or in a per-user folder.
    shared = r"/(?:tmp|media|mnt|scratch|data|users?|homes?|nfs|work|shm)/"
    return [
        (re.compile(rf"((?i:\b{kind} ?(?:name)?)[ \t]*[:=][ \t]*){word}"), rf"\1{mark}"),
        (re.compile(rf"({shared}(?:[\w.-]{{0,40}}[-_.])?){word}(?=(?:[-_.][\w.-]{{0,40}})?/)"), rf"\1{mark}"),
    ]
