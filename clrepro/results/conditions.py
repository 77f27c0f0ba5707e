"""Says what differs between the conditions under which results were made."""

from collections.abc import Mapping, Sequence

from clrepro.machine.facts import host_facts
from clrepro.results.result import Experiment, Result

_UNSET = "not set"
# Whoever lists results shows these anyway.
_IN_EVERY_ROW = ("device", "driver", "label")


def differing_conditions(results: Sequence[Result]) -> dict[str, list[str]]:
    """Returns each condition on which the results do not all agree, with its value in each of them.

    The likeliest causes of another verdict come first. What some result does not record is not compared.
    """
    return _differing([_settings(result) for result in results]) | _differing_machines(results)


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
                words[row] += [f"{subject}: {value}"] * (value != _UNSET)
    return ["; ".join(said) for said in words]


def _settings(result: Result) -> dict[str, str]:
    experiment, device, driver = result.experiment or Experiment(), result.device, result.driver
    settings = {
        "variant that ran alone": experiment.variant,
        "further build options": experiment.options,
        **{f"switch {name}": value or '""' for name, value in result.switches.items()},
        "driver": device and f"{device.platform} {device.driver.removeprefix(device.platform).strip()}",
        "device": device and " ".join(dict.fromkeys(filter(None, (device.name, device.board)))),
        "label": result.label,
        "driver library": driver and driver.library,
        "timeout": result.timeout and f"{result.timeout:g} s",
        "set-up confirmed": {True: "yes", False: "no", None: None}[result.setup_confirmed],
        "built from source": ", ".join(result.from_source),
        "binaries": ", ".join(result.binaries.values()),
    }
    return {subject: str(value) for subject, value in settings.items() if value}


def _differing_machines(results: Sequence[Result]) -> dict[str, list[str]]:
    """Compares the facts that every result has, since an exported program records fewer."""
    machines = [host_facts(result.machine | {"switches": {}}) for result in results]
    differing = _differing(machines)
    return {
        subject: differing[subject] for subject in differing if all(subject in facts for facts in machines)
    }


def _differing(facts: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    subjects = dict.fromkeys(subject for own in facts for subject in own)
    values = {subject: [own.get(subject, _UNSET) for own in facts] for subject in subjects}
    return {subject: found for subject, found in values.items() if len(set(found)) > 1}


def _groups(keys: Sequence[object]) -> list[list[int]]:
    """Returns the positions of each key that occurs more than once."""
    positions: dict[object, list[int]] = {}
    for position, key in enumerate(keys):
        positions.setdefault(key, []).append(position)
    return [rows for rows in positions.values() if len(rows) > 1]
