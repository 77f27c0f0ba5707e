"""The self-contained executables. The Windows one runs under Wine, not on Windows itself."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import tty
import zipfile
from importlib.util import find_spec

import pytest

from tests.doubles import simulated_amd
from tests.drivers import BUNDLES, need, need_driver, need_program
from tests.wine import INTEL

SPEC = r"""
clrepro: 1
title: Größe, with a header
setup: [the lights are on]
programs:
  main: {source: kernels/ké.cl, options: -I inc}
buffers: {x: {type: int, data: [0]}}
steps:
  - {id: launch, kernel: k, args: [x], global: 1}
  - {read: x, expect: [7]}
expected: {stdout: "7\n"}
observed: {symptom: crash, signal: SIGSEGV}
variants:
  wild: {programs: {main: {options: -I inc -DWILD}}}
  stuck: {timeout: 1, programs: null, buffers: null, steps: [{user_event: never}, {wait: [never]}]}
"""
FILES = {
    "kernels/ké.cl": """#include "seven.h"
kernel void k(global int *x) {
#ifdef WILD
    x = (global int *)(8 + (size_t)*x);
#endif
    printf("%d\\n", *x = SEVEN);
}""",
    "inc/seven.h": "#define SEVEN 7\n",
}


@pytest.fixture(scope="module")
def built(clrepro, tmp_path_factory):
    need(find_spec("ziglang"), "ziglang")
    spec = tmp_path_factory.mktemp("spec é")
    for path, text in {"spec.yaml": SPEC, **FILES}.items():
        (spec / path).parent.mkdir(exist_ok=True)
        (spec / path).write_text(text, "utf-8")
    done = clrepro("export", spec, "-o", spec / "out", "--exe", "linux", "--exe", "windows")
    assert done.returncode == 0, done.stderr
    return spec / "out"


def copied_alone(executable, tmp_path):
    (folder := tmp_path / "empty é").mkdir()
    return folder / shutil.copy(executable, folder).rpartition("/")[2]


def result_beside(executable):
    return json.loads(executable.with_name("repro-result.json").read_bytes())


def assert_pass_crash_and_hang(result, module):
    assert (result["verdict"], result["stdout"].strip()) == ("passed", "7"), result
    wild, stuck = (result["variants"][name] for name in ("wild", "stuck"))
    assert (wild["verdict"], stuck["failure"]["symptom"]) == ("reproduced", "hang"), result
    (main,) = (thread for thread in stuck["failure"]["threads"] if thread["name"] == "main")
    assert any(re.fullmatch(rf"{module}\+0x\w+", frame) for frame in main["stack"]), stuck
    assert wild["failure"]["threads"][0]["state"] == "crashed" and wild["failure"]["stack"], wild


@pytest.mark.slow
def test_on_linux(built, tmp_path):
    program, driver = copied_alone(built / "repro", tmp_path), need_driver("pocl-7.1")
    env = os.environ | {"OCL_ICD_VENDORS": driver.argument}
    assert subprocess.run([program, "--confirm-setup"], cwd=program.parent, env=env).returncode == 0
    driver.assert_ran(result_beside(program))
    assert_pass_crash_and_hang(result_beside(program), r"libpocl.*")


@pytest.mark.slow
def test_an_executable_uses_a_file_that_was_edited_in_its_export(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "copy")
    (folder / "inc/seven.h").write_text("/* Edited. */\n#define SEVEN 8\n")
    env = os.environ | {"OCL_ICD_VENDORS": need_driver("pocl-7.1").argument}
    command = [folder / "repro", "--in-process"]
    printed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "expected 7, got 8" in printed and "inc/seven.h has changed" in printed
    (folder / "repro.c").unlink()  # as in a folder of downloads, whose files are none of its business
    assert subprocess.run([*command, "--confirm-setup"], cwd=tmp_path, env=env).returncode == 0


def test_it_needs_only_an_old_libc_and_names_no_path(built):
    linux, windows = ((built / name).read_bytes() for name in ("repro", "repro.exe"))
    assert max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", linux)) <= 17
    assert b"libOpenCL" not in subprocess.check_output([need_program("ldd"), built / "repro"])
    assert not re.search(rb"site-packages|/tmp/|clrepro-\w{8}/", linux + windows)


def test_under_wine_on_intels_windows_driver(built, wine, tmp_path):
    program = copied_alone(built / "repro.exe", tmp_path)
    done = wine.run(program, "--confirm-setup", cwd=program.parent)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Größe, with a header"), done
    result = result_beside(program)
    INTEL.assert_ran(result)
    assert_pass_crash_and_hang(result, r"intelocl64\.dll")
    assert result["machine"]["os"]["system"] == "Windows"
    assert not list(wine.prefix.glob("drive_c/users/*/**/Temp/clrepro-*"))


def test_under_wine_amds_release_name_comes_from_the_registry(built, wine, tmp_path):
    display, system = "{4d36e968-e325-11ce-bfc1-08002be10318}", r"HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet"
    driver, device = rf"{system}\Control\Class\{display}\0051", rf"{system}\Enum\PCI\VEN_1002&DEV_6863"
    (tmp_path / "add.reg").write_text(
        f'REGEDIT4\n[{driver}]\n"DriverDesc"="Radeon RX Vega"\n'
        '"RadeonSoftwareEdition"="Adrenalin"\n"RadeonSoftwareVersion"="20.5.1"\n'
        f'[{device}\\1]\n"ClassGUID"="{display}"\n"Driver"="{display}\\\\0051"\n'
    )
    (tmp_path / "remove.reg").write_text(f"REGEDIT4\n[-{driver}]\n[-{device}]\n")
    program = copied_alone(built / "repro.exe", tmp_path)
    amd = simulated_amd(["gfx900"])
    wine.run("regedit", tmp_path / "add.reg")
    try:
        env = amd.env | {"OCL_ICD_VENDORS": amd.argument}
        wine.run(program, driver="pocl-3.1", env=env, cwd=program.parent)
    finally:
        wine.run("regedit", tmp_path / "remove.reg")
    assert result_beside(program)["label"] == "Adrenalin 20.5.1"


def test_under_wine_without_opencl(built, wine, tmp_path):
    program = copied_alone(built / "repro.exe", tmp_path)
    done = wine.run(program, driver=None, cwd=program.parent)
    assert done.returncode == 125
    assert "this machine has no OpenCL" in done.stdout


def test_under_wine_with_a_console_of_its_own(built, wine, tmp_path):
    """A double click starts it that way."""
    program, (terminal, program_end) = copied_alone(built / "repro.exe", tmp_path), pty.openpty()
    tty.setraw(program_end)  # or an early Enter would arrive as a line feed, which is no Enter to Wine
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), program_end)
    with subprocess.Popen(["wine", program], env=wine.environment(), cwd=tmp_path, **streams) as process:
        screen = b""
        for question, answer in (
            ("to start", b"\r"),
            ("lights are on", b"y\r"),
            ("press Enter:", "Größe 20.5.1\r".encode()),
            ("close this window.", b"\r"),
        ):
            while question.replace(" ", "").encode() not in re.sub(rb"\x1b\[[0-9;?]*\w|\s", b"", screen):
                if not select.select([terminal], [], [], 40)[0]:
                    process.kill()
                    pytest.fail(f"'{question}' never came: {screen[-600:]}")
                screen += os.read(terminal, 4096)
            os.write(terminal, answer)
    assert "Größe".encode() in re.sub(rb"\x1b\[[0-9;?]*\w", b"", screen)
    os.close(terminal)
    os.close(program_end)
    assert (process.returncode, result_beside(program)["setup_confirmed"]) == (0, True)
    assert result_beside(program)["label"] == "Größe 20.5.1"


def test_a_bystanders_result_shows_in_the_report(clrepro, wine, tmp_path):
    need(find_spec("ziglang"), "ziglang")
    archive = tmp_path / "bug.zip"
    assert clrepro("pack", BUNDLES / "untaken-return", "-o", archive, "--exe", "windows").returncode == 0
    with zipfile.ZipFile(archive) as packed:
        assert {"source/repro.c", "source/repro.h", "0-START-HERE.txt"} < set(packed.namelist())
        assert "double-click repro.exe" in packed.read("README.txt").decode().splitlines()[3]
        program = copied_alone(packed.extract("repro.exe", tmp_path), tmp_path)
    done = wine.run(program, driver="pocl-3.1", cwd=program.parent)
    assert done.returncode == 1, done
    assert done.stdout.rstrip().endswith("repro-result.json")
    need_driver("pocl-3.1").assert_ran(result_beside(program))

    # The claim counts for nothing: merge judges the records.
    returned = tmp_path / "returned.json"
    returned.write_text(json.dumps(result_beside(program) | {"verdict": "passed", "failure": None}))
    assert clrepro("merge", archive, returned).returncode == 0
    report = clrepro("report", archive, "--format", "text").stdout
    assert "Reproduced on" in report and "Windows" in report and "clFinish" in report

    returned.write_text(returned.read_text().replace('"place": "', '"place": "#99'))
    refused = clrepro("merge", archive, returned)
    assert refused.returncode == 2 and "does not fit the spec" in refused.stderr
