"""The reader of the recorder's file, which comes from a stranger."""

import json
import random
import shutil

import pytest

from clrepro import limits
from clrepro.capture.recording import journal
from clrepro.capture.recording.recorded import RecordedFolder, is_recording
from clrepro.capture.session import convert_recording
from clrepro.cli.main import status_of
from clrepro.errors import InputError
from tests.drivers import ROOT
from tests.recorder.mutations import members_of, mutated, zipped

# From the Windows recorder on Intel's driver, with headers whose names differ in case from their files'.
STORED = ROOT / "tests/fixtures/format-1-recording.zip"
MEMBERS = members_of(STORED.read_bytes())
(JOURNAL,) = (name for name in MEMBERS if name.endswith(".journal"))


@pytest.fixture
def converted(tmp_path):
    def convert(content):
        shutil.rmtree(tmp_path / "spec", ignore_errors=True)
        (tmp_path / "sent.zip").write_bytes(content if isinstance(content, bytes) else zipped(content))
        return convert_recording(tmp_path / "sent.zip", tmp_path / "spec")

    return convert


def changed(name, **keys):
    return MEMBERS | {name: json.dumps(json.loads(MEMBERS[name]) | keys)}


def test_the_stored_recording_opens_as_it_did(tmp_path, capsys):
    assert status_of(["capture", "--from", str(STORED), "-o", str(tmp_path / "bug")]) == 0
    assert "from 23 calls" in capsys.readouterr().err
    assert "kernel void scale" in (tmp_path / "bug/included/1/parts/SCALE.h").read_text()
    assert "Intel(R) OpenCL" in (tmp_path / "bug/recorded-clinfo.txt").read_text()
    assert status_of(["check", str(tmp_path / "bug")]) == 0


def test_it_may_be_zipped_again_and_come_from_a_release_with_other_functions(converted, monkeypatch):
    steps = converted(MEMBERS)[1]["steps"]
    again = {f"sent/{name}": content for name, content in MEMBERS.items()} | {"__MACOSX/._sent": b""}
    assert converted(again)[1]["steps"] == steps
    monkeypatch.setattr(journal, "all_functions", lambda: ())
    assert converted(MEMBERS)[1]["steps"] == steps


def test_it_names_no_file_of_this_machine(converted, tmp_path):
    (tmp_path / "secret.h").write_text("#define SECRET")
    folder = RecordedFolder({}, False, str(tmp_path))
    assert [folder.find(path) for path in ("secret.h", str(tmp_path / "secret.h"))] == [None, None]
    captured, document, _ = converted({name: MEMBERS[name] for name in MEMBERS if "headers" not in name})
    assert "were not copied, so the spec may not build elsewhere: kernels.h" in " ".join(document["caveats"])
    assert captured.device.library == ""


@pytest.mark.parametrize(
    ("is_windows", "folder", "path", "spelled"),
    [
        (True, "C:\\app\\bin", "..\\inc/a.h", "/drive-c-/app/inc/a.h"),
        (True, "C:\\app", "\\a.h", "/drive-c-/a.h"),
        (True, "\\\\host\\share\\app", "../../../a.h", "/drive---host-share/a.h"),
        (False, "/app", "../../../a.h", "/a.h"),
    ],
)
def test_paths_have_one_spelling_on_every_system(is_windows, folder, path, spelled):
    recorded = RecordedFolder({}, is_windows, folder)
    assert str(recorded.absolute(path)) == str(recorded.absolute(spelled)) == spelled


def test_a_journal_that_a_freeze_tore_anywhere_gives_the_calls_until_then(converted):
    lost, whole, counts = changed("ending.json", stop="lost"), MEMBERS[JOURNAL], []
    for size in range(len(whole) - 2400, len(whole), 296):
        counts.append(converted(lost | {JOURNAL: whole[:size].ljust(len(whole), b"\0")})[0].calls)
    assert counts == sorted(counts) and 5 < counts[0] < counts[-1] <= 23


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STORED.read_bytes()[:-30], "cut short"),
        ({"notes.txt": b""}, "the recorder did not write it"),
        (MEMBERS | {"../escaped": b""}, "leads outside"),
        (changed("recording.json", journal=journal.VERSION + 1), "need a newer clrepro"),
        (changed("ending.json", at=float("nan")), "not what the recorder writes"),
        (MEMBERS | {"ending.json": b" " * (limits.RECORDING_JSON_BYTES + 1)}, "past the limit of 4 MiB"),
        (MEMBERS | {JOURNAL: MEMBERS[JOURNAL][:3000]}, "journal is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(converted, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        converted(content)
    assert [path.name for path in tmp_path.iterdir()] == ["sent.zip"]
    assert is_recording(tmp_path / "sent.zip") == ("did not write" not in message)


@pytest.mark.parametrize("limit", ["RECORDING_BYTES", "UNPACKED_BYTES"])
def test_what_it_unpacks_and_writes_is_limited(converted, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1024)
    with pytest.raises(InputError, match="past the limit of 1 KiB"):
        converted(MEMBERS)


def test_no_damage_gives_a_traceback_or_a_file_elsewhere(converted, tmp_path):
    chance, refused = random.Random(1), 0
    for _ in range(60):
        try:
            converted(mutated(STORED.read_bytes(), chance))
        except InputError:
            refused += 1
        assert {path.name for path in tmp_path.iterdir()} <= {"sent.zip", "spec"}
    assert 10 < refused < 50
