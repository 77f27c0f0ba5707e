"""Prints results that were sent back, without the archive that they belong to."""

from pathlib import Path

from clrepro.bundle import names
from clrepro.bundle.results import distinct
from clrepro.bundle.returns import read_returned
from clrepro.cli.common import say, warn
from clrepro.cli.replay_output import show_result
from clrepro.errors import InputError
from clrepro.machine.clinfo import own_clinfo
from clrepro.machine.facts import host_facts, listing_of
from clrepro.report.phrases import where
from clrepro.results.result import Result
from clrepro.terminal import one_line


def headline(result: Result) -> str:
    verdict = "the machine may have frozen" if result.frozen_attempt else result.verdict
    verdict = (
        "passed without the set-up" if result.passed_without_setup and not result.frozen_attempt else verdict
    )
    return one_line(f"{verdict} on {where(result)}")


def loose_results(path: Path, refusal: InputError) -> list[Result]:
    """Returns the results in what is no spec or intact archive. If it has none, `refusal` is raised."""
    if not path.exists() or path.suffix.lower() in (".yaml", ".yml"):
        raise refusal
    returned = read_returned(path)
    results = distinct(found.result for found in returned.results if not found.is_stored)
    if not results and (returned.bundles or path.is_dir() or not returned.has_damaged_result):
        raise refusal
    returned.require_results(path)
    warn(one_line(f"warning: {problem}") for problem in returned.problems[:20])
    return list(results.values())


def results_in_unzipped(folder: Path, bundle: str) -> list[Result]:
    """Returns the results that were added to the folder of an archive, as by running its executable there."""
    if not (folder / names.MANIFEST).is_file():
        return []
    added = (found.result for found in read_returned(folder).results if not found.is_stored)
    return list(distinct(result for result in added if result.bundle == bundle).values())


def show_returned(result: Result, is_first: bool) -> None:
    """Prints a result's outcome, and the machine that it comes from."""
    if not is_first:
        say("")
    if frozen := result.frozen_attempt:
        run = "the main run" if frozen.variant is None else f"variant '{frozen.variant}'"
        say(one_line(f"The machine may have frozen: an attempt of {run} began and never finished."))
    show_result(result, as_json=False)
    fields: dict[str, list[str]] = {
        "Bundle": [result.bundle],
        "Date": [result.date],
        "Release": [result.label],
        "Set-up": [f"{condition}: {answer}" for condition, answer in result.setup_answers.items()],
        "Library": [result.driver.library or ""] if result.driver else [],
        "Device": [str(device) for device in listing_of(result.machine).devices],
        "Machine": [f"{name}: {value}" for name, value in host_facts(result.machine).items()],
    }
    say(
        "",
        *(
            f"{name + ':':10}{one_line(value)}"
            for name, values in fields.items()
            for value in values
            if value
        ),
    )
    if result.records is not None:
        say(
            "",
            "This is the program's own verdict. `clrepro merge` judges it again, and adds it to its archive.",
        )


def clinfo_of(results: list[Result], path: Path) -> str:
    """Returns the clinfo text of each machine that the results come from, once."""
    texts = dict.fromkeys(own_clinfo(result.machine) for result in results if "platforms" in result.machine)
    if not texts:
        raise InputError(f"{path} holds no result with a machine record, so there is no clinfo text to print")
    return "\n".join(texts).rstrip("\n")
