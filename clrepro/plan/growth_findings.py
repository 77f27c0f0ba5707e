"""Finds what makes memory grow on a correct driver, in a loop that is checked for a leak."""

from collections.abc import Iterator

from clrepro.analysis.stream import Call, CLObject, Operation
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.simulation import Simulation, Site
from clrepro.spec.problems import describe_value

_LEAK = frozenset({"leak"})


class Growth:
    """Follows a simulation, and notes what the rounds of such loops leave behind."""

    def __init__(self, simulation: Simulation) -> None:
        operations = enumerate(ops.walk(simulation.plan.steps) if simulation.plan.is_measured else ())
        self._loops = {at for at, (step, op) in operations if step.leak_limit is not None}
        self._simulation = simulation
        # Each of these is keyed by a loop's position, and by a place or an object in that loop.
        self._made: dict[tuple[int, int, str], tuple[Site, list[CLObject]]] = {}
        self._fed: dict[tuple[int, object], Site] = {}  # the queues that get commands
        self._drained: set[tuple[int, object]] = set()
        self._added_to: dict[tuple[int, int, CLObject], list[Site]] = {}

    def follow(self, site: Site, operation: Operation) -> None:
        """Notes the operation that the simulation has just made."""
        for loop in (run.position for run in site.loops if run.position in self._loops):
            completed = (command.call.get(Role.QUEUE) for command in self._simulation.completed)
            self._drained.update((loop, queue) for queue in completed)
            if isinstance(operation, Call) and isinstance(site.op, ops.Call) and not operation.code:
                self._follow_call(loop, site, site.op, operation)

    def _follow_call(self, loop: int, site: Site, op: ops.Call, call: Call) -> None:
        outputs = (name for value in op.args if isinstance(value, ops.Out) for name in value.names)
        for name in (*outputs, *filter(None, [op.result])):
            made = self._simulation.objects.get(name)
            if made and made.origin is call and made.is_counted:
                self._made.setdefault((loop, site.position, name), (site, []))[1].append(made)
        if call.function.enqueues:
            self._fed.setdefault((loop, call.get(Role.QUEUE)), site)
        if call.blocks:
            self._drained.add((loop, call.get(Role.QUEUE)))
        if call.action in (Action.SET_CALLBACK, Action.RECORD) and (subject := call.get(Role.SUBJECT)):
            self._added_to.setdefault((loop, site.position, subject), []).append(site)

    def findings(self) -> Iterator[Finding]:
        """Yields the causes of growth, once the simulation is over."""
        for (loop, _, name), (site, made) in self._made.items():
            if len(made) > 1 and made[0].references > 0:
                what = describe_value(name) if self._simulation.plan.kinds[name].is_named else "an object"
                yield _finding(loop, site, f"every round makes {what} anew and does not release it")
        for (loop, queue), site in self._fed.items():
            if (loop, queue) not in self._drained:
                yield _finding(
                    loop, site, "no round waits for this command, so they can pile up in the queue"
                )
        for (loop, _, subject), sites in self._added_to.items():
            if len(sites) > 1 and not (subject.origin and self._is_made_in(loop, subject.origin)):
                yield _finding(
                    loop, sites[0], f"every round adds to what {describe_value(subject.name)} holds"
                )

    def _is_made_in(self, loop: int, origin: Call) -> bool:
        site = self._simulation.sites.get(origin)
        return site is not None and any(run.position == loop for run in site.loops)


def _finding(loop: int, site: Site, cause: str) -> Finding:
    message = f"{cause}, which makes memory grow on a correct driver too"
    return Finding(FindingKind.GROWTH, site.step.where, message, _LEAK, loop, loop)
