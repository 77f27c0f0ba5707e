"""Damages recordings, for the tests and for benchmarks/recording_fuzz.py."""

import io
import json
import zipfile

_VALUES = (
    None,
    True,
    -1,
    0,
    2**70,
    1e300,
    float("nan"),
    "",
    "..",
    "../../x",
    "C:\\x",
    "\ud800\x1b[2J",
    [],
    {},
    [[]],
    "a" * 5000,
)
_NAMES = (
    "../escaped",
    "/escaped",
    "journals/../../escaped.journal",
    "headers/0/x",
    "con",
    "recording.json",
    "x/",
)


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return stream.getvalue()


def _with_other_bytes(content, chance):
    at = chance.randrange(len(content) or 1)
    return content[:at] + chance.choice(
        [
            b"",
            chance.randbytes(chance.randrange(1, 5)) + content[at + 1 :],
            chance.randbytes(4) + content[at + 4 :],
        ]
    )


def _with_other_value(value, chance):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or chance.random() < 0.1:
        return chance.choice(_VALUES)
    key = chance.choice(keys)
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = _with_other_value(value[key], chance)
    return value


def _with_other_words(journal, chance):
    words = [journal[at : at + 8] for at in range(0, len(journal), 8)]
    used = [at for at, word in enumerate(words) if any(word)]
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = min(chance.choice(used) + chance.randrange(2), len(words) - 1)
        near = int.from_bytes(words[at], "little") + chance.choice([-8, -1, 1, 8, 1 << 16, 1 << 32])
        numbers = 0, 1, -1, near, 1 << chance.randrange(64), 8 * chance.choice(used)
        words[at] = chance.choice(
            [(chance.choice(numbers) % 2**64).to_bytes(8, "little"), words[chance.choice(used)]]
        )
    return b"".join(words)


def mutated(content, chance):
    """Returns a recording with damage to its zip, its names, its JSON or its journals."""
    members, kind = members_of(content), chance.random()
    name = chance.choice(list(members))
    if kind < 0.1:
        return _with_other_bytes(content, chance)
    if kind < 0.15:
        members[chance.choice(_NAMES)] = members.pop(name)
    elif kind < 0.25:
        members[name] = _with_other_bytes(members[name], chance)
    elif kind < 0.5:
        name = chance.choice([name for name in members if name.endswith(".json")])
        members[name] = json.dumps(_with_other_value(json.loads(members[name]), chance))
    else:
        name = chance.choice([name for name in members if name.endswith(".journal")])
        members[name] = _with_other_words(members[name], chance)
        if chance.random() < 0.2:
            members["ending.json"] = json.dumps(json.loads(members["ending.json"]) | {"stop": "lost"})
    return zipped(members)
