"""The recorder for Linux, as a customer runs it."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from clrepro.capture.recording.journal import open_journal, read_header
from clrepro.capture.recording.recorded import Complaint, Stop
from clrepro.cli.main import status_of

HEADERS = {
    "near.h": "#define NEAR 1",
    "lib dir/outer.h": '#include "deep/../deep/inner.h" // beside it\n#define LATER "later.h"',
    "lib dir/deep/inner.h": '#ifndef INNER\n#define INNER 2\n#include "../outer.h"\n#endif',
    "lib dir/later.h": "",
    "elsewhere/by_option.h": "#define BY_OPTION 3",
    "elsewhere/pasted_4.h": "#define PASTED 4",
    "secret.h": "nothing includes this",
}
INCLUDING = """#include "near.h"
  # include <outer.h>
#include LATER
#define S(x) #x
#define Q(x) S(x)
#include Q(WHERE/by_option.h) /* as hashcat does */
#define NUMBERED(folder, n) Q(folder/pasted_ ## n.h)
#include NUMBERED(WHERE, 4)
kernel void k(global int *out) { *out = NEAR + INNER + BY_OPTION + PASTED; }"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_hung_for(state, seconds):
    """Returns whether a checkpoint, which begins with a journal's header, shows a wait of that length."""
    for checkpoint in state.glob("*/journals/*.checkpoint"):
        header = read_header(checkpoint)
        with open_journal(checkpoint.with_suffix(""), header) as journal:
            is_waiting = any(
                getattr(record, "name", "") == "clWaitForEvents" for _, record in journal.records()
            )
        return is_waiting and any(checkpoint.stat().st_mtime > since + seconds for since, _ in header.waiting)
    return False


def test_it_says_what_it_records_and_what_the_file_holds(customer, replay_on):
    said = customer.run("--", "application", "plain")
    size = (customer.folder / "recording.zip").stat().st_size
    assert said.index("It installs nothing") < said.index("Recording application")
    assert f"Its size is {-(-size // 1000)} KB. It holds the program's kernels and data" in said
    folder, document, recording = customer.read("recording.zip")
    assert document["captured_on"]["driver"].startswith("3.1") and "observed" not in document
    assert recording.machine["platforms"][0]["devices"][0]["info"]["CL_DRIVER_VERSION"].startswith("3.1")
    assert recording.command == ["application"] and not any(customer.state.iterdir())
    assert replay_on("oclgrind", folder)["verdict"] == "passed"


