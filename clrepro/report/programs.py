"""The part of a report about programs: what each binary is, and the sources."""

from collections.abc import Callable

from clrepro.binaries.identify import identify
from clrepro.plan.check import Spec
from clrepro.report.blocks import Block, Bullets, Paragraph, code
from clrepro.report.evidence import excerpt
from clrepro.report.phrases import counted, shortened
from clrepro.spec.files import inside_path, read
from clrepro.spec.problems import Document, as_list

_MOST_SOURCES, _MOST_BINARIES, _MOST_DETAILS = 3, 20, 8
_SHORT_LINES, _SHORT_CHARACTERS = 60, 4000


def binary_paths(spec: Spec) -> list[str]:
    paths = [path for plan in spec.plans.values() for _, path in plan.binaries]
    for program in (declared for run in spec.runs.values() for declared in run.get("programs", {}).values()):
        binary = program.get("binary", [])
        paths += [
            *(binary.values() if isinstance(binary, dict) else as_list(binary)),
            *as_list(program.get("il", [])),
        ]
    return list(dict.fromkeys(filter(None, map(inside_path, paths))))


def binaries(spec: Spec, provenance: Callable[[str], str | None]) -> Bullets:
    """Says what each binary is. What an earlier one has said of the kernels is not repeated."""
    lines, described = [], set[str]()
    for path in binary_paths(spec)[:_MOST_BINARIES]:
        binary = identify(read(spec.files, path))
        details = [detail for detail in binary.details()[:_MOST_DETAILS] if detail not in described]
        described.update(details)
        facts = (f"{code(path)}: {binary.summary()}", provenance(path), *details)
        lines.append(shortened("; ".join(filter(None, facts)), 800))
    return Bullets(lines)


def source_of(spec: Spec, program: Document) -> str:
    """Returns the source of a declared program, or nothing if it has none."""
    if "source" in program and (path := inside_path(program["source"])):
        return read(spec.files, path).decode("utf-8-sig", errors="replace") if path in spec.paths else ""
    return str(program.get("code", ""))


def sources(spec: Spec) -> tuple[list[Block], list[Block]]:
    """Returns the sources that are short enough to stand near the top, and the start of the others."""
    declared = spec.document.get("programs", {})
    first_users: dict[str, str] = {}  # the first program with each source, and one that runs it if any does
    for name in sorted(declared, key=lambda name: "binary" in declared[name]):
        first_users.setdefault(declared[name].get("source") or declared[name].get("code", ""), name)
    names = [name for source, name in first_users.items() if source]
    texts = {name: source_of(spec, declared[name]).strip("\r\n") for name in names[:_MOST_SOURCES]}
    whole = "\n".join(texts.values())
    is_short = (
        len(names) == len(texts) and whole.count("\n") < _SHORT_LINES and len(whole) < _SHORT_CHARACTERS
    )
    blocks: list[Block] = []
    for name, text in texts.items():
        file = code(declared[name]["source"]) if "source" in declared[name] else ""
        file += " (the run loads a binary instead)" * bool(file and "binary" in declared[name])
        caption = ", ".join(filter(None, (f"Program {code(name)}" * (len(names) > 1), file)))
        blocks += [excerpt(caption or "Source" * (not is_short), text, not is_short, "c")] * bool(text)
    if len(names) > len(texts):
        blocks.append(Paragraph(f"The archive holds {counted(len(names) - len(texts), 'further source')}."))
    return (blocks, []) if is_short else ([], blocks)
