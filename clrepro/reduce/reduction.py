"""Holds the best spec so far, and decides whether a candidate may take its place."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from clrepro.errors import InputError
from clrepro.plan.ops import Check, Step
from clrepro.plan.programs import NoBinary
from clrepro.reduce import values
from clrepro.reduce.candidate import TAG, Candidate, without_keys
from clrepro.reduce.flow import STDOUT, Tag
from clrepro.reduce.guards import Guard, GuardStatus, KernelGuard, unoptimised
from clrepro.reduce.measurements import Margin, spoils_timing
from clrepro.reduce.runner import Runner, Values
from clrepro.reduce.signature import Signature
from clrepro.results.judge import locate
from clrepro.results.result import Result
from clrepro.results.sanitizer import SanitizerStatus
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run.options import Options

_LEAST_SECONDS = 1.0
_LEAST_REFERENCE_SECONDS = 10.0
_RACE_ATTEMPTS = 20


class Rejected(Exception):
    """A candidate may not become the best. The text is the reason, in a word or two."""


class Superseded(Exception):
    """A candidate looks promising, but another one has become the best since it was made."""


def generous_timeout(start: float) -> float:
    """Returns the time to allow for a run that is like the one which began at `start` and has just ended."""
    return max(_LEAST_REFERENCE_SECONDS, 4 * (time.monotonic() - start))


@dataclass
class Reduction:
    best: Candidate
    signature: Signature
    runner: Runner
    attempts: int = 1  # before a candidate counts as not having the bug
    short_timeout: float | None = None  # for a hang
    reference_timeout: float | None = None  # with the good driver, once kernels meet new values
    is_warm: bool = False  # candidates may use the driver's cache
    workers: int = 1  # how many runs may go on at once
    has_margin: bool = False  # the wrong values lie far outside the tolerance, and must stay there
    margin: Margin | None = None  # of a leak or a slowdown
    kernel_guard: KernelGuard | None = None
    objectors: list[Options] = field(default_factory=list)  # further drivers that failed an earlier result
    guards: dict[Guard, GuardStatus] = field(default_factory=dict)
    improved: Callable[[Candidate], None] = lambda _: None
    _rejections: dict[str, str] = field(default_factory=dict)  # the reason for each, by its bundle id
    _finishing: threading.Lock = field(default_factory=threading.Lock)

    @property
    def has_reference(self) -> bool:
        return self.runner.good is not None

    @property
    def anchors(self) -> set[Tag]:
        """Returns the steps or the output in which the failure shows and has to stay."""
        if self.signature.symptom == Symptom.WRONG_OUTPUT:
            return {STDOUT}
        return {self.best.target} if self.signature.is_pinned and self.best.target else set()

    def offer(self, candidate: Candidate, keeps_values: bool = False) -> bool:
        """Makes the candidate the best if it has the same bug, and returns whether it did.

        With `keeps_values`, the caller knows that every kernel meets the same values as before.
        """
        try:
            changed = self.inspected(candidate, self.best, keeps_values)
            self.accept(self.proven(candidate, self.best, changed, is_alone=True))
        except Rejected:
            return False
        return True

    def accept(self, proven: Candidate) -> None:
        self.best = proven
        self.improved(proven)

    def forget_rejections(self) -> None:
        self._rejections.clear()

    def is_harmless(self, candidate: Candidate) -> bool:
        """Returns whether the candidate is valid and changes no value. This runs nothing."""
        try:
            return not self.inspected(candidate, self.best)
        except Rejected:
            return False

    def inspected(self, candidate: Candidate, base: Candidate, keeps_values: bool = False) -> set[Tag]:
        """Rejects a candidate that is wrong without a run, and returns the steps that may meet new values."""
        self.runner.check_time()
        target = base.target
        if any(tag in base.steps and tag not in candidate.steps for tag in self.anchors):
            raise Rejected("lost the failing step")
        try:
            flow = candidate.flow
        except InputError:
            raise Rejected("no valid spec") from None
        for hazard in flow.hazards - base.flow.hazards:
            raise Rejected(str(hazard[0]))
        if candidate.spec.plans[None].is_measured and spoils_timing(candidate, base):
            raise Rejected("an unfair timing")
        changed = flow.changed_since(base.flow)
        # A call that ought to fail may do so because of anything that it is given.
        step = base.steps.get(target, {}) if target in self.anchors and target else {}
        if "returns" in step and (target in changed or candidate.steps[step[TAG]] != step):
            raise Rejected("changed a call that ought to fail")
        if keeps_values:
            return set()
        if changed and not self.has_reference:
            raise Rejected("changed values")
        if not changed.isdisjoint(flow.reads_unwritten):
            raise Rejected("uninitialised")
        return changed

    def proven(self, candidate: Candidate, base: Candidate, changed: set[Tag], is_alone: bool) -> Candidate:
        """Returns an inspected candidate as it is to be kept, or rejects it if it lacks the same bug.

        A candidate that has the machine to itself runs on the faulty and the good driver at once. Otherwise
        the good driver is spared those that lack the bug.
        """
        identity = candidate.spec.id
        if identity == base.spec.id:
            raise Rejected("no change")
        if identity in self._rejections:
            raise Rejected(self._rejections[identity])
        if self.kernel_guard is None and changed & candidate.flow.launches:
            raise Rejected("nothing checks the kernels")
        try:
            if changed:
                candidate = self._with_new_values(candidate, base, changed, is_alone)
            elif self.has_reference:
                with self._good_run(candidate, (), None, is_alone) as good_outcome:
                    candidate = self.reproduced(candidate)
                    good_outcome()
            else:
                candidate = self.reproduced(candidate)
            for driver in self.objectors:
                self.passed(candidate, further=driver)
        except Rejected as rejection:
            self._rejections[identity] = str(rejection)
            raise
        return candidate

    def _with_new_values(
        self, candidate: Candidate, base: Candidate, changed: set[Tag], is_alone: bool
    ) -> Candidate:
        """Proves a candidate whose steps meet new values, and returns it expecting the good driver's."""
        checks = values.fixed_checks(candidate, changed)
        keys = [check.key for check in checks.values()]
        document, is_reproduced = candidate.document, False
        if candidate.target in checks:
            document = document | {"observed": without_keys(self.signature.observed, "got")}
        candidate = recording = candidate.with_document(document)
        if STDOUT in changed:
            recording = candidate.with_document(without_keys(document, "expected", "observed"))
        # First where it can do no harm: a kernel that runs wild can wedge a GPU.
        witnessed = self._guarded_values(recording, keys) if changed & candidate.flow.launches else None
        with self._good_run(recording, keys, self.reference_timeout, is_alone) as good_outcome:
            if witnessed is not None and STDOUT not in changed:
                trial = _expecting(candidate, base, checks, witnessed)
                target = self.reproduced(values.widened(trial) if self.has_margin else trial).target
                candidate, is_reproduced = replace(candidate, target=target), True
            with self._last_stage(base):
                result, good_values = good_outcome()
        if witnessed is not None and not all(
            values.agree(check, witnessed[check.key], good_values[check.key]) for check in checks.values()
        ):
            raise Rejected("unoptimised code gives other values")
        if STDOUT in changed:
            if result.is_stdout_cut:
                raise Rejected("too much output")
            expected = {"expected": document["expected"] | {"stdout": result.stdout}}
            candidate = candidate.with_document(document | expected)
        renewed = _expecting(candidate, base, checks, good_values)
        self.inspected(renewed, base)
        # With a margin, what is far from the witness's values is not close to the good driver's either.
        if not (is_reproduced and (self.has_margin or witnessed == good_values)):
            renewed = self.reproduced(renewed)
        if STDOUT in changed:  # what a result shows of the output has been scrubbed
            self.passed(renewed, (), self.reference_timeout)
            if self.kernel_guard:
                self.passed(unoptimised(renewed), (), self.reference_timeout)
        return renewed

    @contextmanager
    def _last_stage(self, base: Candidate) -> Iterator[None]:
        """Lets in one candidate at a time, since it will probably become the best and outdate the others."""
        if self.best is not base or not self._finishing.acquire(blocking=False):
            raise Superseded
        try:
            yield
        finally:
            self._finishing.release()

    def _guarded_values(self, candidate: Candidate, keys: Collection[str]) -> Values:
        """Rejects a candidate that Oclgrind finds fault with, and returns the values of unoptimised code."""
        guard = self.kernel_guard
        assert guard is not None
        run, recorded = guard.run(self.runner, candidate, keys)
        if run.report.status != SanitizerStatus.CLEAN:
            raise Rejected("not clean in Oclgrind")
        if guard.trusts_values:
            return recorded
        return self.passed(unoptimised(candidate), keys, self.reference_timeout)[1]

    @contextmanager
    def _good_run(
        self, candidate: Candidate, keys: Collection[str], timeout: float | None, is_alone: bool
    ) -> Iterator[Callable[[], tuple[Result, Values]]]:
        """Provides a function that gives the good driver's outcome. Given a core, it starts at once."""
        if is_alone and self.workers > 1:
            with self.threads() as pool:
                yield pool.submit(self.passed, candidate, keys, timeout).result
        else:
            yield lambda: self.passed(candidate, keys, timeout)

    @contextmanager
    def threads(self) -> Iterator[ThreadPoolExecutor]:
        """Provides threads for runs. Those that an exception leaves running are cancelled."""
        try:
            with ThreadPoolExecutor(self.workers) as pool:
                try:
                    yield pool
                except BaseException:
                    self.runner.is_cancelled = True
                    raise
        finally:
            self.runner.is_cancelled = False

    def passed(
        self,
        candidate: Candidate,
        keys: Collection[str] = (),
        timeout: float | None = None,
        further: Options | None = None,
    ) -> tuple[Result, Values]:
        """Runs the candidate on a good driver, and rejects it unless it passes."""
        result, recorded = self.runner.on_good(candidate, keys, timeout, further)
        if result.verdict != Verdict.PASSED:
            raise Rejected("fails on the good driver")
        return result, recorded

    def reproduced(self, candidate: Candidate, in_full: bool = False) -> Candidate:
        """Runs the candidate on the driver at fault, and returns it with the place where it fails now.

        A race of threads shows less often in a smaller spec, so it has to show twice, and is confirmed with
        more attempts.
        """
        if not candidate.has_threads:
            return self._reproduced(candidate, self.attempts + (2 if in_full else 0), in_full)
        if in_full:
            return self._reproduced(candidate, max(self.attempts + 2, _RACE_ATTEMPTS), in_full)
        return self._reproduced(self._reproduced(candidate, self.attempts, in_full), self.attempts, in_full)

    def _reproduced(self, candidate: Candidate, attempts: int, in_full: bool) -> Candidate:
        timeout = self.runner.faulty.timeout if in_full else self.short_timeout or self.runner.faulty.timeout
        for _ in range(attempts):
            result = self.runner.on_faulty(
                candidate.spec,
                attempts=1,
                timeout=timeout,
                with_stacks=bool(self.signature.frames),
                warm=self.is_warm and not in_full,
            )
            if (
                result.verdict == Verdict.REPRODUCED
                and result.failure
                and self.signature.has_frames_of(result.failure)
                and (self.margin is None or in_full or self.margin.is_kept_by(result.failure.measurement))
            ):
                step = failing_step(candidate, result)
                target = candidate.tag_of(step) if step else None
                if target == candidate.target:
                    return candidate
                if not self.signature.is_pinned:
                    return replace(candidate, target=target)
        raise Rejected("not the same bug")

    def measure_margin(self) -> None:
        """Finds out whether the bug still shows with a far wider tolerance."""
        if (widened := values.widened(self.best)).document != self.best.document:
            with suppress(Rejected):
                self.has_margin = bool(self.reproduced(widened))

    def learn_timeout(self, result: Result, seconds: float) -> None:
        """Shortens the timeout after a replay that hung and took that long.

        No call before the hang can have taken longer than all of them together.
        """
        assert result.failure is not None and result.failure.timeout is not None
        full = result.failure.timeout
        short = max(_LEAST_SECONDS, round(2 * (seconds / result.attempt_counts.total - full), 1))
        self.short_timeout = short if short < full else None


def _expecting(
    candidate: Candidate, base: Candidate, checks: dict[Tag, Check], recorded: Values
) -> Candidate:
    """Returns the candidate with the recorded values expected of those checks."""
    contents = {}
    for tag, check in checks.items():
        if (content := values.one_round(check, recorded[check.key])) is None:
            raise Rejected("values differ by round")
        # Under relaxed math they are undefined, and otherwise they make a bug hard to believe.
        if not values.are_finite(check, content) and values.expects_finite(base, tag):
            raise Rejected("a new NaN or infinity")
        contents[tag] = check, content
    return values.expecting(candidate, contents)


def failing_step(candidate: Candidate, result: Result) -> Step | None:
    """Returns the step in which a result of the candidate failed, if it failed in one."""
    if result.device is None or result.failure is None:
        return None
    try:
        plan = candidate.spec.plan_for(None, result.device.name, bool(result.from_source))
    except NoBinary:
        return None
    return locate(plan, result.failure.position)[0]
