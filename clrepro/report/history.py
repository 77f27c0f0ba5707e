"""Finds the last good and first bad driver, or the one with the fix, where results show it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from clrepro.plan.check import Spec
from clrepro.report.phrases import listed
from clrepro.results.result import Result, own_results
from clrepro.results.verdict import Verdict

_Version = tuple[tuple[int, ...], bool, tuple[int, ...]]
# What a driver adds to the hardware's name, and changes between its versions.
_DECORATION = re.compile(r"^(?:pthread|basic|cpu)-(?:[a-z0-9_]+-)*|^NVIDIA | \(LLVM .*| \[0x\w+\]|:.*")
_LOADING_CALLS = ("clCreateProgramWithBinary", "clBuildProgram", "clCreateKernel")


def history(results: list[Result], spec: Spec | None = None) -> list[str]:
    """Returns a line for each driver and piece of hardware that was tried with several versions.

    Runs whose source stood in for a binary are compared only with each other, unless `spec` is a capture.
    """
    is_capture = spec is not None and "captured_on" in spec.document
    families: dict[tuple[str, ...], dict[_Version, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in own_results(results):
        is_evidence = result.verdict in (Verdict.PASSED, Verdict.REPRODUCED)  # another failure says nothing
        if is_evidence and result.device and (version := _version(result)):
            # A capture's binary is what its driver built from that very source, as another version now does.
            is_apart = bool(result.from_source) and not is_capture
            families[", built from source" * is_apart, *_family(result)][version].append(result)
    lines = []
    for (source_note, platform, hardware, _), versions in families.items():
        if summary := _describe_changes([versions[version] for version in sorted(versions)]):
            lines.append(f"{platform} on {hardware}{source_note}: {summary}.")
    return lines


def hardware_name(device_name: str) -> str:
    """Returns a device's name without the parts that change between the versions of its driver."""
    return _DECORATION.sub("", device_name).strip()


def by_version(results: list[Result]) -> list[Result]:
    """Sorts results by driver, oldest version first. Those with no device come last."""
    ran = [result for result in results if result.device]
    ran.sort(key=lambda result: (_family(result), _version(result) or ()))
    return ran + [result for result in results if not result.device]


def _family(result: Result) -> tuple[str, ...]:
    """Returns the vendor's driver, device and operating system, within which versions can be compared."""
    assert result.device is not None
    return result.device.platform, hardware_name(result.device.name), result.operating_system


def _version(result: Result) -> _Version | None:
    """Returns a key that orders a result's driver version.

    AMD has shipped several releases with one driver version, so a version in the label breaks ties.
    """
    assert result.device is not None
    found = re.search(
        r"(\d{1,18}(?:\.\d{1,18})*)([-~.]?(?:rc|pre|alpha|beta|dev))?", result.device.driver, re.I
    )
    if found is None:
        return None
    in_label = re.search(r"\d{1,18}(?:\.\d{1,18})+", result.label)
    return _numbers(found[1]), not found[2], _numbers(in_label[0]) if in_label else ()


def _numbers(dotted: str) -> tuple[int, ...]:
    return tuple(map(int, dotted.split(".")))


def _describe_changes(versions: list[list[Result]]) -> str:
    """Says where the verdict changes along the versions.

    One sighting makes a version bad, however often it passed.
    """
    if _fails_only_in_loading(versions):
        versions = [[run for run in runs if not run.from_source] for runs in versions]
        versions = [runs for runs in versions if runs]
    is_bad = [any(result.verdict == Verdict.REPRODUCED for result in runs) for runs in versions]
    names = [_name(runs[0]) for runs in versions]
    if len(versions) > 1 and all(is_bad):
        return f"reproduced on every version tried, from {names[0]} to {names[-1]}"
    changes = [
        f"fixed in {new} (last bad {old})" if was_bad else f"last good {old}, first bad {new}"
        for (old, was_bad), (new, now_bad) in pairwise(zip(names, is_bad, strict=True))
        if was_bad != now_bad
    ]
    return "; ".join(["; then ".join(changes), *_caveats(versions)]) if changes else ""


def _fails_only_in_loading(versions: list[list[Result]]) -> bool:
    """Returns whether the bug is in the loading of a binary, which a run from source never reaches."""
    bad = [run for runs in versions for run in runs if run.verdict == Verdict.REPRODUCED]
    return all(not run.from_source and run.failure and run.failure.call in _LOADING_CALLS for run in bad)


def _caveats(versions: list[list[Result]]) -> Iterator[str]:
    """Yields what else, besides the driver's version, may explain the passes."""
    bad_versions = [runs for runs in versions if any(run.verdict == Verdict.REPRODUCED for run in runs)]
    bad = [run for runs in bad_versions for run in runs if run.verdict == Verdict.REPRODUCED]
    good = [run for runs in versions if runs not in bad_versions for run in runs]
    if any(map(_also_passed, bad_versions)):
        yield "the bug does not show in every run, so a pass is weak evidence"
    if all(run.from_source for run in good) and not any(run.from_source for run in bad):
        yield "what passed was built from the source of the captured binary"
    if {frozenset(run.switches.items()) for run in good}.isdisjoint(
        frozenset(run.switches.items()) for run in bad
    ):
        differing = good[0].switches.items() ^ bad[0].switches.items()
        yield f"those runs also differ in {listed(sorted({name for name, _ in differing}))}"


def _also_passed(runs: list[Result]) -> bool:
    return any(run.verdict == Verdict.PASSED or run.attempt_counts.passed for run in runs)


def _name(result: Result) -> str:
    assert result.device is not None
    driver, label = result.device.driver, result.label
    return (
        f"{label} [driver {driver}]"
        if label and re.search(r"\d\.\d", label) and driver not in label
        else driver
    )
