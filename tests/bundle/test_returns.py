"""Results in the forms in which people send them back."""

import gzip
import html
import io
import json
import quopri
import random
import re
import tarfile
import textwrap
import zipfile
from email.message import EmailMessage

import pytest

from clrepro import limits
from clrepro.bundle.reader import open_bundle
from clrepro.bundle.returns import read_returned
from clrepro.errors import InputError
from clrepro.machine.clinfo_reader import parse_clinfo
from tests.drivers import ROOT

FIXTURES = ROOT / "tests/fixtures"
# The present program escapes all but the first of a run of spaces, since a line break swallows them all.
RESULT = json.loads(re.sub(b" +", b" ", (FIXTURES / "format-1-exported-result.json").read_bytes()))
RESULT |= {"label": 'Größe "20.5.1" <b> & {a=b} C:\\x'}
LINE = json.dumps(RESULT, ensure_ascii=False)


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return stream.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as packed:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        packed.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def letter(text):
    return f"Hello,\n\nit said this {{see below}}:\n\n{text}\n\nRegards, Ann\n"


def quoted(text, marks="> "):
    return textwrap.indent(text, marks, lambda _: True)


def cut(text, width):
    return "\n".join(text[at : at + width].rstrip() for at in range(0, len(text), width))


def mail(body="Here it is.", attachment=None, **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.com", "Re: your test"
    message.set_content(body, **options)
    if attachment:
        message.add_attachment(attachment, "application", "octet-stream", filename="result.dat")
    return message.as_bytes()


FORMS = {
    "utf-16": LINE.encode("utf-16"),
    "utf-16 without a mark": letter(LINE).encode("utf-16-le"),
    "utf-8 with a mark": LINE.encode("utf-8-sig"),
    "notepad's ansi": letter(LINE).replace("\n", "\r\n").encode("cp1252"),
    "zip": zipped({"repro-result.json": LINE, "__MACOSX/._repro-result.json": b"\0\5"}),
    "zip in a zip": zipped({"a/b.zip": zipped({"c/result.txt": LINE}), "screen.png": b"\x89PNG\0\0"}),
    "json list": json.dumps([RESULT], sort_keys=True),
    "gzip": gzip.compress(LINE.encode()),
    "tar": tarred("./bug/repro-result.json", LINE.encode()),
    "fenced": letter(f"```json\n{LINE}\n```"),
    "indented and quoted": quoted(letter(json.dumps(RESULT, indent=2))),
    **{f"wrapped at {width}": letter(textwrap.fill(LINE, width)) for width in (60, 72, 76)},
    "wrapped between words": letter(textwrap.fill(LINE, 72, break_long_words=False, break_on_hyphens=False)),
    "wrapped and quoted twice": quoted(letter(textwrap.fill(LINE, 72)), "> > "),
    "quoted and then wrapped": letter(textwrap.fill(f"> {LINE}", 72)),
    "double spaced": letter(textwrap.fill(LINE, 72)).replace("\n", "\n\n"),
    **{f"from a console of {width}": letter(cut(LINE, width)) for width in (80, 120, 998)},
    "curled quotes": letter(LINE.replace('{"', "{“").replace('":', "”:")),
    "html": f"<html><body><p>Hi</p><div>{html.escape(textwrap.fill(LINE, 90))}</div>".replace("\n", "<br>\n"),
    "quoted-printable": quopri.encodestring(letter(LINE).encode()),
    "eml in base64": mail(letter(LINE), cte="base64", charset="latin-1"),
    "eml in quoted-printable html": mail(
        f"<div>{html.escape(LINE)}</div>", subtype="html", cte="quoted-printable"
    ),
    "eml that flows": mail(
        " \n".join(LINE[at : at + 70] for at in range(0, len(LINE), 70)).replace("\n ", "\n  "),
        params={"format": "flowed", "delsp": "yes"},
    ),
    "eml with a zip": mail(attachment=zipped({"repro-result.json": LINE})),
    "forwarded eml": mail(attachment=mail(attachment=LINE.encode())),
}


def sent(tmp_path, content):
    (path := tmp_path / "sent").write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def stored(archive):
    with open_bundle(archive) as bundle:
        return {result.run: result for result in bundle.results}


@pytest.fixture
def released(tmp_path):
    (path := tmp_path / "bug.zip").write_bytes((FIXTURES / "format-1.zip").read_bytes())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_result_as_it_was_written(form, tmp_path):
    returned = read_returned(sent(tmp_path, FORMS[form]))
    assert ([found.result.to_json() for found in returned.results], returned.problems) == ([RESULT], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (letter(LINE[:900]), "cut short or changed"),
        (zipped({"r.json": LINE})[:-30], "damaged, cut short"),
        (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
        ("It did not work.", "holds none"),
        (b"", "is empty"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_gets_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_returned(path := sent(tmp_path, content)).require_results(path)


def test_the_search_has_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RETURNED_BYTES", limits.MIB)
    monkeypatch.setattr(limits, "RETURNED_PARTS", 50)
    monkeypatch.setattr(limits, "PASTED_BYTES", 1000)
    deep = LINE
    for _ in range(limits.RETURNED_DEPTH + 1):
        deep = zipped({"inner.zip": deep})
    for content, limit in (
        (deep, "inside each other"),
        (zipped({"large.txt": " " * 2 * limits.MIB}), "1 MiB to search"),
        (gzip.compress(bytes(2 * limits.MIB)), "1 MiB to search"),
        ('{"clrepro" ' * 51, "50 files, parts and results"),
        (mail("a line\n" * 2000), "50 files, parts and results"),
        (letter(LINE), "1000 bytes of pasted"),
    ):
        with pytest.raises(InputError, match=limit):
            read_returned(sent(tmp_path, content))


def test_damage_anywhere_is_a_problem_and_no_exception(tmp_path):
    chance, outcomes = random.Random(17), set()
    for content in [*FORMS.values()] * 6:
        damaged = bytearray(content if isinstance(content, bytes) else content.encode())
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        returned = read_returned(sent(tmp_path, bytes(damaged)))
        outcomes.add((bool(returned.results), bool(returned.problems)))
    assert outcomes >= {(True, False), (False, True)}


def test_merge_takes_the_folder_or_its_zip_and_names_only_what_is_new(released, clrepro, tmp_path):
    own = stored(released)
    zipfile.ZipFile(released).extractall(folder := tmp_path / "unzipped/bug")
    (folder / "repro-result.json").write_text(LINE, "utf-8")
    (folder / "other.json").write_text(json.dumps(RESULT | {"bundle": "0" * 64}))
    assert clrepro("show", folder).stdout.count("This is the program's own verdict") == 1
    done = clrepro("merge", released, folder.parent)
    assert "Added 1 result(s)" in done.stdout and "left out 1 result(s) of another bundle" in done.stderr
    again = zipped({f"bug/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.*")})
    done = clrepro("merge", released, sent(tmp_path, again), "--label", "Adrenalin 20.5.1", "--clinfo")
    assert "Added 0 result(s)" in done.stdout
    labels = {run: result.label for run, result in stored(released).items()}
    assert labels == {run: result.label for run, result in own.items()} | {RESULT["run"]: "Adrenalin 20.5.1"}
    with zipfile.ZipFile(released) as packed:
        (name,) = (name for name in packed.namelist() if name in done.stdout)
        assert RESULT["device"]["name"] in packed.read(name).decode()


def test_a_paste_whose_verdict_would_change_is_refused(released, clrepro, tmp_path):
    claim = "passed" if RESULT["verdict"] != "passed" else "reproduced"
    done = clrepro("merge", released, sent(tmp_path, textwrap.fill(json.dumps(RESULT | {"verdict": claim}))))
    assert done.returncode == 2 and "pasting has changed" in done.stderr


def test_show_reads_a_result_and_prints_its_clinfo(clrepro, tmp_path):
    path = sent(tmp_path, FORMS["eml with a zip"])
    assert clrepro("show", path).stdout.startswith(f"{RESULT['verdict']} on {RESULT['device']['name']}")
    (device, *_) = parse_clinfo(clrepro("show", path, "--clinfo").stdout, "it").devices
    assert RESULT["device"]["name"] in str(device)
