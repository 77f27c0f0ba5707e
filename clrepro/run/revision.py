"""Learns a spec's tolerances again on good drivers, and decides anew which checks its main run makes."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from clrepro.analysis.definedness import SURELY_UNDEFINED, Uncertainty
from clrepro.data.types import BYTE
from clrepro.data.values import Data, File
from clrepro.plan.check import Run, Spec, check
from clrepro.plan.one_thread import ONE_THREAD, one_thread_steps
from clrepro.plan.ops import Check, Step, walk
from clrepro.results.result import Result
from clrepro.run.options import Options
from clrepro.run.replay import replay
from clrepro.run.sampling import Sampler, Say, distinct_rounds, is_clean
from clrepro.spec.draft import Draft
from clrepro.spec.expectations import (
    AS_CAPTURED,
    NOT_SURVIVED,
    UNPERTURBED,
    UNVERIFIED,
    expectation_holder,
    without_check,
)
from clrepro.spec.problems import Document, Problems, SpecPath, as_list
from clrepro.spec.variants import apply_variant, step_places
from clrepro.tolerance.assessment import Assessment, Samples, Steadiness, assess
from clrepro.tolerance.filler import with_filler
from clrepro.tolerance.flow import spec_rooms
from clrepro.tolerance.learning import Learnt
from clrepro.tolerance.spelling import is_learnt, spell_tolerance

DeviceFiles = Mapping[tuple[Run, str], Path]  # what one device's checks recorded, by run and key
_ATTEMPTS = 10  # for a bug that shows as values which vary
_OBSTACLES = {
    Steadiness.UNTRIED: "could not be read again",
    Steadiness.VARYING: "vary from run to run here",
    Steadiness.CHAOTIC: "change wholly with the rounding or the driver",
}


class _Candidate(NamedTuple):
    """A check that may change."""

    step: Step
    check: Check
    path: str  # of its expected values
    patch: str | None  # the id under which the variant as-captured switches it on, if only that has it


class Revision:
    """A spec's document as it is to become, with what follows from that."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._places = spec, step_places(spec.draft.raw.get("steps"))
        self.run = AS_CAPTURED if AS_CAPTURED in spec.variants else None  # it has all the main run's checks
        self.document: Document = json.loads(json.dumps(spec.draft.raw))  # a copy in which nothing is shared
        self.files: dict[str, bytes] = {}  # new ones, of bounds
        self.replaced_files: set[str] = set()
        self.comparisons: dict[tuple[Run, str], Learnt] = {}  # by run and key
        self.undecided: set[tuple[Run, str]] = set()  # checks that decide no verdict
        self.remarks: dict[str, None] = {}  # for the user, each once
        main_checks = _file_checks(spec, None)
        self._main_keys = {step.where: op.key for step, op, _ in reversed(list(main_checks))}

    def candidates(self) -> Iterator[_Candidate]:
        """Yields the checks with a learnt tolerance, and those that only the variant makes."""
        seen: set[SpecPath] = set()
        for step, op, path in _file_checks(self._spec, self.run):
            patch = next((name for name in step.names if name in self._patches), None)
            candidate = _Candidate(step, op, path, None if step.where in self._main_keys else patch)
            holder = step.where not in seen and self._holder(candidate)
            seen.add(step.where)
            if holder and (candidate.patch or is_learnt(holder.get("tolerance"))):
                yield candidate

    def drop_caveats(self, is_outdated: Callable[[str], bool]) -> None:
        """Removes the caveats that no longer hold."""
        caveats = as_list(self.document.get("caveats", []))
        if any(map(is_outdated, caveats)):
            self.document["caveats"] = [text for text in caveats if not is_outdated(text)]
            if not self.document["caveats"]:
                del self.document["caveats"]

    def renew_one_thread_variant(self) -> None:
        """Gives a capture's copy of its steps for one thread the checks that the main run has now."""
        variant = self.document.get("variants", {}).get(ONE_THREAD)
        if variant and "captured_on" in self.document and self._spec.plans[None].is_concurrent:
            steps = one_thread_steps(self._spec.plans[None], self.document["steps"])
            variant |= {"steps": steps} if steps else {}

    @property
    def _patches(self) -> Document:
        patches = (self.document.get("variants", {}).get(AS_CAPTURED) or {}).get("steps")
        return patches if isinstance(patches, dict) else {}

    def _at(self, where: SpecPath) -> Any:
        found: Any = self.document
        for part in where:
            found = found[part]
        return found

    def _holder(self, candidate: _Candidate) -> Document | None:
        if not (candidate.patch or candidate.step.where in self._main_keys):
            return None
        in_main = expectation_holder(self._at(candidate.step.where))
        return in_main or expectation_holder(self._patches.get(candidate.patch or "") or {})

    def _keys(self, candidate: _Candidate) -> list[tuple[Run, str]]:
        main_key = self._main_keys.get(candidate.step.where)
        return [(self.run, candidate.check.key), *([(None, main_key)] if main_key else [])]

    def apply(self, candidate: _Candidate, assessment: Assessment, uncertainty: Uncertainty) -> None:
        """Gives a check its new tolerance, and moves it to where it belongs."""
        holder = self._holder(candidate) or {}
        if not assessment.written and ("tolerance" not in holder or is_learnt(holder["tolerance"])):
            self._set_tolerance(candidate, holder, assessment.learnt)
        obstacle = _OBSTACLES.get(assessment.steadiness) or (
            assessment.written and "are partly uninitialised"
        )
        if candidate.patch and uncertainty >= Uncertainty.UNORDERED:
            obstacle = "depend on the order of commands or work-items"
        if obstacle:
            self.undecided.update(self._keys(candidate))
            self.remarks[f"The values of {candidate.path} {obstacle}, so only {AS_CAPTURED} checks them."] = (
                None
            )
            if not candidate.patch:
                self._move_to_variant(candidate)
        elif candidate.patch:
            self._move_to_main_run(candidate.patch, uncertainty)
            self.remarks[
                f"The values of {candidate.path} are steady here, so the main run now checks them."
            ] = None

    def _set_tolerance(self, candidate: _Candidate, holder: Document, learnt: Learnt) -> None:
        def store(bounds: bytes) -> str:
            path = f"{Path(candidate.path).with_suffix('').as_posix()}-bounds-{zlib.crc32(bounds):08x}.bin"
            self.files[path] = bounds
            return path

        old = holder.get("tolerance", {})
        self.replaced_files.update(old.get("each", {}).values())
        self.comparisons |= dict.fromkeys(self._keys(candidate), learnt)
        if new := spell_tolerance(learnt, BYTE if "type" in old else candidate.check.type, store):
            holder["tolerance"] = new
        elif old:
            holder["tolerance"] = {key: old[key] for key in ("type",) if key in old} | {"learnt": True}

    def _move_to_main_run(self, name: str, uncertainty: Uncertainty) -> None:
        document, step = self.document, self._at(self._places[name])
        patch = {"steps": {name: self._patches.pop(name)}}
        step |= apply_variant({"steps": [step]}, AS_CAPTURED, patch, Problems())["steps"][0]
        if not self._patches and document["variants"][AS_CAPTURED].keys() == {"steps"}:
            del document["variants"][AS_CAPTURED]
            self.drop_caveats(lambda text: f"`{AS_CAPTURED}`" in text)
        if not document.get("variants", True):
            del document["variants"]
        if uncertainty & SURELY_UNDEFINED and "undefined" not in as_list(document.get("intended", [])):
            document["intended"] = [*as_list(document.get("intended", [])), "undefined"]
        signatures = as_list(document.get("observed", []))
        if not any("wrong-result" in as_list(signature.get("symptom", [])) for signature in signatures):
            wrong_result = {"symptom": "wrong-result"}
            document["observed"] = [*signatures, wrong_result] if signatures else wrong_result
        document.setdefault("attempts", _ATTEMPTS)

    def _move_to_variant(self, candidate: _Candidate) -> None:
        step = self._at(candidate.step.where)
        name = str(
            step.get("id") or next(name for n in count(1) if (name := f"read.{n}") not in self._places)
        )
        self._places[name] = candidate.step.where
        unchecked, patch = without_check(step | {"id": name})
        step.clear()
        step |= unchecked
        variant = self.document.setdefault("variants", {}).setdefault(AS_CAPTURED, {})
        variant.setdefault("steps", {})[name] = patch


