"""The part of a report about machines: the one that gave the featured result, and the customers'."""

from collections.abc import Iterator

from clrepro.errors import InputError
from clrepro.machine.clinfo_reader import parse_clinfo
from clrepro.machine.facts import host_facts, listing_of
from clrepro.report.blocks import Block, Bullets, Paragraph, code
from clrepro.report.phrases import shortened
from clrepro.results.result import Executor, Result

_EXECUTORS: dict[Executor | None, str] = {
    Executor.PYTHON: "clrepro's Python worker",
    Executor.NATIVE: "clrepro, as compiled C",
    Executor.EXPORTED: "the exported C program",
}


def machine_fields(result: Result) -> dict[str, str]:
    """Returns the facts that vendors' forms ask for, but for the names that the headline gives."""
    device, machine = result.device, result.machine
    installed = [
        platform
        for platform in machine.get("platforms", [])
        if platform.get("origin", "installed") == "installed"
    ]
    others = list(listing_of({"platforms": installed}).devices)
    for listed in others if device else ():
        if device and (listed["CL_DEVICE_NAME"], listed["CL_DRIVER_VERSION"]) == (device.name, device.driver):
            others.remove(listed)
            break
    fields = {
        "Device version": device and device.version,
        "Platform version": device and device.platform_version,
        "Driver library": result.driver and result.driver.library,
        "Other devices installed": "; ".join(map(str, others)),
        **{name[0].upper() + name[1:]: fact for name, fact in host_facts(machine | {"packages": {}}).items()},
        "Driver packages": ", ".join(map(" ".join, machine.get("packages", {}).items())),
        "Run by": _EXECUTORS.get(result.executor),
        "Date": result.date[:10],
    }
    return {name: shortened(value, 1500) for name, value in fields.items() if value}


def customer_devices(name: str, text: str) -> Iterator[Block]:
    try:
        devices = parse_clinfo(text, name).devices
    except InputError:  # someone has put it into an unpacked archive by hand
        yield Paragraph(f"The archive also holds {code(name)}, which cannot be read as clinfo text.")
        return
    yield Paragraph(f"Devices in the customer's clinfo, {code(name)}:")
    yield Bullets([str(device) for device in devices] or ["none"])
