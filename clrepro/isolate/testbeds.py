"""Chooses the suspect device and the good ones, and runs plans on them."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from clrepro.isolate.request import Request
from clrepro.machine.device import Device
from clrepro.machine.drivers import EMBEDDED, driver_library, embedded_library, is_oclgrind
from clrepro.machine.selector import Selector, select
from clrepro.plan.check import Spec
from clrepro.plan.ops import Plan
from clrepro.results.driver_caches import CACHES_OFF, may_be_compiler_bug
from clrepro.results.record import Ending, Record
from clrepro.results.result import Outcome
from clrepro.run import device_selection, oclgrind
from clrepro.run.options import Options
from clrepro.run.runs import Runs
from clrepro.run.supervisor import NoDevices
from clrepro.run.working_folder import working_folder
from clrepro.scratch import scratch_folder
from clrepro.spec.problems import Document
from clrepro.worker.launch import early_worker
from clrepro.worker.protocol import Job


class CannotTell(Exception):
    """The search cannot go on. The message says why."""


class Testbed:
    """One device, on which each run gets a fresh worker."""

    def __init__(
        self,
        device: Device,
        workers: device_selection.Workers,
        env: Mapping[str, str],
        request: Request,
        held: ExitStack,
    ) -> None:
        self.device, self._workers, self._env, self._request, self._held = device, workers, env, request, held
        self._has_run = False
        self.selector: Selector = {}  # one that leads `replay` to this device

    @property
    def is_simulator(self) -> bool:
        return self.device.platform == oclgrind.PLATFORM

    def __str__(self) -> str:
        return str(self.device)

    def run(self, plan: Plan, folder: Path, recordings: Mapping[str, Path]) -> Record:
        """Runs a plan. The checks with those keys only append what they see to those files."""
        _check_deadline(self._request)
        for path in set(recordings.values()):
            path.write_bytes(b"")
        files = {key: str(path) for key, path in recordings.items()}
        env, timeout = self._env, self._request.timeout
        if self.is_simulator:
            env, timeout = {**env, **oclgrind.limits_for(plan)}, timeout or oclgrind.PATIENT_SECONDS
        try:
            with self._workers.fresh(env) as (worker, installed):
                if (same := device_selection.same_device(self.device, installed)) is None:
                    return Record(Ending.UNJUDGED, reason="the device is no longer listed")
                if not (env or self._has_run):  # a later run's worker does its imports meanwhile
                    self._held.enter_context(early_worker())
                self._has_run = True
                job = Job(plan, same.position, str(folder), files, unchecked=frozenset(files))
                return worker.run(job, timeout, is_interpreter=self.is_simulator)
        except NoDevices as obstacle:
            return Record(Ending.UNJUDGED, reason=str(obstacle))

    def replay(self, spec: Spec, attempts: int = 1, has_worked: bool = True) -> Outcome:
        """Replays a spec's main run. A device that is known to work is not given the trivial kernel."""
        _check_deadline(self._request)
        options = Options(
            attempts=attempts,
            timeout=self._request.timeout,
            allow_source=True,
            allow_env=self._request.allow_env,
            setup_confirmed=True,
            with_stacks=False,
            with_variants=False,
            with_trivial_kernel=not has_worked,
        )
        with scratch_folder() as scratch, working_folder(spec, scratch) as folder:
            return Runs(spec, options, self._workers, folder, scratch).on(self.device)[None]


def _check_deadline(request: Request) -> None:
    if time.monotonic() > request.deadline:
        raise CannotTell("the time ran out")


