"""The suspect device, the good ones and Oclgrind, and the clock that all runs on them share."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from clrepro.capture.recording import journal
from clrepro.diagnose.rewriting import without_keys
from clrepro.errors import InputError
from clrepro.isolate.request import Request
from clrepro.isolate.testbeds import CannotTell, Machine
from clrepro.isolate.writing import save
from clrepro.machine.device import Device
from clrepro.machine.drivers import EMBEDDED, OCLGRIND, embedded_library, oclgrind_library
from clrepro.machine.selector import Selector
from clrepro.plan.check import Spec, check
from clrepro.reduce.first_runs import describe_result
from clrepro.results.privacy import without_private_text
from clrepro.results.result import Outcome, Result
from clrepro.results.sanitizer import SanitizerReport, SanitizerStatus
from clrepro.results.verdict import Verdict
from clrepro.run import oclgrind
from clrepro.run.bless import bless
from clrepro.run.options import Options
from clrepro.run.replay import replay
from clrepro.run.sanitizer import sanitize
from clrepro.spec.draft import draft_at
from clrepro.spec.files import Files
from clrepro.spec.problems import Document


class OutOfTime(CannotTell):
    def __init__(self) -> None:
        super().__init__("the time ran out; --max-time allows more")


class Witness(NamedTuple):
    """A device to compare with."""

    name: str
    platform: str
    driver: str  # as --driver takes it
    selector: Selector
    is_stand_in: bool = False  # Oclgrind, which nobody named


OCLGRIND_WITNESS = Witness(oclgrind.PLATFORM, oclgrind.PLATFORM, OCLGRIND, {}, is_stand_in=True)


def has_passed(result: Outcome) -> bool:
    return result.verdict is Verdict.PASSED or result.is_pass_withheld


class Bench:
    """Runs specs on the devices of one diagnosis. Its files lie in `scratch`."""

    def __init__(self, request: Request, scratch: Path) -> None:
        self.request, self.say = request, request.on_progress
        self.good: list[Witness] = []
        self.suspect: Device | journal.Device
        self._substitute: Witness | None = None  # runs what would run on a suspect device that is absent
        self.suspect_seconds = 0.0  # that the latest replay on it took
        self._scratch, self._numbers = scratch, count(1)

    @property
    def seconds_left(self) -> float:
        return self.request.deadline - time.monotonic()

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Replaces the deadline during the block."""
        earlier, self.request = self.request.deadline, replace(self.request, deadline=deadline)
        try:
            yield
        finally:
            self.request = replace(self.request, deadline=earlier)

    def on_wait(self, text: str | None) -> None:
        self.request.on_wait(text)
        if text:
            self.check_time()

    def check_time(self) -> None:
        if self.seconds_left < 0:
            raise OutOfTime

    def new_folder(self) -> Path:
        return self._scratch / str(next(self._numbers))

    def saved(self, document: Document, files: Files, folder: Path | None = None) -> Spec:
        """Returns the document as a spec in a folder of its own."""
        folder = folder or self.new_folder()
        save(document, files, folder)
        return check(draft_at(folder))  # with its text, which packing and blessing need

    def find_suspect(self, spec: Spec) -> Device:
        with ExitStack() as held:
            self.suspect = found = Machine(spec.document, self.request, held).suspect(spec.plans[None]).device
        return found

    def find_good_for_absent(self, suspect: journal.Device, spec: Spec) -> list[str]:
        """Makes a device of another machine the suspect one, and does what `find_good` does."""
        self.suspect, self.good = suspect, []
        notes = self.find_good(spec)
        self._substitute = next(iter(self.good), OCLGRIND_WITNESS if self.can_simulate else None)
        return notes

    def find_good(self, spec: Spec) -> list[str]:
        """Finds the devices that `isolate` would compare with, and returns why others are of no use."""
        notes = []
        for driver in self.request.good_drivers or (None,):
            request = replace(self.request, good_drivers=(driver,) if driver else ())
            with ExitStack() as held:
                machine = Machine(spec.document, request, held)
                suspect = machine.suspect(spec.plans[None]) if isinstance(self.suspect, Device) else None
                with suppress(CannotTell):
                    self.good += (_witness(testbed.device, driver) for testbed in machine.good(suspect))
                notes += machine.notes
        return notes

    def is_relative(self, witness: Witness) -> bool:
        """Returns whether a device has the suspect's platform, and so may share its bugs."""
        return witness.platform == self.suspect.platform

    @property
    def has_only_relatives(self) -> bool:
        return all(map(self.is_relative, self.good))

    @property
    def can_simulate(self) -> bool:
        """Whether Oclgrind is there to stand in as a further good device."""
        platforms = {self.suspect.platform, *(witness.platform for witness in self.good)}
        return bool(oclgrind_library()) and oclgrind.PLATFORM not in platforms

    @property
    def has_named_good(self) -> bool:
        return bool(self.request.good_drivers) or self.request.good_device is not None

    def options(self, witness: Witness | None = None) -> Options:
        """Returns the options of a replay on a good device, or else on the suspect one."""
        request = self.request
        options = Options(
            timeout=request.timeout, allow_env=request.allow_env, on_wait=self.on_wait, with_machine=False
        )
        if witness is None:
            drivers = (request.driver,) if request.driver else ()
            return replace(options, drivers=drivers, device=request.device, allow_source=True)
        return replace(
            options,
            drivers=(witness.driver,),
            device=witness.selector,
            allow_source=True,
            with_stacks=False,
            is_reference=True,
        )

    def replay(self, spec: Spec, witness: Witness | None = None, with_variants: bool = False) -> Result:
        self.check_time()
        witness = witness or self._substitute
        self.say(f"Replaying on {witness.name if witness else self.suspect}.")
        began = time.monotonic()
        (result,) = replay(spec, replace(self._options_for(spec, witness), with_variants=with_variants))
        if witness is None:
            self.suspect_seconds = time.monotonic() - began
        return result

    def _options_for(self, spec: Spec, witness: Witness | None) -> Options:
        if witness and witness.platform == oclgrind.PLATFORM and not self.request.timeout:
            return replace(
                self.options(witness), timeout=max(spec.plans[None].timeout, oclgrind.PATIENT_SECONDS)
            )
        return self.options(witness)

    def blessed(self, capture: Spec, witness: Witness) -> Spec:
        """Returns a capture that expects the values of a good device."""
        folder = self.new_folder()
        self.check_time()
        self.say(f"Taking the expected values from {witness.name}.")
        spec = self.saved(without_keys(capture.document, "observed"), capture.files, folder)
        try:
            (result, *_), written = bless(spec, folder, self._options_for(spec, witness), self.say)
        except InputError as obstacle:
            raise CannotTell(f"the whole could not be compared: {obstacle}") from None
        if not written:
            raise CannotTell(f"the whole could not be compared, since it is {describe_result(result)}")
        return check(draft_at(folder))

    def sanitize(self, spec: Spec, seconds: float = math.inf) -> SanitizerReport:
        """Runs the spec under Oclgrind, for at most that long."""
        self.say("Checking the kernels under Oclgrind.")
        seconds = max(0, min(seconds, self.seconds_left))
        try:
            with self.until(time.monotonic() + seconds), spec.files.on_disk() as folder:
                # A call that times out keeps the findings so far, and leaves time for the second run.
                options = replace(self.options(), timeout=max(0.45 * seconds, 1))
                return without_private_text(sanitize(spec, folder, options))
        except OutOfTime:
            reason = f"it did not finish in {seconds:.0f} s; --max-time allows more"
            return SanitizerReport(SanitizerStatus.NOT_RUN, reason=reason)


def _witness(device: Device, named_driver: str | None) -> Witness:
    driver = named_driver or (EMBEDDED if device.library == embedded_library() else device.library)
    return Witness(str(device), device.platform, driver, {"platform": device.platform, "name": device.name})
