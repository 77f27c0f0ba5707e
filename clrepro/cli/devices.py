import json
from typing import Annotated

import typer

from clrepro.limits import size_text
from clrepro.machine.drivers import driver_library
from clrepro.machine.facts import facts_of, host_facts
from clrepro.machine.inventory import machine_record
from clrepro.terminal import one_line

_ORIGINS = {"embedded": "clrepro's embedded driver, not installed", "option": "from --driver"}


def command(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole machine record, for `diff`.")
    ] = False,
    drivers: Annotated[
        list[str] | None,
        typer.Option("--driver", metavar="PATH", help="Also list an .icd file, a library or `embedded`."),
    ] = None,
) -> None:
    """List this machine's OpenCL platforms and devices."""
    record = machine_record([driver_library(driver) for driver in drivers or ()])
    if as_json:
        print(json.dumps(record, indent=2))
        return
    for platform in record["platforms"]:
        facts = facts_of(platform["info"])
        source = ", ".join(filter(None, (platform.get("library"), _ORIGINS.get(platform["origin"]))))
        print(one_line(f"{facts.get('CL_PLATFORM_NAME', 'Unnamed platform')}{f' ({source})' * bool(source)}"))
        for device in platform["devices"]:
            _print_device(facts_of(device["info"]))
        if not platform["devices"]:
            print("  no devices")
    if not any(platform["devices"] for platform in record["platforms"]):
        print("No OpenCL device was found. Install a driver, or clrepro's `cpu` extra.")
    for problem in record["problems"]:
        print(one_line(f"Problem with {problem.get('library', 'the loader')}: {problem['message']}"))
    print()
    for name, value in host_facts(record | {"problems": []}).items():
        print(one_line(f"{name}: {value}"))


def _print_device(facts: dict[str, str]) -> None:
    memory = facts.get("CL_DEVICE_GLOBAL_MEM_SIZE", "")
    details = {
        "board": facts.get("CL_DEVICE_BOARD_NAME_AMD"),
        "type": facts.get("CL_DEVICE_TYPE"),
        "driver": facts.get("CL_DRIVER_VERSION"),
        "version": facts.get("CL_DEVICE_VERSION"),
        "memory": size_text(int(memory)) if memory.isdecimal() else None,
        "PCI": facts.get("CL_DEVICE_TOPOLOGY_AMD"),
    }
    print(f"  {one_line(facts.get('CL_DEVICE_NAME', 'unnamed device'))}")
    for name, value in details.items():
        if value:
            print(f"    {name + ':':<9}{one_line(value)}")
