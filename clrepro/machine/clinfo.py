"""Makes the clinfo text that vendors ask for."""

from typing import Any

from clrepro.machine.children import output_of
from clrepro.machine.privacy import scrub

CLINFO_SECONDS = 30.0


def clinfo_text(record: dict[str, Any]) -> str:
    """The real clinfo's output, scrubbed; ours where that is absent, fails, or has no device to show."""
    platforms = record.get("platforms", [])
    installed = any(p.get("devices") for p in platforms if p.get("origin", "installed") == "installed")
    if installed:
        status, text = output_of("clinfo", seconds=CLINFO_SECONDS)
        if status == 0 and "Number of platforms" in text:
            return scrub(text.replace("\r\n", "\n"))
    return own_clinfo(record)


def own_clinfo(record: dict[str, Any]) -> str:
    """The record in clinfo's layout, with each query under its name in the API."""
    platforms = record.get("platforms", [])
    lines = ["Written by clrepro, not by clinfo.", "", _line("Number of platforms", len(platforms))]
    for platform in platforms:
        lines += ["", *_info_lines(platform, "CL_PLATFORM_NAME")]
        if "library" in platform:
            lines.append(
                _line("  Driver library", f"{platform['library']} ({platform.get('origin', 'installed')})")
            )
        lines.append(_line("Number of devices", len(platform.get("devices", []))))
        for device in platform.get("devices", []):
            lines += [*_info_lines(device, "CL_DEVICE_NAME"), ""]
    for problem in record.get("problems", []):
        lines.append(
            _line("Problem", f"{problem.get('library', 'the loader')}: {problem.get('message', '')}")
        )
    return "\n".join(lines).rstrip() + "\n"


def _info_lines(owner: dict[str, Any], name_query: str) -> list[str]:
    info = {name_query: ""} | owner.get("info", {})
    return [_line(f"  {query}", value) for query, value in info.items()]


def _line(label: str, value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"{label:<52}  {' '.join(text.split())}".rstrip()
