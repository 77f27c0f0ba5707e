"""Exports a spec, builds it as the docs say, runs it, and compares it with replay."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from clrepro.bundle.reader import open_bundle
from clrepro.bundle.results import valid_result
from clrepro.export.build import write_folder
from clrepro.export.program import translate
from clrepro.export.results import rejudged
from clrepro.opencl.constants import VALUES
from clrepro.results.result import Result
from clrepro.results.verdict import EXIT_STATUSES
from tests.doubles import tracing
from tests.drivers import need_linker

BUILD = ("-std=c99", "-Wall", "-Werror", "repro.c", "-lOpenCL", "-lm")
# What must not depend on who made the calls.
COMPARED = ("symptom", "step", "call", "label", "position", "rounds", "error", "accepted", "signal", "diff")


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    result: dict | None


@dataclass
class Exported:
    spec: Path
    folder: Path

    def run(self, driver, *arguments, env=None):
        """Runs the program through the system's loader, with `driver` as its only one."""
        vendors = {"OCL_ICD_VENDORS": driver.argument}
        result = self.folder / "repro-result.json"
        result.unlink(missing_ok=True)
        process = subprocess.run(
            [self.folder / "a.out", *arguments],
            cwd=self.folder,
            env=os.environ | driver.env | vendors | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        written = valid_result(json.loads(result.read_bytes()), "result") if result.exists() else None
        if written and written["device"]:
            driver.assert_ran(written)
        return Finished(process.returncode, process.stdout, process.stderr, written)

    def merged(self, result):
        with open_bundle(self.spec) as bundle:
            return valid_result(
                rejudged(bundle.spec, Result.from_json(result), "result").to_json(), "merged result"
            )


def export(spec, folder):
    with open_bundle(spec) as bundle:
        write_folder(translate(bundle.spec), folder)
    subprocess.run([need_linker(), *BUILD], cwd=folder, check=True)
    return Exported(spec, folder)


def comparable_facts(outcome, garbage):
    failure = outcome["failure"] or {}
    if garbage and "diff" in failure:
        failure = failure | {"diff": re.sub(garbage, "garbage", failure["diff"])}
    return {
        "verdict": outcome["verdict"],
        "attempts": outcome["attempts"],
        "device": outcome["device"],
        "failure": {key: failure.get(key) for key in COMPARED} if outcome["verdict"] != "skipped" else None,
        "binaries": outcome.get("binaries") or {},
        "variants": {
            name: comparable_facts(variant, garbage) for name, variant in outcome.get("variants", {}).items()
        },
    }


def _is_look_up(call):
    """The worker looks extension functions up before its first step, and the program at their first call."""
    asks_revision = call.args.get("param_name") == VALUES["CL_DEVICE_EXTENSIONS_WITH_VERSION"]
    return asks_revision or call.function == "clGetExtensionFunctionAddressForPlatform"


def _comparable(call):
    if call.function == "clSetKernelExecInfo":  # its addresses differ from process to process
        call.args.pop("param_value")
    return str(call)


def calls_of(tracer):
    """Returns the traced calls without the trivial kernel, which is new each time and no part of the spec."""
    runs = [[_comparable(call) for call in calls if not _is_look_up(call)] for calls in tracer.runs()]
    return [calls for calls in runs if not any("b'trivial'" in call for call in calls)]


def assert_numbers_are_believed(written, merged):
    """Asserts that each failure lies where the program's number says, without the migration's help."""
    if written["records"] and "position" in (merged["failure"] or {}):
        assert written["records"][0]["position"] == merged["failure"]["position"]
    for name, variant in written.get("variants", {}).items():
        assert_numbers_are_believed(variant, merged["variants"][name])


def without_positions(outcome):
    """Returns an outcome whose records have no operation numbers."""
    records = [{key: record[key] for key in record.keys() - {"position"}} for record in outcome["records"]]
    variants = {name: without_positions(variant) for name, variant in outcome.get("variants", {}).items()}
    return outcome | {"records": records} | ({"variants": variants} if variants else {})


def assert_agrees(program, replay_on, driver, *arguments, faults=(), missing=(), garbage=None, **options):
    """Asserts that the verdicts, the failures and the calls are replay's, and returns the merged result.

    `garbage` is a pattern for the part of a wrong output that differs from process to process.
    """
    export_tracer, replay_tracer = (
        tracing(program.folder, driver, faults=faults, missing=missing) for _ in range(2)
    )
    replayed = replay_on(
        replay_tracer, program.spec, **{"with_stacks": False, "with_trivial_kernel": False} | options
    )
    ran = program.run(export_tracer, *arguments)
    assert ran.status == EXIT_STATUSES[replayed["verdict"]], (ran.stdout, ran.stderr, replayed)
    merged = program.merged(ran.result)
    assert comparable_facts(merged, garbage) == comparable_facts(replayed, garbage)
    assert_numbers_are_believed(ran.result, merged)
    assert program.merged(without_positions(ran.result)) == merged
    assert ran.result["attempts"] == merged["attempts"]
    for name, variant in merged["variants"].items():
        assert ran.result["variants"][name]["verdict"] == variant["verdict"]
    assert calls_of(export_tracer) == calls_of(replay_tracer)
    return merged
