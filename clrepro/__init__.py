"""Pack an OpenCL driver bug into one archive, and replay it on any machine.

Only the names in `__all__` are public. Every submodule is internal and may change.
"""

from clrepro.api import Reproduction, load, pack, replay
from clrepro.errors import InputError
from clrepro.version import __version__

__all__ = ["InputError", "Reproduction", "__version__", "load", "pack", "replay"]
