"""Says what differs between the conditions under which results were made."""

from collections.abc import Mapping, Sequence

from clrepro.machine.differences import ABSENT
from clrepro.machine.facts import host_facts
from clrepro.results.result import Experiment, Result

# Whoever lists results shows these anyway.
_IN_EVERY_ROW = ("device that ran", "driver that ran", "label")


def differing_conditions(results: Sequence[Result]) -> dict[str, list[str]]:
    """Returns each condition on which the results do not all agree, with its value in each of them.

    The likeliest causes of another verdict come first. What some result does not record is not compared.
    """
    recorded = [_recorded_facts(result) for result in results]
    shared = (
        [subject for subject in recorded[0] if all(subject in facts for facts in recorded)] if results else []
    )
    return _differing(
        [
            _settings(result) | {subject: facts[subject] for subject in shared}
            for result, facts in zip(results, recorded, strict=True)
        ]
    )


def distinctions(results: Sequence[Result]) -> list[str]:
    """Returns for each result what sets it apart from the others, beyond its device, driver and label.

    An experiment always says so. Driver switches are compared among the results of one driver, and all else
    among those that would look the same without it. The text is empty where there is nothing to say.
    """
    words = [[f"experiment: {result.experiment}"] if result.experiment else [] for result in results]
    for rows in _groups([result.device and result.device.platform for result in results]):
        switches = [results[row].machine.get("switches", {}) for row in rows]
        for name in _differing(switches):
            for row, own in zip(rows, switches, strict=True):
                if name in own and name not in (results[row].experiment or Experiment()).env:
                    words[row].append(f"{name}={own[name]}")
    looks = [
        (*map(_settings(result).get, _IN_EVERY_ROW), result.operating_system, *said)
        for result, said in zip(results, words, strict=True)
    ]
    for rows in _groups(looks):
        for subject, values in differing_conditions([results[row] for row in rows]).items():
            for row, value in zip(rows, values, strict=True):
                words[row] += [f"{subject}: {value}"] * (value != ABSENT)
    return ["; ".join(said) for said in words]


def _settings(result: Result) -> dict[str, str]:
    experiment, device = result.experiment or Experiment(), result.device
    settings = {
        "variant that ran alone": experiment.variant,
        "further build options": experiment.options,
        **{f"switch {name}": value or '""' for name, value in result.switches.items()},
        "driver that ran": device
        and f"{device.platform} {device.driver.removeprefix(device.platform).strip()}",
        "device that ran": device and " ".join(dict.fromkeys(filter(None, (device.name, device.board)))),
        "label": result.label,
        "timeout": result.timeout and f"{result.timeout:g} s",
        "set-up confirmed": not result.setup_answers
        and {True: "yes", False: "no", None: None}[result.setup_confirmed],
        **{f"set-up: {condition}": answer for condition, answer in result.setup_answers.items()},
        "built from source": ", ".join(result.from_source),
        "binaries": ", ".join(result.binaries.values()),
    }
    return {subject: str(value) for subject, value in settings.items() if value}


def _recorded_facts(result: Result) -> dict[str, str]:
    """Returns the conditions that an exported program, or an earlier release, may not have recorded."""
    facts = {"driver library": result.driver and result.driver.library, "executor": result.executor}
    return {subject: str(value) for subject, value in facts.items() if value} | host_facts(
        result.machine | {"switches": {}}
    )


def _differing(facts: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    subjects = dict.fromkeys(subject for own in facts for subject in own)
    values = {subject: [own.get(subject, ABSENT) for own in facts] for subject in subjects}
    return {subject: found for subject, found in values.items() if len(set(found)) > 1}


def _groups(keys: Sequence[object]) -> list[list[int]]:
    """Returns the positions of each key that occurs more than once."""
    positions: dict[object, list[int]] = {}
    for position, key in enumerate(keys):
        positions.setdefault(key, []).append(position)
    return [rows for rows in positions.values() if len(rows) > 1]
