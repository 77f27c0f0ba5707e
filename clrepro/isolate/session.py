"""The entry points: `isolate` finds the wrong launch, and `prepare` writes a spec to find it elsewhere."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clrepro.isolate import sampling
from clrepro.isolate.confirmation import WITH_EARLIER_LAUNCHES
from clrepro.isolate.cut import segments
from clrepro.isolate.outcome import Conclusion, Isolation
from clrepro.isolate.remote import cut_from_results, write_prepared
from clrepro.isolate.request import Request
from clrepro.isolate.search import Search
from clrepro.isolate.study import Study
from clrepro.isolate.testbeds import CannotTell, Machine, Testbed
from clrepro.isolate.whole import examine_whole
from clrepro.outputs import filling
from clrepro.plan.check import Spec
from clrepro.plan.one_thread import ONE_THREAD, in_one_thread
from clrepro.results.result import Result, own_results
from clrepro.scratch import scratch_folder


def isolate(spec: Spec, output: Path, request: Request, results: Sequence[Result] = ()) -> Isolation:
    """Writes the first launch that is wrong on the suspect device into `output`, as a spec of its own.

    If the spec is a prepared one and the request names no device, its `results` decide, and nothing runs.
    """
    results = own_results(results)
    if results and request.driver is None and request.device is None and segments(spec.document):
        return cut_from_results(spec, results, output)
    isolation = Isolation()
    with _session(isolation, output) as (held, staging):
        machine = Machine(spec.document, request, held)
        isolation.notes = machine.notes
        suspect = machine.suspect(spec.plans[None])
        isolation.suspect = str(suspect)
        study = _study(spec, machine.good(suspect), request, isolation, held, sampling.HERE)
        search = Search(study, suspect)
        for _ in range(spec.runs.get(ONE_THREAD, spec.document).get("attempts", 1)):
            if launch := search.run(staging):
                isolation.conclusion, isolation.launch = Conclusion.FOUND, launch
                isolation.reproducer = (
                    output / WITH_EARLIER_LAUNCHES if launch.needs_earlier_launches else output
                )
                break
        else:
            if any(omission.leaves_doubt for omission in isolation.omissions):
                raise CannotTell("no launch is known to be wrong, but some could not be compared")
            if not search.compared:
                raise CannotTell("no launch has an output that can be compared")
            examine_whole(spec, study, suspect, search.is_exact)
            isolation.conclusion = Conclusion.NO_LAUNCH_DIFFERS
    return isolation


def prepare(spec: Spec, output: Path, request: Request) -> Isolation:
    """Writes the launch-by-launch spec into `output`. The request's `device` becomes its selector."""
    isolation = Isolation()
    with _session(isolation, output) as (held, staging):
        machine = Machine(spec.document, request, held)
        isolation.notes = machine.notes
        study = _study(spec, machine.good(None), request, isolation, held, sampling.ELSEWHERE)
        write_prepared(study, machine, staging)
        isolation.conclusion, isolation.reproducer = Conclusion.PREPARED, output
    return isolation


@contextmanager
def _session(isolation: Isolation, output: Path) -> Iterator[tuple[ExitStack, Path]]:
    """Provides a folder that becomes the output only if the block ends with a spec in it."""
    with scratch_folder() as scratch:
        try:
            with ExitStack() as held:
                yield held, scratch / "output"
        except CannotTell as obstacle:
            isolation.reason = str(obstacle)
        if isolation.reproducer:
            with filling(output) as draft:
                shutil.copytree(scratch / "output", draft, dirs_exist_ok=True)


def _study(
    spec: Spec,
    good: Sequence[Testbed],
    request: Request,
    isolation: Isolation,
    held: ExitStack,
    budget: sampling.Budget,
) -> Study:
    isolation.good = list(map(str, good))
    plain = in_one_thread(spec)
    if plain is None:
        raise CannotTell("one thread cannot make the calls of the spec's threads and callbacks; use `reduce`")
    if spec.plans[None].is_concurrent:
        isolation.notes.append("The launches are compared without threads and callbacks, one at a time.")
    study = Study(plain, good, request, isolation, held)
    study.record(budget)
    study.consult_others()
    return study
