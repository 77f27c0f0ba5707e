"""One worker process, watched from outside: its clock, its output, its stacks and its end."""

import json
import mmap
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from clrepro import limits, processes
from clrepro.machine.device import Device
from clrepro.opencl.functions import BUILDS
from clrepro.plan.ops import Call, Plan, Step
from clrepro.results import messages, out_of_order, supervision
from clrepro.results.json_object import Json
from clrepro.results.judge import locate
from clrepro.results.machine_trouble import MEMORY_MARGIN_BYTES, machine_trouble, memory_limits
from clrepro.results.record import EXIT, Ending, Record
from clrepro.results.result import (
    DriverOrigin,
)
from clrepro.run import stacks
from clrepro.run.call_clock import CallClock, process_status
from clrepro.run.gpu_resets import ResetWatch
from clrepro.run.output import Output
from clrepro.value_class import value_class
from clrepro.worker import protocol
from clrepro.worker.launch import WorkerProcess, worker_process

_LONG_WAIT = 2.0

WaitCallback = Callable[[str | None], None]  # is given what a long wait is in, and None when it is over


@value_class
class DeviceSource:
    """Where a worker gets its devices."""

    loaded: DriverOrigin = DriverOrigin.LOADER
    library: str | None = None
    left_out: frozenset[int] = frozenset()  # platforms that hang or crash when they are asked
    offline: bool = False  # lists the devices that AMD's driver can compile for, installed or not


class NoDevices(Exception):
    """A worker could not list its devices."""

    def __init__(self, reason: str, platform: int | None = None, is_driver_fault: bool = False) -> None:
        super().__init__(reason)
        self.is_driver_fault = is_driver_fault
        self.platform = platform  # the one at fault, if the others may work


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what the worker was doing."""


class WorkerFault(Exception):
    """A fault of clrepro's own inside a worker."""


def describe_place(plan: Plan, position: int) -> str:
    step, call = locate(plan, position)
    if step is None:
        return "the process's exit" if position == EXIT else "preparing the data"
    return f"{call.function if call else 'host work'}, at step {step.mention}"


@contextmanager
def running_worker(
    source: DeviceSource, env: Mapping[str, str], on_wait: WaitCallback = lambda _: None
) -> Iterator["Worker"]:
    """Starts a worker for the block, and ends it afterwards with all that it started."""
    request = source.library, source.offline, tuple(source.left_out)
    with worker_process(env, request) as child, ExitStack() as held:
        yield Worker(child, on_wait, held)


