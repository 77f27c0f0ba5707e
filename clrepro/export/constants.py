"""Spells clrepro's own limits, names, messages and privacy rules as C, for the runtime to use."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from string import Formatter

from clrepro import limits, processes
from clrepro.data import compare
from clrepro.export.c_text import real, string, strings
from clrepro.machine import privacy, release
from clrepro.machine.switches import DRIVER_SWITCHES, RECORDED_SWITCHES
from clrepro.machine.tdr import TDR_DEFAULTS, TDR_KEY
from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import BUILDS, LAUNCHES
from clrepro.plan.lowering import DEFAULT_TIMEOUT
from clrepro.plan.ops import POISON
from clrepro.results import machine_trouble, messages, out_of_order, supervision
from clrepro.results.driver_caches import CACHES_OFF
from clrepro.results.failure import EXIT_STEP
from clrepro.results.record import EXIT, Ending, ThreadState
from clrepro.results.setup_words import ANSWER_WORDS, SETUP_QUESTION
from clrepro.results.verdict import EXIT_STATUSES, Symptom, Verdict
from clrepro.version import FORMAT

STEP_NAME_BYTES = 60_000  # of one step's names, which the worker notes in shared memory


def constant_definitions() -> dict[str, str]:
    """Returns what follows `#define REPRO_<name>` for each name: any parameters, and the value."""
    caches_off = (f"{{{string(name)}, {string(value)}}}" for name, value in CACHES_OFF.items())
    values = {
        "FORMAT": string(str(FORMAT)),
        "LOOP_DEPTH": limits.LOOP_DEPTH,
        "THREADS": limits.THREADS,
        "MEASUREMENTS": limits.MEASUREMENTS,
        "EXTRA_CALL_SECONDS": real(supervision.EXTRA_CALL_SECONDS),
        "LATE_CALL_SECONDS": real(supervision.LATE_CALL_SECONDS),
        "SPINNING_SECONDS": real(supervision.SPINNING_SECONDS),
        "TRUSTED_SECONDS": real(supervision.TRUSTED_SECONDS),
        "SLOW_RUNS": supervision.SLOW_RUNS,
        "MOST_TIMED_RUNS": supervision.MOST_TIMED_RUNS,
        "MARGIN_OF_ROUNDS": real(supervision.MARGIN_OF_ROUNDS),
        "MARGIN_OF_FEW_ROUNDS": real(supervision.MARGIN_OF_FEW_ROUNDS),
        "OUTPUT_BYTES": limits.OUTPUT_BYTES,
        "JSON_BYTES": limits.JSON_BYTES,
        "STEP_NAME_BYTES": STEP_NAME_BYTES,
        "FIRST_DIFFERENCES": compare.MOST_DIFFERENCES,
        "MAP_CELLS": compare.MAP_CELLS,
        "POISON": POISON,
        "EXIT": f"({EXIT})",
        "EXIT_STEP": string(EXIT_STEP),
        "DEFAULT_TIMEOUT": real(DEFAULT_TIMEOUT),
        "DISCOVERY_SECONDS": real(supervision.DISCOVERY_SECONDS),
        "HOST_SECONDS": real(supervision.HOST_SECONDS),
        "BUILD_LOG_SECONDS": real(supervision.BUILD_LOG_SECONDS),
        "SIGNALS_FROM_OUTSIDE": strings(sorted(supervision.SIGNALS_FROM_OUTSIDE)),
        "COMPILER_SECONDS": real(supervision.COMPILER_SECONDS),
        "COMPILER_LIBRARIES": strings(supervision.COMPILER_LIBRARIES),
        "SUPPORT_LIBRARIES": strings(supervision.SUPPORT_LIBRARIES),
        "LOCKING_FUNCTIONS": strings(supervision.LOCKING_FUNCTIONS),
        "WAITING_FRAMES": supervision.WAITING_FRAMES,
        "KERNEL_FUNCTION_PREFIX": string(supervision.KERNEL_FUNCTION_PREFIX),
        "SAMPLES": supervision.SAMPLES,
        "DECISIVE_SAMPLES": supervision.DECISIVE_SAMPLES,
        "COMPILER_DISK_BYTES": machine_trouble.COMPILER_DISK_BYTES,
        "MEMORY_MARGIN_BYTES": machine_trouble.MEMORY_MARGIN_BYTES,
        "FULL_DISK_TEXTS": strings(machine_trouble.FULL_DISK_TEXTS),
        "FILE_SIZE_TEXTS": strings(machine_trouble.FILE_SIZE_TEXTS),
        "MEMORY_TEXTS": strings(machine_trouble.MEMORY_TEXTS),
        "RESOURCE_CODES": f"{{{', '.join(map(error_name, machine_trouble.RESOURCE_CODES))}}}",
        "CACHES_OFF": f"{{{', '.join(caches_off)}}}",
        "BUILDS": strings(sorted(BUILDS)),
        "LAUNCHES": strings(sorted(LAUNCHES)),
        "DRIVER_SWITCHES": strings(sorted(DRIVER_SWITCHES)),
        "RECORDED_SWITCHES": strings(sorted(RECORDED_SWITCHES)),
        "QUEUE_CREATIONS": strings(out_of_order.QUEUE_CREATIONS),
        "QUEUE_REFUSALS": strings(out_of_order.REFUSING_ERRORS),
        "TDR_KEY": string(TDR_KEY),
        "TDR_NAMES": strings(TDR_DEFAULTS),
        "TDR_DEFAULTS": f"{{{', '.join(map(str, TDR_DEFAULTS.values()))}}}",
        "SHARE_OF_TDR_DELAY": real(supervision.SHARE_OF_TDR_DELAY),
        **{f"SYMPTOM_{symptom.name}": string(symptom) for symptom in Symptom},
        **{f"WORDS_FOR_{answer.name}": strings(words) for answer, words in ANSWER_WORDS.items()},
        "AMD_VENDOR": string(release.AMD_VENDOR),
        "AMD_LIBRARY": string(release.AMD_LIBRARY),
        "UNNAMED_EDITION": string(release.UNNAMED_EDITION),
        "SLASH": string(privacy.SLASH),
        "ORDINARY_WORDS": strings(privacy.ORDINARY_WORDS),
        "ORDINARY_NAME": string(privacy.ORDINARY_NAME),
        "OWN_HOME_RULES": _rule_list(privacy.OWN_HOME_RULES),
        "GENERAL_RULES": _rule_list(privacy.GENERAL_RULES),
        "LOGIN_RULES": _rule_list(privacy.LOGIN_RULES),
        "DISTINCTIVE_NAME_RULES": _rule_list(privacy.DISTINCTIVE_NAME_RULES),
        "ORDINARY_NAME_RULES": _rule_list(privacy.ORDINARY_NAME_RULES),
    }
    exceptions = (
        f"X({status:#x}, {string(signal)})"
        for signal, statuses in processes.WINDOWS_EXCEPTIONS.items()
        for status in statuses
    )
    templates = {name: text for name, text in vars(messages).items() if name.isupper()}
    templates["SETUP_QUESTION"] = SETUP_QUESTION
    return (
        {name: f" {value}" for name, value in values.items()}
        | {"WINDOWS_EXCEPTIONS": f"(X) {' '.join(exceptions)}"}
        | {name: _message_macro(template) for name, template in templates.items()}
    )


def enum_definitions() -> Iterator[str]:
    """Yields the lines that define the verdicts, the endings and the states of threads, in Python's order."""
    yield from _enum("verdict", Verdict)
    statuses = ", ".join(str(EXIT_STATUSES[verdict]) for verdict in Verdict)
    yield f"static const int repro_exit_statuses[] = {{{statuses}}};"
    yield from _enum("ending", Ending)
    yield from _enum("thread_state", ThreadState)


def _enum(name: str, members: type[StrEnum]) -> Iterator[str]:
    constants = (f"REPRO_{name.upper()}_{member}" for member in (*members.__members__, "COUNT"))
    yield f"typedef enum {{ {', '.join(constants)} }} repro_{name};"
    yield f"static const char *const repro_{name}_names[] = {{{', '.join(map(string, members))}}};"


def _rule_list(rules: Iterable[privacy.Rule]) -> str:
    return strings(part for rule in rules for part in rule)


def _message_macro(template: str) -> str:
    """Returns a macro that takes the template's fields as strings, in alphabetical order."""
    pieces = [(text, field) for text, field, _, _ in Formatter().parse(template)]
    fields = [field for _, field in pieces if field]
    if not fields:
        return f" {string(template.format())}"
    pattern = "".join(text.replace("%", "%%") + "%s" * bool(field) for text, field in pieces)
    return f"({', '.join(sorted(set(fields)))}) repro_format({string(pattern)}, {', '.join(fields)})"
