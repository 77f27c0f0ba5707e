"""Makes an attempt as compiled C, whose own supervisor holds the clock and writes the record."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from clrepro import processes
from clrepro.export import attempt_program
from clrepro.machine.device import Device
from clrepro.plan.check import Run, Spec
from clrepro.plan.variant_values import reference_variants
from clrepro.results import out_of_order
from clrepro.results.json_object import Json
from clrepro.results.machine_trouble import machine_trouble
from clrepro.results.record import Ending, Record
from clrepro.run.options import Options
from clrepro.run.supervisor import Interrupted, WorkerFault, describe_place
from clrepro.scratch import scratch_folder
from clrepro.worker import embedded
from clrepro.worker.protocol import Job

_SECONDS_TO_END = 10


class NativeExecutor:
    """Builds and runs the attempts of one spec. Attempts of the same job share their executable."""

    def __init__(self, spec: Spec, options: Options, scratch: Path) -> None:
        self._spec, self._options, self._folder = spec, options, scratch / "native"
        self._folder.mkdir(exist_ok=True)
        self._files = attempt_program.FilesInFolder(spec.paths, self._folder)
        self._built: tuple[Run, Job, Device] | None = None
        self._executable = self._folder / ("repro.exe" if sys.platform == "win32" else "repro")

    def build(self, run: Run, job: Job, device: Device, library: str | None) -> None:
        """Makes the executable for a job. Raises InputError without a working compiler."""
        if self._built == (run, job, device):
            return
        recordings = [(key, run, path) for key, path in job.record.items()]
        for variant, keys in reference_variants(job.plan).items():
            recordings += [(key, variant, job.references[key]) for key in keys & job.references.keys()]
        lines = attempt_program.steps_source(
            job.plan, run, self._spec.runs[run], self._files, job.record, job.unchecked
        )
        lines += attempt_program.job_source(
            device,
            library,
            recordings,
            timeout=float(self._options.timeout or 0),
            keeps_whole_output=bool(self._options.keeper),
            processor=embedded.stand_in_processor(device.library),
            processor_word=embedded.PROCESSOR_WORD,
        )
        self._built = None
        attempt_program.build(lines, self._executable)
        self._built = run, job, device

    def run(self, env: Mapping[str, str], output_folder: Path | None = None) -> Record:
        """Makes one attempt of the job that was built last. Its whole output goes to `output_folder`."""
        assert self._built
        _, job, device = self._built
        with scratch_folder() as scratch:
            reply = self._supervise(job, scratch, env)
            if output_folder and "record" in reply:
                for name in ("stdout", "stderr"):
                    shutil.copyfile(scratch / name, output_folder / f"{name}.txt")
        if "record" not in reply:
            return Record(Ending.UNJUDGED, reason=reply["reason"])
        record, earlier, stall = (_record(reply.get(key)) for key in ("record", "earlier", "stall"))
        assert record
        record = replace(
            record,
            position=reply.get("stopped_at", record.position),
            earlier=earlier,
            stall=stall,
            stacks_note=reply.get("stacks_note"),
            may_have_reset_gpu=reply["may_have_reset_gpu"],
        )
        record = out_of_order.excused(record, job.plan, device)
        return replace(record, trouble=machine_trouble(job.plan, record, reply.get("memory_left")))

    def _supervise(self, job: Job, scratch: Path, env: Mapping[str, str]) -> Json:
        command, pipe = [str(self._executable), str(scratch)], subprocess.PIPE
        place, on_wait = None, self._options.on_wait
        with processes.running(
            command,
            cwd=job.folder,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
        ) as process:
            assert process.stdout and process.stderr
            try:
                for reply in map(json.loads, process.stdout):
                    if "waiting" not in reply:
                        return dict(reply)
                    position, seconds, timeout = reply["waiting"]
                    place = describe_place(job.plan, position)
                    on_wait(f"waiting in {place}: {seconds} of {timeout:g} s")
            except KeyboardInterrupt:
                raise Interrupted(f"interrupted in {place or 'the compiled steps'}") from None
            finally:
                if place:
                    on_wait(None)
                _let_end(process)
            message = process.stderr.read().decode(errors="replace").strip()
        if message.startswith("error: "):  # such as a full disk
            return {"reason": message.removeprefix("error: ")}
        raise WorkerFault(f"the compiled steps ended with status {process.returncode}:\n{message}")


def _let_end(process: subprocess.Popen[bytes]) -> None:
    """Has the supervisor end its worker and what that started, which are in a process group of their own."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_END)


def _record(content: Json | None) -> Record | None:
    if content is None:
        return None
    position, name = content.pop("unfilled", (None, None))
    return replace(Record.from_json(content), unfilled_position=position, unfilled_name=name)
