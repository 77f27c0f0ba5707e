import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle import evidence
from clrepro.bundle.members import Member
from clrepro.bundle.writer import as_packed, check_packing, pack
from clrepro.cli import common
from clrepro.cli.replay_output import replay_and_print
from clrepro.cli.setup_questions import setup_answers
from clrepro.errors import InputError
from clrepro.machine.drivers import driver_library
from clrepro.outputs import is_stream
from clrepro.run.options import Options
from clrepro.spec.selector_text import parse_selector


def command(
    source: common.Input,
    target: Annotated[Path, typer.Option("-o", "--output", metavar="X.zip", help="The archive to write.")],
    with_replay: Annotated[
        bool, typer.Option("--replay", help="Replay it here, and store the result.")
    ] = False,
    clinfos: Annotated[
        list[Path] | None,
        typer.Option("--clinfo", metavar="FILE", help="A customer's clinfo text. Repeatable."),
    ] = None,
    attached: Annotated[
        list[Path] | None,
        typer.Option("--attach", metavar="FILE", help="A further file, as it is. Repeatable."),
    ] = None,
    systems: common.Executables = None,
    device: common.Device = None,
    drivers: common.Drivers = None,
    label: common.Label = None,
    confirm_setup: common.ConfirmSetup = False,
    setup: common.Setup = None,
) -> None:
    """Pack a spec, its files and this machine's clinfo into one archive. Needs no driver."""
    if not with_replay and (device or drivers or label or confirm_setup or setup):
        raise InputError("--device, --driver, --label, --setup and --confirm-setup go with --replay")
    messages = sys.stderr if is_stream(target) else sys.stdout  # the archive may be going to stdout
    with common.open_input(source, analyses=True) as bundle, redirect_stdout(messages):
        extras = evidence.attachments(attached or ()) | evidence.clinfo_texts(clinfos or ())
        if targets := common.targets(systems):
            from clrepro.export.build import archive_members
            from clrepro.export.narrow_selectors import selector_warnings
            from clrepro.export.program import translate

            common.warn(selector_warnings(bundle.spec.document.get("device", {}), targets))
            exported = archive_members(translate(bundle.spec), targets)
            extras |= {name: Member.of(content) for name, content in exported.items()}
        check_packing(bundle, target, extras)
        results = []
        if with_replay:
            options = Options(
                device=parse_selector(device) if device else None,
                drivers=tuple(drivers or ()),
                label=label,
                setup_answers=setup_answers(bundle.spec, confirm_setup, setup),
                on_wait=common.WaitLine(),
            )
            with as_packed(bundle) as packed:
                results = replay_and_print(packed.spec, options)
        if bundle.archive is None:  # an archive keeps the machine that first packed it
            extras |= evidence.this_machine([driver_library(driver) for driver in drivers or ()])
        common.warn(f"warning: {warning}" for warning in pack(bundle, target, extras, results))
        common.say(f"Packed {target} (bundle {bundle.spec.id[:12]})")
