"""What `show` says of several inputs, or in JSON: one entry for each, and the groups that they form."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clrepro.bundle.reader import Bundle
from clrepro.bundle.triage import Case, groups
from clrepro.report.headline import headline
from clrepro.report.phrases import failure_line, where
from clrepro.results.result import Result, own_results
from clrepro.spec.problems import as_list
from clrepro.terminal import one_line


@dataclass(frozen=True)
class Entry:
    """One input. It keeps no bundle open, since there may be thousands."""

    facts: dict[str, Any]  # as JSON
    lines: list[str] = field(default_factory=list)
    case: Case | None = None

    @staticmethod
    def of(path: Path, bundle: Bundle | None, results: Sequence[Result]) -> "Entry":
        """Returns the entry for a bundle with its results, or for results that came without one."""
        spec, own = bundle.spec if bundle else None, own_results(results)
        case = Case.of(str(path), spec, results)
        lead = headline(spec, list(results)).featured if spec else max(own, key=_precedence, default=None)
        facts: dict[str, Any] = {
            "path": str(path),
            "kind": "results" if bundle is None else "archive" if bundle.archive else "spec",
            "bundle": min(case.bundles) if len(case.bundles) == 1 else None,
            "title": spec.title if spec else None,
            "verdict": lead.verdict if lead else None,
            "failure": failure_line(lead.failure)
            if lead and lead.failure and lead.verdict.is_failure
            else None,
            "verdicts": dict(Counter(result.verdict for result in own)),
            "results": [_without_machine(result) for result in own],
            "experiments": [_without_machine(result) for result in results if result.experiment],
        }
        if bundle:
            document, files = bundle.spec.document, bundle.spec.files
            facts |= {key: as_list(document.get(key, [])) for key in ("links", "setup", "caveats")}
            facts |= {key: document.get(key, {}) for key in ("device", "requires", "env")}
            names = bundle.archive.names if bundle.archive else bundle.spec.paths
            facts |= {
                "description": document.get("description", ""),
                "observed": [
                    {key: value for key, value in signature.items() if key != "got"}
                    for signature in as_list(document.get("observed", []))
                ],
                "variants": list(bundle.spec.variants),
                "files": {name: files.size(name) for name in names},
            }
        return Entry(facts, list(_lines(facts, lead)), case)

    @staticmethod
    def of_error(path: Path, error: Exception) -> "Entry":
        return Entry({"path": str(path), "error": str(error)})


def _precedence(result: Result) -> tuple[bool, str]:
    return result.verdict.is_failure, result.date


def _without_machine(result: Result) -> dict[str, Any]:
    return {key: value for key, value in result.to_json().items() if key not in ("machine", "records")}


def _lines(facts: dict[str, Any], lead: Result | None) -> Iterator[str]:
    yield f"{facts['path']}: {facts['title'] or 'results without their archive'}"
    counts = [f"{count} {verdict}" for verdict, count in facts["verdicts"].items()] or ["never replayed"]
    counts += [f"{len(facts['experiments'])} experiment(s)"] * bool(facts["experiments"])
    yield f"bundle {facts['bundle'][:12]}; {', '.join(counts)}" if facts["bundle"] else ", ".join(counts)
    if lead and (lead.frozen_attempt or facts["failure"]):
        yield f"{facts['failure'] or 'the machine may have frozen'}, on {where(lead)}"


def overview_json(entries: Sequence[Entry]) -> dict[str, Any]:
    found = groups([entry.case for entry in entries if entry.case])
    return {"inputs": [entry.facts for entry in entries], "groups": [group._asdict() for group in found]}


def overview_lines(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from ("  " * bool(at) + one_line(line) for at, line in enumerate(entry.lines))
    cases = [entry.case for entry in entries if entry.case]
    for group in (found := groups(cases)):
        what = group.what[:12] if group.same == "bundle" else one_line(group.what)[:300]
        yield from ("", f"Same {group.same} ({what}):", *(f"  {one_line(name)}" for name in group.inputs))
    if len(cases) > 1 and not found:
        yield from ("", "No two have the same bundle or the same failure.")
