import subprocess

import pytest

from clrepro import native
from clrepro.errors import InputError
from tests.drivers import need_program


def test_the_cache_goes_by_content(tmp_path, monkeypatch):
    need_program("cc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source, header = tmp_path / "a.c", tmp_path / "a.h"
    source.write_text('#include "a.h"\nint main(void) { return STATUS; }')
    for status in (3, 4):
        header.write_text(f"#define STATUS {status}")
        program = native.compile_cached([source], "a", headers=[header])
        assert subprocess.run(program).returncode == status
    monkeypatch.setenv("CC", "false")
    assert native.compile_cached([source], "a", headers=[header]) == program


def test_a_failed_build_keeps_the_old_output(tmp_path):
    need_program("cc")
    (tmp_path / "a.c").write_text("#error not today")
    (tmp_path / "a").write_text("old")
    with pytest.raises(InputError, match="not today"):
        native.compile_c([tmp_path / "a.c"], tmp_path / "a")
    assert (tmp_path / "a").read_text() == "old"


@pytest.mark.parametrize("target", [None, "windows"])
def test_without_a_compiler_it_says_how_to_get_one(tmp_path, monkeypatch, target):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(native, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install ziglang"):
        native.compile_c([tmp_path / "a.c"], tmp_path / "a", target=target)
