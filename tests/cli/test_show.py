"""`show` with many inputs groups those that are about one bug, and no others."""

import json

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.bundle.writer import pack
from clrepro.cli.main import status_of
from clrepro.results.result import Result

DEVICE = {"platform": "Some platform", "name": "Some device", "driver": "1"}


def crash(function, offset="0x10"):
    stack = ["libc.so.6+0x1", f"libdriver.so+{offset}"]
    threads = [{"name": "main", "stack": stack, "functions": ["abort", function]}]
    return {"symptom": "crash", "signal": "SIGABRT", "stack": stack, "threads": threads}


@pytest.fixture
def archive(write_spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(name, body, failure=None, timeout=5, **more):
        text = f"programs: {{main: {{code: 'kernel void k() {{ {body} }}'}}}}\n"
        text += "steps: [{kernel: k, global: 1}]\n"
        with open_bundle(
            write_spec(text + f"timeout: {timeout}\nobserved: {{symptom: [crash, wrong-result]}}", name=name)
        ) as bundle:
            result = {"clrepro": 1, "bundle": bundle.spec.id, "verdict": "reproduced", "device": DEVICE}
            results = [Result.from_json(result | {"failure": failure} | more)] if failure else []
            pack(bundle, tmp_path / f"{name}.zip", {}, results)
        return f"{name}.zip"

    return make


def shown(capsys, *paths, status=0):
    assert status_of(["show", *paths, "--json"]) == status
    return json.loads(capsys.readouterr().out)


def grouped(capsys, *paths):
    return [(group["same"], group["inputs"]) for group in shown(capsys, *paths)["groups"]]


def test_copies_and_crashes_in_one_function(archive, capsys):
    paths = [
        archive("a", "1;", crash("link")),
        archive("b", "2;", crash("link", "0x20")),
        archive("c", "3;", crash("other")),
        archive("d", "3;"),
    ]
    assert grouped(capsys, *paths) == [("bundle", ["c.zip", "d.zip"]), ("failure", ["a.zip", "b.zip"])]
    assert status_of(["show", *paths]) == 0
    assert "Same failure (crash (SIGABRT) in link):\n  a.zip\n  b.zip\n" in capsys.readouterr().out


def test_a_symptom_alone_is_not_the_same_failure(archive, capsys):
    wrong = {"symptom": "wrong-result"}
    paths = archive("a", "1;", wrong), archive("b", "2;", wrong), archive("c", "1; /* again */", wrong)
    assert grouped(capsys, *paths) == [("failure", ["a.zip", "c.zip"])]


def test_what_was_reported_counts_only_without_a_replay(archive, capsys):
    one, other, unplayed = (
        archive("a", "", crash("f")),
        archive("b", "", crash("g"), 6),
        archive("c", "", None, 7),
    )
    assert grouped(capsys, one, other) == []
    assert grouped(capsys, one, unplayed) == [("failure", [one, unplayed])]


def test_an_experiment_is_no_verdict(archive, capsys):
    own, tried = archive("a", "1;", crash("f")), archive("b", "2;", crash("f"), experiment={"options": "-g"})
    overview = shown(capsys, own, tried)
    assert overview["groups"] == []
    assert [(entry["verdict"], len(entry["experiments"])) for entry in overview["inputs"]] == [
        ("reproduced", 0),
        (None, 1),
    ]


def test_a_bad_input_does_not_hide_the_others(archive, capsys, tmp_path):
    (tmp_path / "bad.zip").write_text("no zip")
    path = archive("a", "", crash("f"))
    (tmp_path / "sent.json").write_text(json.dumps(shown(capsys, path)["inputs"][0]["results"][0]))
    overview = shown(capsys, "bad.zip", path, "sent.json", status=2)
    assert [entry.get("kind") for entry in overview["inputs"]] == [None, "archive", "results"]
    assert "bad.zip" in overview["inputs"][0]["error"]
    assert [group["same"] for group in overview["groups"]] == ["bundle"]
