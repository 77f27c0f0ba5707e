"""The docs say what the product does: their specs run, their links lead somewhere, nothing is left out."""

import re
import shlex
import shutil
from functools import reduce
from operator import getitem

import pytest
import typer

from clrepro import limits
from clrepro.cli import main
from clrepro.spec.schemas import schema
from tests.drivers import BUNDLES, ROOT, need_driver

PAGES = {path: path.read_text("utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
EXAMPLES = {
    f"{path.name}-{number}": text
    for path, page in PAGES.items()
    for number, text in enumerate(re.findall(r"```yaml\n(clrepro: 1\n.*?)```", page, re.DOTALL))
    if not re.search(
        r"\b(source|binary|il): ", text
    )  # those that need files are run by the tests of their topic
}
COMMANDS = typer.main.get_command(main._application([])).commands


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_passes_on_a_correct_driver(name, write_spec, replay_on):
    result = replay_on("pocl-7.1", write_spec(EXAMPLES[name]))
    assert [result["verdict"], *(variant["verdict"] for variant in result["variants"].values())] == [
        "passed"
    ] * (1 + len(result["variants"])), result


def first_example(page, language):
    return PAGES[ROOT / page].partition(f"```{language}\n")[2].partition("```")[0]


def test_the_readmes_spec_shows_its_bug(write_spec, replay_on):
    kernel = (BUNDLES / "mirror-local/kernel.cl").read_bytes()
    folder = write_spec(first_example("README.md", "yaml"), {"kernel.cl": kernel})
    assert [replay_on(name, folder)["verdict"] for name in ("pocl-6.0", "pocl-7.1")] == [
        "passed",
        "reproduced",
    ]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    driver = need_driver("embedded")
    shutil.copytree(BUNDLES / "struct-arg-size", tmp_path / "bundles/struct-arg-size")
    monkeypatch.chdir(tmp_path)
    exec(first_example("docs/replay.md", "python"))
    replayed, loaded = capsys.readouterr().out.splitlines()
    assert replayed.startswith(f"reproduced {driver.version}") and loaded.endswith(" 1")


def keys(rules):
    if isinstance(rules, dict):
        yield from rules.get("properties", ())
        for key, inner in rules.items():
            for child in inner.values() if key in ("properties", "definitions") else [inner]:
                yield from keys(child)


def test_the_reference_names_every_key_and_verb():
    reference = "".join(PAGES[ROOT / "docs" / f"{name}.md"] for name in ("spec", "steps", "data", "calls"))
    wanted = set(keys(schema("spec"))) - set(schema("spec")["definitions"]["type"]["enum"])
    assert {key for key in wanted if not re.search(rf"[`{{. ]{key}[`:,}}]", reference)} == set()


def tables(page):
    """Yields each table of a page as its heading cells and its rows of cells."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page):
        heading, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        yield heading, rows


def rows_under(first_heading, pages=PAGES):
    return [
        row
        for path in pages
        for heading, rows in tables(PAGES[path])
        if heading[0] == first_heading
        for row in rows
    ]


def code_words(cells):
    """Returns the first word of each piece of code in the cells."""
    return {re.split("[ :]", code)[0] for cell in cells for code in re.findall("`(.+?)`", cell)}


@pytest.mark.parametrize(
    ("heading", "path"),
    [
        ("Key", []),
        ("`device` key", ["definitions", "selector"]),
        ("`requires` key", ["properties", "requires"]),
        ("Program key", ["definitions", "program"]),
        ("Buffer key", ["definitions", "buffer"]),
        ("Image key", ["definitions", "image"]),
        ("`observed` key", ["definitions", "signature"]),
    ],
)
def test_each_table_of_keys_has_exactly_the_schemas_keys(heading, path):
    rules = reduce(getitem, path, schema("spec"))
    rows = rows_under(heading, [ROOT / "docs/spec.md"])
    assert code_words(row[0] for row in rows) == set(rules["properties"])


def test_each_verb_has_a_row_with_its_keys():
    steps = [ROOT / "docs/steps.md"]
    rows = {verb: row[1] for row in rows_under("Verb", steps) for verb in code_words(row[:1])}
    shared = code_words(row[0] for row in rows_under("Key", steps))
    verbs = schema("spec")["definitions"]["verbs"]["definitions"]
    assert rows.keys() == verbs.keys()
    for verb, further_keys in rows.items():
        real, listed = verbs[verb]["properties"].keys() - {verb}, code_words([further_keys])
        ranges = {"offset", "count", "type", "origin", "region"} if "range" in further_keys else set()
        assert real - shared - ranges <= listed <= real, verb


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_a_table_of_exactly_its_options(command):
    names = (name for option in COMMANDS[command].params for name in (*option.opts, *option.secondary_opts))
    options = {name for name in names if name.startswith("-")}
    if command == "export":  # its page shows each option in a command line instead
        lines = re.findall(r"(?m)^clrepro export (.*?)(?:#|$)", PAGES[ROOT / "docs/export.md"])
        assert set(re.findall(r" (-[-a-z]+)", " ".join(lines))) | {"--output"} == options
    else:
        assert code_words(row[0] for row in rows_under(f"`{command}` option")) == options


def test_every_command_line_in_the_docs_parses():
    lines = [
        line for page in PAGES.values() for line in re.findall(r"(?m)^(?:\$ | {4})?clrepro (\w.*)", page)
    ]
    used = [
        shlex.split(re.split(r" [>|#&]", line)[0], posix=False)
        for line in lines
        if line.split()[0] in COMMANDS
    ]
    for name, *arguments in used:
        known = {flag for option in COMMANDS[name].params for flag in option.opts}
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        assert {word for word in own if re.fullmatch("--?[a-z-]+", word)} <= known, (name, arguments)
    assert {name for name, *_ in used} == set(COMMANDS)


def test_links_lead_to_files_and_headings():
    for path, page in PAGES.items():
        for target, heading in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page)
        ):
            found = (path.parent / target).resolve() if target else path
            assert found.exists(), (path.name, target)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", PAGES[found])
                assert heading in [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ], heading


def test_the_stated_limits_are_the_real_ones():
    stated = {name.strip("`"): most for _, most, name in rows_under("What", [ROOT / "docs/limits.md"])}
    real = {
        name: limits.size_text(value) if name.endswith("BYTES") else f"{value:,}"
        for name, value in vars(limits).items()
        if name.isupper() and name not in ("KIB", "MIB", "GIB")
    }
    assert stated == real | {"TICKET_BYTES": f"{limits.TICKET_BYTES / 1e6:g} MB"}
