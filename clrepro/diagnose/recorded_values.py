"""Compares the values that a recorded application read with a good device's, and traces wrong ones back."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.stream import Access, Call, Memory
from clrepro.capture.writing.expectations import first_steps
from clrepro.data.compare import compare
from clrepro.data.values import Data, File
from clrepro.diagnose.bench import Bench, Witness
from clrepro.isolate.sampling import unrolled
from clrepro.opencl.functions import Action
from clrepro.plan.check import Spec
from clrepro.plan.due_checks import due_checks
from clrepro.plan.ops import Check, Plan, walk
from clrepro.plan.simulation import Simulation
from clrepro.results.judge import locate
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.files import read

_SEVERAL = frozenset({-1, -2})  # stands for more launches than one


@dataclass(frozen=True)
class Comparison:
    """How the recorded reads compare with one good device's."""

    witness: Witness
    blessed: Spec  # the capture with that device's values, and the tolerances that were learnt there
    right: int  # reads, before the first wrong one
    unsteady: int  # reads that no correct driver has to repeat
    wrong_file: str | None = None  # of the first wrong read's expected values
    detail: str = ""

    def up_to_wrong_read(self, bench: Bench) -> Spec:
        """Returns the blessed capture without the later steps, whose data may come from the wrong values."""
        plan, document = self.blessed.plans[None], self.blessed.document
        position = next(at for at, _, path in _file_checks(plan) if path == self.wrong_file)
        waits = [wait for wait, due in due_checks(plan).items() if any(check == position for check, _ in due)]
        step, _ = locate(plan, max(position, min(waits, default=position)))
        is_listed = step is not None and step.where[0] == "steps"
        end = int(step.where[1]) + 1 if step and is_listed else len(document["steps"])
        return bench.saved(first_steps(document, end), self.blessed.files)


def compare_reads(capture: Spec, witness: Witness, bench: Bench) -> Comparison:
    """Finds the first read whose recorded values a correct driver may not give. Raises CannotTell."""
    blessed = bench.blessed(capture, witness)
    checks = list(_file_checks(blessed.plans[None]))
    unsteady = len(list(_file_checks(blessed.plans.get(AS_CAPTURED, blessed.plans[None])))) - len(checks)
    for right, (_, check, path) in enumerate(checks):
        recorded, good = read(capture.files, path), read(blessed.files, path)
        if mismatch := compare(memoryview(recorded), [good], check.type, check.tolerance):
            detail = f"{mismatch['differing']:,} of {mismatch['total']:,} values in {Path(path).stem}"
            return Comparison(witness, blessed, right, unsteady, path, detail)
    return Comparison(witness, blessed, len(checks), unsteady)


def _file_checks(plan: Plan) -> Iterator[tuple[int, Check, str]]:
    for position, (_, op) in enumerate(walk(plan.steps)):
        if isinstance(op, Check) and (path := _expected_file(op)):
            yield position, op, path


def _expected_file(check: Check) -> str | None:
    expected = check.expect
    return expected.source.path if isinstance(expected, Data) and isinstance(expected.source, File) else None


def launches_behind(spec: Spec, wrong_file: str) -> frozenset[int]:
    """Returns the numbers of the launches that can have spoilt a read: none, one, or any two for more.

    Memory that an earlier read has shown to be right as a whole clears the launches that wrote it.
    """
    suspects: dict[Memory, frozenset[int]] = {}
    versions: Counter[Memory] = Counter()
    copies: dict[Memory, tuple[Memory, int]] = {}  # what each memory is a whole copy of, and in which version
    launches, is_counted = 0, True
    for site, operation in Simulation(unrolled(spec.plans[None]), spec.files).operations():
        if isinstance(operation, Call) and operation.code:
            continue
        accesses = accesses_of(operation)
        behind = frozenset[int]().union(
            *(suspects.get(access.root, ()) for access in accesses if access.reads)
        )
        if isinstance(site.op, Check) and _expected_file(site.op) == wrong_file:
            return behind
        if isinstance(site.op, Check):
            for root in (access.root for access in accesses if _is_whole(access)):
                original, version = copies.get(root, (root, versions[root]))
                suspects |= dict.fromkeys([root, *[original] * (versions[original] == version)], frozenset())
        elif isinstance(operation, Call) and operation.action is Action.LAUNCH:
            launches, is_counted = launches + 1, is_counted and not site.loops
            behind |= {launches} if is_counted else _SEVERAL
        for access in (access for access in accesses if access.writes):
            root = access.root
            together = behind if _is_whole(access) else behind | suspects.get(root, frozenset())
            suspects[root] = together if len(together) < 2 else _SEVERAL
            versions[root] += 1
            copies.pop(root, None)
            if len(accesses) == 2 and all(map(_is_whole, accesses)) and access is accesses[1]:
                copies[root] = accesses[0].root, versions[accesses[0].root]
    return _SEVERAL


def _is_whole(access: Access) -> bool:
    return access.is_exact and access.start == 0 and access.end >= access.root.size
