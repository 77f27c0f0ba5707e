import re
import subprocess
from pathlib import Path

import pytest

from clrepro.run.stacks.threads import Frame, StoppedThread, print_threads
from tests.drivers import BUNDLES, need_program


@pytest.mark.slow
@pytest.mark.parametrize("native", [False, True])
def test_a_crash_names_its_functions_and_the_drivers_build(replay_on, native):
    result = replay_on("pocl-3.1", BUNDLES / "long-kernel-name", with_trivial_kernel=False, native=native)
    crashed = result["failure"]["threads"][0]
    functions = crashed["functions"]
    assert (crashed["state"], len(functions)) == ("crashed", len(crashed["stack"]))
    after_abort = functions[functions.index("abort") + 1 :]
    # The third is a static function of a stripped library, which must not get its neighbour's name.
    assert after_abort[:3] == ["pocl_check_kernel_disk_cache", "pocl_check_kernel_dlhandle_cache", ""]
    library = Path(result["driver"]["library"])
    (build_id,) = (value for name, value in crashed["modules"].items() if name.startswith("libpocl.so"))
    path = library if library.is_absolute() else Path("/usr/lib/x86_64-linux-gnu", library)
    assert f"Build ID: {build_id}" in subprocess.check_output(
        [need_program("readelf"), "-n", path], text=True
    )


def test_a_hang_begins_in_the_spinning_kernel(replay_on):
    failure = replay_on("pocl-3.1", BUNDLES / "untaken-return", timeout=1, with_trivial_kernel=False)[
        "failure"
    ]
    spinning, main, *others = failure["threads"]
    assert failure["stack"][0].startswith("tally.so+0x")
    assert (spinning["state"], spinning["functions"][0]) == ("running", "_pocl_kernel_tally_workgroup")
    assert (main["name"], main["state"]) == ("main", "waiting")
    assert all(re.fullmatch(r"thread \d+", other["name"]) and other["state"] == "idle" for other in others)


def test_a_kernel_comes_before_a_spinning_wait_and_a_lock_is_not_idle(capsys):
    print_threads(
        [
            StoppedThread(0, "", [Frame("libc.so.6", 1, "sched_yield")], False, True),
            StoppedThread(1, "pool", [Frame("libc.so.6", 2, "pthread_cond_wait")], False, False),
            StoppedThread(2, "", [Frame("libc.so.6", 3, "pthread_mutex_lock")], False, False),
            StoppedThread(3, "", [Frame("[anonymous]", 4)], False, True),
        ]
    )
    assert re.findall(r'"name": "(.*?)".*"state": "(.*?)"', capsys.readouterr().out) == [
        ("thread 3", "running"),
        ("main", "running"),
        ("thread 2", "waiting"),
        ("pool 1", "idle"),
    ]
