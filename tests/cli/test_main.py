import re
import subprocess
import sys

import pytest
import typer

from clrepro.cli import main
from tests.drivers import BUNDLES, ROOT, need_driver

FAILS = "steps: [{id: drain, finish: queue, returns: CL_OUT_OF_RESOURCES}]\n"
SPECS = {
    "passed": "steps: [finish: queue]",
    "reproduced": FAILS,
    "different": FAILS + "observed: {symptom: hang}",
    "skipped": FAILS + "device: {name: no such device}",
}


@pytest.mark.parametrize(
    ("verdict", "plain", "bisect"),
    [("passed", 0, 0), ("reproduced", 1, 1), ("different", 3, 125), ("skipped", 125, 125)],
)
def test_exit_statuses(write_spec, capsys, verdict, plain, bisect):
    replay = ["replay", str(write_spec(SPECS[verdict])), "--driver", need_driver("embedded").argument]
    assert main.status_of(replay) == plain
    assert capsys.readouterr().out.startswith(verdict)
    assert main.status_of([*replay, "--bisect"]) == bisect
    assert main.status_of([*replay, "--bisect", "--expect", "reproduced"]) == {0: 1, 1: 0, 125: 125}[bisect]
    assert main.status_of([*replay, "--expect", "reproduced"]) == (verdict != "reproduced")


@pytest.mark.parametrize(
    "arguments",
    [
        "replay nowhere",
        "replay",
        "repaly x",
        "replay SPEC --attempts 0",
        "replay SPEC --timeout nan",
        "replay SPEC --expect fine",
        "replay SPEC --driver nowhere.icd",
        "replay SPEC --device gpu",
        "replay SPEC --save",
        "pack SPEC",
        "pack SPEC -o SPEC/spec.yaml/x.zip",
        "unpack SPEC -o x",
        "merge SPEC SPEC",
    ],
)
def test_bad_usage_is_status_2_with_a_message(write_spec, capsys, arguments):
    folder = str(write_spec(SPECS["passed"]))
    assert main.status_of([word.replace("SPEC", folder) for word in arguments.split()]) == 2
    printed = capsys.readouterr()
    assert (printed.out, bool(printed.err), "Traceback" in printed.err) == ("", True, False)


def test_bad_input_aborts_a_bisection(clrepro):
    assert clrepro("replay", "nowhere", "--bisect", "--expect", "passed").returncode == 128


def test_a_fault_of_our_own_is_never_a_verdict(write_spec, monkeypatch, capsys):
    monkeypatch.setattr("clrepro.run.runs.judge_attempt", lambda *_: 1 / 0)
    replay = ["replay", str(write_spec(FAILS)), "--driver", need_driver("embedded").argument]
    assert main.status_of([*replay, "--expect", "passed"]) == 70
    assert "fault of clrepro's own" in capsys.readouterr().err


def test_foreign_text_cannot_command_the_terminal(write_spec, capsys):
    folder = str(
        write_spec(
            'clrepro: 1\ntitle: "\\e[2J[bold]"\nsteps: [{id: "\\e]0;x\\a", finish: queue, returns: -5}]'
        )
    )
    for arguments in (
        ["show"],
        ["replay", "--dry-run"],
        ["replay", "--driver", need_driver("embedded").argument],
    ):
        main.status_of([*arguments, folder])
        printed = capsys.readouterr().out
        assert "\x1b" not in printed
        assert "\\x1b" in printed


def test_every_command_has_help(capsys):
    assert main.status_of(["--help"]) == 0
    listing = capsys.readouterr().out
    for name in main.COMMANDS:
        assert f"\n  {name} " in listing
        assert main.status_of([name, "--help"]) == 0


def test_a_replay_loads_neither_a_driver_nor_a_heavy_library_into_its_own_process():
    arguments = ["replay", str(BUNDLES / "struct-arg-size"), "--driver", need_driver("embedded").argument]
    script = (
        "import sys; from clrepro.cli.main import status_of\n"
        f"status_of({arguments!r})\n"
        "print({'numpy', 'jsonschema', 'pyopencl', 'jinja2', 'rich'} & set(sys.modules), 'pocl' in "
        "open('/proc/self/maps').read())"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout
    assert printed.startswith("reproduced")
    assert printed.endswith("set() False\n")


@pytest.mark.parametrize("columns", ["40", "80", "200"])
def test_help_cuts_no_sentence_short(capsys, monkeypatch, columns):
    def help_of(*command):
        assert main.status_of([*command, "--help"]) == 0
        text = "".join(capsys.readouterr().out.split())  # lines may break anywhere, even at a hyphen
        assert not re.search(r"[a-z]{2},?\.\.\.", text), text
        return text

    monkeypatch.setenv("COLUMNS", columns)
    overview, commands = help_of(), typer.main.get_command(main._application([])).commands
    assert set(commands) == set(main.COMMANDS)
    for name, command in commands.items():
        assert command.short_help.endswith(".")
        assert "".join(command.short_help.split()) in overview
        own = help_of(name)
        for text in (command.help, *(parameter.help for parameter in command.params)):
            assert text.rstrip().endswith("."), (name, text)
            assert "".join(text.replace("\b", "").split()) in own, (name, text)
