"""Puts on disk that an attempt has begun, because a real hang can freeze the whole machine."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from clrepro.machine.device import Device
from clrepro.results import messages
from clrepro.results.privacy import without_private_text
from clrepro.results.result import Attempts, DeviceFacts, Experiment, Result, UnfinishedAttempt
from clrepro.results.verdict import Verdict
from clrepro.version import __version__


def _folder() -> Path:
    return user_state_path("clrepro", appauthor=False) / "begun"


@contextmanager
def marked_attempt(
    bundle: str, device: Device, variant: str | None, experiment: Experiment | None = None
) -> Iterator[None]:
    """Keeps a marker on disk during the block."""
    what = f"on {device}" + (f" (variant '{variant}')" if variant else "")
    content = {
        "what": what,
        "time": time.time(),
        "device": DeviceFacts.of(device).to_json(),
        "variant": variant,
    }
    if experiment:
        content |= {"what": f"{what} with {experiment}", "experiment": experiment.to_json()}
    marker = _folder() / f"{bundle}.{os.getpid()}.{os.urandom(4).hex()}"
    with suppress(OSError):  # a read-only home is no reason not to run
        marker.parent.mkdir(parents=True, exist_ok=True)
        with marker.open("w") as stream:
            json.dump(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()


def frozen_results(bundle: str) -> list[Result]:
    """Returns a result for each attempt at this bundle that was still running when the machine went down."""
    results = []
    for marker in _folder().glob(f"{bundle}.*"):
        import psutil

        with suppress(OSError, ValueError, KeyError):
            content = json.loads(marker.read_bytes())
            if content["time"] >= psutil.boot_time():
                continue
            variant, experiment = content["variant"], content.get("experiment")
            run = "the main run" if variant is None else f"variant '{variant}'"
            result = Result(
                verdict=Verdict.SKIPPED,
                reason=messages.ATTEMPT_UNFINISHED.format(
                    attempt="an attempt", run=run, cause=messages.MAY_HAVE_FROZEN
                ),
                device=without_private_text(DeviceFacts.from_json(content["device"])),
                attempts=Attempts(0),
                unfinished=UnfinishedAttempt(variant=variant),
                experiment=experiment and without_private_text(Experiment.from_json(experiment)),
                bundle=bundle,
                version=__version__,
                date=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(content["time"])),
            )
            results.append(result)
    return results


def unfinished(bundle: str) -> list[str]:
    """Returns a note on each earlier attempt at this bundle that never ended, and removes its marker."""
    found = []
    for marker in _folder().glob(f"{bundle}.*"):
        import psutil

        with suppress(OSError, ValueError, KeyError):
            content = json.loads(marker.read_bytes())
            has_restarted = content["time"] < psutil.boot_time()
            if has_restarted or not psutil.pid_exists(int(marker.name.split(".")[1])):
                marker.unlink()
                when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(content["time"]))
                cause = (
                    "the machine has restarted since, so it may have frozen"
                    if has_restarted
                    else "clrepro was killed"
                )
                found.append(f"An attempt {content['what']} began at {when} and never finished: {cause}.")
    return found
