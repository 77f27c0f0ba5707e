"""One reduction from start to end: the passes to a fixed point, then the result confirmed and saved."""

import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from clrepro.errors import InputError
from clrepro.machine.drivers import driver_library
from clrepro.machine.selector import Selector
from clrepro.plan.check import Spec
from clrepro.reduce import concurrency, kernels, settings, steps
from clrepro.reduce.candidate import Candidate, Workspace, fitted_variants, tagged, without_keys
from clrepro.reduce.first_runs import Start, attempts_needed, describe_result, start, without_spare_variants
from clrepro.reduce.further_drivers import confirm_elsewhere
from clrepro.reduce.guard_setup import set_up_kernel_guard
from clrepro.reduce.guards import Guard, GuardStatus, describe_guards
from clrepro.reduce.launch_arguments import self_contained_steps
from clrepro.reduce.output import Output, measure_sizes
from clrepro.reduce.reduction import Reduction, Rejected
from clrepro.reduce.runner import OutOfTime, Runner
from clrepro.reduce.snapshot import snapshot
from clrepro.results.sanitizer import SanitizerReport
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run.options import Options
from clrepro.scratch import scratch_folder
from clrepro.spec.problems import as_list

Pass = tuple[str, Callable[[Reduction], None]]  # with its name


def _named(*passes: Callable[[Reduction], None]) -> list[Pass]:
    return [(function.__name__, function) for function in passes]


def spare_variants(reduction: Reduction) -> None:
    reduction.offer(without_spare_variants(reduction.best))


_FIRST = _named(
    *(steps.unlaunched_programs, concurrency.shorter_threads, concurrency.one_thread, steps.fewer_twin_steps),
    *(self_contained_steps, snapshot, steps.slicing),
)
_KEEPING_VALUES = _named(
    *(concurrency.fewer_threads, steps.fewer_twin_steps, steps.fewer_steps),
    *(steps.fewer_objects, steps.fewer_rounds, steps.fewer_queues),
    *(steps.fewer_waits, steps.plainer_steps, spare_variants),
)
_CHANGING_VALUES = _named(
    *(steps.fewer_producers, concurrency.fewer_threads, steps.fewer_rounds),
    *(settings.fewer_options, settings.smaller_sizes, settings.simpler_data),
)
_UNCONFIRMED = "The reduction is unfinished, and this hang was seen only at a shortened timeout."
_CAVEAT = "From `reduce`: "
_STEADINESS_ATTEMPTS = 5


@dataclass
class Summary:
    """What a reduction achieved, and what vouches for its result."""

    before: dict[str, int]
    after: dict[str, int] = field(default_factory=dict)
    replays: Counter[str] = field(default_factory=Counter)
    guards: dict[Guard, GuardStatus] = field(default_factory=dict)  # those that had something to protect
    sanitizer: SanitizerReport | None = None  # what Oclgrind said before any kernel was changed
    notes: list[str] = field(default_factory=list)
    ran_out_of_time: bool = False
    was_interrupted: bool = False


def reduce(
    spec: Spec,
    folder: Path,
    options: Options,
    *,
    good_drivers: Sequence[str] = (),
    good_device: Selector | None = None,
    with_kernels: bool = False,
    seconds: float = math.inf,
    on_progress: Callable[[str], None] = lambda _: None,
) -> Summary:
    """Reduces a spec, keeps the best so far in `folder`, and returns the summary, also after Ctrl-C.

    `options` choose the driver at fault. The first good driver judges every candidate, and the others
    confirm the result. The search ends after `seconds`. It raises InputError if there is no bug to keep.
    """
    for driver in (*options.drivers, *good_drivers):
        driver_library(driver)
    runner = _runner(options, good_drivers, good_device)
    if with_kernels and runner.good is None:
        raise InputError("--kernels needs --good-driver or --good-device, to say what a kernel should give")
    runner.deadline = time.monotonic() + seconds
    with scratch_folder() as scratch:
        original = Candidate(tagged(spec.document), Workspace.copy_of(spec, scratch))
        try:
            first = start(original, runner)
        except OutOfTime:
            raise InputError(
                "--max-time ran out before the spec had been replayed once; allow more"
            ) from None
        on_progress(f"The spec is {describe_result(first.result)}")
        on_progress(f"Keeping: {first.reduction.signature}")
        session = _Session(original, first, Output(folder), on_progress, with_kernels, good_drivers[1:])
        session.run()
        return session.summary


def _runner(options: Options, good_drivers: Sequence[str], good_device: Selector | None) -> Runner:
    faulty = replace(
        options,
        setup_confirmed=True,  # a run that shows the bug is the proof
        all_devices=False,
        sanitize=False,
        with_machine=False,
        with_variants=False,
        with_trivial_kernel=False,
    )
    if not good_drivers and good_device is None:
        return Runner(faulty, None)
    choice = replace(faulty, device=good_device or {}, drivers=tuple(good_drivers[:1]), offline=None)
    return Runner(faulty, replace(choice, attempts=1, allow_source=True, with_stacks=False))


