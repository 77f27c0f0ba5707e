import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from clrepro import limits
from clrepro.binaries.identify import identify
from clrepro.bundle.provenance import provenance_of
from clrepro.bundle.reader import Bundle
from clrepro.bundle.tickets import stored_clinfos
from clrepro.cli.common import open_input, say
from clrepro.cli.overview import Entry, overview_json, overview_lines
from clrepro.cli.replay_output import table_lines
from clrepro.cli.returned_results import clinfo_of, loose_results, results_in_unzipped, show_returned
from clrepro.cli.wildcards import expanded
from clrepro.errors import InputError
from clrepro.machine.clinfo_reader import parse_clinfo
from clrepro.machine.selector import describe
from clrepro.plan.check import Spec
from clrepro.plan.lowering import all_steps
from clrepro.report.history import history
from clrepro.report.programs import binary_paths
from clrepro.results.result import Result
from clrepro.spec.files import read
from clrepro.spec.problems import as_list
from clrepro.terminal import one_line


def command(
    sources: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Specs, archives, or results as they were sent.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the inputs and their groups as JSON.")
    ] = False,
    as_clinfo: Annotated[
        bool, typer.Option("--clinfo", help="Print only the machines of the results, as clinfo text.")
    ] = False,
) -> None:
    """Describe a spec, an archive or a result, or group many by their bundle and failure. Runs nothing."""
    sources = list(dict.fromkeys(expanded(sources)))
    if as_clinfo and (as_json or sources[1:]):
        raise InputError("--clinfo takes one input, and does not go with --json")
    if as_json or sources[1:]:
        _show_overview(sources, as_json)
        return
    with _opened(sources[0]) as (bundle, results):
        if as_clinfo:
            say(clinfo_of(results, sources[0]))
        elif bundle:
            lines = [*_summary(bundle.spec)]
            for heading, items in _sections(bundle).items():
                lines += ["", f"{heading}:", *(f"  {item}" for item in items)] if items else []
            say(*lines)
        for result in () if as_clinfo or (bundle and bundle.archive) else results:
            show_returned(result, is_first=not bundle and result is results[0])


@contextmanager
def _opened(source: Path) -> Iterator[tuple[Bundle | None, list[Result]]]:
    """Provides an input's bundle, if it has one, and its results."""
    with ExitStack() as stack:
        try:
            bundle = stack.enter_context(open_input(source))
        except InputError as refusal:
            bundle, results = None, loose_results(source, refusal)
        if bundle:
            results = results_in_unzipped(source, bundle.spec.id) if source.is_dir() else bundle.results
        yield bundle, results


def _show_overview(sources: list[Path], as_json: bool) -> None:
    """Describes all the inputs that can be read, and only then complains of the others."""
    entries, errors = [], []
    for source in sources:
        try:
            with _opened(source) as (bundle, results):
                entries.append(Entry.of(source, bundle, results))
        except (InputError, OSError) as error:
            entries.append(Entry.of_error(source, error))
            errors.append(str(error))
    if as_json:
        print(json.dumps(overview_json(entries), indent=1))
    else:
        say(*overview_lines(entries))
    if errors:
        raise InputError("\n".join(errors))


def _summary(spec: Spec) -> Iterator[str]:
    document = spec.document
    yield one_line(spec.title)
    if description := document.get("description"):
        yield from (f"  {line}" for line in description.strip().splitlines())
    variants = [f"{name} (control)" if name in spec.controls else name for name in spec.variants]
    fields = {
        "Bundle": [spec.id],
        "Link": as_list(document.get("links", [])),
        "Device": [describe(document.get("device", {}))],
        "Requires": [f"{key}: {value}" for key, value in document.get("requires", {}).items()],
        "Set-up": as_list(document.get("setup", [])),
        "Env": [f"{name}={value}" for name, value in document.get("env", {}).items()],
        "Steps": [str(sum(1 for _ in all_steps(document.get("steps"))))],
        "Observed": [describe(signature)[:300] for signature in as_list(document.get("observed", []))],
        "Variants": [", ".join(variants)] if variants else [],
        "Caveat": as_list(document.get("caveats", [])),
    }
    yield ""
    yield from (f"{name + ':':10}{one_line(value)}" for name, values in fields.items() for value in values)


def _sections(bundle: Bundle) -> dict[str, list[str]]:
    spec, files = bundle.spec, bundle.spec.files
    names = bundle.archive.names if bundle.archive else list(spec.paths)
    listing = [f"{one_line(name)} ({limits.size_text(files.size(name) or 0)})" for name in names[:200]]
    return {
        "Binaries": [line for path in binary_paths(spec) for line in _binary(spec, path)],
        "Files": listing + [f"and {len(names) - 200} more"] * (len(names) > 200),
        "Results": table_lines(bundle.results, spec) if bundle.results else [],
        "Driver versions": [one_line(line) for line in history(bundle.results, spec)],
        **{
            one_line(f"Devices in {name}"): [
                one_line(str(device)) for device in parse_clinfo(text, name).devices
            ]
            for name, text in stored_clinfos(bundle).items()
        },
    }


def _binary(spec: Spec, path: str) -> Iterator[str]:
    binary = identify(read(spec.files, path))
    yield f"{one_line(path)}: {binary.summary()}"
    yield from (f"  {line}" for line in filter(None, (provenance_of(spec.files, path), *binary.details())))
