"""Works out from which call on a late check can be made: that of a non-blocking read, or of printed text."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from clrepro.opencl.functions import function
from clrepro.plan import ops
from clrepro.spec.files import Files

if TYPE_CHECKING:
    from clrepro.analysis.ordering import Command

# By the position of a call that waits: the position of each deferred check that is due once the call has
# succeeded, and how many of that check's latest rounds are not due yet.
DueChecks = dict[int, list[tuple[int, int]]]


class DueOutput(NamedTuple):
    """The positions after which some of the kernels' output, and all of it, must have been printed."""

    some_after: float = math.inf
    all_after: float = math.inf


def due_checks(plan: ops.Plan) -> DueChecks:
    """Returns the deferred checks that each waiting call makes due."""
    checks_of_read = _deferred_checks_by_read(plan)
    if not checks_of_read:
        return {}
    from clrepro.analysis.stream import Call
    from clrepro.plan.simulation import Simulation

    simulation = Simulation(plan, None)
    read_positions: dict[Command, int] = {}
    rounds: dict[int, list[Command]] = defaultdict(list)
    issued: dict[Command, int] = {}
    completed: dict[Command, int] = {}
    visits: dict[int, list[int]] = defaultdict(list)
    pairs: dict[tuple[int, int], None] = {}
    last_broken_link = -1
    for moment, (site, call) in enumerate(simulation.operations()):
        if not (isinstance(call, Call) and isinstance(site.op, ops.Call)) or site.fork is not None:
            continue  # what threads and callbacks read is checked at the end
        visits[site.position].append(moment)
        command = simulation.timeline.ordering.commands.get(call)
        if command and call.waits and site.op.accept != ops.SUCCESS and not site.op.stop:
            last_broken_link = moment  # if the driver refuses it, what follows it no longer follows its waits
        if command and site.position in checks_of_read:
            read_positions[command], issued[command] = site.position, moment
            rounds[site.position].append(command)
        for read in simulation.completed:
            if read in issued and not read.failures and issued[read] >= last_broken_link:
                completed[read] = moment
                pairs[site.position, read_positions[read]] = None

    def running_rounds(position: int, moment: int) -> int:
        begun = [read for read in rounds[position] if issued[read] <= moment]
        running = (at for at, read in enumerate(begun) if completed.get(read, math.inf) > moment)
        return len(begun) - next(running, len(begun))

    due: DueChecks = {}
    for wait, position in pairs:
        lag = max(running_rounds(position, moment) for moment in visits[wait])
        if lag <= 1:  # two simulated rounds prove no more than that
            due.setdefault(wait, []).extend((check, lag) for check in checks_of_read[position])
    return due


def _deferred_checks_by_read(plan: ops.Plan) -> dict[int, list[int]]:
    checks: dict[int, list[int]] = {}
    read = 0
    for position, (_, op) in enumerate(ops.walk(plan.steps)):
        if isinstance(op, ops.Call) and function(op.function).enqueues:
            read = position
        elif isinstance(op, ops.Check) and op.deferred:
            checks.setdefault(read, []).append(position)
    return checks


def due_output(plan: ops.Plan, files: Files) -> DueOutput:
    """Returns from where on the output of the plan's kernels can be compared."""
    ends = list(_ends_of_printing_launches(plan, files))
    return DueOutput(min(ends), max(ends)) if ends else DueOutput()


def _ends_of_printing_launches(plan: ops.Plan, files: Files) -> Iterator[float]:
    """Yields, for each launch that may print, the position after which the host knows it to be over."""
    from clrepro.analysis.accesses import may_print
    from clrepro.analysis.stream import Call
    from clrepro.plan.simulation import Simulation

    simulation = Simulation(plan, files).run()
    ordering = simulation.timeline.ordering
    for call, command in ordering.commands.items():
        if may_print(call):
            wait = ordering.main.completed.get(command)
            if not isinstance(wait, Call) or plan.is_concurrent:  # where positions say nothing about time
                yield math.inf
                continue
            site = simulation.sites[wait]
            if site.loops:  # a position inside a loop does not say which round it is
                loop = site.loops[0].position
                yield loop + sum(1 for _ in ops.walk(_loop_at(plan, loop).steps))
            else:
                yield site.position


def _loop_at(plan: ops.Plan, position: int) -> ops.Loop:
    return next(
        op for at, (_, op) in enumerate(ops.walk(plan.steps)) if at == position and isinstance(op, ops.Loop)
    )
