"""The main run and the variants of a spec on one device, each attempt in a fresh worker."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from clrepro.errors import InputError
from clrepro.machine.device import Device
from clrepro.machine.likeness import Likeness
from clrepro.plan.check import Run, Spec
from clrepro.plan.due_checks import due_checks
from clrepro.plan.ops import Check, Plan, walk
from clrepro.plan.programs import NoBinary
from clrepro.plan.variant_values import reference_variants, run_order
from clrepro.results import messages
from clrepro.results.driver_caches import CACHES_OFF, needs_cold_caches
from clrepro.results.judge import has_launched, is_observed_hang, judge, judge_attempt, with_stacks
from clrepro.results.machine_trouble import STORAGE_ERRORS
from clrepro.results.outcomes import Tally, concluded, skipped, with_note, withdrawn
from clrepro.results.record import Ending, Record
from clrepro.results.result import (
    DeviceFacts,
    Executor,
    Outcome,
)
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run import attempt_markers, device_selection
from clrepro.run.executor_choice import needs_c, prefers_c
from clrepro.run.options import Options
from clrepro.run.supervisor import NoDevices
from clrepro.run.trivial_kernel import likely_cure, trivial_spec
from clrepro.worker.protocol import Job

if TYPE_CHECKING:
    from clrepro.run.native import NativeExecutor


class CannotRun(Exception):
    """A run cannot be made; the message says why."""


class Runs:
    """Makes the runs of one spec, and hands expected values from one to another."""

    def __init__(
        self, spec: Spec, options: Options, workers: device_selection.Workers, folder: Path, scratch: Path
    ) -> None:
        self.spec, self.options, self.workers, self.folder, self.scratch = (
            spec,
            options,
            workers,
            folder,
            scratch,
        )
        self.references = {
            run: reference_variants(plan) if spec.variants else {} for run, plan in spec.plans.items()
        }
        self.recordings: dict[tuple[Run, str], Path] = {}
        self.clean: set[Run] = set()  # runs whose recordings can be trusted
        self._native: NativeExecutor | None = None
        self._compiler_trouble: str | None = None  # why the runs that only prefer C do without it

    def on(self, device: Device) -> dict[Run, Outcome]:
        """Makes every run with this as the main device, and returns the outcomes in the spec's order."""
        outcomes: dict[Run, Outcome] = {}
        self.clean.clear()
        for run in self._order():
            chosen: Device | None = None
            try:
                chosen = self._device_for(run, device)
                outcomes[run] = self._outcome(run, chosen)
            except (CannotRun, NoBinary, NoDevices) as obstacle:
                outcomes[run] = skipped(str(obstacle), chosen)
            except OSError as error:
                if error.errno not in STORAGE_ERRORS:
                    raise
                outcomes[run] = skipped(f"the temporary folder takes no more: {error.strerror}", chosen)
        outcomes = concluded(self.spec, outcomes, self.options.setup_confirmed, self.options.setup_answers)
        if None not in outcomes:  # a variant ran alone, after those whose values it expects
            outcomes[None] = outcomes.pop(run)
        return {run: outcomes[run] for run in self.spec.runs if run in outcomes}

    def _order(self) -> Iterator[Run]:
        order = run_order(self.spec.plans)
        if (experiment := self.options.experiment) and experiment.variant is not None:
            needed: set[Run] = {experiment.variant}
            for run in reversed(order):
                needed.update(self.references[run] if run in needed else ())
            return (run for run in order if run in needed)
        return iter(order if self.options.with_variants else order[: order.index(None) + 1])

    def env_of(self, run: Run, with_dumps: bool = True) -> dict[str, str]:
        """Returns the variables that a run's workers get. The spec's own and the user's win."""
        document = self.spec.runs[run]
        is_cold = self.options.cold or needs_cold_caches(document, self.spec.plans[run], self.options.warm)
        caches = CACHES_OFF if is_cold else {}
        defaults = {name: os.environ.get(name, value) for name, value in caches.items()}
        dumps = self.options.keeper.dump_env() if self.options.keeper and with_dumps else {}
        return defaults | dumps | dict(document.get("env", {}))

    def _device_for(self, run: Run, main: Device) -> Device:
        """Returns the device for a run: the main run's, unless a variant selects its own."""
        document = self.spec.runs[run]
        if run is None:
            return main
        if refusal := device_selection.refused_env(document, self.options.allow_env):
            raise CannotRun(refusal)
        installed = self.workers.devices(self.env_of(run))
        selector = document.get("device", {}) if self.spec.has_own_device(run) else {}
        selection = device_selection.choose(selector, document, self.spec.plans[run], installed)
        same = device_selection.same_device(main, installed)
        if same in selection.accepted and same is not None:
            return same
        if self.spec.has_own_device(run) and selection.accepted:
            return selection.accepted[0]
        if self.spec.has_own_device(run):
            raise CannotRun(device_selection.no_device_reason(selector, selection, self.workers))
        raise CannotRun(dict(selection.passed_over)[same] if same else messages.ENV_HIDES_DEVICE)

    def _outcome(self, run: Run, device: Device) -> Outcome:
        document, likeness = self.spec.runs[run], self.spec.likeness(run, device)
        plan = self.spec.plan_for(run, device.name, self.options.allow_source, likeness)
        if run is None and self.options.change_plan:
            plan = self.options.change_plan(plan)
        if reason := self._obstacle(run, plan, device):
            raise CannotRun(reason)
        for name in self.references[run].keys() - {run} - self.clean:
            raise CannotRun(messages.REFERENCE_FAILED.format(variant=name))
        tally = Tally()
        hangs_seen, may_have_reset_gpu = 0, False
        for attempt in range(self.options.attempts or document.get("attempts", 1)):
            if attempt:
                gc.collect(0)  # the command line has the collector wait for far more than an attempt leaves
            wants_stacks = (
                self.options.with_stacks and Verdict.REPRODUCED not in tally.counts and hangs_seen < 3
            )
            record = self._attempt(run, plan, device, hang_stacks=wants_stacks)
            hangs_seen += record.ending == Ending.HANG
            may_have_reset_gpu |= record.may_have_reset_gpu
            tally.add(*judge_attempt(self.spec, run, plan, record, likeness))
        executor = Executor.NATIVE if self._is_native(plan) else Executor.PYTHON
        outcome = replace(tally.outcome(plan, DeviceFacts.of(device)), executor=executor)
        if self._compiler_trouble and prefers_c(plan):
            outcome = with_note(
                outcome, f"Its long loops ran at Python's rate of calls: {self._compiler_trouble}"
            )
        outcome = with_note(outcome, messages.GPU_MAY_HAVE_RESET) if may_have_reset_gpu else outcome
        is_elsewhere = likeness is not None and likeness < Likeness.DEVICE
        if is_elsewhere and run is None and outcome.verdict == Verdict.PASSED and "observed" in document:
            outcome = with_note(
                outcome, messages.PASSED_ELSEWHERE.format(device=document["captured_on"]["name"])
            )
        if tally.counts.keys() == {Verdict.PASSED}:
            self.clean.add(run)
        elif (failure := outcome.failure) and outcome.verdict.is_failure:
            _, record = tally.decisive
            launched = has_launched(plan, record)
            if Verdict.PASSED not in tally.counts and (launched or failure.symptom == Symptom.BUILD_FAILURE):
                may_be_wedged = failure.symptom == Symptom.HANG or may_have_reset_gpu
                outcome = self._after_trivial_kernel(outcome, may_be_wedged, run, device, launched)
            if (
                record.signal
                and not record.threads
                and executor == Executor.PYTHON  # the C runtime takes a crash's stacks as it happens
                and self.options.with_stacks
                and outcome.verdict.is_failure
            ):
                traced = self._attempt(run, plan, device, crash=record.signal)
                outcome = replace(outcome, failure=with_stacks(failure, traced))
        return outcome

    def _obstacle(self, run: Run, plan: Plan, device: Device) -> str | None:
        """Says why the device cannot make the run, or returns None if it can."""
        return device_selection.missing_abilities(plan, device)

    def _executable(self, plan: Plan, device: Device) -> Plan:
        """Returns what a worker is given for a plan."""
        return plan

    def _can_compile(self, device: Device) -> bool:
        return "compiler" in device.abilities

    def _is_native(self, plan: Plan) -> bool:
        if self.options.offline is not None:  # only its builds are made
            return False
        if self.options.native is None:
            return needs_c(plan) or (prefers_c(plan) and not self._compiler_trouble)
        return needs_c(plan) or self.options.native

    def _attempt(
        self, run: Run, plan: Plan, device: Device, hang_stacks: bool = False, crash: str | None = None
    ) -> Record:
        env = self.env_of(run)
        with attempt_markers.marked_attempt(self.spec.id, device, run, self.options.experiment):
            if self._is_native(plan) and (record := self._native_attempt(run, plan, device, env)):
                return record
            with self.workers.fresh(env) as (worker, installed):
                if not (same := _still_listed(device, installed)):
                    return Record(Ending.UNJUDGED, reason=f"{device} is no longer listed")
                with self._kept_job(run, self._executable(plan, same), same, bool(crash)) as (job, folder):
                    if folder:
                        worker.copy_output(folder)
                    is_timed = partial(is_observed_hang, self.spec.runs[run])
                    return worker.run(job, self.options.timeout, hang_stacks, crash, is_timed)

    def _native_attempt(self, run: Run, plan: Plan, device: Device, env: dict[str, str]) -> Record | None:
        """Makes an attempt as compiled C. Returns None if that cannot be, and the Python worker will do."""
        from clrepro.run.native import NativeExecutor

        if not (same := _still_listed(device, self.workers.devices(env))):
            return Record(Ending.UNJUDGED, reason=f"{device} is no longer listed")
        self._native = self._native or NativeExecutor(self.spec, self.options, self.scratch)
        with self._kept_job(run, plan, same) as (job, folder):
            try:
                self._native.build(run, job, same, self.workers.source.library)
                return self._native.run(env, folder)
            except InputError as error:
                trouble = str(error)
            except PermissionError as error:
                trouble = f"{error.filename} may not be run; set TMPDIR to a folder that allows programs"
        if needs_c(plan) or self.options.native:
            cause = "threads, callbacks and measurements run" if needs_c(plan) else "--native runs the spec"
            raise CannotRun(f"{cause} as compiled C, and {trouble}")
        self._compiler_trouble = trouble
        return None

    @contextmanager
    def _kept_job(
        self, run: Run, plan: Plan, device: Device, is_traced: bool = False
    ) -> Iterator[tuple[Job, Path | None]]:
        """Provides an attempt's job, and with --keep the folder for what the attempt leaves."""
        job = self._job(run, plan, device)
        if not self.options.keeper:
            yield job, None
            return
        with self.options.keeper.attempt(run, plan, job.record, is_traced) as (folder, record):
            yield replace(job, record=record), folder

    def _job(self, run: Run, plan: Plan, device: Device) -> Job:
        record = {
            key: self._recording(run, key)
            for wanted in self.references.values()
            for key in wanted.get(run or "", ())
        }
        unchecked = set(self.references[run].get(run or "", ()))
        if recording := self.options.recording:
            for key in (
                op.key for _, op in walk(plan.steps) if isinstance(op, Check) and recording.wanted(op)
            ):
                record[key] = self.recordings[run, key] = recording.file(run, key)
                unchecked.add(key)
        for path in record.values():
            path.write_bytes(b"")
        references = {
            key: str(self._recording(name, key))
            for name, keys in self.references[run].items()
            for key in keys - unchecked
        }
        files = {key: str(path.absolute()) for key, path in record.items()}
        return Job(
            plan, device.position, str(self.folder), files, references, frozenset(unchecked), due_checks(plan)
        )

    def _recording(self, run: Run, key: str) -> Path:
        return self.recordings.setdefault((run, key), self.scratch / f"{len(self.recordings)}.values")

    def _after_trivial_kernel(
        self, outcome: Outcome, may_be_wedged: bool, run: Run, device: Device, launched: bool
    ) -> Outcome:
        """Returns a failed outcome as it is if the driver can run a trivial kernel, and qualified if not."""
        if not self.options.with_trivial_kernel or not self._can_compile(device):
            return outcome
        spec = trivial_spec()
        record = Record(Ending.UNJUDGED, reason="the device is no longer listed")
        try:
            with self.workers.fresh(self.env_of(run, with_dumps=False)) as (worker, installed):
                if same := device_selection.same_device(device, installed):
                    plan = self._executable(spec.plans[None], same)
                    record = worker.run(Job(plan, same.position, str(self.scratch)))
        except NoDevices as obstacle:
            record = Record(Ending.UNJUDGED, reason=str(obstacle))
        judgement = judge(spec.document, spec.plans[None], record)
        if judgement.verdict == Verdict.PASSED:
            return outcome
        if (failure := judgement.failure) is None:
            return with_note(outcome, messages.DEVICE_WEDGED.format(symptom=judgement.reason))
        in_build = failure.symptom == Symptom.BUILD_FAILURE
        if not launched and not in_build:  # a driver that cannot launch may still have the compiler's bug
            return outcome
        if may_be_wedged:
            return with_note(outcome, messages.DEVICE_WEDGED.format(symptom=failure.symptom))
        cure = record.trouble or likely_cure(device, in_build)
        return withdrawn(outcome, messages.TRIVIAL_KERNEL_FAILS.format(symptom=failure.symptom, cure=cure))


def _still_listed(device: Device, installed: list[Device]) -> Device | None:
    same = device_selection.same_device(device, installed)
    return same if same and same.name == device.name else None