def _file_checks(spec: Spec, run: Run) -> Iterator[tuple[Step, Check, str]]:
    for step, op in walk(spec.plans[run].steps):
        if isinstance(op, Check) and isinstance(op.expect, Data) and isinstance(op.expect.source, File):
            yield step, op, op.expect.source.path


def revise(
    spec: Spec, folder: Path, scratch: Path, options: Options, devices: list[DeviceFiles], say: Say
) -> Revision:
    """Returns the spec's revision, after the further runs on the first device that it needs."""
    revision = Revision(spec)
    candidates = {candidate.check.key: candidate for candidate in revision.candidates()}
    revision.drop_caveats(lambda text: text.startswith(NOT_SURVIVED) and "wrong-result" in text)
    if not candidates:
        revision.drop_caveats(lambda text: text.startswith(UNVERIFIED))
        return revision
    run = revision.run
    variants = {name: patch for name, patch in spec.document.get("variants", {}).items() if name != run}
    document = {key: value for key, value in spec.runs[run].items() if key != "variants"}
    unfilled = check(
        Draft(document | ({"variants": variants} if variants else {}), spec.files), blessing=True
    )
    rooms = spec_rooms(unfilled)
    is_filled = any(Uncertainty.NONE < rooms[key].uncertainty < Uncertainty.UNORDERED for key in candidates)
    probe = (
        check(Draft(with_filler(unfilled.draft.raw), spec.files), blessing=True) if is_filled else unfilled
    )
    first_device = replace(options, drivers=options.drivers[:1], all_devices=False)
    sampler = Sampler(probe, folder, scratch, _replay_once, first_device, say)
    result, repeated = sampler.repeat()
    perturbed = sampler.perturbed(rooms, candidates, repeated) if is_clean(result) else []
    if sampler.failures or not is_clean(result):
        revision.remarks["A further run failed, so the tolerances may leave too little room."] = None
    else:
        revision.drop_caveats(lambda text: text.startswith((UNVERIFIED, UNPERTURBED)))
    for key, candidate in candidates.items():
        op = candidate.check
        reference, *later_rounds = distinct_rounds(op, devices[0].get((run, key))) or [b""]
        samples = Samples(
            [*distinct_rounds(op, repeated.get(key)), *later_rounds] or [reference] * (not candidate.patch),
            distinct_rounds(op, *(recordings[key] for recordings in perturbed)),
            distinct_rounds(op, *(files.get((run, key)) for files in devices[1:])),
        )
        if reference:
            revision.apply(candidate, assess(reference, op.type, rooms[key], samples), rooms[key].uncertainty)
    revision.renew_one_thread_variant()
    return revision


def _replay_once(spec: Spec, options: Options) -> Result:
    (result,) = replay(spec, options)
    return result
