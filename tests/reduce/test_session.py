"""Whole reductions, on real drivers."""

import re
import signal
import subprocess
import sys

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.reduce.guards import Guard
from clrepro.reduce.session import reduce
from clrepro.run.options import Options
from tests.doubles import simulated_amd
from tests.drivers import BUNDLES, POCL_FOR_AVX2, ROOT, need_driver
from tests.reduce.haystack import buried


@pytest.fixture(autouse=True)
def _warm_cache(monkeypatch):
    """Spares most builds. The cache hides none of these bugs."""
    monkeypatch.setenv("POCL_KERNEL_CACHE", "1")


def drivers(faulty="pocl-3.1", good="oclgrind"):
    chosen = ["--driver", need_driver(faulty).argument]
    return [*chosen, "--good-driver", need_driver(good).argument] if good else chosen


def document(folder):
    with open_bundle(folder) as bundle:
        return bundle.spec.document


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("bundle", "symptom", "good", "changes"),
    [
        ("uneven-loop", "wrong-result", "oclgrind", {}),
        ("failed-event-wait", "hang", None, {"spread": False, "timeout": 3}),
    ],
)
@pytest.mark.slow
def test_a_bug_comes_out_of_a_thousand_steps(clrepro, replay_on, tmp_path, bundle, symptom, good, changes):
    large, small = buried(bundle, tmp_path / "large", **changes), tmp_path / "small"
    before = contents(large)
    done = clrepro("reduce", large, "-o", small, *drivers(good=good))
    assert done.returncode == 0, done.stderr
    assert contents(large) == before
    assert re.search(r"steps +1,00\d +[1-5]\n", done.stdout)
    assert int(re.search(r"(\d+) replays", done.stdout)[1]) <= 100
    assert ("Left unreduced" in done.stdout) == (good is None)
    assert len(document(small)["steps"]) <= 5 and list(document(small)["programs"]) == ["main"]
    result = replay_on("pocl-3.1", small, with_stacks=False, with_trivial_kernel=False)
    assert (result["verdict"], result["failure"]["symptom"]) == ("reproduced", symptom)
    assert replay_on("oclgrind", small)["verdict"] == "passed"


FED = """
programs: {main: {source: kernel.cl, options: -DUNUSED=1}}
buffers:
  out: {type: int, count: 2}
  other: {type: int, count: 2, data: {fill: 5}}
steps:
  - {repeat: 3, steps: [{copy: other, to: out}]}
  - {kernel: stairs, args: [out, {int: 8}], global: 2, local: 2}
  - {read: out, expect: [10, 20]}
"""


@pytest.fixture
def fed(write_spec):
    return write_spec(FED, {"kernel.cl": (BUNDLES / "uneven-loop/kernel.cl").read_bytes()})


@pytest.mark.slow
def test_only_a_good_driver_lets_producers_go(clrepro, fed, tmp_path):
    alone = clrepro("reduce", fed, "-o", tmp_path / "alone", *drivers(good=None))
    assert "2 step(s) that feed the failing one" in alone.stdout
    assert document(tmp_path / "alone")["steps"] == document(fed)["steps"]
    assert clrepro("reduce", fed, "-o", tmp_path / "helped", *drivers()).returncode == 0
    helped = document(tmp_path / "helped")
    assert [next(iter(step)) for step in helped["steps"]] == ["kernel", "read"]
    assert helped["buffers"] == {"out": {"type": "int", "count": 2, "data": {"fill": 0}}}
    assert helped["programs"] == {"main": {"source": "kernel.cl"}}


def test_the_work_that_feeds_a_crashing_launch_becomes_its_data(write_spec, tmp_path):
    source = (BUNDLES / "long-kernel-name/kernel.cl").read_text()
    large = write_spec(
        f"""
        programs: {{main: {{source: kernel.cl}}}}
        buffers: {{out: {{type: int, count: 2}}, other: {{type: int, data: [5, 6]}}}}
        steps:
          - {{copy: other, to: out}}
          - {{kernel: {re.search("long_n+", source)[0]}, args: [out], global: 1}}
        """,
        {"kernel.cl": source},
    )
    with open_bundle(large) as bundle:
        options = Options(drivers=(need_driver("pocl-3.1").argument,), with_stacks=False)
        summary = reduce(bundle.spec, tmp_path / "small", options)
    assert summary.after["steps"] == 1 and not summary.guards[Guard.GOOD_DRIVER].ran
    assert document(tmp_path / "small")["buffers"] == {"out": {"type": "int", "count": 2, "data": [5, 6]}}