class Machine:
    """Finds testbeds. Their workers end with `held`."""

    def __init__(self, document: Document, request: Request, held: ExitStack) -> None:
        if refusal := device_selection.refused_env(document, request.allow_env):
            raise CannotTell(refusal)
        self.notes: list[str] = []
        self._document, self._request, self._held = document, request, held
        self._env = dict(document.get("env", {}))
        named = [request.driver, *request.good_drivers]
        self._sources = {driver: device_selection.source_of(driver) for driver in named}
        self._workers: dict[str | None, device_selection.Workers] = {}

    def _on_wait(self, text: str | None) -> None:
        self._request.on_wait(text)
        if text:
            _check_deadline(self._request)

    def _devices(self, driver: str | None) -> list[Device]:
        if driver not in self._workers:
            source = self._sources.get(driver) or device_selection.source_of(driver)
            self._workers[driver] = device_selection.Workers(source, self._on_wait)
            self._held.enter_context(closing(self._workers[driver]))
        return self._workers[driver].devices_or_embedded(self._env)

    def _testbed(self, device: Device, driver: str | None) -> Testbed:
        return Testbed(device, self._workers[driver], self._env, self._request, self._held)

    def suspect(self, plan: Plan) -> Testbed:
        """Returns the device that `replay` would choose."""
        document, driver = self._document, self._request.driver
        selector = document.get("device", {}) if self._request.device is None else self._request.device
        try:
            selection = device_selection.choose(selector, document, plan, self._devices(driver))
        except NoDevices as obstacle:
            raise CannotTell(str(obstacle)) from None
        if not selection.accepted:
            raise CannotTell(device_selection.no_device_reason(selector, selection, self._workers[driver]))
        device, env = selection.accepted[0], self._env
        if may_be_compiler_bug(document):
            env = {name: os.environ.get(name, value) for name, value in CACHES_OFF.items()} | env
        testbed = Testbed(device, self._workers[driver], env, self._request, self._held)
        is_ambiguous = len(selection.accepted) > 1
        testbed.selector = {"platform": device.platform, "name": device.name} if is_ambiguous else selector
        return testbed

    def has_device(self, selector: Selector) -> bool:
        """Returns whether the system's loader, or a driver that has been asked, has such a device."""
        for driver in {None, *self._workers}:
            with suppress(NoDevices):
                if select(selector, {}, self._devices(driver)).accepted:
                    return True
        return False

    def good(self, suspect: Testbed | None) -> list[Testbed]:
        """Returns one device of each named good driver, or else all the other drivers' devices."""
        request, found = self._request, dict[tuple[str, ...], Testbed]()
        is_named = bool(request.good_drivers) or request.good_device is not None
        drivers: list[str | None] = [*request.good_drivers] or [None]
        drivers += [EMBEDDED] if not is_named and embedded_library() else []
        for driver in drivers:
            devices = list(self._suitable(driver, request.good_device or {}))
            others = [device for device in devices if not (suspect and _is_twin(device, suspect.device))]
            for device in (others or devices)[:1] if is_named else others:
                found.setdefault(_identity(device), self._testbed(device, driver))
        if not found:
            raise CannotTell("there is no good device to compare with; name one with --good-driver")
        if suspect and _identity(suspect.device) in found:
            self.notes.append(f"{suspect} is both the suspect device and a good one.")
        return list(found.values())

    def _suitable(self, driver: str | None, selector: Selector) -> Iterator[Device]:
        # The other devices that the bug needs are no business of a good driver's.
        requires = {
            key: value for key, value in self._document.get("requires", {}).items() if key != "devices"
        }
        if driver and is_oclgrind(driver_library(driver)):  # it gets plain queues, and limits that fit
            requires = {key: value for key, value in requires.items() if key == "extensions"}
        try:
            selection = select(selector, requires, self._devices(driver))
        except NoDevices as obstacle:
            self.notes.append(f"The good driver {driver or 'of this machine'} cannot be used: {obstacle}.")
            return
        if self._request.good_device is None or not selection.accepted:
            self.notes += (
                f"{device} cannot be a good device: {why}." for device, why in selection.passed_over
            )
        yield from selection.accepted


def _identity(device: Device) -> tuple[str, ...]:
    """Returns what is equal for two devices that must have the same bugs, and so get one vote."""
    return str(Path(device.library).resolve()), device.platform, device.driver, device.name


def _is_twin(device: Device, other: Device) -> bool:
    """Returns whether two are one device. An .icd file may name the library without its folder."""
    if Path(other.library).name == other.library == Path(device.library).name:
        return _identity(device)[1:] == _identity(other)[1:]
    return _identity(device) == _identity(other)
