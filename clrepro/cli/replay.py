from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clrepro.bundle.reader import Bundle
from clrepro.cli import common
from clrepro.errors import InputError
from clrepro.plan.check import Spec
from clrepro.plan.programs import NoBinary
from clrepro.plan.variant_values import run_order
from clrepro.results.verdict import EXIT_STATUSES, Verdict, decisive_verdict
from clrepro.spec.selector_text import parse_selector
from clrepro.terminal import one_line
from clrepro.worker.launch import list_devices_early

if TYPE_CHECKING:
    from clrepro.results.result import Experiment, Result
    from clrepro.run.keeper import Keeper
    from clrepro.run.options import Options


def command(
    source: common.Input,
    device: common.Device = None,
    drivers: common.Drivers = None,
    offline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only build, for an AMD device such as gfx900, installed or not."),
    ] = None,
    all_devices: Annotated[
        bool, typer.Option("--all", help="Run on every device that the selector accepts.")
    ] = False,
    attempts: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Replace the spec's attempts.")
    ] = None,
    timeout: common.Timeout = None,
    further_options: Annotated[
        list[str] | None,
        typer.Option("--options", metavar="TEXT", help="Experiment: add build options. Repeatable."),
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", metavar="NAME=VALUE", help="Experiment: set a driver switch. Repeatable."),
    ] = None,
    variant: Annotated[
        str | None, typer.Option("--variant", metavar="NAME", help="Experiment: run this variant alone.")
    ] = None,
    native: Annotated[
        bool | None,
        typer.Option(
            "--native/--no-native",
            help="Run the steps as compiled C, or only if they need it. By default long loops do too.",
            show_default=False,
        ),
    ] = None,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the driver's output, its dumps and the values read."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON result a line, and nothing else.")
    ] = False,
    junit_file: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also check the kernels for bounds and races, under Oclgrind.")
    ] = False,
    save: Annotated[bool, typer.Option("--save", help="Add the results to the archive.")] = False,
    label: common.Label = None,
    expect: Annotated[
        Verdict | None,
        typer.Option(case_sensitive=False, help="Exit 0 for this verdict and 1 for the others."),
    ] = None,
    bisect: Annotated[
        bool,
        typer.Option(
            "--bisect", help="Exit as `git bisect run` wants. To find a fix, add `--expect reproduced`."
        ),
    ] = False,
    confirm_setup: common.ConfirmSetup = False,
    setup: common.Setup = None,
    allow_source: common.AllowSource = False,
    allow_env: common.AllowEnv = None,
    bless: Annotated[
        bool, typer.Option("--bless", help="Take expected values and tolerances from good drivers.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the calls, and load no driver.")] = False,
) -> None:
    """Run a spec and say whether its bug is here. This runs the spec's code on your machine.

    Exit status: 0 passed, 1 reproduced, 3 different, 125 skipped, 2 bad input, 70 a fault of clrepro's.
    """
    if bisect and expect not in (None, Verdict.REPRODUCED):
        raise InputError(
            "--bisect alone looks for the bug's commit, and with `--expect reproduced` for the fix"
        )
    if dry_run and (as_json or save or bless or junit_file or sanitize or keep):
        raise InputError(
            "--dry-run makes no result, so it does not go with --json, --junit, --sanitize, --save, --keep "
            "or --bless"
        )
    is_experiment = bool(further_options or env) or variant is not None
    if bless and (is_experiment or keep):
        raise InputError(
            "--bless runs the spec as it is, so it does not go with --options, --env, --variant or --keep"
        )
    if offline is not None and (device is not None or all_devices or bless or dry_run or native):
        raise InputError("--offline does not go with --device, --all, --bless, --dry-run or --native")
    selector = parse_selector(device) if device is not None else None
    with common.open_input(source, blessing=bless) as bundle:
        experiment = _experiment(bundle.spec, further_options, env, variant) if is_experiment else None
        if dry_run:
            return common.say(*_calls(bundle.spec, experiment, (selector or {}).get("name"), allow_source))
        if save and bundle.archive is None:
            raise InputError("--save adds to an archive; make one with `clrepro pack --replay`")
        if save or junit_file:
            _check_outputs(bundle, save, junit_file)
        if save:
            _save_frozen_attempts(source, bundle.spec, label)
        has_env = is_experiment or keep or bundle.spec.document.get("env")
        if not (drivers or offline is not None or sanitize or has_env):
            list_devices_early()
        # Imported only now, while the drivers load.
        from clrepro.cli.replay_output import replay_and_print
        from clrepro.cli.setup_questions import setup_answers
        from clrepro.run.options import Options

        options = Options(
            device=selector,
            drivers=tuple(drivers or ()),
            offline=offline,
            all_devices=all_devices,
            attempts=attempts,
            timeout=timeout,
            allow_source=allow_source,
            allow_env=frozenset(allow_env or ()),
            setup_answers=setup_answers(bundle.spec, confirm_setup, setup, variant),
            label=label,
            sanitize=sanitize,
            experiment=experiment,
            keeper=_keeper(keep) if keep else None,
            native=native,
            cold=bisect,
            on_wait=common.WaitLine(),
            with_machine=as_json or save or keep is not None,
        )
        results = (
            _bless(bundle, options, as_json) if bless else replay_and_print(bundle.spec, options, as_json)
        )
    if save:
        from clrepro.bundle.writer import add_results

        kind = "experiment" if experiment else "result"
        common.warn([f"Saved {add_results(source, results)} {kind}(s) in {source}"])
    if keep:
        common.warn([f"Kept the output, the files and the values in {keep}"])
    if junit_file:
        from clrepro.outputs import write_output
        from clrepro.report.junit import junit

        write_output(junit_file, junit(bundle.spec.title, results, expect))
    raise typer.Exit(_status(decisive_verdict(result.verdict for result in results), expect, bisect))


