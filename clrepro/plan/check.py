"""Turns a draft into a valid spec with a plan for each of its runs, or lists all that is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from clrepro import limits
from clrepro.errors import InputError, suggestion
from clrepro.machine.likeness import Likeness, NamedDevice, likeness_of
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.lowering import Lowered, all_steps, lower
from clrepro.plan.measures import compared_ids
from clrepro.plan.observed import untriggerable
from clrepro.plan.ops import Plan
from clrepro.plan.state import Target
from clrepro.plan.vacuity import vacuity_findings
from clrepro.plan.variant_values import faulty_references
from clrepro.spec import identity
from clrepro.spec.collector import collector_paused
from clrepro.spec.draft import Draft
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.files import Files, inside_path
from clrepro.spec.problems import (
    MOST_PROBLEMS,
    Document,
    Problem,
    Problems,
    SpecError,
    TooManyProblems,
    as_list,
    describe_value,
    items_under,
)
from clrepro.spec.validation import InvalidValue, validate_value
from clrepro.spec.variants import NAMED_SECTIONS, apply_variant

Run = str | None  # a variant's name, or None for the main run


@dataclass(frozen=True)
class Spec:
    draft: Draft
    runs: dict[Run, Document]  # each fitted to the schema, with its variant applied
    plans: dict[Run, Plan]  # for no device in particular
    controls: frozenset[str]
    paths: dict[str, int]  # every file that is run, with its size
    further_headers: frozenset[str]  # those of them that do not count for the id
    problems: dict[Run, Problems]  # the warnings that lowering gave
    text_findings: dict[Run, list[Finding]]
    target: Target
    further_options: str = ""  # an experiment's, for each build
    _findings: dict[object, list[Finding]] = field(default_factory=dict)
    _digests: dict[str, str] = field(default_factory=dict)

    @property
    def document(self) -> Document:
        return self.runs[None]

    @property
    def files(self) -> Files:
        return self.draft.files

    @property
    def title(self) -> str:
        return str(self.document["title"])

    @property
    def variants(self) -> tuple[str, ...]:
        return self.target.variants

    @cached_property
    def id(self) -> str:
        counted = [path for path in self.paths if path not in self.further_headers]
        for path in counted - self._digests.keys():
            self._digests[path] = identity.file_digest(self.files, path)
        return identity.bundle_id(self.runs, self.controls, {path: self._digests[path] for path in counted})

    @property
    def early_warnings(self) -> list[str]:
        """The warnings that need no analysis, which is all that a replay has time for."""
        return [*self.draft.remarks, *self.draft.located(self.problems)]

    @cached_property
    def warnings(self) -> list[str]:
        problems: dict[Run, list[Problem]] = {}
        for run, plan in self.plans.items():
            found = [*self.vacuity(run), *self.findings(run, plan)]
            if run == AS_CAPTURED:  # it exists for such reads, and the capture's caveats name them
                found = [flaw for flaw in found if flaw.kind not in (FindingKind.RACE, FindingKind.UNDEFINED)]
            loud = (Problem(flaw.where, flaw.advice, warning=True) for flaw in found if not flaw.is_quiet)
            problems[run] = [*self.problems[run], *islice(loud, MOST_PROBLEMS)]
        return [*self.draft.remarks, *self.draft.located(problems)]

    def findings(self, run: Run, plan: Plan) -> list[Finding]:
        """Returns the flaws for which a correct driver could fail the run, except the intended ones."""
        key = run, plan.binaries, plan.from_source
        if key not in self._findings:
            from clrepro.plan.call_findings import call_findings

            with collector_paused():
                found = call_findings(plan, self.files, "stdout" in self.runs[run].get("expected", {}))
            self._findings[key] = self._unintended(run, [*self.text_findings[run], *found])
        return self._findings[key]

    def describe(self, run: Run, finding: Finding) -> str:
        """Returns a finding as the reason for a verdict, with its line in the spec."""
        return self.describe_all(run, [finding])[0]

    def describe_all(self, run: Run, findings: list[Finding]) -> list[str]:
        """Describes several findings, which is much quicker than one by one."""
        places = self.draft.places(run, [finding.where for finding in findings])
        return [f"{place}: {finding.advice}" for place, finding in zip(places, findings, strict=True)]

    def vacuity(self, run: Run) -> list[Finding]:
        """Returns what keeps the run from showing its bug, unless that is intended."""
        if self.target.blessing:  # the expected values are yet to be written
            return []
        return self._unintended(run, vacuity_findings(run, self.runs, self.plans[run], self.files))

    def _unintended(self, run: Run, findings: list[Finding]) -> list[Finding]:
        intended = as_list(self.runs[run].get("intended", []))
        return [finding for finding in findings if finding.kind not in intended]

    def remember_digests(self, digests: Mapping[str, str]) -> None:
        """Spares `id` the hashing of files that the caller has just hashed."""
        self._digests.update(digests)
        vars(self).pop("id", None)

    def has_own_device(self, run: Run) -> bool:
        return run is not None and "device" in (self.draft.raw["variants"][run] or {})

    def likeness(self, run: Run, device: NamedDevice) -> Likeness | None:
        """Returns how close a device is to that of the capture, or None if the spec is no capture."""
        captured_on = self.runs[run].get("captured_on")
        return likeness_of(device, captured_on) if captured_on else None

    def plan_for(
        self, run: Run, device_name: str, allow_source: bool = False, likeness: Likeness | None = None
    ) -> Plan:
        """Returns the plan for a device, or raises `programs.NoBinary` where the spec has no binary for it.

        For a capture without `likeness`, `allow_source` says that the driver is another version.
        """
        document = self.runs[run]
        if captured_on := document.get("captured_on"):
            if likeness is None and device_name != captured_on["name"]:
                likeness = Likeness.NONE
            elif likeness is None:
                likeness = Likeness.DEVICE if allow_source else Likeness.DRIVER
            context = document.get("context")
            varies = bool(self.plans[run].binaries) or (isinstance(context, dict) and "from_type" in context)
        else:
            programs = document.get("programs", {}).values()
            varies = any(isinstance(program.get("binary"), dict) for program in programs)
        if not varies:
            return self.plans[run]
        target = replace(self.target, device_name=device_name, allow_source=allow_source, likeness=likeness)
        return self.plan_of(self.runs[run], target)

    def plan_of(self, document: Document, target: Target | None = None) -> Plan:
        """Returns a new plan for one of the spec's runs, or for a valid document that was made from one."""
        with collector_paused():
            plan = lower(document, self.files, target or self.target, Problems()).plan
        if self.further_options:
            from clrepro.plan.further_options import add_options

            add_options(plan, self.further_options)
        return plan


