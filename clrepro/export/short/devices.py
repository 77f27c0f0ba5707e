"""Prints how a short file picks its device, and which of a run's plans that device gets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clrepro.export.c_text import braced, integer, string
from clrepro.export.choices import ANY_DEVICE, Choice, choices, plan_key
from clrepro.machine.device import ABILITIES, version_of
from clrepro.machine.likeness import Likeness
from clrepro.machine.selector import Selector, describe
from clrepro.opencl.extensions import EXTENSION_ABILITIES
from clrepro.plan.check import Run, Spec
from clrepro.plan.ops import Plan
from clrepro.plan.programs import NoBinary
from clrepro.results import out_of_order
from clrepro.spec.problems import Document, as_list

FIND_PLATFORM = "clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);"
_SELECTOR_QUERIES = {
    "platform": ("CL_PLATFORM_NAME", "CL_PLATFORM_VENDOR"),
    "name": ("CL_DEVICE_NAME", "CL_DEVICE_BOARD_NAME_AMD"),
    "driver": ("CL_DRIVER_VERSION",),
}
_SIZE_QUERIES = {
    "work_group_size": "CL_DEVICE_MAX_WORK_GROUP_SIZE",
    "local_memory": "CL_DEVICE_LOCAL_MEM_SIZE",
    "allocation": "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
}
_SVM = "info_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_"
_ABILITY_TESTS = {
    **{
        kind: f"info_number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_{kind.upper()}"
        for kind in ("gpu", "cpu", "accelerator")
    },
    "compiler": "info_number(CL_DEVICE_COMPILER_AVAILABLE)",
    "images": "info_number(CL_DEVICE_IMAGE_SUPPORT)",
    "il": 'strstr(info_text(CL_DEVICE_IL_VERSION), "SPIR-V")',
    "pipes": "info_number(CL_DEVICE_PIPE_MAX_PACKET_SIZE)",
    "svm_coarse": _SVM + "COARSE_GRAIN_BUFFER",
    "svm_fine": _SVM + "FINE_GRAIN_BUFFER",
    "svm_system": _SVM + "FINE_GRAIN_SYSTEM",
    "svm_atomics": _SVM + "ATOMICS",
}


class Branch(NamedTuple):
    """What a run does on the devices that meet a condition. The last branch has none."""

    condition: str
    plan: Plan | None
    refusal: str = ""


def skip(reason: str) -> str:
    """Returns the statement that ends the program without a verdict."""
    return f"SKIP({string(reason.replace('%', '%%') + chr(10))});"


def selection(document: Document) -> list[str]:
    """Returns the statements that set `device`: to the one whose number is given, or the first that suits."""
    lines = [
        "cl_platform_id platforms[16];",
        "cl_device_id devices[256];",
        "cl_uint platform_count = 0, device_count = 0, found, chosen = argc > 1 ? atoi(argv[1]) : 0;",
        "clGetPlatformIDs(16, platforms, &platform_count);",
        "for (cl_uint i = 0; i < platform_count; i++)",
        "    if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 16, devices + device_count, &found))",
        "        device_count += found < 16 ? found : 16;",
    ]
    selector, captured_on = document.get("device", {}), document.get("captured_on", {})
    tests = list(_selector_tests(selector))
    is_preference = bool(captured_on) and not tests
    if is_preference:
        tests = [_is_exactly("CL_DEVICE_NAME", captured_on["name"])]
    if tests:
        body = [f"device = devices[{'i' if is_preference else 'chosen'}];", FIND_PLATFORM]
        if is_preference:
            body += [f"if ({tests[0]}) chosen = i;"]
            lines += braced("for (cl_uint i = device_count; argc == 1 && i--;)", body)
        else:
            lines += ["int matches = 0;"] * ("index" in selector)
            body += [f"if ({' && '.join(tests)}) break;"]
            lines += braced("for (; argc == 1 && chosen < device_count; chosen++)", body)
    wanted = f" ({describe(selector)}); give a number to use another" if tests and not is_preference else ""
    return [
        *lines,
        f"if (chosen >= device_count) {skip('there is no such device' + wanted)}",
        'char device_name[1024] = "";',
        "clGetDeviceInfo(device = devices[chosen], CL_DEVICE_NAME, sizeof device_name, device_name, NULL);",
        'fprintf(stderr, "device %u (of 0 to %u): %s\\n", chosen, device_count - 1, device_name);',
    ]


def platform_selection() -> list[str]:
    """Returns the statements that set `platform` alone, for a run that must be the first to list devices."""
    return [
        "cl_platform_id platforms[16];",
        "cl_uint platform_count = 0, chosen = argc > 1 ? atoi(argv[1]) : 0;",
        "clGetPlatformIDs(16, platforms, &platform_count);",
        f"if (chosen >= platform_count || chosen >= 16) {skip('there is no such platform')}",
        "platform = platforms[chosen];",
        'fprintf(stderr, "platform %u (of 0 to %u)\\n", chosen, platform_count - 1);',
    ]


def _selector_tests(selector: Selector) -> Iterator[str]:
    for key, queries in _SELECTOR_QUERIES.items():
        if key in selector:
            text = str(selector[key])
            words = string(" " + " ".join(re.findall(r"(?:[^\W_]|(?<=[0-9])\.)+", text)).lower())
            yield _any_of([f"has_words({query}, {words})" for query in queries])
            for feature in re.findall(r"\w+[+-](?!\w)", text.lower()):
                yield f"strstr(info_lower({queries[0]}), {string(feature)})"
    if selector.get("type", "any") != "any":
        yield f"({_ABILITY_TESTS[selector['type']]})"
    if "index" in selector:
        yield f"matches++ == {min(int(selector['index']), 2**31 - 1)}"


def _any_of(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"


def _is_exactly(query: str, text: str) -> str:
    return f"!strcmp(info_text({query}), {string(f' {text} ')})"


def requirements(document: Document, plan: Plan) -> list[str]:
    """Returns the statements that end the program on a device which lacks something that the run needs."""
    requires = document.get("requires", {})
    tests = {
        name: f"has_extension({string(f' {name} ')})" for name in as_list(requires.get("extensions", []))
    }
    if "opencl" in requires:
        version = "{}.{}".format(*version_of(requires["opencl"]))
        tests[f"OpenCL {version}"] = f'atof(info_text(CL_DEVICE_VERSION) + strlen(" OpenCL")) >= {version}'
    if "opencl_c" in requires:
        major, minor = version_of(requires["opencl_c"])
        stated = f'atof(info_text(CL_DEVICE_OPENCL_C_VERSION) + strlen(" OpenCL C")) >= {major}.{minor}'
        tests[f"OpenCL C {major}.{minor}"] = stated + f" || lists_opencl_c({major}, {minor})" * (major > 1)
    for key, query in _SIZE_QUERIES.items():
        if requires.get(key):
            least = integer(min(int(requires[key]), 2**64 - 1))
            tests[f"a {query} of {least}"] = f"info_number({query}) >= {least}"
    abilities = {*plan.needs, *["images"] * bool(requires.get("images"))} - {out_of_order.ABILITY}
    for ability in sorted(abilities | ({f"svm_{requires['svm']}"} if "svm" in requires else set())):
        tests[ABILITIES[ability]] = _ABILITY_TESTS.get(ability) or " || ".join(
            f"(has_extension({string(f' {extension} ')})"
            + f" && info_number({query}) & {bits}" * bool(bits)
            + ")"
            for name, extension, query, bits in EXTENSION_ABILITIES
            if name == ability
        )
    return [f"if (!({test})) {skip('this needs ' + what)}" for what, test in tests.items()]


def branches(spec: Spec, run: Run) -> list[Branch]:
    """Returns what the run does on which devices. There is one branch unless binaries tell devices apart."""
    is_capture = "captured_on" in spec.runs[run]
    found = _capture_branches(spec, run) if is_capture else list(map(_branch, choices(spec, run)))
    merged = [found.pop()]
    for branch in reversed(found):
        if _outcome(branch) != _outcome(merged[0]):
            merged.insert(0, branch)
        elif merged[0].condition:
            merged[0] = branch._replace(condition=f"({branch.condition}) || ({merged[0].condition})")
    return merged


def _outcome(branch: Branch) -> object:
    return plan_key(branch.plan) if branch.plan else None


def _branch(choice: Choice) -> Branch:
    tests = []
    if choice.device is not None:
        endings = (" ",) if choice.features is None else (" ", ":")
        names = [string(f" {choice.device.lower()}{ending}") for ending in endings]
        tests.append(_any_of([f"strstr(info_lower(CL_DEVICE_NAME), {name})" for name in names]))
        tests += [
            f"strstr(info_lower(CL_DEVICE_NAME), {string(feature)})" for feature in choice.features or ()
        ]
    return Branch(" && ".join(tests), None if choice.refusal else choice.plan, _refusal(choice.refusal or ""))


def _refusal(reason: str) -> str:
    return (
        reason.replace(f"'{ANY_DEVICE}'", "this device").replace(ANY_DEVICE, "another").partition("; --")[0]
    )


def _capture_branches(spec: Spec, run: Run) -> list[Branch]:
    """Returns a capture's own plan for the driver that it came from, and a portable one for all others."""
    captured_on = spec.runs[run]["captured_on"]
    name, is_device = captured_on["name"], _is_exactly("CL_DEVICE_NAME", captured_on["name"])
    try:
        own = spec.plan_for(run, name, False, Likeness.DRIVER)
    except NoBinary:
        own = spec.plans[run]
    try:
        portable = spec.plan_for(run, ANY_DEVICE, False, Likeness.NONE)
    except NoBinary as refusal:
        return [Branch(is_device, own), Branch("", None, _refusal(str(refusal)))]
    is_driver = _is_exactly("CL_DRIVER_VERSION", captured_on.get("driver", ""))
    return [Branch(f"{is_device} && {is_driver}", own), Branch("", portable)]
