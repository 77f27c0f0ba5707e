"""Specs that between them make every call. Each one's first line names the drivers that it passes on."""

from pathlib import Path

SPECS = sorted(Path(__file__).parent.glob("*.yaml"))


def drivers_of(path):
    return path.read_text().partition("\n")[0].removeprefix("# Passes on: ").split(", ")