@pytest.mark.slow
def test_queues_that_the_bug_needs_stay_on_a_simulated_driver(clrepro, replay_on, tmp_path):
    amd = simulated_amd(["gfx902"], faults=["four-queue-hang"])
    arguments = "--driver", amd.argument, "--timeout", 3
    done = clrepro("reduce", BUNDLES / "amd-four-queue-hang", "-o", tmp_path, *arguments, env=amd.env)
    assert done.returncode == 0, done.stderr
    assert len(document(tmp_path)["queues"]) == 4
    assert replay_on(simulated_amd(["gfx902"]), tmp_path, with_variants=False)["verdict"] == "passed"


@pytest.mark.slow
def test_a_kernel_shrinks_with_the_output_expected_of_it(clrepro, write_spec, tmp_path):
    faulty = 'printf("%d %d %v8ld\\n", 10, 20, (long8)(1, 2, 3, 4, 5, 6, 7, 8));'
    large = write_spec(
        """
        programs: {main: {source: kernel.cl}}
        steps: [{kernel: say, global: 1}]
        expected: {stdout: "first\\n10 20 1,2,3,4,5,6,7,8\\n"}
        """,
        {"kernel.cl": f'kernel void say(void) {{\nprintf("first\\n");\n{faulty}\n}}\n'},
    )
    done = clrepro("reduce", large, "-o", tmp_path / "small", *drivers(), "--kernels", env=POCL_FOR_AVX2)
    assert done.returncode == 0, done.stderr
    kernel = (tmp_path / "small/kernel.cl").read_text()
    assert faulty in kernel and "first" not in kernel
    assert document(tmp_path / "small")["expected"] == {"stdout": "10 20 1,2,3,4,5,6,7,8\n"}


def test_ctrl_c_keeps_the_best_so_far(replay_on, tmp_path):
    large, small = buried("uneven-loop", tmp_path / "large", count=40), tmp_path / "small"
    command = [sys.executable, "-m", "clrepro", "reduce", large, "-o", small, *drivers()]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "slicing" in line)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate()
    assert process.returncode == 130 and "best spec so far" in printed
    assert len(document(small)["steps"]) == 2
    assert replay_on("pocl-3.1", small, with_trivial_kernel=False)["verdict"] == "reproduced"


@pytest.mark.parametrize(
    ("faulty", "good", "more", "message"),
    [
        ("oclgrind", None, [], "there is no bug to keep: the spec is passed on Oclgrind"),
        ("pocl-3.1", "pocl-3.1", [], "must pass on the good driver"),
        ("pocl-3.1", None, ["--max-time", "1e-9"], "--max-time ran out"),
    ],
)
def test_nothing_is_written_without_a_bug_to_keep(clrepro, fed, tmp_path, faulty, good, more, message):
    done = clrepro("reduce", fed, "-o", tmp_path / "small", *drivers(faulty, good), *more)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "small").exists()


def test_the_input_is_no_place_for_the_output(clrepro, fed):
    assert "is not an empty folder" in clrepro("reduce", fed, "-o", fed).stderr


def test_kernels_need_a_good_driver(clrepro, fed, tmp_path):
    done = clrepro("reduce", fed, "-o", tmp_path / "small", "--kernels")
    assert done.returncode == 2 and "needs --good-driver" in done.stderr


@pytest.mark.slow
def test_arguments_that_were_set_earlier_move_into_the_launch(clrepro, write_spec, tmp_path):
    """As in a capture of pyopencl, which also makes its queues by a call that Oclgrind lacks."""
    large = write_spec(
        """
        programs: {main: {source: kernel.cl}}
        queues: {queue: {with_properties: true}}
        buffers: {out: {type: int, data: [0, 0]}, other: {type: int, data: [0, 0]}}
        steps:
          - {set_arg: stairs, index: 1, value: {int: 8}}
          - {repeat: 2, steps: [{kernel: stairs, args: [other], global: 1, local: 1}]}
          - {set_arg: stairs, index: 0, value: out}
          - {kernel: stairs, global: 2, local: 2}
          - {read: out, expect: [10, 20]}
        end: false
        """,
        {"kernel.cl": (BUNDLES / "uneven-loop/kernel.cl").read_bytes()},
    )
    done = clrepro("reduce", large, "-o", tmp_path / "small", *drivers())
    assert done.returncode == 0 and "under Oclgrind" in done.stdout and "Guard ran: Oclgrind" in done.stdout
    assert "Guard ran: Oclgrind" in clrepro("report", tmp_path / "small").stdout
    small = document(tmp_path / "small")
    assert [step.get("args") for step in small["steps"]] == [["out", {"int": 2}], None]
    assert "end" not in small
