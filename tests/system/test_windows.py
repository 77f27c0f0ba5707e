"""clrepro on real Windows Python, under Wine: with Intel's Windows driver, and with the pass-through to PoCL.

Intel's driver takes seconds to load, so what does not depend on the driver uses the pass-through.
"""

import json
import re
import signal
import textwrap
import zipfile

import psutil
import pytest

from tests.drivers import DRIVERS
from tests.wine import INTEL, PYTHON

FRAME = re.compile(r"\S+\+0x[0-9a-f]+")
STUCK = "timeout: 600\nsteps: [user_event: gate, {id: forever, wait: gate}]"
COUNTING = """
    programs: {main: {source: kernel ü.cl}}
    buffers: {out: {type: int, count: 4, data: {fill: 0}}}
    steps:
      - {kernel: count, args: [out], global: 4}
      - {id: look, read: out, expect: [0, 1, 2, LAST]}
    expected: {stdout: "3 is the last\\nand ü\\n"}
"""
KERNEL = """kernel void count(global int *out) {
    int i = out[get_global_id(0)] = get_global_id(0);
    if (i == 3) printf("%d is the last\\nand ü\\n", i);
}"""


@pytest.fixture
def packed(write_spec, tmp_path):
    """Packs on Linux, into a folder whose name a careless program trips over."""
    from clrepro.bundle.reader import open_bundle
    from clrepro.bundle.writer import pack

    def run(spec):
        archive = tmp_path / "Jörg's 文件 & more" / "the bug.zip"
        with open_bundle(write_spec(spec, {"kernel ü.cl": KERNEL})) as bundle:
            pack(bundle, archive, {}, [])
        return archive

    return run


def stored_results(archive):
    with zipfile.ZipFile(archive) as members:
        return [json.loads(members.read(name)) for name in members.namelist() if name.startswith("results/")]


def test_a_pass_with_printf_is_saved_with_the_machine(wine, packed):
    archive = packed(COUNTING.replace("LAST", "3"))
    temporary = archive.parent / "temporary files"
    temporary.mkdir()
    # Wine would take TMPDIR for itself, so it is set from inside.
    start = "import os, runpy, sys; os.environ['TMPDIR'] = sys.argv.pop(); "
    start += "runpy.run_module('clrepro', run_name='__main__')"
    done = wine.python("-c", start, "replay", archive, "--save", temporary)
    assert done.returncode == 0, done
    (result,) = stored_results(archive)
    INTEL.assert_ran(result)
    assert result["verdict"] == "passed"
    assert "Windows 10" in json.dumps(result["machine"]) and "intelocl64.dll" in json.dumps(result["machine"])
    assert {path.name for path in archive.parent.glob("*")} == {archive.name, temporary.name}
    assert not list(temporary.glob("clrepro*"))


def test_a_wrong_result_on_a_driver_named_by_its_path_keeps_what_was_printed(wine, packed):
    archive = packed(COUNTING.replace("LAST", "4"))
    # With no loader, and nothing on PATH, the driver's own DLLs are found only by lying beside it.
    done = wine.clrepro("replay", archive, "--json", "--driver", INTEL.argument, driver=None)
    INTEL.assert_ran(done.result)
    failure = done.result["failure"]
    assert (done.returncode, failure["symptom"], failure["step"]) == (1, "wrong-result", "look")
    assert failure["stdout"] == "3 is the last\nand ü\n"


def test_a_hang_has_the_stacks_of_all_threads_even_behind_a_launcher(wine, packed, venv_python):
    archive = packed("""
        buffers: {out: {type: int, count: 4, data: {fill: 0}}}
        programs: {main: {source: kernel ü.cl}}
        steps: [{kernel: count, args: [out], global: 2}, user_event: gate, {wait: gate, timeout: 1}]
    """)
    result = wine.run(venv_python, "-m", "clrepro", "replay", archive, "--json").result
    assert not still_running(workers_in(wine))
    INTEL.assert_ran(result)
    failure = result["failure"]
    assert (failure["symptom"], failure["call"]) == ("hang", "clWaitForEvents")
    modules = list(dict.fromkeys(frame.partition("+")[0].lower() for frame in failure["stack"]))
    assert modules[:3] == ["ntdll.dll", "kernelbase.dll", "intelocl64.dll"]
    assert failure["threads"][0]["name"] == "main" and len(failure["threads"]) > 1
    assert all(FRAME.fullmatch(frame) for thread in failure["threads"] for frame in thread["stack"])
    main = failure["threads"][0]
    assert main["state"] == "waiting" and "Wait" in main["functions"][1], main
    assert re.fullmatch(r"\w+\.pdb/[0-9A-F]{33,}", main["modules"]["intelocl64.dll"]), main


def test_a_crash_inside_the_driver_names_its_module(wine, packed):
    archive = packed("""
        intended: released
        steps:  # the driver is made to write into memory that it has given back
          - {call: clSVMAlloc, args: {flags: CL_MEM_READ_WRITE, size: 67108864}, result: gone}
          - {call: clSVMFree, args: {svm_pointer: gone}}
          - call: clGetDeviceInfo
            args: {param_name: CL_DEVICE_TYPE, param_value_size: 8, param_value: {of: gone, offset: 33554432}}
    """)
    result = wine.clrepro("replay", archive, "--json").result
    INTEL.assert_ran(result)
    failure = result["failure"]
    assert (failure["symptom"], failure["signal"], failure["exit_status"]) == ("crash", "SIGSEGV", 0xC0000005)
    assert failure["stack"][0].startswith("intelocl64.dll+0x")


