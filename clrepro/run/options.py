"""How a spec is to be replayed."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from clrepro.errors import InputError
from clrepro.machine.selector import Selector
from clrepro.plan.ops import Check, Plan
from clrepro.results.result import Experiment, SetupAnswer
from clrepro.run.supervisor import WaitCallback
from clrepro.value_class import value_class

if TYPE_CHECKING:
    from clrepro.run.keeper import Keeper


@value_class
class Recording:
    """Has some checks record what they see instead of comparing it."""

    wanted: Callable[[Check], bool]
    file: Callable[[str | None, str], Path]  # from a run's name and a check's key; rounds are appended


@value_class
class Options:
    """The settings of a replay that do not come from the spec."""

    device: Selector | None = None  # replaces the spec's selector
    drivers: tuple[str, ...] = ()  # as --driver takes them
    offline: str | None = None  # one of AMD's offline devices, for which only the builds are made
    all_devices: bool = False
    attempts: int | None = None
    timeout: float | None = None  # replaces every timeout of the spec
    allow_source: bool = False
    allow_env: frozenset[str] = frozenset()
    setup_confirmed: bool = False  # answers yes for every condition
    setup_answers: Mapping[str, SetupAnswer] | None = None
    label: str | None = None
    sanitize: bool = False
    experiment: Experiment | None = None
    keeper: "Keeper | None" = None
    native: bool | None = (
        None  # runs the steps as compiled C, or not unless they must; None lets their length decide
    )
    cold: bool = False  # switches the drivers' caches off whatever the spec has observed
    warm: bool = False  # leaves them on, for a search whose result is confirmed without them
    is_reference: bool = False  # the driver is asked for its values, so Oclgrind may get calls that it has
    recording: Recording | None = None
    change_plan: Callable[[Plan], Plan] | None = None  # for the main run, as when its inputs are perturbed
    on_wait: WaitCallback = lambda _: None
    # What a caller that only wants verdicts can save time on.
    with_machine: bool = True
    with_stacks: bool = True
    with_variants: bool = True  # those that give expected values run regardless
    with_trivial_kernel: bool = True

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise InputError("the timeout is a number of seconds above 0")
        if self.attempts is not None and self.attempts < 1:
            raise InputError("there must be at least 1 attempt")
