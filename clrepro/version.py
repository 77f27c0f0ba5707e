"""The release, and the format of the specs, archives and results that it writes."""

__version__ = "1.2.0"
FORMAT = 1