def test_merging_and_packing_replace_the_archive_that_they_read(wine, packed, tmp_path):
    archive = packed(COUNTING.replace("LAST", "4"))
    done = wine.clrepro("replay", archive, "--json", driver="pocl-3.1")
    DRIVERS["pocl-3.1"].assert_ran(done.result)
    (tmp_path / "result.json").write_text(done.stdout, "utf-16", newline="\r\n")  # as PowerShell redirects
    assert wine.clrepro("merge", archive, tmp_path / "*.json").returncode == 0
    assert wine.clrepro("pack", archive, "-o", archive, "--attach", tmp_path / "result.json").returncode == 0
    assert [result["failure"]["symptom"] for result in stored_results(archive)] == ["wrong-result"]


def test_a_file_that_another_program_holds_open_is_left_as_it_was(wine, tmp_path):
    held = tmp_path / "held.zip"
    held.write_text("old")
    code = "from pathlib import Path; from clrepro.atomic import replacing; held = Path('held.zip')\n"
    code += "with held.open(), replacing(held) as stream: stream.write(b'new')"
    assert "open in another program" in wine.python("-c", code, cwd=tmp_path).stderr
    assert (held.read_text(), list(tmp_path.iterdir())) == ("old", [held])


def test_a_32_bit_python_is_refused(monkeypatch):
    from clrepro.worker.driver import Driver, Unavailable

    monkeypatch.setattr("sys.maxsize", 2**31 - 1)
    with pytest.raises(Unavailable, match="needs a 64-bit one"):
        Driver(None)


def test_without_opencl_the_verdict_is_skipped(wine, packed):
    result = wine.clrepro("replay", packed(STUCK), "--json", driver=None).result
    assert result["verdict"] == "skipped" and "no OpenCL loader" in json.dumps(result)


CRASHING = """
    import json, subprocess, sys
    from clrepro import processes
    from clrepro.run import stacks

    # The C runtime starts the thread and is given a bad address, as in a driver; Python is not on its stack.
    child = '''
    import cffi, os, sys, time
    from clrepro.processes import serve_parent
    serve_parent()
    ffi = cffi.FFI()
    ffi.cdef("void abort(void); size_t strlen(char *); size_t _beginthread(void *, unsigned, size_t);")
    c = ffi.dlopen("ucrtbase")
    print(os.getpid(), flush=True)
    input()
    c._beginthread(getattr(c, sys.argv[1]), 0, 16)
    time.sleep(60)
    '''
    command, pipe = [sys.executable, "-c", child, sys.argv[1]], subprocess.PIPE
    with processes.running(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        process.stdout.readline()
        process.communicate(b"\\n")
        name = processes.signal_of(process.returncode)
    with processes.running(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        with stacks.awaiting_crash(int(process.stdout.readline()), name) as collect:
            process.communicate(b"\\n")
            print(json.dumps({"signal": name, "threads": [thread.to_json() for thread in collect()]}))
"""


@pytest.mark.parametrize(("function", "name"), [("abort", "SIGABRT"), ("strlen", "SIGSEGV")])
def test_a_crash_on_another_thread_shows_that_thread_first(wine, function, name):
    crash = wine.python("-c", textwrap.dedent(CRASHING), function).result
    assert crash["signal"] == name
    assert [thread["name"] for thread in crash["threads"]][:2] == ["thread 1", "main"]
    modules = [frame.partition("+")[0] for frame in crash["threads"][0]["stack"]]
    assert modules[0] == "ucrtbase.dll" if name == "SIGSEGV" else "ucrtbase.dll" in modules


def workers_in(wine):
    """Returns the workers of a Wine prefix. Wine's processes are no children of what started them."""
    found = []
    for process in psutil.process_iter(["cmdline", "environ"]):
        is_in_prefix = (process.info["environ"] or {}).get("WINEPREFIX") == str(wine.prefix)
        if is_in_prefix and "clrepro.worker.main" in " ".join(process.info["cmdline"] or ()):
            found.append(process)
    return found


@pytest.fixture
def venv_python(wine, tmp_path):
    """Returns a launcher, which starts the real Python as its child."""
    folder = tmp_path / "my venv"
    assert wine.python("-m", "venv", "--without-pip", "--system-site-packages", folder).returncode == 0
    return folder / "Scripts/python.exe"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_no_worker_outlives_clrepro(wine, packed, how):
    cli = wine.start(PYTHON, "-m", "clrepro", "replay", packed(STUCK), driver="pocl-3.1")
    with cli:
        next(line for line in cli.stderr if line.startswith("waiting in clWaitForEvents"))
        workers = workers_in(wine)
        cli.send_signal(how)
        assert workers and not still_running(workers)
        if how == signal.SIGINT:
            assert cli.wait(60) == 130
            assert "interrupted in clWaitForEvents, at step forever" in cli.stderr.read()


def still_running(processes):
    for _ in range(300):
        alive = [
            process
            for process in psutil.wait_procs(processes, 0.1)[1]
            if process.status() != psutil.STATUS_ZOMBIE
        ]
        if not alive:
            break
    return alive
