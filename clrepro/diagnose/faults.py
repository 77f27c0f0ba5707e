"""Sorts what the analysis and Oclgrind find into the application's faults and mere doubts."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from clrepro.diagnose.bench import OCLGRIND_WITNESS, Bench
from clrepro.diagnose.outcome import Fault
from clrepro.diagnose.races import depends_on_order
from clrepro.diagnose.rewriting import unoptimised_programs, without_keys
from clrepro.isolate.expectations import UNDEFINED
from clrepro.isolate.session import prepare
from clrepro.plan.check import Spec, check_document
from clrepro.plan.findings import Finding, FindingKind
from clrepro.report.phrases import finding_line, shortened
from clrepro.results import sanitizer
from clrepro.results.failure import Failure
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.files import inside_path, read
from clrepro.spec.problems import SpecPath
from clrepro.spec.writer import flow_text

# These break OpenCL's rules whether or not a run fails. The other kinds count once they explain a failure.
_ALWAYS_FAULTS = (
    FindingKind.DEADLOCK,
    FindingKind.RACE,
    FindingKind.RELEASED,
    FindingKind.CALLBACK,
    FindingKind.ARGUMENTS,
)
_NO_UNSET_VARIABLES = '#pragma clang diagnostic error "-Wuninitialized"\n#line 1\n'
_FLAWS_OF_THE_SPEC = (FindingKind.HEADER, FindingKind.DATA, FindingKind.UNFILLED, FindingKind.VACUOUS)


@dataclass
class Blame:
    """What speaks against the application."""

    faults: list[Fault] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def host_faults(spec: Spec, is_complete: bool, bench: Bench) -> Blame:
    """Returns the flaws of the calls. If some calls are missing from the spec, none of them is certain."""
    run = AS_CAPTURED if AS_CAPTURED in spec.variants else None  # it checks the racy reads too
    findings = spec.findings(run, spec.plans[run])
    flaws = _one_of_each_kind(flaw for flaw in findings if flaw.kind in _ALWAYS_FAULTS and not flaw.is_quiet)
    settled = (
        flaw._replace(is_certain=flaw.is_certain or depends_on_order(flaw, spec.runs[run], spec.files, bench))
        for flaw in flaws
    )
    return _blame_for(settled, spec, is_complete)


def causes_of(failure: Failure, spec: Spec, is_complete: bool) -> Blame:
    """Returns the flaws of the calls that explain a failure."""
    causes = (
        flaw
        for flaw in spec.findings(None, spec.plans[None])
        if flaw.explains(failure.symptom, failure.position, failure.build_log or "")
        and flaw.kind not in _FLAWS_OF_THE_SPEC
    )
    return _blame_for(_one_of_each_kind(causes), spec, is_complete)


def _one_of_each_kind(findings: Iterable[Finding]) -> Iterable[Finding]:
    """Keeps the first certain finding of each kind, or else the first, since one mistake draws many."""
    chosen: dict[FindingKind, Finding] = {}
    for flaw in sorted(findings, key=lambda flaw: not flaw.is_certain):
        chosen.setdefault(flaw.kind, flaw)
    return chosen.values()


def _blame_for(findings: Iterable[Finding], spec: Spec, is_complete: bool) -> Blame:
    blame = Blame()
    for flaw in findings:
        steps = "; ".join(_quoted_step(spec, where) for where in flaw.rivals or [flaw.where])
        details = f"({flaw.kind}): {flaw.message}. See {steps}"
        if flaw.is_certain and is_complete:
            blame.faults.append(Fault(flaw.kind, f"the host code has a fault {details}"))
        else:
            blame.doubts.append(f"the host code may have a fault {details}")
    return blame


def _quoted_step(spec: Spec, where: SpecPath) -> str:
    """Returns a step with its text, since the user of an application never sees its capture."""
    numbers = [str(part + 1) for part in where if isinstance(part, int)]
    if where[:1] != ("steps",) or not numbers:
        return ".".join(map(str, where))
    step: Any = spec.document
    for part in where[: max(at for at, part in enumerate(where, 1) if isinstance(part, int))]:
        step = step[part]
    text = flow_text(without_keys(step, "id", "expect", "tolerance", "timeout"))
    return f"step {step.get('id') or '#' + '.'.join(numbers)}, {shortened(text, 200)}"


def kernel_faults(report: sanitizer.SanitizerReport, spec: Spec, bench: Bench) -> Blame:
    """Returns what Oclgrind found. An uninitialised store is a fault only if a second witness agrees."""
    stores = [found for found in report.findings if found.kind is sanitizer.FindingKind.UNINITIALISED_STORE]
    unknown = [found for found in report.findings if found.kind in (None, sanitizer.FindingKind.OTHER)]
    certain = [found for found in report.findings if found not in (*stores, *unknown)]
    if stores and not certain:
        if _draws_compiler_warning(spec, bench):
            certain = stores
        else:
            kernels = _kernels_with_undefined_output(spec, bench)
            certain = [found for found in stores if found.kernel in kernels]
    if not certain:
        return Blame(
            doubts=[
                f"Oclgrind reports what may be harmless: {finding_line(found)}" for found in report.findings
            ]
        )
    return Blame(
        [
            Fault(
                str(found.kind),
                f"Oclgrind finds: {finding_line(found)}",
                found.kernel,
                found.places[0].line if found.places else None,
            )
            for found in certain
        ]
    )


def _draws_compiler_warning(spec: Spec, bench: Bench) -> bool:
    """Returns whether Oclgrind's compiler proves that some variable is used before it is set."""
    programs = {}
    for name, program in spec.document["programs"].items():
        text = read(spec.files, inside_path(program["source"]) or "") if "source" in program else None
        code = program.get("code") if text is None else text.decode("utf-8-sig", errors="replace")
        strict = without_keys(program, "source", "binary") | {"code": f"{_NO_UNSET_VARIABLES}{code}"}
        programs[name] = program if code is None else strict
    document = without_keys(spec.document, "variants", "observed") | {"programs": programs}
    failure = bench.replay(check_document(document, spec.files), OCLGRIND_WITNESS).failure
    return failure is not None and "uninitialized" in (failure.build_log or "")


def _kernels_with_undefined_output(spec: Spec, bench: Bench) -> set[str]:
    """Returns the kernels whose output on a real device changes with what unwritten memory holds."""
    bench.say("Looking whether the uninitialised values reach an output on a real device.")
    programs = spec.document["programs"] | unoptimised_programs(spec.document)  # or they would be folded away
    document = without_keys(spec.document, "variants", "observed") | {"programs": programs}
    request = replace(bench.request, driver=None, device=None)
    omissions = prepare(check_document(document, spec.files), bench.new_folder(), request).omissions
    return {omission.kernel for omission in omissions if UNDEFINED in omission.reason}
