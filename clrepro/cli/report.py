import sys
from pathlib import Path
from typing import Annotated

import typer

from clrepro.bundle.reader import open_bundle
from clrepro.bundle.tickets import stored_members, ticket_of
from clrepro.report.formats import Format, rendered
from clrepro.report.ticket import report


def command(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="An archive; or a spec, which has no results.")
    ],
    wanted: Annotated[
        Format,
        typer.Option(
            "--format", case_sensitive=False, help="markdown for GitHub and GitLab, text for a forum."
        ),
    ] = Format.MARKDOWN,
) -> None:
    """Print the text of the ticket. This runs nothing from the archive."""
    with open_bundle(path) as bundle:
        ticket = ticket_of(bundle, path.resolve().name, bundle.results, stored_members(bundle))
        sys.stdout.buffer.write(rendered(report(ticket), wanted).encode())  # UTF-8, whatever the locale
