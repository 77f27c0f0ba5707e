from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from clrepro import limits
from clrepro.binaries.identify import identify
from clrepro.bundle.provenance import provenance_of
from clrepro.bundle.reader import Bundle
from clrepro.bundle.tickets import stored_clinfos
from clrepro.cli.common import open_input, say
from clrepro.cli.replay_output import table_lines
from clrepro.cli.returned_results import clinfo_of, loose_results, show_returned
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
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A spec, an archive, or a result as it was sent.")
    ],
    as_clinfo: Annotated[
        bool, typer.Option("--clinfo", help="Print only the machines of the results, as clinfo text.")
    ] = False,
) -> None:
    """Describe a spec, an archive or a result. Runs nothing."""
    with ExitStack() as stack:
        try:
            bundle = stack.enter_context(open_input(source))
        except InputError as refusal:
            _show_results(loose_results(source, refusal), source, as_clinfo)
            return
        if as_clinfo:
            _show_results(bundle.results, source, as_clinfo)
            return
        lines = [*_summary(bundle.spec)]
        for heading, items in _sections(bundle).items():
            lines += ["", f"{heading}:", *(f"  {item}" for item in items)] if items else []
        say(*lines)


def _show_results(results: list[Result], source: Path, as_clinfo: bool) -> None:
    if as_clinfo:
        say(clinfo_of(results, source))
    else:
        for result in results:
            show_returned(result)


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
