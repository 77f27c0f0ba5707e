"""The command line, and the route for a device that is elsewhere."""

import json
import zipfile
from importlib.util import find_spec

import pytest
import yaml

from clrepro.cli.main import status_of
from tests.drivers import BUNDLES, need, need_driver
from tests.wine import INTEL

MISCOMPILED = """
programs: {main: {source: kernel.cl}}
buffers:
  pairs: {type: float, count: 128, data: {start: 0}}
  gains: {type: float, count: 64, data: {fill: 0}}
steps:
  - {kernel: twice, args: [pairs, gains], global: 64, local: 64}
  - {write: gains, data: {start: 1}}
  - {kernel: twice, args: [pairs, gains], global: 64, local: 64}
"""


def run(*arguments):
    return status_of(list(map(str, arguments)))


@pytest.mark.slow
def test_exit_statuses_and_json(write_spec, tmp_path, capsys):
    faulty, good = (need_driver(name).argument for name in ("pocl-7.1", "pocl-6.0"))
    text = (
        (BUNDLES / "mirror-local/spec.yaml")
        .read_text()
        .replace("kernel.cl", "kernel.cl, binary: foreign.bin")
    )
    files = {"kernel.cl": (BUNDLES / "mirror-local/kernel.cl").read_text(), "foreign.bin": b"not PoCL's"}
    command = "isolate", write_spec(text, files), "--good-driver", good, "-o"
    assert run(*command, tmp_path / "found", "--driver", faulty, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["launch"]["kernel"], printed["reproducer"]) == ("mirror", str(tmp_path / "found"))
    assert sorted(path.name for path in (tmp_path / "found").iterdir()) == ["kernel.cl", "spec.yaml"]
    assert run(*command, tmp_path / "none", "--driver", good) == 1
    assert "mirror         1         1            0" in capsys.readouterr().out
    assert run(*command, tmp_path / "none", "--driver", good, "--device", "name=absent") == 125
    assert run(*command, tmp_path / "none", "--driver", good, "--prepare") == 2
    assert run(*command, tmp_path / "none", "--driver", tmp_path / "absent.icd") == 2
    assert run(*command, tmp_path / "found") == 2
    assert not (tmp_path / "none").exists()


def test_a_result_from_windows_is_enough_to_cut_the_launch_out(write_spec, wine, tmp_path, replay_on):
    need(find_spec("ziglang"), "ziglang")
    source = write_spec(MISCOMPILED, {"kernel.cl": (BUNDLES / "fma-across-barrier/kernel.cl").read_text()})
    prepared, archive, launch = tmp_path / "prepared", tmp_path / "launches.zip", tmp_path / "launch"
    assert (
        run("isolate", source, "-o", prepared, "--prepare", "--good-driver", need_driver("pocl-6.0").argument)
        == 0
    )
    assert run("pack", prepared, "-o", archive, "--exe", "windows") == 0
    with zipfile.ZipFile(archive) as packed:
        packed.extract("repro.exe", tmp_path / "elsewhere")
    assert wine.run(tmp_path / "elsewhere/repro.exe", cwd=tmp_path / "elsewhere").returncode == 1
    INTEL.assert_ran(json.loads((returned := tmp_path / "elsewhere/repro-result.json").read_bytes()))
    assert run("merge", archive, returned) == 0
    assert run("isolate", archive, "-o", launch) == 0
    document = yaml.safe_load((launch / "spec.yaml").read_text())
    assert document["description"].startswith("Launch 2 ") and len(document["steps"]) == 2
    assert replay_on("intel", launch)["verdict"] == "reproduced"
