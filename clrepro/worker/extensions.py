"""Looks up extension functions by name, in the form that the device's revision of the extension has."""

from collections.abc import Callable
from typing import Any

from clrepro.machine.device import Device
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Function
from clrepro.results import messages
from clrepro.worker.checks import unjudged
from clrepro.worker.discovery import answer_bytes, name_versions
from clrepro.worker.driver import Driver, bind
from clrepro.worker.memory import holding, word_at


def extension_function(
    driver: Driver, device: Device, handles: tuple[int, int], called: Function
) -> Callable[..., Any] | None:
    """Returns a function that takes the row's parameters, or None if the device lacks it.

    `handles` are those of the platform and the device.
    """
    platform, device_handle = handles
    is_listed = called.extension in device.extensions
    look_up = driver.function(platform, "clGetExtensionFunctionAddressForPlatform") if is_listed else None
    address = look_up(platform, holding(called.name.encode())) if look_up else 0
    added = called.added_parameter
    if not (address and added):
        return bind(called.name, address) if address else None
    ask, query = driver.function(platform, "clGetDeviceInfo"), VALUES["CL_DEVICE_EXTENSIONS_WITH_VERSION"]
    revision = dict(name_versions(answer_bytes(ask, device_handle, query))).get(called.extension or "", 0)
    if revision >= added.since:
        return bind(called.name, address)
    older, position = bind(called.name, address, without=added), called.parameters.index(added)

    def call_older(*arguments: int) -> Any:
        if not revision:
            raise unjudged(messages.REVISION_UNKNOWN.format(function=called.name))
        if arguments[position] and word_at(arguments[position]):
            raise unjudged(messages.PROPERTIES_TOO_NEW.format(function=called.name))
        return older(*arguments[:position], *arguments[position + 1 :])

    return call_older
