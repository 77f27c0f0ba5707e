"""Learns from the good devices what each launch of a spec is given, and what it must leave."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, NamedTuple

from clrepro.isolate.excuses import likeness
from clrepro.isolate.expectations import UNDEFINED, Reference, Testimony, reference
from clrepro.isolate.experiments import experiments, for_simulator
from clrepro.isolate.launches import Launch, View
from clrepro.isolate.outcome import Isolation, KernelRow, Omission
from clrepro.isolate.pool import Pool
from clrepro.isolate.programs import Programs, with_programs_from_source
from clrepro.isolate.request import Request
from clrepro.isolate.sampling import Budget, sample
from clrepro.isolate.sequence import Trial, TrialKind
from clrepro.isolate.snapshots import AT_ONCE, AT_THE_END, READS, Instrumentation, Snapshots
from clrepro.isolate.survey import Survey, survey
from clrepro.isolate.testbeds import CannotTell, Testbed
from clrepro.isolate.trials import Outputs, Pass, Stop, TrialRunner, describe_stop
from clrepro.limits import MIB
from clrepro.machine.likeness import Likeness
from clrepro.plan.check import Spec
from clrepro.plan.lowering import DEFAULT_TIMEOUT, lower
from clrepro.plan.ops import Plan
from clrepro.plan.programs import NoBinary
from clrepro.results.record import Ending
from clrepro.run.oclgrind import with_plain_queues
from clrepro.run.working_folder import working_folder
from clrepro.scratch import scratch_folder
from clrepro.spec.collector import collector_paused
from clrepro.spec.problems import Problems

_BATCH_BYTES = 64 * MIB  # of the launches that one process examines; it runs each up to eight times


class _Recording(NamedTuple):
    """One good device's run of the whole spec."""

    testbed: Testbed
    survey: Survey
    sampled: list[Launch]
    snapshots: dict[Launch, Snapshots]  # of the sampled launches that it finished
    streams: dict[str, IO[bytes]]
    stop: Stop


