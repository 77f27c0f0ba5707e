"""The public Python surface. Each function imports what it needs, since every worker imports this module."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clrepro.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """A spec or an archive that `load` has found valid. It can stand for its path."""

    path: Path
    title: str
    id: str
    warnings: tuple[str, ...]
    results: tuple[dict[str, Any], ...]  # those stored in an archive, oldest first

    def __fspath__(self) -> str:
        return str(self.path)


def load(source: PathLike) -> Reproduction:
    """Checks a spec file, its folder or an archive, and runs nothing."""
    from clrepro.bundle.reader import open_bundle

    with open_bundle(Path(source)) as bundle:
        spec, results = bundle.spec, tuple(result.to_json() for result in bundle.results)
        path = Path(source).absolute()
        return Reproduction(
            path=path, title=spec.title, id=spec.id, warnings=tuple(bundle.warnings), results=results
        )


def pack(
    source: PathLike, output: PathLike, *, attach: Iterable[PathLike] = (), clinfo: Iterable[PathLike] = ()
) -> Reproduction:
    """Writes the archive, as `clrepro pack` does, and loads it. `warnings` has those of packing too."""
    from clrepro.bundle import evidence, writer
    from clrepro.bundle.reader import open_bundle
    from clrepro.outputs import is_stream

    with open_bundle(Path(source)) as bundle:
        extras = evidence.attachments([*map(Path, _several(attach))])
        extras |= evidence.clinfo_texts([*map(Path, _several(clinfo))])
        writer.check_packing(bundle, Path(output), extras)
        extras |= {} if bundle.archive else evidence.this_machine()
        warnings = writer.pack(bundle, Path(output), extras)
    packed = load(source if is_stream(Path(output)) else output)
    return replace(packed, warnings=(*packed.warnings, *warnings))


def replay(
    source: PathLike,
    *,
    device: Mapping[str, str | int] | None = None,
    drivers: Iterable[PathLike] = (),
    all_devices: bool = False,
    attempts: int | None = None,
    timeout: float | None = None,
    confirm_setup: bool = False,
    allow_source: bool = False,
    allow_env: Iterable[str] = (),
    label: str | None = None,
    save: bool = False,
    options: str = "",
    env: Mapping[str, str] | None = None,
    variant: str | None = None,
    native: bool | None = None,
    setup: str | None = None,
) -> list[dict[str, Any]]:
    """Runs and judges, as `clrepro replay --json` does: one result for each device."""
    from clrepro.bundle.reader import open_bundle
    from clrepro.bundle.writer import add_results, check_saving
    from clrepro.results.result import Experiment
    from clrepro.results.setup_words import listed_answers
    from clrepro.run.experiments import checked_experiment
    from clrepro.run.options import Options
    from clrepro.run.replay import replay as replay_spec
    from clrepro.spec.problems import as_list
    from clrepro.spec.selector_text import checked_selector

    settings = Options(
        device=None if device is None else checked_selector(dict(device)),
        drivers=tuple(_several(drivers)),
        all_devices=all_devices,
        attempts=attempts,
        timeout=timeout,
        allow_source=allow_source,
        allow_env=frozenset(_several(allow_env)),
        setup_confirmed=confirm_setup,
        label=label,
        native=native,
    )
    with open_bundle(Path(source)) as bundle:
        if save and bundle.archive is None:
            raise InputError(f"{source} is no archive, so results cannot be saved in it")
        if save:
            check_saving(bundle)
        variables = {name: str(value) for name, value in (env or {}).items()}
        experiment = checked_experiment(bundle.spec, Experiment(options, variables, variant))
        if setup is not None:
            answers = listed_answers(as_list(bundle.spec.document.get("setup", [])), setup)
            settings = replace(settings, setup_confirmed=False, setup_answers=answers)
        results = list(replay_spec(bundle.spec, replace(settings, experiment=experiment)))
    if save:
        add_results(Path(source), results)
    return [result.to_json() for result in results]


def _several(given: Iterable[PathLike]) -> list[str]:
    """Returns the items as strings. One string is one item, not a row of letters."""
    return [os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)]