def _experiment(
    spec: Spec, options: list[str] | None, env: list[str] | None, variant: str | None
) -> "Experiment | None":
    from clrepro.results.result import Experiment
    from clrepro.run.experiments import checked_experiment, experiment_warnings, parse_env

    experiment = checked_experiment(spec, Experiment(" ".join(options or ()), parse_env(env or ()), variant))
    if experiment:
        common.warn(f"warning: {one_line(text)}" for text in experiment_warnings(spec, experiment))
    return experiment


def _keeper(folder: Path) -> "Keeper":
    from clrepro.outputs import NEW_FOLDER, check_output
    from clrepro.run.keeper import Keeper

    check_output(folder, NEW_FOLDER)
    return Keeper(folder)


def _check_outputs(bundle: Bundle, save: bool, junit_file: Path | None) -> None:
    if save:
        from clrepro.bundle.writer import check_saving

        check_saving(bundle)
    if junit_file:
        from clrepro.outputs import check_output
        from clrepro.report.junit import JUNIT_FILE

        check_output(junit_file, JUNIT_FILE, bundle.input_paths)


def _save_frozen_attempts(archive: Path, spec: Spec, label: str | None) -> None:
    """Saves what a frozen machine left behind. It comes first, since the machine may freeze again."""
    from dataclasses import replace

    from clrepro.bundle.writer import add_results
    from clrepro.machine.privacy import scrub
    from clrepro.run.attempt_markers import frozen_results

    frozen = [replace(result, label=scrub(label or "")) for result in frozen_results(spec.id)]
    if frozen and add_results(archive, frozen):
        common.warn([f"An earlier attempt may have frozen this machine. That is now saved in {archive}."])


def _status(verdict: Verdict, expect: Verdict | None, bisect: bool) -> int:
    if bisect and verdict in (Verdict.DIFFERENT, Verdict.SKIPPED):
        return EXIT_STATUSES[Verdict.SKIPPED]
    return int(verdict != expect) if expect else EXIT_STATUSES[verdict]


def _calls(
    spec: Spec, experiment: "Experiment | None", device_name: str | None, allow_source: bool
) -> Iterator[str]:
    from clrepro.plan.listing import listing
    from clrepro.run.experiments import experimental_spec

    spec = experimental_spec(spec, experiment) if experiment else spec
    for run in [experiment.variant] if experiment and experiment.variant else run_order(spec.plans):
        if spec.variants:
            yield "## the main run" if run is None else f"## variant {one_line(run)}"
        try:
            plan = spec.plans[run] if device_name is None else spec.plan_for(run, device_name, allow_source)
        except NoBinary as obstacle:
            yield f"# skipped: {one_line(str(obstacle))}"
            continue
        yield from (one_line(f"# program {program} is loaded from {path}") for program, path in plan.binaries)
        yield from listing(plan.steps)


def _bless(bundle: Bundle, options: "Options", as_json: bool) -> "list[Result]":
    from clrepro.cli.replay_output import show_result
    from clrepro.run.bless import bless

    if bundle.archive:
        raise InputError(
            "--bless changes the spec, which voids an archive's results; `clrepro unpack` it first"
        )
    folder = Path(bundle.spec.draft.name).parent
    results, written = bless(bundle.spec, folder, options, lambda text: common.warn([one_line(text)]))
    for result in results:
        show_result(result, as_json)
    common.warn([f"Wrote {path}" for path in written] or ["The run was not clean, so nothing was written."])
    return results
