"""The names in an archive: clrepro's own, and the rules that keep all others safe on any system."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from clrepro.spec.draft import SPEC_NAME
from clrepro.spec.files import inside_path
from clrepro.spec.problems import Document, describe_value, items_under

MANIFEST, README, CLINFO, ENVIRONMENT = "manifest.json", "README.txt", "clinfo.txt", "environment.json"
SIGNPOST = "0-START-HERE.txt"
RESULTS, EVIDENCE, ATTACHMENTS = "results/", "evidence/", "attachments/"
DERIVED = (MANIFEST, README, "report.md", "report.txt", "report.html")  # made afresh with each write
_RESERVED = (SPEC_NAME, CLINFO, ENVIRONMENT, *DERIVED)
_DEVICE = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE | re.DOTALL
)
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"|?*\\\ud800-\udfff]')


def folded(name: str) -> str:
    """Returns the form in which two names are equal if they are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def is_reserved(name: str) -> bool:
    """Returns whether clrepro itself writes a member of that name."""
    return folded(name) in map(folded, _RESERVED) or folded(name).startswith((RESULTS, EVIDENCE))


def listed_folder_of(name: str, runs: Iterable[Document]) -> str | None:
    """Returns the folder under a spec's `files` that would take in a member of that name, if one would."""
    folders = (inside_path(typed) for document in runs for typed, _ in items_under(document, "files"))
    return next((folder for folder in folders if name.startswith(f"{folder}/")), None)


def _fault(name: str) -> str | None:
    parts = name.split("/")
    if name.startswith("/") or ".." in parts or re.match("[A-Za-z]:", name):
        return "leads outside the archive's folder"
    if _FORBIDDEN.search(name) or any(part in ("", ".") or part[-1] in ". " for part in parts):
        return "is no name that Windows allows"
    if any(_DEVICE.fullmatch(part) for part in parts):
        return "names a device on Windows"
    if len(parts) > 64 or any(len(part.encode()) > 255 for part in parts):
        return "is too long"
    return None


def faults(names: Iterable[str]) -> Iterator[str]:
    """Yields a message for each name that is unsafe, or that clashes with another."""
    by_folded: dict[str, str] = {}
    for name in names:
        if fault := _fault(name):
            yield f"{describe_value(name)} {fault}"
        elif (earlier := by_folded.get(folded(name))) is not None:
            yield (
                f"{describe_value(name)} is there twice"
                if earlier == name
                else f"'{name}' and '{earlier}' differ only in case or Unicode form"
            )
        else:
            by_folded[folded(name)] = name
    folders = {key[: found.start()] for key in by_folded for found in re.finditer("/", key)}
    for key in sorted(folders & by_folded.keys()):
        yield f"{describe_value(by_folded[key])} is both a file and a folder"
