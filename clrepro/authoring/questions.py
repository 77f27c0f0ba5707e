"""Asks a driver questions by running small specs in workers, where a hang or a crash does no harm."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from clrepro.errors import InputError
from clrepro.machine.device import Device
from clrepro.machine.selector import Selector, select
from clrepro.plan.check import check_document
from clrepro.plan.ops import Check, Step, walk
from clrepro.report.phrases import what_happened
from clrepro.results.failure import Failure
from clrepro.results.judge import judge, locate
from clrepro.results.record import EXIT
from clrepro.run import device_selection
from clrepro.run.supervisor import NoDevices, WaitCallback
from clrepro.run.working_folder import working_folder
from clrepro.scratch import scratch_folder
from clrepro.spec.files import Files
from clrepro.spec.problems import Document
from clrepro.version import FORMAT
from clrepro.worker.protocol import Job

RECORDED = {"fill": 0}  # as an `expect`: in a step with an id, the memory is recorded and not compared


class QueryFailure(InputError):
    """The driver failed while it was being asked. `step` is where."""

    def __init__(self, device: Device, failure: Failure, step: Step | None) -> None:
        log = (failure.build_log or "").strip() or failure.stderr.strip()
        place = f", at {step.label}" if step and step.where[:1] == ("programs",) else ""
        super().__init__(f"on {device}{place}: {what_happened(failure)}" + (f"\n{log}" if log else ""))
        self.failure = failure


@dataclass(frozen=True)
class DriverQueries:
    """Runs small specs on one driver, to learn what it answers."""

    workers: device_selection.Workers
    env: Mapping[str, str]

    def installed(self) -> list[Device]:
        if self.workers.source.offline:  # the embedded driver is no stand-in for AMD's
            return self.workers.devices(self.env)
        return self.workers.devices_or_embedded(self.env)

    def choose(self, selector: Selector) -> Device:
        selection = select(selector, {}, self.installed())
        if not selection.accepted:
            raise InputError(device_selection.no_device_reason(selector, selection, self.workers))
        return selection.accepted[0]

    def ask(self, device: Device, document: Document, files: Files) -> dict[str, bytes]:
        """Runs a spec's body, and returns what each step with an id recorded."""
        spec = check_document({"clrepro": FORMAT, "title": "A question", **document}, files)
        plan = spec.plan_for(None, device.name)
        if reason := device_selection.missing_abilities(plan, device):
            raise InputError(f"on {device}: {reason}")
        keys = [op.key for _, op in walk(plan.steps) if isinstance(op, Check)]
        with (
            scratch_folder() as scratch,
            working_folder(spec, scratch) as folder,
            self.workers.fresh(self.env) as (worker, installed),
        ):
            same = device_selection.same_device(device, installed)
            if same is None:
                raise InputError(f"{device} is no longer listed")
            paths = {key: str(scratch / str(number)) for number, key in enumerate(keys)}
            record = worker.run(Job(plan, same.position, str(folder), paths, unchecked=frozenset(keys)))
            if record.position != EXIT:  # by then the answers are complete, however badly the driver leaves
                judgement = judge(document, plan, record)
                if judgement.failure:
                    raise QueryFailure(device, judgement.failure, locate(plan, record.position)[0])
                if judgement.reason:
                    raise InputError(f"on {device}: {judgement.reason}")
            return {key: Path(path).read_bytes() for key, path in paths.items() if Path(path).exists()}


@contextmanager
def driver_queries(
    driver: str | None, env: Mapping[str, str], on_wait: WaitCallback, offline: bool = False
) -> Iterator[DriverQueries]:
    """Opens a driver for questions during the block. None stands for the system's loader."""
    with closing(
        device_selection.Workers(replace(device_selection.source_of(driver), offline=offline), on_wait)
    ) as workers:
        try:
            yield DriverQueries(workers, env)
        except NoDevices as failure:
            raise InputError(str(failure)) from None


def info_step(key: str, function: str, size: int, **arguments: object) -> Document:
    """Returns a step that makes a clGet…Info call and records its answer."""
    return {
        "id": key,
        "call": function,
        "args": {**arguments, "param_value": {"count": size, "expect": RECORDED}},
    }