class _Session:
    def __init__(
        self,
        original: Candidate,
        first: Start,
        output: Output,
        on_progress: Callable[[str], None],
        with_kernels: bool,
        further_drivers: Sequence[str],
    ) -> None:
        reduction = self.reduction = first.reduction
        self.original, self.output, self.on_progress = original, output, on_progress
        self.with_kernels, self.further_drivers, self.devices = with_kernels, further_drivers, first.devices
        self.summary = Summary(
            measure_sizes(original), replays=reduction.runner.runs, guards=reduction.guards
        )
        self.history = [reduction.best]  # every best spec since the last confirmed one, which comes first
        self.current_pass, self.began = "", time.monotonic()
        reduction.improved = self.improved

    def run(self) -> None:
        reduction, notes = self.reduction, self.summary.notes
        try:
            self.save()
            self.search()
            if not self.confirm():
                self.on_progress("The result did not hold up, so the search starts again, with more care")
                reduction.forget_rejections()
                self.search()
                if not self.confirm():
                    notes.append("No smaller spec held up when it was checked. Try more --attempts.")
            self.finish()
        except KeyboardInterrupt:
            self.summary.was_interrupted = True
            self.save()  # in case that is what was interrupted
            notes.append(
                _UNCONFIRMED if self.is_unconfirmed else "Interrupted: this is the best spec so far."
            )
        self.summary.after = measure_sizes(reduction.best)
        notes += ["--max-time ran out: reducing this result may gain more."] * self.summary.ran_out_of_time
        notes += self.remarks()

    @property
    def is_unconfirmed(self) -> bool:
        return bool(self.reduction.short_timeout) and self.reduction.best is not self.history[0]

    def save(self) -> None:
        """Writes the best spec, with the guards among its caveats so that its report has them."""
        document = self.reduction.best.document
        caveats = [text for text in as_list(document.get("caveats", [])) if not text.startswith(_CAVEAT)]
        caveats += (_CAVEAT + sentence for sentence in describe_guards(self.reduction.guards))
        heading = {key: document[key] for key in ("clrepro", "title", "description") if key in document}
        document = heading | {"caveats": caveats} | without_keys(document, "caveats")
        self.output.save(
            self.reduction.best.with_document(document), _UNCONFIRMED if self.is_unconfirmed else ""
        )

    def improved(self, best: Candidate) -> None:
        self.history.append(best)
        self.save()
        sizes = ", ".join(f"{number:,} {what}" for what, number in measure_sizes(best).items())
        seconds, replays = time.monotonic() - self.began, self.reduction.runner.runs.total()
        self.on_progress(f"{seconds:4.0f} s, replay {replays}, {self.current_pass}: {sizes}")

    def apply(self, passes: Sequence[Pass]) -> bool:
        """Runs each pass once, and returns whether any of them gained."""
        before = self.reduction.best
        for name, reduction_pass in passes:
            self.current_pass = name.replace("_", " ")
            reduction_pass(self.reduction)
        return self.reduction.best is not before

    def search(self) -> None:
        reduction, runner = self.reduction, self.reduction.runner
        deadline = runner.deadline
        if reduction.signature.symptom == Symptom.HANG:  # room for the confirming run
            runner.deadline -= runner.faulty.timeout or reduction.best.spec.plans[None].timeout
        try:
            self.apply([*_FIRST, *_KEEPING_VALUES])
            if reduction.has_reference:
                guarding: Pass = "less work for Oclgrind", self.set_up_guard
                self.apply([*_named(settings.plain_tolerances), guarding, *_named(settings.defined_contents)])
            if self.with_kernels:
                self.reduce_kernels()
            while self.apply([*_CHANGING_VALUES, *_KEEPING_VALUES]):
                pass
        except OutOfTime:
            self.summary.ran_out_of_time = True
        runner.deadline = deadline

    def set_up_guard(self, reduction: Reduction) -> None:
        if reduction.best.flow.launches and reduction.kernel_guard is None:
            reduction.guards[Guard.OCLGRIND] = GuardStatus(
                False, "the search ended before any kernel changed"
            )
            self.summary.sanitizer = set_up_kernel_guard(reduction, with_warnings=self.with_kernels)

    def reduce_kernels(self) -> None:
        reducer = kernels.KernelReducer(self.reduction)
        parameters: Pass = "kernel parameters", lambda _: reducer.kernel_parameters()
        self.apply([("preprocessing", lambda _: reducer.preprocess()), *_named(steps.fewer_producers)])
        self.apply([*reducer.passes(kernels.FIRST_EDITS), parameters, *_CHANGING_VALUES, *_KEEPING_VALUES])
        while self.apply([*reducer.passes(kernels.LATER_EDITS), parameters]):
            pass

    def confirm(self) -> bool:
        """Replays the best spec here and on a further driver, and goes back to an earlier one if need be.

        It goes past --max-time, and uses the full timeout, since an unconfirmed result could be a false one.
        """
        reduction, runner = self.reduction, self.reduction.runner
        deadline, runner.deadline = runner.deadline, math.inf
        holds = self.reproduces_in_full() and self.passes_elsewhere()
        self.history, runner.deadline = [reduction.best], deadline
        self.save()
        return holds

    def reproduces_in_full(self) -> bool:
        reduction = self.reduction
        try:
            if reduction.best is not self.history[0]:
                reduction.best = reduction.reproduced(reduction.best, in_full=True)
        except Rejected:
            reduction.best, reduction.is_warm = self.last_with_race(), False
            reduction.short_timeout, reduction.attempts, reduction.workers = (
                None,
                2 * reduction.attempts + 1,
                1,
            )
            return False
        return True

    def last_with_race(self) -> Candidate:
        """Returns the smallest earlier spec whose race still shows, or else the last confirmed one."""

        def has_lost_it(candidate: Candidate) -> bool:
            with suppress(Rejected):
                return not self.reduction.reproduced(candidate, in_full=True)
            return True

        end = len(self.history) - 1 if self.reduction.best.has_threads else 1
        return self.history[bisect_left(self.history, True, lo=1, hi=end, key=has_lost_it) - 1]

    def passes_elsewhere(self) -> bool:
        """Returns False after going back to the smallest spec that a further driver does not object to."""
        reduction, runner = self.reduction, self.reduction.runner
        if not reduction.has_reference:
            return True
        status, objector = confirm_elsewhere(
            runner, reduction.best, self.history[0], self.further_drivers, self.devices
        )
        reduction.guards[Guard.FURTHER_DRIVER] = status
        if objector is None:
            return True
        self.on_progress(f"Going back, since {status.detail}")
        reduction.objectors.append(objector)

        def fails(candidate: Candidate) -> bool:
            return runner.on_good(candidate, further=objector)[0].verdict != Verdict.PASSED

        first_failing = bisect_left(self.history, True, lo=1, key=fails)
        reduction.best = self.history[first_failing - 1]
        reduction.guards[Guard.FURTHER_DRIVER] = GuardStatus(True, "it objected to a smaller result")
        return False

    def finish(self) -> None:
        reduction, best = self.reduction, self.reduction.best
        attempts = max(reduction.attempts, self.attempts_of_result())
        if attempts > best.document.get("attempts", 1):
            best = best.with_document(best.document | {"attempts": attempts})
        stated = self.original.document.get("variants", {})
        dropped = [name for name in stated if name not in best.document.get("variants", {})]
        for name in list(dropped):
            with suppress(InputError, OutOfTime):
                if restored := self.with_control(best, name):
                    best = restored
                    dropped.remove(name)
        if dropped:
            self.summary.notes.append(f"Variants that were left out: {', '.join(dropped)}.")
        reduction.best, self.history = best, [best]
        self.save()

    def attempts_of_result(self) -> int:
        """Returns the attempts that the result needs, since a smaller kernel or race may show less often."""
        reduction, runner = self.reduction, self.reduction.runner
        has_race = reduction.best.has_threads and reduction.signature.symptom != Symptom.HANG
        if not (has_race or (self.with_kernels and reduction.signature.symptom == Symptom.WRONG_RESULT)):
            return 1
        deadline, runner.deadline = runner.deadline, math.inf
        counts = runner.on_faulty(
            reduction.best.spec, attempts=_STEADINESS_ATTEMPTS * (1 + has_race)
        ).attempt_counts
        runner.deadline = deadline
        if counts.reproduced == counts.total:
            return 1
        self.summary.notes.append(
            f"The result showed the bug in {counts.reproduced} of {counts.total} attempts."
        )
        return attempts_needed(replace(counts, reproduced=max(counts.reproduced, 1)))

    def with_control(self, best: Candidate, name: str) -> Candidate | None:
        """Returns the spec with a control put back, if that still changes something and still passes."""
        patch = self.original.document["variants"][name] or {}
        if not patch.get("control") or isinstance(patch.get("steps"), list):
            return None
        variants = best.document.get("variants", {}) | {name: patch}
        candidate = best.with_document(
            fitted_variants(best.document | {"variants": variants}, self.original.document)
        )
        if candidate.document["variants"][name].keys() <= {"control"}:
            return None
        result = self.reduction.runner.on_faulty(
            candidate.spec, attempts=1, with_variants=True, with_stacks=False, setup_confirmed=True
        )
        return candidate if result.variants[name].verdict == Verdict.PASSED else None

    def remarks(self) -> list[str]:
        reduction, best = self.reduction, self.reduction.best
        remarks = []
        if not reduction.has_reference:
            feeding = best.flow.cone(reduction.anchors) - best.flow.cone(reduction.anchors, with_values=False)
            count = len(feeding & {*best.steps})
            remarks.append(
                "Left unreduced, since nothing says which values would be right after a change: "
                + (f"{count} step(s) that feed the failing one, and " if count else "")
                + "all sizes, data and build options. --good-driver or --good-device lifts that."
            )
        if any(hazard[0] == "deadlock" for hazard in best.flow.hazards):
            remarks.append("The spec waits for a user event before it signals it, which hangs any driver.")
        return remarks
