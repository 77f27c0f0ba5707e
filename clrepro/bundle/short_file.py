"""The short C file that every archive holds."""

from collections.abc import Collection

from clrepro import limits
from clrepro.bundle import names
from clrepro.export.short.program import name_in_archive, short_program
from clrepro.plan.check import Spec

_TOO_MANY_FILES = (
    b'#error "The data of this file does not fit an archive. Use clrepro export --format short."\n'
)


def short_members(spec: Spec, members: Collection[str]) -> dict[str, bytes]:
    """Returns the short file and its data. One that is there stays, so that saving a result is quick."""
    if (name := name_in_archive(spec)) in members:
        return {}
    program = short_program(spec, name)
    if len(members) + len(program.made) + len(names.DERIVED) + 2 > limits.ARCHIVE_MEMBERS:
        return {name: _TOO_MANY_FILES}
    return {name: program.source.encode("ascii")} | program.made
