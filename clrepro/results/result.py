"""The result of one replay on one device, as `schemas/result.schema.json` describes it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, field
from enum import StrEnum
from typing import ClassVar, Self

from clrepro.machine.device import Device
from clrepro.results.checked import Checked
from clrepro.results.failure import Failure
from clrepro.results.json_object import NOT_IN_JSON, Json, JsonObject, json_dataclass
from clrepro.results.measurement import Measurement
from clrepro.results.sanitizer import SanitizerReport
from clrepro.results.verdict import Verdict
from clrepro.version import FORMAT


@json_dataclass
class DeviceFacts(JsonObject):
    """What a result says of the device that ran it."""

    platform: str
    name: str
    driver: str
    platform_vendor: str | None = None
    platform_version: str | None = None
    vendor: str | None = None
    version: str | None = None
    type: str | None = None
    board: str = ""

    @classmethod
    def of(cls, device: Device) -> Self:
        return cls(
            platform=device.platform,
            name=device.name,
            driver=device.driver,
            platform_vendor=device.platform_vendor,
            platform_version=device.platform_version,
            vendor=device.vendor,
            version=device.version,
            type=device.type,
            board=device.board,
        )


class Executor(StrEnum):
    """What made the calls."""

    PYTHON = "python"  # replay's own worker
    NATIVE = "native"  # C that replay compiled
    EXPORTED = "exported"  # an exported program


class DriverOrigin(StrEnum):
    LOADER = "loader"  # the system's
    DIRECT = "direct"  # by --driver
    EMBEDDED = "embedded"


@json_dataclass
class DriverFacts(JsonObject):
    """The driver that really ran."""

    loaded: DriverOrigin
    library: str | None = None


@json_dataclass
class PassedOver(JsonObject):
    """A device that was found and not used."""

    device: str
    reason: str


@json_dataclass
class Attempts(JsonObject):
    """How many attempts were made, and how many got each verdict."""

    ALWAYS_WRITTEN = ("total", "reproduced", "different", "passed", "skipped")

    total: int
    reproduced: int = 0  # from here on in the order of `Verdict`
    different: int = 0
    passed: int = 0
    skipped: int = 0

    @classmethod
    def of(cls, counts: Mapping[Verdict, int]) -> Self:
        return cls(sum(counts.values()), *(counts.get(verdict, 0) for verdict in Verdict))

    def count(self, verdict: Verdict) -> int:
        number: int = getattr(self, verdict)
        return number


class SetupAnswer(StrEnum):
    """What the person at the machine said about one condition under `setup`."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


@json_dataclass
class UnfinishedAttempt(JsonObject):
    """An attempt that began and never ended, which is all that a frozen machine leaves behind."""

    attempt: int | None = None  # counted from 1
    variant: str | None = None  # None for the main run


@json_dataclass
class Experiment(JsonObject):
    """How a replay departed from its spec. The verdict of such a replay is never the spec's own."""

    options: str = ""  # added to those of each build
    env: dict[str, str] = field(default_factory=dict)
    variant: str | None = None  # ran alone, in the main run's place

    def __str__(self) -> str:
        """Returns the flags of `replay` that make this experiment, quoted for a POSIX shell."""
        import shlex

        words = ["--variant", self.variant] if self.variant is not None else []
        words += ["--options", self.options] if self.options else []
        return shlex.join(
            [*words, *(word for item in self.env.items() for word in ("--env", "=".join(item)))]
        )


@json_dataclass
class Outcome(JsonObject):
    """How one run went: a variant, or the main run."""

    ALWAYS_WRITTEN: ClassVar[tuple[str, ...]] = ("verdict", "device", "failure", "notes")

    _: KW_ONLY
    verdict: Verdict
    reason: str | None = None  # why it was skipped
    device: DeviceFacts | None = None
    failure: Failure | None = None
    attempts: Attempts | None = None
    checked: Checked | None = None  # what a pass stands on
    notes: tuple[str, ...] = ()
    passed_over: tuple[PassedOver, ...] = ()
    stdout: str = ""  # where no failure holds it
    binaries: dict[str, str] = field(default_factory=dict)  # the file of each program that came from one
    from_source: tuple[str, ...] = ()  # programs whose source stood in for a binary
    setup_confirmed: bool | None = None  # None if the spec has no `setup`
    setup_answers: dict[str, SetupAnswer] = field(default_factory=dict)  # of the conditions that were asked
    passed_without_setup: bool = False  # it was clean where a condition was absent; the verdict is `skipped`
    executor: Executor | None = None
    measurements: tuple[Measurement, ...] = ()  # of the attempt that decided
    control: bool = False
    records: tuple[Json, ...] | None = None  # an exported program's, until `merge` has judged them

    # These are known only to the process that made the run.
    is_pass_withheld: bool = field(default=False, metadata=NOT_IN_JSON)  # for an unconfirmed set-up alone
    is_stdout_cut: bool = field(default=False, metadata=NOT_IN_JSON)
    short_reason: str | None = field(default=None, metadata=NOT_IN_JSON)  # without the devices passed over

    @property
    def attempt_counts(self) -> Attempts:
        """Returns the attempts. A stored result that does not count them stands for one."""
        return self.attempts or Attempts.of({self.verdict: 1})


@json_dataclass
class Result(Outcome):
    """The main run's outcome, with its variants' and with what says where it came from."""

    ALWAYS_WRITTEN = ("clrepro", "bundle", *Outcome.ALWAYS_WRITTEN, "passed_over", "variants")

    _: KW_ONLY
    clrepro: int = FORMAT
    bundle: str
    version: str | None = None  # of the clrepro that judged it
    date: str = ""
    run: str = ""  # a random number that tells this run from others
    experiment: Experiment | None = None
    timeout: float | None = None  # that replaced the spec's
    label: str = ""  # the driver's release name, as people know it
    unfinished: UnfinishedAttempt | None = None  # readers ask `frozen_attempt`
    variants: dict[str, Outcome] = field(default_factory=dict)
    driver: DriverFacts | None = None
    sanitizer: SanitizerReport | None = None
    machine: Json = field(default_factory=dict)  # as `machine.inventory` records it

    @property
    def frozen_attempt(self) -> UnfinishedAttempt | None:
        """Returns the attempt in which the machine may have frozen, if there is one."""
        if self.unfinished:
            return self.unfinished
        # The programs that releases up to 1.1.0 exported say so only in a reason.
        pattern = r"attempt (\d{1,9}) of .* began and never finished: the machine may have frozen"
        for variant, outcome in (*self.variants.items(), (None, self)):
            if found := re.fullmatch(pattern, outcome.reason or ""):
                return UnfinishedAttempt(int(found[1]), variant)
        return None

    @property
    def operating_system(self) -> str:
        return str(self.machine.get("os", {}).get("system", ""))

    @property
    def switches(self) -> dict[str, str]:
        """Returns the driver switches that the run took from its caller's environment or from `--env`."""
        return dict(self.machine.get("switches", {})) | (self.experiment.env if self.experiment else {})


def own_results(results: Iterable[Result]) -> list[Result]:
    """Returns the results that are no experiments. Only these say anything about the spec's bug."""
    return [result for result in results if result.experiment is None]
