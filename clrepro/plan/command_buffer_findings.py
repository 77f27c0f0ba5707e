"""Finds calls on a command buffer in a state in which a correct driver refuses them."""

from collections.abc import Iterator

from clrepro.analysis.stream import Call
from clrepro.opencl.constants import ERRORS
from clrepro.opencl.functions import Action, Role
from clrepro.plan import ops
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.simulation import Simulation, Site
from clrepro.spec.problems import describe_value


def command_buffer_findings(simulation: Simulation, site: Site, call: Call) -> Iterator[Finding]:
    """Yields what is wrong with the call that the simulation has just made."""
    if call.action not in (Action.RECORD, Action.RUN_RECORDED) or not isinstance(site.op, ops.Call):
        return
    recording = simulation.recordings.get(call.get(Role.SUBJECT))
    if recording is None or call.code or ERRORS["CL_INVALID_OPERATION"] in site.op.accept:
        return
    name, ordering = describe_value(recording.buffer.name), simulation.timeline.ordering
    kind, message = FindingKind.ARGUMENTS, ""
    if call.action is Action.RECORD:
        message = "" if recording.commands is None else f"{name} is finalized, so it takes no more commands"
    elif recording.commands is None:
        message = f"{name} is enqueued before clFinalizeCommandBufferKHR has ended its recording"
    elif not recording.allows_simultaneous_use and any(
        ordering.is_pending(ordering.commands.get(earlier)) for earlier in recording.runs[-2:-1]
    ):
        kind = FindingKind.RACE
        message = (
            f"{name} may still be running, and then a driver may refuse to enqueue it again; "
            "wait for it first, or make it with CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR"
        )
    if message:
        yield Finding(kind, site.step.where, message, frozenset({"error"}), site.position, site.position)
