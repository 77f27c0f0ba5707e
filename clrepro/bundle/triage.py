"""Finds the archives and results that are about one bug: those with the same bundle, or the same failure."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clrepro.plan import ops
from clrepro.plan.check import Spec
from clrepro.report.programs import source_of
from clrepro.results.failure import Failure
from clrepro.results.result import Result, own_results
from clrepro.results.verdict import Symptom, Verdict
from clrepro.spec.problems import as_list

_FRAMES = 4
# Every abort and every wait passes through these, so their frames tell no two failures apart.
_SYSTEM_MODULES = re.compile(
    r"(?i)(lib(c|pthread|stdc\+\+|gcc_s)[.-]|ld-|ntdll|kernel(32|base)|ucrtbase|msvcrt|\[)"
)


class Trait(NamedTuple):
    """Something that two reports of one bug share."""

    words: str
    detail: object = None  # must be equal too
    is_reported: bool = False  # it is from `observed`, and not from a run


@dataclass(frozen=True)
class Case:
    """One input of `show`, as far as grouping goes."""

    name: str
    bundles: frozenset[str]
    traits: frozenset[Trait]
    is_judged: bool  # some run of its own has passed or failed

    @staticmethod
    def of(name: str, spec: Spec | None, all_results: Sequence[Result]) -> "Case":
        results = own_results(all_results)
        verdicts = {result.verdict for result in results} - {Verdict.SKIPPED}
        kernels = _kernels(spec) if spec else None
        traits = {trait for result in results for trait in _traits(result, kernels)}
        if spec and kernels and (not verdicts or Verdict.REPRODUCED in verdicts):
            traits.update(_reported_traits(spec, kernels))
        bundles = frozenset([spec.id] if spec else (result.bundle for result in all_results))
        return Case(name, bundles, frozenset(traits), bool(verdicts))


class Group(NamedTuple):
    same: Literal["bundle", "failure"]
    what: str
    inputs: list[str]


class _Kernels(NamedTuple):
    names: frozenset[bytes]
    digest: str  # of the sources, apart from their comments and layout


def groups(cases: Sequence[Case]) -> list[Group]:
    """Returns the groups of two or more. A group of failures always spans several bundles."""
    by_bundle: dict[str, list[str]] = defaultdict(list)
    by_trait: dict[Trait, list[Case]] = defaultdict(list)
    for case in cases:
        for bundle in sorted(case.bundles):
            by_bundle[bundle].append(case.name)
        for trait in sorted(case.traits, key=lambda trait: trait.words):
            by_trait[trait].append(case)
    found = [Group("bundle", bundle, names) for bundle, names in by_bundle.items() if len(names) > 1]
    earlier: list[set[str]] = []
    for trait, members in sorted(by_trait.items(), key=lambda pair: (-len(pair[1]), pair[0].is_reported)):
        names = [case.name for case in members]
        # What was reported counts only where no run can say more.
        is_outdated = trait.is_reported and all(case.is_judged for case in members)
        is_new = len({case.bundles for case in members}) > 1 and not any(map(set(names).issubset, earlier))
        if is_new and not is_outdated:
            earlier.append(set(names))
            found.append(Group("failure", trait.words, names))
    return found


def _kernels(spec: Spec) -> _Kernels:
    calls = (op for _, op in ops.walk(spec.plans[None].steps) if isinstance(op, ops.Call))
    created = (ops.arguments_of(call)["kernel_name"] for call in calls if call.function == "clCreateKernel")
    programs = spec.document.get("programs", {}).values()
    text = "".join(source_of(spec, program) for program in programs if program.keys() & {"source", "code"})
    bare = re.sub(r"//[^\n]*|/\*(?:.*?\*/|.*)|\s+", "", text, flags=re.DOTALL)
    digest = hashlib.sha256(bare.encode(errors="replace")).hexdigest() if bare else ""
    return _Kernels(frozenset(name.content for name in created if isinstance(name, ops.Text)), digest)


def _traits(result: Result, kernels: _Kernels | None) -> Iterator[Trait]:
    if not (result.verdict.is_failure and (failure := result.failure)):
        return
    platform = result.device.platform if result.device else ""
    kind = f"{failure.symptom}" + f" ({failure.signal})" * bool(failure.signal)
    if frames := _frames(failure):
        yield Trait(f"{kind} in {frames[0]}", frames)
    elif failure.symptom == Symptom.ERROR:
        yield Trait(f"{failure.call} returns {failure.error} on {platform}", failure.accepted)
    elif found := re.search(r"(?i)error:? +(.{1,200})", failure.build_log or ""):
        yield Trait(f"{kind} on {platform}: {found[1].strip()}")
    elif kernels and kernels.digest:
        yield Trait(f"{kind} with the same source on {platform}", (kernels.digest, failure.call))
    if kernels and failure.mismatch:
        values = tuple(
            (pair["index"], pair["expected"], pair["actual"]) for pair in failure.mismatch["first"]
        )
        yield Trait(
            f"the same wrong values from kernels of the same names on {platform}", (kernels.names, values)
        )


def _frames(failure: Failure) -> tuple[str, ...]:
    """Returns the innermost frames of the thread at fault, by name where they have one."""
    functions = failure.threads[0].functions if failure.threads else ()
    named = []
    for at, frame in enumerate(failure.stack):
        if "+" in frame and not _SYSTEM_MODULES.match(frame):
            is_spinning = failure.symptom == Symptom.HANG and not at  # so its offset is chance
            named.append(
                "".join(functions[at : at + 1]) or (frame.rpartition("+")[0] if is_spinning else frame)
            )
    return tuple(named[:_FRAMES])


def _reported_traits(spec: Spec, kernels: _Kernels) -> Iterator[Trait]:
    for signature in as_list(spec.document.get("observed", [])):
        symptom, call, error, message = (
            " or ".join(map(str, as_list(signature.get(key, []))))
            for key in ("symptom", "call", "error", "message")
        )
        if call and error:
            yield Trait(f"reported: {call} returns {error}", is_reported=True)
        elif message:
            yield Trait(f"reported: {symptom or 'a failure'} with the message '{message}'", is_reported=True)
        elif kernels.digest:
            yield Trait(f"reported: {symptom or 'a failure'} with the same source", kernels.digest, True)
