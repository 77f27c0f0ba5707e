"""Three dependencies are used through private parts. A release that changes such a part fails here."""

import ctypes
import importlib.metadata
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from clrepro.worker import memory
from tests.drivers import ROOT

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="pystack is used on Linux only")


def output_of(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("name", ["cffi", "pyopencl", pytest.param("pystack", marks=linux_only)])
def test_the_version_is_bounded_and_the_tested_one_lies_within(name):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (versions,) = (found.specifier for found in map(Requirement, declared) if found.name == name)
    assert "<" in {bound.operator for bound in versions}
    assert importlib.metadata.version(name) in versions


def test_cffi_s_backend_holds_memory_and_calls_function_pointers():
    address = memory.holding(b"seven!!")
    assert bytes(memory.view(address, 8)) == b"seven!!\0"
    assert memory.word_at(address) == int.from_bytes(b"seven!!\0", sys.byteorder)
    double = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(lambda number: 2 * number)
    assert memory.ffi.cast("int32_t(*)(int32_t)", ctypes.cast(double, ctypes.c_void_p).value)(21) == 42


def test_the_worker_imports_neither_cffi_nor_its_parser():
    modules = output_of("import sys, clrepro.worker.main; print(*sys.modules)")
    assert "_cffi_backend" in modules and not {"cffi", "pycparser"} & set(modules)


def test_pyopencl_s_extension_loads_alone_and_has_what_the_machine_record_uses():
    used = set(re.findall(r"\bcl\.([\w.]+)", (ROOT / "clrepro/machine/probe.py").read_text()))
    assert "get_platforms" in used
    used |= {"Platform.get_devices", "Platform.get_info", "Device.get_info", "device_info.DRIVER_VERSION"}
    modules = output_of(
        "import operator, sys; from clrepro.machine.probe import load_pyopencl_core; "
        f"operator.attrgetter(*{sorted(used)})(load_pyopencl_core()); print(*sys.modules)"
    )
    assert "pyopencl" not in modules


@linux_only
def test_pystack_s_wheel_holds_a_libdw_with_every_function_that_is_called():
    from clrepro.run.stacks import libdw

    assert Path(libdw.libdw_path()).parent.name == "pystack.libs"
    library = ctypes.CDLL(libdw.libdw_path())
    used = set(re.findall(r"\bdwfl_\w+", Path(libdw.__file__).read_text()))
    assert {name for name in used if hasattr(library, name)} == used > {"dwfl_begin"}