class Study:
    """Writes what it cannot compare, and why, into `isolation`. Its files last as long as `held`."""

    def __init__(
        self, spec: Spec, good: Sequence[Testbed], request: Request, isolation: Isolation, held: ExitStack
    ) -> None:
        self.spec, self.good, self.request, self.isolation = spec, list(good), request, isolation
        scratch = held.enter_context(scratch_folder())
        folder = held.enter_context(working_folder(spec, scratch))
        self.pool = Pool(spec.files, folder, held.enter_context((scratch / "pool").open("w+b")))
        self.programs = Programs(spec.document, self.pool)
        self.runner = TrialRunner(spec.document, self.pool, self.programs, scratch, held)
        self.trials: list[Trial] = []  # one for each launch that is compared, in their order
        self.outputs: dict[Testbed, dict[Trial, Outputs]] = {}  # what each good device made of those
        self.rows: dict[str, KernelRow] = {}
        self.survey: Survey
        self.reads: IO[bytes] | None = None  # all that the spec's own reads brought on the first good device
        self._unwritten: dict[Launch, set[View]] = {}
        self._omissions: dict[tuple[str, str], Omission] = {}
        self._omitted: set[tuple[Launch, str]] = set()

    def omit(self, launch: Launch, reason: str, leaves_doubt: bool = True) -> None:
        """Reports that a launch, or a part of its output, is not compared."""
        if (key := (launch.kernel, reason)) not in self._omissions:
            self._omissions[key] = Omission(launch.kernel, reason, 0, launch.number, leaves_doubt)
            self.isolation.omissions.append(self._omissions[key])
        self._omissions[key].launches += (launch, reason) not in self._omitted
        self._omitted.add((launch, reason))

    def record(self, budget: Budget) -> None:
        """Runs the spec on the first good device that can, and keeps the memory around each launch."""
        best = None
        for testbed in self.good:
            self.request.on_progress(f"Recording the launches on {testbed}.")
            try:
                recording = self._record_on(testbed, budget)
            except NoBinary as obstacle:
                self.isolation.notes.append(f"{testbed} cannot run the spec: {obstacle}.")
                continue
            if best is None or len(recording.snapshots) > len(best.snapshots):
                best = recording
            if len(recording.snapshots) == len(recording.sampled):
                break
            self.isolation.notes.append(f"{testbed} cannot run all of the spec: {recording.stop.reason}.")
        if best is None:
            raise CannotTell("no good device can run the spec")
        self._adopt(best)
        if not self.trials:
            raise CannotTell(
                "no launch could be recorded" if self.rows else "the spec launches no kernel; use `reduce`"
            )

    def source_plan(self, testbed: Testbed) -> Plan:
        """Returns the spec's plan for a good device: built from source, and with no short timeout."""
        document, plan = self.spec.document, self.spec.plans[None]
        closeness = likeness(document, testbed.device)
        if testbed.is_simulator:
            document = with_plain_queues(document)
        elif not (
            plan.binaries or plan.timeout < DEFAULT_TIMEOUT or isinstance(document.get("context"), dict)
        ):
            return plan
        patient = with_programs_from_source(document) | {"timeout": max(plan.timeout, DEFAULT_TIMEOUT)}
        if isinstance(document.get("context"), dict):  # the good device may be of another type
            patient["context"] = {}
        target = replace(
            self.spec.target,
            device_name=testbed.device.name,
            likeness=closeness and min(closeness, Likeness.DEVICE),
        )
        return lower(patient, self.spec.files, target, Problems()).plan

    def _record_on(self, testbed: Testbed, budget: Budget) -> _Recording:
        with collector_paused():
            plan = self.source_plan(testbed)
            found = survey(plan, self.pool, self.programs)
            sampled = sample(list(found.launches), budget)
            instrumented = Instrumentation(found, sampled)
        files = {key: self.runner.new_file() for key in (AT_ONCE, AT_THE_END, READS)}
        if not sampled:
            return _Recording(testbed, found, sampled, {}, {}, Stop(""))
        record = testbed.run(instrumented.plan, self.pool.folder, {key: files[key][0] for key in files})
        sizes = {key: path.stat().st_size for key, (path, _) in files.items()}
        finished = {
            launch: snapshots
            for launch, snapshots in instrumented.snapshots.items()
            if all(
                sum(span) <= sizes[key]
                for key, span in (*snapshots.before.values(), *snapshots.after.values())
            )
        }
        streams = {key: stream for key, (_, stream) in files.items()}
        if record.ending != Ending.COMPLETED or not instrumented.records_reads:
            del streams[READS]
        return _Recording(
            testbed, found, sampled, finished, streams, describe_stop(instrumented.plan, record)
        )

    def _adopt(self, recording: _Recording) -> None:
        self.survey = found = recording.survey
        self.reads = recording.streams.get(READS)
        for name in found.plan.from_source:
            self.isolation.notes.append(
                f"Program '{name}' is compared as it is built from source, not as its binary."
            )
        self.good.sort(key=lambda testbed: testbed is not recording.testbed)
        self.rows = {kernel: KernelRow(kernel, launches) for kernel, launches in found.counts.items()}
        self.isolation.kernels = list(self.rows.values())
        for launch, obstacle in found.obstacles.items():
            self.omit(launch, obstacle)
        sampled_kernels = {(launch.program, launch.kernel) for launch in recording.sampled}
        for launch in found.launches:
            if (launch.program, launch.kernel) not in sampled_kernels:
                self.omit(launch, "its memory is past the limit of what isolate keeps")
        total = found.counts.total() - len(found.obstacles)
        if len(recording.sampled) < total:
            self.isolation.notes.append(
                f"Only a sample of {len(recording.sampled):,} of the {total:,} launches is compared: "
                "the earliest of each kernel, and an even spread of the others."
            )
        outputs = self.outputs[recording.testbed] = {}
        for launch in recording.sampled:
            if (snapshots := recording.snapshots.get(launch)) is None:
                self.omit(launch, f"no good device gets through it: {recording.stop.reason}")
                continue
            launch.extensions &= recording.testbed.device.extensions  # it has done without the others
            contents = {allocation: bytearray(allocation.size) for allocation in launch.allocations}
            for view, (key, span) in snapshots.before.items():
                contents[view.allocation][view.offset : view.offset + view.size] = span.read(
                    recording.streams[key]
                )
            inputs = {allocation: self.pool.add(bytes(content)) for allocation, content in contents.items()}
            self.trials.append(trial := Trial(launch, inputs, launch.program, launch.arguments))
            places = {view: (recording.streams[key], span) for view, (key, span) in snapshots.after.items()}
            outputs[trial], self._unwritten[launch] = Outputs(places), snapshots.unwritten

    def consult_others(self) -> None:
        """Runs every launch on the further good devices, since the first may share the suspect's bug."""
        for testbed in self.good[1:]:
            self.request.on_progress(f"Running each launch on {testbed}.")
            done = self.runner.run_all(testbed, self.trials)
            self.outputs[testbed] = done.outputs
            for trial, stop in done.stops.items():
                self.omit(trial.launch, f"{testbed} cannot run it, and has no vote: {stop.reason}", False)

    def references(
        self, trials: Iterable[Trial], first_batch: int
    ) -> Iterator[tuple[Trial, Reference | None]]:
        """Yields what the good devices expect of each launch, or None if none of them can run it alone.

        They are asked about growing batches, so that a caller which stops early has caused little work.
        """
        batch: list[Trial] = []
        most, size = first_batch, 0
        for trial in trials:
            batch.append(trial)
            size += trial.launch.size
            if len(batch) >= most or size >= _BATCH_BYTES:
                yield from self._examine(batch)
                batch, most, size = [], 8 * most, 0
        yield from self._examine(batch)

    def _examine(self, batch: Sequence[Trial]) -> Iterator[tuple[Trial, Reference | None]]:
        if not batch:
            return
        first, further = batch[0].launch, f" and {len(batch) - 1:,} more" * (len(batch) > 1)
        self.request.on_progress(
            f"Examining launch {first.number} ({first.kernel}){further} on the good devices."
        )
        variations = {
            trial: list(experiments(trial, self._unwritten[trial.launch], self.pool, self.programs))
            for trial in batch
        }
        with ExitStack() as held:
            passes: dict[Testbed, Pass] = {}
            own: dict[Testbed, dict[Trial, list[Trial]]] = {}  # the variations that each device runs
            for testbed, earlier in self.outputs.items():
                thinned = for_simulator if testbed.is_simulator else list
                own[testbed] = {trial: thinned(variations[trial]) for trial in batch if trial in earlier}
                wanted = [variation for trials in own[testbed].values() for variation in trials]
                passes[testbed] = self.runner.run_all(testbed, wanted, held)
            for trial in batch:
                testimonies = list(self._testimonies(trial, own, passes))
                yield trial, reference(trial.launch, testimonies, self.pool) if testimonies else None

    def _testimonies(
        self, trial: Trial, own: dict[Testbed, dict[Trial, list[Trial]]], passes: dict[Testbed, Pass]
    ) -> Iterator[Testimony]:
        for testbed, done in passes.items():
            variations = own[testbed].get(trial, [])
            stops = {
                variation.kind: done.stops[variation] for variation in variations if variation in done.stops
            }
            if stop := stops.get(TrialKind.PLAIN):
                self.omit(trial.launch, f"{testbed} cannot run it alone: {stop.reason}", len(passes) == 1)
            elif stop := stops.get(TrialKind.REFILLED):
                self.omit(
                    trial.launch, f"what it does on {testbed} {UNDEFINED}: {stop.reason}", len(passes) == 1
                )
            elif trial in self.outputs[testbed]:
                outputs = {
                    variation: done.outputs[variation]
                    for variation in variations
                    if variation in done.outputs
                }
                yield Testimony(str(testbed), outputs, self.outputs[testbed][trial])