class Worker:
    """The parent's side of one worker."""

    def __init__(self, child: WorkerProcess, on_wait: WaitCallback, held: ExitStack) -> None:
        process, scratch = child.process, child.scratch
        assert process.stdout and process.stderr
        self._child, self._process, self._on_wait = child, process, on_wait
        self._stdout, self._stderr = Output(process.stdout), Output(process.stderr)
        self._replies = held.enter_context((scratch / protocol.REPLIES).open("rb", buffering=0))
        shared = held.enter_context((scratch / protocol.PROGRESS).open("rb"))
        self._progress = held.enter_context(mmap.mmap(shared.fileno(), 0, access=mmap.ACCESS_READ))
        self._unread = b""
        self._devices: list[Device] | None = None
        self._pid = process.pid  # the worker says its own, since on Windows a launcher may stand between
        self._reported: Record | None = None
        self._will_exit = False  # after its record, so that the exit can still fail
        self._is_done = False
        self._earlier: Record | None = None
        self._unfilled_use: Json = {}
        self._memory_limits = memory_limits()
        self._memory_left: int | None = None
        self.platforms_without_devices: list[str] = []

    def copy_output(self, folder: Path) -> None:
        """Has all that the worker prints written to two files in the folder."""
        self._stdout.copy_to(folder / "stdout.txt", without=protocol.OUTPUT_STARTS)
        self._stderr.copy_to(folder / "stderr.txt")

    def _words(self) -> tuple[int, ...]:
        return protocol.PROGRESS_WORDS.unpack(self._progress[:])

    def _listen(self) -> None:
        *lines, self._unread = (self._unread + self._replies.read()).split(b"\n")
        for line in lines:
            match json.loads(line):
                case {"devices": devices, "pid": pid, "without_devices": names}:
                    self.platforms_without_devices = names
                    self._devices, self._pid = list(map(protocol.device_from_json, devices)), pid
                case {"record": record, "exits": exits}:
                    self._reported, self._will_exit = Record.from_json(record), exits
                case {"earlier": record}:
                    self._earlier = Record.from_json(record)
                case {"unfilled": use}:
                    self._unfilled_use = use
                case {"done": True}:
                    self._is_done = True
                case {"fault": traceback}:
                    raise WorkerFault(traceback)

    def _watch(
        self,
        has_replied: Callable[[], bool],
        clock_at: Callable[[int], CallClock],
        describe: Callable[[int], str],
        resets: ResetWatch | None = None,
    ) -> float | None:
        """Waits for a reply or the process's end. If one place outlasts its timeout, returns that timeout."""
        words, since, pause = self._words(), time.monotonic(), 0.0005
        clock: CallClock | None = None
        place = None
        try:
            while True:
                self._measure_memory()
                has_ended = self._process.poll() is not None
                self._listen()
                if has_ended or has_replied():
                    return None
                now, latest = time.monotonic(), self._words()
                if latest != words:
                    words, since, clock = latest, now, None
                    place = self._on_wait(None) if place else None
                if now - since > 0.02:  # looking up a timeout walks the plan, so quick calls go without
                    clock = clock or clock_at(words[0])
                    if resets:
                        resets.observe(words, now - since)
                    if clock.has_run_out() and self._words() == words and self._process.poll() is None:
                        return clock.timeout
                    if now - since > _LONG_WAIT:
                        place = place or describe(words[0])
                        self._on_wait(f"waiting in {place}: {clock.seconds:.0f} of {clock.timeout:g} s")
                time.sleep(pause)
                pause = min(pause * 1.03, 0.004 if now - since < 1 else 0.05)
        except KeyboardInterrupt:
            raise Interrupted(f"interrupted in {describe(self._words()[0])}") from None
        finally:
            if place:
                self._on_wait(None)

    def _measure_memory(self) -> None:
        status = process_status(self._pid) if self._memory_limits else {}
        for line in status.keys() & self._memory_limits:
            left = self._memory_limits[line] - int(status[line]) * limits.KIB
            self._memory_left = left if self._memory_left is None else min(left, self._memory_left)

    def devices(self) -> list[Device]:
        """Waits for the worker to list its devices, and returns them."""
        timed_out = self._watch(
            lambda: self._devices is not None,
            lambda _: CallClock(self._pid, supervision.DISCOVERY_SECONDS),
            lambda _: "listing the devices",
        )
        if self._devices:
            return self._devices
        if self._memory_left is not None and self._memory_left < MEMORY_MARGIN_BYTES:
            raise NoDevices(f"no device was listed: {messages.MEMORY_LIMIT}")
        if self._devices is not None:
            return self._devices
        if self._reported and self._reported.reason:
            raise NoDevices(self._reported.reason)
        phase, how = self._words()[0], "hung" if timed_out else f"crashed ({self._crash().signal or 'exit'})"
        processes.end(self._process)
        if phase == protocol.STARTING:
            raise WorkerFault(f"the worker did not start:\n{self._stderr.text()}")
        if phase > protocol.ASKING_PLATFORM:
            raise NoDevices(
                f"a driver {how} while it was being loaded; name a working one with --driver", None, True
            )
        platform = protocol.ASKING_PLATFORM - phase
        raise NoDevices(f"platform {platform} {how} when asked for its devices", platform, True)

    def run(
        self,
        job: protocol.Job,
        timeout: float | None = None,
        hang_stacks: bool = False,
        crash: str | None = None,
        is_timed_build: Callable[[Step, Call], bool] = lambda _step, _call: False,
        is_interpreter: bool = False,
    ) -> Record:
        """Has the worker run a job, and returns the record.

        `timeout` replaces the plan's. With the signal of a `crash`, the worker is traced for stacks.
        A compiler at work gets further time, except in a build for which `is_timed_build` holds. An
        interpreter runs kernels inside its compiler's library, so it gets that time only in builds.
        """

        def clock_at(position: int) -> CallClock:
            step, call = locate(job.plan, position)
            if self._reported and not self._will_exit:
                return CallClock(self._pid, supervision.BUILD_LOG_SECONDS)
            if position == EXIT:
                return CallClock(self._pid, timeout or job.plan.timeout, supervision.COMPILER_SECONDS)
            if not (step and call):
                return CallClock(self._pid, supervision.HOST_SECONDS)
            is_build = call.function in BUILDS
            is_timed = is_timed_build(step, call) if is_build else is_interpreter
            compiler_seconds = 0 if is_timed else supervision.COMPILER_SECONDS
            return CallClock(self._pid, timeout or step.timeout, compiler_seconds, is_build)

        (device,) = (device for device in self._devices or () if device.position == job.device)
        resets = ResetWatch(job.plan, device)
        (self._child.scratch / protocol.JOB).write_bytes(pickle.dumps(job))
        with stacks.awaiting_crash(self._pid, crash) as crash_stacks:
            self._child.send_line("run")
            exceeded = self._watch(
                lambda: self._is_done, clock_at, lambda position: describe_place(job.plan, position), resets
            )
            record = self._record(job.plan, exceeded)
            threads = stacks.of_hang(self._pid) if record.ending == Ending.HANG and hang_stacks else []
            if not processes.end(self._process):
                reason = f"process {self._process.pid} will not die; the GPU may need a reset"
                record = replace(record, reason=reason)
            threads = threads or crash_stacks()
        record = replace(
            record,
            earlier=self._earlier,
            threads=tuple(threads),
            stdout=self._stdout.text(after=protocol.OUTPUT_STARTS),
            stderr=self._stderr.text(),
            output_cut=self._stdout.is_cut,
            **self._unfilled_use,
        )
        record = out_of_order.excused(resets.conclude(record, self._on_wait), job.plan, device)
        return replace(record, trouble=machine_trouble(job.plan, record, self._memory_left))

    def _record(self, plan: Plan, exceeded: float | None) -> Record:
        """Returns the worker's own record, or else one of its hang or crash."""
        words = self._words()
        position = words[0]
        exited_well = position == EXIT and self._process.returncode == 0
        if self._reported and (not self._will_exit or exited_well):
            return self._reported
        if exceeded is None:
            record = self._crash()
        elif position == EXIT or locate(plan, position)[1]:
            record = Record(Ending.HANG, timeout=exceeded)
        else:
            return Record(
                Ending.UNJUDGED, reason=messages.UNFINISHED.format(work=describe_place(plan, position))
            )
        if record.signal in supervision.SIGNALS_FROM_OUTSIDE:
            return Record(Ending.UNJUDGED, reason=messages.ENDED_FROM_OUTSIDE.format(signal=record.signal))
        if position < EXIT:
            return Record(Ending.UNJUDGED, reason=messages.CRASH_BEFORE_FIRST_CALL)
        return protocol.at_progress(record, words)

    def _crash(self) -> Record:
        status = self._process.returncode
        return Record(
            Ending.CRASH, signal=processes.signal_of(status), exit_status=None if status < 0 else status
        )
