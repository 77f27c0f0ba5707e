"""Real faults in callbacks, threads, extensions, memory and speed. One of each kind is in bundles/."""

from pathlib import Path

import yaml

from tests.drivers import BUNDLES

VERDICTS = yaml.safe_load(Path(__file__).with_name("verdicts.yaml").read_text())
PROBES = {
    name: BUNDLES / name if (BUNDLES / name).exists() else Path(__file__).with_name(name) for name in VERDICTS
}
OTHER_BUNDLES = sorted({spec.parent.name for spec in BUNDLES.glob("*/spec.yaml")} - set(PROBES))
