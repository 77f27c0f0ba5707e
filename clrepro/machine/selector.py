"""Chooses among devices by a spec's `device` and `requires`, and says why the others were passed over."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from clrepro.machine.device import ABILITIES, Device, version_of
from clrepro.value_class import value_class

Selector = Mapping[str, Any]

# A word, with the dot that ties it to a number before it, and the sign and word that follow it.
_WORD = re.compile(r"((?:(?<=[0-9])\.(?=[0-9]))?[^\W_]+)(?=([+-]?)([^\W_]?))")


def has_words(text: str, wanted: str) -> bool:
    """Tells whether `wanted` is a run of whole words or numbers in `text`, in any case."""
    words, needle = _WORD.findall(text.casefold()), _WORD.findall(wanted.casefold())
    return bool(needle) and any(
        all(
            # A sign belongs to the word in `xnack+`, but only joins two in `pthread-skylake`.
            word == wanted_word and (not wanted_sign or joined or sign == wanted_sign)
            for (word, sign, _), (wanted_word, wanted_sign, joined) in zip(words[at:], needle, strict=False)
        )
        for at in range(len(words) - len(needle) + 1)
    )


def mismatch(selector: Selector, device: Device) -> str | None:
    """Returns why the selector does not accept the device, or None if it does."""
    fields = {
        "platform": (device.platform, device.platform_vendor),
        "name": (device.name, device.board),
        "driver": (device.driver,),
    }
    reasons = [
        f"its {key} is not '{selector[key]}'"
        for key, texts in fields.items()
        if key in selector and not any(has_words(text, selector[key]) for text in texts)
    ]
    if selector.get("type", "any") not in ("any", device.type):
        reasons.append(f"its type is {device.type}, not {selector['type']}")
    return "; ".join(reasons) or None


def unmet_requirements(
    requires: Mapping[str, Any], device: Device, installed: Sequence[Device]
) -> str | None:
    """Returns what `requires` asks for that the device or its machine lacks, or None."""
    lacking = [name for name in requires.get("extensions", ()) if name not in device.extensions]
    if version_of(device.version) < version_of(requires.get("opencl", "")):
        lacking.append(f"OpenCL {requires['opencl']} (it has '{device.version}')")
    # OpenCL C 3.0 does not include 2.0, so a listed version stands for itself alone.
    wanted_c = version_of(requires.get("opencl_c", ""))
    if version_of(device.c_version) < wanted_c and wanted_c not in map(version_of, device.c_versions):
        listed = f" and lists {', '.join(device.c_versions)}" if device.c_versions else ""
        lacking.append(f"OpenCL C {requires['opencl_c']} (it has '{device.c_version}'{listed})")
    if device.work_group_size < requires.get("work_group_size", 0):
        lacking.append(f"work-groups of {requires['work_group_size']} (it allows {device.work_group_size})")
    for key, what, allowed in (
        ("local_memory", "local memory", device.local_memory),
        ("allocation", "allocations", device.allocation),
    ):
        if allowed < requires.get(key, 0):
            lacking.append(f"{what} of {requires[key]} bytes (it allows {allowed})")
    if "svm" in requires and f"svm_{requires['svm']}" not in device.abilities:
        lacking.append(ABILITIES[f"svm_{requires['svm']}"])
    if requires.get("images") and "images" not in device.abilities:
        lacking.append(ABILITIES["images"])
    others = requires.get("devices", ())
    if not _can_assign_devices(others, [other for other in installed if other is not device]):
        lacking.append("these devices installed beside it: " + "; ".join(map(describe, others)))
    return "it needs " + ", ".join(lacking) if lacking else None


def _can_assign_devices(selectors: Sequence[Selector], devices: Sequence[Device]) -> bool:
    """Tells whether every selector can be given a different device that it accepts."""
    taken: dict[int, Selector] = {}

    def place(selector: Selector, tried: set[int]) -> bool:
        for at, device in enumerate(devices):
            if at not in tried and mismatch(selector, device) is None:
                tried.add(at)
                if at not in taken or place(taken[at], tried):
                    taken[at] = selector
                    return True
        return False

    return all(place(selector, set()) for selector in selectors)


def describe(selector: Selector) -> str:
    return ", ".join(f"{key}={value}" for key, value in selector.items()) or "any"


@value_class
class Selection:
    accepted: list[Device]  # the one to use comes first
    passed_over: list[tuple[Device, str]]


def select(selector: Selector, requires: Mapping[str, Any], installed: Sequence[Device]) -> Selection:
    """Sorts the installed devices into those that suit the spec, GPUs first, and those that do not."""
    reasons = [mismatch(selector, device) for device in installed]
    if "index" in selector:
        # Counted before `requires`, so that an unmet need never moves the index to another device.
        matches = [at for at, reason in enumerate(reasons) if reason is None]
        for index, at in enumerate(matches):
            if index != selector["index"]:
                reasons[at] = f"it is match {index}, and the index is {selector['index']}"
    with_reasons = [
        (device, reason or unmet_requirements(requires, device, installed))
        for device, reason in zip(installed, reasons, strict=True)
    ]
    accepted = [device for device, reason in with_reasons if reason is None]
    return Selection(
        accepted=sorted(accepted, key=lambda device: device.type != "gpu"),
        passed_over=[(device, reason) for device, reason in with_reasons if reason is not None],
    )
