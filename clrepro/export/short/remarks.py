"""Words what a short file says of itself: its opening comment, and what it cannot check."""

from collections.abc import Iterator

from clrepro.machine.selector import describe
from clrepro.plan import ops
from clrepro.plan.check import Spec
from clrepro.spec.problems import Document, as_list

MARK = "Made by clrepro export --format short."
_MOST_FINDINGS = 3
_SYMPTOMS = {
    "hang": "a hang",
    "crash": "a crash",
    "error": "an unexpected code",
    "build-failure": "a failed build",
    "wrong-result": "a wrong result",
    "wrong-output": "wrong printed text",
}


def opening(spec: Spec, build: str, files: list[str]) -> str:
    """Returns the text of the comment at the top."""
    document = spec.document
    reported = " or ".join(dict.fromkeys(filter(None, map(_failure, as_list(document.get("observed", []))))))
    lines = [spec.title, document.get("description", "").strip(), *as_list(document.get("links", []))]
    lines += [f"Reported: {reported}." * bool(reported), f"Build and run: {build}"]
    lines += [f"It exits with 0 only if all is right. {MARK}"]
    if document.get("attempts", 1) > 1:
        lines.append(f"The bug shows only sometimes: run it up to {document['attempts']} times.")
    if files:
        more = f" and {len(files) - 5} more" * (len(files) > 5)
        lines.append(f"It reads {', '.join(files[:5])}{more} from the current folder.")
    lines += [f"Caveat: {caveat}" for caveat in as_list(document.get("caveats", []))]
    flaws = [*spec.vacuity(None), *spec.findings(None, spec.plans[None])]
    loud = [flaw for flaw in flaws if not flaw.is_quiet]
    lines += [f"Caution: {flaw.message}." for flaw in loud[:_MOST_FINDINGS]]
    return "\n".join(filter(None, lines))


def _failure(signature: Document) -> str:
    def either(key: str) -> str:
        return " or ".join(map(str, as_list(signature.get(key, []))))

    symptoms = [_SYMPTOMS.get(name, f"a {name}") for name in as_list(signature.get("symptom", []))]
    detail = either("signal") or either("error")
    text = " or ".join(symptoms) or "a failure"
    return text + f" ({detail})" * bool(detail) + f" in {either('call')}" * ("call" in signature)


def failure_marks(spec: Spec) -> dict[tuple[str | int, ...], str]:
    """Returns a remark for each step that `observed` names, by its place."""
    named = {
        name for item in as_list(spec.document.get("observed", [])) for name in as_list(item.get("step", []))
    }
    steps = (step for step, _ in ops.walk(spec.plans[None].steps)) if named else ()
    return {step.where: "The reported failure is here." for step in steps if named & set(step.names[:1])}


def unchecked(spec: Spec) -> Iterator[str]:
    """Yields each thing that a replay would make sure of, and that the short file cannot."""
    document = spec.document
    yield from (f"that this holds: {condition}" for condition in as_list(document.get("setup", [])))
    if others := document.get("requires", {}).get("devices"):
        yield f"that these devices are installed too: {'; '.join(map(describe, others))}"
    if document.get("end") is False and "stdout" in document.get("expected", {}):
        yield "text that the driver prints only as the process exits"
