"""Gathers what a report needs from a bundle."""

from collections.abc import Mapping
from functools import partial

from clrepro import limits
from clrepro.bundle import names
from clrepro.bundle.members import Member
from clrepro.bundle.provenance import provenance_of
from clrepro.bundle.reader import Bundle
from clrepro.report.ticket import Ticket
from clrepro.results.result import (
    Result,
)


def ticket_of(bundle: Bundle, name: str, results: list[Result], members: Mapping[str, Member]) -> Ticket:
    """Returns the ticket of a bundle whose archive has, or is about to have, these members."""
    spec, by_date = bundle.spec, sorted(results, key=lambda result: result.date)
    attachments = {path: members[path].size for path in sorted(members) if path.startswith(names.ATTACHMENTS)}
    provenance = partial(provenance_of, spec.files)
    return Ticket(spec, name, spec.id, by_date, _customer_clinfos(members), provenance, attachments)


def stored_members(bundle: Bundle) -> dict[str, Member]:
    """Returns the members of the bundle's archive, of which a spec in a folder has none."""
    return {
        name: Member.among(bundle.spec.files, name)
        for name in (bundle.archive.names if bundle.archive else ())
    }


def stored_clinfos(bundle: Bundle) -> dict[str, str]:
    return _customer_clinfos(stored_members(bundle))


def _customer_clinfos(members: Mapping[str, Member]) -> dict[str, str]:
    """Returns the text of each member that `pack --clinfo` added."""
    texts = {}
    for name in sorted(name for name in members if name.startswith(names.EVIDENCE)):
        with members[name].open() as stream:
            texts[name] = stream.read(limits.CLINFO_BYTES).decode(errors="replace")
    return texts