def check_document(document: Document, files: Files) -> Spec:
    """Checks a spec that a program has made, and that therefore has no text."""
    return check(Draft(document, files))


def check(draft: Draft, blessing: bool = False) -> Spec:
    """Returns the valid spec, or raises SpecError with all its problems."""
    problems: dict[Run, Problems] = {None: Problems()}
    spec, more = None, []
    with collector_paused():
        try:
            spec = _checked(draft, blessing, problems)
        except TooManyProblems:
            more = [f"{draft.name}: stopped after {MOST_PROBLEMS} problems"]
    if spec is None or draft.has_errors or any(found.errors for found in problems.values()):
        causes = [problem.message for found in problems.values() for problem in found if not problem.warning]
        raise SpecError("\n".join([*draft.remarks, *draft.located(problems), *more]), causes)
    return spec


def _checked(draft: Draft, blessing: bool, problems: dict[Run, Problems]) -> Spec:
    if isinstance(draft.raw.get("steps"), str):
        draft.read_steps_file()
    runs = _validated_runs(draft, problems)
    variants = _as_mapping(runs[None].get("variants"))
    documents = runs.values() if variants else ()
    compared = compared_ids(step for document in documents for step in all_steps(document.get("steps")))
    target = Target(tuple(variants), blessing=blessing, compared_ids=frozenset(compared))
    lowered: dict[Run, Lowered] = {}
    paths: dict[str, int] = {}
    counted: set[str] = set()
    for run, document in runs.items():
        if not any(
            isinstance(document.get(key), InvalidValue) for key in (*NAMED_SECTIONS, "context", "steps")
        ):
            faulty = {problem.where[0] for problem in problems[run] if problem.where}
            faulty |= {key for key, value in document.items() if isinstance(value, InvalidValue)}
            faulty -= {*NAMED_SECTIONS, "context", "steps", "variants"}  # those are needed for their names
            runs[run] = usable = {key: value for key, value in document.items() if key not in faulty}
            lowered[run] = lower(usable, draft.files, target, problems[run])
            listed_files = _further_files(usable, draft.files, problems[run])
            paths |= lowered[run].paths | listed_files
            counted |= (lowered[run].paths.keys() - lowered[run].further_headers) | listed_files.keys()
            _check_top_level(usable, problems[run])
    plans = {run: result.plan for run, result in lowered.items()}
    _check_signatures(runs, lowered, problems)
    if not any(found.errors for found in problems.values()):
        for run, problem in faulty_references(plans):
            problems[run].add(problem)
    controls = frozenset(name for name, patch in variants.items() if _as_mapping(patch).get("control"))
    further_headers = frozenset(paths.keys() - counted)
    findings = {run: result.findings for run, result in lowered.items()}
    paths = dict(sorted(paths.items()))
    return Spec(draft, runs, plans, controls, paths, further_headers, problems, findings, target)


