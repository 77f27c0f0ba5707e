"""Feeds damaged recordings to `capture --from`, which must refuse them or write a spec, and do nothing else.

python benchmarks/recording_fuzz.py COUNT SEED RECORDING...

It reports each other exception, each run over ten seconds, each process or library that is started, and each
file that is opened outside the temporary folder and Python's own. It copies those inputs here.
"""

import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from clrepro.capture.session import convert_recording  # noqa: E402
from clrepro.errors import InputError  # noqa: E402
from tests.recorder.mutations import mutated  # noqa: E402


class Breach(BaseException):
    """The reader did what it must not. It is no Exception, so that nothing catches it."""


def main() -> None:
    count, chance = int(sys.argv[1]), random.Random(sys.argv[2])
    recordings = [Path(path).read_bytes() for path in sys.argv[3:]]
    outcomes, is_watching = Counter[str](), False
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir, path, spec = folder, Path(folder, "sent.zip"), Path(folder, "spec")
        allowed = folder, str(ROOT), sys.prefix, sys.base_prefix

        def watch(event: str, arguments: tuple[object, ...]) -> None:
            opened = str(arguments[0]) if event == "open" else ""
            is_outside = opened.startswith("/") and (not opened.startswith(allowed) or "/../" in opened)
            if is_watching and (is_outside or event in ("subprocess.Popen", "ctypes.dlopen", "os.exec")):
                raise Breach(event, arguments[0])

        def on_alarm(*_: object) -> None:
            raise Breach("too slow")

        path.write_bytes(recordings[0])
        convert_recording(path, Path(folder, "first"))  # for the imports
        sys.addaudithook(watch)
        signal.signal(signal.SIGPROF, on_alarm)
        for number in range(count):
            path.write_bytes(mutated(chance.choice(recordings), chance))
            signal.setitimer(signal.ITIMER_PROF, 10)
            try:
                is_watching = True
                convert_recording(path, spec)
                outcome = "gave a spec"
            except InputError as error:
                outcome = "refused as making no sense" if error.__cause__ else "refused"
                outcome = "FAILED: left files" if spec.exists() else outcome
            except (Exception, Breach) as error:
                is_watching, outcome = False, f"FAILED: {type(error).__name__}"
                traceback.print_exc(-4)
            is_watching = False
            if outcome.startswith("FAILED"):
                shutil.copy(path, f"failed-{sys.argv[2]}-{number}.zip")
            outcomes[outcome] += 1
            shutil.rmtree(spec, ignore_errors=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{count} recordings: " + ", ".join(f"{number} {what}" for what, number in outcomes.most_common()))
    sys.exit(any(outcome.startswith("FAILED") for outcome in outcomes))


if __name__ == "__main__":
    main()
