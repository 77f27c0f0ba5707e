"""Runs a spec's sources under Oclgrind, to answer "are you sure that the kernel stays in bounds?"."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clrepro.machine.drivers import NO_OCLGRIND, oclgrind_library
from clrepro.opencl.functions import LAUNCHES
from clrepro.plan.check import Spec
from clrepro.plan.one_thread import in_one_thread
from clrepro.plan.ops import Call, Check, Plan, walk
from clrepro.results.judge import judge
from clrepro.results.record import Ending, Record
from clrepro.results.result import DriverOrigin
from clrepro.results.sanitizer import SanitizerCheck, SanitizerReport, SanitizerStatus
from clrepro.results.verdict import Symptom
from clrepro.run import oclgrind
from clrepro.run.device_selection import missing_abilities
from clrepro.run.options import Options
from clrepro.run.supervisor import DeviceSource, NoDevices, running_worker
from clrepro.worker.protocol import Job

_ENV = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "5000", "OCLGRIND_QUICK": "0"}
_BASIC_CHECKS = (SanitizerCheck.BOUNDS, SanitizerCheck.RACES, SanitizerCheck.BARRIERS)
_LEAST_SECONDS = 30.0  # it interprets kernels, so a spec's own short timeout would not do
_MOST_FINDINGS = 20


class OclgrindRun(NamedTuple):
    report: SanitizerReport
    timed_out: bool = False


class _NotRun(Exception):
    pass


def sanitize(spec: Spec, folder: Path, options: Options) -> SanitizerReport:
    """Runs the spec under Oclgrind with every check that can run. It is `clean` only if every step ran.

    The uninitialised-value check needs unoptimised code, which has accesses that no driver would make. So
    unless that run is clean, the other checks are taken from a second, ordinary run.
    """
    strict = run_oclgrind(spec, folder, options, checks_uninitialised=True).report
    if strict.status == SanitizerStatus.CLEAN or strict.tool is None:
        return strict
    basic = run_oclgrind(spec, folder, options, checks_uninitialised=False).report
    uninitialised = [finding for finding in strict.findings if finding.kind and finding.kind.is_uninitialised]
    if findings := (*basic.findings, *uninitialised)[:_MOST_FINDINGS]:
        basic = replace(basic, status=SanitizerStatus.FINDINGS, findings=findings)
    if SanitizerCheck.UNINITIALISED in strict.checks:
        return replace(basic, checks=(*basic.checks, SanitizerCheck.UNINITIALISED))
    return replace(basic, unchecked={SanitizerCheck.UNINITIALISED.value: strict.reason or ""})


def run_oclgrind(
    spec: Spec,
    folder: Path,
    options: Options,
    checks_uninitialised: bool,
    record: Mapping[str, str] | None = None,
    switches: Mapping[str, str] | None = None,
) -> OclgrindRun:
    """Runs the spec under Oclgrind. `record` has a file for the values of some checks, by their keys.

    With images, the uninitialised-value check needs a run of its own, which does not read their pixels.
    """
    if not (checks_uninitialised and "images" in spec.plans[None].needs):
        return _run_once(spec, folder, options, checks_uninitialised, record, switches)
    run = _run_once(spec, folder, options, False, record, {**(switches or {}), **oclgrind.UNOPTIMISED})
    if run.report.reason:
        return run
    blind = _run_once(spec, folder, options, True, None, oclgrind.WITHOUT_PIXELS)
    uninitialised = [found for found in blind.report.findings if found.kind and found.kind.is_uninitialised]
    findings, reason = (*run.report.findings, *uninitialised)[:_MOST_FINDINGS], blind.report.reason
    status = SanitizerStatus.NOT_RUN if reason else SanitizerStatus.CLEAN
    report = replace(blind.report, status=SanitizerStatus.FINDINGS if findings else status, findings=findings)
    return blind._replace(report=report)


def _run_once(
    spec: Spec,
    folder: Path,
    options: Options,
    checks_uninitialised: bool,
    record: Mapping[str, str] | None,
    switches: Mapping[str, str] | None,
) -> OclgrindRun:
    try:
        plan, library = _from_source(spec), oclgrind_library()
        if library is None:
            raise _NotRun(NO_OCLGRIND)
        env, checks = _ENV | oclgrind.limits_for(plan), list(_BASIC_CHECKS)
        if checks_uninitialised:
            plan = oclgrind.with_host_writes_noted(plan)
            env |= oclgrind.UNINITIALISED_CHECK
            checks.append(SanitizerCheck.UNINITIALISED)
        env |= switches or {}
        with running_worker(DeviceSource(DriverOrigin.DIRECT, library), env, options.on_wait) as worker:
            device, *_ = worker.devices()
            if reason := missing_abilities(plan, device):
                raise _NotRun(f"{reason}, which Oclgrind lacks")
            # A wrong value must not end the run before the later kernels.
            keys = frozenset(op.key for _, op in walk(plan.steps) if isinstance(op, Check))
            job = Job(plan, device.position, str(folder), dict(record or {}), unchecked=keys)
            attempt = worker.run(
                job, options.timeout or max(plan.timeout, _LEAST_SECONDS), is_interpreter=True
            )
    except (_NotRun, NoDevices) as obstacle:
        return OclgrindRun(SanitizerReport(SanitizerStatus.NOT_RUN, reason=str(obstacle)))
    findings = tuple(oclgrind.parse_findings(attempt.stderr)[:_MOST_FINDINGS])
    reason = _why_unfinished(plan, attempt)
    status = SanitizerStatus.NOT_RUN if reason else SanitizerStatus.CLEAN
    report = SanitizerReport(
        SanitizerStatus.FINDINGS if findings else status,
        device.driver,
        reason,
        findings,
        checks=() if reason else tuple(checks),
    )
    return OclgrindRun(report, timed_out=attempt.ending == Ending.HANG)


def _from_source(whole: Spec) -> Plan:
    spec, programs = in_one_thread(whole), {}  # Oclgrind is not safe for threads
    if spec is None:
        raise _NotRun("one thread cannot make the calls of the spec's threads and callbacks")
    for name, program in spec.document.get("programs", {}).items():
        if not program.keys() & {"source", "code", "link"}:
            raise _NotRun(f"program '{name}' has no OpenCL C source")
        programs[name] = {key: value for key, value in program.items() if key != "binary"}
    document = oclgrind.with_plain_queues(spec.document | {"programs": programs})
    plan = spec.plan_of(document)
    if not any(isinstance(op, Call) and op.function in LAUNCHES for _, op in walk(plan.steps)):
        raise _NotRun("the spec launches no kernel")
    return plan


def _why_unfinished(plan: Plan, record: Record) -> str | None:
    if fatal := oclgrind.fatal_error(record.stderr):
        return f"it gave up on a kernel: {fatal}"
    if record.output_cut:
        return "it printed more than is kept"
    if record.ending == Ending.STOPPED:
        return "the run stopped early, at an error that the spec accepts"
    judgement = judge({}, plan, record)
    if not (failure := judgement.failure):
        return judgement.reason
    if failure.symptom == Symptom.HANG:
        return f"step {failure.step} did not finish in {failure.timeout:g} s; --timeout allows more"
    first_error = re.search(r".*error.*", failure.build_log or "")
    detail = first_error[0][:300] if first_error else failure.error or failure.signal
    return f"{failure.symptom} at step {failure.step}" + (f" ({detail})" if detail else "")
