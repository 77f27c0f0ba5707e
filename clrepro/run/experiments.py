"""Turns a spec into the one that an experiment runs, under the same bundle id."""

from collections.abc import Iterable
from dataclasses import replace

from clrepro.errors import InputError, did_you_mean, suggestion
from clrepro.machine.selector import Selector
from clrepro.machine.switches import RECORDED_SWITCHES
from clrepro.plan.check import Run, Spec
from clrepro.plan.further_options import compiling_calls
from clrepro.results.result import Experiment
from clrepro.spec.problems import Document, describe_value


def parse_env(assignments: Iterable[str]) -> dict[str, str]:
    """Returns the variables that texts of the form NAME=VALUE set."""
    env: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--env takes NAME=VALUE, and {describe_value(assignment)} has no value")
        if env.setdefault(name, value) != value:
            raise InputError(f"--env gives {name} two values; make a replay for each")
    return env


def checked_experiment(spec: Spec, experiment: Experiment) -> Experiment | None:
    """Refuses an experiment that cannot be made on the spec. Returns None for one that changes nothing."""
    experiment = replace(experiment, options=experiment.options.strip())
    if (name := experiment.variant) is not None and name not in spec.variants:
        raise InputError(f"the spec has no variant {describe_value(name)}{suggestion(name, spec.variants)}")
    if "\0" in experiment.options:
        raise InputError("build options cannot hold a NUL character")
    if experiment.options and not compiling_calls(spec.plans[experiment.variant]):
        raise InputError("the spec builds no program, so further build options would change nothing")
    for name, value in experiment.env.items():
        if name.split() != [name] or "=" in name or "\0" in name + value:
            raise InputError(f"{describe_value(name)} cannot be set in an environment")
    return experiment if experiment != Experiment() else None


def experiment_warnings(spec: Spec, experiment: Experiment) -> list[str]:
    """Returns the reasons for which an experiment may change less than its maker thinks."""
    warnings = [
        f"{name} is set, but it is no driver switch that clrepro knows"
        + did_you_mean(name, sorted(RECORDED_SWITCHES))
        for name in sorted(experiment.env.keys() - RECORDED_SWITCHES)
    ]
    for program, _ in spec.plans[experiment.variant].binaries if experiment.options else ():
        warnings.append(f"program '{program}' is a binary, on which build options may have no effect")
    return warnings


def experimental_spec(spec: Spec, experiment: Experiment, selector: Selector | None = None) -> Spec:
    """Returns the spec with the experiment's changes.

    A variant that runs alone also stands in for the main run, so that it chooses the device and the set-up.
    `selector` then replaces its own.
    """
    runs = {run: _with_env(spec, run, experiment) for run in spec.runs}
    changed = replace(
        spec, runs=runs, plans=dict(spec.plans), further_options=experiment.options, _findings={}
    )
    if experiment.options:
        changed.plans.update({run: changed.plan_of(document) for run, document in runs.items()})
    if (alone := experiment.variant) is not None:
        runs[None] = runs[alone] = runs[alone] | ({} if selector is None else {"device": selector})
        changed.plans[None] = changed.plans[alone]
        changed = replace(changed, controls=frozenset())  # there is no main run for them to qualify
    vars(changed)["id"] = spec.id
    return changed


def _with_env(spec: Spec, run: Run, experiment: Experiment) -> Document:
    """Returns a run with the experiment's variables. A variant beside it keeps those that are its point."""
    own, main = spec.runs[run].get("env", {}), spec.document.get("env", {})
    added = {
        name: value
        for name, value in experiment.env.items()
        if run == experiment.variant or own.get(name) == main.get(name)
    }
    return spec.runs[run] | {"env": own | added} if added else spec.runs[run]
