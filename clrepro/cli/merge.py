from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle import evidence
from clrepro.bundle.reader import open_bundle
from clrepro.bundle.results import distinct, fingerprint, progress
from clrepro.bundle.returns import ReturnedResult, read_returned
from clrepro.bundle.writer import add_results, check_saving
from clrepro.cli.common import ArchivePath, say, warn
from clrepro.cli.returned_results import headline
from clrepro.cli.wildcards import expanded
from clrepro.errors import InputError
from clrepro.export.results import rejudged
from clrepro.machine.privacy import scrub
from clrepro.machine.release import recorded_release
from clrepro.plan.check import Spec
from clrepro.results.result import Result
from clrepro.terminal import one_line


def command(
    archive: ArchivePath,
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="RESULT...", help="What was sent back: result files, zips, folders or mails."),
    ],
    label: Annotated[
        str | None,
        typer.Option(
            "--label", metavar="TEXT", help="The driver's release name, for the results that it adds."
        ),
    ] = None,
    with_clinfo: Annotated[
        bool, typer.Option("--clinfo", help="Also attach each of their machines as clinfo text.")
    ] = False,
) -> None:
    """Add results from other machines to an archive."""
    sources = expanded(sources)
    with open_bundle(archive) as bundle:
        if bundle.archive is None:
            raise InputError(f"{archive} is no archive; make one with `clrepro pack`")
        check_saving(bundle)
        stored = bundle.results
        returned = [found for source in sources for found in _results_in(source, bundle.spec)]
    # A copy of the archive brings the sender's own results back, which are not the ones to name or attach.
    incoming = (found.result for found in returned if not (found.is_stored and found.result in stored))
    results = list(distinct(_labelled(result, label) for result in incoming).values())
    clinfos = evidence.result_clinfos(results) if with_clinfo else {}
    added = add_results(archive, results, clinfos, relabels=label is not None)
    total = len({fingerprint(found.result) for found in returned})
    headlines = (f"  {headline(result)}" for result in results[:20])
    say(f"Added {added} result(s) to {archive}; {total - added} were there already.", *headlines)
    if len(results) > added and label is not None:
        say(f"Those that were sent again now have the label '{one_line(scrub(label))}'.")
    for name in clinfos:
        say(f"Attached {name}.")
    if with_clinfo and not clinfos:
        warn(["warning: no returned result has a machine record, so no clinfo text was attached"])


def _results_in(source: Path, spec: Spec) -> list[ReturnedResult]:
    """Returns the spec's results in what was sent, judged again. Whatever is left out gets a warning."""
    returned = read_returned(source)
    own = [found for found in returned.results if found.result.bundle == spec.id]
    other_ids = sorted(({found.result.bundle for found in returned.results} | returned.bundles) - {spec.id})
    if other_ids and not own and spec.id not in returned.bundles:
        raise InputError(
            f"{source} is of another bundle id ({other_ids[0][:12]}, not {spec.id[:12]}): "
            "it ran a different spec, so nothing was merged"
        )
    if returned.problems or spec.id not in returned.bundles:
        returned.require_results(source)
    remarks = returned.problems[:20]
    if others := len(returned.results) - len(own):
        remarks.append(f"{source}: left out {others} result(s) of another bundle id than {spec.id[:12]}")
    if not own:
        remarks.append(f"{source} is a copy of the archive with no result in it; ask for repro-result.json")
    warn(one_line(f"warning: {remark}") for remark in remarks)
    # A mail may hold one result several times, and the copies that were pasted may differ in their spaces.
    taken: dict[tuple[object, ...], ReturnedResult] = {}
    for number, found in enumerate(sorted(own, key=lambda found: found.has_guesses)):
        device = "".join(repr(found.result.device).split())
        key = found.result.run or number, device, progress(found.result)
        taken.setdefault(key, found)
    return [replace(found, result=_judged(spec, found)) for found in taken.values()]


def _judged(spec: Spec, found: ReturnedResult) -> Result:
    """Judges a result again. A space that a mail program lost must not turn into a wrong output."""
    judged = rejudged(spec, found.result, found.place)
    claimed, verdicts = (
        [outcome.verdict for outcome in (result, *result.variants.values())]
        for result in (found.result, judged)
    )
    if found.has_guesses and claimed != verdicts:
        raise InputError(
            f"{found.place}: pasting has changed this result's text, so its verdict cannot be checked; "
            "ask for repro-result.json as an attachment"
        )
    return judged


def _labelled(result: Result, label: str | None) -> Result:
    if label is None and not result.label and (device := result.device):  # as from an older program
        label = recorded_release(device.platform_vendor, device.board, result.machine)
    return replace(result, label=scrub(result.label if label is None else label))
