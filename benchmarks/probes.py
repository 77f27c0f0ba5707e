"""Replays the specs of real faults in callbacks, threads, extensions, memory and speed on every CPU driver.

    python benchmarks/probes.py [-p PROBE]... [-d DRIVER]... [--exported] [--replays N] [--load N]

Each verdict is held to tests/specs/probes/verdicts.yaml, which plain C programs gave. `skipped` is counted
apart, since noise may leave a measurement undecided. Needs the drivers of .ci/install and a C compiler.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import clrepro
from clrepro.machine.drivers import driver_library

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tests.drivers import DRIVERS  # noqa: E402
from tests.export.programs import export  # noqa: E402
from tests.specs.probes import PROBES, VERDICTS  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-p", "--probe", action="append", choices=VERDICTS)
    parser.add_argument("-d", "--driver", action="append", choices=DRIVERS)
    parser.add_argument("--exported", action="store_true", help="run the exported programs instead")
    parser.add_argument("--replays", type=int, default=1)
    parser.add_argument("--load", type=int, default=0, help="keep this many processes busy meanwhile")
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for _ in range(options.load):
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for probe in options.probe or VERDICTS:
            spec = PROBES[probe]
            program = export(spec, scratch / probe) if options.exported else None
            for expected, names in VERDICTS[probe].items():
                for driver in (DRIVERS[name] for name in names if name in (options.driver or DRIVERS)):
                    os.environ.update(driver.env)
                    by_path = replace(driver, argument=driver_library(driver.argument))
                    results = [
                        program.run(by_path).result
                        if program
                        else clrepro.replay(spec, drivers=driver.argument)[0]
                        for _ in range(options.replays)
                    ]
                    for result in results:
                        driver.assert_ran(result)
                    verdicts = Counter(result["verdict"] for result in results)
                    for verdict, count in verdicts.items():
                        totals[
                            "right" if verdict == expected else verdict if verdict == "skipped" else "wrong"
                        ] += count
                    remark = "" if verdicts.keys() == {expected} else f"  <- should be {expected}"
                    print(f"{probe:24}{driver.name:10}{dict(verdicts)}{remark}", flush=True)
    print(dict(totals))
    return int("wrong" in totals)


if __name__ == "__main__":
    sys.exit(main())
