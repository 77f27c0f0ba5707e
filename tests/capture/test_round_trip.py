"""Capturing the replay of a bundle gives its plan back."""

import shutil
import sys

import pytest

from clrepro.data.generate import content
from clrepro.plan import ops
from clrepro.plan.check import check
from clrepro.spec.draft import draft_at
from clrepro.spec.writer import write_spec
from tests.doubles import simulated_amd
from tests.drivers import BUNDLES, need_tools_of
from tests.specs.probes import OTHER_BUNDLES

REPLAY = """
import pathlib, sys
from clrepro.plan.check import check
from clrepro.run.options import Options
from clrepro.run.replay import replay
from clrepro.spec.draft import draft_at
spec = check(draft_at(pathlib.Path(sys.argv[1])))
(result,) = replay(spec, Options(with_machine=False, setup_confirmed=True))
sys.exit(result.verdict != "passed")
"""
AMD_DEVICES = {"amd-four-queue-hang": ["gfx902"], "amd-svm-map-two-cards": ["Hawaii", "gfx900"]}


class Calls(list):
    """A plan's calls with its loops unrolled, its objects numbered, and data in place of its memory."""

    def __init__(self, plan, folder):
        self.folder, self.numbers = folder, {}
        self.values = {"platform": "platform", "device": "device"}
        self.checked = []
        self.run([*plan.memory, *(op for step in plan.steps for op in step.ops)])

    def run(self, operations):
        for op in operations:
            match op:
                case ops.Loop():
                    self.run([inner for step in op.steps for inner in step.ops] * op.count)
                case ops.When() if (op.name in self.values) == op.is_set:
                    self.run(op.ops)
                case ops.Unset():
                    del self.values[op.name]
                case ops.Allocate():
                    self.values[op.name] = content(op.data, self.folder) if op.data else op.size
                case ops.Store() if "@read" not in op.target.name:
                    self.append(("store", self.value(op.target), content(op.data, self.folder)))
                case ops.Check() if op.expect:
                    self.checked.append((len(self), op.count * op.type.size))
                case ops.Call():
                    self.append((op.function, *map(self.value, op.args), op.accept))
                    if op.result:
                        self.values[op.result] = f"object {len(self)}"

    def value(self, given):
        match given:
            case ops.Constant():
                return given.value
            case ops.Variable():
                return self.values[given.name], given.offset
            case ops.Array():
                return tuple(map(self.value, given.items))
            case ops.Bytes():
                return given.content
            case ops.Out():
                self.values |= dict.fromkeys(given.names, f"event {len(self)}")
                return "out"
        return given


@pytest.mark.parametrize("name", OTHER_BUNDLES)
def test_the_plan_comes_back(capture, use_driver, tmp_path, name):
    need_tools_of(name)
    is_amd = name.startswith("amd-")
    uses_extension = name.startswith(("usm-", "cmd-"))
    correct = "pocl-6.0" if uses_extension else "oclgrind"
    driver = use_driver(simulated_amd(AMD_DEVICES.get(name, ["gfx900"])) if is_amd else correct)
    folder = shutil.copytree(BUNDLES / name, tmp_path / name)
    main_run = {
        key: value for key, value in draft_at(folder).raw.items() if key not in ("variants", "observed")
    }
    for step in main_run["steps"]:
        if "variant" in step.get("expect", ()):
            del step["expect"]
    write_spec(main_run, folder)

    captured = capture(sys.executable, "-c", REPLAY, folder, verify=False)

    assert captured.device.platform == driver.platform
    original = Calls(check(draft_at(folder)).plan_for(None, captured.device.name), folder)
    again = Calls(captured.spec.plan_for(None, captured.device.name), captured.folder)
    assert again == original
    assert set(again.checked) >= set(original.checked)
    assert uses_extension or not any("call" in step for step in captured.steps)