def _as_mapping(mapping: object) -> Document:
    return mapping if isinstance(mapping, dict) else {}


def _validated_runs(draft: Draft, problems: dict[Run, Problems]) -> dict[Run, Document]:
    variants = _as_mapping(draft.raw.get("variants"))
    if len(variants) > limits.VARIANTS:
        raise SpecError(f"{draft.name}: {len(variants)} variants are past the limit of {limits.VARIANTS}")
    if sum(1 for _ in all_steps(draft.raw.get("steps"))) * (1 + len(variants)) > limits.STEPS:
        raise SpecError(
            f"{draft.name}: past the limit of {limits.STEPS:,} steps, counting those of each variant"
        )
    runs: dict[Run, Document] = {None: _validate_run(draft.raw, problems[None])}
    for name, patch in variants.items():
        if isinstance(patch, dict | None):
            known = _as_mapping(_as_mapping(runs[None].get("variants")).get(name))
            own = {key: value for key, value in (patch or {}).items() if key in known}
            problems[name] = Problems()
            runs[name] = _validate_run(apply_variant(draft.raw, name, own, problems[None]), problems[name])
            if isinstance(runs[name].get("steps"), str):
                problems[name].add(Problem(("steps",), "a variant's steps are a list, or patches by id"))
                runs[name]["steps"] = []
    return runs


def _validate_run(raw: Document, problems: Problems) -> Document:
    """Validates a run against the schema. A missing title does not keep the rest from being checked."""
    fitted = validate_value(raw, "spec", (), problems)
    return _as_mapping(
        validate_value({"clrepro": 1, "title": "?"} | raw, "spec", (), Problems())
        if isinstance(fitted, InvalidValue)
        else fitted
    )


def _check_top_level(document: Document, problems: Problems) -> None:
    if not document.get("steps") and not document.get("programs"):
        problems.add(Problem((), "a spec needs 'steps' or 'programs'"))
    for name, value in document.get("env", {}).items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            problems.add(
                Problem(("env", name), f"{describe_value(name)} cannot be set in an environment", on_key=True)
            )


def _further_files(document: Document, files: Files, problems: Problems) -> dict[str, int]:
    found: dict[str, int] = {}
    for typed, at in items_under(document, "files"):
        path = inside_path(typed)
        try:
            if path is None or path == ".":
                raise InputError(
                    f"{describe_value(typed)} is not inside the spec's folder; name files or folders in it"
                )
            for member in [path] if files.size(path) is not None else files.under(path) or [path]:
                if (size := files.size(member)) is None:
                    raise InputError(
                        f"there is no file {describe_value(path)}{suggestion(path, files.beside(path))}"
                    )
                found[member] = size
        except InputError as error:
            problems.add(Problem(at, str(error)))
    return found


def _check_signatures(
    runs: dict[Run, Document], lowered: dict[Run, Lowered], problems: dict[Run, Problems]
) -> None:
    """Reports the signatures that nothing could trigger. An inherited one need only fit one run."""
    for run, document in runs.items():
        observed = document.get("observed")
        sharing = [name for name in runs if runs[name].get("observed") == observed]
        faulty = any(problem.where[:1] == ("observed",) for problem in problems[run])
        if run not in sharing[:1] or faulty or any(name not in lowered for name in sharing):
            continue
        is_partial = any(problems[name].errors for name in sharing)
        for problem in untriggerable(document, [(runs[name], lowered[name]) for name in sharing], is_partial):
            problems[run].add(problem)
