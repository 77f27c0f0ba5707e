"""Replays a spec on each chosen device of each driver, and makes the results."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from clrepro.machine.device import Device
from clrepro.machine.drivers import is_oclgrind
from clrepro.machine.privacy import scrub
from clrepro.plan.check import Run, Spec
from clrepro.results.json_object import Json
from clrepro.results.outcomes import skipped, with_note
from clrepro.results.privacy import without_private_text
from clrepro.results.result import (
    DriverFacts,
    Outcome,
    PassedOver,
    Result,
)
from clrepro.run import attempt_markers, device_selection
from clrepro.run.options import Options
from clrepro.run.runs import Runs
from clrepro.run.supervisor import DeviceSource, NoDevices
from clrepro.run.working_folder import working_folder
from clrepro.scratch import scratch_folder
from clrepro.version import __version__


def replay(spec: Spec, options: Options) -> Iterator[Result]:
    """Yields one result for each device, or for each driver that has no suitable one."""
    if experiment := options.experiment:
        from clrepro.run.experiments import experimental_spec

        spec = experimental_spec(spec, experiment, options.device)
        options = replace(options, allow_env=options.allow_env.union(experiment.env))
    if options.keeper or (experiment and experiment.env):
        # A kernel from the cache is not dumped, and may have been compiled under other switches.
        options = replace(options, cold=True)
    sources = [device_selection.source_of(driver) for driver in options.drivers or (None,)]
    sources = [replace(source, offline=options.offline is not None) for source in sources]
    earlier = attempt_markers.unfinished(spec.id)

    @cache
    def machine() -> Json:
        from clrepro.machine.inventory import machine_record

        return machine_record([source.library for source in sources if source.library])

    with scratch_folder() as scratch, working_folder(spec, scratch) as folder:
        sanitizer = None
        if options.sanitize:
            from clrepro.run.sanitizer import sanitize

            sanitizer = without_private_text(sanitize(spec, folder, options))
        if options.keeper:
            options.keeper.watch(folder, scratch)
        for source in sources:
            with closing(device_selection.Workers(source, options.on_wait)) as workers:
                for device, outcomes in _outcomes(*_fitted(spec, options, source), workers, folder, scratch):
                    result = _result(spec, workers.source, device, outcomes, [*earlier, *workers.notes])
                    result = replace(
                        result,
                        label=scrub(
                            options.label or (_release(device, machine()) if options.with_machine else "")
                        ),
                        experiment=experiment and without_private_text(experiment),
                        timeout=options.timeout,
                        sanitizer=sanitizer,
                        machine=machine() if options.with_machine else {},
                    )
                    if options.keeper:
                        options.keeper.add_result(result)
                    yield result


def _release(device: Device | None, machine: Json) -> str:
    from clrepro.machine.release import installed_release, recorded_release

    if device is None:
        return ""
    return recorded_release(device.platform_vendor, device.board, machine) or installed_release(
        device.library
    )


def _fitted(spec: Spec, options: Options, source: DeviceSource) -> tuple[Spec, Options]:
    if not (options.is_reference and is_oclgrind(source.library)):
        return spec, options
    from clrepro.run import oclgrind

    return oclgrind.fitted(spec), replace(options, allow_env=options.allow_env | oclgrind.LIMIT_SWITCHES)


def _outcomes(
    spec: Spec, options: Options, workers: device_selection.Workers, folder: Path, scratch: Path
) -> Iterator[tuple[Device | None, dict[Run, Outcome]]]:
    """Yields each chosen device with the outcome of every run on it, or None with the reason for none."""
    if refusal := device_selection.refused_env(spec.document, options.allow_env):
        yield None, {None: skipped(refusal)}
        return
    if options.offline is not None:
        from clrepro.run.offline import OfflineRuns

        yield OfflineRuns(spec, options, workers, folder, scratch).outcomes(options.offline)
        return
    runs = Runs(spec, options, workers, folder, scratch)
    try:
        installed = runs.workers.devices_or_embedded(runs.env_of(None))
    except NoDevices as failure:
        yield None, {None: skipped(str(failure))}
        return
    selector = spec.document.get("device", {}) if options.device is None else options.device
    selection = device_selection.choose(selector, spec.document, spec.plans[None], installed)
    passed_over = tuple(PassedOver(str(device), reason) for device, reason in selection.passed_over)
    if not selection.accepted:
        main = skipped(device_selection.no_device_reason(selector, selection, runs.workers))
        if passed_over and (deviceless := runs.workers.deviceless_drivers()):
            main = with_note(main, f"Of the installed drivers, {deviceless}.")
        short_reason = device_selection.no_device_summary(selector) if passed_over else None
        yield None, {None: replace(main, passed_over=passed_over, short_reason=short_reason)}
    chosen = selection.accepted if options.all_devices else selection.accepted[:1]
    for device in chosen:
        outcomes = runs.on(device)
        main = replace(outcomes[None], passed_over=passed_over)
        if others := "; ".join(map(str, selection.accepted[len(chosen) :])):
            main = with_note(main, f"The selector also accepts {others}. Use --all, or --device to pick.")
        yield device, outcomes | {None: main}


def _result(
    spec: Spec, source: DeviceSource, device: Device | None, outcomes: dict[Run, Outcome], notes: list[str]
) -> Result:
    main = replace(outcomes[None], notes=(*notes, *outcomes[None].notes))
    driver = DriverFacts(source.loaded, (device.library if device else source.library) or None)
    return Result(
        **vars(without_private_text(main)),
        variants={run: without_private_text(outcome) for run, outcome in outcomes.items() if run is not None},
        driver=without_private_text(driver),
        version=__version__,
        bundle=spec.id,
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        run=os.urandom(8).hex(),
    )
