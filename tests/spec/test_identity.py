import pytest

from clrepro import load

SPEC = """\
clrepro: 1
title: One
programs: {main: {source: k.cl, options: -I inc}}
buffers:
  a: {type: int, count: 4}
  b: {type: int, count: 8}
steps: [{kernel: k, global: 4}]
variants: {v: {timeout: 3}}
"""
FILES = {"k.cl": '#include "h.h"\nkernel void k() {}', "inc/h.h": "// one"}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("title: One", "title: Two # why\ndescription: More\nlinks: [x]\ncaveats: [y]", True),
        ("{type: int, count: 4}", "{count: 0x4, type: INT}", True),
        ("{timeout: 3}", "{timeout: 3, description: Slow}", True),
        ("global: 4", "global: 5", False),
        ("timeout: 3", "timeout: 4", False),
        ("{timeout: 3}", "{timeout: 3, control: true}", False),
        ("title: One", "title: One\nsetup: [HBCC]", False),
        (
            "  a: {type: int, count: 4}\n  b: {type: int, count: 8}",
            "  b: {type: int, count: 8}\n  a: {type: int, count: 4}",
            False,
        ),
    ],
)
def test_the_id_covers_what_is_run_and_judged(write_spec, old, new, same):
    first, second = write_spec(SPEC, FILES), write_spec(SPEC.replace(old, new), FILES, name="other")
    assert (load(first).id == load(second).id) == same


@pytest.mark.parametrize("name", FILES)
def test_the_id_covers_sources_and_the_headers_that_they_include(write_spec, name):
    edited = write_spec(SPEC, FILES | {name: FILES[name] + " "}, name="other")
    assert load(write_spec(SPEC, FILES)).id != load(edited).id
