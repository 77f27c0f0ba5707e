"""Follows an application's command buffers, and leaves out those of which some command could not be kept."""

from clrepro.analysis.command_buffers import Recordings
from clrepro.analysis.stream import CLObject, Kernel
from clrepro.capture.analysis.objects import CapturedCall
from clrepro.capture.caveats import Caveats
from clrepro.opencl.constants import ERRORS
from clrepro.opencl.functions import Action, Role

ACTIONS = (Action.RECORD, Action.FINALIZE, Action.RUN_RECORDED)


class CommandBuffers:
    """Knows what each command buffer of one process holds."""

    def __init__(self, caveats: Caveats) -> None:
        self._caveats, self._recordings = caveats, Recordings()
        self._sync_points: dict[tuple[CLObject, int], CLObject] = {}
        self.incomplete: set[CLObject] = set()

    def follow(self, call: CapturedCall) -> None:
        """Takes a call with one of the `ACTIONS`."""
        buffer = call.get(Role.SUBJECT)
        if call.action is Action.RECORD:
            self._record(call, buffer)
        elif call.action is Action.FINALIZE and buffer and not call.code:
            self._recordings[buffer].finalize()
        elif call.action is Action.RUN_RECORDED and buffer:
            self._run(call, buffer)

    def _record(self, call: CapturedCall, buffer: CLObject) -> None:
        waits, made = (call.function.name_of(role) for role in (Role.SYNC_WAITS, Role.SYNC_POINT))
        if numbers := call.values[waits]:
            call.values[waits] = [self._sync_points.get((buffer, number)) for number in numbers]
            call.omitted |= None in call.values[waits]
        if numbers := call.values[made]:
            self._sync_points[buffer, numbers[0]] = point = CLObject("cl_sync_point_khr", call)
            call.values[made] = [point]
        call.omitted |= buffer in self.incomplete or int in map(
            type, map(call.get, (Role.SOURCE, Role.TARGET))
        )
        if call.code or not buffer:
            return
        recording = self._recordings[buffer]
        command = recording.command_of(call)
        if isinstance(kernel := command.get(Role.SUBJECT), Kernel):
            command.bound = tuple(kernel.bound.values())
            call.omitted |= kernel.has_exec_info or any(argument.is_lost for argument in command.bound)
        if call.omitted:
            self.incomplete.add(buffer)
        else:
            recording.add(call, command)

    def _run(self, call: CapturedCall, buffer: CLObject) -> None:
        recording = self._recordings[buffer]
        if call.code == ERRORS["CL_INVALID_OPERATION"] and recording.runs:
            call.omitted = True
            self._caveats.add("pending")
        elif buffer in self.incomplete or buffer.is_foreign:
            call.omitted, call.is_opaque = True, not call.code
            self._caveats.add("recordings")
        elif not call.code:
            recording.run(call)