def test_headers_are_saved_however_they_are_named(customer):
    for name, text in HEADERS.items():
        (customer.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (customer.folder / name).write_text(text + "\n" * bool(text))
    (customer.folder / "lib").symlink_to("lib dir")
    customer.use("oclgrind")
    sent = customer.record("application", INCLUDING, f"-I lib -DWHERE={customer.folder}/elsewhere", "build")
    for name in HEADERS:
        (customer.folder / name).unlink()
    folder, document, _ = customer.read(sent)
    copied = sorted((folder / path).read_text().strip() for path in document["files"])
    assert copied == sorted(text for name, text in HEADERS.items() if name != "secret.h")
    with zipfile.ZipFile(sent) as recording:
        assert not any(b"nothing includes" in recording.read(name) for name in recording.namelist())


def test_data_is_compressed_and_the_size_limit_is_kept(customer):
    customer.use("oclgrind")
    whole = customer.record("application", "transfer")
    assert 2**20 < whole.stat().st_size < 1.45 * 2**20  # one quarter is noise, and one has two bits a byte
    assert len(customer.read(whole)[1]["steps"]) == 4
    said = customer.run("--max-size", "2.5", "--output", "cut.zip", "application", "transfer")
    assert "reached its size limit of 2.5 MB" in said
    _, document, _ = customer.read("cut.zip")
    assert len(document["steps"]) == 2 and "stops early" in " ".join(document["caveats"])


def test_a_crash_in_a_launchers_child_has_its_stacks(customer):
    folder, document, _ = customer.read(customer.record("sh", "-c", "portable crash; exit $?"))
    assert document["observed"] == {"symptom": "crash", "signal": "SIGSEGV"}
    assert re.search(r"\(crashed\):\n.*twice", (folder / "recorded-stacks.txt").read_text())


def test_it_stands_in_for_a_loader_without_layers(customer, programs):
    listing = subprocess.check_output(["ldd", programs / "portable"], text=True)
    real = Path(re.search(r"libOpenCL\.so\.1 => (\S+)", listing)[1])
    (customer.folder / real.name).write_bytes(real.read_bytes().replace(b"OPENCL_LAYERS", b"NOTHING_KNOWN"))
    customer.env["LD_LIBRARY_PATH"] = str(customer.folder)
    for command in (["portable", "sums"], ["sh", "-c", "portable sums &"]):
        folder, _, _ = customer.read(customer.record(*command))
        assert (folder / "expected/values.bin").read_bytes()[::4] == bytes([2, 4, 6, 8])


def test_at_a_terminal_it_asks_for_the_program_and_takes_it_hangs_now(customer, programs):
    keyboard, terminal = pty.openpty()
    with customer.start(stdin=terminal, stderr=terminal) as process:
        os.write(keyboard, f"'{programs}/failed_event' \n\n".encode())
        wait_until(lambda: has_hung_for(customer.state, 0))
        process.send_signal(signal.SIGINT)
        os.write(keyboard, b"1\n")
        assert process.wait(60) == 0
    assert b"It hangs now" in os.read(keyboard, 10_000)
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    folder, document, recording = customer.read("recording.zip")
    assert (recording.complaint, document["observed"]["symptom"]) == (Complaint.HANG, "hang")
    assert re.search(r"(?s)main \(waiting\):.*libpocl", (folder / "recorded-stacks.txt").read_text())


def test_a_killed_recorder_and_a_frozen_machine_lose_nothing(customer):
    disk = customer.folder / "disk"  # what a freeze would leave, without the links to the user's caches
    with customer.start("--output", "sent.zip", "failed_event") as process:
        wait_until(lambda: has_hung_for(customer.state, 2.1))
        shutil.copytree(customer.state, disk, ignore=shutil.ignore_patterns("*.new", "cache"))
        process.kill()
    wait_until((customer.folder / "sent.zip").exists)
    assert "what it had until then was saved" in customer.run()
    shutil.copytree(disk, customer.state, dirs_exist_ok=True)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\nyes\nn\n")  # save it, it froze, and no new recording
    assert customer.start(stdin=terminal, stderr=terminal).wait(60) == 0
    assert b"sent-2.zip" in os.read(keyboard, 10_000) and not any(customer.state.iterdir())
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    for name, stop in (("sent.zip", Stop.KILLED), ("sent-2.zip", Stop.LOST)):
        _, document, recording = customer.read(name)
        assert (recording.stop, document["observed"]["symptom"]) == (stop, "hang")
    assert recording.complaint is Complaint.FREEZE


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the program"),
        (["absent"], "no such program"),
        (["--timeout", "soon", "true"], "takes a number"),
        (["--output", "notes.txt", "true"], "is no recording"),
        (["--output", "absent/sent.zip", "true"], "cannot write"),
        (["./notes.txt"], "Permission denied"),
        (["true"], "made no OpenCL call"),
    ],
)
def test_what_cannot_be_recorded_leaves_nothing(customer, words, message):
    (customer.folder / "notes.txt").write_text("mine")
    assert message in customer.run(*words, status=2)
    assert [path.name for path in customer.folder.rglob("*") if path.is_file()] == ["notes.txt"]


def test_the_sender_names_the_program(customer, programs, monkeypatch):
    monkeypatch.chdir(customer.folder)
    assert status_of(["recorder", "--exe", "linux", "-o", "app/recorder", "--", "mine", "sums"]) == 0
    shutil.copy(programs / "portable", "app/mine")
    customer.env["PATH"] = f"{customer.folder}/app:/usr/bin"
    assert customer.read(customer.record())[1]["title"] == "A capture of mine"
    assert status_of(["recorder", "--exe", "linux", "-o", "app/mine"]) == 2
