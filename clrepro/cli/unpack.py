from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle import names
from clrepro.cli.common import ArchivePath, loaded, say
from clrepro.errors import InputError


def command(
    source: ArchivePath,
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Verify an archive and extract it. Runs nothing."""
    with loaded(source) as bundle:
        if bundle.archive is None:
            raise InputError(f"{source} is no archive")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder; choose another")
        bundle.archive.extract(folder, [*bundle.archive.names, names.MANIFEST])
        say(f"Unpacked {len(bundle.archive.names) + 1} files into {folder}")
