"""Every archive holds the short C file, and says which file to start."""

import re
import subprocess
import zipfile

from clrepro.bundle.members import Member
from clrepro.bundle.reader import open_bundle
from clrepro.bundle.writer import add_results, pack
from clrepro.results.result import Result
from tests.drivers import BUNDLES, ROOT, need_driver, need_linker


def packed(spec, path, **extras):
    with open_bundle(spec) as bundle:
        pack(bundle, path, {name: Member.of(content) for name, content in extras.items()})
        wanted = bundle.spec.id
    with open_bundle(path) as bundle, zipfile.ZipFile(path) as archive:
        assert bundle.spec.id == wanted
        return {name: archive.read(name).decode(errors="replace") for name in archive.namelist()}


def test_the_readmes_command_builds_and_runs_it(write_spec, tmp_path, monkeypatch):
    need_linker()
    text = f"files: [standalone.c]\nbuffers: {{a: {{type: int, data: {list(range(300))}}}}}\n"
    spec = write_spec(text + "steps: [{read: a, expect: {start: 0, step: 1}}]", {"standalone.c": "mine"})
    members = packed(spec, tmp_path / "bug.zip")
    assert members["standalone.c"] == "mine"
    assert "pip install" in members["README.txt"]
    assert "0-START-HERE.txt" not in members
    with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
        archive.extractall(tmp_path / "unzipped")
    monkeypatch.setenv("OCL_ICD_VENDORS", need_driver("oclgrind").argument)
    command = re.search(r"(?m)^    (cc .*)", members["README.txt"])[1]
    done = subprocess.run(command, shell=True, cwd=tmp_path / "unzipped", capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "all is right")
    assert packed(tmp_path / "unzipped", tmp_path / "again.zip").keys() == members.keys()


def test_the_report_shows_it_only_when_it_is_short(write_spec, tmp_path):
    members = packed(BUNDLES / "mirror-local", tmp_path / "short.zip")
    assert members["standalone.c"] in members["report.md"]
    members = packed(write_spec(f"steps: [{'finish: queue, ' * 200}]"), tmp_path / "long.zip")
    assert members["standalone.c"].count("clFinish") == 201
    assert "int main" not in members["report.md"]


def test_an_old_archive_gains_it_with_its_next_result(tmp_path):
    path = tmp_path / "old.zip"
    path.write_bytes((ROOT / "tests/fixtures/format-1.zip").read_bytes())
    with open_bundle(path) as bundle:
        before, result = (
            set(bundle.archive.names),
            {"clrepro": 1, "bundle": bundle.spec.id, "verdict": "passed"},
        )
    add_results(path, [Result.from_json(result)])
    with open_bundle(path) as bundle:
        assert set(bundle.archive.names) > before | {"standalone.c"}


def test_the_first_file_names_the_one_to_start(tmp_path):
    members = packed(BUNDLES / "mirror-local", tmp_path / "bug.zip", **{"repro.exe": b"MZ"})
    assert "double-click repro.exe" in members[min(members, key=str.casefold)].splitlines()[0]
